"""A code object's instructions, in nearly the same form on every version of Python.

Each release of CPython renames, fuses and splits instructions. This module undoes the changes that are only a matter
of spelling, so that the other modules have fewer cases. The tables below say which release brought each one.

Calls, attributes and the shuffling of the stack differ by more than spelling, and `machine` handles each form. So the
lists of two versions are not equal, and neither are the digests that are made from them.
"""

from __future__ import annotations

import dis
from functools import lru_cache, wraps
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType
from typing import Any, Callable, Iterator, Literal, NamedTuple, TypeVar

T = TypeVar("T")

OperandKind = Literal["name", "variable", "constant", "jump", "number"]
Operand = Any  # its type depends on the instruction: see `Instruction.value`

# The interpreter's own bookkeeping, which says nothing about what the code does.
_BOOKKEEPING = {
    "EXTENDED_ARG",
    "NOP",
    "CACHE",  # from 3.11
    "COPY_FREE_VARS",  # from 3.11
    "MAKE_CELL",  # from 3.11
    "RESUME",  # from 3.11
    "PRECALL",  # only 3.11
    "NOT_TAKEN",  # from 3.14
}
# Variants of a plain instruction.
_SYNONYMS = {
    "LOAD_FAST_CHECK": "LOAD_FAST",  # from 3.12
    "LOAD_FAST_BORROW": "LOAD_FAST",  # from 3.14
    "LOAD_SMALL_INT": "LOAD_CONST",  # from 3.14
}
# From 3.13, two neighbours on one line are fused into one instruction, which names two variables.
_FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),  # from 3.14
}
_FUSED_EFFECTS = {"LOAD_FAST": 1, "STORE_FAST": -1}
# In 3.8 these are operands of COMPARE_OP. From 3.9 they have instructions of their own.
_COMPARISONS = {"is": "IS_OP", "is not": "IS_OP", "in": "CONTAINS_OP", "not in": "CONTAINS_OP"}
_OPERAND_KINDS: dict[int, OperandKind] = {
    **dict.fromkeys(dis.hasname, "name"),
    **dict.fromkeys(dis.haslocal + dis.hasfree, "variable"),
    **dict.fromkeys(dis.hasconst, "constant"),
    **dict.fromkeys(dis.hasjrel + dis.hasjabs, "jump"),
}

_CACHED_RESULTS = 50_000
_CACHED_LISTINGS = 64  # a list of instructions is large, and is only needed while its code is first analysed


class Instruction(NamedTuple):
    """One instruction, without its offset or line number."""

    op: str  # such as "LOAD_ATTR"
    kind: OperandKind  # "name" is a global or an attribute; "variable" is a local or a closure variable
    value: Operand  # the name or the constant; for a jump, the index of its target in the list
    number: int | None  # the raw operand, which for most kinds is an index into one of the code's tuples
    effect: int  # how much the stack grows, if the instruction doesn't jump
    is_target: bool  # whether some jump leads here

    @property
    def operand(self) -> Operand:
        """The operand for a digest: a name or a constant itself, since an unrelated edit may shift its index."""
        return self.number if self.kind == "number" else self.value


class _ById:
    """A code object as a dict key that compares by identity, since code objects compare by value, slowly.

    The cache keeps this wrapper, and so the code, alive. No other object can take the code's id meanwhile.
    """

    __slots__ = ("code",)

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ById) and self.code is other.code


def once_for_each_code(function: Callable[[CodeType], T], size: int = _CACHED_RESULTS) -> Callable[[CodeType], T]:
    """Decorator: cache a function's results for the last ``size`` code objects."""

    @lru_cache(maxsize=size)
    def cached(wrapped: _ById) -> T:
        return function(wrapped.code)

    @wraps(function)
    def look_up(code: CodeType) -> T:
        return cached(_ById(code))

    return look_up


def parameters(code: CodeType) -> tuple[str, ...]:
    """The names of all parameters: the positional ones, the keyword-only ones, then ``*args`` and ``**kwargs``."""
    count = code.co_argcount + code.co_kwonlyargcount
    if code.co_flags & CO_VARARGS:
        count += 1
    if code.co_flags & CO_VARKEYWORDS:
        count += 1
    return code.co_varnames[:count]


def nested_codes(code: CodeType) -> list[CodeType]:
    """The functions, lambdas, class bodies and comprehensions that are written directly in this code.

    From 3.12, a list, set or dict comprehension is inlined, and has no code object of its own.
    """
    return [constant for constant in code.co_consts if type(constant) is CodeType]


def with_following(listing: list[Instruction]) -> Iterator[tuple[Instruction, Instruction]]:
    """Pair each instruction with the next one. The last is paired with itself."""
    return zip(listing, [*listing[1:], listing[-1]])


def _read_instructions(code: CodeType) -> list[Instruction]:
    """The instructions of this code alone, without those of the code nested in it."""
    listing: list[Instruction] = []
    index_of_offset: dict[int, int] = {}
    raw_listing = list(dis.get_instructions(code))
    cell_loads = _offsets_of_cell_loads(code, raw_listing)
    is_target = False
    for raw in raw_listing:
        index_of_offset[raw.offset] = len(listing)
        # A jump to an instruction that is dropped leads to the next one that is kept.
        is_target = is_target or raw.is_jump_target
        if raw.opname in _BOOKKEEPING:
            continue
        if raw.opname in _FUSED:
            listing += _split(raw, is_target)
        else:
            listing.append(_normalize(code, raw, cell_loads, is_target))
        is_target = False

    for index, instruction in enumerate(listing):
        if instruction.kind == "jump":
            listing[index] = instruction._replace(value=index_of_offset.get(instruction.value))
    return listing


def _offsets_of_cell_loads(code: CodeType, raw_listing: list[dis.Instruction]) -> set[int]:
    """From 3.13, LOAD_FAST also loads the cells that a nested function is given. Tell those loads from the others.

    A cell's name is mostly enough. But from 3.12 a comprehension is inlined, so in ``g = lambda: a; [a for a in b]``
    one code object has a cell and a plain variable that are both named ``a``. A load of such a name is of the cell
    only in the tuple that comes right before a nested function's code.
    """
    cells = code.co_cellvars + code.co_freevars
    if not cells:
        return set()
    kept = [raw for raw in raw_listing if raw.opname not in _BOOKKEEPING]
    of_comprehensions = {raw.argval for raw in kept if raw.opname == "LOAD_FAST_AND_CLEAR"}
    offsets = set()
    for index, raw in enumerate(kept):
        if raw.opcode in dis.haslocal and raw.argval in cells and raw.argval not in of_comprehensions:
            offsets.add(raw.offset)
        elif type(raw.argval) is CodeType:
            build_tuple = index - 1
            loads = kept[build_tuple - len(raw.argval.co_freevars) : build_tuple]
            offsets.update(load.offset for load in loads)
    return offsets


def _split(fused: dis.Instruction, is_target: bool) -> list[Instruction]:
    first_op, second_op = _FUSED[fused.opname]
    first_name, second_name = fused.argval
    return [
        Instruction(first_op, "variable", first_name, None, _FUSED_EFFECTS[first_op], is_target),
        Instruction(second_op, "variable", second_name, None, _FUSED_EFFECTS[second_op], False),
    ]


def _normalize(code: CodeType, raw: dis.Instruction, cell_loads: set[int], is_target: bool) -> Instruction:
    op = _SYNONYMS.get(raw.opname, raw.opname)
    kind = _OPERAND_KINDS.get(raw.opcode, "number")
    value = raw.argval
    if kind == "constant":
        value = code.co_consts[raw.arg or 0]  # in 3.11, `dis` doesn't look up the constant of KW_NAMES

    if op == "LOAD_CONST":
        kind = "constant"  # also for LOAD_SMALL_INT, whose operand is the number itself
    elif op == "LOAD_FAST" and raw.offset in cell_loads:
        op = "LOAD_CLOSURE"
    elif op == "BINARY_OP" and raw.argrepr == "[]":
        op = "BINARY_SUBSCR"  # from 3.14, subscripting is one of the binary operators
    elif op == "COMPARE_OP":
        op = _COMPARISONS.get(value, op)

    effect = dis.stack_effect(raw.opcode, raw.arg, jump=False)
    return Instruction(op, kind, value, raw.arg, effect, is_target)


instructions = once_for_each_code(_read_instructions, _CACHED_LISTINGS)
