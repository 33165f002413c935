"""Finding every part that won't pickle, by pickling into nothing and going on after each failure."""

from __future__ import annotations

import contextlib
import pickle
import warnings
from types import FunctionType
from typing import Any, Iterator

from .._base import hashing
from .._base.errors import ShimsError, cause_of
from .._base.printing import as_name
from .._fingerprint.graph import FLAT, Node
from .._fingerprint.walk import Walk

_FIX = "Create it inside the function that uses it, or give its type a shims.recipe."


def failures(walk: Walk) -> Iterator[tuple[str, str, Any, str]]:
    """(pickler, path, object, advice) for each."""
    import dill  # late, as importing it changes pickle's tables, and keeps the script's globals alive at exit

    nodes = {id(node.obj): node for node in walk.nodes}
    for name, base, options in (("dill", dill.Pickler, {"recurse": True}), ("pickle", _PlainPickler, {})):
        found = {}
        for trail, error in _dry_run(walk.obj, nodes, base, options):
            too_deep = isinstance(error, RecursionError)
            culprit = trail[0] if too_deep else trail[-1]
            found[_path(trail[:1] if too_deep else trail, nodes)] = culprit, _advice(culprit, error)
        yield from ((name, path, *rest) for path, rest in found.items())


class _PlainPickler(pickle._Pickler):
    """Importing dill adds its own rules to the table of pickle's Python pickler, and replaces three."""

    stock: Any = pickle._Pickler
    dispatch = {kind: save for kind, save in stock.dispatch.items() if save.__module__ == "pickle"}
    dispatch.update({dict: stock.save_dict, FunctionType: stock.save_global, type: stock.save_type})


def _dry_run(
    root: Any, nodes: dict[int, Node], base: Any, options: dict[str, Any]
) -> list[tuple[list[Any], Exception]]:
    trail: list[Any] = []
    found: dict[int, tuple[list[Any], Exception]] = {}

    class Pickler(base):  # type: ignore[misc]
        __module__ = base.__module__  # dill tells its own picklers by this name

        def save(self, obj: Any, *args: Any, **kwargs: Any) -> None:
            if id(obj) in found or (id(obj) in nodes and nodes[id(obj)].parts.style is FLAT):
                return
            trail.append(obj)
            try:
                super().save(obj, *args, **kwargs)
            except Exception as error:
                if isinstance(error, RecursionError) and len(trail) > 1:
                    raise
                found[id(obj)] = trail.copy(), error
            finally:
                trail.pop()

    # What fails after the last object is saved follows from the failures above.
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Pickler(hashing.NOWHERE, 4, **options).dump(root)
    return list(found.values())


def _path(trail: list[Any], nodes: dict[int, Node]) -> str:
    """The walk's name for the last object in the trail that it met, then the attributes that lead on from there."""
    known = max(index for index, obj in enumerate(trail) if id(obj) in nodes or not index)
    path = nodes[id(trail[known])].path()
    for holder, held in zip(trail[known:], trail[known + 1 :]):
        if type(holder) is dict:
            path += next(
                (f".{as_name(key)}" for key, value in holder.items() if value is held and type(key) is str), ""
            )
    return path


def _advice(culprit: Any, error: Exception) -> str:
    if isinstance(error, ShimsError):
        return str(error).partition(": ")[2] if str(error).startswith("cannot pickle") else str(error)
    if isinstance(error, RecursionError):
        return "it is nested too deeply.\nFlatten it, or raise sys.setrecursionlimit."
    if issubclass(type(culprit), (FunctionType, type)) and "<" in culprit.__qualname__:
        return "pickle can't name it.\nDefine it at the top of a module, or use dill or cloudpickle, as datasets does."
    return f"{cause_of(error)}\n{_FIX}"
