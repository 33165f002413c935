"""SessionOptions can't be pickled, and not all that was set on them can be read back."""

from __future__ import annotations

import functools
import os
from typing import Any

import onnxruntime

import shims
from shims import kit

Options: Any = onnxruntime.SessionOptions

_SETTINGS = [name for name, member in vars(Options).items() if isinstance(member, property) and member.fset]
_REPEATABLE = ("add_session_config_entry", "add_free_dimension_override_by_", "register_custom_ops_library")

_calls: kit.Records[tuple[Any, ...]] = kit.Records()  # by SessionOptions: (method, arguments) or a refusal


def snapshot(options: Any) -> tuple[dict[str, Any], tuple[Any, ...]]:
    calls = _calls.get(options)
    if calls is None:
        raise kit.Unrecorded("its SessionOptions")
    values = {name: getattr(options, name) for name in _SETTINGS}
    return {name: getattr(value, "name", value) for name, value in values.items()}, tuple(map(kit.require, calls))


@shims.recipe(Options, unless_getstate=True)
def _reduce_options(options: Any) -> Any:
    return rebuild_options, (type(options), *snapshot(options)), kit.state(options)


def rebuild_options(cls: type, settings: dict[str, Any], calls: tuple[Any, ...]) -> Any:
    options = kit.construct(cls, Options)
    for name, value in settings.items():
        default = getattr(options, name)
        setattr(options, name, getattr(type(default), value) if hasattr(default, "name") else value)
    for method, arguments in calls:
        getattr(Options, method)(options, *(os.fspath(a) if isinstance(a, shims.File) else a for a in arguments))
    return options


def copy_record(source: Any, target: Any) -> None:
    if (known := _calls.get(source)) is not None:
        _calls.set(target, known)


def unrepeatable(name: str) -> shims.ShimsError:
    return shims.ShimsError(f"what {name}() did can't be read or repeated. Create the session where it is used.")


def install() -> None:
    for name, member in list(vars(Options).items()):
        if name == "__init__" or (callable(member) and not name.startswith(("_", "get_", "has_"))):
            kit.after(Options, name, functools.partial(_note_call, name))


def _note_call(name: str, _: object, options: Any, /, *args: Any, **kwargs: Any) -> None:
    call: Any = (name, args) if name.startswith(_REPEATABLE) and not kwargs else unrepeatable(name)
    if name == "register_custom_ops_library" and args:
        library = kit.remember(args[0], live=True)
        call = (name, (library,)) if isinstance(library, shims.File) else library
    if name == "__init__":
        _calls.set(options, ())
    elif (calls := _calls.get(options)) is not None:
        _calls.set(options, (*calls, call))
