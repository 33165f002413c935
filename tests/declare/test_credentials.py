import copy
import os
import pickle

import pytest

import shims
from shims import kit

KEY = "dummy-0123456789abcdef"
STORED = {"variable": ("from_the_environment()", "(x.url, x.key == 'Bearer ' + os.environ['PATH'])")}


class Client:
    def __init__(self, url, key):
        self.url, self.key = url, key


shims.recipe(Client)(lambda client: (Client, (client.url, kit.secret(client.key, "PATH", "TOY_KEY"))))


def from_the_environment():
    return Client("here", f"Bearer {os.environ['PATH']}")


def test_a_credential_is_in_no_key_and_no_explanation():
    assert shims.fingerprint(Client("a", KEY)) == shims.fingerprint(Client("a", "other"))
    assert len({shims.fingerprint(Client(*args)) for args in [("a", KEY), ("b", KEY), ("a", None)]}) == 3
    assert KEY not in str(shims.explain(Client("a", KEY)).to_dict())


def test_one_that_the_program_gave_travels():
    assert pickle.loads(pickle.dumps(Client("a", KEY))).key == copy.copy(Client("a", KEY)).key == KEY


@pytest.mark.parametrize(
    "variable, held, key",
    [
        ("TOY_KEY", "{}", "abcd"),
        ("ANY_NAME", "{}", KEY),
        ("ANY_NAME", "{}", f"Bearer {KEY}"),
        ("ANY_NAME", "postgresql://me:{}@host/name", "abcd"),
    ],
)
def test_one_from_the_environment_is_read_again_there(monkeypatch, variable, held, key):
    own = key.split()[-1]
    monkeypatch.setenv(variable, held.format(own))
    data = pickle.dumps(Client("a", key))
    assert own.encode() not in data
    monkeypatch.setenv(variable, held.format("theirs"))
    assert pickle.loads(data).key == key.replace(own, "theirs")
    monkeypatch.delenv(variable)
    with pytest.raises(shims.ShimsError, match=rf"came from \${variable}"):
        pickle.loads(data)


def test_a_short_one_that_some_variable_holds_by_chance_travels(monkeypatch):
    monkeypatch.setenv("USER", "postgres")
    data = pickle.dumps(Client("a", "postgres"))
    monkeypatch.setenv("USER", "other")
    assert pickle.loads(data).key == "postgres"
