"""The kit, used as the author of a shim in another package would use it."""

import os
import pickle
import time

import pytest

import shims
from shims import kit

from ..libraries.handles import assert_refused, copied
from ..support import needs

PASSWORD = "a password/that is long"


class Reader:
    def __init__(self, source):
        self.opening = kit.remember_opening(source)
        self.is_closed = False


class Restoring(Reader):
    def __setstate__(self, state):
        raise AssertionError("this expects the library's own state")


@shims.recipe(Reader)
def reduce_reader(reader):
    if reader.is_closed:
        raise shims.ShimsError(kit.CLOSED)
    arguments = type(reader), Reader, kit.opened_file(reader.opening)
    return kit.recipe_with_state(reader, kit.construct, arguments, internal=["opening"])


class Client:
    def __init__(self, settings):
        self.settings = settings


@shims.recipe(Client)
def reduce_client(client):
    return Client, (kit.mark_secrets(client.settings, "pin"),)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_text("fox")
    return tmp_path / "data"


@pytest.mark.parametrize("cls", [Reader, Restoring])
def test_an_open_file_is_opened_again_with_its_attributes(path, cls):
    reader = cls(path)
    reader.tag = 1
    copy = copied(reader)
    assert (type(copy), copy.tag, copy.opening[0]) == (cls, 1, str(path))


def test_a_stream_stands_for_its_file_only_if_it_is_open_for_reading(path):
    with open(path, "rb") as stream, open(path, "rb+") as writable:
        assert shims.fingerprint(Reader(stream)) == shims.fingerprint(Reader(path))
        assert kit.remember_opening(writable) is None
    assert kit.remember_opening(stream) is None


def test_an_opening_pickles_without_shims(path):
    assert b"shims." not in pickle.dumps(kit.remember_opening(path)[1:])


def test_a_file_that_is_changed_closed_or_no_file_is_refused(path):
    reader = Reader(path)
    path.write_text("dog")  # of the same size, and likely within the same tick
    assert_refused(reader, kit.CHANGED.format("data"))
    reader.is_closed = True
    assert_refused(reader, kit.CLOSED)
    for source in (path.parent, path.parent / "missing", None):
        assert_refused(Reader(source), "no regular local file")


def test_a_side_file_must_be_older_than_the_opening(path):
    assert kit.side_file(str(path), time.time_ns()).checksum == shims.File(path).checksum
    with pytest.raises(shims.ShimsError, match="changed or was removed"):
        kit.side_file(str(path), time.time_ns() - 60 * 10**9)


@pytest.mark.skipif(os.name == "nt", reason="the working folder can't be removed there")
def test_a_removed_working_folder_is_empty(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    assert kit.working_folder() == os.getcwd()
    (tmp_path / "gone").rmdir()
    assert kit.working_folder() == ""


def test_files_are_compared_by_content_alone(path):
    twin, other = path.with_name("twin"), path.with_name("other")
    twin.write_text("fox")
    other.write_text("dog")
    files = [shims.File(path), None]
    assert kit.same_content(files, [shims.File(twin), None])
    assert not kit.same_content(files, [shims.File(other), None])
    assert not kit.same_content(files, [shims.File(twin)])


@pytest.mark.parametrize(
    "settings",
    [
        lambda word: f"postgres://ann:{word.replace('/', '%2F').replace(' ', '%20')}@db/shop",
        lambda word: f"Server=db;PWD={word};Database=shop",
        lambda word: {"headers": {"X-Api-Key": word}, "timeout": 3},
        lambda word: {"pin": word},
    ],
)
def test_a_credential_is_in_neither_the_key_nor_the_pickle(settings, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    client = Client(settings(PASSWORD))
    assert shims.fingerprint(client) == shims.fingerprint(Client(settings("another")))
    assert b"long" not in pickle.dumps(client)
    assert copied(client).settings == client.settings


def test_other_options_count():
    assert kit.is_credential("X_API_KEY") and not kit.is_credential("max_tokens")
    assert shims.fingerprint(Client({"max_tokens": "1"})) != shims.fingerprint(Client({"max_tokens": "2"}))


def test_a_built_part_loads_as_its_call():
    assert copied(kit.Built(frozenset, [kit.secret("key")])) == frozenset(["key"])


def test_blank_and_with_attributes_are_rebuild_functions():
    assert vars(copied(kit.Built(kit.blank, Restoring, {"tag": 1}))) == {"tag": 1}
    assert vars(copied(kit.Built(kit.with_attributes, Client, ("url",), {"tag": 1}))) == {"settings": "url", "tag": 1}


@needs("numpy")
@pytest.mark.parametrize("limit", [1, 3, 4, 9, 100])
def test_pieces_cover_an_array_in_row_order(limit):
    import numpy

    array = numpy.arange(24).reshape(4, 3, 2).T
    pieces = list(kit.pieces(array, limit))
    assert max(piece.size for piece in pieces) <= limit
    assert [number for piece in pieces for number in piece.ravel()] == list(array.ravel())


def test_a_wrapper_finds_who_called_the_library(project):
    project.write("library.py", "def read(): pass\ndef read_all(): read()")
    script = """
        import library
        from shims import kit

        callers = []
        kit.after(library, "read", lambda result: callers.append(kit.calling_module()))
        library.read()
        library.read_all()
        print(" ".join(callers))
    """
    assert project.run(script) == "__main__ library"


@pytest.mark.parametrize(("option", "expected"), [("", "recipe"), (", unless_getstate=True", "subclass")])
def test_a_subclasss_getstate_wins_only_if_the_recipe_says_so(project, option, expected):
    project.write("library.py", "class Base:\n    def __getstate__(self): return {'by': 'library'}")
    script = f"""
        import pickle, library, shims
        from shims import kit

        class Plain(library.Base):
            pass

        class Pickling(library.Base):
            def __getstate__(self):
                return dict(by="subclass")

        shims.recipe("library:Base"{option})(lambda obj: (kit.blank, (type(obj), dict(by="recipe"))))
        print(" ".join(pickle.loads(pickle.dumps(cls())).by for cls in (library.Base, Plain, Pickling)))
    """
    assert project.run(script) == f"recipe recipe {expected}"


@pytest.mark.parametrize(("option", "expected"), [("", "True"), (", unless_getstate=True", "False")])
def test_a_subclasss_getstate_wins_over_an_identity_only_if_that_says_so(project, option, expected):
    project.write("library.py", "class Base:\n    def __init__(self, size): self.size = size")
    script = f"""
        import library, shims

        class Pickling(library.Base):
            def __getstate__(self):
                return dict(size=self.size)

        shims.identity(library.Base{option})(lambda obj: "all are alike")
        print("alike:", *(shims.fingerprint(cls(1)) == shims.fingerprint(cls(2)) for cls in (library.Base, Pickling)))
    """
    assert project.run(script) == f"alike: True {expected}"
