import pickle
import random
import threading

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("annoy")
active = activated("annoy")
STORED = {
    "loaded": ("loaded()", "use(x)"),
    "items": ("index()", "use(x)"),
    "trees": ("index(threads=2)", "use(x)"),
}


def index(data=0, metric="euclidean", trees=4, threads=1, seed=None, step=1, path=None):
    import annoy

    made, numbers = annoy.AnnoyIndex(3, metric), random.Random(data)
    if path:
        made.on_disk_build(path)
    if seed:
        made.set_seed(seed)
    for i in range(0, 30 * step, step):
        made.add_item(i, [numbers.random() for _ in range(3)])
    if trees:
        made.build(trees, n_jobs=threads)
    return made


def loaded(data=0):
    import annoy

    index(data).save("i.ann")
    made = annoy.AnnoyIndex(f=3, metric="euclidean")
    made.load("i.ann")
    return made


def use(index):
    return index.get_nns_by_vector([1, 0, 1], 5, search_k=8), index.get_n_items(), index.get_n_trees()


def test_without_shims_an_index_does_not_pickle(project):
    code = "import annoy, pickle; pickle.dumps(annoy.AnnoyIndex(2, 'dot'))"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_an_index_counts_by_its_items_or_its_file_and_travels():
    options = [{"data": 1}, {"trees": 2}, {"trees": 0}, {"threads": 2}, {"seed": 5}, {"step": 2}]
    options += [{"metric": metric} for metric in ("angular", "dot", "hamming")] + [{"data": 2, "path": "d.ann"}]
    check(index, use=use, different=[loaded, lambda: loaded(1), *(lambda each=each: index(**each) for each in options)])


def test_an_index_whose_trees_were_read_can_still_be_unbuilt_and_saved(active):
    original, untouched = index(threads=2, seed=3), index(threads=2, seed=3)
    for each in (copied(original), original, untouched):
        each.unbuild()
        each.add_item(30, [1, 0, 1])
        each.build(3, n_jobs=1)
    assert use(original) == use(untouched) and shims.fingerprint(original) == shims.fingerprint(untouched)
    copy = copied(index(threads=2))
    copy.save("i.ann")
    assert use(copied(copy)) == use(copy)


def test_reading_the_trees_waits_for_running_queries(active):
    busy, found = index(threads=2), []
    thread = threading.Thread(target=lambda: found.extend(busy.get_nns_by_item(0, 30) for _ in range(3000)))
    thread.start()
    pickle.dumps(busy)
    thread.join()
    assert found == found[:1] * 3000


def test_an_index_keeps_the_content_that_it_loaded(active):
    first = loaded()
    key, data = shims.fingerprint(first), pickle.dumps(first)
    assert shims.fingerprint(loaded(1)) != key == shims.fingerprint(first)
    with pytest.raises(shims.ShimsError, match=r"i\.ann changed"):
        pickle.loads(data)


def test_what_cannot_be_built_again_is_refused(active):
    edited = index()
    edited.add_item(0, [0, 0, 0])
    assert_refused(edited, "after build")
    with pytest.raises(shims.ShimsError, match="several threads"):
        pickle.dumps(index(metric="hamming", threads=2))


def test_a_subclass_travels(active):
    import annoy

    class Tagged(annoy.AnnoyIndex):
        pass

    def make(tag):
        made = Tagged(3, "angular")
        made.add_item(0, [1, 2, 3])
        made.tag = tag
        return made

    assert_subclass_travels(make, use)
