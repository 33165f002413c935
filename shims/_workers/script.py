"""What a spawned worker gets by running the driver's script again.

It runs the script under another name, so it skips the *guard*, and has nothing that is defined there:

    WIDTH = 8                       # the worker has this, though not the value that the guard gives it
    def cut(text): ...              # and this
    if __name__ == "__main__":
        WIDTH = 4
        def shout(text): ...        # but not this

A worker can't be asked while its task is being pickled, so the script's source answers. A name that the source doesn't
show, such as one from ``import *``, is taken to be there. Then it travels as it does without shims.
"""

from __future__ import annotations

import ast
import functools
import os
import sys
from typing import Iterator, NamedTuple

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INNER_SCOPES = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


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
    guards = [node for node in tree.body if isinstance(node, ast.If) and _needs_main(node.test)]
    guarded_code = [statement for guard in guards for statement in guard.body]
    other_code = [node for node in tree.body if node not in guards] + [s for guard in guards for s in guard.orelse]
    inside = {name for statement in guarded_code for name in _assigned(statement)}
    outside = {name for statement in other_code for name in _assigned(statement)}
    by_functions = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    return Script(frozenset(inside | (by_functions - outside)), frozenset(inside - outside - by_functions))


def _needs_main(test: ast.expr) -> bool:
    """Whether a condition is ``__name__ == "__main__"``, either way round, alone or in an ``and``."""
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        return any(map(_needs_main, test.values))
    if not isinstance(test, ast.Compare) or list(map(type, test.ops)) != [ast.Eq]:
        return False
    sides = (test.left, test.comparators[0])
    has_name = any(isinstance(side, ast.Name) and side.id == "__name__" for side in sides)
    return has_name and any(isinstance(side, ast.Constant) and side.value == "__main__" for side in sides)


def _assigned(node: ast.AST) -> Iterator[str]:
    """The globals that a statement at the top of a module assigns."""
    if isinstance(node, _SCOPES):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, _INNER_SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)
