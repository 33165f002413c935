"""A digest of a function's code without what is cosmetic: its name, its docstring and the names of its variables.

Renaming a variable shouldn't cost a recompute. So each variable is replaced by a number, in the order of first
appearance. These two functions have one shape, in which the parameter is 0 and the global is 1:

    def scale(x): return x * FACTOR
    def times(n): return n * K

The shape stands for a function that is only ever called. Code that is handed the function itself can read its names,
and then the digest from `summaries` counts instead.
"""

from __future__ import annotations

from inspect import CO_OPTIMIZED
from types import CodeType
from typing import NamedTuple

from xxhash import xxh3_128_hexdigest

from .analysis import flow_of
from .instructions import Instruction, instructions, nested_codes, once_for_each_code, parameters, with_following
from .summaries import signature, stable_constant, summarize


class Shape(NamedTuple):
    """`code.unloaded` puts the repr of a shape in keys, so the names of this class and its fields must not change."""

    digest: str
    outer: dict[str, int]  # the number that stands for each "<globals>.name" and "<closure>.name"


@once_for_each_code
def shape(code: CodeType) -> Shape:
    """The shape of a function's code. Where the code can see its own names, they stay in the digest."""
    if flow_of(code).reads_names or _defines_a_class(code):
        return Shape(summarize(code).digest, {})
    numbers = _Numbers()
    closure_labels = {name: f"<closure>.{name}" for name in code.co_freevars}
    body = _anonymous_body(code, closure_labels, numbers)
    return Shape(xxh3_128_hexdigest(ascii(body).encode()), numbers.of_outer_variables())


class _Numbers:
    """Gives each variable a number when it first appears. A function shares one with all the code nested in it.

    A variable is known by a label: "<globals>.name", "<closure>.name", or for a local the id of its code and its name.
    """

    def __init__(self) -> None:
        self._by_label: dict[str, int] = {}

    def of(self, label: str) -> int:
        return self._by_label.setdefault(label, len(self._by_label))

    def of_outer_variables(self) -> dict[str, int]:
        return {label: number for label, number in self._by_label.items() if label.startswith("<")}


def _anonymous_body(code: CodeType, closure_labels: dict[str, str], numbers: _Numbers) -> object:
    """The code as plain lists and tuples, with numbers for variables. The result's repr is what is hashed."""
    labels = {name: f"{id(code)} {name}" for name in code.co_varnames + code.co_cellvars}
    labels.update(closure_labels)
    body: list[object] = [numbers.of(labels[name]) for name in parameters(code)]
    for instruction, following in with_following(instructions(code)):
        operand: object
        if _is_cosmetic(instruction, following):
            operand = None
        elif instruction.kind == "variable":
            operand = numbers.of(labels[instruction.value])
        elif instruction.kind == "name" and instruction.op.endswith("_GLOBAL"):
            operand = numbers.of(f"<globals>.{instruction.value}")
        elif instruction.kind != "constant":
            operand = instruction.operand
        elif type(instruction.value) is CodeType:
            operand = _nested_function(code, instruction.value, labels, numbers)
        else:
            operand = stable_constant(instruction.value)
        body.append((instruction.op, operand, instruction.effect))
    return body, signature(code)


def _is_cosmetic(instruction: Instruction, following: Instruction) -> bool:
    """Whether the operand only depends on how a nested function or its variables are named."""
    if instruction.op == "LOAD_CLOSURE":
        return True  # the cells are loaded in the order of their names
    # Up to 3.10, the qualified name is a constant just before MAKE_FUNCTION.
    return following.op == "MAKE_FUNCTION" and type(instruction.operand) is str


def _nested_function(outer: CodeType, inner: CodeType, labels: dict[str, str], numbers: _Numbers) -> object:
    """A nested function's body. Unless it is only called, also what anyone who is handed the function can read."""
    closure_labels = {name: labels[name] for name in inner.co_freevars}
    body = _anonymous_body(inner, closure_labels, numbers)
    if id(inner) in flow_of(outer).only_called:
        return body, None
    is_def = inner.co_name.isidentifier()  # the first constant of a "<listcomp>" is no docstring
    docstring = [text for text in inner.co_consts[:1] if isinstance(text, str) and is_def]
    return body, (inner.co_name, parameters(inner), docstring)


def _defines_a_class(code: CodeType) -> bool:
    """Whether the code is or contains the body of a class, whose variables become attributes under their names."""
    is_function = code.co_flags & CO_OPTIMIZED
    return not is_function or any(map(_defines_a_class, nested_codes(code)))
