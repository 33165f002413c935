"""A function's code without what is cosmetic: its name, its docstring and the names of its variables."""

from __future__ import annotations

from types import CodeType
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from .flow import flow, parameters
from .instructions import instructions, once_for_each_code
from .summaries import constant, signature, summarize

_OPTIMIZED = 1  # the flag of a function's code, which a class's body lacks


class Shape(NamedTuple):
    digest: str
    outer: dict[str, int]  # the number that stands for each "<globals>.name" and "<closure>.name"


@once_for_each_code
def shape(code: CodeType) -> Shape:
    if flow(code).reads_names or _defines_a_class(code):
        return Shape(summarize(code).digest, {})
    numbers: dict[str, int] = {}
    body = _body(code, {name: f"<closure>.{name}" for name in code.co_freevars}, numbers)
    return Shape(xxh3_128_hexdigest(ascii(body).encode()), {name: numbers[name] for name in numbers if name[0] == "<"})


def _body(code: CodeType, free: dict[str, str], numbers: dict[str, int]) -> Any:
    """Each variable gets a number where it first appears. ``free`` has the labels of those from outside."""
    labels = {name: f"{id(code)} {name}" for name in (*code.co_varnames, *code.co_cellvars)}
    labels.update(free)
    body: list[Any] = [numbers.setdefault(labels[name], len(numbers)) for name in parameters(code)]
    steps = instructions(code)
    for step, following in zip(steps, [*steps[1:], steps[-1]]):
        value: Any = step.value if step.kind else step.number
        if step.op == "LOAD_CLOSURE" or (following.op == "MAKE_FUNCTION" and type(value) is str):
            value = None  # the cells, which come in the order of their names, and the qualified name
        elif step.kind == "variable":
            value = numbers.setdefault(labels[value], len(numbers))
        elif step.kind == "name" and step.op.endswith("_GLOBAL"):
            value = numbers.setdefault(f"<globals>.{value}", len(numbers))
        elif type(value) is CodeType:
            inner = _body(value, {name: labels[name] for name in value.co_freevars}, numbers)
            value = inner, None if id(value) in flow(code).only_called else _visible(value)
        elif step.kind == "constant":
            value = constant(value)
        body.append((step.op, value, step.effect))
    return body, signature(code)


def _visible(code: CodeType) -> Any:
    """What anyone who is handed the function can read."""
    is_written_out = code.co_name.isidentifier()  # the first constant of a comprehension is no docstring
    docstring = [text for text in code.co_consts[:1] if isinstance(text, str) and is_written_out]
    return code.co_name, parameters(code), docstring


def _defines_a_class(code: CodeType) -> bool:
    nested = (each for each in code.co_consts if type(each) is CodeType)
    return not code.co_flags & _OPTIMIZED or any(map(_defines_a_class, nested))
