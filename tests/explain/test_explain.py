"""`explain` and `diff` name the cause, whatever the object is like."""

import dataclasses
import functools
import json
import mmap
import threading
from types import SimpleNamespace

import pytest

import shims
from shims import diff, explain

from .. import tiny
from ..support import needs


def script(source, **names):
    namespace = {"__name__": "__main__", **names}
    exec(compile(source, "/anywhere/steps.py", "exec"), namespace)
    return namespace["f"]


def edit(source, a, b):
    return lambda: (script(source.replace("?", a)), script(source.replace("?", b)))


def pair(make, a, b):
    return lambda: (make(a), make(b))


SHARED = []
CAUSES = {
    "f (steps.py): code changed": edit("def f(x): return x + ?", "1", "2"),
    "clean (steps.py): code changed": edit("def clean(x): return x.?()\ndef f(x): return clean(x)", "lower", "upper"),
    "C.m (steps.py): code changed": edit("class C:\n    def m(self): return ?\nf = C()", "1", "len"),
    "g (steps.py): code changed": edit("def f(): return g()\ndef g(): return f() + ?", "1", "2"),
    "f.<globals>.LIMIT: value differs": edit("LIMIT = ?\ndef f(): return LIMIT", "1", "2"),
    "f.<defaults>.size: value differs": edit("def f(size=?): pass", "1", "2"),
    "f.<closure>.k: value differs": edit("def a(k):\n    def f(): return k\n    return f\nf = a(?)", "1", "2"),
    "f.<globals>.C.k: value differs": edit("class C: k = ?\ndef f(): return C.k", "1", "2"),
    "f.<globals>.RULES: order differs": edit("RULES = dict(?)\ndef f(): return RULES", "a=1, b=2", "b=2, a=1"),
    "f.<globals>.CONFIG['model']['size']: value differs": edit(
        "CONFIG = {'model': {'size': ?}}\ndef f(): return CONFIG", "1", "2"
    ),
    "f.<globals>.CONFIG['new']: added": edit("CONFIG = {'a': 1, ?}\ndef f(): return CONFIG", "", "'new': 2"),
    "f.<globals>.STOP: length differs: 1 -> 2": edit("STOP = {?}\ndef f(): STOP", "'a'", "'a', 'b'"),
    "f.<globals>.G: builtins.min -> builtins.max": edit("G = ?\ndef f(): G()", "min", "max"),
    "partial.keywords.base: value differs": pair(lambda base: functools.partial(int, base=base), 2, 3),
    "SimpleNamespace.rows: type differs: list -> tuple": pair(lambda rows: SimpleNamespace(rows=rows), [1], (1,)),
    "SimpleNamespace.table: values differ": pair(lambda v: SimpleNamespace(table=[0] * 999 + [v]), 1, 2),
    "list[1]: value differs": pair(lambda v: [0, v], 1, 2),
    "set.<member>[0][0]: value differs": pair(lambda v: {len, ((v,),)}, 1, 2),
    "list: equal parts are one object in one, and separate in the other": pair(lambda v: [SHARED, v], SHARED, []),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_diff_names_exactly_the_planted_cause(cause):
    assert repr(diff(*CAUSES[cause]())) == cause


def test_a_file_an_environment_variable_and_a_version_from_an_earlier_process(project):
    main = """
        import os, sys
        sys.path.insert(0, "site-packages")
        import lib, shims
        WORDS = shims.File("words.txt")
        def f(): return lib.g(WORDS, os.environ["MODE"])
        if os.path.exists("last.json"):
            print(shims.diff(shims.explain.load("last.json"), f))
        shims.explain(f).save("last.json")
    """

    def run(words="a", mode="a", version="5.26"):
        project.write("words.txt", words)
        project.write("site-packages/lib.py", "def g(*args): pass")
        project.write("site-packages/lib-0.dist-info/RECORD", "lib.py,,")
        project.write("site-packages/lib-0.dist-info/METADATA", f"Name: lib\nVersion: {version}\n")
        return project.run(main, env={"MODE": mode})

    run()
    assert run() == "no differences"
    assert run("b") == "f.<globals>.WORDS: file content differs (words.txt)"
    assert run("b", "b") == "$MODE: environment variable differs"
    assert run("b", "b", "5.27") == "lib: 5.26 -> 5.27"


MODEL_CAUSES = {
    "f.<globals>.model.classifier.bias: values differ": lambda model, tok: model.classifier.bias.data.add_(1),
    "f.<globals>.model.dropout.training: value differs": lambda model, tok: model.dropout.train(),
    "f.<globals>.model.config.layer_norm_eps: value differs": lambda m, tok: setattr(m.config, "layer_norm_eps", 1.0),
    "f.<globals>.model.classifier._forward_hooks: added": lambda model, tok: model.classifier.register_forward_hook(
        min
    ),
    "f.<globals>.tok.padding_side: value differs": lambda model, tok: setattr(tok, "padding_side", "left"),
    "f.<globals>.tok.backend_tokenizer: vocabulary or steps differ": lambda model, tok: tok.add_tokens(["new"]),
}


@needs("transformers", "torch")
@pytest.mark.parametrize("cause", MODEL_CAUSES)
def test_diff_names_a_weight_or_an_option(cause, tmp_path):
    model, tok = tiny.bert(head="BertForSequenceClassification"), tiny.bert_tokenizer(tmp_path)
    function = script("def f(x): return model(tok(x))", model=model, tok=tok)
    before = explain(function)
    MODEL_CAUSES[cause](model, tok)
    assert repr(diff(before, function)) == cause


@needs("transformers", "torch")
def test_a_twelve_layer_bert_fits_on_a_screen_with_sizes_shims_and_what_was_left_out():
    import transformers

    model = transformers.BertModel(transformers.BertConfig(**{**tiny.SMALL, "num_hidden_layers": 12}))
    text = repr(explain(model))
    assert len(text.splitlines()) <= 40
    assert "0 ... 11 (12, each): transformers.BertLayer" in text and "kB, by the torch shim" in text
    assert "BertModel.name_or_path" in text and "where it was loaded from" in text and shims.fingerprint(model) in text


def test_every_failing_part_is_listed_with_its_path_and_a_fix():
    holder = SimpleNamespace(db=mmap.mmap(-1, 1), rows=(row for row in []), lock=threading.Lock(), fine=1)
    problems = {problem.path: problem for problem in explain(SimpleNamespace(inner=holder, then=lambda: 1)).problems}
    assert {path: problem.fails_in for path, problem in problems.items()} == {
        "SimpleNamespace.inner.db": ["fingerprint", "dill", "pickle"],
        "SimpleNamespace.inner.rows": ["dill", "pickle"],
        "SimpleNamespace.inner.lock": ["pickle"],
        "SimpleNamespace.then": ["pickle"],
    }
    assert all(len(problem.advice.splitlines()) == 2 for problem in problems.values())


@shims.ignore("db")
class Service:
    def __init__(self):
        self.db = mmap.mmap(-1, 1)


def test_an_ignored_part_is_shown_as_left_out_and_still_as_unpicklable():
    explained = explain(Service())
    assert explained.fingerprint == shims.fingerprint(Service())
    assert [(problem.path, problem.fails_in) for problem in explained.problems] == [("Service.db", ["dill", "pickle"])]
    assert "Service.db: shims.ignore" in repr(explained)


@needs("fugashi", "transformers", "ipadic")
def test_the_path_to_a_tagger_from_before_activation(project):
    main = """
        from transformers.models.bert_japanese.tokenization_bert_japanese import MecabTokenizer
        tokenizer = MecabTokenizer(mecab_dic="ipadic")
        import shims.auto
        def encode(text): return tokenizer.tokenize(text)
        print(shims.explain(encode))
    """
    output = project.python(project.write("main.py", main)).stdout
    assert "encode.<globals>.tokenizer.mecab (fugashi.GenericTagger)" in output and "Move `import shims.auto`" in output


class Hostile:
    def __repr__(self):
        raise RuntimeError("no repr")

    def __getstate__(self):
        raise RuntimeError("no state\x1b[2J")


def awkward(value):
    cycle, deep = [value], [value]
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]
    return {
        "hostile": [Hostile() for _ in range(100)],
        "bell\a\x1b[31m": cycle,
        "deep": deep,
        "flat": dict.fromkeys(range(1_000_000), value),
        "many": [[value] for _ in range(5000)],
    }


def test_awkward_objects_neither_crash_nor_flood_nor_reach_the_terminal():
    a, b = explain(awkward(1)), explain(awkward(2))
    assert len([problem for problem in a.problems if "hostile" in problem.path]) == 100
    for text in (repr(a), repr(diff(a, b))):
        assert len(text.splitlines()) < 150 and len(text) < 20_000
        assert text.replace("\n", "").isprintable()


def test_it_is_data_and_holds_no_values(tmp_path):
    explained = explain(script("def f(): return KEY, LONG, {'a': [KEY]}", KEY="sk-secret", LONG="sk-secret" * 999))
    explained.save(tmp_path / "saved.json")
    assert "secret" not in (tmp_path / "saved.json").read_text() + repr(explained)
    assert explain.load(tmp_path / "saved.json") == explained
    assert explained.parts[0].type == "function" and ".<globals>.KEY" in explained.parts[0].children


@pytest.mark.parametrize(
    ("content", "message"), [("[1", "JSONDecodeError"), (json.dumps({"format": 99}), "Upgrade"), (None, "No such")]
)
def test_a_bad_saved_explanation_is_a_clear_error(tmp_path, content, message):
    if content is not None:
        (tmp_path / "saved.json").write_text(content)
    with pytest.raises(shims.ShimsError, match=f"saved.json.*{message}"):
        explain.load(tmp_path / "saved.json")


def test_a_dataclass_shows_its_field_and_not_its_machinery():
    @dataclasses.dataclass
    class Options:
        size: int

    assert repr(explain(Options(1))).partition("\n\n")[0].splitlines()[1:] == ["  values: size"]


def test_it_shows_which_fields_count_and_which_do_not():
    args = SimpleNamespace(length=1, rate=2, folder="a")
    text = repr(explain(lambda: args.length))
    assert "values: length" in text and "<closure>.args: the code doesn't read rate, folder" in text
