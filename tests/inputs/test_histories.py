"""After any history of edits and reruns, a run's rows, files and final values are those of a run with no cache.

`TEST_HISTORIES=2000 pytest tests/inputs/test_histories.py` tries more of them.
"""

import os
import re
import shutil

import pytest

from ..support import needs
from .histories import STATEFUL, History, RoughHistory
from .jobs import keeps_rows

pytestmark = needs("datasets", "joblib")

RUNS = 5  # in each history
# Each of these lines sabotages one part of shims. The histories must notice, or they would prove nothing.
BROKEN = {
    "outputs aren't checked": "watch.Watch.outputs = lambda watch: []",
    "values aren't put back": "changes.put_back = lambda edits: None",
    "a change that can't be put back is let pass": "job.Job._unreplayable_side_effect = lambda *args, **kwargs: ''",
}
# With these seeds, a step's rows show that a file was missing before the step wrote it. docs/fingerprints.md lists that limit.
OUT_OF_SIGHT = (885, 1991)


def first_wrong_run(judge, seed, sabotage=""):
    """Play one history with and without a cache. Returns a report on the first run that differs, or None."""
    history = History(seed)
    cached = judge.new_copy(cached=True)
    uncached = judge.new_copy(cached=False)
    preamble = f"from shims._inputs import changes, job, watch\n{sabotage}\n" if sabotage else ""
    for _ in range(RUNS):
        truth = uncached.write(history.text()).run()
        run = cached.write(preamble + history.text()).run()
        assert truth.rows is not None or "ZeroDivisionError" in truth.errors, truth.errors  # Some fail on purpose.
        if run.rows != truth.rows:
            return f"{history.text()}\nwith shims: {run.rows}\nno cache:   {truth.rows}\n{run.errors}"
        action = history.edit()
        for copy in (cached, uncached):
            tamper_with_outputs(copy.folder / "out", action)
    return None


def tamper_with_outputs(folder, action):
    """Do what `History.edit` asks for: delete all outputs, overwrite the first one, or nothing."""
    if action == "delete":
        shutil.rmtree(folder)
    elif action == "spoil":
        for path in sorted(folder.iterdir())[:1]:
            path.write_text("8")


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_HISTORIES", 40))))
def test_a_run_gives_what_it_would_with_no_cache(judge, seed):
    wrong = first_wrong_run(judge, seed)
    if wrong and seed in OUT_OF_SIGHT:
        pytest.xfail("the step finds a file missing, and then writes it")
    if wrong:
        pytest.fail(wrong, pytrace=False)


@pytest.mark.parametrize("name", BROKEN)
def test_the_histories_show_it_when_the_rule_is_broken(judge, name):
    assert any(first_wrong_run(judge, seed, BROKEN[name]) for seed in range(40))


def misses_of(run):
    """The reasons for each miss of a run under `why`, in order."""
    reports = re.findall(r"(?m)^shims: .*: miss\n((?:  (?![ F]).*\n)*)", run.errors)
    return [[line.strip() for line in report.splitlines() if "last time it took" not in line] for report in reports]


def words_for(history):
    """A pattern for the reasons that name the last edit, and one for what may follow from it in later steps."""
    edit = history.last_edit
    step = history.steps[edit.step]
    part = history.parts[edit.part]
    if edit.kind == "setting" and "$" in part.use:
        named = "code changed"
    elif edit.kind == "setting":
        named = "random's generator" if "random.seed" in part.definition else edit.part
    elif edit.kind == "reset":
        named = "|".join(step.parts)
    else:
        named = {
            "step": r"code changed|no record of an earlier run|<options>\.batch",
            "workers": "num_proc",
            "delete": "file out/|folder out",
            "spoil": "file out/",
            "nothing": "$^",
        }[edit.kind]
    # Steps pass on their rows, the values that they change or load, and the files that they write.
    passed_on = [name for name, each in history.parts.items() if each in STATEFUL or "None" in each.definition]
    return named, "|".join(["the input dataset changed in (map|filter)", "file out/", "random's", *passed_on])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_HISTORIES", 25))))
def test_why_names_each_edit_and_nothing_else(judge, seed):
    history = History(seed)
    copy = judge.copy.write("import shims.why\n" + history.text())
    copy.run()
    for _ in range(3):
        settled = [copy.run() for _ in range(2)][-1]  # a step may read what a later one has written
        tamper_with_outputs(copy.folder / "out", history.edit())
        run = copy.write("import shims.why\n" + history.text()).run()
        if settled.rows is None:  # it fails on purpose
            continue
        named, passed_on = words_for(history)
        anyway = {reason for reasons in misses_of(settled) for reason in reasons}
        new_misses = [each for each in misses_of(run) if not all(r in anyway or "can't be put back" in r for r in each)]
        for position, reasons in enumerate(new_misses):
            # A step that is taken out, or that runs each time, changes what later ones get without a miss of its own.
            may_follow = position or anyway or history.last_edit.kind == "step"
            allowed = f"{named}|{passed_on}|earlier calls load it|imported later" if may_follow else named
            assert reasons
            assert all(re.search(allowed, reason) for reason in reasons), (
                history.last_edit,
                history.text(),
                run.errors,
            )


def first_wrong_rough_run(judge, seed, sabotage=""):
    """The same for a history in which a run that breaks off comes before each edit."""
    history = RoughHistory(seed)
    cached = judge.new_copy(cached=True)
    uncached = judge.new_copy(cached=False)
    preamble = f"from shims._inputs import checkpoints, lookup\n{sabotage}\n" if sabotage else ""
    for _ in range(3):
        for _ in range(2):
            cached.write(preamble + history.text()).run(AT=history.where_to_break())
        tamper_with_outputs(cached.folder / "out", history.edit())
        # The run with no cache starts from the files that the broken runs have left.
        shutil.rmtree(uncached.folder / "out", ignore_errors=True)
        if (cached.folder / "out").exists():
            shutil.copytree(cached.folder / "out", uncached.folder / "out")
        truth = uncached.write(history.text()).run()
        run = cached.write(preamble + history.text()).run()
        assert truth.rows is not None or "ZeroDivisionError" in truth.errors, truth.errors
        assert "shims failed" not in run.errors
        if run.rows != truth.rows:
            return f"{history.text()}\nwith shims: {run.rows}\nno cache:   {truth.rows}\n{run.errors}"
        history.settings[history.random.choice(list(history.parts))] = history.random.randint(1, 3)
    return None


@keeps_rows
@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_HISTORIES", 10))))
def test_a_run_after_kills_and_edits_of_the_data_gives_what_it_would_with_no_cache(judge, seed):
    wrong = first_wrong_rough_run(judge, seed)
    if wrong:
        pytest.fail(wrong, pytrace=False)


@keeps_rows
def test_the_rough_histories_show_it_when_state_is_not_restored(judge):
    sabotage = "checkpoints.restore = lambda *args: None"
    assert any(first_wrong_rough_run(judge, seed, sabotage) for seed in range(20))
