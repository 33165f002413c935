"""Pickling a function by value: its code, its closure, and its attributes.

pickle stores a function as its name, so it fails on a lambda. dill and cloudpickle store the code, but only inside a
pickle of their own, where the function gets its own copy of all that it holds:

    weights = {"a": 1}
    connection.create_function("weight", 1, lambda key: weights[key])
    pickle.dumps((weights, connection))     # the copy's lambda must see the copy's `weights`

So `reduce` takes a function apart, and leaves the parts to whichever pickler is running. What becomes of the function's
globals is up to the caller: see `callbacks`, and `_workers.senders`.

Stored pickles name `new_function`, `set_fields`, `new_cell` and `fill_cell`.
"""

from __future__ import annotations

import contextlib
import copy
import dis
import functools
import marshal
import sys
import weakref
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType
from typing import Any, Callable, Tuple

from .._base.definitions import ABSENT, is_module
from .._base.errors import ShimsError

Reduced = Tuple[Any, ...]  # what `__reduce__` returns
Prepare = Callable[[object], object]  # gives what is to be pickled in the place of a value that a function holds

_FIELDS = ("__name__", "__qualname__", "__module__", "__doc__")
_READS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL")


def reduce(
    function: FunctionType, namespace: object, prepare: Prepare, *extras: object, prepare_default: Prepare | None = None
) -> Reduced:
    """What ``__reduce__`` returns for a function, whose copy has as its globals the dict that ``namespace`` loads as.

    The ``extras`` are loaded once the function exists, so they may hold it. They are only there for their side effects.
    """
    prepare_default = prepare_default or prepare
    cells = tuple(Cell.of(cell, prepare) for cell in function.__closure__ or ())
    fields = {name: getattr(function, name) for name in _FIELDS}
    fields["__dict__"] = {name: prepare(value) for name, value in vars(function).items()}
    if function.__defaults__:
        fields["__defaults__"] = tuple(map(prepare_default, function.__defaults__))
    if function.__kwdefaults__:
        fields["__kwdefaults__"] = {name: prepare_default(value) for name, value in function.__kwdefaults__.items()}
    with contextlib.suppress(NameError):  # from Python 3.14 on, they are only worked out now
        fields["__annotations__"] = {name: prepare(value) for name, value in function.__annotations__.items()}
    arguments = (MAGIC_NUMBER, marshal.dumps(function.__code__), namespace, cells)
    return new_function, arguments, (fields, _submodules(function), extras), None, None, set_fields


def new_function(magic_number: bytes, code: bytes, namespace: dict[str, Any], cells: tuple[Any, ...]) -> FunctionType:
    if magic_number != MAGIC_NUMBER:
        raise ShimsError("this pickle holds a function of another version of Python. Load it with that version.")
    namespace.setdefault("__builtins__", __builtins__)
    return FunctionType(marshal.loads(code), namespace, None, None, cells)


def set_fields(function: FunctionType, state: tuple[dict[str, Any], list[str], object]) -> None:
    fields, submodules, _extras = state
    for name in submodules:
        if name not in sys.modules:
            with contextlib.suppress(ImportError):  # the function may never get to use it
                __import__(name)
    for name, value in fields.items():
        setattr(function, name, value)


class Result:
    """Loads as the result of ``function(*args)``."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._reduced = (function, args)

    def __reduce__(self) -> Reduced:
        return self._reduced


class Cell:
    """Stands for a closure's variable in a pickle or a deep copy, neither of which takes a real cell.

    A cell has one such object for as long as a pickler remembers that. So functions that share a ``nonlocal`` variable
    share it in the copy too.
    """

    _live: weakref.WeakValueDictionary[tuple[int, Prepare], Cell] = weakref.WeakValueDictionary()

    def __init__(self, cell: CellType, prepare: Prepare) -> None:
        self._cell = cell
        self._prepare = prepare

    @classmethod
    def of(cls, cell: CellType, prepare: Prepare) -> Cell:
        return cls._live.setdefault((id(cell), prepare), cls(cell, prepare))

    def __reduce__(self) -> Reduced:
        value = content(self._cell)
        if value is ABSENT:
            return new_cell, ()
        return new_cell, (), (self._prepare(value),), None, None, fill_cell

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deep_copy(self, memo)


def new_cell() -> CellType:
    return CellType()


def fill_cell(cell: CellType, state: tuple[object]) -> None:
    (cell.cell_contents,) = state


def content(cell: CellType) -> Any:
    """The value of a closure's variable, or `ABSENT` if it has none yet."""
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def deep_copy(obj: Any, memo: dict[int, Any]) -> Any:
    """`copy.deepcopy` for an object whose ``__reduce__`` names a function to set the state, which `copy` can't take."""
    rebuild, arguments, *rest = obj.__reduce__()
    arguments = copy.deepcopy(arguments, memo)
    if id(obj) not in memo:  # it is there already if the arguments lead back to it
        memo[id(obj)] = rebuild(*arguments)
        if rest:
            state, _, _, set_state = rest
            set_state(memo[id(obj)], copy.deepcopy(state, memo))
    return memo[id(obj)]


def globals_of(function: FunctionType) -> dict[str, Any]:
    """The globals that a function's code names, with the code inside it."""
    namespace = function.__globals__
    return {name: namespace[name] for name in global_names(function) if name in namespace}


def global_names(function: FunctionType) -> tuple[str, ...]:
    return _names(function.__code__)[0]


@functools.lru_cache(1024)
def _names(code: CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The names of the globals in some code, and all names in it, which include those of attributes."""
    of_globals = [each.argval for each in dis.get_instructions(code) if each.opname in _READS_GLOBAL]
    all_names = set(code.co_names)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            inner_globals, inner_names = _names(constant)
            of_globals += inner_globals
            all_names |= inner_names
    return tuple(dict.fromkeys(of_globals)), frozenset(all_names)


def _submodules(function: FunctionType) -> list[str]:
    """The loaded submodules that a function may reach through a package, as it does in ``xml.dom.minidom.parse``."""
    held = [*globals_of(function).values(), *map(content, function.__closure__ or ())]
    to_search = [getattr(value, "__name__", "") for value in held if is_module(value)]
    attributes = sorted(_names(function.__code__)[1])
    found: list[str] = []
    while to_search:
        package = to_search.pop()
        inside = [name for name in (f"{package}.{attribute}" for attribute in attributes) if name in sys.modules]
        found += inside
        to_search += inside
    return found
