"""Finds the files that a step's code names, by searching its constants and values for texts that may be paths.

Native code opens a file without any event that a watch could observe. But the code has to be given the path, and so the
step usually *holds* that path: as a constant, in a global or a field, or quoted in a query. This module guesses
generously. A wrong guess only adds an input, whereas a missed file could give stale rows.

Each function takes the walk that the step's key was computed from.
"""

from __future__ import annotations

import os
import re
import sys
from importlib.machinery import all_suffixes
from itertools import chain, islice
from pathlib import PurePath
from typing import Iterable, Iterator

from .._base.definitions import namespace_of
from .._files.file import File, is_current
from .._fingerprint.graph import FIELDS, FLAT, ITEMS, KEYS, TABLE, Node
from .._fingerprint.walk import Walk
from .picked import Picked

_MAX_TEXTS = 5000  # each costs a look at the disk. Beyond these, the strings among a step's values are taken for data.
_MAX_STRINGS_OF_TABLE = 10 * _MAX_TEXTS
_MAX_FOLDERS = 20  # in which names are tried
_MAX_NAMES = _MAX_TEXTS // _MAX_FOLDERS  # that are tried in each folder
_MAX_PATH_LENGTH = 1024  # characters

_MODULE_SUFFIXES = tuple(all_suffixes())
_QUOTED = re.compile(r"'([^'\n]+)'")
_PATTERN_WITH_EXTENSION = re.compile(r"[^\0*]*\*[^\0]*\.\w+")


def paths(walk: Walk, picked: Picked) -> list[str]:
    """The texts that may name a file, whether or not there is such a file now."""
    nodes = [node for node in walk.nodes if node not in picked.unreached]
    texts = _texts_to_try(walk, chain(picked.texts, _texts_in_values(nodes)))
    expanded = [os.path.expanduser(text) for text in texts]
    candidates = [*expanded, *_names_in_folders(_folders_among(expanded), texts), *_long_lists_of_files(nodes)]
    possible = [path for path in dict.fromkeys(candidates) if type(path) is str and _may_be_path(path)]
    return _without_loaded_modules(possible)


def patterns(walk: Walk) -> list[str]:
    """The glob patterns that the code quotes in a query, as in "select * from 'logs/*.csv'".

    A pattern must end in an extension, since any text may have a star.
    """
    return sorted(text for text in _quoted_in(walk.facts.strings) if _PATTERN_WITH_EXTENSION.fullmatch(text))


def by_content(walk: Walk) -> list[str]:
    """The paths of the step's `File`s. The key covers their content, so they are no inputs, and may be moved."""
    return [node.obj.path for node in walk.nodes if type(node.obj) is File and is_current(node.obj)]


def _texts_to_try(walk: Walk, in_values: Iterable[str]) -> list[str]:
    """All the code's constants that may be paths, and then as many texts from its values as the limit allows."""
    constants = {*walk.facts.strings, *_quoted_in(walk.facts.strings)}
    texts = dict.fromkeys(sorted(filter(_may_be_path, constants)))
    for text in in_values:
        if len(texts) >= _MAX_TEXTS:
            break
        texts[text] = None
    return list(texts)


def _texts_in_values(nodes: list[Node]) -> Iterator[str]:
    """Yield the strings and `Path`s among the step's values, except those that a shim's identity or recipe gave.

    A shim makes a `File` of each path that matters, so its other texts needn't be tried. The test for that is not
    `Node.in_shim`, which would leave out other nodes:

    - `in_shim` is also true inside an object whose shim only declares noise. Such a shim makes no `File`s, so those
      texts are tried here.
    - `in_shim` stays true below a function, such as a callback that a shimmed object holds. The shim knows nothing of
      the paths that the function uses, so the search starts again there.
    - `in_shim` is false for the shimmed object itself, whose fields are the very texts to leave out.
    """
    described_by_shim: set[Node] = set()
    for node in nodes:  # a parent comes before its children
        parts = node.parts
        if parts.kind != "function" and (parts.kind == "shimmed" or node.parent in described_by_shim):
            described_by_shim.add(node)
        elif issubclass(type(node.obj), PurePath):
            yield str(node.obj)
        elif parts.style is TABLE:
            yield from filter(_may_be_path, islice(parts.table.strings(), _MAX_STRINGS_OF_TABLE))
        elif parts.style is ITEMS:
            yield from _possible_paths(parts.content)
        elif parts.style in (FIELDS, KEYS):
            yield from _possible_paths(parts.content.values())


def _folders_among(texts: list[str]) -> list[str]:
    """The folders that the code may join a name to: those that it names, and those of the source files that it names.

    The second kind is for ``Path(__file__).parent / "words.txt"``. A text such as "/" or ".." isn't taken for a folder.
    """
    folders = [text for text in texts if text.strip("./\\") and os.path.isdir(text)]
    folders += [os.path.dirname(text) for text in texts if text.endswith(".py") and os.path.isfile(text)]
    return folders


def _names_in_folders(folders: list[str], texts: list[str]) -> list[str]:
    """Each folder joined with each text that looks like a file's name, as ``f"{folder}/words.txt"`` would join them."""
    names = [text.lstrip("/\\") for text in texts if "." in text[1:]]
    joined = []
    for folder in folders[:_MAX_FOLDERS]:
        joined += [os.path.join(folder, name) for name in names[:_MAX_NAMES]]
    return joined


def _long_lists_of_files(nodes: list[Node]) -> list[object]:
    """All the items of each long list of scalars whose first item names a file, as in a list of shards."""
    items: list[object] = []
    for node in nodes:
        if node.parts.style is FLAT and type(node.obj) in (list, tuple):
            first = node.obj[0]
            if type(first) is str and os.path.isfile(first):
                items += node.obj
    return items


def _without_loaded_modules(paths: list[str]) -> list[str]:
    """Leave out the source files of modules, which code holds as `__file__`. They count as code, not by their text."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)  # which may have any name
    if not any((path.endswith(_MODULE_SUFFIXES) or path == script) and os.path.isfile(path) for path in paths):
        return paths  # to list all modules takes a millisecond
    module_files = {namespace_of(module).get("__file__") for module in list(sys.modules.values())}
    return [path for path in paths if os.path.abspath(path) not in module_files]


def _quoted_in(texts: Iterable[str]) -> set[str]:
    """All that stands between single quotes in these texts."""
    quoted: set[str] = set()
    for text in texts:
        if "'" in text:
            quoted.update(_QUOTED.findall(text))
    return quoted


def _possible_paths(values: Iterable[object]) -> Iterator[str]:
    return (value for value in values if type(value) is str and _may_be_path(value))


def _may_be_path(text: str) -> bool:
    return 0 < len(text) <= _MAX_PATH_LENGTH and "\n" not in text and "\0" not in text
