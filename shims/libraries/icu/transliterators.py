"""A transliterator can be found again by its ID, unless it was made from rules.

`toRules()` won't do for those: it prints `'ab'+` as `ab+`, and two spaces as one. So the rules are noted.
"""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import icu
from xxhash import xxh3_128_hexdigest

import shims
from shims import kit

from . import native

_rules: kit.Records[tuple[Any, ...]] = kit.Records()
_registered: dict[str, Any] = {}  # by ID. Any other may call on these, as `Any-Latin` does for each script.


def install() -> None:
    def note_rules(made: Any, name: Any, rules: Any, direction: int = 0) -> None:
        name, rules = (each.decode() if isinstance(each, bytes) else str(each) for each in (name, rules))
        _rules.set(made, (name, rules, direction))

    native.watch(icu.Transliterator, "createFromRules", note_rules)
    native.watch(icu.Transliterator, "registerInstance", lambda _, each: _registered.update({_id(each): each}))


@shims.settings
def _settings() -> dict[str, Any]:
    return {f"icu.Transliterator.registerInstance({name})": each for name, each in _registered.items()}


def _id(transliterator: Any) -> str:
    return str(icu.Transliterator.__str__(transliterator))


def _filter(transliterator: Any) -> str | None:
    found = transliterator.getFilter()
    return None if found is None else str(found.toPattern(True))


@functools.lru_cache(maxsize=None)
def _class_of_python_ones() -> Any:
    return icu.Transliterator("").getDynamicClassID()


def _outline(transliterator: Any) -> list[Any]:
    name = _id(transliterator)
    if transliterator.getDynamicClassID() == _class_of_python_ones() and name not in _registered:
        raise shims.ShimsError(
            f"it runs {name}, whose Python code is unknown. Register that after `import shims.auto`."
        )
    count = transliterator.countElements()  # an only element is the transliterator itself
    parts = [_outline(transliterator.getElement(index)) for index in range(count)] if count > 1 else []
    return [name, transliterator.toRules(True), _filter(transliterator), parts]


def _checksum(transliterator: Any) -> str:
    return xxh3_128_hexdigest(ascii(_outline(transliterator)).encode())


@native.recipe(icu.Transliterator)
def _reduce(transliterator: Any) -> Any:
    rules = _rules.get(transliterator)
    arguments = rules or (_id(transliterator),), _filter(transliterator), _checksum(transliterator)
    if rules:
        return _transliterator, arguments
    with contextlib.suppress(shims.ShimsError):
        _transliterator(*arguments)
        return _transliterator, arguments
    raise shims.ShimsError(
        "its ID doesn't lead to it, and its rules are unknown. If it was made from rules, do that after "
        "`import shims.auto`."
    )


def _transliterator(source: tuple[Any, ...], pattern: str | None, checksum: str) -> Any:
    """``source`` is an ID, with rules and a direction if it was made from those."""
    with contextlib.suppress(icu.ICUError):
        create = icu.Transliterator.createFromRules if len(source) > 1 else icu.Transliterator.createInstance
        made = create(*source)
        if _filter(made) != pattern:
            made.adoptFilter(None if pattern is None else icu.UnicodeSet(pattern))
        if _checksum(made) == checksum:
            return made
    raise shims.ShimsError(
        f"{source[0]} is missing or has other rules here. Use the same ICU, and register the same IDs."
    )


@shims.identity(icu.Transliterator)
def _identity(transliterator: Any) -> Any:
    fields = {"<ICU>": icu.ICU_VERSION, "<registered>": sorted(_registered.items())}
    cls: Any = type(transliterator)
    if cls is icu.Transliterator:
        return {**fields, "<recipe>": _reduce(transliterator)}
    if cls.__reduce__ is not object.__reduce__:  # a subclass that sees to its own pickle
        return NotImplemented
    return {**kit.attributes(transliterator), "<ID>": _id(transliterator), "<filter>": _filter(transliterator)}
