"""The global random generators, such as those of `random`, numpy and torch: reading, comparing and setting them.

No walk reaches these generators, since code draws from them without holding them. So a job compares their states before
and after the step, and there are three cases for each:

- The step didn't move the generator, which then doesn't count.
- The user had seeded it. The record keeps a digest of the start state, which a hit requires, and the end state, which a
  hit restores.
- It was unseeded. Any sample is as right as another, so the step hits for as long as the generator stays unseeded.
"""

from __future__ import annotations

import json
from typing import Any, Dict, NamedTuple

from .._declare import entropy  # noqa: F401  # Importing it declares the generator of `random`.
from .._registry import activation, declared
from .questions import conceal

UNSEEDED = ""  # what `seed_of` returns for a generator that the user hasn't seeded
States = Dict[str, Any]  # each generator's state as JSON data, by the generator's name


class _KnownSeed(NamedTuple):
    state: object
    seed: str


_known_seeds: dict[str, _KnownSeed] = {}  # the latest for each generator, as `seed_of` takes a millisecond


def states() -> States:
    """Return the states of the global generators of all libraries that are loaded."""
    activation.declare_loaded()
    return {name: kind.get(generator) for name, (generator, kind) in list(declared.global_generators.items())}


def moved_since(before: States) -> States:
    """Return the current states of the generators that were drawn from, seeded or loaded since ``before``."""
    return {name: state for name, state in states().items() if state != before.get(name)}


def restore(wanted: States) -> None:
    """Set the generators to these states. A generator whose library isn't loaded is passed over."""
    for name, state in wanted.items():
        if name in declared.global_generators:
            generator, kind = declared.global_generators[name]
            kind.put(generator, state)


def can_restore(wanted: States) -> bool:
    """Whether `restore` would accept these states, which come from an untrusted record.

    Only a generator itself can tell, so this tries the states and then undoes that.
    """
    before = states() if wanted else {}
    try:
        restore(wanted)
    except Exception:
        return False
    finally:
        restore({name: state for name, state in before.items() if name in wanted})
    return True


def seed_of(name: str) -> str:
    """Return a digest of the generator's current state, or `UNSEEDED`. Each draw changes the digest."""
    if name not in declared.global_generators:
        return UNSEEDED
    generator, kind = declared.global_generators[name]
    return _seed_in_state(name, kind.get(generator))


def seeds_in(current: States) -> dict[str, str]:
    """Return `seed_of` each generator, from what `states` has just given. That spares reading them again."""
    return {name: _seed_in_state(name, state) for name, state in current.items()}


def _seed_in_state(name: str, state: object) -> str:
    generator, kind = declared.global_generators[name]
    known = _known_seeds.get(name)
    if known is None or known.state != state:
        seed = UNSEEDED if kind.is_unseeded(generator) else conceal(json.dumps(state))
        known = _known_seeds[name] = _KnownSeed(state, seed)
    return known.seed
