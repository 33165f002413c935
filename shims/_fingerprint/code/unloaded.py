"""Which parts count of a module of the user's that hasn't been imported yet.

Such a module has no live values, only source. All that its import would run counts. A plain top-level function counts
only if it is reached:

    LIMIT = default_limit()
    def default_limit(): ...
    def clean(text): ...
    def report(): ...

If the importing code calls `clean`, then the first line, `default_limit` and `clean` count. An edit of `report` is
free. Wherever a function may be reached without being named, the whole module counts.
"""

from __future__ import annotations

import ast
from importlib.machinery import ModuleSpec, SourcelessFileLoader
from types import CodeType
from typing import Collection, NamedTuple, Union

from ..bytecode.analysis import flow_of
from ..bytecode.flow import UNREAD, CallAccess, Use
from ..bytecode.instructions import nested_codes, parameters
from ..bytecode.shapes import shape
from ..bytecode.summaries import summarize
from . import source

_FunctionNode = Union[ast.FunctionDef, ast.AsyncFunctionDef]

# Code that mentions one of these may reach any function of its module without naming it.
_REACHES_BY_STRING = frozenset(
    {"__globals__", "__import__", "eval", "exec", "f_globals", "globals", "import_module", "locals", "modules", "vars"}
)


class Piece(NamedTuple):
    """A part of a module that counts."""

    prefix: str  # for the labels of its fields: "clean." for a function, and "" for the top level or the whole module
    digest: str
    code: CodeType


class ParsedModule:
    """A module's source, split into the functions that may be left out and the top level, which is all the rest."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._functions: dict[str, _FunctionNode] = {}
        if isinstance(spec.loader, SourcelessFileLoader):  # only a .pyc was shipped, so all of it counts
            code = spec.loader.get_code(spec.loader.name)
            assert code is not None
            self._whole = self._top_level = code
            return

        tree = source.parse(spec)
        self._whole = source.compile_statements(tree.body)
        self._functions = _separable_functions(tree)
        statements = tree.body if ast.get_docstring(tree) is None else tree.body[1:]
        rest = [statement for statement in statements if statement not in self._functions.values()]
        self._top_level = source.compile_statements(rest)

    def reached(self, uses: Collection[Use] | None) -> list[Piece]:
        """The pieces that count, given the uses of the module. None means that it may have any use."""
        pieces = None if uses is None else self._named_pieces(uses)
        if pieces is None:
            return [Piece("", summarize(self._whole).digest, self._whole)]
        return pieces

    def _named_pieces(self, uses: Collection[Use]) -> list[Piece] | None:
        """The top level, and the functions that it or the uses lead to. None if the whole module must count."""
        definitions: dict[str, CodeType] = {}  # the compiled `def` of each function that is reached
        inspectable: set[str] = set()  # the functions that have some use other than a call
        todo = [*uses, *_uses_of_module(self._top_level)]
        while todo:
            use = todo.pop()
            name = use.first
            if name is None and use.end is UNREAD:
                continue
            if not isinstance(name, str) or name in ("__doc__", "__dict__"):
                return None
            if name not in self._functions:
                continue
            if not isinstance(use.after().first, CallAccess):
                inspectable.add(name)
            if name not in definitions:
                definitions[name] = source.compile_statements([self._functions[name]])
                todo += _uses_of_module(definitions[name])

        if "__getattr__" in self._functions or any(map(_reaches_by_string, [self._top_level, *definitions.values()])):
            return None
        pieces = [Piece("", summarize(self._top_level).digest, self._top_level)]
        for name in sorted(definitions):
            definition = definitions[name]
            if name in inspectable:
                digest = summarize(definition).digest  # with its docstring, annotations and names
            else:
                digest = _digest_of_called(self._functions[name], definition)
            pieces.append(Piece(f"{name}.", digest, definition))
        return pieces


def _separable_functions(tree: ast.Module) -> dict[str, _FunctionNode]:
    """The top-level functions that count only if reached: the `def` has no effect, and nothing else sets the name."""
    statements_by_name = source.statements_by_global(tree)
    functions: dict[str, _FunctionNode] = {}
    for statement in tree.body:
        if not isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
            continue
        if _has_no_effect(statement) and len(statements_by_name[statement.name]) == 1:
            functions[statement.name] = statement
    return functions


def _has_no_effect(function: _FunctionNode) -> bool:
    """Whether the `def` has no decorator to hand the function to, and no default to compute."""
    return not function.decorator_list and all(isinstance(default, ast.Constant) for default in _defaults(function))


def _defaults(function: _FunctionNode) -> list[ast.expr]:
    return [*function.args.defaults, *filter(None, function.args.kw_defaults)]


def _digest_of_called(function: _FunctionNode, definition: CodeType) -> str:
    """What counts of a function that is only called: its shape, the names of its parameters, and its defaults."""
    # The definition may also hold the code of annotations.
    code = next(inner for inner in nested_codes(definition) if inner.co_name == function.name)
    defaults = [ast.dump(default) for default in _defaults(function)]
    is_required_keyword = [default is None for default in function.args.kw_defaults]
    return repr((shape(code), parameters(code), defaults, is_required_keyword))


def _uses_of_module(code: CodeType) -> list[Use]:
    """The code's uses of its globals, written as uses of its module: ``clean()`` becomes ``module.clean()``."""
    return [use.through(name) for name, uses in flow_of(code).globals.items() for use in uses]


def _reaches_by_string(code: CodeType) -> bool:
    summary = summarize(code)
    names = {*summary.accessed, *(dotted[0] for dotted in summary.globals)}
    return not names.isdisjoint(_REACHES_BY_STRING)
