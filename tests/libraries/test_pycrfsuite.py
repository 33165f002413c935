import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_subclass_travels, copied

pytestmark = needs("pycrfsuite")
active = activated("pycrfsuite")
STORED = {
    "tagger": ("tagger()", "tag(x)"),
}

ITEMS = [["sun"], {"rain": 2.0}]


def train(label="dry"):
    import pycrfsuite

    trainer = pycrfsuite.Trainer(verbose=False)
    trainer.append(ITEMS, [label, "wet"])
    trainer.train("m.crf")
    return "m.crf"


def tagger(label="dry", in_memory=False):
    import pycrfsuite

    made = pycrfsuite.Tagger()
    if in_memory:
        made.open_inmemory(Path(train(label)).read_bytes())
    else:
        made.open(train(label))
    return made


def tag(tagger):
    return tagger.tag(ITEMS), tagger.marginal("wet", 1)


def test_without_shims_a_tagger_does_not_pickle(project):
    done = project.python("-c", "import pycrfsuite, pickle; pickle.dumps(pycrfsuite.Tagger())", status=1)
    assert "TypeError" in done.stderr


def test_a_tagger_counts_by_its_model_and_travels():
    check(tagger, use=tag, different=[lambda: tagger("hot"), lambda: tagger("warm", in_memory=True)])


def test_opening_another_model_and_closing_count(active):
    import pycrfsuite

    changing = tagger()
    data = pickle.dumps(changing)
    with changing.open(train("hot")):
        assert shims.fingerprint(changing) == shims.fingerprint(tagger("hot"))
    assert shims.fingerprint(copied(changing)) == shims.fingerprint(pycrfsuite.Tagger())
    with pytest.raises(shims.ShimsError, match=r"m\.crf changed"):
        pickle.loads(data)


def test_a_sequence_that_was_set_counts_and_travels(active):
    import pycrfsuite

    keys = set()
    for items in (iter(ITEMS), [["rain", "rain"]], pycrfsuite.ItemSequence([["sun"]])):
        each = tagger()
        each.set(items)
        keys.add(shims.fingerprint(each))
        assert (copied(each).tag(), copied(each).marginal("wet", 0)) == (each.tag(), each.marginal("wet", 0))
    assert len(keys) == 3


def test_the_last_tagged_sequence_counts_only_for_code_that_can_read_it(active):
    used = tagger()

    def keys():
        return shims.fingerprint(lambda x: used.tag(x)), shims.fingerprint(lambda: used.marginal("wet", 0))

    before = keys()
    used.tag([["rain"]])
    assert keys()[0] == before[0] and keys()[1] != before[1]
    assert copied(used).tag() == ["wet"] and used.tag(ITEMS) == ["dry", "wet"]


@pytest.mark.parametrize("is_used", [False, True])
def test_a_worker_opens_the_model_once_and_no_task_sees_what_another_tagged(active, project, is_used):
    script = f"""
        import shims.auto
        import functools, json, multiprocessing, pycrfsuite
        from shims.libraries.pycrfsuite import taggers

        def task(tagger, items):
            models.append(dict(taggers.calls(tagger))["open"]["name"])  # a new File for each time that it is opened
            return len(set(map(id, models))), tagger.tag(), tagger.tag(items)

        models = []
        tagger = pycrfsuite.Tagger()
        tagger.open({train()!r})
        if {is_used}:
            tagger.tag([["rain"]])
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(json.dumps(pool.map(functools.partial(task, tagger), [{ITEMS!r}] * 5, chunksize=1)))
    """
    assert project.run(script) == [[1, ["wet"] if is_used else [], ["dry", "wet"]]] * 5


def test_a_subclass_keeps_its_type_and_attributes(active):
    import pycrfsuite

    class Tagged(pycrfsuite.Tagger):
        def __init__(self, tag):
            self.open(train())
            self.tag = tag

    assert_subclass_travels(Tagged, lambda tagger: tagger.labels())


def test_bad_files_are_still_the_librarys_errors(active):
    import pycrfsuite

    Path("junk").write_text("junk")
    with pytest.raises(FileNotFoundError):
        pycrfsuite.Tagger().open("missing")
    with pytest.raises(ValueError, match="Invalid model file"):
        pycrfsuite.Tagger().open("junk")
