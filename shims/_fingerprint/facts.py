"""What the user's code, as far as the walk has reached it, is known to name."""

from __future__ import annotations

import os
from itertools import compress
from typing import Any, Iterable

from .bytecode.summaries import Summary

# These tell the ranks of one job apart, and all of them must reach one key.
RANK_VARIABLES = frozenset(
    {"CUDA_VISIBLE_DEVICES", "GROUP_RANK", "LOCAL_RANK", "NODE_RANK", "RANK", "SLURM_LOCALID", "SLURM_PROCID"}
)
_NAME = 200  # characters
_ENVIRONMENT_READERS = frozenset({"environ", "environb", "expandvars", "getenv", "getenvb"})
# Through these, code gets at variables and names that it was never given.
_FRAMES = frozenset(
    {"_getframe", "currentframe", "extract_stack", "f_code", "f_locals", "f_globals", "gi_frame", "tb_frame"}
    | {"__closure__", "__globals__", "__self__", "get_objects", "get_referrers", "getclosurevars"}
)


class Facts:
    def __init__(self) -> None:
        self.attributes: set[str] = set()  # `x.name`, and names spelled in strings
        self.accessed: set[str] = set()  # `x.name` alone
        self.own_names: set[str] = set()  # `self.name`
        self.variables: set[str] = set()
        self.stored: set[str] = set()  # as in `Summary`
        self.ignored: dict[int, tuple[Any, set[Any]]] = {}  # for an object's id, itself and the fields to leave out
        self.strings: set[str] = set()
        self.asked: set[tuple[str, bool]] = set()  # the fields that would count if named; with `accesses`, True
        self.databases: set[str] = set()  # the files of SQLite connections
        self._sees_frames = False
        self.uses_libraries = False
        self.reads_environment = False
        self.environment_writes: set[str] = set()

    def learn(self, summary: Summary) -> None:
        self.attributes |= summary.attributes
        self.accessed |= summary.accessed
        self.own_names |= summary.own_names
        self.stored |= summary.stored
        self._sees_frames = self._sees_frames or not _FRAMES.isdisjoint(summary.attributes)
        self._sees_frames |= any(chain[-1] == "stack" and chain[0] in ("inspect", "stack") for chain in summary.globals)
        self.variables.update(chain[0] for chain in summary.globals)
        self.strings |= summary.strings
        self.environment_writes |= summary.environment_writes
        if not _ENVIRONMENT_READERS.isdisjoint(summary.attributes | {chain[0] for chain in summary.globals}):
            self.reads_environment = True

    def mention(self, values: Iterable[Any]) -> None:
        """Strings that code has at hand may be names too: ``os.environ[KEY]``, ``getattr(x, field)``."""
        for value in values:
            small = type(value) in (tuple, list) and len(value) <= 32
            for text in value if small else (value,):
                if type(text) is str and len(text) <= _NAME:
                    self.strings.add(text)

    def mention_all(self, scalars: list[Any]) -> None:
        """As `mention`, for many."""
        texts = list(filter(str.__instancecheck__, scalars))
        self.strings.update(compress(texts, map(_NAME.__ge__, map(len, texts))))

    def names(self, name: str, *, own: bool) -> bool:
        """Whether the code names a field; ``own`` if the field's owner may be the ``self`` of that code."""
        self.asked.add((name, False))
        if name in self.attributes or name in self.strings:
            return True
        return own and name in self.own_names

    def accesses(self, name: str, *, own: bool) -> bool:
        """As `names`, for code that surely takes a field of this name from something."""
        self.asked.add((name, True))
        is_by_string = name in self.strings and not self.variables.isdisjoint(("getattr", "vars"))
        return name in self.accessed or is_by_string or (own and name in self.own_names)

    def sees_frames(self) -> bool:
        return self._sees_frames

    def may_replace(self, name: str) -> bool:
        """Whether the code may put something else under this name, so that what is there now tells nothing."""
        return name in self.stored or "setattr" in self.variables

    def environment(self) -> dict[str, str]:
        """The environment variables that the code names. Any string may be one, as a helper may do the reading."""
        if not self.reads_environment:
            return {}
        # `_` is a common string, and the shell sets it to the path of the launcher.
        names = (self.strings | self.attributes) - {"_"}
        names.update(map(str.upper, self.strings - {"_"}) if "upper" in self.attributes else ())
        starts = tuple(text for text in self.strings if text.strip("_") and text.endswith("_"))  # f"APP_{name}"
        left_out = self.environment_writes | RANK_VARIABLES
        variables = sorted(item for item in os.environ.copy().items() if item[0] not in left_out)
        return {name: value for name, value in variables if name in names or name.startswith(starts)}
