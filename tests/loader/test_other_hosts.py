"""A pickle on a host where its file is somewhere else, or nowhere."""

import copy
import os
import pickle
import shutil
import site
import stat
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from shims import File, ShimsError, ShimsWarning

from ..support import needs

LOOK_UP = "import pickle; print(pickle.load(open('pickle', 'rb')).look_up('c'))"


@pytest.fixture(autouse=True)
def _here(project, monkeypatch):
    monkeypatch.chdir(project.root)


@pytest.fixture
def embedding(monkeypatch):
    monkeypatch.setenv("SHIMS_EMBED", "1")


def shipped(path="driver/words.txt"):
    """A pickle, of which the driver's file is gone."""
    data = pickle.dumps(File(path))
    shutil.rmtree("driver")
    return data


def unpacked(pattern="*"):
    return sorted(Path("cache").glob(f"files-*/*/{pattern}"))


@pytest.mark.parametrize(("entry", "place"), [("a", "a/words.txt"), ("a", "a/driver/words.txt"), ("b.txt", "b.txt")])
def test_shims_path_names_a_folder_above_the_file_or_the_file(project, monkeypatch, entry, place):
    data = shipped()
    project.write("wrong/words.txt", "c b a")
    project.write(place, "a b c")
    monkeypatch.setenv("SHIMS_PATH", os.pathsep.join(["nowhere", "", "wrong", entry]))
    assert pickle.loads(data).path == os.path.abspath(place)


def test_the_right_name_with_the_wrong_content_is_never_used(project, monkeypatch):
    data = shipped()
    project.write("driver/words.txt", "b a c")
    project.write("wrong/words.txt", "c b a")
    monkeypatch.setenv("SHIMS_PATH", "wrong")
    with pytest.raises(ShimsError, match=r"(?s)changed since.*wrong.words\.txt has other content.*SHIMS_EMBED"):
        pickle.loads(data)


def test_a_copy_that_was_found_elsewhere_finds_its_way_back(monkeypatch):
    original = File("driver")
    data = pickle.dumps(original)
    os.rename("driver", "worker")
    monkeypatch.setenv("SHIMS_PATH", "worker")
    returned = pickle.dumps(pickle.loads(data))
    os.rename("worker", "driver")
    assert pickle.loads(returned) == original and pickle.loads(returned).path == original.path


def test_a_file_in_a_package_on_pythonpath_is_found_without_importing_it(project):
    project.write("here/models/__init__.py", "")
    project.write("here/models/data/words.txt", "a b c")
    dump = "import lexicon, models, pickle; pickle.dump(lexicon.Lexicon('here/models/data'), open('pickle', 'wb'))"
    project.run(dump, env={"PYTHONPATH": "here"})
    os.rename("here", "there")
    project.write("there/models/__init__.py", "raise SystemExit(1)")
    assert project.run(LOOK_UP, env={"PYTHONPATH": "there"}) == 2


def environment(name, dictionary):
    """A virtual environment that has its own copy of the dictionary, and borrows all other packages."""
    venv.create(name, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": os.path.abspath(name)}))
    (packages / "borrowed.pth").write_text(f"import site; list(map(site.addsitedir, {site.getsitepackages()!r}))\n")
    shutil.copytree(dictionary, packages / "ipadic")
    return packages / "ipadic"


@needs("fugashi", "ipadic")
def test_a_second_virtual_environment_uses_its_own_dictionary_and_the_embedded_model(embedding):
    import ipadic

    def run(name, code):
        return subprocess.run([f"{name}/bin/python", "-c", code], capture_output=True, encoding="utf-8", timeout=120)

    _, second = (environment(name, Path(ipadic.__file__).parent) for name in ("first", "second"))
    dump = """if True:
        import shims.auto, fugashi, ipadic, lexicon, pickle
        held = fugashi.GenericTagger(ipadic.MECAB_ARGS + " -Owakati"), lexicon.Lexicon("driver/words.txt")
        pickle.dump(held, open("pickle", "wb"))
        print(shims.fingerprint(held))
    """
    load = """if True:
        import pickle, shims
        tagger, model = held = pickle.load(open("pickle", "rb"))
        assert tagger.parse("日本の菓子") == "日本 の 菓子" and model.look_up("c") == 2
        print(shims.fingerprint(held), tagger.dictionary_info[0]["filename"])
    """
    dumped = run("first", dump)
    assert os.path.getsize("pickle") < 10_000, dumped.stderr
    shutil.rmtree("first")
    shutil.rmtree("driver")
    loaded = run("second", load)
    assert loaded.stdout.split() == [dumped.stdout.strip(), str(second / "dicdir/sys.dic")], loaded.stderr


def test_another_version_of_an_installed_package_is_refused_with_the_fix(project, monkeypatch):
    data = pickle.dumps(File(project.write("driver/site-packages/dictionary/words.txt", "a b c")))
    shutil.rmtree("driver")
    project.write("worker/site-packages/dictionary/words.txt", "c b a")
    monkeypatch.syspath_prepend("worker/site-packages")
    with pytest.raises(ShimsError, match="Install the same version of dictionary"):
        pickle.loads(data)


def test_nothing_is_embedded_by_default():
    assert b"a b c" not in shipped()


def test_a_folder_is_unpacked_once_and_privately(project, embedding):
    project.write("driver/深い/more words.txt", "d")
    project.write("driver/empty", "")
    data = shipped("driver")
    folder = Path(pickle.loads(data))
    assert unpacked() == [folder.relative_to(project.root)] and folder.name == "driver"
    assert (folder / "深い/more words.txt").read_text() == "d"
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent.parent, folder.parent, folder / "empty")]
    assert modes == [0o700, 0o700, 0o600]
    before = (folder / "words.txt").stat().st_ctime_ns
    assert (Path(pickle.loads(data)) / "words.txt").stat().st_ctime_ns == before


def test_a_file_that_is_there_is_not_unpacked(embedding):
    assert pickle.loads(pickle.dumps(File("driver"))).path == os.path.abspath("driver")
    assert unpacked() == []


def test_what_came_embedded_is_passed_on_embedded(embedding, monkeypatch):
    data = shipped()
    monkeypatch.delenv("SHIMS_EMBED")
    passed_on = pickle.dumps(pickle.loads(data))
    shutil.rmtree("cache")
    assert Path(pickle.loads(passed_on)).read_text() == "a b c"


def test_a_file_over_the_limit_is_left_out_with_a_warning(project, monkeypatch):
    file = File(project.write("driver/large.txt", "x" * 2000))
    monkeypatch.setenv("SHIMS_EMBED", "2kB")
    assert len(pickle.dumps(file)) > 2000
    monkeypatch.setenv("SHIMS_EMBED", "1.5k")
    with pytest.warns(ShimsWarning, match="the limit is 1,500"):
        assert len(pickle.dumps(file)) < 2000
    monkeypatch.setenv("SHIMS_EMBED", "yes please")
    with pytest.raises(ShimsError, match="Set it to 0, to 1"):
        pickle.dumps(file)


def test_a_file_that_changed_is_not_embedded(project, embedding):
    file = File("driver/words.txt")
    project.write("driver/words.txt", "c b a")
    with pytest.raises(ShimsError, match=r"cannot embed.*changed"):
        pickle.dumps(file)


def test_a_local_copy_embeds_nothing(project, embedding):
    script = """
        import copy, lexicon, tracemalloc
        open("large.txt", "w").write("a b c" + " " * 20_000_000)
        lexicon.Handle = lambda file: None
        original = lexicon.Lexicon("large.txt")
        tracemalloc.start()
        assert copy.deepcopy(original).file == copy.copy(original).file == original.file
        print(tracemalloc.get_traced_memory()[1])
    """
    assert project.run(script) < 10_000_000
    assert copy.deepcopy(File("driver")).path == os.path.abspath("driver")


def test_damaged_bytes_are_refused(embedding):
    data = shipped()
    with pytest.raises(ShimsError, match="damaged"):
        pickle.loads(data.replace(b"a b c", b"c b a"))
    assert unpacked() == []


@pytest.mark.parametrize("name", ["../../out", "/../../ou", "a/../../b"])
def test_names_that_lead_out_of_the_cache_are_refused(project, embedding, name):
    project.write("driver/folder/words.txt", "a b c")
    data = shipped("driver/folder").replace(b"words.txt", name.encode())
    with pytest.raises(ShimsError, match="lead out"):
        pickle.loads(data)
    assert not list(Path("cache").glob("files-*"))


def _link_out(path):
    shutil.rmtree(path)
    os.symlink(os.path.abspath("outside"), path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "words.txt").write_text("c b a"),
        lambda folder: (folder / "words.txt").write_text("a"),
        lambda folder: (folder / "stray").write_text(""),
        lambda folder: (shutil.rmtree(folder), folder.write_text("")),
        lambda folder: (shutil.rmtree(folder.parent), folder.parent.write_text("")),
        _link_out,
        lambda folder: _link_out(folder.parent),
        lambda folder: _link_out(folder.parent.parent),
    ],
)
def test_a_damaged_cache_is_repaired_and_nothing_is_written_outside(project, embedding, damage):
    project.write("outside/mine", "kept")
    data = shipped("driver")
    damage(Path(pickle.loads(data)))
    folder = Path(pickle.loads(data))
    assert os.listdir(folder) == ["words.txt"] and (folder / "words.txt").read_text() == "a b c"
    assert os.listdir("outside") == ["mine"]


def test_a_cache_that_cannot_be_written_is_named_with_the_fix(project, embedding, monkeypatch):
    data = shipped()
    monkeypatch.setenv("SHIMS_CACHE", str(project.write("not a folder", "")))
    with pytest.raises(ShimsError, match=r"(?s)cannot unpack words\.txt.*Set SHIMS_CACHE"):
        pickle.loads(data)


@pytest.fixture
def large_pickle(project, embedding):
    project.write("driver/words.txt", "a b c" + " " * 8_000_000)
    project.run("import lexicon, pickle; pickle.dump(lexicon.Lexicon('driver/words.txt'), open('pickle', 'wb'))")
    shutil.rmtree("driver")


def limited(size, action="SIG_IGN"):
    """Writes past this size fail as on a full disk; or, with SIG_DFL, kill the process there and then."""
    return (
        "import resource, signal, sys; sys.dont_write_bytecode = True\n"
        f"signal.signal(signal.SIGXFSZ, signal.{action}); resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))\n"
    )


def test_a_full_disk_leaves_no_partial_file(project, large_pickle):
    assert "Set SHIMS_CACHE" in project.python("-c", limited(1_000_000) + LOOK_UP, status=1).stderr
    assert unpacked() == []
    assert project.run(LOOK_UP) == 2


def test_a_full_disk_does_not_change_a_checksum(project):
    script = limited(10) + "import shims, time; time.sleep(0.1); print(shims.File('driver').checksum)"
    checksum = project.python("-c", script).stdout.strip()
    assert not list(Path("cache").glob("checksums/*"))
    assert checksum == File("driver").checksum


def test_many_processes_unpack_once_after_one_was_killed_midway(project, large_pickle):
    killed = project.python("-c", limited(1_000_000, "SIG_DFL") + LOOK_UP, status=None)
    assert killed.returncode < 0 and len(unpacked("*.partial")) == 1 and unpacked("words.txt") == []
    script = """if True:
        import os, pickle, shims._files.embedding, sys
        print(flush=True), sys.stdin.read()
        model = pickle.load(open("pickle", "rb"))
        print(model.look_up("c"), os.stat(model.file).st_ctime_ns)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:  # all start at once
        process.stdin.close()
        process.stdin = None
    (answer,) = {process.communicate(timeout=120)[0] for process in processes}
    assert answer.startswith(b"2 ") and [path.name for path in unpacked()] == ["words.txt"]


@pytest.mark.skipif(os.name != "posix" or os.getuid() == 0, reason="needs a user whom permissions bind")
def test_a_read_only_cache_still_serves_what_it_has(project, large_pickle):
    assert project.run(LOOK_UP) == 2
    for folder in [Path("cache"), *filter(Path.is_dir, Path("cache").rglob("*"))]:
        folder.chmod(0o500)
    assert project.run(LOOK_UP) == 2
