"""pyahocorasick: an Automaton's pickle has stray bytes from memory, and that of an empty one forgets its types."""

from __future__ import annotations

from typing import Any

import ahocorasick

import shims
from shims import kit

shims.opens("ahocorasick:load", "path")


def _key_type(automaton: Any) -> Any:
    """No attribute tells it."""
    try:
        automaton.exists((0,))
    except TypeError:
        return ahocorasick.KEY_STRING
    return ahocorasick.KEY_SEQUENCE


@shims.identity(ahocorasick.Automaton)
def _identity(automaton: Any) -> Any:
    key_type = _key_type(automaton)
    try:
        order = list(automaton)
        words = sorted(order)
        keys = words if key_type == ahocorasick.KEY_STRING else [tuple(map(ord, word)) for word in words]
    except (ValueError, SystemError):  # it gives sequences as strings, which large numbers don't fit into
        return NotImplemented
    settings = {"kind": automaton.kind, "store": automaton.store, "key_type": key_type}
    return {**settings, "<words>": words, "<values>": list(map(automaton.get, keys)), "words.order": order}


shims.noise(
    ahocorasick.Automaton,
    "words often come from a set, and no search depends on their order",
    "words.order",
    unless=["keys", "values", "items", "dump", "save"],
)


@shims.recipe(ahocorasick.Automaton)
def _reduce(automaton: Any) -> Any:
    if len(automaton):
        return NotImplemented
    return kit.Direct(ahocorasick.Automaton, (automaton.store, _key_type(automaton)))


def sample() -> Any:
    automaton = ahocorasick.Automaton()
    automaton.add_word("word", 1)
    automaton.make_automaton()
    return automaton
