"""What a fingerprint costs, beside datasets, joblib, Dask and the floor: `python benchmarks/fingerprint.py [PART ...]`.

The parts are objects, scaling, files, map and imports. It needs the `current` lane's libraries and 10 GB of memory.
"""

import compileall
import importlib.util
import io
import os
import pickle
import platform
import subprocess
import sys
import tempfile
import time
from types import SimpleNamespace

from measure import extra_megabytes, seconds
from xxhash import xxh3_128_digest

import shims

BERT = "google-bert/bert-base-uncased"


def ms(time):
    return f"{time * 1000:,.{0 if time >= 0.1 else 1 if time >= 0.001 else 2}f} ms"


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def buffers(model):
    import torch

    views = [tensor.detach().reshape(-1).view(torch.uint8).numpy() for tensor in model.state_dict().values()]
    return lambda: [xxh3_128_digest(view) for view in views]


def pickled(obj):
    def floor():
        file = io.BytesIO()
        pickler = pickle.Pickler(file, 4)
        pickler.fast = True
        pickler.dump(obj)
        return xxh3_128_digest(file.getbuffer())

    return floor


LIMIT = 128


def clean(text):
    return text.strip().lower()


def small_function(row):
    return {"text": clean(row["text"])[:LIMIT]}


def subjects():
    import torch
    import transformers

    for name, dtype in (("BERT-base", torch.float32), ("BERT-base in bf16", torch.bfloat16)):
        model = transformers.AutoModel.from_pretrained(BERT).to(dtype)
        yield name, model, buffers(model)
    for name in (BERT, "FacebookAI/xlm-roberta-base"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        backend = tokenizer.backend_tokenizer
        yield f"{name.partition('/')[2]} tokenizer", tokenizer, lambda b=backend: xxh3_128_digest(b.to_str().encode())
    words = [f"word {index}" for index in range(1_000_000)]
    for name, obj in (("dict", dict(zip(words, range(len(words))))), ("list", words), ("set", set(words))):
        yield f"{name} of 1M strings", obj, pickled(obj)
    objects = [SimpleNamespace(id=index, text=words[index]) for index in range(100_000)]
    yield "100,000 small objects", objects, pickled(objects)
    yield "a small function", small_function, None


def objects():
    """Nothing is activated in this process, so the peers run as they do without shims."""
    import joblib
    from dask.tokenize import tokenize
    from datasets.fingerprint import Hasher

    def row(name, obj, floor):
        peers = {"datasets": Hasher.hash, "joblib": joblib.hash, "Dask": tokenize}
        if floor is None:  # the others take a function by its name
            peers = {"datasets": Hasher.hash}
        work = {key: lambda f=f: f(obj) for key, f in {"shims": shims.fingerprint, **peers}.items()}
        times = seconds({**work, **({"floor": floor} if floor else {})}, 15 if floor else 200)
        cells = {key: f"{ms(times[key])}, +{extra_megabytes(work[key]):,.0f} MB" for key in work}
        against = [
            f"{min(map(times.get, peers)) / times['shims']:.1f}",
            f"{times['shims'] / times['floor']:.1f}" if floor else "",
        ]
        return (
            name,
            *(cells.get(key, "") for key in ("shims", "datasets", "joblib", "Dask")),
            ms(times["floor"]) if floor else "",
            *against,
        )

    header = ["Object", "shims", "datasets", "joblib", "Dask", "Floor", "Fastest peer / shims", "shims / floor"]
    table(header, (row(*subject) for subject in subjects()))


def scaling():
    import torch

    def model(scale):
        layers = torch.nn.ModuleList(torch.nn.Linear(1024, 1024, device="meta") for _ in range(100 * scale))
        return (
            layers.to_empty(device="cpu")
            .requires_grad_(False)
            .apply(lambda m: [p.fill_(1) for p in m.parameters(False)])
        )

    def entries(scale):
        return {f"word {index}": index for index in range(1_000_000 * scale)}

    def functions(scale):
        namespace = {"__name__": "__main__"}
        exec("".join(f"def f{i}(x): return f{i + 1}(x) + {i}\n" for i in range(200 * scale)), namespace)
        return namespace["f0"]

    def row(name, make):
        work = {scale: lambda obj=make(scale): shims.fingerprint(obj) for scale in (1, 10)}  # noqa: B008
        times = seconds(work, 7)
        return (
            name,
            *(f"{ms(times[s])}, +{extra_megabytes(work[s]):,.0f} MB" for s in work),
            f"{times[10] / times[1]:.1f}",
        )

    cases = {"a 420 MB model": model, "a dict of 1M strings": entries, "200 functions": functions}
    table(["Object", "As it is", "Ten times the size", "Ratio"], (row(*case) for case in cases.items()))


def files():
    def bytes_read():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    def row(name):
        before, start = bytes_read(), time.perf_counter()
        shims.fingerprint(shims.File(path))
        return name, ms(time.perf_counter() - start), f"{(bytes_read() - before) / 1e6:,.0f} MB"

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.bin")
        with open(path, "wb") as file:
            file.writelines([os.urandom(1_000_000)] * 1000)
        table(["A 1 GB file", "Time", "Read"], map(row, ["first checksum", "from then on"]))


def in_processes(scripts, rounds):
    """The least time that each script prints: between processes, noise is larger than the 3% that is looked for."""
    times = {name: [] for name in scripts}
    for _ in range(rounds):
        for name, script in scripts.items():
            done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
            times[name].append(float(done.stdout.split()[-1]))
    return {name: min(found) for name, found in times.items()}


def timed(setup, work):
    return f"import time\n{setup}\nstart = time.perf_counter()\n{work}\nprint(time.perf_counter() - start)"


def map_():
    with tempfile.TemporaryDirectory() as folder:
        setup = f"""
import datasets, os, transformers
model = transformers.AutoModel.from_pretrained({BERT!r})
tokenizer = transformers.AutoTokenizer.from_pretrained({BERT!r})
if not os.listdir({folder!r}): datasets.Dataset.from_dict({{"text": ["a", "b"]}}).save_to_disk({folder!r})
data = datasets.load_from_disk({folder!r})
def embed(row): return {{"vector": model(**tokenizer(row["text"], return_tensors="pt"))[1][0].tolist()}}
"""
        rows = []
        for name, before in (("first in a process", ""), ("later ones", "data.map(embed)")):
            scripts = {on: timed("import shims.auto" * on + setup + before, "data.map(embed)") for on in (0, 1)}
            if not before:
                in_processes(scripts, 1)  # fills the cache
            times = in_processes(scripts, 3)
            rows.append((name, ms(times[1]), ms(times[0]), f"{times[0] / times[1]:.1f}"))
    table(["A map cache hit with BERT-base and its tokenizer", "shims", "Without", "Without / shims"], rows)


def imports():
    times = in_processes({name: timed("", f"import {name}") for name in ("shims.auto", "json, logging")}, 31)
    table(["Import", "Time"], ((f"`import {name}`", ms(time)) for name, time in times.items()))

    jobs = {
        "fugashi": ("100,000 parse", "t = fugashi.Tagger()\nfor _ in range(100_000): t.parse('日本の菓子です')"),
        "tokenizers": (
            "20,000 encode",
            "t = tokenizers.Tokenizer.from_file(path)\nfor _ in range(20_000): t.encode('A text.')",
        ),
        "sent2vec": (
            "20,000 embed_sentences",
            "m = sent2vec.Sent2vecModel(); m.load_model(os.environ['SENT2VEC_MODEL'])\n"
            "for _ in range(20_000): m.embed_sentences(['a b'])",
        ),
        "torch": ("nothing more", ""),
    }
    rows = []
    for library, (name, work) in jobs.items():
        if importlib.util.find_spec(library) and (library != "sent2vec" or "SENT2VEC_MODEL" in os.environ):
            setup = f"\nimport os\npath = {tokenizer_file()!r}"
            times = in_processes(
                {on: timed("import shims.auto" * on + setup, f"import {library}\n{work}") for on in (0, 1)}, 15
            )
            rows.append(
                (f"`import {library}` and {name}", ms(times[1]), ms(times[0]), f"{times[1] / times[0] - 1:+.1%}")
            )
    table(["Work", "shims", "Without", "Difference"], rows)


def tokenizer_file():
    from huggingface_hub import hf_hub_download

    return hf_hub_download(BERT, "tokenizer.json")


if __name__ == "__main__":
    parts = {"objects": objects, "scaling": scaling, "files": files, "map": map_, "imports": imports}
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    compileall.compile_dir(os.path.dirname(shims.__file__), quiet=1)  # as pip does, but not for an editable install
    for part in sys.argv[1:] or parts:
        parts[part]()
