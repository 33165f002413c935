"""Which files a view, a macro or a prepared statement reads anew for each query.

DuckDB's own parser says what a query selects from, and DuckDB works out each path and expands each pattern. So
``read_csv('data/' || '*')`` counts, and the text in ``where split = 'train'`` is not taken for a folder.
"""

from __future__ import annotations

import json
import os
import re
from typing import Any, Iterable, Iterator

import duckdb

import shims

from .catalog import Definition, ask

_READ_NO_FILE = ("generate_series", "json_each", "json_tree", "range", "repeat", "unnest")  # their arguments are data
_VIEW_HEAD = r'^(?:"[^"]*"|[^"])*? AS '
_DEFAULT = r":= '((?:[^']|'')*)'"  # a text, in a macro's signature


def files(connection: Any, definitions: Iterable[Definition], statements: Iterable[str]) -> dict[str, shims.File]:
    """By their paths as DuckDB spells them, which can be columns too. A folder on the search path counts whole."""
    patterns: list[str] = []
    queries, macros = list(statements), set()
    for definition in definitions:
        if definition.kind == "view":
            queries.append(re.sub(_VIEW_HEAD, "", definition.sql, count=1))
        elif definition.kind in ("macro", "table_macro"):
            queries.append(f"select ({definition.sql})")
            macros.add(definition.name.lower())
            patterns += _plausible(text.replace("''", "'") for text in re.findall(_DEFAULT, definition.signature))
    for query in queries:
        for node in _nodes(_parsed(connection, query)):
            patterns += _patterns(connection, node, macros)
    paths = {path for pattern in set(patterns) for path in _matches(connection, pattern)}
    paths.update(ask(connection, "select current_setting('file_search_path')")[0][0].split(","))
    return {path: shims.File(path) for path in sorted(paths) if os.path.exists(path)}


def _parsed(connection: Any, query: str) -> Any:
    tree = json.loads(ask(connection, "select json_serialize_sql($1::text)", query)[0][0])
    # DuckDB gives a tree only for a select. A statement that writes is not read for its sources.
    if tree["error"] and tree["error_type"] == "parser":
        raise shims.ShimsError(f"DuckDB can't tell what this reads: {query}\nConnect inside the function.")
    return tree


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _nodes(branch)


def _patterns(connection: Any, node: dict[str, Any], macros: set[str]) -> list[str]:
    """The paths and patterns that one node of a query selects from."""
    if node.get("type") == "BASE_TABLE":  # as in `from 'a.csv'` or `from a.csv`
        name = ".".join(filter(None, (node.get(part) for part in ("catalog_name", "schema_name", "table_name"))))
        return [name] if "." in name else []
    if node.get("type") != "TABLE_FUNCTION":
        return []
    call = node["function"]
    function = call["function_name"].lower()
    arguments = call.get("children") or [argument["expression"] for argument in call.get("arguments", ())]
    if function in macros:  # which may hand any of its arguments to a reader
        return _plausible(text for argument in arguments for text in _texts(connection, argument) or ())
    if function in _READ_NO_FILE or not arguments:
        return []
    texts = _texts(connection, arguments[0])
    if texts is None:
        raise shims.ShimsError(
            f"one of its macros works out the path for {function}(), so its files are unknown. Pass the whole path."
        )
    return texts


def _texts(connection: Any, expression: dict[str, Any]) -> list[str] | None:
    """The text or texts that an argument comes to. None if it depends on a macro's parameter."""
    if expression["class"] == "COLUMN_REF":  # a parameter by itself, or a path in double quotes
        return [".".join(expression["column_names"])]
    if expression["class"] in ("PARAMETER", "SUBQUERY"):
        return []
    query = _parsed(connection, "select 1")
    query["statements"][0]["node"]["select_list"] = [expression]
    try:
        ((value,),) = ask(connection, ask(connection, "select json_deserialize_sql($1::json)", json.dumps(query))[0][0])
    except duckdb.BinderException:
        return None
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]


def _plausible(texts: Iterable[str]) -> list[str]:
    """Of texts that need not be paths, leave out separators such as "/" and "*", which would match whole disks."""
    return [text for text in texts if re.search(r"\w", text)]


def _matches(connection: Any, pattern: str) -> list[str]:
    if pattern.startswith("file://"):
        pattern = pattern[len("file://") :]
    if not pattern or re.match(r"\w\w+://", pattern):  # what a server holds is out of sight
        return []
    if os.path.isdir(os.path.expanduser(pattern)):
        pattern = os.path.join(pattern, "**")
    try:
        return [path for (path,) in ask(connection, "from glob($1::text)", pattern)]
    except (duckdb.IOException, duckdb.PermissionException):  # then no query can read them either
        return []
