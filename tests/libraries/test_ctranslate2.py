import io
import os
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied

pytestmark = needs("ctranslate2")
active = activated("ctranslate2")
STORED = {
    "generator": ("model()", "score(x)"),
    "translator": ("model('Translator')", "score(x)"),
    "encoder": ("model('Encoder')", "score(x)"),
}

WORDS = ["<unk>", "<s>", "</s>", "a", "b", "c", "d", "e"]


def fill(layer, random, name=""):
    """Give random weights to a layer of a spec, in which every width is 8."""
    from ctranslate2.specs import common_spec, model_spec

    if isinstance(layer, common_spec.LayerNormSpec):
        layer.gamma, layer.beta = random.rand(8).astype("f"), random.rand(8).astype("f")
    elif isinstance(layer, (common_spec.LinearSpec, common_spec.EmbeddingsSpec)):
        rows = {"self_attention.linear.0": 24, "attention.linear.1": 16}.get(".".join(name.split(".")[-3:]), 8)
        layer.weight = random.randn(rows, 8).astype("f")
    elif isinstance(layer, (list, model_spec.LayerSpec)):
        for key, part in enumerate(layer) if isinstance(layer, list) else list(vars(layer).items()):
            fill(part, random, f"{name}.{key}")


def folder(kind="Generator", seed=0):
    import numpy
    from ctranslate2 import specs

    if kind == "Translator":
        spec = specs.TransformerSpec.from_config(1, 2)
        spec.register_source_vocabulary(WORDS)
        spec.register_target_vocabulary(WORDS)
    elif kind == "Encoder":
        spec = specs.TransformerEncoderModelSpec(specs.TransformerEncoderSpec(1, 2))
        spec.register_vocabulary(WORDS)
    else:
        spec = specs.TransformerDecoderModelSpec.from_config(1, 2)
        spec.register_vocabulary(WORDS)
    fill(spec, numpy.random.RandomState(seed))
    spec.validate()
    spec.optimize()
    os.makedirs("model", exist_ok=True)
    spec.save("model")
    return "model"


def model(kind="Generator", seed=0, **options):
    import ctranslate2

    return getattr(ctranslate2, kind)(folder(kind, seed), intra_threads=1, **options)


def from_memory(seed):
    import ctranslate2

    files = {path.name: io.BytesIO(path.read_bytes()) for path in Path(folder(seed=seed)).iterdir()}
    return ctranslate2.Generator(f"name {os.getpid()}", "auto", files=files, intra_threads=1)


def score(model):
    import numpy

    tokens = [["<s>", "a", "b"]]
    if hasattr(model, "translate_batch"):
        return model.score_batch(tokens, tokens)[0].log_probs
    if hasattr(model, "score_batch"):
        return model.score_batch(tokens)[0].log_probs
    return numpy.array(model.forward_batch(tokens).last_hidden_state).tolist()


def test_without_shims_a_model_does_not_pickle(active, project):
    code = f"import ctranslate2, pickle; pickle.dumps(ctranslate2.Generator({folder()!r}))"
    assert "cannot pickle 'ctranslate2._ext.Generator'" in project.python("-c", code, status=1).stderr


def test_kinds_weights_and_options_count_and_travel():
    different = [lambda: model(seed=1), lambda: model(compute_type="int8"), lambda: from_memory(2)]
    check(model, use=score, different=[*different, lambda: model("Translator"), lambda: model("Encoder")])


@pytest.mark.parametrize("option", [{"inter_threads": 2}, {"max_queued_batches": 3}, {"device_index": [0]}])
def test_where_and_how_many_batches_run_does_not_count(active, option):
    plain, other = model(), model(**option)
    assert (score(other), shims.fingerprint(other)) == (score(plain), shims.fingerprint(plain))


def test_bound_methods_count_by_name_and_travel():
    check(
        lambda: model().score_batch,
        use=lambda method: str(method([["<s>", "a"]])),
        different=[lambda: model().generate_batch, lambda: model(seed=1).score_batch],
    )


def test_a_copy_keeps_the_options_that_do_not_count(active):
    assert copied(model(inter_threads=2)).num_generators == 2


def test_an_unloaded_model_counts_and_travels_unloaded(active):
    resting = model()
    before, scores = shims.fingerprint(resting), score(resting)
    resting.unload_model()
    copy = copied(resting)
    assert not copy.model_is_loaded and shims.fingerprint(resting) != before
    copy.load_model()
    assert (score(copy), shims.fingerprint(copy)) == (scores, before)


def test_a_replaced_model_keeps_its_fingerprint_until_it_is_unloaded(active):
    old = model()
    before, data = shims.fingerprint(old), pickle.dumps(old)
    assert shims.fingerprint(model(seed=1)) != before == shims.fingerprint(old)
    with pytest.raises(shims.ShimsError, match="changed"):
        pickle.loads(data)
    old.unload_model()
    assert_refused(old, "load_model")
    old.load_model()
    folder()
    assert_refused(old, "load_model")


def test_a_subclass_keeps_its_type_and_attributes(active):
    import ctranslate2

    class Tagged(ctranslate2.Translator):
        __slots__ = ("tag",)

        def __init__(self, tag):
            super().__init__(model_path=folder("Translator"))
            self.tag = tag

    assert_subclass_travels(Tagged, score)


def test_a_model_made_before_activation_is_refused_with_the_fix(active, project):
    code = f"import ctranslate2, pickle; m = ctranslate2.Generator({folder()!r}); import shims.auto; pickle.dumps(m)"
    assert "Move `import shims.auto` above" in project.python("-c", code, status=1).stderr


def test_a_missing_folder_is_still_the_librarys_error(active):
    import ctranslate2

    with pytest.raises(RuntimeError, match="Unable to open file"):
        ctranslate2.Generator("missing")
