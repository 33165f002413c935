"""The rules for objects of the standard library that are in the middle of their work: caches, generators and pools.

Pickle refuses these, or takes only a name. But what an `lru_cache` remembers, and how far a generator has got, decide
what the user's code returns. Python has no interface for either, so the rules ask the garbage collector what they hold.
"""

from __future__ import annotations

import functools
import gc
import itertools
import types
from typing import Any

from ..._base import definitions, origins
from ..bytecode.summaries import summarize
from ..code import imports, narrowing, scopes, variables
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES
from .stdlib import own_attributes

LRU_CACHE: Any = type(functools.lru_cache(len))  # the type of a cached function has no public name


@RULES.exactly(LRU_CACHE)
def _lru_cache(walk: Walker, cached: Any) -> Parts:
    """Describe a cached function by the function within and the entries that it remembers, but not its maxsize."""
    fields = own_attributes(cached)
    get_parameters = fields.pop("cache_parameters", dict)  # Python 3.8 has none
    fields["typed"] = get_parameters().get("typed")
    calls = narrowing.calls(walk, cached)
    if calls is not None and "__wrapped__" in fields:  # it is only called, so its name and docstring don't count
        fields = {"__wrapped__": narrowing.narrowed(cached.__wrapped__, calls), "typed": fields["typed"]}
    parts = Parts("cached function", FIELDS, fields)
    is_from_library = origins.of_module(getattr(cached, "__module__", None)) is not None
    if is_from_library and definitions.look_up(cached) is cached:  # not the user's cache around a library's function
        parts.leave_out("<cache>", "a library's own, filled by use")
    else:
        parts.content["<cache>"] = _cache_entries(cached)
    return parts


def _cache_entries(cached: Any) -> list[object]:
    """Return the arguments and results that a cached function remembers, among the other objects that it holds."""
    if not cached.cache_info().currsize:
        return []
    parts = [part for part in gc.get_referents(cached) if part is not vars(cached) and not _is_bookkeeping(part)]
    # The function itself is among them, and counts already. Here its names and docstring would count too.
    function = vars(cached).get("__wrapped__")
    positions = [index for index, part in enumerate(parts) if part is function]
    if positions:
        del parts[positions[-1]]
    return parts


def _is_bookkeeping(part: object) -> bool:
    """Whether a part of a cached function is one of the classes of functools, or a dict of their instances.

    A bounded cache shows its entries to the garbage collector one by one. Its dict only leads to the links between
    them.
    """
    cls = part
    if type(part) is dict:
        first_value = next(iter(part.values()), None)
        cls = type(first_value)
    return type(cls) is type and cls.__module__ == "functools"


@RULES.exactly(types.GeneratorType)
def _generator(walk: Walker, generator: Any) -> Parts:
    """Describe a generator of the user's by its code and by where it is paused, without advancing it."""
    frame = generator.gi_frame
    if frame is None:  # it is exhausted
        return Parts("generator", FIELDS, {})
    if generator.gi_running or origins.of_module(frame.f_globals.get("__name__")) is not None:
        raise TypeError("what is left of this generator can't be read without using it up")
    code = generator.gi_code
    summary = summarize(code)
    local_variables = frame.f_locals
    walk.facts.learn(summary)
    # The iterators of its open loops have no name. They are on the frame's stack, which the garbage collector shows as
    # held by the frame or, in newer versions of Python, by the generator.
    held = gc.get_referents(generator) + gc.get_referents(frame)
    fields = {
        "<code>": summary.digest,
        "<position>": frame.f_lasti,
        "<locals>": dict(local_variables),
        "<loops>": [part for part in held if hasattr(type(part), "__next__")],
    }
    scope = scopes.of_module(walk, frame.f_globals)
    fields.update(variables.global_fields(walk, code, scope))
    fields.update(imports.fields(walk, code, scope))
    return Parts("generator", FIELDS, fields)


@RULES.exactly(itertools.count)
def _count(walk: Walker, counter: object) -> Parts:
    return Parts("count", FIELDS, {"<next>": repr(counter)})  # Python 3.14 doesn't pickle it


@RULES.subclasses_of(
    "concurrent.futures.thread.ThreadPoolExecutor",
    "concurrent.futures.process.ProcessPoolExecutor",
    "multiprocessing.pool.Pool",
    "multiprocess.pool.Pool",
)
def _pool(walk: Walker, pool: object) -> Parts:
    """Describe a pool by what it runs in each new worker."""
    setup = {name: getattr(pool, name, None) for name in ("__class__", "_initializer", "_initargs")}
    parts = Parts("pool", FIELDS, setup)
    parts.leave_out("*", "a pool's workers don't change results")
    return parts
