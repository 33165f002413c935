"""What a code object does and names, without its file name or line numbers."""

from __future__ import annotations

import dis
import re
from functools import lru_cache
from types import CodeType
from typing import Any, Iterator, NamedTuple, Tuple

from xxhash import xxh3_128_hexdigest

Chain = Tuple[str, ...]  # `helper.config.size` is ("helper", "config", "size")

_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_FREE = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR", "LOAD_SUPER_ATTR"}
_PADDING = {"EXTENDED_ARG", "NOP", "COPY", "DUP_TOP"}
_SELF = {"self", "cls"}
_NESTED = 0x10  # the flag for code that was compiled inside a function
WORDS = re.compile(r"[^\W\d]\w*")


class Import(NamedTuple):
    """One use of an import statement's result: `from .a import b` and then `b.c` is ("a", 1, False, ("b", "c"))."""

    module: str
    level: int
    from_top: bool  # whether the chain starts at the top-level package, as after `import a.b`
    chain: Chain


class Summary(NamedTuple):
    """Of a code object and all code nested in it."""

    digest: str
    globals: frozenset[Chain]
    free: frozenset[Chain]
    attributes: frozenset[str]  # with the words of short strings
    accessed: frozenset[str]  # without them
    own_names: frozenset[str]  # attributes of `self`
    stored_globals: frozenset[str]
    stored_attributes: frozenset[str]  # on anything but `self`
    strings: frozenset[str]
    imports: frozenset[Import]
    environment_writes: frozenset[str]


class _ById:
    """Code objects compare by value, slowly; the cache holds each one, so its id stays its own."""

    __slots__ = ("code",)

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: Any) -> bool:
        return self.code is other.code


def summarize(code: CodeType) -> Summary:
    return _summarize(_ById(code))


@lru_cache(maxsize=50_000)
def _summarize(key: _ById) -> Summary:
    code = key.code
    found: dict[str, set[Any]] = {field: set() for field in Summary._fields[1:]}
    every = list(dis.get_instructions(code))
    _find_names(code, [step for step in every if step.opname not in _PADDING], found)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            for field, names in zip(Summary._fields[1:], summarize(constant)[1:]):
                found[field].update(names)
    found["attributes"] |= found["accessed"]
    # Strings name things too, in getattr(x, "a") and "{0.a}".format(x), though not in prose.
    for text in found["strings"]:
        if len(text) <= 200 and ("{" in text or "$" in text or " " not in text):
            found["attributes"].update(WORDS.findall(text))
    return Summary(_digest(code, every), *(frozenset(names) for names in found.values()))


def _digest(code: CodeType, steps: list[dis.Instruction]) -> str:
    body = []
    for step, following in zip(steps, [*steps[1:], steps[-1]]):
        if following.opname == "STORE_NAME" and following.argval == "__firstlineno__":
            continue
        is_constant = step.opcode in dis.hasconst and step.arg is not None
        body.append((step.opname, _constant(code.co_consts[step.arg or 0]) if is_constant else step.arg))
    docstring = [text for text in code.co_consts[:1] if isinstance(text, str)]
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & ~_NESTED)
    names = (code.co_name, code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return xxh3_128_hexdigest(
        ascii((body, docstring, signature, names, getattr(code, "co_exceptiontable", b""))).encode()
    )


def _constant(value: Any) -> Any:
    if isinstance(value, CodeType):
        return ["code", summarize(value).digest]
    if isinstance(value, frozenset):  # `x in {...}`, in an order that follows the hash seed
        return ["set", sorted(ascii(_constant(item)) for item in value)]
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    return ["int", hex(value)] if type(value) is int else value  # a huge int has no repr


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (tuple, frozenset)):
        for item in value:
            yield from _strings(item)


def _find_names(code: CodeType, steps: list[dis.Instruction], found: dict[str, set[Any]]) -> None:
    for index, step in enumerate(steps):
        name, before = step.argval, steps[index - 1]
        if step.opname in _GLOBAL or step.opname in _FREE:
            found["globals" if step.opname in _GLOBAL else "free"].add((name, *_attributes_after(steps, index)))
        elif step.opname in _ATTRIBUTE:
            # Newer Pythons load two locals in one step.
            owner = before.argval[-1] if "FAST" in before.opname and type(before.argval) is tuple else before.argval
            on_self = ("LOAD_FAST" in before.opname or before.opname in _FREE) and owner in _SELF
            found["own_names" if on_self else "accessed"].add(name)
            if step.opname == "STORE_ATTR" and not (on_self and owner == "self"):
                found["stored_attributes"].add(name)
        elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            found["stored_globals"].add(name)
        elif step.opname == "IMPORT_NAME":
            found["imports"].update(_imports(code, steps, index))
        elif step.opcode in dis.hasconst and step.arg is not None:
            constant = code.co_consts[step.arg]
            found["strings"].update(_strings(constant))
            if before.argval == "environ" and steps[(index + 1) % len(steps)].opname == "STORE_SUBSCR":
                found["environment_writes"].update(_strings(constant))


def _attributes_after(steps: list[dis.Instruction], index: int) -> Iterator[str]:
    for step in map(steps.__getitem__, range(index + 1, len(steps))):
        if step.opname not in _ATTRIBUTE:
            return
        yield step.argval
        if step.opname.startswith(("STORE", "DELETE")):
            return


def _imports(code: CodeType, steps: list[dis.Instruction], index: int) -> Iterator[Import]:
    module, level, members = steps[index].argval, steps[index - 2].argval, steps[index - 1].argval
    if members == ("*",):
        yield Import(module, level, False, ())
        return
    taken: Chain = ()
    left = len(members or "1")
    for step in steps[index + 1 :]:
        if step.opname == "IMPORT_FROM":
            taken += (step.argval,)
        elif step.opname.startswith("STORE"):
            # Anyone may use a name that is stored in a module or class.
            is_local = "FAST" in step.opname or "DEREF" in step.opname
            name = step.argval[0] if type(step.argval) is tuple else step.argval
            uses = set(_uses_of_local(code, steps, name)) if is_local else set()
            yield from (Import(module, level, not members, taken + use) for use in uses or [()])
            taken, left = (), left - 1
            if not left:
                return


def _uses_of_local(code: CodeType, steps: list[dis.Instruction], name: str) -> Iterator[Chain]:
    for index, step in enumerate(steps):
        if "LOAD_FAST" in step.opname or step.opname in _FREE:
            # Newer Pythons load two locals, or store one and load one, in one step.
            first, last = step.argval if type(step.argval) is tuple else (None, step.argval)
            yield from [()] if first == name and step.opname.startswith("LOAD") else ()
            yield from [tuple(_attributes_after(steps, index))] if last == name else ()
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from (chain[1:] for chain in summarize(nested).free if chain[0] == name)
    if not {"eval", "exec", "locals", "vars"}.isdisjoint(code.co_names):
        yield ()


def may_store(code: CodeType, attributes: set[str]) -> bool:
    """A quick test that is true whenever the code itself assigns one of these attributes, and seldom otherwise."""
    indexes = [index % 256 for index, name in enumerate(code.co_names) if name in attributes]
    return any(bytes([dis.opmap["STORE_ATTR"], index]) in code.co_code for index in indexes)
