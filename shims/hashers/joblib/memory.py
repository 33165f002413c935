"""The methods of `MemorizedFunc` that we take over. What they need is imported when one is first called."""

from __future__ import annotations

import contextlib
import contextvars
import os
from typing import Any

from ..._base import forks, guard, replacements
from ..._base.errors import ShimsError
from ..._base.replacements import by_itself, wrap
from ..._declare.views import identity

_is_asking = contextvars.ContextVar("is_asking", default=False)  # whether a result is there, with no call to follow
_is_checking = contextvars.ContextVar("is_checking", default=False)  # whether the function's source has changed


class ArgumentsId(str):
    """The name of a result's folder. joblib hands it from method to method, so it carries our part along."""

    call: Any = None


def declare(home: Any) -> None:
    identity(home.MemorizedFunc)(_identity)


def install(home: Any) -> None:
    cls = home.MemorizedFunc
    wrap(cls, "_get_args_id", _arguments_id, alone=_unused_id)
    wrap(cls, "check_call_in_cache", _ask)
    wrap(cls, "_is_in_cache_and_valid", _is_valid, alone=lambda *args, **kwargs: False)
    wrap(cls, "_get_memorized_result", _shelve)
    wrap(cls, "clear", _clear)
    wrap(cls, "_load_item", _load, alone=_refuse_to_load)
    wrap(cls, "_after_call", _store, alone=_store_apart)
    wrap(cls, "_call", _compute)
    replacements.put(home.AsyncMemorizedFunc, "_call", _computing_later(home.AsyncMemorizedFunc._call))


def _identity(memorized: Any) -> dict[str, Any]:
    """Where its results lie, and what it prints, change none of them."""
    return {"func": memorized.func, "ignore": memorized.ignore, "mmap_mode": memorized.mmap_mode}


def _arguments_id(original: Any, memorized: Any, /, *args: Any, **kwargs: Any) -> str:
    with forks.must_wait:
        from .calls import Call

    faults = guard.faults
    call = Call(memorized, args, kwargs, only_asks=_is_asking.get())
    if guard.faults != faults:  # some argument may be missing from the key
        raise guard.Spoiled
    found = ArgumentsId(call.name)
    found.call = call
    return found


def _unused_id(original: Any, /, *args: Any, **kwargs: Any) -> str:
    """So that the call computes. Wrong arguments are joblib's to report."""
    original(*args, **kwargs)
    return os.urandom(16).hex()


def _ask(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = _is_asking.set(True)
    try:
        return original(*args, **kwargs)
    finally:
        _is_asking.reset(token)


def _is_valid(original: Any, memorized: Any, call_id: Any) -> bool:
    call = getattr(call_id[1], "call", None)
    if call is None:
        return bool(original(memorized, call_id))
    token = _is_checking.set(bool(call.folder))
    try:
        memorized._check_previous_func_code(stacklevel=6)
    finally:
        _is_checking.reset(token)
    return bool(call.hits(original(memorized, call_id)))


def _clear(original: Any, memorized: Any, /, *args: Any, **kwargs: Any) -> None:
    """When the source changes, joblib drops all results. Ours hold for their own code, which may be a namesake's."""
    if not _is_checking.get():
        return original(memorized, *args, **kwargs)  # type: ignore[no-any-return]
    from ..._inputs import record

    for entry in os.scandir(os.path.join(memorized.store_backend.location, memorized.func_id)):
        if entry.is_dir() and not record.has_any(entry.path):
            memorized.store_backend.clear_item((memorized.func_id, entry.name))
    code, _, line = memorized.func_code_info
    return memorized._write_func_code(code, line)  # type: ignore[no-any-return]


def _shelve(original: Any, memorized: Any, call_id: Any, *args: Any, **kwargs: Any) -> Any:
    """A shelved result keeps the name, and must not keep the arguments with it."""
    return original(memorized, tuple(map(str, call_id)), *args, **kwargs)


def _load(original: Any, memorized: Any, call_id: Any, *args: Any, **kwargs: Any) -> Any:
    output, call = original(memorized, call_id, *args, **kwargs), getattr(call_id[1], "call", None)
    if call is not None and call.was_replaced():  # joblib then computes it
        raise ShimsError("another process replaced this result while it was being loaded")
    return output


def _refuse_to_load(*args: Any, **kwargs: Any) -> Any:
    raise ShimsError("shims failed to check this result")


def _store(original: Any, memorized: Any, call_id: Any, *args: Any, **kwargs: Any) -> Any:
    call = getattr(call_id[1], "call", None)
    with call.storing() if call is not None else contextlib.nullcontext():
        return original(memorized, call_id, *args, **kwargs)


def _store_apart(original: Any, memorized: Any, call_id: Any, *args: Any, **kwargs: Any) -> Any:
    """Where no earlier record can be taken for that of this result."""
    return by_itself(original, memorized, (call_id[0], os.urandom(16).hex()), *args, **kwargs)


def _compute(original: Any, memorized: Any, call_id: Any, args: Any, kwargs: Any, shelving: bool = False) -> Any:
    call = getattr(call_id[1], "call", None)
    with call.computing() if call is not None else contextlib.nullcontext():
        return original(memorized, call_id, args, kwargs, shelving)
    return _stored(memorized, call_id, shelving)


def _computing_later(original: Any) -> Any:
    async def compute(memorized: Any, call_id: Any, args: Any, kwargs: Any, shelving: bool = False) -> Any:
        call = getattr(call_id[1], "call", None)
        with guard.Around(guard.Guard("joblib.Memory"), call.computing if call else contextlib.nullcontext):
            return await original(memorized, call_id, args, kwargs, shelving)
        return _stored(memorized, call_id, shelving)

    return compute


def _stored(memorized: Any, call_id: Any, shelving: bool) -> Any:
    """For a call that failed because a file is gone."""
    return (memorized._get_memorized_result if shelving else memorized._load_item)(call_id), {}
