"""A run's stamp: a global that an imported module set from the clock, the process id, the rank or system entropy.

It differs in every run, and is there to be logged, so it counts by its statement. Anything doubtful is no stamp.
"""

from __future__ import annotations

import ast
import builtins
import os
import re
import sys
from functools import reduce
from types import FunctionType
from typing import Any

from ..._base import import_hook, origins
from ..._base.definitions import is_module
from ..._declare import entropy
from ..._registry import declared
from ..facts import RANK_VARIABLES
from . import source

_SOURCES = (
    *(f"time.{clock}{unit}" for clock in ("time", "monotonic", "perf_counter", "process_time") for unit in ("", "_ns")),
    *("datetime.datetime.now", "datetime.datetime.utcnow", "datetime.datetime.today", "os.getpid", "os.urandom"),
    *("uuid.uuid1", "uuid.uuid4", "secrets.token_hex", "secrets.token_urlsafe", "tempfile.mkdtemp"),
)
_VARIABLES = ("os.getenv", "os.environ.get")
# These only convert what they are given. The methods are those of numbers, strings and dates.
_CONVERSIONS = (
    *(f"builtins.{name}" for name in ("bool", "float", "int", "max", "min", "round", "str")),
    *("datetime.timedelta", "os.path.join", "pathlib.Path"),
)
_METHODS = ("format", "hex", "isoformat", "replace", "strftime", "timestamp")
_TIME_OF_DAY = re.compile(r"%[MSTXcfs]")


class _Doubt(Exception):
    pass


def is_stamp(namespace: dict[str, Any], name: str, depth: int = 10) -> bool:
    arrival, value = import_hook.arrival(namespace.get("__spec__")), namespace.get(name)
    if arrival is None or not depth or not arrival.still_holds(name, value):
        return False
    kind = declared.generator_kind(type(value))
    text = source.of_running(namespace) if kind or name in arrival.values else None
    if text is None or len(text.statements.get(name, ())) != 1:
        return False
    statement = text.statements[name][0]
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)) or statement.value is None:
        return False
    made = statement.value
    try:
        if kind is None:
            found = all(_has_source(namespace, each, depth) for each in [made, *_later_values(text, name)])
        elif name in arrival.states:
            found = _is_bare(namespace, made) and entropy.twister_is_unseeded(
                kind.get(value)[1], arrival.states[name][1]
            )
        else:
            found = _is_bare(namespace, made) and kind.is_unseeded(value)
    except _Doubt:
        return False
    return found and not text.sets_any_name


def _is_bare(namespace: dict[str, Any], node: ast.AST) -> bool:
    """Whether it calls a library with no arguments, and so with no seed."""
    is_call = isinstance(node, ast.Call) and not node.args and not node.keywords
    return is_call and _is_installed(_resolve(namespace, getattr(node, "func", node)))


def _later_values(text: source.Source, name: str) -> list[ast.AST]:
    """What the module's functions assign to the global. One of them may have run during the import."""
    if name not in text.declared_global:
        return []
    assignments = (node for node in ast.walk(text.tree) if isinstance(node, ast.Assign))
    return [
        node.value
        for node in assignments
        if any(getattr(each, "id", None) == name for target in node.targets for each in ast.walk(target))
    ]


def _has_source(namespace: dict[str, Any], node: ast.AST, depth: int) -> bool:
    """Whether one of the sources goes into an expression. Raises if it calls anything that may read something else."""
    if isinstance(node, ast.Name):
        return is_stamp(namespace, node.id, depth - 1)
    inside = [_has_source(namespace, child, depth) for child in ast.iter_child_nodes(node)]
    if isinstance(node, ast.Subscript) and _resolve(namespace, node.value) is os.environ:
        return any(getattr(each, "value", None) in RANK_VARIABLES for each in ast.walk(node.slice))
    if isinstance(node, ast.Attribute) and any(inside) and node.attr not in _METHODS:
        raise _Doubt  # the year or the date is the same in many runs, and is likely to reach the rows
    if not isinstance(node, ast.Call):
        return any(inside)
    function, first = _resolve(namespace, node.func), getattr(next(iter(node.args), None), "value", None)
    if _is_one_of(function, _SOURCES):
        return True
    if _is_one_of(function, _VARIABLES):
        return first in RANK_VARIABLES
    if _is_one_of(function, ("time.strftime",)) or (inside[0] and getattr(node.func, "attr", None) == "strftime"):
        if not _TIME_OF_DAY.search(str(first)):
            raise _Doubt
        return len(node.args) == 1
    if _is_one_of(function, _CONVERSIONS) or (inside[0] and isinstance(node.func, ast.Attribute)):
        return any(inside)
    raise _Doubt


def _resolve(namespace: dict[str, Any], node: ast.AST) -> Any:
    if isinstance(node, ast.Name):
        return namespace.get(node.id, vars(builtins).get(node.id))
    owner = _resolve(namespace, node.value) if isinstance(node, ast.Attribute) else None
    is_plain = is_module(owner) or issubclass(type(owner), type) or owner is os.environ
    return getattr(owner, node.attr, None) if is_plain and isinstance(node, ast.Attribute) else None


def _is_one_of(function: Any, names: tuple[str, ...]) -> bool:
    paths = (name.split(".") for name in names)
    known = (reduce(getattr, path[1:], sys.modules[path[0]]) for path in paths if path[0] in sys.modules)
    return _is_installed(function) and any(type(each) is type(function) and each == function for each in known)


def _is_installed(function: Any) -> bool:
    return function is not None and (type(function) is not FunctionType or not origins.is_users(function))
