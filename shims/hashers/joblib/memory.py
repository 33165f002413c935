"""The wrappers around joblib's ``MemorizedFunc``, the function that ``Memory.cache`` returns.

joblib keeps each result in the folder ``<store>/<func_id>/<args_id>/``. Its methods handle one call like this::

    call_id = (self.func_id, self._get_args_id(*args, **kwargs))
    if self._is_in_cache_and_valid(call_id):      # calls `clear` if the function's text has changed
        try:
            return self._load_item(call_id)       # or `_get_memorized_result`, for `call_and_shelve`
        except Exception:
            ...                                   # warns, and goes on to compute
    return self._call(call_id, args, kwargs)      # runs the function, and stores the result in `_after_call`

We wrap each of these methods. Our ``args_id`` is a key of the function's code and values as well as its arguments. It
carries a `calls.MemoryCall`, which checks the record beside a stored result, and writes the record for a new one.

`calls` needs all of `_inputs`, and so is only imported at the first call.
"""

from __future__ import annotations

import contextlib
import contextvars
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, Awaitable, Callable, NoReturn, Tuple

from ..._base import forks, guard, replacements, switches
from ..._base.errors import ShimsError
from ..._base.replacements import Original, by_itself, wrap
from ..._declare.views import identity
from . import folders

if TYPE_CHECKING:
    from .calls import MemorizedFunc, MemoryCall

CallId = Tuple[str, str]  # joblib's (func_id, args_id)

# joblib's warning of a name collision is to point at the user's line. The frames up to there are
# `_check_previous_func_code`, `_is_valid`, its guard, `_cached_call`, `__call__` and the user's.
_USERS_STACKLEVEL = 6

# True inside `check_call_in_cache`, which asks whether a result is there, with no call to follow.
_only_asks = contextvars.ContextVar("only_asks", default=False)
# True while joblib checks whether the text of a function has changed, if the function's results get records.
_is_checking_text = contextvars.ContextVar("is_checking_text", default=False)


class ArgumentsId(str):
    """Our ``args_id``. joblib hands this string from method to method, so it can carry the state of the call along."""

    call: MemoryCall | None = None


def declare(joblib_memory: ModuleType) -> None:
    """Say how a cached function is fingerprinted, for when other code calls it. This applies under any switch."""
    identity(joblib_memory.MemorizedFunc)(_identity)


def _identity(memorized: MemorizedFunc) -> dict[str, object]:
    """The folder of the store and the verbosity are left out, since they change no result."""
    return {"func": memorized.func, "ignore": memorized.ignore, "mmap_mode": memorized.mmap_mode}


def install(joblib_memory: ModuleType) -> None:
    cls = joblib_memory.MemorizedFunc
    wrap(cls, "__init__", _initialize)
    wrap(cls, "_get_args_id", _arguments_id, alone=_random_arguments_id)
    wrap(cls, "check_call_in_cache", _check_call_in_cache)
    wrap(cls, "_is_in_cache_and_valid", _is_valid, alone=lambda *args, **kwargs: False)
    wrap(cls, "_get_memorized_result", _shelve)
    wrap(cls, "clear", _clear)
    wrap(cls, "_load_item", _load, alone=_refuse_to_load)
    wrap(cls, "_after_call", _store, alone=_store_under_random_id)
    wrap(cls, "_call", _compute)
    async_cls = joblib_memory.AsyncMemorizedFunc
    replacements.put(async_cls, "_call", _make_async_compute(async_cls._call))


def _call_of(call_id: CallId) -> MemoryCall | None:
    """The state that a call's id carries. None for an id that `_arguments_id` didn't make, as after a fault."""
    return getattr(call_id[1], "call", None)


def _initialize(original: Original, memorized: MemorizedFunc, /, *args: object, **kwargs: object) -> None:
    """Wraps ``__init__``, which sets ``func_id``. A result is only safe in another project if it has a record."""
    original(memorized, *args, **kwargs)
    is_local = isinstance(memorized.store_backend, sys.modules["joblib._store_backends"].FileSystemStoreBackend)
    if is_local and switches.is_on("SHIMS_OBSERVE", default=True):
        folders.relocate(memorized)


# Making the key


def _arguments_id(original: Original, memorized: MemorizedFunc, /, *args: object, **kwargs: object) -> str:
    """Replaces ``_get_args_id``, which hashes the arguments alone."""
    with forks.must_wait:
        from .calls import MemoryCall

    faults_before = guard.faults
    call = MemoryCall(memorized, args, kwargs, only_asks=_only_asks.get())
    if guard.faults != faults_before:  # some argument may be missing from the key
        raise guard.Spoiled
    arguments_id = ArgumentsId(call.key)
    arguments_id.call = call
    return arguments_id


def _random_arguments_id(original: Original, /, *args: object, **kwargs: object) -> str:
    """After a fault, give an id that no stored result has, so that the call computes."""
    original(*args, **kwargs)  # so that joblib reports arguments that don't fit the function
    return os.urandom(16).hex()


# Looking a result up


def _check_call_in_cache(original: Original, /, *args: object, **kwargs: object) -> object:
    token = _only_asks.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _only_asks.reset(token)


def _is_valid(original: Original, memorized: MemorizedFunc, call_id: CallId) -> bool:
    """Wraps ``_is_in_cache_and_valid``. A result that joblib accepts must also have a record that is still valid."""
    call = _call_of(call_id)
    if call is None:
        return bool(original(memorized, call_id))
    # joblib's method rejects every result if the function's text has changed. We run that check first, which stores the
    # new text, so that the results that `_clear` keeps can still hit.
    token = _is_checking_text.set(bool(call.folder))
    try:
        memorized._check_previous_func_code(stacklevel=_USERS_STACKLEVEL)
    finally:
        _is_checking_text.reset(token)
    return call.is_hit(is_stored=original(memorized, call_id))


def _clear(original: Original, memorized: MemorizedFunc, /, *args: object, **kwargs: object) -> object:
    """Wraps ``clear``, by which joblib drops all results of a function whose text has changed.

    A result with a record is keyed by its own code, and may belong to another function of the same name. So only the
    results without a record are dropped. When the user calls ``clear``, all results are dropped.
    """
    if not _is_checking_text.get():
        if folders.script_of(memorized):  # a run without shims stores its results in joblib's own folder
            own_id = sys.modules["joblib.memory"]._build_func_identifier(memorized.func)
            memorized.store_backend.clear_path([own_id])
        return original(memorized, *args, **kwargs)
    from ..._inputs import record

    store = memorized.store_backend
    for entry in os.scandir(os.path.join(store.location, memorized.func_id)):
        if entry.is_dir() and not record.has_any(entry.path):
            store.clear_item((memorized.func_id, entry.name))
    text, _, first_line = memorized.func_code_info
    return memorized._write_func_code(text, first_line)


# Loading a result


def _shelve(original: Original, memorized: MemorizedFunc, call_id: CallId, *args: object, **kwargs: object) -> object:
    """Wraps ``_get_memorized_result``, whose result keeps the id. An `ArgumentsId` would keep the arguments alive."""
    return original(memorized, tuple(map(str, call_id)), *args, **kwargs)


def _load(original: Original, memorized: MemorizedFunc, call_id: CallId, *args: object, **kwargs: object) -> object:
    """Wraps ``_load_item``. If loading raises an error, joblib computes the result."""
    output = original(memorized, call_id, *args, **kwargs)
    call = _call_of(call_id)
    if call is not None and call.was_replaced():
        raise ShimsError("another process replaced this result while it was being loaded")
    return output


def _refuse_to_load(*args: object, **kwargs: object) -> NoReturn:
    """After a fault, make joblib compute."""
    raise ShimsError("shims failed to check this result")


# Computing and storing a result


def _compute(
    original: Original, memorized: MemorizedFunc, call_id: CallId, args: object, kwargs: object, shelving: bool = False
) -> object:
    """Wraps ``_call``, to watch what the function reads and does."""
    call = _call_of(call_id)
    if call is None:
        return original(memorized, call_id, args, kwargs, shelving)
    with call.computing():
        return original(memorized, call_id, args, kwargs, shelving)
    return _stored_result(memorized, call_id, shelving)  # `computing` has swallowed an error


def _make_async_compute(original: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
    """Make the counterpart of `_compute` for async functions.

    The guard of `wrap` would end when the coroutine is created, before it runs. So the coroutine has its own guard.
    """

    async def compute(
        memorized: MemorizedFunc, call_id: CallId, args: object, kwargs: object, shelving: bool = False
    ) -> object:
        call: MemoryCall | None = getattr(call_id[1], "call", None)  # not `_call_of`, as no guard is around this line
        with guard.Around(guard.Guard("joblib.Memory"), call.computing if call else contextlib.nullcontext):
            return await original(memorized, call_id, args, kwargs, shelving)
        return _stored_result(memorized, call_id, shelving)  # `computing` has swallowed an error

    return compute


def _stored_result(memorized: MemorizedFunc, call_id: CallId, shelving: bool) -> tuple[object, dict[str, Any]]:
    """The stored result and empty metadata, as ``_call`` returns them, for a call that failed as a file is gone."""
    if shelving:
        return memorized._get_memorized_result(call_id), {}
    return memorized._load_item(call_id), {}


def _store(original: Original, memorized: MemorizedFunc, call_id: CallId, *args: object, **kwargs: object) -> object:
    """Wraps ``_after_call``, which writes the result over any earlier one in the same folder."""
    call = _call_of(call_id)
    if call is None:
        return original(memorized, call_id, *args, **kwargs)
    with call.storing():
        return original(memorized, call_id, *args, **kwargs)


def _store_under_random_id(
    original: Original, memorized: MemorizedFunc, call_id: CallId, *args: object, **kwargs: object
) -> object:
    """After a fault, store the result in a new folder, where no earlier record can be taken for this result's."""
    func_id = call_id[0]
    return by_itself(original, memorized, (func_id, os.urandom(16).hex()), *args, **kwargs)
