"""Pygments: a lexer's rules are compiled when its class is first called, which unpickling doesn't do.

Token types are compared by identity, and their pickles make new ones.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

import shims
from shims import kit


@shims.recipe("pygments.token:_TokenType")
def _reduce_token(token: Any) -> Any:
    return kit.Direct(sys.modules["pygments.token"].string_to_tokentype, (".".join(token),))


shims.identity("pygments.token:_TokenType")(lambda token: ".".join(token))


def _state(lexer: Any) -> tuple[str | None, dict[str, Any]]:
    """Some classes have variants of their rules, and give each lexer one of them."""
    variants = vars(type(lexer)).get("_all_tokens", {})
    variant = next((name for name, rules in variants.items() if rules is vars(lexer).get("_tokens")), None)
    return variant, kit.attributes(lexer, () if variant is None else ("_tokens",))


@shims.recipe("pygments.lexer:RegexLexer", unless_getstate=True)
def _reduce_lexer(lexer: Any) -> Any:
    variant, attributes = _state(lexer)
    return _lexer, (type(lexer), variant), (attributes, kit.slots(lexer)) if kit.slots(lexer) else attributes


@shims.identity("pygments.lexer:RegexLexer", unless_getstate=True)
def _identity(lexer: Any) -> Any:
    variant, attributes = _state(lexer)
    return {**attributes, "<variant>": variant}


def _lexer(cls: Any, variant: str | None) -> Any:
    if "_all_tokens" not in vars(cls):
        cls._all_tokens, cls._tmpname = {}, 0
    if "_tokens" not in vars(cls) and not getattr(cls, "token_variants", False):
        cls._tokens = cls.process_tokendef("", cls.get_tokendefs())
    lexer = cls.__new__(cls)
    if variant is not None:
        lexer._tokens = cls._all_tokens.get(variant) or cls.process_tokendef(variant)
    return lexer


@shims.recipe("pygments.lexers.python:PythonConsoleLexer")
def _reduce_console(lexer: Any) -> Any:
    """One of its inner lexers has a class that the constructor defines."""
    if "<locals>" not in type(getattr(lexer, "language_lexer", None)).__qualname__:
        return NotImplemented
    return _console_lexer, (type(lexer), lexer.options), kit.state(lexer, ("language_lexer",))


def _console_lexer(cls: type, options: dict[str, Any]) -> Any:
    return kit.construct(cls, importlib.import_module("pygments.lexers.python").PythonConsoleLexer, **options)


# The rules of a class of the user's travel by value, with these among them.
shims.recipe("pygments.lexer:_inherit")(lambda marker: (_inherit, ()))
shims.recipe("pygments.lexer:combined")(lambda states: kit.Direct(type(states), tuple(states)))


def _inherit() -> Any:
    return importlib.import_module("pygments.lexer").inherit


for _cls, _field in (("textfmts:HttpLexer", "content_type"), ("sql:PostgresBase", "text")):
    shims.noise(f"pygments.lexers.{_cls}", "set anew for each text", _field, unless=())
for _cls, _field in (("html:HtmlFormatter", "span_element_openers"), ("svg:SvgFormatter", "_stylecache")):
    shims.noise(f"pygments.formatters.{_cls}", "the markup of each token type so far", _field, unless=())


def sample() -> Any:
    return importlib.import_module("pygments.lexers").get_lexer_by_name("ini")
