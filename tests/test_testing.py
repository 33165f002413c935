"""`check` passes a right shim, and names the fault of each kind of wrong one."""

import mmap
import os

import pytest

import shims
from shims.testing import check


class Unshimmed:
    def __init__(self, size=1):
        self.size, self.calls, self.handle = size, 0, mmap.mmap(-1, 1)
        self.folder, self.salted = os.getcwd(), hash("salted")

    def run(self):
        self.calls += 1
        return {"size": self.size}


def variant(name, arguments=lambda obj: (obj.size,), identity=None):
    cls = globals()[name] = type(name, (Unshimmed,), {"__module__": __name__})
    shims.recipe(cls)(lambda obj: (cls, arguments(obj)))
    shims.identity(cls)(lambda obj: {field: getattr(obj, field) for field in identity or ["size"]})
    return cls


FAULTS = {
    Unshimmed: r"(?s)can't fingerprint Unshimmed.handle.*pickle can't dump it.*dill can't dump it.*cloudpickle can't",
    variant(
        "Lossy", lambda obj: ()
    ): r"(?s)different\[0\]: pickle's copy has another fingerprint:\n  Lossy.size: value differs",
    variant("Blind", identity=["__doc__"]): r"different\[0\]: has the same fingerprint as make",
    variant("Counting", identity=["size", "calls"]): r"changes with use:\n  Counting.calls: value differs",
    variant("Placed", identity=["size", "folder"]): r"another process and folder:\n  Placed.folder: value differs",
    variant("Salted", identity=["size", "salted"]): r"another process and folder:\n  Salted.salted: value differs",
    variant("Unloadable", lambda obj: (1, 2)): r"pickle can't load it in a new process: cannot rebuild",
    variant(
        "Wrong", lambda obj: (obj.size + 1,)
    ): r"make: dill's copy behaves differently:\n  result\['size'\]: value differs",
}
Right = variant("Right")


def test_a_right_shim_passes():
    assert check(Right, use=Unshimmed.run, different=lambda: Right(2)) is None


@pytest.mark.parametrize("cls", FAULTS, ids=lambda cls: cls.__name__)
def test_a_wrong_shim_fails_with_its_cause(cls):
    with pytest.raises(AssertionError, match=FAULTS[cls]):
        check(cls, use=Unshimmed.run, different=lambda: cls(2))


def test_a_crash_is_reported():
    with pytest.raises(AssertionError, match="ended with status 3"):
        check(lambda: os._exit(3))


def test_an_object_in_place_of_a_function_is_a_clear_error():
    with pytest.raises(shims.ShimsError, match="not the objects"):
        check(Unshimmed())
