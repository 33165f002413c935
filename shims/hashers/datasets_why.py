"""For each `map` and `filter`: say whether it hit the cache and, if not, what changed since that call last ran."""

from __future__ import annotations

import collections
import contextvars
import functools
import inspect
import os
import sys
from dataclasses import dataclass
from typing import Any, Callable

import datasets

from .._errors import ShimsError
from .._explain import records
from .._explain.diff import diff
from .._explain.explanation import Explanation, of_walk
from .._explain.render import at_most, printable
from .._fingerprint.graph import root_name
from . import datasets as hook

_REASONS = 10


@dataclass
class _Seen:
    """What the hook found during one call."""

    explanation: Explanation | None = None
    error: ShimsError | None = None


_current: contextvars.ContextVar[_Seen | None] = contextvars.ContextVar("current", default=None)
_calls: collections.Counter[tuple[str, ...]] = collections.Counter()


def install() -> None:
    hook.observers.append(_observe)
    for name in ("map", "filter"):
        setattr(datasets.Dataset, name, _wrap(getattr(datasets.Dataset, name)))


def _observe(outcome: Any) -> None:
    seen = _current.get()
    if seen is not None and isinstance(outcome, ShimsError):
        seen.error = outcome
    elif seen is not None and seen.explanation is None:
        seen.explanation = of_walk(*outcome, hide_keys=True)


def _wrap(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if _current.get() is not None:  # filter calls map
            return method(dataset, *args, **kwargs)
        seen, before = _Seen(), _files_beside(dataset, kwargs.get("cache_file_name"))
        token = _current.set(seen)
        try:
            result = method(dataset, *args, **kwargs)
        finally:
            _current.reset(token)
        arguments = inspect.signature(method).bind(dataset, *args, **kwargs).arguments
        _report(method.__name__, dataset, result, arguments, seen, before)
        return result

    return wrapper


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def _files(dataset: Any) -> list[str]:
    return [os.path.abspath(file["filename"]) for file in dataset.cache_files]


def _files_beside(dataset: Any, named: str | None) -> dict[str, Any]:
    folders = {os.path.dirname(path) for path in _files(dataset)[:1] + ([os.path.abspath(named)] if named else [])}
    paths = [os.path.join(folder, name) for folder in filter(os.path.isdir, folders) for name in os.listdir(folder)]
    return {path: _stamp(path) for path in paths}


def _report(
    verb: str, dataset: Any, result: Any, arguments: dict[str, Any], seen: _Seen, before: dict[str, Any]
) -> None:
    function = arguments.get("function")
    name = root_name(function.func if isinstance(function, functools.partial) else function) if function else ""
    last = None
    if seen.explanation is not None:
        last = records.swap(_call_id(verb, name, dataset), records.Record(dataset._fingerprint, seen.explanation))
    made = [path for path in _files(result) if path not in _files(dataset)]
    is_hit = bool(made) and all(before.get(path) == _stamp(path) for path in made)
    reasons = [] if is_hit else _obstacle(dataset, arguments, seen, bool(made)) or _changes(dataset, seen, last)
    split = f" on {dataset.split}" if dataset.split else ""
    lines = [f"shims: {verb}({name}){split}: {'hit' if is_hit else 'miss'}"]
    lines += [f"  {reason}" for reason in at_most(reasons, _REASONS)]
    print("\n".join(map(printable, lines)), file=sys.stderr, flush=True)


def _call_id(verb: str, name: str, dataset: Any) -> tuple[object, ...]:
    """What makes it "that call" in another run. Not its line, which edits move."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    call = (verb, name, str(dataset.split))
    if script is None:  # a notebook, where a cell is run again in the same process
        return (os.getcwd(), *call, *dataset.column_names)
    _calls[call] += 1
    return (os.path.abspath(script), os.environ.get("RANK"), *call, _calls[call])


def _obstacle(dataset: Any, arguments: dict[str, Any], seen: _Seen, wrote: bool) -> list[str]:
    """What makes the call miss whatever its key is."""
    if not dataset.cache_files and not arguments.get("cache_file_name"):
        return ["the dataset is in memory, and so is never cached: use save_to_disk and load_from_disk"]
    if not datasets.is_caching_enabled():
        return ["caching is disabled"]
    if arguments.get("load_from_cache_file") is False:
        return ["load_from_cache_file=False"]
    if arguments.get("keep_in_memory"):
        return ["keep_in_memory=True, so the result is never stored"]
    if seen.error is not None:
        return str(seen.error).split("\n")
    return [] if wrote else ["the function returned no rows to store"]


def _changes(dataset: Any, seen: _Seen, last: records.Record | None) -> list[str]:
    if seen.explanation is None:
        return ["nothing is stored under the key that the call was given"]
    if last is None:
        return ["there is no record of an earlier run of this call"]
    changes = ["the input dataset changed"] if last.source != dataset._fingerprint else []
    changes += map(str, diff(last.explanation, seen.explanation))
    return changes or ["nothing changed, but its cache file is gone"]
