"""Tables, and the refusal of endless state.

A table is only a quicker way to hash the same data. So most tests compare it with the *plain* walk, which gives every
object a node: the two give other digests, but must agree on which data is equal.
"""

import collections
import copy
import dataclasses
import datetime
import pickle
import random
import sys
import threading
from types import SimpleNamespace

import pytest

import shims
from shims import fingerprint
from shims._fingerprint.graph import TABLE
from shims._fingerprint.graph_hash import hash_graph
from shims._fingerprint.values import tables
from shims._fingerprint.walk import Walk

from ..support import needs

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Row:
    id: object
    tags: object


@dataclasses.dataclass
class Other(Row):
    pass


class Slotted:
    __slots__ = ("id", "tags")

    def __init__(self, id, tags):
        self.id, self.tags = id, tags


class PlainWalk(Walk):
    def may_be_table(self):
        return False


def plain_fingerprint(obj):
    with PlainWalk(obj) as walk:
        return hash_graph(walk).hex()


def has_table(obj):
    with Walk(obj) as walk:
        return any(node.parts.style is TABLE for node in walk.nodes)


SCALARS = [None, True, 1, 1.0, 0, 0.0, -0.0, "", "a", b"a", "a\0", "1", "x" * 5000, "y" * 5000]
# Each makes an object from two parts, or from fewer. Many look alike, and some become holes.
MAKERS = [
    lambda a, b: [a, b],
    lambda a, b: [a],
    lambda a, b: [[a], b],
    lambda a, b: (a, b),
    lambda a, b: {"x": a, "y": b},
    lambda a, b: {"y": b, "x": a},
    lambda a, b: {1: a},
    lambda a, b: {True: a},
    lambda a, b: {"p", "q"},
    lambda a, b: frozenset(["p", "q"]),
    lambda a, b: {1, "q"},
    lambda a, b: [a] * 70,
    lambda a, b: SimpleNamespace(id=a, tags=b),
    lambda a, b: collections.deque([a, b]),
    lambda a, b: datetime.date(2000, 1, 1),
    Pair,
    Row,
    Other,
    Slotted,
]


class Choices:
    """A seeded series of random numbers, each below ``among``. The one at position ``changed`` is made differently."""

    def __init__(self, seed, changed=None):
        self.seed = seed
        self.changed = changed
        self.count = 0

    def __call__(self, among):
        self.count += 1
        draw = random.Random(self.seed * 100_003 + self.count).randrange(among)
        return (draw + 1) % among if self.count == self.changed else draw


def build(choose):
    """Return random data, and a list of all the objects that were made for it.

    The data is two lists and one loose part, with sharing and cycles within and between them.
    """
    made = []
    usual_maker = choose(len(MAKERS))  # makes half of the objects, so that columns are wide

    def value(depth):
        # All choices are made even if they go unused, so that changing one doesn't shift the later ones.
        roll = choose(12)
        index = choose(len(SCALARS))
        maker = choose(len(MAKERS))
        parts = (value(depth - 1), value(depth - 1)) if depth else (SCALARS[index], 0)
        if roll == 0 and made:  # share an earlier object
            return made[index % len(made)]
        if roll < 3 and depth < 2:
            return SCALARS[index]
        made.append(MAKERS[maker if roll < 6 else usual_maker](*parts))
        return made[-1]

    first = [value(choose(3)) for _ in range(20)]
    second = [value(choose(3)) for _ in range(6)]
    lists = [obj for obj in made if type(obj) is list]
    if choose(2) and lists:  # add a link that may close a cycle
        holder = lists[choose(len(lists))]
        holder.append(lists[0] if choose(2) else first)
    return {"first": first, "second": second, "loose": made[choose(len(made))]}, made


@pytest.fixture
def small_tables(monkeypatch):
    """Let a few objects make a table."""
    monkeypatch.setattr(tables, "SMALLEST", 8)
    monkeypatch.setattr(tables, "_WIDE", 3)


@pytest.mark.parametrize("seed", range(25))
def test_keys_are_equal_exactly_when_the_plain_walks_are(small_tables, seed):
    choose = Choices(seed)
    variants = [build(choose)[0]]
    for changed in random.Random(seed).sample(range(choose.count), 25):
        variants.append(build(Choices(seed, changed))[0])
    pairs = {(fingerprint(variant), plain_fingerprint(variant)) for variant in variants}
    assert has_table(variants[0])
    assert 1 < len(pairs) < len(variants)  # some variants are equal, and some aren't
    assert len(pairs) == len({with_tables for with_tables, _ in pairs}) == len({plain for _, plain in pairs})


@pytest.mark.parametrize("seed", range(40))
def test_reference_counts_and_interning_do_not_count(small_tables, monkeypatch, seed):
    data, held = build(Choices(seed))
    key = fingerprint(data)
    held[:] = random.Random(seed).sample(held, len(held) // 3)
    assert fingerprint(data) == key
    held.clear()
    assert fingerprint(data) == fingerprint(copy.deepcopy(data)) == fingerprint(pickle.loads(pickle.dumps(data))) == key
    monkeypatch.setattr(tables, "_HELD_ONCE", 0)  # as where counts can't be trusted
    assert fingerprint(data) == key


def rows(count=2000):
    return [{"id": index, "tags": ["a", str(index)]} for index in range(count)]


def test_which_rows_are_one_object_counts_also_across_tables():
    data, others = rows(), rows()
    twice = [*data, data[0]]
    assert has_table(data) and fingerprint(twice) != fingerprint([*data, others[0]])
    keys = {fingerprint((data, part)) for part in (data[:1500], others[:1500], data[5]["tags"], others[5]["tags"])}
    assert len(keys) == 4


LARGE = [tuple(range(100_000)), "x" * 10**7, ("y" * 10**7,), frozenset(range(100_000))]


@pytest.mark.parametrize("large", LARGE, ids=range(4))
def test_a_large_value_that_many_keys_share_is_read_once_and_its_identity_does_not_count(large):
    data = dict.fromkeys(range(50_000), large)  # read for each key, this would take minutes
    equal_copy = pickle.loads(pickle.dumps(large))
    assert fingerprint(data) == fingerprint({**data, 7: equal_copy}) != fingerprint({**data, 7: 1})


def test_a_set_of_frozensets_counts_by_its_members():
    pairs = [frozenset((str(index), "b")) for index in range(2000)]
    assert fingerprint(set(pairs)) == fingerprint(set(pairs[::-1])) != fingerprint({*pairs[1:], frozenset("0c")})


@needs("numpy")
def test_vectors_count_by_type_shape_and_values_and_by_layout_only_where_that_is_read():
    import numpy

    def vectors(last):
        return {**{index: numpy.zeros(4, "f") for index in range(1500)}, "last": last}

    zeros = numpy.zeros(4, "f")
    lasts = zeros, zeros + 1, zeros.view("i"), zeros.reshape(2, 2), numpy.ma.array(zeros), zeros[0], zeros[0] + 1
    assert len({fingerprint(vectors(last)) for last in lasts}) == len(lasts)
    packed, strided = vectors(zeros), vectors(numpy.zeros(8, "f")[::2])
    assert fingerprint(packed) == fingerprint(strided)
    assert len({fingerprint(lambda data=data: [v.strides for v in data.values()]) for data in (packed, strided)}) == 2


def test_diff_and_errors_find_the_place():
    changed = rows()
    changed[700]["tags"][1] = "other"
    assert str(shims.diff(rows(), changed)) == "list[700]['tags'][1]: value differs"
    changed[1900]["tags"].append(Row(1, sys._getframe()))
    with pytest.raises(shims.ShimsError, match=r"list\[1900\]\['tags'\]\[2\]\.tags \(frame\)"):
        fingerprint(changed)


def test_text_in_the_users_objects_can_still_name_a_variable(monkeypatch):
    import os

    data = [Row(index, ["TABLE_VARIABLE"]) for index in range(2000)]
    before = fingerprint(lambda: [os.environ.get(row.tags[0]) for row in data])
    monkeypatch.setenv("TABLE_VARIABLE", "1")
    assert fingerprint(lambda: [os.environ.get(row.tags[0]) for row in data]) != before


# The one method of a class whose state has no end.
ENDLESS = {
    "a chain": "def __reduce__(self): return Endless, (Endless(),)",
    "a tree": "def __reduce__(self): return Endless, (), [Endless() for _ in range(50)]",
    "a wide tree": "def __getstate__(self): return {i: (Endless(),) for i in range(5000)}",
    "kept": "def __reduce__(self): return Endless, (), vars(self).setdefault('next', [Endless(), Endless()])",
    "heavy": "def __reduce__(self): return Endless, (bytes(1) * 10**6, Endless())",
    "items": "def __reduce__(self): return list, (), None, __import__('itertools').count()",
}


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("method", ENDLESS.values(), ids=ENDLESS)
def test_endless_state_is_refused_within_a_gigabyte(project, method):
    script = f"""
        import resource, shims
        class Endless:
            {method}
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        try:
            shims.fingerprint({{"data": Endless()}})
        except shims.ShimsError as error:
            print(error)
    """
    assert "seems to have no end" in project.run(script)


def test_real_data_is_not_taken_for_endless():
    class Link:
        def __init__(self, rest):
            self.rest, self.lock = rest, threading.Lock()

        def __reduce__(self):
            return Link, ([datetime.date(2000, 1, 1), self.rest],)

    chain = None
    for _ in range(5000):
        chain = Link(chain)
    assert fingerprint(chain) != fingerprint(chain.rest)
