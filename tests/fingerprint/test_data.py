"""Plain Python data: equal graphs hash alike, and any other hashes apart."""

import collections
import copy
import datetime
import decimal
import fractions
import gc
import mmap
import pathlib
import pickle
import re
import threading
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shims import ShimsError, fingerprint

scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
hashables = st.recursive(
    scalars, lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3), max_leaves=4
)
data = st.recursive(
    scalars | st.integers(60, 70).map(lambda count: list(range(count))),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.lists(inner, max_size=4).map(tuple)
        | st.dictionaries(hashables, inner, max_size=4)
        | st.sets(hashables, max_size=4)
        | st.lists(inner, max_size=3).map(collections.deque)
        | st.dictionaries(st.text(max_size=2), inner, max_size=3).map(collections.OrderedDict)
    ),
    max_leaves=12,
)


def canonical(value):
    """A second opinion on equality, with types and dict order, and without set order."""
    if isinstance(value, (set, frozenset)):
        return type(value).__name__, sorted(repr(canonical(member)) for member in value)
    if isinstance(value, dict):
        return type(value).__name__, [(canonical(key), canonical(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple, collections.deque)):
        return type(value).__name__, list(map(canonical, value))
    return repr(value)


@given(data)
def test_a_copy_hashes_alike(value):
    assert fingerprint(value) == fingerprint(pickle.loads(pickle.dumps(value))) == fingerprint(copy.deepcopy(value))


@given(st.lists(data, min_size=2, max_size=8))
def test_two_values_hash_alike_exactly_when_they_are_alike(values):
    pairs = {(repr(canonical(value)), fingerprint(value)) for value in values}
    assert len(pairs) == len({text for text, _ in pairs}) == len({digest for _, digest in pairs})


def mutables(value):
    """Yield each mutable container in a value."""
    if isinstance(value, (list, dict, set, collections.deque)):
        yield value
    if isinstance(value, (list, tuple, dict, collections.deque)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mutables(item)


def add(container, key, item):
    """Put an item at the end of a dict, under the key, or of a sequence."""
    if isinstance(container, dict):
        container[key] = item
    else:
        container.append(item)


@given(data, st.data())
def test_any_single_mutation_hashes_apart(value, choices):
    root = [value]
    before = canonical(root)
    digest = fingerprint(root)
    target = choices.draw(st.sampled_from(list(mutables(root))))
    new = choices.draw(scalars)
    if isinstance(target, set):
        target ^= {new}
    elif not target:
        add(target, new, 0 if isinstance(target, dict) else new)
    else:
        key = choices.draw(st.sampled_from(list(target) if isinstance(target, dict) else range(len(target))))
        moved = target[key]
        del target[key]
        if choices.draw(st.booleans()):  # put it, or another, back at the end
            item = choices.draw(st.sampled_from([moved, new]))
            add(target, key, item)
    assert (fingerprint(root) == digest) == (canonical(root) == before)


class Vertex:
    def __init__(self, name):
        self.name = name


def edges_among(count):
    vertex = st.integers(0, count - 1)
    return st.tuples(vertex, vertex)


# Each is a number of vertices and a set of edges.
graphs = st.integers(2, 9).flatmap(lambda count: st.tuples(st.just(count), st.sets(edges_among(count))))


def build(edges, order):
    """Return a graph as a set of vertices. The order in which they are made decides their addresses."""
    vertices = {index: Vertex(index) for index in order}
    for index, vertex in vertices.items():
        vertex.neighbours = {vertices[end] for start, end in edges if start == index}
    return set(vertices.values())


@given(graphs, st.randoms(use_true_random=False), st.data())
def test_cycles_through_sets_hash_by_their_edges_and_not_their_addresses(graph, random, choices):
    count, edges = graph
    digest = fingerprint(build(edges, range(count)))
    assert digest == fingerprint(build(edges, random.sample(range(count), count)))
    edge = choices.draw(edges_among(count))
    assert digest != fingerprint(build(edges ^ {edge}, range(count)))


def test_look_alikes_of_other_shapes_and_types_all_differ():
    values = [
        *(None, ..., "None", 0, 0.0, -0.0, False, 0j, "", b"", bytearray(), "0", b"0", "\ud800", "\ud801"),
        *([], (), {}, set(), frozenset(), [[]], [()], ([],), [[], []], [[[]]], [None], [...], {None: None}, {...: ...}),
        *(
            ["ab"],
            ["a", "b"],
            [["a"], "b"],
            ["a", ["b"]],
            {"a": "b"},
            {"b": "a"},
            {("a", "b")},
            [("a", "b")],
            {"a", "b"},
        ),
        *({1: 0}, {1.0: 0}, {True: 0}, {"1": 0}, range(2), [0, 1], slice(2), memoryview(b"0"), "a" * 2000, b"a" * 2000),
        *(collections.OrderedDict(), collections.Counter(), collections.defaultdict(), collections.defaultdict(list)),
        *(
            collections.deque(),
            collections.deque(maxlen=1),
            decimal.Decimal(0),
            decimal.Decimal("0.0"),
            fractions.Fraction(0),
        ),
        *(
            pathlib.PurePosixPath("0"),
            re.compile("0"),
            re.compile(b"0"),
            datetime.time(),
            datetime.time(tzinfo=datetime.timezone.utc),
        ),
        *([0] * 100, (0,) * 100, [0.0] * 100, [False] * 100, [(0,)] * 100, dict.fromkeys(range(100)), set(range(100))),
    ]
    assert len(set(map(fingerprint, values))) == len(values)


@pytest.mark.parametrize("kind", [list, tuple, set, dict.fromkeys])
def test_every_entry_of_a_big_container_counts_with_its_type(kind):
    class Word(str):
        pass

    words = [str(index) for index in range(3000)]
    odd_ones = ["a", b"a", Word("a"), "\ud800", "\ud801", 1, 1.0, ("a",), (("a",),), frozenset("a")]
    assert len({fingerprint(kind([*words[:2500], odd, *words[2500:]])) for odd in odd_ones}) == len(odd_ones)
    assert fingerprint({*words, 1, "\ud800"}) == fingerprint({"\ud800", 1, *reversed(words), *map(str, range(9))})


def test_equal_immutable_values_may_or_may_not_be_one_object():
    for make in (
        lambda: "".join(["a"] * 9),
        lambda: "a" * int("9999"),
        lambda: tuple([1]),
        lambda: pathlib.Path("a"),
        lambda: frozenset([1]),
    ):
        one = make()
        for count in (2, 100):
            assert fingerprint([one] * count) == fingerprint([make() for _ in range(count)])


def test_which_mutable_values_are_one_object_counts():
    a, b = [], []
    holder = ([],)
    assert len({fingerprint(x) for x in ([a, a, a], [a, a, b], [a, b, b], [a, b, a], [a, b, []])}) == 5
    assert fingerprint([a, a, b]) == fingerprint([b, b, a])
    assert fingerprint([holder, holder]) != fingerprint([([],), ([],)])


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: {"k": x}, Vertex, lambda x: lambda: x])
def test_nesting_ten_thousand_deep(wrap):
    def nested(value):
        for _ in range(10_000):
            value = wrap(value)
        return value

    assert fingerprint(nested(1)) == fingerprint(nested(1)) != fingerprint(nested(2))


def test_shared_and_densely_cyclic_graphs_are_walked_once():
    def diamonds(value):
        for _ in range(200):
            value = (value, value)
        return value

    def clique(name):
        vertices = [Vertex(index or name) for index in range(60)]
        for vertex in vertices:
            vertex.others = list(vertices)
        return vertices[7]

    assert fingerprint(diamonds(1)) != fingerprint(diamonds(2))
    assert fingerprint(clique("a")) == fingerprint(clique("a")) != fingerprint(clique("b"))


def test_cycles_of_different_lengths_differ():
    def ring(length):
        first = last = []
        for _ in range(length - 1):
            last = [last]
        first.append(last)
        return first

    assert len({fingerprint(ring(length)) for length in range(1, 6)}) == 5


class Temporary:
    def __init__(self, value):
        self.value = value

    def __getstate__(self):
        gc.collect(0)
        return {"made anew": [self.value]}


def test_temporary_states_do_not_share_an_id():
    assert fingerprint([Temporary(1), Temporary(2)]) != fingerprint([Temporary(1), Temporary(1)])


def test_an_unreadable_part_is_an_error_with_its_path_and_a_fix():
    holder = Vertex({"db": mmap.mmap(-1, 1)})

    def encode():
        return holder

    with pytest.raises(ShimsError, match=r"(?s)encode\.<closure>\.holder\.name\['db'\] \(mmap.mmap\).*shims.ignore"):
        fingerprint(encode)


def test_a_generator_counts_by_what_is_left_of_it_and_is_not_used_up():
    def numbers(end, taken):
        made = (2 * number for number in range(end))
        for _ in range(taken):
            next(made)
        return made

    assert fingerprint(numbers(3, 1)) == fingerprint(numbers(3, 1))
    assert len({fingerprint(numbers(end, taken)) for end in (3, 4) for taken in (0, 1, 2)}) == 6
    untouched = numbers(3, 0)
    fingerprint(untouched)
    assert list(untouched) == [0, 2, 4]


def test_nothing_is_held_afterwards():
    data, vertex = bytearray(b"a"), Vertex(1)
    gone = weakref.ref(vertex)
    gc.disable()
    try:
        fingerprint([data, vertex])
        data += b"b"  # fails while a view of it exists
        del vertex
        assert gone() is None
    finally:
        gc.enable()


def test_it_is_safe_beside_a_thread_that_writes():
    mapping = {index: [index] for index in range(500)}
    done = threading.Event()

    def churn():
        while not done.is_set():
            mapping[-1] = []
            del mapping[-1]

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        digests = {fingerprint(mapping) for _ in range(20)}
    finally:
        done.set()
        thread.join()
    assert digests <= {fingerprint(mapping), fingerprint({**mapping, -1: []})}


def test_big_buffers_hash_alike_on_any_number_of_threads_and_a_fork_afterwards_is_safe(project):
    script = """
        import os, shims, threading
        data = bytearray(b"abc" * 20_000_000)
        digest = shims.fingerprint(data)
        assert threading.active_count() == 1
        if not os.fork():
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os._exit(shims.fingerprint(data) != digest)
        assert os.wait()[1] == 0
        data[41_234_567] = 0
        print(shims.fingerprint(data) != digest)
    """
    assert project.run(script) == "True"


@pytest.mark.parametrize("kind", [list, dict.fromkeys])
def test_many_strings_are_not_confused_by_separators_or_by_where_a_batch_ends(kind):
    ends = [[], [""], ["\0"], ["", "\0"], ["a", "b"], ["a\0b"], ["a\0", "b"], ["a", "\0b"], ["ab"], [b"ab"], ["\ud83d"]]
    for size in (100, 511, 512):
        words = list(map(str, range(size)))
        assert len({fingerprint(kind(words + end)) for end in ends}) == len(ends)


def test_sets_of_strings_are_not_confused_by_separators_or_surrogates():
    sets = [
        set(),
        {""},
        {"\0"},
        {"", "\0"},
        {"a", "b"},
        {"a\0b"},
        {"a\0", "b"},
        {"a", "\0b"},
        {"a\0b", "c"},
        {"a", "b\0c"},
    ]
    sets += [{0}, {0, ""}, {"\ud83d"}, {"\ud83d\ude00"}, {"\U0001f600"}]
    assert len(set(map(fingerprint, sets))) == len(sets)


SUBCLASSED = {
    "collections.defaultdict": "list",
    "collections.Counter": "",
    "datetime.date": "2020, 1, 1",
    "decimal.Decimal": "1",
    "fractions.Fraction": "1",
    "pathlib.PurePosixPath": "'a'",
    "random.Random": "1",
    "uuid.UUID": "'0' * 32",
    "builtins.Exception": "",
}


@pytest.mark.parametrize("body", ["pass", "__slots__ = ('scale',)"])
@pytest.mark.parametrize("base", SUBCLASSED)
def test_a_subclasss_attribute_counts_though_the_standard_types_pickle_drops_it(base, body):
    names = {"__name__": "__main__"}
    exec(f"import {base.partition('.')[0]}\nclass Own({base}): {body}", names)

    def keys(scale):
        objects = [eval(f"Own({SUBCLASSED[base]})", names) for _ in range(1100)]  # enough for a table
        for obj in objects:
            object.__setattr__(obj, "scale", 0)
        object.__setattr__(objects[-1], "scale", scale)
        str(objects[-1])  # fills a Path's caches
        return fingerprint(objects[-1]), fingerprint(objects)

    assert keys(1) == keys(1)
    assert set(keys(1)).isdisjoint(keys(2))
