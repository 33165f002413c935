"""Whose code caused an event? The same call can be an input or mean nothing, depending on who makes it.

The user's `os.listdir` may reach the rows, but the import system's doesn't. An event doesn't tell its caller, so these
functions look at the stack. They skip our own frames by package, not by number, so they may be called from any depth
within `_inputs`. A call that passes through another package's Python code, even `contextlib`'s, would find that code.
"""

from __future__ import annotations

import pathlib
import sys
from types import CodeType, FrameType

from .._base import origins
from .listeners import unwatched

_OUR_PACKAGES = (__package__, "shims._base")  # whose frames lie between a caller and the handler of its event
_HASHERS = "shims.hashers."  # a step runs inside a frame of one of these modules

# These modules list every folder on sys.path, which doesn't reach the rows.
_MODULE_FINDERS = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
# The standard library's functions through which one environment variable is read or set. Others, such as `copy`, read
# all the variables.
_ONE_VARIABLE = ("get", "getenv", "__contains__", "expandvars", "expanduser", "setdefault", "update", "pop")
# These modules return lines of source, unless the function that was called has "print" in its name.
_SOURCE_READERS = ("traceback", "inspect", "linecache")

# By a module's name and file. datasets alone reads several environment variables for each batch that it writes.
_installed_origins: dict[tuple[str, str], origins.Origin] = {}


def caller() -> FrameType | None:
    """The frame that raised the present audit event, or that called the wrapped function."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") in _OUR_PACKAGES:
        frame = frame.f_back
    return frame


def module_of(frame: FrameType | None) -> str:
    if frame is None:
        return ""
    return str(frame.f_globals.get("__name__"))


def origin_of(frame: FrameType | None) -> origins.Origin | None:
    """The installed package that a frame's code lies in. None for the user's code."""
    module = (module_of(frame), str(frame.f_globals.get("__file__")) if frame else "")
    origin = _installed_origins.get(module)
    if origin is None:
        with unwatched():  # finding an origin reads the package's metadata
            origin = origins.of_module(module[0])
        if origin is not None:
            _installed_origins[module] = origin
    return origin


def is_importing_a_library() -> bool:
    """Whether the event comes from the top-level code of an installed module that the step is importing."""
    frame = caller()
    while frame is not None and not module_of(frame).startswith(_HASHERS):
        if frame.f_code.co_name == "<module>" and origin_of(frame) is not None:
            return True
        frame = frame.f_back
    return False


def is_only_quoting_source(path: str) -> bool:
    """Whether a source file is being read for a warning, a log or a printed traceback, none of which reaches the rows.

    The answer is False when the user's code is given the text, as by `traceback.format_exc` or `inspect.getsource`.
    """
    if not path.endswith(".py"):
        return False
    standard_frames = []  # those of the standard library, from the event outwards
    frame = caller()
    while frame is not None and origin_of(frame) is origins.PYTHON:
        standard_frames.append(frame)
        frame = frame.f_back
    if "linecache" not in map(module_of, standard_frames):
        return False
    called = standard_frames[-1]  # the function that ``frame`` called
    returns_text = module_of(called) in _SOURCE_READERS and "print" not in called.f_code.co_name
    gives_text_to_user = returns_text and frame is not None and origin_of(frame) is None
    return not gives_text_to_user


def is_searching_for_modules(frame: FrameType | None) -> bool:
    return module_of(frame).startswith(_MODULE_FINDERS)


def is_matching_a_pattern(frame: FrameType | None) -> bool:
    """Whether the frame works for `glob.glob`, `Path.glob` or `Path.rglob`, which raise an event for their pattern."""
    if module_of(frame) == "glob":
        return True
    glob_methods: tuple[CodeType, ...] = ()
    if sys.version_info >= (3, 9):  # in Python 3.8, pathlib raises no such event
        glob_methods = (pathlib.Path.glob.__code__, pathlib.Path.rglob.__code__)
    while frame is not None and module_of(frame) == "pathlib":
        if frame.f_code in glob_methods:
            return True
        frame = frame.f_back
    return False


def is_user_naming_a_variable() -> bool:
    """Whether the user's code asked for this one environment variable, perhaps through `os.getenv` or the like."""
    frame = caller()
    while frame is not None and frame.f_code.co_name in _ONE_VARIABLE and origin_of(frame) is origins.PYTHON:
        frame = frame.f_back
    return frame is not None and origin_of(frame) is None
