"""Whose attribute is it: the library's, which its shim calls noise, or somebody else's of the same name?

Noise that is declared on a base class applies to all its subclasses, but only some of those have the field. A shim
leaves out the ``cache`` of transformers' tokenizers, in which GPT-2's remembers its words. BERT's has no such thing, so
a ``cache`` on a BERT tokenizer was put there by someone else, and may decide any result.

So in an instance of a subclass, the code of the instance's classes has to show that the attribute is the library's:

1. One of the library's classes mentions the name. That is waived for a *mark*, which the library sets from outside.
2. No class from another installed package does. The user's classes needn't be searched: the walk reads their code, and
   `plans` counts each field that the code uses.
"""

from __future__ import annotations

from functools import cached_property
from types import CodeType
from typing import Iterator

from .._base import origins
from .._base.catalog import entry_of
from .._base.definitions import functions_in, module_of
from .._registry import declared
from .bytecode.instructions import nested_codes, once_for_each_code


def is_librarys(attribute: str, cls: type, base: type, noise: declared.Noise) -> bool:
    """Whether an attribute of an instance of ``cls`` is the field that ``noise``, declared on ``base``, means."""
    entry = entry_of(noise.module)
    if cls is base or entry is None:  # the shim's author knew this very class, and users know their own programs
        return True
    # A shim may declare noise on a class of another library, as that of transformers does on torch's modules.
    library = {_package_of(base), entry.trigger.partition(".")[0], origins.SHIMS.package}
    is_shown = noise.is_mark
    for each in cls.__mro__:
        package = _package_of(each)
        if package in library or each in base.__mro__:
            is_shown = is_shown or _mentions(each, attribute)
        elif package not in (None, origins.PYTHON.package) and _mentions(each, attribute):
            return False
    return is_shown


def _package_of(cls: type) -> str | None:
    origin = origins.of_module(module_of(cls))
    return None if origin is None else origin.package


def _mentions(cls: type, name: str) -> bool:
    """Whether a class itself has a member or an annotation of this name, or a method that spells the name."""
    members = vars(cls).copy()
    annotations = members.get("__annotations__")
    if name in members or (type(annotations) is dict and name in annotations):
        return True
    return any(name in _spelled(code) for code in _written_codes(members))


def _written_codes(members: dict[str, object]) -> Iterator[CodeType]:
    """Yield the code of the methods, except generated ones: a dataclass's ``__init__`` spells its bases' fields too."""
    for member in members.values():
        for function in functions_in(member.func if type(member) is cached_property else member):
            if not function.__code__.co_filename.startswith("<"):
                yield function.__code__


@once_for_each_code
def _spelled(code: CodeType) -> frozenset[str]:
    """The names and strings in some code. A `Summary` has those too, but is slow to make for whole classes."""
    strings = [constant for constant in code.co_consts if type(constant) is str]
    return frozenset(code.co_names).union(strings, *map(_spelled, nested_codes(code)))
