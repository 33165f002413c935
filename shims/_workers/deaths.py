"""Saying why a worker died. Executors, datasets and DataLoaders notice a death, but say little more than "abruptly".

Their errors keep their class and their text, and get the signal or exit status added, with its likely cause.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from types import ModuleType
from typing import Any, Iterable, Iterator

from .._base import replacements
from .._base.guard import Guard
from .._base.replacements import Original

Process = Any

_CRASH = (
    "Native code has crashed, often a library that doesn't survive a fork. Try the spawn method; "
    "PYTHONFAULTHANDLER=1 shows the line."
)
_CAUSES = {
    "SIGKILL": "The system does that when memory runs out. Use fewer workers, or smaller batches.",
    "SIGBUS": "Shared memory (/dev/shm) or a disk is likely full, or a file was cut short while it was mapped.",
    "SIGSEGV": _CRASH,
    "SIGABRT": _CRASH,
    "SIGFPE": _CRASH,
    "SIGILL": "A library was likely built for another processor.",
    "SIGTERM": "Something has asked it to stop, such as a scheduler at the job's time limit.",
    "SIGXCPU": "It has used up the CPU time that `ulimit -t` allows.",
}
_OTHER_SIGNAL = "Something outside the job has likely sent that."
_EXITED = (
    "It called exit, or failed while it loaded its task, and has then printed why. "
    'Where workers are spawned, a script must start them under `if __name__ == "__main__":`.'
)
_SECONDS_TO_END = 1  # a process has closed its files a moment before its exit status can be had

_GUARD = Guard("explaining a worker's death")


def describe(worker: Process) -> str:
    """How a worker that has ended did so, and the likely cause."""
    import signal

    status = worker.exitcode
    if status >= 0:
        return f"Worker {worker.pid} exited with status {status}. {_EXITED}"
    name = {each.value: each.name for each in signal.Signals}.get(-status, "unknown")
    return f"Worker {worker.pid} was killed by signal {-status} ({name}). {_CAUSES.get(name, _OTHER_SIGNAL)}"


def _explain(error: BaseException, workers: Iterable[Process]) -> None:
    """Add the first of these workers' deaths to an error's message."""
    from multiprocessing.connection import wait

    for worker in workers:
        with contextlib.suppress(ValueError):  # it was closed
            if worker.exitcode is None and wait([worker.sentinel], 0):
                worker.join(_SECONDS_TO_END)
            if worker.exitcode is not None and len(error.args) == 1:
                error.args = (f"{error.args[0]}\n{describe(worker)}",)
                return


def install_for_executors(executors: ModuleType) -> None:
    replacements.wrap(executors.BrokenProcessPool, "__init__", _make_broken_pool_error)


def _make_broken_pool_error(original: Original, error: BaseException, /, *args: object) -> None:
    """The executor's own thread makes this error, before it stops the other workers. In 3.8 it is a plain thread."""
    original(error, *args)
    thread = threading.current_thread()
    if thread.name == "QueueManagerThread":
        workers = vars(thread)["_args"][1]
    else:
        workers = vars(thread).get("processes") if type(thread).__name__ == "_ExecutorManagerThread" else {}
    _explain(error, list(workers.values()))


def install_for_datasets(utilities: ModuleType) -> None:
    """Before 2.10 there is no such function, and `pools` covers it."""
    if hasattr(utilities, "iflatmap_unordered"):
        replacements.wrap(utilities, "iflatmap_unordered", _map_in_pool)


def _map_in_pool(original: Original, pool: Any, /, *args: object, **kwargs: object) -> Iterator[object]:
    workers = list(pool._pool)  # the pool drops one that has died
    return _explaining(original(pool, *args, **kwargs), workers)


def _explaining(results: Iterator[object], workers: list[Process]) -> Iterator[object]:
    try:
        yield from results
    except RuntimeError as error:
        with _GUARD:
            _explain(error, workers)
        raise


def install_for_loaders(loaders: ModuleType) -> None:
    replacements.wrap(loaders._MultiProcessingDataLoaderIter, "_try_get_data", _get_batch)
    replacements.wrap(sys.modules["torch.utils.data._utils.worker"], "_worker_loop", _load_batches)


def _get_batch(original: Original, iterator: Any, /, *args: object, **kwargs: object) -> object:
    try:
        return original(iterator, *args, **kwargs)
    except RuntimeError as error:
        _explain(error, iterator._workers)
        raise


def _load_batches(original: Original, /, *args: Any, **kwargs: object) -> object:
    """A DataLoader's worker only prints the error if a batch won't pickle, and the driver waits for ever."""
    results = args[3]
    results._on_queue_feeder_error = functools.partial(_send_error_instead, results)
    return original(*args, **kwargs)


def _send_error_instead(results: Any, error: Exception, message: tuple[object, object]) -> None:
    batch_number, _batch = message
    wrapper = sys.modules["torch._utils"].ExceptionWrapper(where="while a DataLoader worker sent a batch")
    results.put((batch_number, wrapper))
