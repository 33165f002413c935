"""A code object's digest, and the names that it mentions.

The digest covers the instructions, the constants, the docstring and all names, but not the file name or the line
numbers. So comments, blank lines and moving the file change nothing.

The names answer questions about all the code that a fingerprint reaches (see `..facts`): does any of it mention the
field `name_or_path`, or the environment variable `MODE`? Unlike the flow analysis, a summary doesn't know which object
an attribute is taken from.
"""

from __future__ import annotations

import dis
import re
from types import CodeType
from typing import Iterator, NamedTuple, Tuple

from xxhash import xxh3_128_hexdigest

from .instructions import Instruction, instructions, nested_codes, once_for_each_code, with_following

DottedName = Tuple[str, ...]  # `helper.config.size` is ("helper", "config", "size")

IDENTIFIER = re.compile(r"[^\W\d]\w*")
_MAX_NAMING_STRING = 200  # characters; a longer string is not searched for the names of attributes

# LOAD_FROM_DICT_OR_GLOBALS and LOAD_SUPER_ATTR exist from 3.12, and LOAD_METHOD up to 3.11.
_GLOBAL_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_ATTRIBUTE_OPS = _ATTRIBUTE_LOADS | {"STORE_ATTR", "DELETE_ATTR"}
# In `self.count += 1`, one of these lies between the owner and its attribute.
_COPIES = {"COPY", "DUP_TOP"}
_SELF_NAMES = {"self", "cls"}

# Flags that say where or how the code was written, and not what it does.
_CO_NESTED = 0x10  # it lies in a function
_CO_FUTURE_ANNOTATIONS = 0x1000000  # its file has `from __future__ import annotations`
_CO_HAS_DOCSTRING = 0x4000000  # from 3.14
_CO_METHOD = 0x8000000  # it lies in a class; from 3.14
_COSMETIC_FLAGS = _CO_NESTED | _CO_FUTURE_ANNOTATIONS | _CO_HAS_DOCSTRING | _CO_METHOD


class Summary(NamedTuple):
    """The digest and the names of a code object, with all code nested in it."""

    digest: str
    globals: frozenset[DottedName]  # each global that is read, with the attributes that directly follow it
    attributes: frozenset[str]  # `accessed`, and the identifiers in strings that may name an attribute
    accessed: frozenset[str]  # `x.name`, where x is not `self` or `cls`
    own_names: frozenset[str]  # `self.name` and `cls.name`
    stored: frozenset[str]  # the globals, closure variables and attributes that are assigned or deleted
    stored_attributes: frozenset[str]  # the attributes that are assigned on anything but `self`
    strings: frozenset[str]  # all string constants
    environment_writes: frozenset[str]  # "NAME" in `environ["NAME"] = ...`


@once_for_each_code
def summarize(code: CodeType) -> Summary:
    listing = instructions(code)
    names = _Names()
    names.add_instructions(code, listing)
    for inner in nested_codes(code):
        names.add_summary(summarize(inner))
    return names.summary(_digest(code, listing))


def may_store(code: CodeType, attributes: set[str]) -> bool:
    """A quick test that is true whenever the code itself assigns one of these attributes, and seldom otherwise.

    The test searches the raw bytes for STORE_ATTR with the low byte of the name's index, and decodes nothing.
    """
    indexes = [index % 256 for index, name in enumerate(code.co_names) if name in attributes]
    return any(bytes([dis.opmap["STORE_ATTR"], index]) in code.co_code for index in indexes)


# The digest. It is made from a repr, so the types of the containers here are part of every key.


def _digest(code: CodeType, listing: list[Instruction]) -> str:
    body = []
    for instruction, following in with_following(listing):
        if following.op == "STORE_NAME" and following.value == "__firstlineno__":
            continue  # from 3.13, the body of a class loads its own line number as a constant
        operand = stable_constant(instruction.value) if instruction.kind == "constant" else instruction.operand
        body.append((instruction.op, operand, instruction.effect))
    docstring = [text for text in code.co_consts[:1] if isinstance(text, str)]
    names = (code.co_name, code.co_varnames, code.co_freevars, code.co_cellvars)
    return xxh3_128_hexdigest(ascii((body, docstring, signature(code), names)).encode())


def signature(code: CodeType) -> object:
    """What decides a code object's behaviour besides its instructions: the kinds of parameters, flags and handlers."""
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount)
    # From 3.11, the extent of a `try` block is in this table, and not in the instructions.
    handlers = getattr(code, "co_exceptiontable", b"")
    return counts, code.co_flags & ~_COSMETIC_FLAGS, handlers


def stable_constant(value: object) -> object:
    """A constant in a form whose repr is the same in every process. Lists mark the forms, as no constant is a list."""
    if isinstance(value, CodeType):
        return ["code", summarize(value).digest]
    if isinstance(value, frozenset):  # from `x in {...}`; its order follows the hash seed
        return ["set", sorted(ascii(stable_constant(item)) for item in value)]
    if isinstance(value, tuple):
        return tuple(map(stable_constant, value))
    if type(value) is int:
        return ["int", hex(value)]  # Python refuses to write a huge int in decimal
    return value


# The names


class _Names:
    """Collects the sets of a `Summary`, which says what each holds."""

    def __init__(self) -> None:
        self.globals: set[DottedName] = set()
        self.accessed: set[str] = set()
        self.own_names: set[str] = set()
        self.stored: set[str] = set()
        self.stored_attributes: set[str] = set()
        self.strings: set[str] = set()
        self.environment_writes: set[str] = set()

    def add_instructions(self, code: CodeType, listing: list[Instruction]) -> None:
        listing = [instruction for instruction in listing if instruction.op not in _COPIES]
        for index, instruction in enumerate(listing):
            if instruction.op in _GLOBAL_LOADS:
                self.globals.add(_dotted_name_at(listing, index))
            elif instruction.op in _ATTRIBUTE_OPS:
                self._add_attribute(instruction, previous=listing[index - 1])
            elif instruction.kind == "constant":
                self.strings.update(_strings_in(instruction.value))
                if _is_assigned_environ_key(listing, index):
                    self.environment_writes.update(_strings_in(instruction.value))
            if instruction.op.startswith(("STORE", "DELETE")) and _is_visible_outside(code, instruction):
                self.stored.add(instruction.value)

    def _add_attribute(self, instruction: Instruction, previous: Instruction) -> None:
        loads_variable = previous.kind == "variable" and previous.op.startswith("LOAD")
        owner = previous.value if loads_variable else None
        if owner in _SELF_NAMES:
            self.own_names.add(instruction.value)
        else:
            self.accessed.add(instruction.value)
        if instruction.op == "STORE_ATTR" and owner != "self":
            self.stored_attributes.add(instruction.value)

    def add_summary(self, nested: Summary) -> None:
        self.globals |= nested.globals
        self.accessed |= nested.accessed
        self.own_names |= nested.own_names
        self.stored |= nested.stored
        self.stored_attributes |= nested.stored_attributes
        self.strings |= nested.strings
        self.environment_writes |= nested.environment_writes

    def summary(self, digest: str) -> Summary:
        attributes = set(self.accessed)
        for text in self.strings:
            if _may_name_attributes(text):
                attributes.update(IDENTIFIER.findall(text))
        return Summary(
            digest=digest,
            globals=frozenset(self.globals),
            attributes=frozenset(attributes),
            accessed=frozenset(self.accessed),
            own_names=frozenset(self.own_names),
            stored=frozenset(self.stored),
            stored_attributes=frozenset(self.stored_attributes),
            strings=frozenset(self.strings),
            environment_writes=frozenset(self.environment_writes),
        )


def _may_name_attributes(text: str) -> bool:
    """A single word or a template names things, as in ``getattr(x, "a")`` and ``"{0.a}".format(x)``. Prose doesn't."""
    return len(text) <= _MAX_NAMING_STRING and ("{" in text or "$" in text or " " not in text)


def _dotted_name_at(listing: list[Instruction], index: int) -> DottedName:
    """The global that is loaded at ``index``, with the attributes that the next instructions take."""
    names = [listing[index].value]
    while listing[index + 1].op in _ATTRIBUTE_LOADS:
        index += 1
        names.append(listing[index].value)
    return tuple(names)


def _is_assigned_environ_key(listing: list[Instruction], index: int) -> bool:
    """Whether the constant at ``index`` is the "NAME" in ``environ["NAME"] = ...``."""
    return listing[index - 1].value == "environ" and listing[(index + 1) % len(listing)].op == "STORE_SUBSCR"


def _is_visible_outside(code: CodeType, assignment: Instruction) -> bool:
    """Whether an assignment or a `del` is of a global, an attribute, or a variable of an enclosing function."""
    if assignment.op.endswith("_DEREF"):
        return assignment.value in code.co_freevars
    return assignment.op.endswith(("_GLOBAL", "_ATTR"))


def _strings_in(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, (tuple, frozenset)):
        for item in constant:
            yield from _strings_in(item)
