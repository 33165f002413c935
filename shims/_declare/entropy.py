"""Random generators: how to read and set their state, and how to tell whether the user seeded one.

A step that draws from a *seeded* generator must run again if the generator starts in another state. A step that draws
from an *unseeded* one may be served its old rows, since any sample is as right as another. No generator remembers how
it was seeded, and the seeding may be older than shims' import, so this module tells by the state alone.

That is possible for the Mersenne Twister, which `random` and numpy's global generator both are. Its state is 624 words
of 32 bits, and then a position. There are two cases:

1. Nothing has been drawn since the seeding. Then the seed can be recovered from the state; see `_is_fresh_from_system`.
2. Something has been drawn. Then we need an earlier state that case 1 applies to, such as the one at import. We draw
   from a copy of that state, and see whether we arrive at the present one; see `twister_follows`.

    earlier = random.Random().getstate()[1]
    twister_is_unseeded(earlier, None)                          # True, by case 1
    twister_is_unseeded(random.Random(42).getstate()[1], None)  # False

In doubt, a generator counts as seeded, which costs a miss at worst.
"""

from __future__ import annotations

import os
import random
from typing import Any, Callable, NamedTuple, Sequence

from .._registry import declared

TwisterState = Sequence[int]

_WORDS = 624
_WORD_MASK = 2**32 - 1
_FIRST_WORD_AFTER_SEEDING = 1 << 31  # the first draw replaces it

# The constants of the Mersenne Twister's seeding (`init_by_array` in CPython's _randommodule.c).
_FILL_START = 19650218
_FILL_FACTOR = 1812433253
_FIRST_PASS_FACTOR = 1664525
_SECOND_PASS_FACTOR = 1566083941

# How many words a search draws before it gives up. A million take 10 ms.
_LONG_SEARCH = 1 << 24
_SHORT_SEARCH = 1 << 20
_FIRST_CHUNK = 1024
_LARGEST_CHUNK = 1 << 20
_WORDS_TO_MATCH = 4  # 128 bits don't agree by chance
_SEARCHES_KEPT = 16


class _Search(NamedTuple):
    """How the last search from one earlier state ended."""

    last_found: TwisterState | None = None
    has_failed: bool = False


_searches: dict[tuple[int, ...], _Search] = {}  # by the state that they start from


def generator(
    which: Any,
    get: Callable[[Any], Any],
    put: Callable[[Any, Any], object],
    is_unseeded: Callable[[Any], bool] = lambda generator: False,
    *,
    name: str | None = None,
) -> None:
    """Declare a class of random generators or, with a ``name``, one global generator such as `numpy.random`.

    ``get(generator)`` returns its state as JSON data, and ``put(generator, state)`` sets that state.
    """
    kind = declared.GeneratorKind(get, put, is_unseeded)
    if name is None:
        declared.generator_kinds[which] = kind
    else:
        declared.global_generators[name] = which, kind


def twister_is_unseeded(state: TwisterState, earlier: TwisterState | None) -> bool:
    """Whether the system seeded this state, or seeded ``earlier`` and the generator has only been drawn from since."""
    if state[0] == _FIRST_WORD_AFTER_SEEDING:
        return _is_fresh_from_system(state)
    if earlier is None or not _is_fresh_from_system(earlier):
        return False
    return twister_follows(state, earlier, _LONG_SEARCH)


def twister_follows(state: TwisterState, earlier: TwisterState, limit: int) -> bool:
    """Whether drawing at most ``limit`` words leads from ``earlier`` to ``state``.

    Each step of a program asks this anew. So a search first goes on from the state that it last found, and is kept
    short once it has failed.
    """
    start = tuple(earlier)
    previous = _searches.get(start, _Search())
    if previous.has_failed:
        limit = min(limit, _SHORT_SEARCH)

    is_found = previous.last_found is not None and _is_reached(state, previous.last_found, limit)
    if not is_found:
        is_found = _is_reached(state, earlier, limit)

    if len(_searches) > _SEARCHES_KEPT:
        _searches.clear()
    if is_found:
        _searches[start] = _Search(state)
    else:
        _searches[start] = _Search(previous.last_found, has_failed=True)
    return is_found


def _is_reached(state: TwisterState, earlier: TwisterState, limit: int) -> bool:
    """Look for the next few words that ``state`` would give, in the stream of words that ``earlier`` gives."""
    wanted = _draw(_twister_in(state), _WORDS_TO_MATCH)
    source = _twister_in(earlier)
    window = b""
    chunk = _FIRST_CHUNK
    drawn = 0
    while drawn < limit:
        window = window[-len(wanted) :] + _draw(source, chunk)  # the match may lie across two chunks
        if wanted in window:
            return True
        drawn += chunk
        chunk = min(2 * chunk, _LARGEST_CHUNK)
    return False


def _twister_in(state: TwisterState) -> random.Random:
    twister = random.Random(0)
    twister.setstate((3, tuple(state), None))  # 3 is the version of the state's format
    return twister


def _draw(twister: random.Random, words: int) -> bytes:
    return twister.getrandbits(32 * words).to_bytes(4 * words, "little")


def _is_fresh_from_system(state: TwisterState) -> bool:
    """Whether the system's entropy seeded this state, and nothing has been drawn since.

    Seeding cuts the seed into words, and repeats those until there are 624. It mixes them into a fixed filling in one
    pass, and stirs the result in a second. Both passes can be undone, which gives the repeated words back:

        random.seed(42)             42, 42, 42, 42, ...
        random.seed(2**32 + 5)      5, 2, 5, 2, ...       (the words are 5 and 1, and each has its position added)
        random.seed()               624 words from the system, with no repeats

    So a state is the system's if those words hardly repeat. The first few words are stirred twice, and are left out.
    """
    if state[0] != _FIRST_WORD_AFTER_SEEDING:
        return False

    filling = [_FILL_START]
    for index in range(1, _WORDS):
        filling.append((_spread(filling[-1], _FILL_FACTOR) + index) & _WORD_MASK)

    after_first_pass = {}
    for index in range(3, _WORDS):
        stirred_in = _spread(state[index - 1], _SECOND_PASS_FACTOR)
        after_first_pass[index] = ((state[index] + index) & _WORD_MASK) ^ stirred_in

    seed_words = []
    for index in range(4, _WORDS):
        without_seed = filling[index] ^ _spread(after_first_pass[index - 1], _FIRST_PASS_FACTOR)
        seed_words.append((after_first_pass[index] - without_seed) & _WORD_MASK)

    repeats = len(seed_words) - len(set(seed_words))
    return repeats < 3  # one or two may agree by chance


def _spread(word: int, factor: int) -> int:
    """How seeding carries one word into the next."""
    return ((word ^ (word >> 30)) * factor) & _WORD_MASK


# The global generator of the `random` module

_earlier_global_state: TwisterState = random.getstate()[1]


def _remember_global_state() -> None:
    global _earlier_global_state
    _earlier_global_state = random.getstate()[1]


def _is_global_unseeded(module: Any) -> bool:
    global _earlier_global_state
    state = module.getstate()[1]
    is_unseeded = twister_is_unseeded(state, _earlier_global_state)
    if not is_unseeded or state[0] == _FIRST_WORD_AFTER_SEEDING:
        # The generator was seeded since, so the earlier state no longer leads here. Searching from it would be slow.
        _earlier_global_state = state
    return is_unseeded


def _set_state(twister: Any, state: Sequence[Any]) -> None:
    version, words, next_gaussian = state
    twister.setstate((version, tuple(words), next_gaussian))  # JSON has made a list of the words


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_remember_global_state)  # `random` seeds a forked child anew
generator(random.Random, random.Random.getstate, _set_state)
generator(random, lambda module: module.getstate(), _set_state, _is_global_unseeded, name="random")
