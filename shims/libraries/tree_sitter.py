"""tree-sitter: a Language is a bare pointer into a compiled grammar, so it can't be pickled, nor can what holds one."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import operator
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import BuiltinFunctionType
from typing import Any

import tree_sitter
from xxhash import xxh3_128_hexdigest

import shims
from shims import kit

kit.expect(tree_sitter.Parser, "included_ranges", "language")
# By the grammar's address, which is never reused, as Python never unloads an extension module.
_grammars: dict[int, tuple[str, str, str]] = {}
_make_language = tree_sitter.Language.__init__
_NODE = operator.attrgetter("type", "grammar_id", "byte_range", "is_missing", "is_extra", "has_error", "parse_state")


def _grammar(language: Any) -> tuple[str, str, str]:
    """The extension module and function that return this grammar, and the checksum of that module."""
    address = hash(language)
    if address not in _grammars:
        module, function = _find(address)
        if _was_replaced(address):
            raise shims.ShimsError(f"{module.__file__} was replaced after it was imported. Restart Python.")
        _grammars[address] = module.__name__, function, shims.File(module.__file__).checksum
    return _grammars[address]


def _find(address: int) -> tuple[Any, str]:
    for name, module in list(sys.modules.items()):
        if name.startswith("tree_sitter_") and str(getattr(module, "__file__", "")).endswith(tuple(EXTENSION_SUFFIXES)):
            for function, value in vars(module).items():
                if function.startswith("language") and type(value) is BuiltinFunctionType:
                    probe = tree_sitter.Language.__new__(tree_sitter.Language)
                    with contextlib.suppress(TypeError, ValueError):  # it is some other function
                        _make_language(probe, value())
                        if hash(probe) == address:
                            return module, function
    raise shims.ShimsError(
        "its grammar is not from the `language` function of a tree_sitter_* package, so it can't be found again.\n"
        "Install the grammar as such a package, or create the Language inside the function."
    )


def _was_replaced(address: int) -> bool:
    """Whether the file that is mapped there is gone. Only Linux tells."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        spans = (line.split()[0].split(b"-") for line in maps if line.endswith(b" (deleted)\n"))
        return any(int(start, 16) <= address < int(end, 16) for start, end in spans)
    return False


@shims.recipe(tree_sitter.Language)
def _reduce_language(language: Any) -> Any:
    return _language, _grammar(language)


def _language(module: str, function: str, checksum: str) -> Any:
    language = tree_sitter.Language(getattr(importlib.import_module(module), function)())
    if _grammar(language)[2] != checksum:
        raise shims.ShimsError(f"{module} is another build of the grammar than was pickled. Install the same one here.")
    return language


@shims.recipe(tree_sitter.Parser)
def _reduce_parser(parser: Any) -> Any:
    ranges = list(map(_plain, parser.included_ranges))
    settings = {name: getattr(parser, name, None) for name in ("language", "logger", "timeout_micros")}
    return _parser, (ranges, {name: value for name, value in settings.items() if value not in (None, 0)})


def _parser(ranges: list[Any], settings: dict[str, Any]) -> Any:
    parser = tree_sitter.Parser(included_ranges=[tree_sitter.Range(*each) for each in ranges])
    for name, value in settings.items():
        setattr(parser, name, value)
    return parser


def _plain(span: Any) -> tuple[Any, ...]:
    return tuple(span.start_point), tuple(span.end_point), span.start_byte, span.end_byte


@shims.recipe(tree_sitter.Range)
def _reduce_range(span: Any) -> Any:
    return tree_sitter.Range, _plain(span)


@shims.recipe(tree_sitter.Point)
def _reduce_point(point: Any) -> Any:
    """Once a named tuple, it is now native, and its own pickle doesn't load."""
    return NotImplemented if hasattr(point, "_fields") else (tree_sitter.Point, tuple(point))


def _source(tree: Any) -> bytes:
    """The root leaves out the blanks before it. To read those, it is moved back by an offset that wraps around."""
    root = tree.root_node
    try:
        text = root.text
    except TypeError:
        raise shims.ShimsError("this version can't read its text from a function. Parse it from bytes.") from None
    if text is None or root.has_changes:
        raise shims.ShimsError("it was edited, so it fits no text. Parse the new text, and keep that tree.")
    start, size = root.start_byte, root.end_byte - root.start_byte
    if not size:
        return bytes(b"\n" * root.start_point[0] + b" " * root.start_point[1]).rjust(start)
    windows = (tree.root_node_with_offset((at - start) % 2**32, (0, 0)).text for at in range(0, start, size))
    return b"".join(windows)[:start] + bytes(text)


def _checksum(tree: Any) -> str:
    """Of all its nodes. With an old tree to go by, the same text may have been parsed in another way."""
    cursor, depth, nodes = tree.walk(), 0, []
    while True:
        node = cursor.node
        nodes.append((depth, cursor.field_id, *node.start_point, *node.end_point, *_NODE(node)))
        if cursor.goto_first_child():
            depth += 1
            continue
        while not cursor.goto_next_sibling():
            if not cursor.goto_parent():
                return xxh3_128_hexdigest(repr(nodes).encode())
            depth -= 1


@shims.recipe(tree_sitter.Tree)
def _reduce_tree(tree: Any) -> Any:
    source = _source(tree)
    ranges = list(map(_plain, tree.included_ranges))
    nodes = _checksum(tree)
    # Before QueryCursor came, a tree didn't keep its language alive, so asking for it could crash.
    is_safe = hasattr(tree_sitter, "QueryCursor")
    languages = [tree.language] if is_safe else [_language(*each) for each in sorted(_grammars.values())]
    for encoding, language in itertools.product(("utf8", "utf16", "utf16be"), languages):
        with contextlib.suppress(ValueError):  # this version lacks that encoding
            if _checksum(_tree(language, source, ranges, encoding)) == nodes:
                return _tree, (language, source, ranges, encoding)
    raise shims.ShimsError("parsing its text again gives another tree. Parse it from bytes, without an old tree.")


def _tree(language: Any, source: bytes, ranges: list[Any], encoding: str) -> Any:
    return _parser(ranges, {"language": language}).parse(source, encoding=encoding)


shims.refuse(tree_sitter.Node, "it doesn't tell its tree. Hold the tree, and find the node in it.")
shims.refuse(
    tree_sitter.Query, "it doesn't tell its patterns. Hold their text, and make the Query inside the function."
)


def sample() -> Any:
    return tree_sitter.Parser()


def _note_grammar(_: None, language: Any, /, *args: Any, **kwargs: Any) -> None:
    kit.attempt(lambda: _grammar(language))  # now, before the grammar can be rebuilt


def install() -> None:
    kit.after(tree_sitter.Language, "__init__", _note_grammar)
