# ruff: noqa: SIM115  # these tests are of files that stay open
import copy
import io
import os
import pickle
import zipfile

import pytest

import shims
from shims.testing import check

from .handles import activated, assert_refused, assert_subclass_travels, copied

active = activated("zipfile")
STORED = {"archive": ("archive()", "contents(x)"), "member": ("member(1)", "x.read()")}


def write(text="fox", target="a.zip"):
    with zipfile.ZipFile(target, "w") as written:
        written.writestr(zipfile.ZipInfo("a"), text, zipfile.ZIP_DEFLATED)
        written.writestr(zipfile.ZipInfo("folder/b"), "bird")
    return target


def archive(text="fox"):
    return zipfile.ZipFile(write(text))


def renamed():
    made = archive()
    made.infolist()[0].filename = "c"
    return made


def member(position):
    made = archive().open("a")
    made.read(position)
    return made


def contents(archive):
    return [(info.filename, archive.read(info)) for info in archive.infolist()]


def test_without_shims_an_archive_does_not_pickle(project):
    write(target=project.root / "a.zip")
    done = project.python("-c", "import zipfile, pickle; pickle.dumps(zipfile.ZipFile('a.zip'))", status=1)
    assert "TypeError" in done.stderr


def test_an_archive_counts_by_its_content_and_edits_and_travels():
    others = [
        lambda: archive("dog"),
        renamed,
        lambda: zipfile.ZipFile(write("cat", io.BytesIO())),
        lambda: zipfile.ZipFile(open(write("elk"), "rb")),
        lambda: zipfile.Path(write("owl")).root,
    ]
    check(archive, use=contents, different=others)


def test_a_member_keeps_its_position_and_a_path_its_place(active):
    assert [copied(member(position)).read() for position in (0, 1)] == [b"fox", b"ox"]
    assert shims.fingerprint(member(1)) == shims.fingerprint(member(1)) != shims.fingerprint(member(0))
    assert copied(zipfile.Path(write()) / "folder" / "b").read_text() == "bird"


def test_an_archive_inside_another_travels(active):
    outer = zipfile.ZipFile(write(write("dog", io.BytesIO()).getvalue()))
    assert copied(zipfile.ZipFile(outer.open("a"))).read("a") == b"dog"


def test_a_password_travels_but_is_not_in_the_key(active):
    first, second = archive(), zipfile.ZipFile("a.zip")
    first.setpassword(b"one")
    second.setpassword(b"two")
    assert copied(first).pwd == b"one" and shims.fingerprint(first) == shims.fingerprint(second)


def test_the_name_counts_for_code_that_reads_it(active):
    def keys(held):
        return shims.fingerprint(lambda: held.read("a")), shims.fingerprint(lambda: held.filename)

    first, second = keys(archive()), keys(zipfile.ZipFile(write(target="b.zip")))
    assert first[0] == second[0] and first[1] != second[1]


@pytest.mark.parametrize("change", [lambda: write("dog"), lambda: os.replace(write("dog", "b.zip"), "a.zip")])
def test_a_file_that_changed_since_opening_is_refused(active, change):
    opened = archive()
    data = pickle.dumps(opened)
    change()
    assert_refused(opened, "changed or was removed")
    with pytest.raises(shims.ShimsError, match="changed"):
        pickle.loads(data)


def test_writing_is_refused_and_a_shallow_copy_still_shares_the_file(active):
    with zipfile.ZipFile("b.zip", "w") as written:
        assert_refused(written, "open for writing")
    opened = archive()
    shallow = copy.copy(opened)
    assert shallow.fp is opened.fp
    shallow.close()
    assert_refused(opened, "closed")


def test_a_subclass_keeps_its_type_and_attributes(active):
    class Tagged(zipfile.ZipFile):
        def __init__(self, tag):
            super().__init__(write())
            self.tag = tag

    assert_subclass_travels(Tagged, contents)


def test_one_from_before_activation_travels_from_another_folder(project):
    write(target=project.root / "a.zip")
    script = """
        import os, pickle, zipfile
        archive = zipfile.ZipFile("a.zip")
        import shims.auto
        key = shims.fingerprint(archive)
        if os.path.exists("/proc/self/fd"):
            os.chdir("..")
        copy = pickle.loads(pickle.dumps(archive))
        print(copy.read("a").decode(), shims.fingerprint(copy) == key)
    """
    assert project.run(script) == "fox True"


def test_importing_the_archive_modules_declares_nothing(project):
    script = """
        import shims.auto, sys, tarfile, zipfile
        assert "shims.libraries.zipfile" in sys.modules and "shims.libraries.tarfile" in sys.modules
        print(sorted({"shims._declare.recipes", "shims._loader", "shims._fingerprint"} & set(sys.modules)))
    """
    assert project.run(script) == []
