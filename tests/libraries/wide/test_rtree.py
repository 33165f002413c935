import copy
import os
import pickle
import random

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("rtree")
active = activated("rtree")
STORED = {"memory": ("changed()", "found(x)"), "disk": ("on_disk(count=3)", "found(x)")}


def entries(count=40, seed=0):
    draw = random.Random(seed).randrange
    corners = [(draw(6), draw(6)) for _ in range(count)]  # few places, so many ties
    return [(key, (x, y, x + 1, y + 2), {"a", f"b{key}"} if key % 2 else None) for key, (x, y) in enumerate(corners)]


def tree(*source, **options):
    from rtree import index

    small = index.Property(leaf_capacity=10, index_capacity=10, near_minimum_overlap_factor=4)
    return index.Index(*source, properties=small, **options)


def filled(made, given):
    for entry in given:
        made.insert(*entry)
    return made


def changed():
    made = filled(tree(iter(entries(12))), entries(12, seed=1))
    made.delete(*entries()[3][:2])
    return made


def from_arrays():
    import numpy

    boxes = numpy.array([box for _, box, _ in entries()])
    return filled(tree((numpy.arange(len(boxes)), boxes[:, :2], boxes[:, 2:])), entries(3))


def limited():
    made = tree(entries())
    made.result_limit = 3
    return made


def on_disk(seed=0, count=8, name="places"):
    return filled(tree(name, overwrite=True), [(key, box, [key]) for key, box, _ in entries(count, seed)])


def reopened(seed=1):
    on_disk(seed).close()
    return tree("places")


def found(made):
    hits = [(hit.id, hit.bounds, sorted(hit.object or ())) for hit in made.intersection((0, 3, 3, 4), objects=True)]
    return hits, list(made.nearest((2, 2, 2, 2), 5))


def test_without_shims_a_copy_is_empty_and_empties_the_files(project):
    script = """
        import os, pickle, rtree
        memory, disk = rtree.Index([(1, (0, 0, 1, 1), None)]), rtree.Index("places", [(1, (0, 0, 1, 1), None)])
        disk.flush()
        copies = pickle.loads(pickle.dumps([memory, disk]))
        print([*map(len, copies), os.path.getsize("places.idx")])
    """
    assert project.run(script) == [0, 0, 0]


def test_a_copy_gives_the_same_results_in_the_same_order():
    different = [
        *(tree, changed, from_arrays, limited, on_disk, reopened),
        lambda: tree(entries()),
        lambda: filled(tree(), reversed(entries())),
        lambda: filled(tree(), [(key, box, {"c"}) for key, box, _ in entries()]),
        lambda: tree([(key, (a, c, b, d), obj) for key, (a, b, c, d), obj in entries()], interleaved=False),
    ]
    check(lambda: filled(tree(), entries()), use=found, different=different)


@pytest.mark.parametrize("make", [changed, on_disk])
@pytest.mark.parametrize("duplicate", [copied, copy.copy, copy.deepcopy])
def test_a_copy_and_its_original_change_apart(active, make, duplicate):
    first = make()
    second, key, before = duplicate(first), shims.fingerprint(first), found(first)
    filled(second, entries(30, seed=2))
    assert (shims.fingerprint(first), found(first)) == (key, before) and shims.fingerprint(second) != key
    assert found(filled(first, entries(30, seed=2))) == found(second) == found(copied(second))
    assert shims.fingerprint(first) != key


def test_a_payload_is_as_it_was_when_inserted(active):
    words = {"early"}
    made = filled(tree([(1, (0, 3, 1, 4), words)]), [(2, (0, 3, 1, 4), words)])
    words.add("late")
    assert found(copied(made)) == found(made)


def test_a_container_finds_its_objects(active):
    from rtree import index

    def container(last):
        made, gone = index.RtreeContainer(), ["gone"]
        filled(made, [(obj, (0, 0, 1, 1)) for obj in (gone, ["kept"], last, last)]).delete(gone, (0, 0, 1, 1))
        return made

    made = container(["twice"])
    assert list(copied(made).intersection((0, 0, 1, 1))) == list(made.intersection((0, 0, 1, 1)))
    assert shims.fingerprint(copied(made)) == shims.fingerprint(made) != shims.fingerprint(container(["other"]))


def test_files_count_by_their_nodes_and_are_refused_once_those_change(active):
    on_disk(count=300).close()
    opened = tree("places")
    data, key = pickle.dumps(opened), shims.fingerprint(opened)
    reader = tree("places")
    found(reader)
    reader.close()  # pads the header with the page that it read last
    assert shims.fingerprint(opened) == key and found(pickle.loads(data)) == found(opened)
    on_disk(seed=2, name="other").close()
    for extension in ("idx", "dat"):
        os.replace(f"other.{extension}", f"places.{extension}")
    assert_refused(opened, "changed or was removed")
    assert shims.fingerprint(tree("places")) != key
    with pytest.raises(shims.ShimsError, match="changed"):
        pickle.loads(data)


def test_a_subclass_keeps_its_type_attributes_and_serializer(active):
    from rtree import index

    class Named(index.Index):
        def __init__(self, tag):
            super().__init__([(1, (0, 0, 1, 1), "one")])
            self.tag = tag

        def dumps(self, obj):
            return obj.encode()

        def loads(self, string):
            return string.decode()

    assert_subclass_travels(Named, lambda made: list(made.intersection((0, 0, 1, 1), objects="raw")))


def test_what_cannot_be_rebuilt_is_refused(active):
    from rtree import index

    closed = tree()
    closed.close()
    assert_refused(closed, "closed")
    assert_refused(index.Index(properties=index.Property(type=index.RT_TPRTree)), "TPR-tree")


def test_before_activation_only_entries_in_memory_are_refused(project):
    script = """
        import json, pickle, rtree
        entries = [(1, (0, 0, 1, 1), None)]
        empty, disk, memory = rtree.Index(), rtree.Index("places", entries), rtree.Index(entries)
        import shims.auto
        try:
            pickle.dumps(memory)
        except shims.ShimsError as error:
            print(json.dumps([*map(len, pickle.loads(pickle.dumps([empty, disk]))), "before shims" in str(error)]))
    """
    assert project.run(script) == [0, 1, True]
