import os

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied

pytestmark = needs("safetensors")
active = activated("safetensors")
STORED = {"tensors": ("tensors()", "read(x)")}


def write(value=1, name="w.safetensors"):
    import numpy
    from safetensors.numpy import save_file

    save_file({"w": numpy.array([value], "int32")}, name)
    return name


def tensors(value=1):
    import safetensors

    return safetensors.safe_open(write(value), "np")


def read(tensors):
    return tensors.get_tensor("w").tolist()


def test_without_shims_an_open_file_does_not_pickle(project):
    write(name=str(project.root / "w"))
    code = "import safetensors, pickle; pickle.dumps(safetensors.safe_open('w', 'np'))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_an_open_file_counts_by_its_content_and_travels():
    check(tensors, use=read, different=lambda: tensors(2))


def test_arguments_count_however_they_are_given(active):
    from safetensors import safe_open

    by_place, by_name = safe_open(write(), "np", "cpu"), safe_open(filename="w.safetensors", framework="np")
    assert shims.fingerprint(by_place) == shims.fingerprint(by_name)
    assert shims.fingerprint(by_place) != shims.fingerprint(safe_open("w.safetensors", "numpy"))
    os.chdir("..")
    assert read(copied(by_name)) == [1]


def test_a_closed_or_replaced_file_is_refused(active):
    with tensors() as closed:
        pass
    assert_refused(closed, "closed")
    opened = tensors()
    os.replace(write(2, "other"), "w.safetensors")
    assert_refused(opened, "changed or was removed")
