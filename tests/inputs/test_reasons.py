"""For each edit that causes a miss, `why` names that edit and nothing else."""

import os
import re
import shutil
import textwrap

import pytest

from ..support import needs

pytestmark = needs("datasets", "joblib")

WHY = "import shims.why, datasets, joblib, os, time\n"
NEW = "there is no record of an earlier run of this call"
CHANGED = "the input dataset changed"
UPPER = "def upper(row): return {'text': row['text'].upper()}\n"
LOAD = UPPER + "ds = datasets.load_dataset('text', data_files=FILES, split='train')"


def reasons_in(run):
    """The reasons for each miss, without the line on its time."""
    assert run.rows is not None, run.errors
    reports = re.findall(r"(?m)^shims: .*: miss\n((?:  .*\n)*)", run.errors)
    return [[line.strip() for line in report.splitlines() if "it took" not in line] for report in reports]


def reasons(copy, *texts):
    """Run these versions of a project in turn, and return the reasons in the last run."""
    return [reasons_in(copy.write(WHY + textwrap.dedent(text), side).run()) for text, side in texts][-1]


EDITS = {
    "a file grows": (
        LOAD.replace("FILES", "['a.txt', 'b.txt']") + ".map(upper)\n--- a.txt\na\n--- b.txt\n«b|bcd»\n",
        [[f"{CHANGED}: file b.txt grew by 2 B"]],
    ),
    "a file is edited": (
        LOAD.replace("FILES", "'a.txt'") + ".shuffle(seed=1).map(upper).map(upper)\n--- a.txt\n«a|b»\n",
        [[f"{CHANGED}: file a.txt was edited"]] * 2,
    ),
    "a file is added": (
        LOAD.replace("FILES", "'*.txt'") + ".map(upper)\n--- a.txt\na\n--- «-|b.txt»\nb\n",
        [[f"{CHANGED}: file b.txt is new"]],
    ),
    "a file is dropped": (
        LOAD.replace("FILES", "'*.txt'") + ".map(upper)\n--- a.txt\na\n--- «b.txt|-»\nb\n",
        [[f"{CHANGED}: file b.txt is no longer loaded"]],
    ),
    "the loading has another option": (
        LOAD.replace("FILES", "'a.txt', keep_linebreaks=«False|True»") + ".map(upper)\n--- a.txt\na\n",
        [[f"{CHANGED} in the arguments of load_dataset"]],
    ),
    "a step is edited, and a file of another split": (
        "def add(row): return {'n': «1|2»}\n"
        + LOAD.replace("FILES", "{'train': 'a.txt', 'test': 'b.txt'}")
        + ".map(add).map(upper)\n--- a.txt\na\n--- b.txt\n«b|bc»\n",
        [["add (main.py): code changed"], [f"{CHANGED} in map(add)"]],
    ),
    "an operation is dropped": (
        UPPER + "ds = ds«.shuffle(seed=1)|».rename_column('id', 'n').map(upper)",
        [[f"{CHANGED} in shuffle, which is no longer called"]],
    ),
    "one part of a concatenation changes": (
        UPPER + "ds = datasets.concatenate_datasets([ds.select(range(2)), ds.shuffle(seed=«1|2»)]).map(upper)",
        [[f"{CHANGED} in shuffle"]],
    ),
    "a step with its own fingerprint changes": (
        UPPER + "def add(row): return {'n': «1|2»}\nds = ds.map(add, new_fingerprint='v«1|2»').map(upper)",
        [[f"{CHANGED} in map(add)"]],
    ),
    "a step before one with its own fingerprint changes": (
        UPPER + "ds = ds.select(range(«2|3»)).map(dict, new_fingerprint='v1', load_from_cache_file=False).map(upper)",
        [[f"{CHANGED} in select"]],
    ),
    "another operation has its own fingerprint": (
        UPPER + "ds = ds.select(range(«2|3»), new_fingerprint='«a|b»').map(upper)",
        [[f"{CHANGED} in data that was made in memory, or in a call with its own fingerprint"]],
    ),
    "a variable is renamed, and another changes": (
        "«A|B» = 1\nC = «1|2»\ndef f(row): return {'n': «A|B» + C}\nds = ds.map(f)",
        [["f.<globals>.C: value differs"]],
    ),
    "a variable is renamed and changes": (
        "«A|B» = «1|2»\ndef f(row): return {'n': «A|B»}\nds = ds.map(f)",
        [["f.<globals>.B: value differs"]],
    ),
    "a function is renamed and edited": (
        "def «f|g»(row): return {'n': «1|2»}\nds = ds.map(«f|g»)",
        [["g (main.py): code changed"]],
    ),
    "new code reads another field": (
        "CONFIG = {'a': 1, 'b': 2}\ndef f(row): return {'n': CONFIG['«a|b»']}\nds = ds.map(f)",
        [["f (main.py): code changed"]],
    ),
    "a lambda is put before another": (
        "«|ds.map(lambda row: {'m': 2})»\nds = ds.map(lambda row: {'n': 1})",
        [[NEW]],
    ),
    "one of two equal lambdas is edited": (
        "ds.select([0]).map(lambda row: {'n': 1})\nds = ds.map(lambda row: {'n': «1|2»})",
        [["<lambda> (main.py): code changed"]],
    ),
    "a split loses its name to num_proc": (
        "N = «1|2»\ndef f(row): return {'n': N}\n"
        + LOAD.replace("FILES", "'a.txt'")
        + ".map(f, num_proc=«None|2»).map(upper)\n--- a.txt\na\nb\n",
        [["f.<globals>.N: value differs"], [f"{CHANGED} in map(f)"]],
    ),
    "a step is edited after one that loads lazily": (
        """
        import re
        PATTERN = None
        def pattern():
            global PATTERN
            PATTERN = PATTERN or re.compile('a')
            return PATTERN
        ds.map(lambda row: {'n': len(pattern().findall(row['text']))})
        def f(row): return {'n': len(pattern().split(row['text'])) + «1|2»}
        ds = ds.map(f)
        """,
        [["f (main.py): code changed"]],
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_the_edit_is_named(judge, name):
    text, expected = EDITS[name]
    assert reasons(judge.copy, (text, 1), (text, 2)) == expected


def test_a_rename_of_an_earlier_run_is_not_listed(judge):
    text = "NAME = 1\nC = «1|2»\ndef f(row): return {'n': NAME + C}\nds = ds.map(f)"
    renamed = text.replace("NAME", "OTHER")
    assert reasons(judge.copy, (text, 1), (renamed, 1), (renamed, 2)) == [["f.<globals>.C: value differs"]]


def test_the_reason_is_what_changed_since_the_last_run_and_not_since_the_newest_result(judge):
    text = (
        "def f(row): return {'n': open('a').read() + open('b').read() + 'K'}\nds = ds.map(f)\n--- a\n«1|2»\n--- b\nB\n"
    )
    new_file = text.replace("B", "BB")
    assert reasons(judge.copy, (text, 1), (text, 2), (text, 1), (new_file, 1)) == [["file b changed"]]
    third_file = text.replace("B", "BBB")
    assert reasons(judge.copy, (third_file.replace("K", "L"), 1), (third_file, 1)) == [["f (main.py): code changed"]]


def test_a_touched_file_is_named_only_if_it_is_the_cause(judge):
    copy = judge.copy
    text = LOAD.replace("FILES", "['a.txt', 'b.txt']") + ".map(upper)\n--- a.txt\n«x|y»\n--- b.txt\nmain.py\n"
    reasons(copy, (text, 1))
    os.utime(copy.folder / "b.txt", (1, 1))
    assert reasons(copy, (text, 2)) == [[f"{CHANGED}: file a.txt was edited"]]
    os.utime(copy.folder / "b.txt", (2, 2))  # Its row is a path, so the result in the old folder is in doubt.
    ((reason,),) = reasons(copy, (text, 2))
    assert reason.startswith("the input has the same rows in a new folder, since file b.txt was touched")


def test_a_result_is_said_to_be_deleted_only_if_it_was(judge):
    text = UPPER + "ds.map(lambda row: None)\nds.map(upper).cleanup_cache_files()\nds.cleanup_cache_files()"
    returns_nothing, deleted = reasons(judge.copy, (text, 1), (text, 1))
    assert "stored no result" in returns_nothing[0] and deleted == ["nothing changed, but its result was deleted"]


def test_a_call_is_known_again_in_a_moved_checkout(judge):
    text = "N = «1|2»\ndef f(row): return {'n': N}\nds = ds.map(f)"
    reasons(judge.copy, (text, 1))
    old = judge.copy.folder
    judge.copy.folder = shutil.move(old, old.with_name("moved"))
    run = judge.copy.write(WHY + text, 2).run()
    assert reasons_in(run) == [["f.<globals>.N: value differs"]]
    assert f"last time, as {old / 'main.py'}, it took" in run.errors


def test_a_miss_and_a_dry_run_give_the_times_of_computing_even_after_hits(judge):
    text = f"""{WHY}
def slow(rows): return time.sleep(0.3) or {{'n': [«1|2» for _ in rows['id']]}}
def slower(rows): return time.sleep(0.6) or rows
ds = ds.filter(bool).map(slow, batched=True).map(slower, batched=True).filter(lambda row: True)
"""
    for _ in range(2):
        judge.copy.write(text).run()
    for _ in range(2):
        lines = judge.copy.write(text, 2).run(SHIMS_DRY_RUN="1").errors.partition("Traceback")[0].splitlines()
        assert [re.sub(r"(under )?\d+\.\d s", "TIME", line) for line in lines] == [
            *("shims: filter(bool): hit", "shims: map(slow): miss", "  slow (main.py): code changed"),
            *("  last time it took TIME", "shims: the dry run stops here"),
            "shims: last time these steps came later. To compute them took TIME:",
            *("  map(slower): TIME", "  filter(<lambda> at main.py:8): TIME"),
        ]
        assert float(lines[3].split()[-2]) >= 0.3 and float(lines[6].split()[-2]) >= 0.6


@pytest.mark.skipif(os.name != "posix", reason="removes the working folder")
def test_a_step_is_explained_when_the_working_folder_is_gone(judge):
    text = UPPER + "ds = load_from_disk(os.path.abspath('data'))\n"  # an old datasets keeps a relative path as it is
    text += "os.mkdir('gone'), os.chdir('gone'), os.rmdir('../gone')\nds = ds.map(upper)"
    run = judge.copy.write(WHY + text).run()
    assert "shims failed" not in run.errors and reasons_in(run) == [[NEW]]
