"""Letting a memoized call hit when it is repeated, though the call changes a value that is part of its key.

::

    calls = []
    @memory.cache
    def square(x):
        calls.append(x)
        return x * x

    square(3)         # a miss, with `calls` as [] in the key
    square(3)         # `calls` is [3] now, but counts as []: a hit
    calls.append(0)
    square(3)         # other code has changed `calls`, so it counts as [3, 0]: a miss

A value's *baseline* for a function is the digest that the value had before that function first changed it. The baseline
takes the place of the real digest in the function's keys, for as long as only memoized calls change the value. The same
goes for the global generators. A call's arguments have no baselines: they always count as they are.
"""

from __future__ import annotations

from typing import Dict, Hashable, Mapping, NamedTuple, Union

from .._fingerprint.graph import Node, place_of
from .._fingerprint.graph_hash import rehash_with
from .._fingerprint.walk import Walk
from . import draws
from .record import Inputs, Record
from .walks import StepValues

# A value that has gathered more groups of inputs than this is taken for a list of calls, and not for something that the
# calls load files into. Its inputs then no longer count for later calls.
_MAX_LOADS = 64
_MAX_VALUES = 100_000  # Beyond this many, all baselines are dropped.

Digest = Union[bytes, str]  # bytes for a node of the graph, and text for a generator


class _History(NamedTuple):
    """What is known of a value that only memoized calls have changed, since each of them first saw the value."""

    latest: Digest  # After the last such change. If the value has another digest, other code has changed it.
    baselines: dict[str, Digest]  # by the name of each function that changed the value
    inputs: list[Inputs]  # what those calls read, and so may have loaded into the value


class Digests(NamedTuple):
    """The two digests of a value before a call."""

    real: Digest
    counted: Digest  # the baseline if there is one, or else the real digest


DigestsByPlace = Dict[Hashable, Digests]  # by an object's place, or a generator's name

# By an object's place, or a generator's name. This keeps no object alive: if another object takes over the id, then its
# digest differs from `latest`.
_histories: dict[Hashable, _History] = {}


class Baselines:
    """The baselines of one memoized function."""

    def __init__(self, function_name: str, arguments_field: str) -> None:
        """``arguments_field`` is the field of the walk's root that has the call's arguments."""
        self._function_name = function_name
        self._arguments_field = arguments_field
        self.are_applied = False  # whether `apply` has changed any digest

    def apply(self, walk: Walk) -> list[Inputs]:
        """Give each node of a hashed walk its baseline, if it has one, and hash the nodes above it again.

        Returns what earlier calls may have loaded into those values. The digests no longer show that, so it must count
        among the inputs of this call.
        """
        if not _histories:
            return []
        baselines: dict[Node, bytes] = {}
        inputs_by_id: dict[int, Inputs] = {}
        for node in self._nodes_outside_arguments(walk):
            history = self._valid_history(place_of(node.obj), node.digest)
            if history is None:
                continue
            baselines[node] = history.baselines[self._function_name]  # type: ignore[assignment]  # a node's is bytes
            if len(history.inputs) <= _MAX_LOADS:
                inputs_by_id.update({id(inputs): inputs for inputs in history.inputs})
        if baselines:
            self.are_applied = True
            rehash_with(walk, baselines)
        return list(inputs_by_id.values())

    def seed_of(self, generator_name: str) -> str:
        """Return `draws.seed_of` for a generator, or its baseline if it has one."""
        return self._counted_seed(generator_name, draws.seed_of(generator_name))

    def _counted_seed(self, generator_name: str, seed: str) -> str:
        history = self._valid_history(generator_name, seed)
        if history is None:
            return seed
        return str(history.baselines[self._function_name])

    def digests_before_call(self, walk: Walk, seeds: Mapping[str, str]) -> DigestsByPlace:
        """Return the digests of all values and generators, for `update`. This applies the baselines to ``walk``."""
        real_digests = {node: node.digest for node in self._nodes_outside_arguments(walk)}
        self.apply(walk)
        digests = {place_of(node.obj): Digests(real, node.digest) for node, real in real_digests.items()}
        for name, seed in seeds.items():
            digests[name] = Digests(seed, self._counted_seed(name, seed))
        return digests

    def update(self, before: DigestsByPlace, after: StepValues | None, record: Record) -> None:
        """Remember what a call has changed, whether the call ran or was replayed from ``record``."""
        digests_now: dict[Hashable, Digest] = {name: draws.seed_of(name) for name in record.draws}
        if after is not None:
            digests_now.update({place: part.digest for place, part in after.snapshot.parts.items()})
        call_inputs = [inputs for inputs in record.inputs if inputs["answers"] or inputs["files"]["paths"]]

        if len(_histories) > _MAX_VALUES:
            _histories.clear()
        for place, digest_now in digests_now.items():
            digests_then = before.get(place)
            if digests_then is not None and digests_then.real != digest_now:
                self._add_change(place, digests_then, digest_now, call_inputs)

    def argument_nodes(self, walk: Walk) -> set[Node]:
        """Return the root, the call's arguments, and the data in those. Classes and functions are not data."""
        root = walk.nodes[0]
        arguments = walk.obj.fields.get(self._arguments_field)
        nodes = {root}
        pending = [child for child in root.children if child.obj is arguments]
        while pending:
            node = pending.pop()
            if node not in nodes and node.parts.kind not in ("class", "function"):
                nodes.add(node)
                pending += node.children
        return nodes

    def _nodes_outside_arguments(self, walk: Walk) -> list[Node]:
        """Return the nodes that may have a baseline."""
        arguments = self.argument_nodes(walk)
        return [node for node in walk.nodes if node not in arguments and type(node.obj) is not memoryview]

    def _valid_history(self, place: Hashable, digest_now: Digest) -> _History | None:
        """Return a value's history if this function has changed the value, and only memoized calls have since."""
        history = _histories.get(place)
        if history is None or history.latest != digest_now or self._function_name not in history.baselines:
            return None
        return history

    def _add_change(self, place: Hashable, then: Digests, digest_now: Digest, call_inputs: list[Inputs]) -> None:
        history = _histories.get(place)
        if history is None or history.latest != then.real:  # Other code changed the value, so start anew.
            history = _History(then.real, {}, [])
        baselines = {self._function_name: then.counted, **history.baselines}  # An existing baseline stays.
        new_inputs = []
        if len(history.inputs) <= _MAX_LOADS:
            new_inputs = [inputs for inputs in call_inputs if inputs not in history.inputs]
        _histories[place] = _History(digest_now, baselines, history.inputs + new_inputs)
