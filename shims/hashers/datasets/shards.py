"""Watching one shard of a ``map``, in the driver or in a worker, and storing its record as soon as it is done.

``Dataset.map`` cuts its input into shards, one for each worker, and calls ``Dataset._map_single`` for each shard. That
method calls the user's function on the rows and writes the shard's Arrow file. With ``num_proc`` it runs in another
process, where the *driver*, the process that called ``map``, can't see which files are read.

So we wrap ``_map_single`` too. The driver puts an `Order` into ``fn_kwargs``, which datasets pickles to each worker.
The wrapper takes the order out again, watches the shard, and writes a record beside the shard's file. The driver reads
those records afterwards. If one worker crashes, the next run can reuse the shards that the others have finished.

`Order` and `_installed` are pickled to workers by name, and must stay at the top level.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple

from ..._base import ledger
from ..._base.guard import Around, Guard
from . import context, roots
from .pieces import bars, writers

if TYPE_CHECKING:
    from ..._inputs.record import Record
    from .calls import Calls
    from .library_types import Arguments, Dataset, DatasetClass
    from .pieces.keeping import Keeping

Function = Callable[..., Any]

ORDER_KEYWORD = "<shims>"  # the dict key in `fn_kwargs` under which an `Order` travels

_GUARD = Guard("Dataset.map")


class Order(NamedTuple):
    """What the driver tells the process that computes a shard."""

    calls: Calls
    function: Function  # the user's, without the wrapper of `Calls`
    workers: int
    shard_files: dict[int, list[str]]  # the names of the shards' files, for each shard count that datasets may choose
    keeping: Keeping | None  # None if no pieces are kept


def install(cls: DatasetClass) -> None:
    """Wrap ``_map_single``, unless that is done. It is a static method in newer releases, and a plain one in older."""
    is_static = isinstance(vars(cls)["_map_single"], staticmethod)
    if type(cls._map_single) is not _MapSingle:
        wrapper = _MapSingle(cls._map_single)
        ledger.set_attribute(cls, "_map_single", staticmethod(wrapper) if is_static else wrapper)
        if keeps_pieces(cls):
            writers.install()
            bars.install()


def keeps_pieces(cls: DatasetClass) -> bool:
    """Whether ``_map_single`` tells of its progress, as it does from datasets 2.10 on. `pieces` needs that form."""
    return inspect.isgeneratorfunction(inspect.unwrap(cls._map_single))


def _installed() -> object:
    """Unpickle a `_MapSingle`, by installing the wrapper in this process."""
    from datasets import Dataset

    install(Dataset)
    return Dataset._map_single


class _MapSingle:
    """The wrapper around ``Dataset._map_single``.

    A function would be pickled by its name, and a spawned worker, in which shims may not be active, would find
    datasets' own method under that name. An object can choose how it is pickled.

    No guard is around these methods, so any work of ours in them belongs inside `Around`.
    """

    def __init__(self, original: Function) -> None:
        functools.update_wrapper(self, original)
        self._original = original

    def __reduce__(self) -> tuple[Function, tuple[()]]:
        return _installed, ()

    def __get__(self, dataset: Dataset, cls: DatasetClass = None) -> Function:
        """Bind to a dataset as a function would, for the releases in which ``_map_single`` is a plain method."""
        if dataset is None:
            return self
        return functools.partial(self, dataset)

    def __call__(self, /, *args: object, **kwargs: Any) -> Any:
        users_keywords = dict(kwargs.get("fn_kwargs") or {})
        order: Order | None = users_keywords.pop(ORDER_KEYWORD, None)
        if order is None:  # this `map` is not a step that is being computed
            return self._original(*args, **kwargs)
        kwargs["fn_kwargs"] = users_keywords
        if kwargs.get("cache_only"):  # before datasets 2.10, the driver asks so whether each shard is cached
            return self._original(*args, **kwargs)
        if inspect.isgeneratorfunction(self._original):
            return self._stream(order, args, kwargs)
        with Around(_GUARD, lambda: _watching_shard(order, kwargs)):
            return self._original(*args, **kwargs)

    def _stream(self, order: Order, args: tuple[object, ...], kwargs: Arguments) -> Iterator[object]:
        """Run a ``_map_single`` that yields its progress as ``(rank, is_done, row count or finished shard)``."""
        held_back = []
        with contextlib.ExitStack() as stack:
            run = None
            if order.keeping is not None:
                from .pieces.resuming import ShardRun

                run = ShardRun(self._original, order.calls, order.keeping, kwargs)
                stack.callback(run.close)
            stack.enter_context(Around(_GUARD, lambda: _watching_shard(order, kwargs, run.finished if run else None)))
            for progress in run.progress() if run else self._original(*args, **kwargs):
                _, is_done, _ = progress
                if is_done:  # the driver goes on as soon as it has the shard, so the record must be stored first
                    held_back.append(progress)
                else:
                    yield progress
        yield from held_back


@contextlib.contextmanager
def _watching_shard(
    order: Order, arguments: Arguments, on_record: Callable[[Record], None] | None = None
) -> Iterator[None]:
    """Watch the block in which ``_map_single`` runs with these arguments, and then store the shard's record."""
    from ..._inputs import listeners

    path = arguments["cache_file_name"]
    job = order.calls.job
    job.begin(roots.of_call({"function": order.function, "fn_kwargs": arguments["fn_kwargs"]}, "function"))
    order.calls.report_to(None)
    # A `map` that the user's function calls is a step of its own, even on the dataset that is being filtered.
    token = context.filtered_dataset_id.set(None)
    try:
        with job.watching():
            yield
    finally:
        context.filtered_dataset_id.reset(token)
    with listeners.unwatched():
        _store_record(order, path, on_record)


def _store_record(order: Order, path: str, on_record: Callable[[Record], None] | None) -> None:
    """Store the record of the shard that has just been written to ``path``."""
    from ..._inputs import record

    job = order.calls.job
    file = os.path.basename(path)
    all_files = _files_of_same_result(order, file)
    # There is no call if an old datasets loads the file in `_map_single`, and no file if the function returns nothing.
    if not (all_files and job.calls and os.path.exists(path)):
        return
    shard = job.end()
    if on_record is not None:
        on_record(shard)
    shard.result = job.name
    shard.file = file
    shard.size = os.path.getsize(path)
    shard.workers = order.workers
    shard.rank = all_files.index(file)
    shard.shards = len(all_files)
    if job.is_driver and shard.shards == 1:
        order.calls.only_record = shard
    else:
        record.write(os.path.dirname(os.path.abspath(path)), job.key, shard)


def _files_of_same_result(order: Order, file: str) -> list[str]:
    """The files of all shards, for the shard count that datasets has chosen. Empty if ``file`` wasn't foreseen."""
    for files in order.shard_files.values():
        if file in files:
            return files
    return []
