"""A `File` works as a path, and stands for the content that it had when it was made."""

import copy
import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import shims
from shims import File, ShimsError, fingerprint
from shims._files import versions

linux = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="reads /proc")
STORED = {"file": ("File(write('words.txt'))", "Path(x).read_text(), x.checksum")}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHIMS_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """Large files are held open and read late. Here every file can be one."""
    if request.param == "large":
        monkeypatch.setattr(versions, "READ_AT_ONCE", -1)


@pytest.fixture
def large(monkeypatch):
    monkeypatch.setattr(versions, "READ_AT_ONCE", -1)


def write(name, content="one"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)
    return name


def key(content):
    return fingerprint(File(write(f"reference/{content}", content)))


@pytest.mark.parametrize("path", ["nowhere", "", "a\0b", os.devnull, 3, None])
def test_what_is_not_a_file_is_refused(path):
    with pytest.raises(ShimsError, match=r"cannot read|needs a path"):
        File(path)


def test_a_subclass_is_refused():
    with pytest.raises(ShimsError, match="Hold a File instead"):
        type("Mine", (File,), {})


def test_the_content_counts_and_the_path_does_not(size):
    assert fingerprint(File(write("a"))) == fingerprint(File(write("elsewhere/b"))) != key("two")


@pytest.mark.parametrize("name", ["with space.txt", "モデル/辞書.txt"])
@pytest.mark.parametrize("kind", [str, Path, os.fsencode])
def test_a_copy_finds_the_file_after_chdir(name, kind, tmp_path):
    data = pickle.dumps(File(kind(write(name))))
    os.chdir(tmp_path.parent)
    assert Path(pickle.loads(data)).read_text() == "one"


def test_it_works_wherever_a_path_does():
    file, folder = File(write("data/a.txt")), File("data")
    with open(file) as opened:
        assert opened.read() == "one"
    assert Path(file) == Path(folder) / "a.txt" == Path(os.path.join(folder, "a.txt")) == Path("data/a.txt").absolute()
    assert (os.path.basename(file), os.path.splitext(file)[1], os.path.getsize(file)) == ("a.txt", ".txt", 3)
    assert os.listdir(folder) == ["a.txt"] and f"{file}" == str(file) == file.path
    assert Path(shutil.copy(file, "copied")).read_text() == "one"
    reader = [sys.executable, "-c", "import sys; print(open(sys.argv[1]).read(), end='')", file]
    assert subprocess.check_output(reader) == b"one"


def test_shards_sort_by_path_and_equal_ones_stay_apart():
    shards = [File(write(name)) for name in "bca"]
    assert [os.path.basename(shard) for shard in sorted(set(shards))] == ["a", "b", "c"]
    assert pickle.loads(pickle.dumps(shards)) == shards == copy.deepcopy(shards)
    assert File(write("b", "two")) != shards[0]


@pytest.mark.parametrize(
    ("change", "problem"), [(os.unlink, "is missing"), (lambda name: write(name, "two"), "changed")]
)
def test_a_copy_of_a_missing_or_changed_file_is_refused(change, problem):
    file = File(write("a"))
    data = pickle.dumps(file)
    change("a")
    with pytest.raises(ShimsError, match=problem):
        pickle.loads(data)
    with pytest.raises(ShimsError, match="since it was loaded"):
        Path(file).read_text()
    assert fingerprint(file) == key("one")


@pytest.mark.parametrize(
    "event",
    [
        os.unlink,
        lambda name: os.chmod(name, 0o400),
        lambda name: os.link(name, "link"),
        lambda name: os.rename(name, "moved"),
        lambda name: os.replace(write("new", "two"), name),
    ],
    ids=["deleted", "chmod", "linked", "moved", "replaced"],
)
def test_the_content_at_load_time_outlives(event, size):
    file = File(write("a"))
    event("a")
    assert fingerprint(file) == key("one")


@pytest.mark.parametrize("hide", [False, True], ids=["plainly", "with mtime set back"])
def test_a_large_file_overwritten_before_it_was_read_is_refused(large, hide):
    file, before = File(write("a")), os.stat("a")
    write("a", "two")
    if hide:
        os.utime("a", ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ShimsError, match="old content is unknown"):
        fingerprint(file)


@linux
def test_only_a_large_file_is_held_open_and_only_while_it_lives(monkeypatch):
    def is_open(name):
        return os.path.realpath(name) in {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}

    monkeypatch.setattr(versions, "READ_AT_ONCE", 3)
    files = [File(write("small")), File(write("large", "three"))]
    assert not is_open("small") and is_open("large")
    files.clear()
    assert not is_open("large")


def test_a_live_file_is_refused_once_written_into_but_not_once_replaced():
    written, replaced = File(write("a"), live=True), File(write("b"), live=True)
    write("a", "two")
    os.replace(write("new", "two"), "b")
    assert fingerprint(replaced) == key("one")
    with pytest.raises(ShimsError, match="still being read"):
        fingerprint(written)


def test_a_folder_counts_by_the_names_and_content_of_its_files(size):
    def folder(root, **files):
        for name, content in files.items():
            write(f"{root}/sub/{name}", content)
        return fingerprint(File(root))

    first = folder("first", a="1", b="2")
    write("same/__pycache__/a.pyc")
    assert folder("same", b="2", a="1") == first
    others = [folder("swapped", a="2", b="1"), folder("renamed", a="1", c="2"), folder("more", a="1", b="2", c="")]
    assert len({first, *others}) == 4


def test_a_folder_with_a_link_to_itself_is_read_once_and_one_that_gained_a_file_is_refused():
    write("folder/a")
    plain = fingerprint(File("folder"))
    os.symlink(".", "folder/loop")
    assert fingerprint(File("folder")) == plain
    data = pickle.dumps(File("folder"))
    write("folder/b")
    with pytest.raises(ShimsError, match="changed"):
        pickle.loads(data)


def test_writes_within_one_tick_of_the_clock_are_all_seen():
    contents = [f"{number:03}" for number in range(200)]
    assert len({File(write("a", content)).checksum for content in contents}) == len(contents)


def test_an_edit_that_keeps_size_and_mtime_is_seen():
    before = os.stat(write("a"))
    time.sleep(0.1)  # old enough to be remembered
    first = File("a").checksum
    write("a", "two")
    os.utime("a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert File("a").checksum != first


READ = """
    import json, sys, shims
    def so_far():
        return int(open("/proc/self/io").read().split()[1])
    shims.File(__file__).checksum
    counts = []
    for _ in range(2):
        start = so_far()
        checksum = shims.File("model").checksum
        counts.append(so_far() - start >= 4 << 20)
    print(json.dumps([checksum, *counts]))
"""


def model(size):
    Path("model").write_bytes(bytes(range(251)) * (size // 251 + 1))
    time.sleep(0.1)


@linux
def test_a_remembered_checksum_means_no_read_and_a_damaged_one_means_another(project):
    model(4 << 20)
    checksum, *reads = project.run(READ)
    assert reads == [True, False]
    assert project.run(READ) == [checksum, False, False]
    for entry in Path("cache/checksums").iterdir():
        entry.write_bytes(b"0" * 32 + entry.read_bytes()[32:])
    assert project.run(READ) == [checksum, True, False]


@linux
def test_without_a_usable_store_each_process_reads_once(project):
    model(4 << 20)
    assert project.run(READ, env={"SHIMS_CACHE": write("a file")}) == [File("model").checksum, True, False]


@linux
@pytest.mark.parametrize(("variable", "below"), [("HOME", ".cache"), ("XDG_CACHE_HOME", "")])
def test_the_store_is_in_the_users_cache_folder(project, variable, below):
    model(4 << 20)
    project.run(READ, env={"SHIMS_CACHE": "", "XDG_CACHE_HOME": "", variable: str(project.root / "mine")})
    assert os.listdir(project.root / "mine" / below / "pickle-shims" / "checksums")


def test_the_number_of_threads_does_not_change_the_checksum(project):
    model(34 << 20)
    script = """
        import sys, shims._base.hashing
        shims._base.hashing._thread_count = lambda: int(sys.argv[1])
        print("is", shims.File("model").checksum)
    """
    assert len({project.run(script, count, env={"SHIMS_CACHE": f"cache{count}"}) for count in (1, 2, 4)}) == 1


def test_checksums_are_pinned():
    write("folder/a")
    assert [File("folder/a").checksum, File("folder").checksum] == [
        "c6f40e213b007325a80dc3a44258f4e4",
        "1ca7e04afdfe72c526b584af64273f77",
    ]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_slow_checksum_shows_a_bar_on_a_terminal_only(project):
    import fcntl
    import struct
    import termios

    model(9 << 20)
    script = "import shims._files.progress as c, shims; c.PROGRESS_AFTER_SECONDS = 0; shims.File('model')"
    assert project.python("-c", script, env={"SHIMS_CACHE": "other"}).stderr == ""
    screen, terminal = os.openpty()
    try:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        subprocess.run([sys.executable, "-c", script], stderr=terminal, check=True, timeout=120)
        os.write(terminal, b"end")  # so that the read can't block
        assert b"Checksumming model" in os.read(screen, 4096)
    finally:
        os.close(screen)
        os.close(terminal)


def test_a_newer_format_or_kind_of_part_says_to_upgrade():
    load, (version, shim, label, rebuild, args, subclass) = File(write("a")).__reduce__()
    for stored in [(version + 1, "anything"), (version, shim, label, type(rebuild)("newer"), args, subclass)]:
        with pytest.raises(shims.ShimsError, match="Upgrade pickle-shims"):
            load(*stored)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@linux
def test_the_holes_of_a_sparse_file_count_as_zeros_and_are_not_read():
    Path("dense").write_bytes(b"a" + bytes(20 << 20) + b"z")
    with open("sparse", "wb") as file:
        file.write(b"a"), file.seek(20 << 20, os.SEEK_CUR), file.write(b"z")
    assert File("sparse").checksum == File("dense").checksum
    os.truncate("sparse", 100 << 30)
    before = bytes_read()
    assert File("sparse").checksum != File("dense").checksum
    assert bytes_read() - before < 100 << 20


@linux
def test_a_folder_of_large_files_holds_few_open_and_still_notices_a_change(large):
    for index in range(100):
        write(f"shards/{index:02}", str(index))
    before, folder = len(os.listdir("/proc/self/fd")), File("shards")
    assert len(os.listdir("/proc/self/fd")) - before <= versions.MAX_HELD
    write("shards/99", "new")
    with pytest.raises(ShimsError, match="changed since it was loaded"):
        folder.checksum  # noqa: B018


def test_a_chmod_is_no_change(large):
    file = File(write("a"))
    os.chmod("a", os.stat("a").st_mode)
    assert fingerprint(file) == key("one")


def test_a_large_folder_is_not_listed_for_each_row_and_a_new_file_still_shows(monkeypatch):
    for index in range(300):
        write(f"images/{index}")
    time.sleep(0.05)  # for the folder's clock to tick
    folder, listings, listdir = File("images"), [], os.listdir
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(os, "listdir", lambda path: listings.append(path) or listdir(path))
    assert len({os.path.join(folder, str(index)) for index in range(300)}) == 300 and not listings
    write("images/new")
    with pytest.raises(ShimsError, match="changed since"):
        os.fspath(folder)


def test_it_reads_as_a_path_does_and_never_other_content(tmp_path):
    (tmp_path / "a.txt").write_text("one")
    file, folder = File(tmp_path / "a.txt"), File(tmp_path)
    assert (file.read_text(), (folder / "a.txt").read_bytes(), file.stem, file.parent) == ("one", b"one", "a", tmp_path)
    assert list(folder.glob("*.txt")) == [tmp_path / "a.txt"] and not (folder / "b").exists()
    with pytest.raises(AttributeError, match="only reads"):
        file.write_text("two")
    (tmp_path / "a.txt").write_text("other")
    with pytest.raises(ShimsError, match="changed"):
        file.read_text()


def test_its_name_and_place_count_only_for_code_that_reads_them(tmp_path):
    def keys(name):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("same")
        file = File(tmp_path / name)
        files = [file]
        uses = lambda: file.read_text(), lambda: file.stem, lambda: [each.name for each in files], lambda: file.parent
        return list(map(fingerprint, uses))

    first = keys("x/a")
    assert [a == b for a, b in zip(first, keys("y/a"))] == [True, True, True, False]
    assert [a == b for a, b in zip(first, keys("x/b"))] == [True, False, False, False]
