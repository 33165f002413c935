# ruff: noqa: SIM115  # these tests are of files that stay open
import copy
import gzip
import io
import os
import pickle
import tarfile
from pathlib import Path

import pytest

import shims
from shims.testing import check

from .handles import activated, assert_refused, assert_subclass_travels, copied

active = activated("tarfile")
STORED = {"archive": ("archive()", "contents(x)")}


def packed(text="fox", codec=""):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{codec.replace('gz', '')}") as written:
        for name in "abc":
            info = tarfile.TarInfo(name)
            info.size = len(text)
            written.addfile(info, io.BytesIO(text.encode()))
    return gzip.compress(data.getvalue(), mtime=0) if codec == "gz" else data.getvalue()


def write(text="fox", codec="", name="a.tar"):
    Path(name).write_bytes(packed(text, codec))
    return name


def archive(text="fox", codec="", **options):
    return tarfile.open(write(text, codec), **options)


def renamed():
    made = archive()
    made.getmember("b").name = "d"
    return made


def contents(archive):
    return [(info.name, archive.extractfile(info).read()) for info in archive]


def test_without_shims_an_archive_does_not_pickle(project):
    write(name=project.root / "a.tar")
    done = project.python("-c", "import tarfile, pickle; pickle.dumps(tarfile.open('a.tar'))", status=1)
    assert "TypeError" in done.stderr


def test_an_archive_counts_by_its_content_options_and_edits_and_travels():
    others = [
        lambda: archive("dog"),
        lambda: archive(codec="gz"),
        lambda: archive(codec="bz2"),
        lambda: archive(codec="xz"),
        lambda: archive(encoding="latin-1"),
        renamed,
        lambda: tarfile.open(fileobj=io.BytesIO(packed("cat"))),
        lambda: tarfile.open(fileobj=io.BytesIO(packed("cat", "gz"))),
        lambda: tarfile.open(fileobj=open(write("elk"), "rb")),
    ]
    check(archive, use=contents, different=others)


def test_a_copy_goes_on_at_the_same_member_which_counts_for_code_that_asks_for_the_next(active):
    opened = archive(codec="gz")

    def keys():
        return shims.fingerprint(lambda: opened.extractfile("a")), shims.fingerprint(lambda: opened.next())

    before = keys()
    assert copied(opened).next().name == opened.next().name == "a"
    assert copied(opened).next().name == "b"
    assert keys()[0] == before[0] and keys()[1] != before[1]


def test_an_archive_that_starts_further_into_a_file_travels(active):
    Path("a.tar").write_bytes(b"junk" + packed())
    with open("a.tar", "rb") as file:
        file.seek(4)
        opened = tarfile.open(fileobj=file, mode="r:")
        assert shims.fingerprint(copied(opened)) == shims.fingerprint(opened)
        assert contents(copied(opened)) == contents(opened)


@pytest.mark.parametrize("change", [lambda: write("dog"), lambda: os.replace(write("dog", name="b.tar"), "a.tar")])
def test_a_file_that_changed_since_opening_is_refused(active, change):
    opened = archive()
    change()
    assert_refused(opened, "changed or was removed")


def test_writing_and_one_way_streams_are_refused(active):
    with tarfile.open("b.tar", "w:gz") as written, archive(mode="r|*") as stream:
        assert_refused(written, "open for writing")
        assert_refused(stream, "can't go back")


def test_what_worked_without_shims_is_as_it_was(active):
    assert b"shims" not in pickle.dumps(tarfile.open(fileobj=io.BytesIO(packed())))
    opened = archive()
    assert copy.copy(opened).fileobj is opened.fileobj


def test_a_subclass_keeps_its_type_and_attributes(active):
    class Tagged(tarfile.TarFile):
        def __init__(self, tag):
            super().__init__(write())
            self.tag = tag

    assert_subclass_travels(Tagged, contents)
