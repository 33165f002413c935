"""What a MeCab tagger was started with, for both of its Python bindings.

MeCab takes a command line, and finds an rc file and dictionaries by itself. `setup_of` works out what it found, and
`arguments` makes a command line that leads a copy to the same.
"""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from typing import Iterator, NamedTuple, Sequence

import shims

_PATHS = {"-r": "rcfile", "-d": "dicdir", "-u": "userdic"}
# The options that take no value.
_FLAGS = {"-a", "-p", "-m", "-C", "-D", "-P", "-v", "-h", "--all-morphs", "--partial", "--marginal"}
_FLAGS |= {"--allocate-sentence", "--dictionary-info", "--dump-config", "--version", "--help"}
_DICTIONARY = ("sys.dic", "unk.dic", "matrix.bin", "char.bin", "dicrc")
# MeCab doesn't tell which of these it was built to read.
_SYSTEM_RC = [f"{root}/etc/mecabrc" for root in ("", "/usr/local", "/opt/homebrew", "/opt/local", sys.prefix)]


class Setup(NamedTuple):
    """All that decides how a tagger behaves, with no paths but the files' own. Part of the stored format."""

    options: tuple[str, ...]
    settings: tuple[bytes, ...]  # the lines of the rc file
    dictionary: dict[str, shims.File]
    user_dictionaries: tuple[shims.File, ...]


def setup_of(arguments: str, dictionaries: Sequence[str]) -> Setup:
    """The setup of a tagger that was just made from ``arguments``. It reports ``dictionaries``, the system's first."""
    options, paths = _split(shlex.split(arguments))
    folder = os.path.dirname(dictionaries[0])
    # MeCab maps all but dicrc into memory, so a write into one of them changes the tagger.
    dictionary = {name: shims.File(os.path.join(folder, name), live=name != "dicrc") for name in _DICTIONARY}
    users = tuple(shims.File(path, live=True) for path in dictionaries[1:])
    return Setup(options, _settings(paths.get("rcfile")), dictionary, users)


@contextlib.contextmanager
def arguments(setup: Setup) -> Iterator[str]:
    """The arguments that start the same tagger, whatever the folder and $MECABRC are now. Use them in the block."""
    import shutil
    import tempfile  # takes as long as importing fugashi

    scratch = tempfile.mkdtemp(prefix="shims-mecab-")
    try:
        rc = os.path.join(scratch, "mecabrc")
        with open(rc, "wb") as file:
            file.write(b"".join(line + b"\n" for line in setup.settings))
        paths = {name: os.fspath(file) for name, file in setup.dictionary.items()}
        folder = os.path.dirname(paths["sys.dic"])
        if any(path != os.path.join(folder, name) for name, path in paths.items()):  # found in several places
            folder = scratch
            link_or_copy = os.symlink if os.name == "posix" else shutil.copyfile
            for name, path in paths.items():
                link_or_copy(path, os.path.join(scratch, name))
        users = ",".join('"{}"'.format(os.fspath(file).replace('"', '""')) for file in setup.user_dictionaries)
        words = [*setup.options, "-r", rc, "-d", folder]
        if users:
            words += ["-u", users]
        yield shlex.join(words)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)  # Windows keeps a file that is mapped


def _split(words: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The options that aren't paths, and those that are. It reads them as MeCab's Param::open does."""
    options = []
    paths = {}
    rest = iter(words)
    for word in rest:
        is_long = word.startswith("--")
        if is_long:  # as in "--dicdir=folder"
            name, equals, value = word.partition("=")
            has_value = bool(equals)
        else:  # as in "-dfolder"
            name, value = word[:2], word[2:]
            has_value = bool(value)
        if name == "--":  # MeCab reads no further
            break
        if name in _FLAGS or not word.startswith("-") or word == "-":
            options.append(word)
            continue
        if not has_value:
            value = next(rest, "")
        if name[2:] in _PATHS.values() or name in _PATHS:
            paths[_PATHS.get(name, name[2:])] = value
        elif is_long:
            options.append(f"{name}={value}")
        elif value:
            options.append(name + value)
        else:  # an empty value can't be joined on to a short option
            options += [name, ""]
    return tuple(options), paths


def _settings(path: str | None) -> tuple[bytes, ...]:
    """The rc file's lines, but for comments and paths. The search is MeCab's own, from load_dictionary_resource."""
    home = os.path.join(os.environ["HOME"], ".mecabrc") if "HOME" in os.environ else ""
    named = path or (home if os.access(home, os.R_OK) else os.environ.get("MECABRC"))
    candidates = [named] if named else list(filter(os.path.isfile, _SYSTEM_RC))
    contents = set(map(_lines, candidates))
    if len(contents) != 1:
        raise shims.ShimsError("shims can't tell which rc file MeCab read. Name it with -r.")
    return contents.pop()


def _lines(path: str) -> tuple[bytes, ...]:
    if not os.path.isfile(path) and os.devnull not in (path.lower(), os.path.realpath(path)):
        raise shims.ShimsError(f"its rc file, {path}, can't be read again. Name a regular file with -r.")
    with open(path, "rb") as file:
        lines = [line for line in file.read().split(b"\n") if line and line[:1] not in b";#"]
    return tuple(line for line in lines if line.partition(b"=")[0].strip() not in (b"dicdir", b"userdic"))
