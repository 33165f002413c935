"""Reading and compiling the source of the user's modules, without running it.

Source counts in two places where no live value can. `unloaded` reads a module that hasn't been imported. And for a
global that can't be read, such as a client, `variables` counts the top-level statements that made it:

    client = Client(URL)          # sets `client`
    client.headers["a"] = "b"     # sets `client` up
    client.connect()              # sets `client` up
    other = wrap(client)          # only sets `other`
"""

from __future__ import annotations

import ast
import contextlib
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import CodeType, FrameType
from typing import Any, Iterator, NamedTuple

from ..._base import file_times, import_hook
from ..._base.definitions import MAIN

# Parsing and compiling


def parse(spec: ModuleSpec) -> ast.Module:
    """A module's syntax tree, without the block under ``if __name__ == "__main__"``, which an import doesn't run."""
    loader: Any = spec.loader
    if hasattr(loader, "get_data"):  # this reads from zip files too
        text = loader.get_data(spec.origin)
    else:
        with open(str(spec.origin), "rb") as file:
            text = file.read()
    with _without_warnings():
        tree = ast.parse(text)
    return ast.Module([statement for statement in tree.body if not _is_main_guard(statement)], [])


def compile_statements(statements: list[ast.stmt]) -> CodeType:
    """Compile statements as the top level of a module."""
    with _without_warnings():
        return compile(ast.Module(statements, []), "<source>", "exec", dont_inherit=True)


def compile_file(path: str) -> CodeType:
    with open(path, "rb") as file, _without_warnings():
        return compile(file.read(), path, "exec", dont_inherit=True)


@contextlib.contextmanager
def _without_warnings() -> Iterator[None]:
    """The real import gives the source's warnings. They must not come twice, or become errors here."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _is_main_guard(statement: ast.stmt) -> bool:
    if not isinstance(statement, ast.If) or statement.orelse:
        return False
    test = statement.test
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    return getattr(test.left, "id", None) == "__name__" and getattr(test.comparators[0], "value", None) == "__main__"


# The statements that set a global


def statements_by_global(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    """For each global, the top-level statements that set it or set it up."""
    statements: dict[str, list[ast.stmt]] = {}
    for statement in tree.body:
        for name in set(_names_set(statement)):
            statements.setdefault(name, []).append(statement)
    return statements


def _names_set(node: ast.AST) -> Iterator[str]:
    """The variables that a statement defines, imports, assigns or sets up, at any depth but inside a definition."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
        return
    if isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]

    target = _changed_expression(node)
    while isinstance(target, (ast.Attribute, ast.Subscript)):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id

    for child in ast.iter_child_nodes(node):
        yield from _names_set(child)


def _changed_expression(node: ast.AST) -> ast.AST | None:
    """The node itself if it is assigned to, like ``a.b[0]`` in ``a.b[0] = 1``. For a statement ``a.b()``, ``a.b``."""
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return node
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        return node.value.func
    return None


class ModuleSource:
    """The source of a loaded module."""

    def __init__(self, tree: ast.Module) -> None:
        self._statements = statements_by_global(tree)
        self._codes: dict[str, CodeType] = {}

    def code_that_sets(self, name: str) -> CodeType:
        """The statements that set a global or set it up, compiled by themselves."""
        if name not in self._codes:
            self._codes[name] = compile_statements(self._statements.get(name, []))
        return self._codes[name]


class _CachedSource(NamedTuple):
    spec: ModuleSpec  # a module that is imported anew has another spec, and is then read anew
    source: ModuleSource | None


_cached_sources: dict[str, _CachedSource] = {}  # by the module's name


def is_imported(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that was imported from a source file. `__main__` is not."""
    spec = namespace.get("__spec__")
    return namespace.get("__name__") not in MAIN and str(getattr(spec, "origin", "")).endswith(".py")


def of_loaded(namespace: dict[str, Any]) -> ModuleSource | None:
    """The source of the module with these globals. None if it can't be read, or may have changed since the import."""
    spec = namespace["__spec__"]
    cached = _cached_sources.get(spec.name)
    if cached is None or cached.spec is not spec:
        cached = _cached_sources[spec.name] = _CachedSource(spec, None)
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            tree = parse(spec)
            if _is_unchanged_since_import(spec):
                cached = _cached_sources[spec.name] = _CachedSource(spec, ModuleSource(tree))
    return cached.source


def _is_unchanged_since_import(spec: ModuleSpec) -> bool:
    arrival = import_hook.arrival(spec)
    changed = file_times.changed_at(os.stat(str(spec.origin)))
    if arrival is None:  # the import hook didn't see this import, so its time is unknown
        return changed < import_hook.STARTED
    return changed == arrival.changed


# The script


def running_script() -> CodeType | None:
    """The top-level code of the script that this thread is running. A notebook has none: any cell may have run."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") in MAIN and frame.f_code.co_name == "<module>":
            return frame.f_code if "__file__" in frame.f_globals else None
        frame = frame.f_back
    return None
