"""Each kind of harm, looked for in every change and every object that the installed shims make."""

from pathlib import Path

import pytest

from ..support import Project
from .objects import REPEATS

ROOT = {"PYTHONPATH": str(Path(__file__).parents[2])}


def test_every_change_is_in_the_ledger_looks_like_the_original_and_is_taken_back(project):
    report = project.report("-m", "tests.guest.bindings", env={**ROOT, "SHIMS_STRICT": "1"})
    assert report["faults"] == []
    assert report["changed"] > 10 and report["in a step"] > 10


def test_the_check_of_changes_finds_a_shim_that_does_harm(project):
    project.write("toy.py", "from math import floor, ceil")
    shim = """
        import toy
        from shims import kit
        def install():
            toy.floor = lambda number: 0
            kit.put(toy, "ceil", lambda number: 1)
    """
    project.write("toy_shim.py", shim)
    project.write("toy-1.dist-info/entry_points.txt", "[shims]\ntoy = toy_shim\n")
    script = """
        import json, toy
        from tests.guest import bindings
        print(json.dumps(bindings.faults_of(bindings.active(only="toy"))[1]))
    """
    faults = "\n".join(project.run(script, env=ROOT))
    assert "toy.floor is not as it was" in faults and "toy.floor is not in the ledger" in faults
    assert "toy.ceil differs in its binding" in faults and "toy.ceil differs in its pickle" in faults


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """For each sample object: its name, the report of `objects.py` without shims, and that with shims."""
    project = Project(tmp_path_factory.mktemp("objects"))
    plain, shimmed = (
        project.report("-m", "tests.guest.objects", how, project.root, env=ROOT) for how in ("without", "with")
    )
    assert plain and plain.keys() <= shimmed.keys()
    return [(name, plain[name], shimmed[name]) for name in plain]


def test_an_object_does_what_it_does_without_shims(objects):
    assert [name for name, plain, shimmed in objects if plain["use"] not in (None, shimmed["use"])] == []


def test_after_uninstall_old_and_new_objects_do_what_they_do_without_shims(objects):
    used = [(name, plain["use"], shimmed["after uninstall"]) for name, plain, shimmed in objects if plain["use"]]
    assert [name for name, plain, uses in used if uses != [plain, plain]] == []


def test_a_shallow_copy_works_and_shares_the_attributes_if_it_does_without_shims(objects):
    """Where the library's own copy is a new object, ours may be too."""
    copied = [(name, plain["shared"], shimmed["shared"]) for name, plain, shimmed in objects]
    assert [name for name, plain, ours in copied if plain is not None and ours is None] == []
    plain_copies = [(name, plain, ours) for name, plain, ours in copied if plain and all(plain.values())]
    assert [name for name, plain, ours in plain_copies if not plain.items() <= ours.items()] == []


def test_an_object_is_freed_as_without_shims(objects):
    assert [name for name, plain, shimmed in objects if plain["freed"] and shimmed["freed"] is False] == []


def test_no_call_log_grows_with_each_use(objects):
    assert [(name, shimmed["kept"]) for name, _, shimmed in objects if (shimmed["kept"] or 0) >= REPEATS] == []


def test_a_module_in_a_field_can_be_copied_before_pickle_is_imported(project):
    script = "import shims.auto, copy, sys; assert 'pickle' not in sys.modules; print(copy.deepcopy([sys]) == [sys])"
    assert project.report("-c", script) == "True"
