"""Sizes and lengths of time, as people type and read them."""

from __future__ import annotations

import re

_AMOUNT = r"\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"
_PREFIXES = {"k": "kilo", "m": "mega", "g": "giga", "t": "tera", "p": "peta"}
_BYTES = {"b": 1, "byte": 1, "bytes": 1}
for _power, (_letter, _word) in enumerate(_PREFIXES.items(), 1):
    _BYTES.update(dict.fromkeys([_letter, f"{_letter}b", f"{_word}byte", f"{_word}bytes"], 1000**_power))
    _BYTES.update(dict.fromkeys([f"{_letter}i", f"{_letter}ib"], 1024**_power))

_DAY = 24 * 3600
# There is no "m", which is minutes to some and months to others.
_WORDS_BY_SECONDS = {
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    _DAY: "d day days",
    7 * _DAY: "w wk wks week weeks",
    30 * _DAY: "mo mon month months",
    365 * _DAY: "y yr yrs year years",
}
_SECONDS = {word: seconds for seconds, words in _WORDS_BY_SECONDS.items() for word in words.split()}


def parse_size(text: str) -> int | None:
    """The bytes in "500MB", "1.5 GiB" or "50g". None for any other text, such as a number without a unit."""
    total = _total(text, _BYTES)
    return None if total is None else int(total)


def parse_duration(text: str) -> float | None:
    """The seconds in "30d", "2 weeks" or "1d12h". None for any other text, such as a number without a unit."""
    return _total(text, _SECONDS)


def _total(text: str, units: dict[str, int]) -> float | None:
    text = text.strip().lower()
    if text == "0":
        return 0
    if len(text) > 100 or not re.fullmatch(f"(?:{_AMOUNT})+", text):
        return None
    amounts = re.findall(_AMOUNT, text)
    if any(unit not in units for _, unit in amounts):
        return None
    return sum(float(number) * units[unit] for number, unit in amounts)


def as_size(size: float) -> str:
    """A size such as "466 kB" or "1.2 GB"."""
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


def as_duration(seconds: float) -> str:
    """A length of time such as "0.4 s", "12 min" or "3.5 h"."""
    if seconds < 0.05:
        return "under 0.1 s"
    if seconds < 9.95:
        return f"{seconds:.1f} s"
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
