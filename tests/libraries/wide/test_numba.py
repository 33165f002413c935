import copy
import pickle
import types

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("numba")
active = activated("numba")
STORED = {"list": ("typed_list()", "list(x)"), "dict": ("typed_dict()", "dict(x)")}


def jitted(factor=2, *args, decorator="njit", **options):
    import numba

    return getattr(numba, decorator)(*args, **options)(lambda x: factor * x)


def typed_list(last=2):
    import numba

    return numba.typed.List([1, last])


def typed_dict(value=2):
    import numba

    return numba.typed.Dict([(1, value)])


def defined(source, **names):
    import numba

    module = types.ModuleType("job")
    vars(module).update(names, numba=numba)
    exec(source, vars(module))
    return module


def test_without_shims_equal_functions_have_different_ids():
    assert jitted()._reduce_states()["uuid"] != jitted()._reduce_states()["uuid"]


def test_a_function_counts_by_its_code_and_options_and_travels():
    others = [lambda: jitted(3), lambda: jitted(fastmath=True), lambda: jitted(2, ["f8(f8)"], decorator="vectorize")]
    check(jitted, use=lambda function: float(function(3)), different=others)


def test_the_value_that_was_compiled_in_counts(active):
    def key(compiled_with, now):
        job = defined("f = numba.njit(lambda: config.K)", config=defined("", K=compiled_with))
        if compiled_with:
            job.f()
        job.config.K = now
        return shims.fingerprint(job.f)

    assert key(None, 3) == key(3, 3) and len({key(None, 3), key(1, 3), key(2, 3), key(None, 2)}) == 4


def test_an_array_that_a_helper_froze_counts_for_a_new_caller(active):
    import numpy

    source = "helper = numba.extending.register_jitable(lambda: table[0])\n"
    source += "f, g = (numba.njit(lambda: helper()) for _ in 'fg')"
    old, new = defined(source, table=numpy.ones(1)), defined(source, table=numpy.zeros(1))
    old.f()
    old.table[0] = 0
    assert shims.fingerprint(old.g) != shims.fingerprint(new.g)


def test_an_outdated_function_is_not_compiled_anew_elsewhere(active, project):
    job = defined("f = numba.njit(lambda: K)", K=1)
    job.f()
    job.K = 2
    assert copy.deepcopy(job.f)() == copied(job.f)() == 1
    (project.root / "f.pickle").write_bytes(pickle.dumps(job.f))
    assert "recompile" in project.python("-c", "import pickle; pickle.load(open('f.pickle', 'rb'))", status=1).stderr
    job.f.recompile()
    assert shims.fingerprint(job.f) == shims.fingerprint(defined("f = numba.njit(lambda: K)", K=2).f)


@pytest.mark.parametrize(
    "source",
    [
        "f = numba.vectorize(['f8(f8)'], target='parallel')(lambda x: x + N)",
        "@numba.guvectorize('()->()')\ndef f(x, out): out[0] = x + N",
        "def g(): pass\nnumba.extending.overload(g)(lambda: lambda: N)\nf = numba.njit(lambda: g())",
        "@numba.experimental.jitclass([])\nclass f:\n def __init__(self): pass\n def get(self): return N",
    ],
    ids=["parallel", "generalized", "overloaded", "class"],
)
def test_the_users_code_counts_however_it_is_wrapped(active, source):
    first, again, other = (shims.fingerprint(defined(source.replace("N", number)).f) for number in "112")
    assert first == again != other


def test_typed_containers_count_by_their_items_and_types_and_travel(active):
    import numba

    containers = [typed_list(), typed_list(3), typed_dict(), typed_dict(3), numba.typed.List([1.0, 2.0])]
    assert len(set(map(shims.fingerprint, containers))) == len(containers)
    for each in containers:
        assert list(copied(each)) == list(each) and shims.fingerprint(copied(each)) == shims.fingerprint(each)


def test_a_function_that_was_compiled_before_activation_is_refused_if_its_globals_may_have_changed(project):
    script = """
        import numba
        K = 1
        f = numba.njit(lambda: K)
        f()
        import shims.auto
        shims.fingerprint(f)
        K = 2
        shims.fingerprint(f)
    """
    error = project.python(project.write("main.py", script), status=1).stderr
    assert "line 9" in error and "before shims was active" in error
