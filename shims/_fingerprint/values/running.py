"""Objects of the standard library that are in the middle of something: caches, generators, connections and pools."""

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

LRU_CACHE: Any = type(functools.lru_cache(len))


@RULES.exactly(LRU_CACHE)
def _lru_cache(walk: Walker, cached: Any) -> Parts:
    parts = Parts("cached function", FIELDS, own_attributes(cached))
    parts.content["typed"] = parts.content.pop("cache_parameters", dict)().get("typed")
    calls = narrowing.calls(walk, cached)
    if calls is not None and "__wrapped__" in parts.content:
        parts.content = {"__wrapped__": narrowing.narrowed(cached.__wrapped__, calls), "typed": parts.content["typed"]}
    is_librarys = origins.of_module(getattr(cached, "__module__", None)) and definitions.look_up(cached) is cached
    if is_librarys:
        parts.leave_out("<cache>", "a library's own, filled by use")
    else:
        parts.content["<cache>"] = _cached(cached)
    return parts


def _cached(cached: Any) -> list[Any]:
    """The keys and results, which only the garbage collector is shown."""
    held = gc.get_referents(cached) if cached.cache_info().currsize else []
    return [part for part in held if part is not vars(cached) and not _is_bookkeeping(part)]


def _is_bookkeeping(part: Any) -> bool:
    """A bounded cache shows its entries one by one. Its dict only leads to the links between them."""
    cls = type(next(iter(part.values()), None)) if type(part) is dict else part
    return type(cls) is type and cls.__module__ == "functools"


@RULES.exactly(types.GeneratorType)
def _generator(walk: Walker, generator: Any) -> Parts:
    frame = generator.gi_frame
    if frame is None:
        return Parts("generator", FIELDS, {})
    if generator.gi_running or origins.of_module(frame.f_globals.get("__name__")) is not None:
        raise TypeError("what is left of this generator can't be read without using it up")
    summary, local = summarize(generator.gi_code), frame.f_locals
    walk.facts.learn(summary)
    # The iterators of its open loops have no name. They are on the frame's stack, which later moved into the generator.
    held = (part for holder in (generator, frame) for part in gc.get_referents(holder))
    loops = [part for part in held if hasattr(type(part), "__next__")]
    fields = {"<code>": summary.digest, "<position>": frame.f_lasti, "<locals>": dict(local), "<loops>": loops}
    code, scope = generator.gi_code, scopes.of_module(walk, frame.f_globals)
    return Parts(
        "generator",
        FIELDS,
        {**fields, **variables.global_fields(walk, code, scope), **imports.fields(walk, code, scope)},
    )


@RULES.exactly(itertools.count)
def _count(walk: Walker, counter: Any) -> Parts:
    return Parts("count", FIELDS, {"<next>": repr(counter)})  # Python 3.14 no longer pickles it


@RULES.subclasses_of(
    "concurrent.futures.thread.ThreadPoolExecutor", "concurrent.futures.process.ProcessPoolExecutor",
    "multiprocessing.pool.Pool", "multiprocess.pool.Pool",
)  # fmt: skip
def _pool(walk: Walker, pool: Any) -> Parts:
    setup = {name: getattr(pool, name, None) for name in ("__class__", "_initializer", "_initargs")}
    parts = Parts("pool", FIELDS, setup)
    parts.leave_out("*", "a pool's workers don't change results")
    return parts
