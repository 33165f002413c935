import contextlib
import ctypes

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("usearch")
active = activated("usearch")
STORED = {"index": ("index()", "use(x)")}


@pytest.fixture(autouse=True)
def _system_runtime_first():
    """USearch's wheel exports a C++ runtime of its own. If that comes first, OpenVINO can't read a model afterwards."""
    with contextlib.suppress(OSError):
        ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)


def vectors(seed=0):
    import numpy

    return numpy.random.RandomState(seed).rand(12, 4).astype("float32")


def index(seed=0, then=lambda made: None, **options):
    import numpy
    from usearch.index import Index

    made = Index(**{"ndim": 4, "dtype": "f32", **options})
    made.add(numpy.arange(12), vectors(seed), threads=1)
    then(made)
    return made


def viewed(seed, path="i.usearch"):
    from usearch.index import Index

    index(seed).save(path)
    return Index.restore(path, view=True)


def use(index):
    found = index.search(vectors(9)[0], 3)
    return found.keys.tolist(), found.distances.tolist(), index.expansion_search, 3 in index


def test_without_shims_an_index_does_not_pickle(project):
    code = "import pickle; from usearch.index import Index; pickle.dumps(Index(ndim=2))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_an_index_counts_by_its_content_and_options_and_travels():
    options = [{"metric": "l2sq"}, {"dtype": "i8"}, {"expansion_search": 5}, {"enable_key_lookups": False}]
    changes = [lambda made: made.remove(3), lambda made: setattr(made, "metric", "ip")]
    others = [lambda each=each: index(**each) for each in options + [{"then": change} for change in changes]]
    check(index, use=use, different=[*others, lambda: index(1), lambda: viewed(2), lambda: index(3).copy()])


def test_the_default_path_does_not_count(active):
    assert shims.fingerprint(index(path="a")) == shims.fingerprint(index(path="b"))


def test_shards_travel(active):
    from usearch.index import Indexes

    first = index()
    index(1).save("i.usearch")
    shards = Indexes([first], paths=["i.usearch"])
    assert len(copied(shards)) == len(shards) == 24
    assert copied(shards).search(vectors()[0], 3).keys.tolist() == shards.search(vectors()[0], 3).keys.tolist()


def test_a_compiled_metric_is_refused(active):
    import ctypes

    from usearch.index import CompiledMetric, MetricKind, MetricSignature

    function = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p)(lambda a, b: 0)
    metric = CompiledMetric(ctypes.cast(function, ctypes.c_void_p).value, MetricKind.IP, MetricSignature.ArrayArray)
    assert_refused(index(then=lambda made: setattr(made, "metric", metric)), "address of compiled code")


def test_a_subclass_travels(active):
    from usearch.index import Index

    class Tagged(Index):
        def __init__(self, tag):
            super().__init__(ndim=4)
            self.add(3, vectors()[0])
            self.tag = tag

    assert_subclass_travels(Tagged, use)


def test_an_empty_index_keeps_its_connectivity(active):
    from usearch.index import Index

    assert copied(Index(ndim=4, connectivity=5)).connectivity == 5
