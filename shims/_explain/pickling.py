"""Finding every part of an object that won't pickle.

Pickle stops at the first failure, and doesn't say where in the object it was. So `explain` runs the picklers that are
written in Python, with their output thrown away and their `save` method wrapped. The wrapper keeps the *trail* of
objects from the root down to the one being saved. After a failure it remembers that trail and carries on.
"""

from __future__ import annotations

import contextlib
import pickle
import warnings
from types import FunctionType
from typing import Any, Iterator, NamedTuple

from .._base import hashing
from .._base.errors import ShimsError, cause_of, type_name
from .._base.printing import as_name
from .._fingerprint.graph import FLAT, Node
from .._fingerprint.walk import Walk
from .outline import Problem

PicklerClass = Any  # dill's or pickle's pickler in Python. Their private parts have no types.

_PROTOCOL = 4


class _FailedSave(NamedTuple):
    trail: list[object]  # the root first, and the object that failed last
    error: Exception


class _PlainPickler(pickle._Pickler):
    """Pickle's Python pickler as it is without dill. Importing dill adds rules to its table, and replaces three."""

    stock: PicklerClass = pickle._Pickler
    dispatch = {cls: save for cls, save in stock.dispatch.items() if save.__module__ == "pickle"}
    dispatch.update({dict: stock.save_dict, FunctionType: stock.save_global, type: stock.save_type})


def problems(walk: Walk) -> Iterator[Problem]:
    """A problem for each part that dill can't pickle, and then for each that plain pickle can't."""
    import dill  # late, as importing it changes pickle's tables, and keeps the script's globals alive at exit

    nodes = {id(node.obj): node for node in walk.nodes}
    yield from _problems_of("dill", _failed_saves(walk.obj, nodes, dill.Pickler, recurse=True), nodes)
    yield from _problems_of("pickle", _failed_saves(walk.obj, nodes, _PlainPickler), nodes)


def _failed_saves(root: object, nodes: dict[int, Node], base: PicklerClass, **options: object) -> list[_FailedSave]:
    """Pickle ``root`` into nothing, and return every failure. ``nodes`` has the walk's nodes by their object's id."""
    trail: list[object] = []
    failures: dict[int, _FailedSave] = {}  # by the id of the object that failed

    class Pickler(base):  # type: ignore[misc]
        __module__ = base.__module__  # dill tells its own picklers by this name

        def save(self, obj: object, *args: object, **kwargs: object) -> None:
            if id(obj) in failures:
                return
            if id(obj) in nodes and nodes[id(obj)].parts.style is FLAT:  # many scalars, which always pickle
                return
            trail.append(obj)
            try:
                super().save(obj, *args, **kwargs)
            except Exception as error:
                if isinstance(error, RecursionError) and len(trail) > 1:  # that is reported once, for the root
                    raise
                failures[id(obj)] = _FailedSave(trail.copy(), error)
            finally:
                trail.pop()

    # An exception that comes after the last object is saved only follows from the failures above.
    with contextlib.suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        Pickler(hashing.NOWHERE, _PROTOCOL, **options).dump(root)
    return list(failures.values())


def _problems_of(pickler_name: str, failures: list[_FailedSave], nodes: dict[int, Node]) -> list[Problem]:
    """One problem for each path. Of several failures with the same path, the last is reported."""
    by_path = {}
    for trail, error in failures:
        culprit = trail[-1]
        path = _path_of(trail, nodes)
        by_path[path] = Problem(path, type_name(type(culprit)), [pickler_name], _advice(culprit, error))
    return list(by_path.values())


def _path_of(trail: list[object], nodes: dict[int, Node]) -> str:
    """The walk's path to the last object in the trail that the walk met, and then the attributes that lead on.

    Pickle goes further than the walk does: into an ignored field, for example.
    """
    last_known = len(trail) - 1
    while last_known > 0 and id(trail[last_known]) not in nodes:
        last_known -= 1
    path = nodes[id(trail[last_known])].path()
    for holder, held in zip(trail[last_known:], trail[last_known + 1 :]):
        path += _attribute_segment(holder, held)
    return path


def _attribute_segment(holder: object, held: object) -> str:
    """``".name"`` if ``holder`` is a dict, such as an object's state, that has ``held`` under that name. Else empty."""
    if type(holder) is dict:
        for name, value in holder.items():
            if value is held and type(name) is str:
                return f".{as_name(name)}"
    return ""


def _advice(culprit: Any, error: Exception) -> str:
    """The cause and the fix, on two lines."""
    if isinstance(error, ShimsError):
        message = str(error)
        if message.startswith("cannot pickle"):  # "cannot pickle <type>: <advice>", and a problem shows the type itself
            return message.partition(": ")[2]
        return message
    if isinstance(error, RecursionError):
        return "it is nested too deeply.\nFlatten it, or raise sys.setrecursionlimit."
    if issubclass(type(culprit), (FunctionType, type)) and "<" in culprit.__qualname__:
        return "pickle can't name it, though it reaches workers.\nTo save it, define it at the top of a module."
    return f"{cause_of(error)}\nCreate it inside the function that uses it, or give its type a shims.recipe."
