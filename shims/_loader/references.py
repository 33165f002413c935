"""Telling whether anything still holds an object, or a part of it, so that `reuse` may hand the object out again.

Native types take no weak references, and a weak reference would only tell us once the object was gone. So this module
counts references. An object's *parts* are the objects that it refers to, other than plain data and code. A part is
*owned* if all references to it come from the object or from other owned parts, and *shared* otherwise.

Say that a task has dropped ``lexicon``, but has kept ``words = lexicon.handle.words``::

    object     references, less ours    of those, from owned parts
    lexicon    0                        0                             owned
    handle     1                        1                             owned
    words      2                        1                             shared

**Every local variable is a reference too.** While `shared_parts` counts, neither that function nor its callers may have
the object or a part of it in a variable. That is why the code here and in `reuse` passes ids around.
"""

from __future__ import annotations

import gc
import sys
from collections import Counter
from types import FunctionType, ModuleType
from typing import Any, Dict, List

from .._files.file import File

ById = Dict[int, Any]  # arbitrary objects, each under its id
CollectionCounts = List[int]  # a moment in time, as the number of garbage collections so far in each generation

_DATA = frozenset({type(None), bool, int, float, complex, str, bytes, File})
_CODE = (type, ModuleType, FunctionType)
_HAS_MIDDLE_GENERATION = sys.version_info < (3, 14)
_MAX_SEARCHED_LENGTH = 1000  # longer containers are data, not handles
_REFERENCES_WHILE_COUNTING = 2  # one in the dict `parts`, and the argument of `getrefcount`


def has_exact_counts() -> bool:
    """Whether `sys.getrefcount` can be trusted.

    A free-threaded build defers some references, and another interpreter may count none.
    """
    import sysconfig

    return sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")


def shared_parts(root_id: int, kept: ById) -> ById | None:
    """The shared parts of the object ``kept[root_id]``, or None if something holds the object itself.

    The search doesn't go below a shared part. The references in ``kept`` are the caller's and don't count; the caller
    must have no others.
    """
    parts = {root_id: kept[root_id]}
    references_from_owned: Counter[int] = Counter()

    def is_owned(part_id: int) -> bool:
        count = sys.getrefcount(parts[part_id]) - _REFERENCES_WHILE_COUNTING
        if part_id in kept:
            count -= 1
        return count <= references_from_owned[part_id]

    # The root is taken to be owned, and is checked last, when the references from its own parts have been counted.
    owned = {root_id}
    to_search = [root_id]
    while to_search:
        child_ids = _add_children(parts, to_search.pop())
        references_from_owned.update(child_ids)
        newly_owned = [child_id for child_id in set(child_ids) - owned if is_owned(child_id)]
        owned.update(newly_owned)
        to_search += newly_owned
    if not is_owned(root_id):
        return None
    return {part_id: part for part_id, part in parts.items() if part_id not in owned}


def _add_children(parts: ById, parent_id: int) -> list[int]:
    """Add to ``parts`` the parts that one of them refers to, and return an id for each such reference.

    This is a function of its own so that its variables are gone when the counting starts.
    """
    parent = parts[parent_id]
    attributes = vars(parent) if type(parent).__dictoffset__ else None
    referents = [] if _is_long(parent) else gc.get_referents(parent)
    if id(attributes) not in map(id, referents):  # SWIG's types don't show their `__dict__` to the garbage collector
        referents.append(attributes)
    children = [child for child in referents if type(child) not in _DATA and not issubclass(type(child), _CODE)]
    parts.update({id(child): child for child in children})
    return list(map(id, children))


def _is_long(part: Any) -> bool:
    return type(part) in (dict, list, tuple, set, frozenset) and len(part) > _MAX_SEARCHED_LENGTH


def collection_counts() -> CollectionCounts:
    return [generation["collections"] for generation in gc.get_stats()]


def may_have_live_results(obj: object, since: CollectionCounts) -> bool:
    """Whether results that a native object has made ``since`` may still be alive, and point into its memory.

    fugashi's nodes are such results: the tagger's next call overwrites them, yet they hold no reference to the tagger.
    Their only tie to it is a callback that the library copies from the object into each result. So for an object that
    holds a callback, this looks for live objects of the library's other types.
    """
    cls = type(obj)
    callbacks = [referent for referent in gc.get_referents(obj) if callable(referent) and referent is not cls]
    if not callbacks:
        return False
    suspect_types = set(map(type, _possible_results(callbacks, since)))
    library_modules = {base.__module__ for base in cls.__mro__[1:-1]} or {cls.__module__}
    # Other objects of the same class hold the callback too. So do the tuples that it made, which are plain data.
    harmless = (*cls.__mro__[:-1], tuple)
    return any(kind.__module__ in library_modules and not issubclass(kind, harmless) for kind in suspect_types)


def _possible_results(callbacks: list[object], since: CollectionCounts) -> list[object]:
    """Live objects that include all those that were made ``since`` and hold one of the callbacks.

    New objects start in generation 0, and each collection moves them up by one. Searching the oldest generation is
    slow, so that is done only if an object can have reached it.
    """
    young = gc.get_objects(0)
    if collection_counts() == since:
        return young
    young += gc.get_objects(1)
    only_youngest_was_collected = collection_counts()[1:] == since[1:]
    if only_youngest_was_collected and _HAS_MIDDLE_GENERATION:
        return young
    return gc.get_referrers(*callbacks)
