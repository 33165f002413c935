"""The jobs that shims exists for, as a user runs them: one script, in process after process."""

from pathlib import Path

import pytest

from ..support import Project, needs

pytestmark = needs("datasets", "transformers", "torch", "fugashi", "ipadic", "unidic_lite")

JOBS = ["clip", "vit", "japanese", "mecab", "tagger", "generic", "longformer", "bert"]
each_job = pytest.mark.parametrize("job", [*JOBS, pytest.param("sent2vec", marks=needs("sent2vec"))])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    project, script = Project(tmp_path_factory.mktemp("jobs")), Path(__file__).with_name("script.py")
    env = {"PYTHONPATH": str(Path(__file__).parents[2])}
    return {
        step: project.report(script, step, env=env) for step in ("first", "used", "copies", "fork", "spawn", "changed")
    }


@each_job
def test_a_rerun_loads_from_the_cache_also_after_use(runs, job):
    first, again = runs["first"][job], runs["used"][job]
    assert (first["hit"], again["hit"]) == (False, True)
    assert first["rows"] == again["rows"] == again["plain"]


@each_job
def test_hasher_hash_is_stable_and_follows_changes(runs, job):
    assert runs["first"][job]["key"] == runs["used"][job]["key"] != runs["changed"][job]["key"]


@each_job
def test_changed_weights_options_or_files_give_the_new_answer(runs, job):
    changed = runs["changed"][job]
    assert not changed["hit"]
    assert changed["rows"] == changed["plain"] != runs["first"][job]["rows"]


@each_job
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_workers_give_the_same_rows(runs, job, method):
    assert runs[method][job] == runs["first"][job]["plain"]


@each_job
@pytest.mark.parametrize("pickler", ["pickle", "dill", "cloudpickle"])
def test_a_copy_in_a_fresh_process_behaves_the_same(runs, job, pickler):
    assert runs["copies"][f"{job} {pickler}"] == runs["first"][job]["plain"]
