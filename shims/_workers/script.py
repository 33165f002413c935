"""What a spawned worker gets by running the driver's script again.

It runs the script under another name, so it skips the *guard*, and has nothing that is defined there:

    WIDTH = 8                       # the worker has this, though not the value that the guard gives it
    def cut(text): ...              # and this
    if __name__ == "__main__":
        WIDTH = 4
        def shout(text): ...        # but not this
        main()                      # nor what this assigns with `global`

A worker can't be asked while its task is being pickled, so the script's source answers. A name that the source doesn't
show, such as one from ``import *``, is taken to be there. Then it travels as it does without shims.
"""

from __future__ import annotations

import ast
import functools
import os
import sys
from typing import Iterable, Iterator, NamedTuple

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_INNER_SCOPES = (*_FUNCTIONS, ast.ClassDef, ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)
_OF_A_COMPARISON = (ast.Compare, ast.cmpop, ast.Name, ast.Load, ast.Constant, ast.Tuple, ast.List, ast.Set)


class Script(NamedTuple):
    differing: frozenset[str]  # the names that a worker lacks or has with another value, if the driver has them
    unseen: frozenset[str]  # of those, the ones that no worker can have: nothing outside the guard assigns them


def current() -> Script | None:
    """The script that a spawned worker runs. None means that it runs none, as for a notebook or ``python -c``."""
    main = sys.modules["__main__"]
    module = getattr(getattr(main, "__spec__", None), "name", "")
    path = getattr(main, "__file__", None)
    # multiprocessing doesn't run a package's `__main__.py`, nor IPython's launcher.
    if not path or module.rpartition(".")[2] == "__main__" or os.path.splitext(os.path.basename(path))[0] == "ipython":
        return None
    return _read(path)


@functools.lru_cache(8)
def _read(path: str) -> Script:
    started_in = getattr(sys.modules.get("multiprocessing.process"), "ORIGINAL_DIR", None) or ""
    try:
        with open(os.path.join(started_in, path), "rb") as file:
            tree = ast.parse(file.read())
    except (OSError, SyntaxError, ValueError):  # a frozen program, say
        return Script(frozenset(), frozenset())
    skipped = _skipped(tree)
    inside: set[str] = set()
    outside: set[str] = set()
    by_functions: set[str] = set()  # by those that a worker may call, such as an initializer
    for node in _scope(tree.body):
        if name := _assigned(node):
            (inside if node in skipped else outside).add(name)
    for node in ast.walk(tree):
        if isinstance(node, ast.Global):
            (inside if node in skipped else by_functions).update(node.names)
    return Script(frozenset(inside | (by_functions - outside)), frozenset(inside - outside - by_functions))


def _skipped(tree: ast.Module) -> set[ast.AST]:
    """The code that no worker runs: the guard, and that of functions such as `main` which only such code calls."""
    skipped: set[ast.AST] = set()
    for node in _scope(tree.body):
        if isinstance(node, ast.If) and _in_a_worker(node.test) is not None:
            skipped.update(_scope(node.orelse if _in_a_worker(node.test) else node.body))

    functions = [node for node in _scope(tree.body) if isinstance(node, _FUNCTIONS)]
    uses: dict[str, list[ast.AST]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            uses.setdefault(node.id, []).append(node)
    while True:
        called = {node.func for node in skipped if isinstance(node, ast.Call)}
        found = [node for node in functions if node.name in uses and called.issuperset(uses[node.name])]
        if not found:
            return skipped
        for function in found:
            functions.remove(function)
            skipped.update(_scope(function.body))


def _in_a_worker(test: ast.expr) -> bool | None:
    """What a condition comes to in a worker, if ``__name__`` alone decides that."""
    if isinstance(test, ast.BoolOp):
        deciding = isinstance(test.op, ast.Or)
        return deciding if deciding in map(_in_a_worker, test.values) else None
    nodes = list(ast.walk(test))
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if names != {"__name__"} or not all(isinstance(node, _OF_A_COMPARISON) for node in nodes):
        return None
    return bool(eval(compile(ast.Expression(test), "<guard>", "eval"), {"__name__": "__mp_main__"}))


def _scope(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """These nodes and all inside them, but for what is in a function, a class or a comprehension."""
    for node in statements:
        yield node
        if not isinstance(node, _INNER_SCOPES):
            yield from _scope(ast.iter_child_nodes(node))


def _assigned(node: ast.AST) -> str | None:
    """The variable that a node assigns, if any."""
    if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
        return node.name
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    return None
