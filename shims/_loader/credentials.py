"""Keeping a client's API key or password out of cache keys and, where the environment holds it, out of pickles.

A shim marks a credential with `secret`. The fingerprint ignores a marked value. When the value is pickled, each part
that the environment holds is cut out. The pickle gets the variable's name, and the loading process reads its own
variable of that name. The rest of the credential is in the pickle.

    the credential        the environment                    what the pickle holds
    "Token key=KEY"       API_KEY=KEY                        "Token key=", $API_KEY
    "Basic bWU6S0VZ"      API_KEY=KEY                        "Basic ", the base64 of ("me:", $API_KEY)
    "p@ss"                DB_URL=postgres://me:p%40ss@host   the password in $DB_URL
    "KEY2"                API_KEYS=KEY1,KEY2                 characters 5 to 9 of $API_KEYS

The loading process may have a newer key in that variable, and then uses it. But a match can be chance: a short text
such as "postgres", or $PROJECT inside the password "my-company-project-2024". And a position means nothing in another
value. So these come with a checksum, and load only where the variable gives the same text.
"""

from __future__ import annotations

import base64
import functools
import os
import re
from typing import Any, Callable, Iterator, NamedTuple, Tuple, Union
from urllib.parse import quote, quote_plus, unquote

from .._base.errors import ShimsError
from .._registry import declared

_LONG = 16  # a text of this length is in no variable by chance
_MIN_WORD_LENGTH = 4  # "1" or "on" is a word of too many texts
_IN_WORD = r"[\w./-]"
_LONG_WORD = rf"""[^\s=:,;&?@"']{{{_LONG},}}|(?<=/)[\w-]{{{_LONG},}}"""
_BASE64 = r"[A-Za-z0-9+/]{6,}={0,2}"
# The shell sets these, differently on each host. A password that is the account's name didn't come from there.
_OF_THE_HOST = (
    "USER", "USERNAME", "LOGNAME", "HOSTNAME", "SHLVL", "HOME", "PWD", "OLDPWD", "PS1",
    "CONDA_DEFAULT_ENV", "CONDA_PROMPT_MODIFIER", "VIRTUAL_ENV_PROMPT",
)  # fmt: skip

# A credential is stored as a tuple of parts. This is a stored format. A part is a text that stands for itself, or:
#   ("variable", places, checksum)   the text at the first `_Place` that has this checksum; with None, any text
#   ("base64", parts)                these parts, joined and encoded
Part = Union[str, Tuple[Any, ...]]


def _password_in(url: str) -> str:
    _scheme, _, rest = url.partition("://")
    login, _, _host = rest.rpartition("@")
    _user, _, password = login.partition(":")
    return unquote(password)


# What programs and libraries make of a variable's value. The names are stored in pickles.
_FORMS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "password": _password_in,
    "stripped": str.strip,
    "unquoted": unquote,
    "quoted": lambda text: quote(os.fsencode(text), safe=""),
    "quoted path": lambda text: quote(os.fsencode(text)),
    "quoted query": lambda text: quote_plus(os.fsencode(text)),
}


class Secret:
    """A value that is marked as a credential. `secret` says what the fields mean."""

    def __init__(self, value: object, variables: tuple[str, ...], counts: bool = False) -> None:
        self.value = value
        self.variables = variables
        self.counts = counts

    def __repr__(self) -> str:
        return "<a credential>"


def secret(value: Any, *variables: str, counts: bool = False) -> Any:
    """A credential, for a recipe or an identity. It loads as ``value``. The library reads it from ``variables``.

    With ``counts=True`` it is a text that may hold a credential or an option, such as a user's name or a cookie. It
    counts in the key, only its long parts are looked for in the environment, and a copy needs the same ones.
    """
    if counts and not (isinstance(value, (str, bytes)) and len(value) >= _LONG):
        return value
    return Secret(value, variables, counts) if value else value


def _identity(marked: Secret) -> object:
    return declared.SameAs(marked.value) if marked.counts else NotImplemented


declared.identities[Secret] = [_identity]


class _Place(NamedTuple):
    """Where the environment holds a text. Pickles have this as a plain tuple."""

    variable: str
    form: str
    span: tuple[int, int] | None = None  # None for the whole value

    def read(self) -> str:
        text = _FORMS[self.form](os.environ.get(self.variable, ""))
        return text if self.span is None else text[slice(*self.span)]


def source_of(credential: Secret) -> tuple[tuple[Part, ...], bool] | None:
    """The arguments with which `read` gives the credential. None if the environment holds no part of it."""
    value = credential.value
    if not isinstance(value, (str, bytes)):
        return None
    environment = hash(tuple(os.environ.items()))
    parts = _cut_once(os.fsdecode(value), credential.variables, credential.counts, environment)
    if all(isinstance(part, str) for part in parts):
        return None
    return parts, isinstance(value, bytes)


@functools.lru_cache(maxsize=256)
def _cut_once(text: str, variables: tuple[str, ...], counts: bool, environment: int) -> tuple[Part, ...]:
    """A pool pickles a client for each task. ``environment`` is only there to repeat the search after a change."""
    return _cut(text, Secret(text, variables, counts))


def _cut(text: str, credential: Secret) -> tuple[Part, ...]:
    """The text as parts. The best match in the environment is cut out, and then the same is done on both sides."""
    if not text:
        return ()
    places: dict[tuple[int, int], list[_Place]] = {}  # by the span of the text that they hold
    for held, place in _candidates(text, credential.variables):
        if len(held) >= _LONG or not credential.counts:
            span = _find(held, text)
            if span is not None:
                places.setdefault(span, []).append(place)
    if not places:
        return _cut_base64(text, credential)

    def rank(span: tuple[int, int]) -> tuple[bool, int]:
        """A long value of its own beats a piece of another variable, which may only quote it."""
        length = span[1] - span[0]
        return length >= _LONG and any(place.span is None for place in places[span]), length

    start, end = max(places, key=rank)
    is_in_a_word = re.search(_IN_WORD, text[:start][-1:] + text[end:][:1]) is not None
    part = _reference(text[start:end], places[start, end], credential, is_in_a_word)
    return (*_cut(text[:start], credential), part, *_cut(text[end:], credential))


def _cut_base64(text: str, credential: Secret) -> tuple[Part, ...]:
    for match in re.finditer(_BASE64, text):
        try:
            decoded = base64.b64decode(match[0]).decode()
        except ValueError:
            continue
        parts = _cut(decoded, credential)
        if parts != (decoded,) and _to_base64(decoded) == match[0]:
            return (text[: match.start()], ("base64", parts), *_cut(text[match.end() :], credential))
    return (text,)


def _candidates(text: str, named: tuple[str, ...]) -> Iterator[tuple[str, _Place]]:
    """The texts in the environment that ``text`` may hold. The variables that the shim names come first."""
    others = sorted(os.environ.keys() - {*named, *_OF_THE_HOST})
    for variable in (*named, *others):
        value = os.environ.get(variable, "")
        for held, form, span in _texts_in(value):
            yield held, _Place(variable, form, span)
        for form in _forms_with_pieces(value):
            span = _find(text, _FORMS[form](value))
            if span is not None:
                yield text, _Place(variable, form, span)


def _forms_with_pieces(value: str) -> tuple[str, ...]:
    """The pieces of a path such as $VIRTUAL_ENV are names of folders. They turn up in other texts, and are no keys."""
    return () if os.path.isabs(value) else ("plain", "unquoted")


@functools.lru_cache(maxsize=8192)  # Kubernetes sets thousands of variables
def _texts_in(value: str) -> list[tuple[str, str, tuple[int, int] | None]]:
    """Each form of a variable's value, and each long word in it, with the form and the span that give it."""
    found: dict[str, tuple[str, tuple[int, int] | None]] = {}
    for form, convert in _FORMS.items():
        found.setdefault(convert(value), (form, None))
    for form in _forms_with_pieces(value):
        for word in re.finditer(_LONG_WORD, _FORMS[form](value)):
            found.setdefault(word[0], (form, word.span()))
    return [(text, form, span) for text, (form, span) in found.items() if text]


def _find(part: str, text: str) -> tuple[int, int] | None:
    """Where the text holds this part. A short one must be the whole text, or a word of its own."""
    start = text.find(part)
    if start < 0:
        return None
    if len(part) >= _LONG or part == text:
        return start, start + len(part)
    if len(part) < _MIN_WORD_LENGTH:
        return None
    word = re.search(f"(?<!{_IN_WORD}){re.escape(part)}(?!{_IN_WORD})", text)
    return word.span() if word else None


def _reference(held: str, places: list[_Place], credential: Secret, is_in_a_word: bool) -> Part:
    """The part that stands for a text which these places hold."""
    for place in places:
        is_no_chance = not is_in_a_word and (len(held) >= _LONG or place.variable in credential.variables)
        if is_no_chance and place.span is None and not credential.counts:
            return "variable", (tuple(place),), None
    return "variable", tuple(map(tuple, places)), _checksum(held)


@functools.lru_cache(maxsize=64)
def _checksum(text: str) -> bytes:
    """Slow and short, so that it is of little help in guessing a password."""
    import hashlib

    return hashlib.pbkdf2_hmac("sha256", os.fsencode(text), b"shims", 50_000, dklen=4)


def read(parts: Any, is_bytes: Any) -> str | bytes:
    """The credential that `source_of` described, from the environment of this process.

    Older pickles call this with the arguments of `_read_one_variable`.
    """
    if isinstance(parts, str):
        return _read_one_variable(parts, before=is_bytes)
    text = _join(parts)
    return os.fsencode(text) if is_bytes else text


def _read_one_variable(variable: str, before: str | None) -> str:
    """``before`` is the text in front of the variable's value, or None for the password of the URL in the variable."""
    if before is None:
        return _look_up([_Place(variable, "password")], None)
    return before + _look_up([_Place(variable, "plain")], None)


def _join(parts: tuple[Part, ...]) -> str:
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif part[0] == "base64":
            texts.append(_to_base64(_join(part[1])))
        else:
            _kind, places, checksum = part
            texts.append(_look_up([_Place(*place) for place in places], checksum))
    return "".join(texts)


def _look_up(places: list[_Place], checksum: bytes | None) -> str:
    for place in places:
        text = place.read()
        if text and (checksum is None or _checksum(text) == checksum):
            return text
    names = " or ".join(dict.fromkeys(f"${place.variable}" for place in places))
    fix = "Set that variable here too" if checksum is None else "Set that variable here too, to the same value"
    raise ShimsError(f"its credential came from {names}, and so was not pickled. {fix}.")


def _to_base64(text: str) -> str:
    return base64.b64encode(os.fsencode(text)).decode()
