import io
import os
import pickle
import tarfile
import zipfile
from pathlib import Path

import pytest

import shims

from ..handles import activated, copied
from . import needs
from .servers import assert_all_differ

pytestmark = needs("fsspec")
active = activated("fsspec")
STORED = {"text": ("text_in_memory()", "x.read()")}
OPENED = {
    "file": ("fsspec.open('data/a.txt')", "x.open().read()"),
    "files": ("fsspec.open_files('data/*.txt')", "x[0].open().read()"),
    "stream": ("fsspec.open('data/a.txt').open()", "(x.read(), x.seek(0))[0]"),
    "mapper": ("fsspec.get_mapper('data')", "x['a.txt']"),
    "folder": ("DirFileSystem(os.path.abspath('data'), fsspec.filesystem('file'))", "x.cat('a.txt')"),
    "zip": ("fsspec.filesystem('zip', fo='a.zip')", "x.cat('a.txt')"),
    "tar": ("fsspec.filesystem('tar', fo='a.tar')", "x.cat('a.txt')"),
    "member": ("fsspec.open('zip://a.txt::a.zip')", "x.open().read()"),
    "cached": ("fsspec.open('simplecache::data/a.txt')", "x.open().read()"),
}


def write(text):
    Path("data").mkdir(exist_ok=True)
    Path("new").write_text(text)
    os.utime("new", (1e9, 1e9))
    os.replace("new", "data/a.txt")
    with zipfile.ZipFile("new", "w") as archive:
        archive.write("data/a.txt", "a.txt")
    os.replace("new", "a.zip")
    with tarfile.open("a.tar", "w") as archive:
        archive.add("data/a.txt", "a.txt")


def text_in_memory():
    import fsspec

    stream = fsspec.core.PickleableTextIOWrapper(io.BytesIO(b"fox\nhen\n"), "utf8")
    stream.readline()
    return stream


def half_read():
    import fsspec

    stream = fsspec.open("data/a.txt", "r").open()
    stream.readline()
    return stream


def opened(kind):
    import fsspec
    from fsspec.implementations.dirfs import DirFileSystem

    return eval(OPENED[kind][0], {"fsspec": fsspec, "DirFileSystem": DirFileSystem, "os": os})


def read(kind, obj):
    return eval(OPENED[kind][1], {"x": obj})


@pytest.mark.parametrize("kind", OPENED)
def test_it_counts_by_its_files_and_not_by_their_folder(active, kind):
    write("fox")
    first = opened(kind)
    key, data = shims.fingerprint(first), pickle.dumps(first)
    assert read(kind, first) == b"fox" and shims.fingerprint(first) == key

    os.mkdir("moved")
    os.chdir("moved")
    write("fox")
    assert shims.fingerprint(opened(kind)) == key
    write("hen")
    assert shims.fingerprint(opened(kind)) != key
    copy = pickle.loads(data)
    assert read(kind, copy) == b"fox" and shims.fingerprint(copy) == key and b"shims" not in data


@pytest.mark.parametrize("kind", ["stream", "zip"])
def test_one_whose_open_file_was_replaced_has_no_key(active, kind):
    write("fox")
    old = opened(kind)
    write("hen")
    with pytest.raises(shims.ShimsError, match="changed or was removed"):
        shims.fingerprint(old)


def test_options_positions_and_addresses_count(active):
    import fsspec

    write("fox")
    moved = opened("stream")
    moved.read(1)
    files = [fsspec.open(path) for path in ("data/a.txt", "missing", "http://127.0.0.1:9/a", "http://127.0.0.1:9/b")]
    texts = [fsspec.open("data/a.txt", "r", encoding=encoding) for encoding in ("utf8", "latin1")]
    assert_all_differ(*files, *texts, opened("stream"), moved, fsspec.open("a", "wb"), fsspec.open("b", "wb"))
    assert copied(moved).read() == b"ox"


def test_a_text_file_goes_on_where_it_was(active):
    write("fox\nhen\nowl\n")
    stream = half_read()
    assert stream.buffer.tell() == 12 and copied(stream).read() == "hen\nowl\n"
    next(stream)
    with pytest.raises(shims.ShimsError, match="readline"):
        pickle.dumps(stream)


def test_a_file_in_memory_counts_by_its_content(active, monkeypatch):
    import fsspec

    memory = fsspec.filesystem("memory")
    monkeypatch.setattr(type(memory), "store", {})
    keys = []
    for text in (b"fox", b"hen", b"fox"):
        memory.pipe("a", text)
        keys.append(shims.fingerprint(fsspec.open("memory://a")))
    assert keys[0] == keys[2] != keys[1]


def test_a_file_systems_credentials_do_not_count_and_stay_in_its_pickle(active):
    import fsspec

    def remote(key, language="en"):
        return fsspec.filesystem("http", headers={"Authorization": key, "Accept-Language": language})

    assert shims.fingerprint(remote("a")) == shims.fingerprint(remote("b")) != shims.fingerprint(remote("a", "de"))
    assert copied(remote("a")).storage_options["headers"]["Authorization"] == "a"
