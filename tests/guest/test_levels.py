"""Having less of shims on: `uninstall`, `SHIMS_STEPS=0`, and a library that is too old."""

import functools
import json

from ..support import needs

STEMMING = """
    import json, os, sys, datasets
    own = dict(vars(datasets.Dataset))
    audit_hooks = []
    sys.addaudithook(lambda event, _: audit_hooks.append(event) if event == "sys.addaudithook" else None)
    import shims.auto, Stemmer

    stemmer = Stemmer.Stemmer(sys.argv[1])
    def stem(row):
        os.write(2, b"<call>")
        return {"stem": stemmer.stemWord(row["word"])}

    if not os.path.exists("words"):
        datasets.Dataset.from_dict({"word": ["generously", "running"]}).save_to_disk("words")
    stems = list(datasets.load_from_disk("words").map(stem, num_proc=2)["stem"])
    changed = [name for name, value in vars(datasets.Dataset).items() if own.get(name) is not value]
    changed = [name for name in changed if name != "__slotnames__"]  # which pickle leaves on any class
    print(json.dumps([stems, changed + audit_hooks, "shims._inputs" in sys.modules]))
"""


@needs("datasets", "Stemmer")
def test_without_steps_a_stemmer_reaches_workers_and_hits_and_map_is_untouched(project):
    for language, stem, calls in [("english", "generous", 2), ("english", "generous", 0), ("porter", "gener", 2)]:
        done = project.python(project.write("main.py", STEMMING), language, env={"SHIMS_STEPS": "0"})
        assert (json.loads(done.stdout), done.stderr.count("<call>")) == ([[stem, "run"], [], False], calls)


@needs("joblib")
def test_without_steps_memory_is_joblibs_own(project):
    script = """
        import sys, joblib
        own = dict(vars(joblib.memory.MemorizedFunc))
        import shims.auto
        assert joblib.Memory("cache", verbose=0).cache(abs)(-1) == 1
        print(own == dict(vars(joblib.memory.MemorizedFunc)), "shims._inputs" in sys.modules)
    """
    assert project.run(script, env={"SHIMS_STEPS": "off"}) == "True False"


def test_a_switch_that_needs_steps_says_so(project):
    said = project.python("-c", "import shims.auto", env={"SHIMS_STEPS": "0", "SHIMS_MUST_HIT": "1"}).stderr
    assert "SHIMS_MUST_HIT does nothing with SHIMS_STEPS=0" in said


def test_after_uninstall_objects_work_later_imports_are_left_alone_and_the_import_works_anew(project):
    script = """
        import shims.auto, pickle, pytest, sqlite3, sys
        from sqlite3 import connect
        made = connect(":memory:")
        data = pickle.dumps(made)
        shims.uninstall()
        import zipfile
        assert made.execute("select 1").fetchone() == (1,) and "__reduce_ex__" not in vars(zipfile.ZipFile)
        assert type(connect) is type(len) and not any("shims" in repr(finder) for finder in sys.meta_path)
        pytest.raises(TypeError, pickle.dumps, connect(":memory:"))
        shims.uninstall()
        import shims.auto
        print([pickle.loads(each).execute("select 2").fetchone()[0] for each in (data, pickle.dumps(connect("")))])
    """
    assert project.run(script) == [2, 2]


@needs("joblib")
def test_uninstall_is_refused_inside_a_step(project):
    script = "import shims.auto, joblib\ndef leave(): shims.uninstall()\njoblib.Memory('cache').cache(leave)()"
    assert "while a step is running" in project.python(project.write("main.py", script), status=1).stderr


def test_below_its_oldest_release_a_shim_stays_off_and_list_says_so(project):
    """Only the package's version is read, so it needs nothing else."""
    project.write("site-packages/annoy/__init__.py", "")
    project.write("site-packages/annoy-1.0.3.dist-info/METADATA", "Name: annoy\nVersion: 1.0.3")
    project.write("site-packages/annoy-1.0.3.dist-info/RECORD", "annoy/__init__.py,,")
    python = functools.partial(project.python, env={"PYTHONPATH": str(project.root / "site-packages")})
    done = python("-c", "import shims.auto, annoy, sys; print('shims.libraries.annoy' in sys.modules)")
    assert done.stdout == "False\n" and done.stderr.count("the annoy shim is off: it needs annoy") == 1
    (shim,) = json.loads(python("-m", "shims", "list", "annoy", "--json", status=1).stdout)["shims"]
    assert (shim["state"], shim["why"]) == ("off", f"it needs annoy {shim['oldest']} or later, and this is 1.0.3")
    assert "Upgrade it" in python("-c", "import shims; shims.install('annoy')", status=1).stderr


def test_list_shows_the_changes_of_the_named_shims_alone(project):
    project.write("toy/__init__.py", "def load(): pass")
    project.write("toy/extra.py", "class Model: pass")
    shim = "import shims, toy\nshims.kit.after(toy, 'load', print)\nshims.refuse('toy.extra:Model', 'no')"
    project.write("toy_shim.py", "import shims.kit\n" + shim)
    project.write("toy_shim-1.dist-info/entry_points.txt", "[shims]\ntoy = toy_shim\n")
    variables = {"SHIMS_AUTO": "1", "PYTHONPATH": str(project.root)}
    lines = project.python("-m", "shims", "list", "--changes", "Toy", env=variables).stdout.splitlines()
    expected = ["sys.meta_path (hook)", "toy.extra.Model.__reduce_ex__ (reducer)", "toy.load (wrapper)"]
    assert [line.strip() for line in lines[2:]] == expected
