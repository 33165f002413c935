"""What the tests of loaded models and open stores share."""

import pickle

import pytest

import shims
from shims._registry import declared


def activated(name):
    """A fixture that turns one shim on in the test's own process, and moves into an empty folder."""

    @pytest.fixture
    def active(tmp_path, monkeypatch):
        shims.install(name)
        monkeypatch.chdir(tmp_path)

    return active


def copied(obj):
    return pickle.loads(pickle.dumps(obj))


def assert_refused(obj, reason):
    for action in (pickle.dumps, shims.fingerprint):
        with pytest.raises(shims.ShimsError, match=reason):
            action(obj)


def assert_subclass_travels(make, use):
    """``make(tag)`` makes an instance of a subclass that pickle can't name, with that attribute."""
    import cloudpickle

    first = make(1)
    copy = pickle.loads(cloudpickle.dumps(first))
    assert (type(copy), copy.tag, use(copy)) == (type(first), 1, use(first))
    before = shims.fingerprint(first)
    assert shims.fingerprint(copy) == before
    first.tag = 2
    assert shims.fingerprint(first) != before


def opened_by(action):
    """The paths that shims report to a step while ``action`` runs, each with whether it is written."""
    heard = []

    def listener(path, is_write):
        if isinstance(path, str):
            heard.append((path, is_write))

    declared.open_listeners.append(listener)
    try:
        action()
    finally:
        declared.open_listeners.remove(listener)
    return heard
