"""What the main script or notebook does by itself, as opposed to in the code that is being fingerprinted.

It may configure what would otherwise pass for working state: ``steps._MODEL = mine``, ``steps.get_model("large")``.
"""

from __future__ import annotations

import ast
import sys
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

from . import syntax
from .origins import is_module, namespace_of, of_module
from .syntax import Write

_TOP = "<module>"


class Actions(NamedTuple):
    settings: frozenset[Write]
    calls: frozenset[tuple[str, str]]  # those with arguments, by first and last name: `a.b.c(1)` is ("a", "c")


def namespace() -> dict[str, Any]:
    return namespace_of(sys.modules.get("__main__"))


def actions(reached: set[str]) -> Actions:
    """Of its top level and of the functions that this calls, other than those named in ``reached``."""
    path, history = namespace().get("__file__"), namespace().get("_ih")  # IPython's cells, as plain Python
    texts = tuple(history) if type(history) is list else (_read(path),) if isinstance(path, str) else ()
    return _actions(texts, frozenset(_scopes(texts).keys() & reached))


def calls(name: str, reached: set[str]) -> bool:
    """Whether it may give arguments to a function or method of the user's with this name. `json.load` is not one."""
    return any(last == name and _may_be_users(namespace().get(first)) for first, last in actions(reached).calls)


def _may_be_users(value: Any) -> bool:
    if value is None:  # a local, or not assigned yet
        return True
    if is_module(value):
        return of_module(namespace_of(value).get("__name__")) is None
    # A function or class, or a wrapper of one, has its module's name; any other object's is its class's.
    is_definition = type(value) is FunctionType or issubclass(type(value), type)
    module = value.__module__ if is_definition else namespace_of(value).get("__module__", type(value).__module__)
    return of_module(module) is None


@lru_cache(maxsize=None)
def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


@lru_cache(maxsize=16)
def _actions(texts: tuple[Any, ...], reached: frozenset[str]) -> Actions:
    scopes = _scopes(texts)
    settings: set[Write] = set()
    calls: set[tuple[str, str]] = set()
    running = [_TOP, "main"]  # which is often handed to a command-line library, rather than called
    for name in running:
        for node in scopes.get(name, ()) if name not in reached else ():
            settings.update(write for write in syntax.settings_of(node) if write[1])
            if isinstance(node, ast.Call):
                callee = syntax.callee(node)
                calls.update([(_first_name(node.func), callee)] if node.args or node.keywords else ())
                running += [callee] if isinstance(node.func, ast.Name) and callee not in running else []
    return Actions(frozenset(settings), frozenset(calls))


def _first_name(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


@lru_cache(maxsize=2)
def _scopes(texts: tuple[Any, ...]) -> dict[str, list[ast.AST]]:
    """The nodes that run at the top level, and in each function that is defined there."""
    scopes: dict[str, list[ast.AST]] = {_TOP: [node for text in texts for node in _parse(text)]}
    for node in list(scopes[_TOP]):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            scopes.setdefault(node.name, []).extend(n for statement in node.body for n in syntax.run_at_once(statement))
    return scopes


@lru_cache(maxsize=4096)
def _parse(text: str | bytes) -> list[ast.AST]:
    try:
        return list(syntax.run_at_once(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):  # a cell that never ran, say
        return []
