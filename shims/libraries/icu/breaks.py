"""A break iterator tells its rules, but not what it was asked for. It keeps the last text."""

from __future__ import annotations

import itertools
from typing import Any

import icu

import shims
from shims import kit

from . import native

_KINDS = ("Word", "Sentence", "Character", "Line", "Title")
_LINE_KEYWORDS = [
    "".join(each) for each in itertools.product(("", "lb=strict;", "lb=normal;", "lb=loose;"), ("", "lw=phrase;"))
]
_LOOKING_BACK = ("first", "last", "current", "previous", "preceding", "following", "isBoundary", "getText")

# One that knows abbreviations (`en@ss=standard`) is of the base class, and tells nothing.
_locales: kit.Records[str] = kit.Records()


def install() -> None:
    def note(iterator: Any, locale: Any) -> None:
        if type(iterator) is icu.BreakIterator:
            _locales.set(iterator, locale.getName())

    native.watch(icu.BreakIterator, "createSentenceInstance", note)


def _create(kind: str | None, source: Any) -> Any:
    if kind is None:
        return icu.RuleBasedBreakIterator(source)
    return getattr(icu.BreakIterator, f"create{kind}Instance")(icu.Locale.createFromName(source))


def _origin(iterator: Any) -> tuple[str | None, Any]:
    """Its kind and locale, or None and its compiled rules."""
    if type(iterator) is icu.BreakIterator:
        return "Sentence", kit.require(_locales.get(iterator))
    if iterator == icu.RuleBasedBreakIterator():  # asking it for its rules would crash
        raise shims.ShimsError("it has no rules. Give it some.")
    rules, locale = iterator.getBinaryRules(), iterator.getLocale().getName()
    ways = [(kind, locale) for kind in _KINDS] + [("Line", f"{locale}@{each[:-1]}") for each in _LINE_KEYWORDS[1:]]
    for way in ways:
        other = _create(*way)
        if other.getBinaryRules() == rules and other.getLocale().getName() == locale:
            return way
    if locale:
        raise shims.ShimsError(f"its rules are none that {locale} is known to have. Create it inside the function.")
    return None, rules


@native.recipe(icu.BreakIterator)
def _reduce_filtered(iterator: Any) -> Any:
    return _reduce(iterator)


@native.recipe(icu.RuleBasedBreakIterator)
def _reduce(iterator: Any) -> Any:
    return _iterator, (*_origin(iterator), iterator.getText().getText(), iterator.current())


def _iterator(kind: str | None, source: Any, text: str, position: int) -> Any:
    iterator = _create(kind, source)
    iterator.setText(text)
    if position:
        iterator.isBoundary(position)  # moves there
    return iterator


@shims.identity(icu.BreakIterator)
@shims.identity(icu.RuleBasedBreakIterator)
def _identity(iterator: Any) -> Any:
    if type(iterator) not in (icu.BreakIterator, icu.RuleBasedBreakIterator):
        return NotImplemented
    origin, text, position = _origin(iterator), iterator.getText(), iterator.current()
    fields = {"<origin>": origin, "<ICU>": icu.ICU_VERSION}
    return {**fields, "text.finished" if position == text.endIndex() else "text.ahead": (text.getText(), position)}


shims.noise(
    icu.BreakIterator,
    "it has run to the end of this text, and the next setText() replaces it",
    "text.finished",
    unless=(*_LOOKING_BACK, "nextBoundary"),
)
