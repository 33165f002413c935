"""The source of one of the user's imported modules: which statements set each global, and what its functions write."""

from __future__ import annotations

import ast
import contextlib
import os
import struct
import sys
from functools import cached_property
from importlib.machinery import ModuleSpec
from types import CodeType
from typing import Any, Iterator

from . import syntax
from .bytecode import Summary, summarize
from .origins import MAIN
from .syntax import Writer


class Source:
    def __init__(self, text: bytes, stale: str | None = None) -> None:
        self.stale = stale  # set if the file was edited after the module was imported
        self._tree = ast.parse(text)
        self._body = [statement for statement in self._tree.body if not syntax.is_main_guard(statement)]
        self._first_set: dict[str, Summary] = {}

    @cached_property
    def summary(self) -> Summary:
        return _summarize(self._body)

    def first_set(self, name: str) -> Summary:
        """The top-level statements that set or fill a global, directly or by calling a function that does."""
        if name not in self._first_set:
            setters = {w.name for w in self._all_writers() if any(root == name for root, _ in w.writes)}
            calls = {id(s) for s in self._body if setters and not setters.isdisjoint(syntax.called_at_once(s))}
            wanted = calls.union(map(id, self._statements.get(name, ())))
            self._first_set[name] = _summarize([statement for statement in self._body if id(statement) in wanted])
        return self._first_set[name]

    def defines(self, code: CodeType) -> bool:
        """Whether this source compiles to that code, among others."""
        return summarize(code).digest in self._digests

    @cached_property
    def _digests(self) -> set[str]:
        codes = [compile(self._tree, "<source>", "exec", dont_inherit=True)]
        for code in codes:
            codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
        return {summarize(code).digest for code in codes}

    def writer(self, code: CodeType) -> Writer | None:
        """What the function with this code writes."""
        found = self._writers.get(code.co_name, ())
        return min(found, key=lambda writer: abs(writer.line - code.co_firstlineno), default=None)

    @cached_property
    def setters(self) -> list[Writer]:
        return [writer for writer in self._all_writers() if writer.settings]

    @cached_property
    def loaders(self) -> list[Writer]:
        return [writer for writer in self._all_writers() if writer.loads]

    @cached_property
    def rebound(self) -> set[str]:
        """The globals that some function assigns."""
        return {root for writer in self._all_writers() for root, steps in writer.writes if not steps}

    @cached_property
    def volatile(self) -> dict[str, set[Any]]:
        """The globals and classes that take something from a clock or a random source, and in which fields."""
        return syntax.volatile_names(self._body)

    @cached_property
    def literals(self) -> dict[str, Any]:
        """The globals that the module sets once, to a literal, and never changes."""
        found = {}
        for name, statement in self._set_once():
            if isinstance(statement, (ast.Assign, ast.AnnAssign)) and syntax.assigned_names(statement) == [name]:
                with contextlib.suppress(ValueError, TypeError):
                    found[name] = ast.literal_eval(statement.value)  # type: ignore[arg-type]
        return found

    @cached_property
    def functions(self) -> set[str]:
        """The globals that the module sets once, to an undecorated function, and never changes."""
        return {name for name, s in self._set_once() if isinstance(s, ast.FunctionDef) and not s.decorator_list}

    def _set_once(self) -> Iterator[tuple[str, ast.stmt]]:
        written = {root for writer in self._all_writers() for root, _ in writer.writes}
        return ((name, found[0]) for name, found in self._statements.items() if len(found) == 1 and name not in written)

    def _all_writers(self) -> Iterator[Writer]:
        return (writer for writers in self._writers.values() for writer in writers)

    @cached_property
    def _writers(self) -> dict[str, list[Writer]]:
        found: dict[str, list[Writer]] = {}
        for writer in syntax.writers(self._body):
            found.setdefault(writer.name, []).append(writer)
        return found

    @cached_property
    def _statements(self) -> dict[str, list[ast.stmt]]:
        found: dict[str, list[ast.stmt]] = {}
        for statement in self._body:
            for name in syntax.set_at_once(statement):
                found.setdefault(name, []).append(statement)
        return found


def _summarize(body: list[ast.stmt]) -> Summary:
    return summarize(compile(ast.Module(body, []), "<source>", "exec", dont_inherit=True))


_sources: dict[str, tuple[ModuleSpec, Source | None]] = {}


def is_imported(namespace: dict[str, Any]) -> bool:
    """Whether these are the globals of a module that was imported from a source file. `__main__` is not."""
    spec = namespace.get("__spec__")
    return namespace.get("__name__") not in MAIN and str(getattr(spec, "origin", "")).endswith(".py")


def of_imported(namespace: dict[str, Any]) -> Source | None:
    return of_namespace(namespace) if is_imported(namespace) else None


def of_namespace(namespace: dict[str, Any]) -> Source | None:
    """Read once for each import or reload, since a later edit doesn't change the loaded module."""
    spec = namespace["__spec__"]
    known = _sources.get(spec.name)
    if known is None or known[0] is not spec:
        known = _sources[spec.name] = (spec, of_file(spec, _edited_since_import(spec)))
    return known[1]


def of_file(spec: ModuleSpec, stale: str | None = None) -> Source | None:
    try:
        get_data = getattr(spec.loader, "get_data", None)  # reads from zip files too
        if get_data is not None:
            return Source(get_data(spec.origin), stale)
        with open(str(spec.origin), "rb") as file:
            return Source(file.read(), stale)
    except (OSError, SyntaxError, ValueError):
        return None


def _edited_since_import(spec: ModuleSpec) -> str | None:
    """The stamp in the module's .pyc, if the file no longer has it. Old code's results must not get new code's key."""
    if sys.dont_write_bytecode or spec.cached is None or type(spec.loader).__name__ != "SourceFileLoader":
        return None
    try:
        with open(spec.cached, "rb") as file:
            header = file.read(16)
        status = os.stat(str(spec.origin))
    except OSError:
        return None
    current = struct.pack("<II", int(status.st_mtime) & 0xFFFFFFFF, status.st_size & 0xFFFFFFFF)
    return header.hex() if header[4:8] == bytes(4) and header[8:] != current else None
