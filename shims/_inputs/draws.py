"""The global random generators: which a step drew from, and whether the user had seeded them."""

from __future__ import annotations

import json
from typing import Any, Dict, Iterator

from .._declare import entropy  # noqa: F401  # `_entropy` declares `random`
from .._registry import activation, declared  # `_entropy` declares `random`
from .probes import conceal

# As stored, for each generator that was drawn from: the digest of its state before, and its state after. Each is None
# if the generator was unseeded then, as any sample is right.
Draws = Dict[str, Dict[str, Any]]


def states() -> dict[str, Any]:
    activation.declare_loaded()
    return {name: kind.get(generator) for name, (generator, kind) in list(declared.global_generators.items())}


def put(wanted: dict[str, Any]) -> None:
    for name, state in wanted.items():
        if state is not None and name in declared.global_generators:
            generator, kind = declared.global_generators[name]
            kind.put(generator, state)


def seeds() -> dict[str, str | None]:
    return {name: _digest(state) if _is_seeded(name) else None for name, state in states().items()}


def since(before: dict[str, Any], started: dict[str, str | None], *, with_ends: bool) -> Draws:
    """``started`` is from `seeds` in the driver, whose seed is what the user set, also for a worker."""
    return {
        name: {"start": started.get(name), "end": state if with_ends and _is_seeded(name) else None}
        for name, state in states().items()
        if state != before.get(name)
    }


def changed(draws: Draws) -> Iterator[str]:
    for name, drawn in draws.items():
        known = declared.global_generators.get(name)
        if drawn["start"] is None:
            if known and _is_seeded(name):
                yield f"{name}'s generator is seeded now"
        elif not known or _digest(known[1].get(known[0])) != drawn["start"]:
            yield f"{name}'s generator has another seed, or was drawn from"


def _is_seeded(name: str) -> bool:
    generator, kind = declared.global_generators[name]
    return not kind.is_unseeded(generator)


def _digest(state: Any) -> str:
    return conceal(json.dumps(state))
