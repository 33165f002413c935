"""The driver: ``python job.py CLUSTER [SCRIPT ...]`` starts a cluster once, and prints how each case went on it."""

import contextlib
import functools
import gc
import importlib
import io
import json
import os
import pickle
import runpy
import shutil
import sys
from pathlib import Path

TEXTS = ["日本の菓子", "麩を主材料とした菓子", "外国人参政権", "日本"]
WORDS = ["c", "a", "b", "a"]


def encode(tagger, tokenizer, model, text):
    words = [[node.surface, node.feature.lemma] for node in tagger(text)]
    return [words, tokenizer(text)["input_ids"], model.tag([[f"word={word}"] for word, _ in words])]


def look_up(lexicon, word):
    return lexicon.look_up(word)


def japanese_job():
    import fugashi
    import pycrfsuite
    import transformers

    Path("vocab.txt").write_text(
        "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "日本", "の", "菓子"]), "utf-8"
    )
    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append([["word=日本"], ["word=の"], ["word=菓子"]], ["place", "particle", "food"])
    trainer.train("model.crf")
    model = pycrfsuite.Tagger()
    model.open("model.crf")
    tokenizer = transformers.BertJapaneseTokenizer(
        "vocab.txt", word_tokenizer_type="mecab", mecab_kwargs={"mecab_dic": "unidic_lite"}
    )
    return functools.partial(encode, fugashi.Tagger(), tokenizer, model)


def loaded(name, library="lexicon"):
    """A model in a file of its own, with content that no other case has."""
    path = Path(f"driver/{name}.txt")
    path.write_text(f"a b c {name}")
    return importlib.import_module(library).Lexicon(path), path


class Embedding:
    """Pickles as the object did while its file was there, and SHIMS_EMBED was on. Workers then find no such file."""

    def __init__(self, lexicon, path):
        os.environ["SHIMS_EMBED"] = "1"
        self.reduced = pickle.loads, (pickle.dumps(lexicon),)
        del os.environ["SHIMS_EMBED"]
        self.look_up = lexicon.look_up
        path.unlink()

    def __reduce__(self):
        return self.reduced


def outcome(run, function, items):
    try:
        return run(function, items)
    except Exception as error:
        return str(error)
    finally:
        gc.collect()  # the workers of a DataLoader that failed must not report into the next job


def cases(name, run):
    def attempt(lexicon):
        return outcome(run, functools.partial(look_up, lexicon), WORDS)

    lexicon, path = loaded(f"{name}-missing")
    path.unlink()
    yield "missing", attempt(lexicon)
    yield "method", outcome(run, lexicon.look_up, WORDS)

    lexicon, path = loaded(f"{name}-changed")
    path.write_text(path.read_text().replace("a b", "b a"))
    yield "changed", attempt(lexicon)

    library = f"rare_{name.replace('-', '_')}"
    shutil.copy("lexicon.py", f"{library}.py")
    importlib.invalidate_caches()
    lexicon, _ = loaded(library, library)
    os.unlink(f"{library}.py")
    yield "absent", attempt(lexicon)

    lexicon, path = loaded(f"{name}-moved")
    shutil.move(str(path), os.environ["SHIMS_PATH"])
    yield "moved", attempt(lexicon)

    lexicon, path = loaded(f"{name}-embedded")
    yield "embedded", attempt(Embedding(lexicon, path))

    if name.startswith(("multiprocessing", "futures", "joblib", "dask", "ray")):
        import failures

        yield "errors", failures.report(lambda function, kind: run(function, [kind, kind]))

    lexicon, _ = loaded(f"{name}-many")
    tasks = 10 if name == "dask" else 1000
    Path(os.environ["LOADS"]).write_text("")
    assert run(functools.partial(look_up, lexicon), ["b"] * tasks) == [1] * tasks
    yield "loads", Path(os.environ["LOADS"]).read_text().split()


def main(cluster, *scripts):
    import clusters

    import shims.auto  # noqa: F401  # here, so that spawned workers don't run it

    for folder in ("driver", os.environ["SHIMS_PATH"]):
        os.makedirs(folder, exist_ok=True)
    report = {"driver": str(os.getpid())}
    with getattr(clusters, cluster)() as runs:
        job = japanese_job()
        report["loop"] = [job(text) for text in TEXTS]
        for name, run in runs.items():
            report[name] = {"rows": outcome(run, job, TEXTS), **dict(cases(name, run))}
        for script in scripts:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                runpy.run_path(script, run_name="__main__")
            report[script] = output.getvalue()
    Path("report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
