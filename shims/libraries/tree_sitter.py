"""tree-sitter: a Language is a bare pointer into a compiled grammar, so neither it nor a Parser can be pickled."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType
from typing import Any

import tree_sitter

import shims
from shims import kit

kit.expect(tree_sitter.Parser, "included_ranges", "language")
# By the grammar's address, which is never reused, as Python never unloads an extension module.
_grammars: dict[int, tuple[str, str, str]] = {}
_make_language = tree_sitter.Language.__init__


def _grammar(language: Any) -> tuple[str, str, str]:
    """The extension module and function that return this grammar, and the checksum of that module."""
    address = hash(language)
    if address not in _grammars:
        module, function = _find(address)
        if _was_replaced(address):
            raise shims.ShimsError(f"{module.__file__} was replaced after it was imported. Restart Python.")
        _grammars[address] = module.__name__, function, shims.File(module.__file__).checksum
    return _grammars[address]


def _find(address: int) -> tuple[Any, str]:
    for name, module in list(sys.modules.items()):
        if name.startswith("tree_sitter_") and str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES)):
            for function, value in vars(module).items():
                if function.startswith("language") and type(value) is BuiltinFunctionType:
                    probe = tree_sitter.Language.__new__(tree_sitter.Language)
                    with contextlib.suppress(TypeError, ValueError):  # it is some other function
                        _make_language(probe, value())
                        if hash(probe) == address:
                            return module, function
    raise shims.ShimsError(
        "its grammar is not from the `language` function of a tree_sitter_* package, so it can't be found again.\n"
        "Install the grammar as such a package, or create the Language inside the function."
    )


def _was_replaced(address: int) -> bool:
    """Whether the file that is mapped there is gone. Only Linux tells."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        spans = (line.split()[0].split(b"-") for line in maps if line.endswith(b" (deleted)\n"))
        return any(int(start, 16) <= address < int(end, 16) for start, end in spans)
    return False


@shims.recipe(tree_sitter.Language)
def _reduce_language(language: Any) -> Any:
    return _language, _grammar(language)


def _language(module: str, function: str, checksum: str) -> Any:
    language = tree_sitter.Language(getattr(importlib.import_module(module), function)())
    if _grammar(language)[2] != checksum:
        raise shims.ShimsError(f"{module} is another build of the grammar than was pickled. Install the same one here.")
    return language


@shims.recipe(tree_sitter.Parser)
def _reduce_parser(parser: Any) -> Any:
    ranges = [(tuple(r.start_point), tuple(r.end_point), r.start_byte, r.end_byte) for r in parser.included_ranges]
    settings = {name: getattr(parser, name, None) for name in ("language", "logger", "timeout_micros")}
    return _parser, (ranges, {name: value for name, value in settings.items() if value not in (None, 0)})


def _parser(ranges: list[Any], settings: dict[str, Any]) -> Any:
    parser = tree_sitter.Parser(included_ranges=[tree_sitter.Range(*each) for each in ranges])
    for name, value in settings.items():
        setattr(parser, name, value)
    return parser


def sample() -> Any:
    return tree_sitter.Parser()


def install() -> None:
    @functools.wraps(_make_language)
    def __init__(language: Any, *args: Any, **kwargs: Any) -> None:
        _make_language(language, *args, **kwargs)
        kit.attempt(lambda: _grammar(language))  # now, before the grammar can be rebuilt

    tree_sitter.Language.__init__ = __init__
