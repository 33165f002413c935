"""Locales, strings, sets, patterns, normalizers and collators, which tell all about themselves."""

from __future__ import annotations

import contextlib
import itertools
from typing import Any

import icu

import shims

from . import native

_NORMAL_FORMS = ("nfc", "nfkc", "nfkc_cf", "nfkc_scf", "uts46")
_NORMAL_MODES = range(4)
_first_locale: list[str] = []


def install() -> None:
    _first_locale[:] = _first_locale or [icu.Locale.getDefault().getName()]


@shims.settings
def _settings() -> dict[str, Any]:
    now = icu.Locale.getDefault().getName()
    return {"icu.Locale.getDefault()": now} if _first_locale and now not in _first_locale else {}


def name_of(locale: Any) -> str | None:
    return None if locale.isBogus() else str(locale.getName())


@native.recipe(icu.Locale)
def _reduce_locale(locale: Any) -> Any:
    name = name_of(locale)
    if name_of(_locale(name)) != name:
        raise shims.ShimsError(f"ICU reads its name, {name}, as another locale's. Call canonicalize() on it.")
    return _locale, (name,)


def _locale(name: str | None) -> Any:
    locale = icu.Locale.createFromName(name or "")
    if name is None:
        locale.setToBogus()
    return locale


@native.recipe(icu.UnicodeString)
def _reduce_string(string: Any) -> Any:
    if string.isBogus() or icu.UnicodeString(str(string)) != string:
        raise shims.ShimsError("it is not valid Unicode. Hold its bytes instead.")
    return icu.UnicodeString, (str(string),)


@native.recipe(icu.UnicodeSet)
def _reduce_set(characters: Any) -> Any:
    arguments = characters.toPattern(True), characters.isFrozen()
    with contextlib.suppress(icu.ICUError):
        if not characters.isBogus() and _set(*arguments) == characters:
            return _set, arguments
    raise shims.ShimsError("its pattern doesn't give the same set again. Create it inside the function.")


def _set(pattern: str, is_frozen: bool) -> Any:
    characters = icu.UnicodeSet(pattern)
    if is_frozen:
        characters.freeze()
    return characters


@native.recipe(icu.RegexPattern)
def _reduce_pattern(pattern: Any) -> Any:
    return _pattern, (pattern.pattern(), pattern.flags())


def _pattern(pattern: str, flags: int) -> Any:
    return icu.RegexPattern.compile(pattern, flags)


@native.recipe(icu.Normalizer2)
def _reduce_normalizer(normalizer: Any) -> Any:
    """ICU has one object for each form and mode, and PyICU compares their addresses."""
    for arguments in itertools.product(_NORMAL_FORMS, _NORMAL_MODES):
        with contextlib.suppress(icu.ICUError):  # this release lacks that form
            if _normalizer(*arguments) == normalizer:
                return _normalizer, arguments
    raise shims.ShimsError("it is none of ICU's own normal forms. Create it inside the function.")


def _normalizer(form: str, mode: int) -> Any:
    return icu.Normalizer2.getInstance(None, form, mode)


@native.recipe(icu.FilteredNormalizer2)
def _refuse_filtered(normalizer: Any) -> Any:
    raise shims.ShimsError(
        "it doesn't tell its filter. Hold the normalizer and the set, and join them in the function."
    )


def _observe(collator: Any) -> tuple[Any, ...]:
    """The binary form has its tables and all its settings, also those that PyICU can't read."""
    return collator.cloneBinary(), collator.getRules(), name_of(collator.getLocale()), collator.getVariableTop()


@native.recipe(icu.RuleBasedCollator)
def _reduce_collator(collator: Any) -> Any:
    seen = binary, rules, locale, top = _observe(collator)
    numbers = sorted(getattr(icu.UCollAttribute, name) for name in dir(icu.UCollAttribute) if name.isupper())
    attributes = {number: collator.getAttribute(number) for number in numbers}
    for way, source in ("locale", locale), ("rules", rules), ("binary", binary):
        with contextlib.suppress(icu.ICUError):
            if source is not None and _observe(_collator(way, source, attributes, top)) == seen:
                return _collator, (way, source, attributes, top)
    raise shims.ShimsError(
        "it has a setting that PyICU can't read, such as an order of scripts. Give that as a rule: `[reorder Grek]`."
    )


def _collator(way: str, source: Any, attributes: dict[int, int], variable_top: int) -> Any:
    if way == "locale":
        collator = icu.Collator.createInstance(_locale(source))
    elif way == "rules":
        collator = icu.RuleBasedCollator(source)
    else:
        collator = icu.RuleBasedCollator(source, icu.Collator.createInstance(icu.Locale.getRoot()))
    for number, value in attributes.items():
        collator.setAttribute(number, value)
    if collator.getVariableTop() != variable_top:
        collator.setVariableTop(variable_top)
    return collator
