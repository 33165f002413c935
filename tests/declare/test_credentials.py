import base64
import copy
import os
import pickle
from urllib.parse import quote, quote_plus

import pytest

import shims
from shims import kit

KEY = "dummy-0123456789abcdef"
STORED = {
    "variable": ("from_the_environment()", "(x.url, x.key == 'Bearer ' + os.environ['PATH'])"),
    "parts": ("Client('here', basic(os.environ['PATH']).encode())", "x.key == basic(os.environ['PATH']).encode()"),
}


class Client:
    def __init__(self, url, key):
        self.url, self.key = url, key


shims.recipe(Client)(lambda client: (Client, (client.url, kit.secret(client.key, "PATH", "TOY_KEY"))))


def basic(password):
    return "Basic " + base64.b64encode(f"me:{password}".encode()).decode()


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
        ("ANY_NAME", "postgresql://me:{}@host/name", KEY),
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


@pytest.mark.parametrize(
    "form",
    [
        "Token token={}, other=1".format,
        "{0}:{0}".format,
        str.encode,
        basic,
        quote,
        quote_plus,
        lambda key: quote(key, safe=""),
        lambda key: basic(quote(key)),
    ],
)
def test_one_from_the_environment_is_cut_out_of_any_text_and_encoding(monkeypatch, form):
    ours, theirs = f"{KEY}/é +@", "another/one +"
    monkeypatch.setenv("ANY_NAME", ours)
    data = pickle.dumps(Client("a", form(ours)))
    assert KEY.encode() not in data
    monkeypatch.setenv("ANY_NAME", theirs)
    assert pickle.loads(data).key == form(theirs)


@pytest.mark.parametrize(
    "held, own, key",
    [
        ("{}", "hunter2", "{}"),
        ("{}", "q7z", "{}"),
        ("{}\n", "hunter2", "Token token={};v=1"),
        ("postgresql://me:{}@host/name", "hunter2", "{}"),
        ("Server=here;PWD={};", "hunter2", "{}"),
        ("first-0123456789abcdef,{}", KEY, "Bearer {}"),
        ("{}", KEY, "pre{}post"),  # it may be chance, as $PROJECT inside a password is
        ('{{"token": "{}"}}', KEY, "{}"),
    ],
)
def test_a_short_one_or_a_piece_of_a_variable_loads_only_where_it_is_the_same(monkeypatch, held, own, key):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it holds the parameters
    monkeypatch.setenv("ANY_NAME", held.format(own))
    data = pickle.dumps(Client("a", key.format(own)))
    assert own.encode() not in data and pickle.loads(data).key == key.format(own)
    monkeypatch.setenv("ANY_NAME", held.format(own.upper()))
    with pytest.raises(shims.ShimsError, match=r"came from \$ANY_NAME.*to the same value"):
        pickle.loads(data)


def test_several_variables_in_one_text_all_stay_out(monkeypatch):
    monkeypatch.setenv("THE_ID", "hunter2")
    monkeypatch.setenv("THE_KEY", KEY)
    data = pickle.dumps(Client("a", f"id=hunter2,key={KEY}"))
    assert b"hunter2" not in data and KEY.encode() not in data
    monkeypatch.setenv("THE_KEY", "newer")
    assert pickle.loads(data).key == "id=hunter2,key=newer"


def test_any_variable_that_still_holds_a_short_one_will_do(monkeypatch):
    monkeypatch.setenv("DB_NAME", "hunter2")
    monkeypatch.setenv("DB_PASSWORD", "hunter2")
    data = pickle.dumps(Client("a", "hunter2"))
    monkeypatch.setenv("DB_NAME", "other")
    assert pickle.loads(data).key == "hunter2"


def test_a_short_value_inside_a_word_is_chance(monkeypatch):
    for name, value in {"STAGE": "test", "LEVEL": "1", "FOLDER": "/srv/my-test:1/bin"}.items():
        monkeypatch.setenv(name, value)
    data = pickle.dumps(Client("a", "my-test:1"))
    for name in ("STAGE", "LEVEL", "FOLDER"):
        monkeypatch.delenv(name)
    assert pickle.loads(data).key == "my-test:1"


@pytest.mark.parametrize(
    "settings",
    ["https://{}@host", "https://{}:x@host", "https://host/bot{}/send", "https://host/?k={}", "username", "Cookie"],
)
def test_a_long_user_name_cookie_or_part_of_an_address_counts_and_stays_out(monkeypatch, settings):
    def make(key):
        return settings.format(key) if "://" in settings else {settings: key}

    before = shims.fingerprint(kit.mark_secrets(make(KEY)))
    monkeypatch.setenv("ANY_NAME", KEY)
    marked = kit.mark_secrets(make(KEY))
    assert before == shims.fingerprint(marked) != shims.fingerprint(kit.mark_secrets(make(KEY.upper())))
    data = pickle.dumps(marked)
    assert KEY.encode() not in data and pickle.loads(data) == make(KEY)
    monkeypatch.setenv("ANY_NAME", KEY.upper())
    with pytest.raises(shims.ShimsError, match="to the same value"):
        pickle.loads(data)


@pytest.mark.parametrize("url", ["db://me:{}+b%2Bc@host", "db://me@work:{}%40b@host", "db://host;password={}@b;x=1"])
def test_a_password_in_a_url_keeps_its_spelling_and_does_not_count(url):
    assert pickle.loads(pickle.dumps(kit.mark_secrets(url.format("a")))) == url.format("a")
    assert shims.fingerprint(kit.mark_secrets(url.format("a"))) == shims.fingerprint(kit.mark_secrets(url.format("z")))
