"""Lark: a parser holds a module, closures, and tables that were built from sets. A token's pickle forgets its end.

The compiled rules and terminals are read from the parser, so imported grammars count, and a copy needs no files.
"""

from __future__ import annotations

from typing import Any

import lark
from lark.grammar import Rule
from lark.lexer import TerminalDef
from lark.load_grammar import Grammar

import shims
from shims import kit

_BUILT = {"lexer", "lexer_conf", "options", "parser", "rules", "terminals"}
_BUILT |= {"_callbacks", "_parse_tree_builder", "_terminals_dict"}
# What these options did is in the rules and terminals.
_APPLIED = {"cache": False, "cache_grammar": False, "edit_terminals": None, "import_paths": (), "priority": "normal"}

kit.expect(lark.Lark, "memo_serialize", "_load")


@shims.identity(lark.Lark, unless_getstate=True)
def _identity(parser: Any) -> Any:
    options = {f"options.{name}": value for name, value in parser.options.options.items()}
    # By their text, as lark's own cache gives plain strings where compiling gives tokens.
    compiled = {"rules": _plain(parser.rules), "terminals": _plain(parser.terminals)}
    return {**kit.attributes(parser, _BUILT), **options, **compiled, "ignore_tokens": _plain(parser.lexer_conf.ignore)}


def _plain(value: Any) -> Any:
    if hasattr(value, "serialize"):
        return _plain(value.serialize())
    if isinstance(value, dict):
        return {name: sorted(item) if name == "flags" else _plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    return str(value) if isinstance(value, str) else value


shims.noise(lark.Lark, "the rules and terminals count instead", "grammar", "source_grammar", unless=())
shims.noise(
    lark.Lark, "the rules and terminals count instead", "options.edit_terminals", "options.import_paths", unless=()
)
shims.noise(lark.Lark, "where it was read from", "source_path", "options.source_path", "options.cache", unless=())


@shims.recipe(lark.Lark, unless_getstate=True)
def _reduce(parser: Any) -> Any:
    options = parser.options.options
    if options["parser"] == "lalr":  # its table takes seconds to build
        data, memo = parser.memo_serialize([TerminalDef, Rule])
        # Lark saves a rule's name as a string, which would change the type of each tree's `data`.
        names = {str(rule.origin.name): rule.origin.name for rule in parser.rules}
        for origin in (entry["origin"] for entry in memo.values() if "origin" in entry):
            origin["name"] = names.get(origin["name"], origin["name"])
        return _from_table, (type(parser), {**data, "options": {}}, memo, options), kit.state(parser, _BUILT)
    compiled = parser.terminals, parser.rules, parser.lexer_conf.ignore
    return _from_rules, (type(parser), compiled, options), kit.state(parser, _BUILT)


def _from_table(cls: type, data: dict[str, Any], memo: Any, options: dict[str, Any]) -> Any:
    return lark.Lark._load(kit.blank(cls), {"data": {**data, "options": options}, "memo": memo})


def _from_rules(cls: type, compiled: tuple[Any, ...], options: dict[str, Any]) -> Any:
    grammar = kit.blank(Grammar, {"compile": lambda *_: compiled})
    applied = {name: value for name, value in _APPLIED.items() if name in options}
    parser = kit.construct(cls, lark.Lark, grammar, **{**options, **applied})
    parser.options.options.update(options)
    del parser.grammar
    return parser


@shims.recipe(lark.Token)
def _reduce_token(token: Any) -> Any:
    ends = {name: getattr(token, name, None) for name in ("end_line", "end_column", "end_pos")}
    if set(ends.values()) == {None}:
        return NotImplemented
    return kit.Direct(*token.__reduce__(), (None, ends))


@shims.identity(lark.Token)
def _token(token: Any) -> Any:
    return {**kit.attributes(token), **kit.slots(token), "<text>": str.__str__(token)}


@shims.identity(lark.Tree, unless_getstate=True)
def _tree(tree: Any) -> Any:
    """Reading `meta` gives a tree an empty one."""
    fields = {**kit.attributes(tree), **kit.slots(tree)}
    if getattr(fields.get("_meta"), "__dict__", None) == {"empty": True}:
        fields["_meta"] = None
    return fields


@shims.recipe("lark.parsers.lalr_analysis:Action")
def _reduce_action(action: Any) -> Any:
    """An interactive parser holds a table of these, and tells a shift from a reduction by identity."""
    return _action, (action.name,)


def _action(name: str) -> Any:
    return getattr(lark.parsers.lalr_analysis, name)


shims.noise("lark.tree_matcher:TreeMatcher", "a parser for each rule that it has met", "_parser_cache", unless=())


def sample() -> Any:
    return lark.Lark('start: "a"+', parser="lalr")
