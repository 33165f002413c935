import copy
import os
import pickle
import sys
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_subclass_travels, copied

pytestmark = needs("fasttext")
active = activated("fasttext")
STORED = {
    "loaded": ("loaded()", "predict(x)"),
    "trained": ("trained()", "predict(x)"),
}


def with_weights(model, seed):
    import numpy

    random = numpy.random.RandomState(seed)
    model.set_matrices(random.randn(*model.get_input_matrix().shape), random.randn(*model.get_output_matrix().shape))
    return model


def trained(seed=0, label="__label__", **options):
    """Training's threads race, so the weights are set afterwards. With under 11 of them it can hit a NaN."""
    import fasttext

    Path("corpus").write_text(f"{label}dry sunny day\n{label}wet rainy day\n" * 20)
    options = {"dim": 4, "epoch": 1, "lr": 0.0, "thread": 12, "verbose": 0, "wordNgrams": 2, "bucket": 400, **options}
    return with_weights(fasttext.train_supervised("corpus", label=label, **options), seed)


def loaded(seed=0):
    import fasttext

    trained(seed).save_model("m.bin")
    return fasttext.load_model("m.bin")


def quantized(model):
    model.quantize(cutoff=300)
    return model


def predict(model):
    labels, chances = model.predict(["sunny day", "a rainy night"], k=2)
    rows = None if model.is_quantized() else model.get_input_matrix()
    return labels, [each.tolist() for each in chances], model.words, model.labels, rows


def test_without_shims_a_model_does_not_pickle(project):
    done = project.python("-c", "import fasttext, pickle; pickle.dumps(fasttext.FastText._FastText())", status=1)
    assert "cannot pickle 'fasttext_pybind.fasttext'" in done.stderr


def test_loaded_trained_and_changed_models_count_and_travel():
    different = [lambda: trained(1), lambda: with_weights(loaded(), 2), lambda: quantized(loaded())]
    check(loaded, use=predict, different=different)


def test_a_loaded_model_travels_as_its_file_until_that_changes(active):
    model = loaded()
    before, size, vector = shims.fingerprint(model), os.path.getsize("m.bin"), model["day"].tolist()
    model.get_input_matrix()
    assert len(pickle.dumps(model)) < size
    assert shims.fingerprint(loaded(1)) != before
    again = copied(model)
    assert (shims.fingerprint(model), shims.fingerprint(again), again["day"].tolist()) == (before, before, vector)


def test_a_write_through_a_view_of_a_matrix_counts(active):
    import numpy

    model = loaded()
    before = shims.fingerprint(model)
    numpy.asarray(model.f.getInputMatrix())[:] = 1
    assert shims.fingerprint(model) != before and copied(model)["day"].tolist() == [1] * 4


def test_a_label_prefix_of_its_own_counts_and_is_refused_as_fasttext_cannot_restore_it(active):
    import fasttext

    model = trained(label="#")
    model.save_model("m.bin")
    again = fasttext.load_model("m.bin")
    assert model.get_line("#new day") != again.get_line("#new day")
    assert shims.fingerprint(model.f) != shims.fingerprint(again.f)
    with pytest.raises(shims.ShimsError, match="label prefix '#'"):
        pickle.dumps(model)


def test_word_lists_and_notes_on_training_do_not_count(active):
    Path("vectors").write_text("0 4\n")
    plain, other = trained(), trained(thread=13, verbose=1)
    before = shims.fingerprint(plain)
    other.pretrainedVectors = "vectors"
    assert plain._words is None and predict(plain)[:4] == predict(other)[:4] and plain._words and plain._labels
    assert shims.fingerprint(plain) == shims.fingerprint(other) == before


def test_a_word_list_that_quantize_left_stale_counts(active):
    fresh, stale = trained(), trained()
    words = stale.words
    for model in (fresh, stale):
        model.quantize(cutoff=256)
    assert stale.words == words != fresh.words
    assert shims.fingerprint(stale) != shims.fingerprint(fresh)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import fasttext

    class Tagged(fasttext.FastText._FastText):
        def __init__(self, tag):
            super().__init__("m.bin")
            self.tag = tag

    trained().save_model("m.bin")
    assert_subclass_travels(Tagged, lambda model: model["day"].tolist())


def test_an_empty_model_pickles_and_a_shallow_copy_still_shares(active):
    import fasttext

    empty = fasttext.FastText._FastText()
    assert shims.fingerprint(copied(empty)) == shims.fingerprint(empty) and copy.copy(empty).f is empty.f


def test_a_missing_file_is_still_fasttexts_error(active):
    import fasttext

    with pytest.raises(ValueError, match="cannot be opened"):
        fasttext.load_model("missing.bin")


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_model_loaded_before_activation_pickles_unless_the_disk_is_full(active, project):
    trained().save_model("m.bin")
    script = """
        import fasttext, pickle, resource
        model = fasttext.load_model("m.bin")
        import shims.auto
        assert shims.fingerprint(pickle.loads(pickle.dumps(model))) == shims.fingerprint(fasttext.load_model("m.bin"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        pickle.dumps(model)
    """
    assert "Set TMPDIR" in project.python(project.write("main.py", script), status=1).stderr
