"""A code object's instructions, in a form that is the same on every Python as far as that can be had."""

from __future__ import annotations

import dis
from functools import lru_cache, wraps
from types import CodeType
from typing import Any, Callable, NamedTuple, TypeVar

T = TypeVar("T")

_IDLE = {"CACHE", "COPY_FREE_VARS", "EXTENDED_ARG", "MAKE_CELL", "NOP", "NOT_TAKEN", "PRECALL", "RESUME"}
_SYNONYMS = {"LOAD_FAST_BORROW": "LOAD_FAST", "LOAD_FAST_CHECK": "LOAD_FAST", "LOAD_SMALL_INT": "LOAD_CONST"}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
_KINDS = {
    **dict.fromkeys(dis.hasname, "name"),
    **dict.fromkeys(dis.haslocal + dis.hasfree, "variable"),
    **dict.fromkeys(dis.hasconst, "constant"),
    **dict.fromkeys(dis.hasjrel + dis.hasjabs, "jump"),
}


class Instruction(NamedTuple):
    op: str
    kind: str  # of its argument: "name", "variable", "constant", "jump", or "" for a plain number
    value: Any  # for a jump, the position of its target in the list
    number: int | None  # the argument as it stands
    effect: int  # on the height of the stack, if it doesn't jump
    is_target: bool


class _ById:
    """Code objects compare by value, slowly; the cache holds each one, so its id stays its own."""

    __slots__ = ("code",)

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: Any) -> bool:
        return self.code is other.code


def once_for_each_code(function: Callable[[CodeType], T], size: int = 50_000) -> Callable[[CodeType], T]:
    cached = lru_cache(maxsize=size)(lambda key: function(key.code))
    return wraps(function)(lambda code: cached(_ById(code)))


def _instructions(code: CodeType) -> list[Instruction]:
    found: list[Instruction] = []
    positions, is_target = {}, False
    for step in dis.get_instructions(code):
        positions[step.offset] = len(found)
        is_target = is_target or step.is_jump_target
        if step.opname in _IDLE:
            continue
        op, kind = _SYNONYMS.get(step.opname, step.opname), _KINDS.get(step.opcode, "")
        effect = dis.stack_effect(step.opcode, step.arg, jump=False)
        if op in _PAIRS:
            for part, name in zip(_PAIRS[op], step.argval):
                found.append(Instruction(part, "variable", name, None, 1 if part == "LOAD_FAST" else -1, is_target))
                is_target = False
            continue
        value = code.co_consts[step.arg or 0] if kind == "constant" else step.argval
        if op == "LOAD_FAST" and value in code.co_cellvars + code.co_freevars:
            op = "LOAD_CLOSURE"
        elif op == "BINARY_OP" and step.argrepr == "[]":
            op = "BINARY_SUBSCR"
        elif op == "COMPARE_OP" and value in ("is", "is not", "in", "not in"):
            op = "IS_OP" if value.startswith("is") else "CONTAINS_OP"
        found.append(Instruction(op, "constant" if op == "LOAD_CONST" else kind, value, step.arg, effect, is_target))
        is_target = False
    return [each._replace(value=positions.get(each.value)) if each.kind == "jump" else each for each in found]


instructions = once_for_each_code(_instructions, 64)  # large, and only needed while that code is first met
