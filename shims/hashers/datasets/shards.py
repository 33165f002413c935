"""Computing one shard of a `map`, in the driver or in a worker, and storing its record as soon as it is done."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import os
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple

from ..._base import ledger
from ..._base.guard import Around, Guard
from . import hasher

if TYPE_CHECKING:
    from ..._inputs.job import Job

ORDER = "<shims>"  # the keyword in fn_kwargs under which an `Order` travels
is_inner: contextvars.ContextVar[int | None] = contextvars.ContextVar("is_inner", default=None)  # a dataset's id
# What the builder of `from_generator` is to call its folder.
folder_name: contextvars.ContextVar[str | None] = contextvars.ContextVar("folder_name", default=None)
_GUARD = Guard("Dataset.map")


class Order(NamedTuple):
    job: Job
    function: Any
    workers: int
    files: dict[int, list[str]]  # the names of the shards' files, for each count that datasets may choose


def counted(job: Job, function: Any) -> Any:
    return functools.partial(_call_async if inspect.iscoroutinefunction(function) else _call, job, function)


def _call(job: Job, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = function(*args, **kwargs)
    if job.calls < 2:
        with _GUARD:
            job.called()
    return result


async def _call_async(job: Job, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = await function(*args, **kwargs)
    if job.calls < 2:
        with _GUARD:
            job.called()
    return result


def install(cls: Any) -> None:
    method = vars(cls)["_map_single"]
    if type(cls._map_single) is not _MapSingle:
        new = _MapSingle(cls._map_single)
        ledger.set_attribute(cls, "_map_single", staticmethod(new) if isinstance(method, staticmethod) else new)


def _installed() -> Any:
    from datasets import Dataset

    install(Dataset)
    return Dataset._map_single


class _MapSingle:
    """An object, since a function would be pickled by its name, and a spawned worker would get datasets' own."""

    def __init__(self, original: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original = original

    def __reduce__(self) -> tuple[Any, ...]:
        return _installed, ()

    def __get__(self, dataset: Any, cls: Any = None) -> Any:
        return self if dataset is None else functools.partial(self, dataset)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        keywords = dict(kwargs.get("fn_kwargs") or {})
        order = keywords.pop(ORDER, None)
        if order is None:
            return self._original(*args, **kwargs)
        kwargs["fn_kwargs"] = keywords
        if kwargs.get("cache_only"):  # before 2.10, the driver asks so for each shard
            return self._original(*args, **kwargs)
        if inspect.isgeneratorfunction(self._original):
            return self._stream(order, args, kwargs)
        with Around(_GUARD, lambda: _recorded(order, kwargs)):
            return self._original(*args, **kwargs)

    def _stream(self, order: Order, args: Any, kwargs: Any) -> Iterator[Any]:
        finished = []
        with Around(_GUARD, lambda: _recorded(order, kwargs)):
            for progress in self._original(*args, **kwargs):
                _, is_done, _ = progress
                if is_done:  # the driver goes on as soon as it has this, so the record must be stored first
                    finished.append(progress)
                else:
                    yield progress
        yield from finished


@contextlib.contextmanager
def _recorded(order: Order, arguments: dict[str, Any]) -> Iterator[None]:
    from ..._inputs import listeners, record

    job, path = order.job, arguments["cache_file_name"]
    job.begin(hasher.call({"function": order.function, "fn_kwargs": arguments["fn_kwargs"]}, "function"))
    token = is_inner.set(None)
    try:
        with job.watching():
            yield
    finally:
        is_inner.reset(token)
    file = os.path.basename(path)
    names = next((names for names in order.files.values() if file in names), None)
    with listeners.unwatched():
        # There is no file if the function returns nothing, and no call if an old datasets loads the file from here.
        if names and job.calls and os.path.exists(path):
            found = job.end()
            found.result, found.file, found.size = job.name, file, os.path.getsize(path)
            found.workers, found.rank, found.shards = order.workers, names.index(file), len(names)
            record.write(os.path.dirname(os.path.abspath(path)), job.key, found)
