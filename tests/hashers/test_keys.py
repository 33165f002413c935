"""What holds alike for joblib's keys and for Dask's."""

import pytest

from ..support import needs
from . import test_dask, test_joblib
from .keys import NESTED, OTHERS, SETS, TAGGERS

pytestmark = pytest.mark.parametrize(
    "key",
    [
        pytest.param(test_dask.KEY, marks=test_dask.pytestmark, id="dask"),
        pytest.param(test_joblib.KEY, marks=test_joblib.pytestmark, id="joblib"),
    ],
)


def test_keys_of_other_objects_do_not_move(project, key):
    assert project.run("import shims.auto\n" + key + OTHERS) == project.run(key + OTHERS)


def test_sets_have_one_key_in_every_process(project, key):
    first, second = (project.run("import shims.auto\n" + key + SETS) for _ in range(2))
    assert first == second and len(set(first)) == len(first)


@needs("torch")
def test_tensors_and_models_are_keyed_by_value_wherever_they_are(project, key):
    first, second = (project.run("import shims.auto\n" + key + NESTED) for _ in range(2))
    assert first == second and len(set(first.values())) == len(first)


@needs("fugashi", "unidic_lite")
def test_taggers_and_files_are_keyed_by_options_and_content(project, key):
    first, second = (project.run(key + "import shims.auto\n" + TAGGERS) for _ in range(2))
    assert first == second and len(set(first)) == len(first)
