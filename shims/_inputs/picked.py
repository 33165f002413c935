"""Finding the one item that a memoized call takes from a list of files::

    FILES = ["a.wav", "b.wav", ...]
    @memory.cache
    def load(index):
        return decode(FILES[index])

`held` takes each path that the code can reach for a possible input, so each call would check and record all the files.
Here the bytecode shows that ``load(1)`` reaches only "b.wav": the function does nothing with `FILES` but index it by a
parameter that it never assigns, and no other code or object leads to the list. In any other case all items count.
"""

from __future__ import annotations

import collections
import numbers
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Mapping, NamedTuple

from .._fingerprint.bytecode.instructions import instructions, nested_codes, once_for_each_code, parameters
from .._fingerprint.code.variables import Global
from .._fingerprint.graph import Node
from .._fingerprint.walk import Walk

_READS_VARIABLES_BY_NAME = {"eval", "exec", "globals", "locals", "vars"}


class Picked(NamedTuple):
    texts: list[str]  # the items that the call takes
    unreached: frozenset[Node]  # the collections that it takes them from, and their items


NOTHING = Picked([], frozenset())


def of_call(walk: Walk, function: object, arguments: Mapping[str, object]) -> Picked:
    if type(function) is not FunctionType or walk.facts.sees_frames():
        return NOTHING
    indexed = _indexed_variables(function.__code__)
    if not indexed:
        return NOTHING
    holders = collections.Counter(child for node in walk.nodes for child in node.children)
    function_node = next((node for node in walk.nodes[0].children if node.obj is function), None)
    if function_node is None or holders[function_node] != 1:  # it may call itself with other arguments
        return NOTHING

    texts: list[str] = []
    unreached: set[Node] = set()
    for variable in function_node.children:
        if variable.parent is not function_node or holders[variable] != 1:
            continue
        names = indexed.get(function_node.parts.label(variable.index))
        node = variable.children[0] if type(variable.obj) is Global and variable.children else variable
        items = _items(node.obj, [arguments.get(name) for name in names]) if names and holders[node] == 1 else None
        if items is not None:
            texts += items
            unreached.add(node)
    for node in walk.nodes if unreached else ():  # a parent comes before its children
        if node.parent in unreached and holders[node] == 1:
            unreached.add(node)
    return Picked(texts, frozenset(unreached))


def _items(collection: object, indexes: list[object]) -> list[str] | None:
    """The paths at these indexes. None if some index gives anything else, or could run the user's code."""
    if not isinstance(collection, (list, tuple, dict)) or type(collection) not in (list, tuple, dict):
        return None
    items = []
    for index in indexes:
        is_integer = isinstance(index, numbers.Integral) and type(index).__module__ in ("builtins", "numpy")
        if not is_integer and type(index) is not str:
            return None
        try:
            item = collection[index]  # type: ignore[call-overload]
        except (LookupError, TypeError):
            return None
        if not _is_path(item):
            return None
        items.append(str(item))
    return items


def _is_path(value: object) -> bool:
    return type(value) is str or issubclass(type(value), PurePath)


@once_for_each_code
def _indexed_variables(code: CodeType) -> dict[object, set[str]]:
    """For each outer variable that is only ever indexed by parameters, those parameters; by its label in the graph."""
    listing = instructions(code)
    if not _READS_VARIABLES_BY_NAME.isdisjoint(code.co_names):
        return {}
    changed = {each.value for each in listing if each.kind == "variable" and each.op != "LOAD_FAST"}
    fixed_parameters = set(parameters(code)) - changed - set(code.co_cellvars)

    indexed: dict[object, set[str]] = collections.defaultdict(set)
    used_otherwise = _names_in(nested_codes(code))
    for position, instruction in enumerate(listing):
        is_global = instruction.kind == "name" and instruction.op.endswith("_GLOBAL")
        if not is_global and not (instruction.kind == "variable" and instruction.value in code.co_freevars):
            continue
        index, subscript = (listing[position + 1 : position + 3] + [instruction] * 2)[:2]
        is_indexing = (
            instruction.op in ("LOAD_GLOBAL", "LOAD_DEREF")
            and index.op == "LOAD_FAST"
            and index.value in fixed_parameters
            and subscript.op == "BINARY_SUBSCR"
        )
        if is_indexing:
            indexed[f"<{'globals' if is_global else 'closure'}>.{instruction.value}"].add(index.value)
        else:
            used_otherwise.add(instruction.value)
    return {label: names for label, names in indexed.items() if str(label).partition(".")[2] not in used_otherwise}


def _names_in(codes: list[CodeType]) -> set[str]:
    names: set[str] = set()
    for code in codes:
        names.update(code.co_names, code.co_freevars, _names_in(nested_codes(code)))
    return names
