"""`explain` names what an object's own pickle loses, and the line that mends it."""

import copy
import threading

import pytest

import shims
from shims.testing import check

from ..libraries.handles import copied

STORED = {"attribute": ("Mended(2)", "(x.size, x.scale)")}


class Lossy:
    def __init__(self, scale):
        self.size, self.scale, self.lock, self.memo = 1, scale, threading.Lock(), {}

    def __getstate__(self):
        return {"size": self.size}

    def __setstate__(self, state):
        vars(self).update(state, scale=1, lock=threading.Lock())


class Mended(Lossy):
    pass


shims.keeps(Mended, "scale")


class Emptied:
    __slots__ = ()

    def __len__(self):
        return 3

    def __reduce__(self):
        return list, ()


def test_explain_names_what_is_lost_and_the_line_that_mends_it(project):
    (problem,) = shims.explain({"a": Lossy(2)}).problems
    assert (problem.path, problem.fails_in) == ("dict['a']", ["copy"]) and "loses scale, so" in problem.advice
    script = f"""
        import pickle, shims
        from tests.explain.test_losses import Lossy
        assert shims.fingerprint(Lossy(2)) == shims.fingerprint(Lossy(3))
        {problem.advice.splitlines()[1].partition(" ")[2]}
        assert shims.fingerprint(Lossy(2)) != shims.fingerprint(Lossy(3)) and not shims.explain(Lossy(2)).problems
        print(pickle.loads(pickle.dumps(Lossy(2))).scale)
    """
    assert project.run(script, env={"PYTHONPATH": __file__.rpartition("tests")[0]}) == 2


def test_a_lock_an_empty_cache_and_a_default_are_no_loss():
    assert shims.explain(Lossy(1)).problems == []


def test_a_length_is_seen_where_the_state_is_not():
    assert "shims.recipe(" in shims.explain(Emptied()).problems[0].advice


def test_check_fails_on_a_loss_that_use_does_not_show():
    with pytest.raises(AssertionError, match="loses scale"):
        check(lambda: Lossy(2), use=lambda obj: obj.size)


def test_what_is_kept_is_in_every_kind_of_copy():
    assert [make(Mended(2)).scale for make in (copied, copy.copy, copy.deepcopy)] == [2, 2, 2]
    check(lambda: Mended(2), use=lambda obj: obj.scale, different=lambda: Mended(3))
