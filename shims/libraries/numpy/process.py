"""What numpy keeps for the whole process: its print options and its global generator."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

import shims
from shims import kit

# The defaults. Any other option is None or False by default.
_PRINT_OPTIONS = {"edgeitems": 3, "threshold": 1000, "floatmode": "maxprec", "precision": 8, "linewidth": 75}
_PRINT_OPTIONS.update(nanstr="nan", infstr="inf", sign="-")


@shims.settings
def _print_options() -> dict[str, Any]:
    """The print options that were changed. They decide what `str(array)` gives."""
    options = np.get_printoptions().items()
    return {f"numpy.{name}": value for name, value in options if (value or None) != _PRINT_OPTIONS.get(name)}


def _plain(state: Any) -> Any:
    """A generator's state, with lists in place of its arrays."""
    if isinstance(state, dict):
        return {name: _plain(value) for name, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def is_unseeded_state(generator: Any) -> bool:
    """Whether the state of a RandomState surely goes back to the system's entropy, and not to a seed of the user's."""
    state = generator.get_state(legacy=False)
    sequence = generator._bit_generator._seed_seq
    if state["bit_generator"] != "MT19937":
        return False
    if sequence is None:  # `seed` was called, perhaps with None
        return kit.twister_is_unseeded(_words(state), None)
    # `set_state` leaves the seed sequence in place, so check that the state follows from that sequence.
    first = _words(np.random.MT19937(sequence).state)
    return _is_entropy(sequence) and kit.twister_follows(_words(state), first, 1 << 26)


def _is_entropy(sequence: Any) -> bool:
    """numpy takes 128 bits from the system. A seed of up to 64 bits may be the user's."""
    return type(getattr(sequence, "entropy", None)) is int and sequence.entropy.bit_length() > 64


def _words(state: dict[str, Any]) -> list[int]:
    """A Mersenne Twister's state as the kit takes it: its words, then its position among them."""
    return [*state["state"]["key"].tolist(), state["state"]["pos"]]


def _get_state(generator: Any) -> Any:
    return _plain(generator.get_state(legacy=False))


def _declare_generators() -> None:
    home = sys.modules["numpy.random"]  # not yet an attribute of numpy, which loads it on demand
    set_state = home.RandomState.set_state
    kit.generator(home.RandomState, _get_state, set_state)
    kit.generator(home.mtrand._rand, _get_state, set_state, is_unseeded_state, name="numpy.random")
    kit.generator(
        home.Generator,
        lambda generator: _plain(generator.bit_generator.state),
        lambda generator, state: setattr(generator.bit_generator, "state", state),
    )


kit.when_imported("numpy.random", _declare_generators)
