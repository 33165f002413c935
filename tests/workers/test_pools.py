"""multiprocessing and concurrent.futures, under each start method."""

import functools
import multiprocessing
import re
import shutil
from pathlib import Path

import pytest

from ..support import Project
from . import failures

HERE = Path(__file__).parent
METHODS = multiprocessing.get_all_start_methods()
STRICT = {"SHIMS_STRICT": "1"}
FIX = "\nCreate it in the worker, as in the function, `__iter__` or an initializer, or give its type a shims.recipe."
EXPECTED = {
    "lambdas": [[3, 6], [24]],
    "shared_variables": [2, True],
    "local_classes": [True, 4, "private", True, ["Row"]],
    "slots": [[1, 1, False], [2, 2, False]],
    "class_state": [[1, 1], [1, 2], [2, 1]],
    "globals_as_they_are": ["ab!", "abcd."],
    "initializers_globals": [["ABAb", "CDCd"], ["EF"]],
    "submodules": "a",
    "guarded_definitions": [["a!"], True, [1, 1], [5]],
    "later_definitions": [1, 2, 3],
    "sentinels": [True, True],
    "typed_functions": [2, "other"],
    "unpicklable_field": f"TypeError: cannot pickle 'generator' object, at Word.text['rows'][0]{FIX}",
    "executor": [["A!"], 5],
    "process": [True, 2],
}


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def run(*arguments):
        project = Project(tmp_path_factory.mktemp("pools"))
        for name in ("scenarios", "deaths"):
            shutil.copy(HERE / f"{name}.py", project.root)
        return project.report(*arguments, env=STRICT)

    return run


SCRIPT = ("scenarios.py",)
NOTEBOOK = ("-c", "exec(open('scenarios.py').read())")


@pytest.mark.parametrize("scenario", EXPECTED)
@pytest.mark.parametrize("program", [SCRIPT, NOTEBOOK], ids=["script", "notebook"])
def test_a_job_gives_the_same_under_each_start_method(reports, program, scenario):
    report = reports(*program)
    assert {method: report[method][scenario] for method in METHODS} == dict.fromkeys(METHODS, EXPECTED[scenario])


def test_a_global_that_cannot_travel_is_the_workers_own_or_is_named(reports):
    assert reports(*SCRIPT)["spawn"]["unpicklable_global"] is False
    error = reports(*NOTEBOOK)["spawn"]["unpicklable_global"]
    assert error == f"ShimsError: cannot pickle '_thread.lock' object, at lock{FIX}"


KILLED = r"Worker \d+ was killed by signal 9 \(SIGKILL\)\. .* memory"
LOST = f"LostTaskError: a task of this pool was lost. {KILLED}"


@pytest.mark.parametrize(
    ("case", "patterns"),
    [
        ("apply", ["slow", LOST, "after"]),
        ("imap", ["a", LOST, "slow"]),
        ("unordered", ["a", "slow", LOST]),
        ("closed", ["a", "slow", LOST, "b"]),
        ("later", ["a", "b"]),
        ("map", r"LostTaskError: .* exited with status 3"),
        ("unloadable", r"LostTaskError: .* can't be loaded here: ValueError: .*no number"),
        ("timeout", f"a task .* {KILLED}"),
        ("executor", rf"BrokenProcessPool: .*\s+{KILLED}"),
    ],
)
def test_only_the_task_of_a_dead_worker_fails_and_its_error_says_why(reports, case, patterns):
    seen = reports("deaths.py", "fork" if "fork" in METHODS else "spawn")[case]
    if isinstance(patterns, str):
        seen, patterns = [seen], [patterns]
    assert len(seen) == len(patterns) and all(map(re.match, patterns, seen)), seen


def test_a_script_without_a_guard_fails_instead_of_starting_workers_for_ever(project):
    script = """
        import shims.auto, multiprocessing

        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.map(abs, [1])
    """
    last_line = project.python(project.write("main.py", script), status=1).stderr.partition("LostTaskError: ")[2]
    assert "exited with status 1" in last_line and 'under `if __name__ == "__main__":`' in last_line


def test_a_module_can_use_a_pool_while_it_is_imported(project):
    project.write(
        "corpus.py",
        """
        import multiprocessing

        class Row(int):
            pass

        def double(n):
            return Row(2 * n)

        with multiprocessing.get_context("fork").Pool(1) as pool:
            rows = pool.map(double, [1]) + pool.map(lambda n: double(n) + 1, [1])
        """,
    )
    assert project.run("import shims.auto, corpus; print(corpus.rows)", env=STRICT) == [2, 3]


ALONE = """
    import sys
    if sys.argv[1] == "on":
        import shims.auto
    import collections, dataclasses, failures, json, multiprocessing, pickle
    from multiprocessing.reduction import ForkingPickler

    TABLE = list(range(1000))

    @dataclasses.dataclass
    class Row:
        n: int

        def get(self):
            return TABLE[self.n]

    def work(n):
        return TABLE[n]

    def outcome(function, value):
        try:
            return function(value)
        except Exception as error:
            return type(error).__name__

    if __name__ == "__main__":
        ordinary = [work, Row(1), Row(1).get, collections.Counter("a"), json.loads, len, type(None), KeyError("a")]
        ordinary += [FileNotFoundError(2, "gone", "a.txt"), json.JSONDecodeError("bad", "{", 1)]
        report = {}
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(1):
                report[method] = [bytes(ForkingPickler.dumps(value)).hex() for value in ordinary]
        report["plain"] = [outcome(lambda value: pickle.loads(pickle.dumps(value)), value)
                           for value in (lambda: 1, failures.Rejected(1, "empty"))]
        report["for a pool"] = [outcome(lambda value: repr(pickle.loads(ForkingPickler.dumps(value)))[:8], value)
                                for value in (lambda: 1, failures.Rejected(1, "empty"))]
        print(json.dumps(report))
"""


def test_what_travelled_before_has_the_same_bytes_and_plain_pickle_stays_strict(project):
    shutil.copy(failures.__file__, project.root)
    without, with_shims = (project.run(ALONE, switch, env=STRICT) for switch in ("off", "on"))
    assert without.pop("for a pool") == without["plain"] == ["PicklingError", "TypeError"]
    assert with_shims.pop("for a pool") == ["<functio", "Rejected"]
    assert with_shims == without


def test_a_rebuilt_exception_keeps_its_cause_its_notes_and_its_members(project):
    shutil.copy(failures.__file__, project.root)
    script = """
        import shims.auto, builtins, json, multiprocessing
        from failures import Busy, Rejected

        def sent(error):
            reader, writer = multiprocessing.Pipe()
            writer.send(error)
            return reader.recv()

        error = Busy(status=503)
        error.__cause__, error.__notes__ = Rejected(1, "inner"), ["mine"]
        twin = sent(error)
        assert (type(twin), type(twin.__cause__), twin.__cause__.row) == (Busy, Rejected, 1)
        if hasattr(builtins, "ExceptionGroup"):
            (member,) = sent(ExceptionGroup("several", [Rejected(2, "empty")])).exceptions
            assert (type(member), member.row) == (Rejected, 2)
        print(json.dumps(twin.__notes__))
    """
    assert project.run(script, env=STRICT) == [
        "mine",
        "shims left out the attribute connection, which can't leave the worker: "
        "TypeError: cannot pickle '_thread.lock' object",
    ]
