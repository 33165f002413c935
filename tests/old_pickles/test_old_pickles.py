"""What any release stored still loads, and behaves as it did."""

import pickle
import re
import sys

import pytest

import shims
from shims import _loader
from shims._base import catalog

from ..support import LANE, Project, needs
from . import samples

STORED = sorted(samples.FOLDER.glob("format_*/*.pickle"))
OF_NEWER_RELEASES = ("onnxruntime-options", "onnxruntime-session", "spacy-edited", "tokenizers-custom")
OF_NEWER_RELEASES += ("sudachipy-dictionary", "sudachipy-tokenizer", "transformers-awkward")
NUMBER = re.compile(r"(-?\d+\.\d*(?:e[-+]?\d+)?)")
RECIPE = r"shims\.(recipe|recorded)\("
LOAD = """
    import json, pathlib, pickle, sys
    from tests.old_pickles import samples

    def behaviour(path):
        try:
            return samples.digest(path), samples.behaviour(path.stem, pickle.loads(path.read_bytes()))
        except Exception as error:
            return repr(error), repr(error)

    paths = [path for path in map(pathlib.Path, sys.argv[1:]) if samples.is_available(path.stem)]
    print(json.dumps({str(path): behaviour(path) for path in paths}))
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    paths = [path for path in STORED if LANE in (None, "wide") or not samples.is_wide(path.stem)]
    return Project(tmp_path_factory.mktemp("old")).run(LOAD, *paths, env={"PYTHONPATH": str(samples.FOLDER.parents[1])})


def parsed(text):
    """With numbers as numbers, whose last digits differ between processors."""
    parts = NUMBER.split(text.strip())
    return parts[::2], [float(number) for number in parts[1::2]]


def case(path):
    mark = needs(*samples.libraries(path.stem), wide=samples.is_wide(path.stem))
    return pytest.param(path, marks=mark, id=f"{path.parent.name}/{path.stem}")


each_stored = pytest.mark.parametrize("path", list(map(case, STORED)))


@each_stored
def test_a_stored_pickle_loads_and_behaves_as_it_did(loaded, path):
    if path.stem == "faiss-kmeans" and LANE in ("2024", "2025"):
        pytest.skip("it holds a pickle of faiss's own, which older releases load only on the same kind of processor")
    if LANE == "2024" and path.stem in OF_NEWER_RELEASES:
        pytest.skip("it holds a setting or class that its library didn't have then")
    if path.stem == "sqlite3-lambda" and sys.version_info[:2] != (3, 11):
        assert "a function of another version of Python" in loaded[str(path)][1]
        return
    words, numbers = parsed(path.with_suffix(".txt").read_text(encoding="utf-8"))
    assert parsed(loaded[str(path)][1]) == (words, pytest.approx(numbers, abs=1e-3))


@each_stored
def test_it_has_the_fingerprint_that_it_had(loaded, path):
    """A change here, such as a renamed stand-in or rebuild function, costs every user of that shim a recompute."""
    if ("2022" if path.stem.startswith("sent2vec") else "wide" if samples.is_wide(path.stem) else "current") != LANE:
        pytest.skip("a library's classes count, so each digest is for the versions of one lane")
    assert loaded[str(path)][0] == path.with_suffix(".digest").read_text().strip()


def test_every_shim_with_a_recipe_has_a_stored_pickle():
    libraries = samples.FOLDER.parents[1] / "shims" / "libraries"
    sources = [path for path in libraries.rglob("*.py") if re.search(RECIPE, path.read_text(encoding="utf-8"))]
    with_recipes = {path.relative_to(libraries).parts[0].partition(".")[0] for path in sources}
    stored = {path.stem.partition("-")[0] for path in STORED} - set(samples.OF_THE_CORE)
    with_recipes = {name for name in with_recipes if name[0] != "_"}  # shared parts are stored with their users
    assert with_recipes <= stored <= {row.name for row in catalog.entries()}


def test_a_pickle_from_a_newer_format_says_to_upgrade():
    class FromTheFuture:
        def __reduce__(self):
            return _loader.load, (_loader.FORMAT + 1, "in", "any", "shape")

    with pytest.raises(shims.ShimsError, match="Upgrade pickle-shims"):
        pickle.loads(pickle.dumps(FromTheFuture()))


def test_a_stored_explanation_loads_and_can_be_compared():
    stored = shims.explain.load(samples.FOLDER / "format_1" / "explanation.json")
    assert repr(shims.diff(stored, {"size": 2, "names": ["a"]})) == "dict['size']: value differs"
