"""What a MeCab tagger was started with, for both of its Python bindings."""

from __future__ import annotations

import contextlib
import os
import shlex
from typing import Iterator, NamedTuple, Sequence

import shims

_PATHS = {"-r": "rcfile", "-d": "dicdir", "-u": "userdic"}
_FLAGS = {"-a", "-p", "-m", "-C", "-D", "-P", "-v", "-h"}  # the short options that take no value
_DICTIONARY = ("sys.dic", "unk.dic", "matrix.bin", "char.bin", "dicrc")
_SYSTEM_RC = ("/usr/local/etc/mecabrc", "/etc/mecabrc")


class Setup(NamedTuple):
    """All that decides how a tagger behaves, with no paths but the files' own. Part of the stored format."""

    options: tuple[str, ...]
    settings: tuple[bytes, ...]  # the lines of the rc file
    dictionary: dict[str, shims.File]
    user_dictionaries: tuple[shims.File, ...]


def record(arguments: str, dictionaries: Sequence[str]) -> Setup:
    """For a tagger that was just made from ``arguments``, and reports these dictionary files, the system's first."""
    options, paths = _split(shlex.split(arguments))
    folder = os.path.dirname(dictionaries[0])
    # MeCab maps all but dicrc into memory, so a write into one of them changes the tagger.
    dictionary = {name: shims.File(os.path.join(folder, name), live=name != "dicrc") for name in _DICTIONARY}
    users = tuple(shims.File(path, live=True) for path in dictionaries[1:])
    return Setup(options, _settings(paths.get("rcfile")), dictionary, users)


@contextlib.contextmanager
def arguments(setup: Setup) -> Iterator[str]:
    """The arguments that start the same tagger, whatever the folder and $MECABRC are now. Use them in the block."""
    import tempfile  # takes as long as importing fugashi

    with tempfile.TemporaryDirectory(prefix="shims-mecab-") as scratch:
        rc = os.path.join(scratch, "mecabrc")
        with open(rc, "wb") as file:
            file.write(b"".join(line + b"\n" for line in setup.settings))
        paths = {name: os.fspath(file) for name, file in setup.dictionary.items()}
        folder = os.path.dirname(paths["sys.dic"])
        if any(path != os.path.join(folder, name) for name, path in paths.items()):  # found in several places
            folder = scratch
            for name, path in paths.items():
                os.symlink(path, os.path.join(scratch, name))
        users = ",".join('"{}"'.format(os.fspath(file).replace('"', '""')) for file in setup.user_dictionaries)
        yield shlex.join([*setup.options, "-r", rc, "-d", folder, *(["-u", users] if users else [])])


def _split(words: list[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The options that aren't paths, and those that are."""
    options, paths, rest = [], {}, iter(words)
    for word in rest:
        is_long = word.startswith("--")
        name, value = word[2:].partition("=")[::2] if is_long else (_PATHS.get(word[:2], ""), word[2:])
        if name in _PATHS.values():
            paths[name] = value or next(rest, "")
        else:
            takes_next = len(word) == 2 and word[0] == "-" and word not in _FLAGS
            options.append(word + next(rest, "") if takes_next else word)
            if takes_next and options[-1] == word:  # an empty value can't be joined on
                options.append("")
    return tuple(options), paths


def _settings(path: str | None) -> tuple[bytes, ...]:
    """The rc file's lines, but for comments and paths. The search is MeCab's own, from load_dictionary_resource."""
    home = os.path.join(os.environ["HOME"], ".mecabrc") if "HOME" in os.environ else None
    found = next(filter(os.path.isfile, filter(None, (path, home, os.environ.get("MECABRC"), *_SYSTEM_RC))), None)
    if found is None:
        raise shims.ShimsError("MeCab read an rc file from a place that shims doesn't know. Name it with -r.")
    with open(found, "rb") as file:
        lines = [line for line in file.read().split(b"\n") if line and line[:1] not in b";#"]
    return tuple(line for line in lines if line.partition(b"=")[0].strip() not in (b"dicdir", b"userdic"))
