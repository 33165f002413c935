import dataclasses
import functools
import mmap
import pickle

import pytest

import shims
from shims import ShimsError, fingerprint


def make(verbose=False, size=1, run="a"):
    @shims.ignore("verbose", "run")
    def encode(row, verbose=verbose, size=size):
        return row, run

    return encode


def test_a_default_and_a_closure_variable_are_left_out_and_the_rest_counts():
    assert fingerprint(make()) == fingerprint(make(verbose=True, run="b")) != fingerprint(make(size=2))


def test_an_argument_is_left_out_of_a_partial_by_keyword_or_position():
    def key(*args, **kwargs):
        return fingerprint(functools.partial(make(), *args, **kwargs))

    assert key() == key(verbose=True) != key(size=2)
    assert key(0, False) == key(0, True) != key(1, True)


def test_a_global_is_left_out_even_if_it_cannot_be_read():
    def key(value):
        namespace = {"shims": shims, "LOG": value}
        exec("@shims.ignore('LOG')\ndef f(): LOG.execute('')", namespace)
        return fingerprint(namespace["f"])

    assert key(mmap.mmap(-1, 1)) == key(None)


@shims.ignore("run_name")
class Encoder:
    def __init__(self, size, run_name):
        self.size, self.run_name = size, run_name

    @shims.ignore("verbose")
    def encode(self, row, verbose=False):
        return row


class Derived(Encoder):
    pass


@shims.ignore("note")
@dataclasses.dataclass
class Settings:
    size: int
    note: str = ""


@pytest.mark.parametrize("make", [Encoder, Derived, Settings, lambda *args: Encoder(*args).encode])
def test_a_field_of_self_is_left_out(make):
    assert fingerprint(make(1, "a")) == fingerprint(make(1, "b")) != fingerprint(make(2, "a"))


def test_an_ignored_field_is_still_pickled():
    assert pickle.loads(pickle.dumps(Encoder(1, "a"))).run_name == "a"


def test_it_reaches_through_methods_and_other_decorators():
    method = Encoder(1, "a").encode
    assert fingerprint(functools.partial(method, verbose=True)) == fingerprint(functools.partial(method))

    def cached(default):
        return shims.ignore("verbose")(functools.lru_cache(None)(lambda verbose=default: 1))

    assert fingerprint(cached(True)) == fingerprint(cached(False))


@pytest.mark.parametrize(
    ("names", "target", "message"),
    [
        (["verbos"], lambda verbose: 1, "'verbos'.*no such argument.*Choose from: verbose"),
        (["sise"], Settings, "'sise': Settings has no such field.*size"),
        (["self.size"], lambda self: self.size, r'put @shims.ignore\("size"\) on the class'),
        (["size"], Settings(1), "can't mark a Settings"),
        ([["verbose"]], lambda verbose: 1, "takes names"),
        ([], lambda: 1, "takes names"),
    ],
)
def test_a_name_that_does_not_exist_is_an_error(names, target, message):
    with pytest.raises(ShimsError, match=message):
        shims.ignore(*names)(target)
