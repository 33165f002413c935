"""What a code object does and names, without its file name or line numbers."""

from __future__ import annotations

import dis
import re
from types import CodeType
from typing import Any, Iterator, NamedTuple, Tuple

from xxhash import xxh3_128_hexdigest

from .instructions import Instruction, instructions, once_for_each_code

Chain = Tuple[str, ...]  # `helper.config.size` is ("helper", "config", "size")

_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR", "LOAD_SUPER_ATTR"}
_PADDING = {"COPY", "DUP_TOP"}
_SELF = {"self", "cls"}
# The flags for code that lies in a function or a class, has a docstring, or has lazy annotations.
_COSMETIC = 0x10 | 0x8000000 | 0x4000000 | 0x1000000
WORDS = re.compile(r"[^\W\d]\w*")


class Summary(NamedTuple):
    """Of a code object and all code nested in it."""

    digest: str
    globals: frozenset[Chain]
    attributes: frozenset[str]  # with the words of short strings
    accessed: frozenset[str]  # without them
    own_names: frozenset[str]  # attributes of `self`
    stored: frozenset[str]  # the globals, closure variables and attributes that it assigns
    stored_attributes: frozenset[str]  # on anything but `self`
    strings: frozenset[str]
    environment_writes: frozenset[str]


@once_for_each_code
def summarize(code: CodeType) -> Summary:
    found: dict[str, set[Any]] = {field: set() for field in Summary._fields[1:]}
    every = instructions(code)
    _find_names(code, [step for step in every if step.op not in _PADDING], found)
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            for field, names in zip(Summary._fields[1:], summarize(nested)[1:]):
                found[field].update(names)
    found["attributes"] |= found["accessed"]
    # Strings name things too, in getattr(x, "a") and "{0.a}".format(x), though not in prose.
    for text in found["strings"]:
        if len(text) <= 200 and ("{" in text or "$" in text or " " not in text):
            found["attributes"].update(WORDS.findall(text))
    return Summary(_digest(code, every), *(frozenset(names) for names in found.values()))


def _digest(code: CodeType, steps: list[Instruction]) -> str:
    body = [
        (
            step.op,
            constant(step.value) if step.kind == "constant" else step.value if step.kind else step.number,
            step.effect,
        )
        for step, following in zip(steps, [*steps[1:], steps[-1]])
        if not (following.op == "STORE_NAME" and following.value == "__firstlineno__")
    ]
    docstring = [text for text in code.co_consts[:1] if isinstance(text, str)]
    names = (code.co_name, code.co_varnames, code.co_freevars, code.co_cellvars)
    return xxh3_128_hexdigest(ascii((body, docstring, signature(code), names)).encode())


def signature(code: CodeType) -> tuple[Any, ...]:
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    return counts, code.co_flags & ~_COSMETIC, getattr(code, "co_exceptiontable", b"")


def constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return ["code", summarize(value).digest]
    if isinstance(value, frozenset):  # `x in {...}`, in an order that follows the hash seed
        return ["set", sorted(ascii(constant(item)) for item in value)]
    if isinstance(value, tuple):
        return tuple(map(constant, value))
    return ["int", hex(value)] if type(value) is int else value  # a huge int has no repr


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (tuple, frozenset)):
        for item in value:
            yield from _strings(item)


def _find_names(code: CodeType, steps: list[Instruction], found: dict[str, set[Any]]) -> None:
    for index, step in enumerate(steps):
        name, before = step.value, steps[index - 1]
        if step.op in _GLOBAL:
            found["globals"].add((name, *_attributes_after(steps, index)))
        elif step.op in _ATTRIBUTE:
            on_self = before.kind == "variable" and before.op.startswith("LOAD") and before.value in _SELF
            found["own_names" if on_self else "accessed"].add(name)
            if step.op == "STORE_ATTR" and not (on_self and before.value == "self"):
                found["stored_attributes"].add(name)
        elif step.kind == "constant":
            found["strings"].update(_strings(name))
            if before.value == "environ" and steps[(index + 1) % len(steps)].op == "STORE_SUBSCR":
                found["environment_writes"].update(_strings(name))
        is_shared = step.op.endswith(("_GLOBAL", "_ATTR")) or (step.op.endswith("_DEREF") and name in code.co_freevars)
        if is_shared and step.op.startswith(("STORE", "DELETE")):
            found["stored"].add(name)


def _attributes_after(steps: list[Instruction], index: int) -> Iterator[str]:
    while steps[index + 1].op in _ATTRIBUTE and steps[index + 1].op.startswith("LOAD"):
        index += 1
        yield steps[index].value


def may_store(code: CodeType, attributes: set[str]) -> bool:
    """A quick test that is true whenever the code itself assigns one of these attributes, and seldom otherwise."""
    indexes = [index % 256 for index, name in enumerate(code.co_names) if name in attributes]
    return any(bytes([dis.opmap["STORE_ATTR"], index]) in code.co_code for index in indexes)
