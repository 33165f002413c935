"""A call that names its own result is served as datasets would serve it, with a warning if that is stale."""

import inspect

import pytest

from ..support import needs

pytestmark = needs("datasets")

F = "def f(row): return {'x': open(chr(119)).read() * CODE}\n"
CALLS = {
    "cache_file_name": "ds.map(f, cache_file_name='./mine.arrow')",
    "new_fingerprint": "ds.map(f, new_fingerprint='mine')",
    "workers": "ds.map(f, cache_file_name='./mine.arrow', num_proc=2)",
    "in memory": "Dataset.from_dict(ds[:]).map(f, cache_file_name='./mine.arrow')",
    "a filter": "ds.filter(lambda row: f(row)['x'] in row['text'], cache_file_name='./mine.arrow')",
    "a generator": "Dataset.from_generator(lambda: [f(0)], fingerprint='mine')",
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("code", "file", "reason"), [("«1|2»", "a", "its code"), ("1", "«a|b»", "file w changed")])
def test_it_is_served_as_it_was_stored_and_warned_of_when_stale(judge, name, code, file, reason):
    import datasets

    if name == "a generator" and "fingerprint" not in inspect.signature(datasets.Dataset.from_generator).parameters:
        pytest.skip("this release of datasets can't name a generator's result")
    if name == "in memory" and datasets.__version__.startswith("2.7."):
        pytest.skip("this release of datasets never loads the result of a dataset in memory")
    text = f"{F.replace('CODE', code)}ds = {CALLS[name]}\n--- w\n{file}"
    runs = [judge.copy.write(text, side).run() for side in (1, 1, 2)]
    assert runs[0].rows is not None and {run.rows for run in runs} == {runs[0].rows}
    assert ["ShimsWarning" in run.errors for run in runs] == [False, False, True]
    assert reason in runs[2].errors and "another name" in runs[2].errors


@pytest.mark.parametrize("name", ["cache_file_name", "new_fingerprint"])
def test_later_steps_follow_its_rows(judge, name):
    call = CALLS[name].replace(")", ", load_from_cache_file=False)")
    text = f"import datasets\n{F.replace('CODE', '1')}ds = datasets.concatenate_datasets([{call}, ds.select([0])]).map(lambda row: {{'y': row['x']}})\n--- w\n«a|b»"
    assert judge.runs(text, (1, 1, 2))[1] == [2, 1, 2]


def test_later_steps_follow_the_rows_of_parts_whose_names_join_to_the_length_of_a_computed_fingerprint(judge):
    parts = "[ds.map(f, new_fingerprint=name, load_from_cache_file=False) for name in ('part_one', 'part_two')]"
    text = f"import datasets\n{F.replace('CODE', '«1|2»')}ds = datasets.concatenate_datasets({parts}).map(lambda row: {{'y': row['x']}})\n--- w\n1"
    assert judge.runs(text, (1, 1, 2))[1] == [3, 2, 3]


def test_the_users_fingerprint_stays_and_what_cannot_be_hashed_is_no_cause_to_warn(judge):
    text = "import mmap\nM = mmap.mmap(-1, 1)\nshow(ds.map(lambda row: {'x': bool(M)}, new_fingerprint='mine')._fingerprint)"
    copy = judge.copy.write(text)
    assert [(run.rows, run.errors) for run in (copy.run(), copy.run(SHIMS_STRICT="1"))] == [("['mine']", "")] * 2


def test_a_name_in_folders_that_are_yet_to_be_made_is_not_taken_for_stale(judge):
    text = "os.makedirs('new', exist_ok=True) if OLD else None\nds = ds.map(lambda row: {'x': 1}, cache_file_name='new/x.arrow')"
    text = "import datasets, os\nOLD = datasets.__version__ < '3.6'  # which may make no folder\n" + text
    assert judge.runs(text, (1, 1))[1] == [1, 0]
