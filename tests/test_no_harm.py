"""What works without shims still does with it: under threads and fork, when a shim fails, and with any text."""

import os
import pickle
from types import SimpleNamespace
from unittest import mock

import pytest

import shims

from .support import needs

SLOW_SHIM = """
    import time, shims, toy
    time.sleep(0.3)

    @shims.stand_in
    class Handle(toy.Handle):
        by = "toy_shim"

    @shims.recipe(Handle)
    def _reduce(handle):
        return Handle, ()

    def install():
        time.sleep(0.3)
        toy.installed = True
"""
IN_THREADS = """
    import json, pickle, sys, threading, time
    {start}
    results = []
    def task(delay):
        time.sleep(delay)
        {first}
        import toy
        results.append([toy.Handle.by, hasattr(toy, "installed")])
    threads = [threading.Thread(target=task, args=(index / 10,)) for index in range(6)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(json.dumps(results))
"""


@pytest.fixture
def toy(project):
    project.write("toy.py", "class Handle:\n    pass")
    project.write("toy_shim.py", SLOW_SHIM)
    project.write("toy_shim-1.dist-info/entry_points.txt", "[shims]\ntoy = toy_shim\n")
    return project


def test_threads_that_import_at_once_all_get_the_shimmed_class(toy):
    assert toy.run(IN_THREADS.format(start="import shims.auto", first="")) == [["toy_shim", True]] * 6


def test_and_so_do_threads_that_unpickle_at_once(toy):
    toy.run("import shims.auto, pickle, toy; pickle.dump(toy.Handle(), open('handle', 'wb'))")
    script = IN_THREADS.format(start="", first="pickle.load(open('handle', 'rb'))")
    assert toy.run(script) == [["toy_shim", True]] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_child_that_is_forked_during_a_fingerprint_takes_its_own(toy):
    script = """
        import os, signal, threading, time, toy, shims
        threading.Thread(target=lambda: shims.fingerprint(toy.Handle)).start()
        time.sleep(0.2)  # it is now importing the shim
        if not os.fork():
            signal.alarm(30)
            shims.fingerprint(toy.Handle)
            os._exit(0)
        print(os.wait()[1])
    """
    assert toy.run(script) == 0


def test_a_refusal_is_what_pickle_would_raise():
    class Refused:
        pass

    @shims.recipe(Refused)
    def refuse(obj):
        raise shims.ShimsError("it is open. Close it.")

    for kind in (TypeError, pickle.PicklingError, shims.ShimsError):
        with pytest.raises(kind, match=r"cannot pickle .*Refused: it is open"):
            pickle.dumps(Refused())


BROKEN = """
    import json, pickle, warnings, shims.auto
    class Model:
        def __init__(self, size): self.size = size
    shims.recipe(Model)(lambda model: model.gone)
    warnings.simplefilter("always")
"""


def test_a_recipe_that_fails_gives_way_to_the_librarys_pickle_with_one_warning(project):
    script = BROKEN + "    print([pickle.loads(pickle.dumps(Model(size))).size for size in (1, 2)])"
    done = project.python(project.write("main.py", script))
    assert done.stdout == "[1, 2]\n"
    assert (
        done.stderr.count("ShimsWarning: shims failed in the recipe for Model") == 1 and "AttributeError" in done.stderr
    )


@needs("joblib")
def test_and_to_the_caches_own_key(project):
    script = BROKEN + "    import joblib; print(len({joblib.hash(Model(size)) for size in (1, 2, 2)}))"
    done = project.python(project.write("main.py", script))
    assert done.stdout == "2\n" and done.stderr.count("shims failed in joblib.hash") == 1


def test_looking_at_a_mock_leaves_no_calls_on_it():
    client = mock.MagicMock()
    shims.explain([client, client])
    assert client.mock_calls == []


@needs("fugashi")
def test_a_fingerprint_alone_changes_nothing_in_dill(project):
    script = """
        import dill, fugashi, shims
        before = dict(dill.Pickler.dispatch)
        shims.fingerprint(1)
        print(dict(dill.Pickler.dispatch) == before)
    """
    assert project.run(script) == "True"


def test_control_characters_are_escaped_and_other_text_is_not():
    with pytest.raises(shims.ShimsError) as caught:
        shims.fingerprint(SimpleNamespace(**{"辞書\x1b[2J\u202e": os.scandir()}))
    assert "辞書\\x1b[2J\\u202e" in str(caught.value) and "\x1b" not in str(caught.value)


def test_a_token_that_is_a_key_or_a_name_reaches_no_saved_explanation(tmp_path):
    token = "hf_" + "aB3" * 11
    shims.explain([{token: [1]}, SimpleNamespace(**{token: [2]})]).save(tmp_path / "saved")
    assert token[3:] not in (tmp_path / "saved").read_text() and "<key " in (tmp_path / "saved").read_text()


@needs("datasets")
def test_nor_a_note_or_a_record(project):
    script = """
        import shims.why, glob, os, types, zlib, datasets
        token = os.environ["TOKEN"]
        owners, calls = types.SimpleNamespace(**{token: "a"}), {token: 0}
        def count(row):
            for name in calls:
                calls[name] += 1
            return {"known": len(vars(owners))}
        datasets.Dataset.from_dict({"x": [1, 2, 3]}).map(count).save_to_disk("data")
        datasets.load_from_disk("data").map(count)
        paths = glob.glob("cache/why/*") + glob.glob("data/*.record")
        parts = [part for path in paths for part in open(path, "rb").read().split(b"\\n<end>\\n")]
        saved = [zlib.decompress(part) for part in parts if part]
        print(len(saved), any(token[3:].encode() in each for each in saved))
    """
    assert project.run(script, env={"TOKEN": "hf_" + "aB3" * 11, "SHIMS_CACHE": "cache"}) == "7 False"
