"""A user's script with the six jobs in it. Run it in a folder: `python script.py STEP`. It prints JSON."""

import importlib.util
import json
import os
import pickle
import sys

import shims.auto  # noqa: F401

# isort: split

import cloudpickle
import datasets
import dill
import fugashi
import ipadic
import numpy as np
import torch
import transformers
from transformers.models.bert_japanese.tokenization_bert_japanese import MecabTokenizer

from tests import tiny

ROWS = {"text": ["hello world a b c", "a b", "外国人参政権の菓子", "b a"], "shade": [0, 90, 180, 255]}
HAS_SENT2VEC = importlib.util.find_spec("sent2vec") is not None


def prepare(variant):
    """Write every model and dictionary, over those of the other variant."""
    for part in tiny.clip(seed=variant):
        part.save_pretrained("clip")
    tiny.bert(seed=variant).save_pretrained("bert")
    tiny.bert_tokenizer().save_pretrained("bert")
    tiny.user_dictionary(["外国人参", "人参政権"][variant])
    if HAS_SENT2VEC:
        tiny.sent2vec_file(".", "vectors", ["hello world a b c", "c a b b world hello a"][variant])
    with open("variant", "w") as file:
        file.write(str(variant))


def image(row):
    return np.full((8, 8, 3), row["shade"], "uint8")


def rounded(values):
    return np.round(np.asarray(values, "float64"), 4).ravel().tolist()


def clip_job(row, model, processor):
    inputs = processor(text=["a b", "ab"], images=[image(row)], padding=True, return_tensors="pt")
    text = processor.tokenizer.decode(inputs["input_ids"][0])
    return {"out": f"{rounded(model(**inputs).logits_per_image.detach())} {text}"}


def bert_job(row):
    with torch.no_grad():
        return {"out": rounded(BERT(**TOKENIZER(row["text"], truncation=True, max_length=6, return_tensors="pt"))[1])}


def closure(use, obj):
    return lambda row: {"out": use(obj, row["text"])}


def load():
    """Each job's function and fn_kwargs."""
    global BERT, TOKENIZER, VIT
    with open("variant") as file:
        variant = int(file.read())
    BERT, TOKENIZER = transformers.BertModel.from_pretrained("bert"), transformers.AutoTokenizer.from_pretrained("bert")
    VIT = tiny.image_processor("ViT", size={"height": 4, "width": 4}, image_mean=[0.5 - variant / 4] * 3)
    clip = transformers.CLIPModel.from_pretrained("clip"), transformers.CLIPProcessor.from_pretrained("clip")
    mecab = {"mecab_dic": "ipadic", "mecab_option": "-u user.dic"}
    longformer = tiny.longformer_tokenizer(padding_side=["right", "left"][variant])
    jobs = {
        "vit": lambda row: {"out": rounded(VIT(image(row))["pixel_values"][0])},
        "japanese": closure(lambda tok, text: tok(text)["input_ids"], tiny.japanese_tokenizer(mecab_kwargs=mecab)),
        "mecab": closure(lambda tok, text: tok.tokenize(text), MecabTokenizer(**mecab)),
        "tagger": closure(lambda tagger, text: tagger.parse(text), fugashi.Tagger(["-Owakati", ""][variant])),
        "generic": closure(lambda t, text: t.parse(text), fugashi.GenericTagger(f"{ipadic.MECAB_ARGS} -u user.dic")),
        "longformer": closure(
            lambda tok, s: tok(s, truncation=True, padding="max_length", max_length=8)["input_ids"], longformer
        ),
        "bert": bert_job,
    }
    if HAS_SENT2VEC:
        import sent2vec

        model = sent2vec.Sent2vecModel()
        model.load_model("vectors.bin", inference_mode=True)
        jobs["sent2vec"] = closure(lambda model, text: rounded(model.embed_sentence(text)), model)
    return {"clip": (clip_job, {"model": clip[0], "processor": clip[1]}), **{name: (f, {}) for name, f in jobs.items()}}


def plain(function, kwargs):
    return [function(dict(zip(ROWS, row)), **kwargs)["out"] for row in zip(*ROWS.values())]


def mapped(jobs):
    data, found = datasets.load_from_disk("data"), {}
    for name, (function, kwargs) in jobs.items():
        before, key = set(os.listdir("data")), datasets.fingerprint.Hasher.hash((function, kwargs))
        rows = list(data.map(function, fn_kwargs=kwargs)["out"])
        found[name] = {
            "hit": set(os.listdir("data")) == before,
            "rows": rows,
            "plain": plain(function, kwargs),
            "key": key,
        }
    return found


def every_job(row, jobs):
    return {name: function(row, **kwargs)["out"] for name, (function, kwargs) in jobs.items()}


def held(job):
    """The third-party objects of a job, which plain pickle can take where it can't take a lambda."""
    function, kwargs = job
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    return kwargs, cells["obj"].cell_contents if cells else None


def main(step):
    picklers = {"pickle": pickle, "dill": dill, "cloudpickle": cloudpickle}
    if step in ("first", "changed"):
        prepare(int(step == "changed"))
    if step == "first":
        datasets.Dataset.from_dict(ROWS).save_to_disk("data")
    jobs = load()
    if step == "used":
        for job in jobs.values():
            plain(*job)
        for name, pickler in picklers.items():
            with open(name, "wb") as file:
                pickler.dump((BERT, TOKENIZER, VIT, {name: held(job) for name, job in jobs.items()}), file)
    if step == "copies":
        found = {}
        for name, pickler in picklers.items():
            with open(name, "rb") as file:
                *shared, copies = pickler.load(file)
            globals().update(zip(("BERT", "TOKENIZER", "VIT"), shared))
            for job, (kwargs, obj) in copies.items():
                function = jobs[job][0]
                if obj is not None:
                    function.__closure__[function.__code__.co_freevars.index("obj")].cell_contents = obj
                found[f"{job} {name}"] = plain(function, kwargs)
        return found
    if step in ("fork", "spawn"):
        import multiprocess

        multiprocess.set_start_method(step, force=True)
        # One pool for all jobs: each spawned worker takes seconds to import torch.
        result = datasets.load_from_disk("data").map(
            every_job, fn_kwargs={"jobs": jobs}, num_proc=2, load_from_cache_file=False
        )
        return {name: list(result[name]) for name in jobs}
    return mapped(jobs)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
else:  # a spawned worker, which gets a script's globals by running it
    load()
