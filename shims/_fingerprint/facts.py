"""What the user's code names, as far as one walk has reached that code.

Some things count only if the code might look at them: an environment variable, a field that is otherwise noise, the
name of a file. The walk can't know what the code will do, but it can collect every name and string in it. After

    def encode(row):
        return tokenizer.name_or_path + os.environ["SUFFIX"]

``variables`` has "tokenizer" and "os", ``accessed`` has "name_or_path" and "environ", and ``strings`` has "SUFFIX". The
facts are of all the code together, and don't say which object a name belongs to. They only grow, so a rule must ask its
questions through `Walk.decide`.
"""

from __future__ import annotations

import os
from itertools import compress
from typing import Any, Iterable

from .bytecode.summaries import Summary

# These tell the ranks of one job apart, and all the ranks must reach one key.
RANK_VARIABLES = frozenset(
    {"CUDA_VISIBLE_DEVICES", "GROUP_RANK", "LOCAL_RANK", "NODE_RANK", "RANK", "SLURM_LOCALID", "SLURM_PROCID"}
)
_LONGEST_NAME = 200  # characters; a longer string is taken for data
_MOST_NAMES = 32  # items; a longer list or tuple is taken for data
_ENVIRONMENT_READERS = frozenset({"environ", "environb", "expandvars", "getenv", "getenvb"})
# Through these attributes, code gets at variables and names that it was never given.
_FRAME_ATTRIBUTES = frozenset(
    {"_getframe", "currentframe", "extract_stack", "f_code", "f_locals", "f_globals", "gi_frame", "tb_frame"}
    | {"__closure__", "__globals__", "__self__", "get_objects", "get_referrers", "getclosurevars"}
)


class Facts:
    """The names in the user's code, and a few other things that one rule finds out and another part needs."""

    def __init__(self) -> None:
        self.accessed: set[str] = set()  # each `name` in `x.name`, where x is not `self` or `cls`
        self.attributes: set[str] = set()  # the same, and the words in short strings, as in "{0.name}"
        self.own_names: set[str] = set()  # each `name` in `self.name` and `cls.name`
        self.variables: set[str] = set()  # the globals and builtins that the code reads
        self.stored: set[str] = set()  # the globals, closure variables and attributes that the code assigns
        self.strings: set[str] = set()  # the code's constants, and the short strings that it has at hand
        self.reads_environment = False
        self.environment_writes: set[str] = set()  # the environment variables that the code sets
        self.uses_libraries = False  # whether an installed package was reached, other than Python and shims
        self.follows_installed = False  # whether an object was narrowed by its uses in installed code
        self.doubts_installed = False  # whether that proved unsafe; see `code.installed`
        self.databases: set[str] = set()  # the database files that the key leaves to the step's record
        # For `shims.ignore("args.output_dir")`: from an object's id to the object and its fields to leave out.
        self.ignored: dict[int, tuple[Any, set[Any]]] = {}
        self._sees_frames = False

    def learn(self, summary: Summary) -> None:
        """Add what one code object names."""
        variables = {dotted[0] for dotted in summary.globals}
        self.accessed |= summary.accessed
        self.attributes |= summary.attributes
        self.own_names |= summary.own_names
        self.variables |= variables
        self.stored |= summary.stored
        self.strings |= summary.strings
        self.environment_writes |= summary.environment_writes
        if not _ENVIRONMENT_READERS.isdisjoint(summary.attributes | variables):
            self.reads_environment = True
        # "stack" is too common a name to be one of `_FRAME_ATTRIBUTES`: it counts only as `inspect.stack` or by itself.
        calls_stack = any(dotted[-1] == "stack" and dotted[0] in ("inspect", "stack") for dotted in summary.globals)
        if calls_stack or not _FRAME_ATTRIBUTES.isdisjoint(summary.attributes):
            self._sees_frames = True

    def mention(self, values: Iterable[Any]) -> None:
        """Add the short strings among values that the code has at hand, and those in short lists and tuples.

        Such a string may be a name too, as in ``os.environ[KEY]`` or ``getattr(x, field)``.
        """
        for value in values:
            if type(value) is str:
                if len(value) <= _LONGEST_NAME:
                    self.strings.add(value)
            elif type(value) in (tuple, list) and len(value) <= _MOST_NAMES:
                for item in value:
                    if type(item) is str and len(item) <= _LONGEST_NAME:
                        self.strings.add(item)

    def mention_all(self, scalars: list[Any]) -> None:
        """Add the short strings in a table's column, without running Python code for each."""
        texts = list(filter(str.__instancecheck__, scalars))
        are_short = map(_LONGEST_NAME.__ge__, map(len, texts))
        self.strings.update(compress(texts, are_short))

    def names(self, name: str, *, own: bool) -> bool:
        """Whether the code may name a field, as an attribute or in a string.

        ``own`` says that the field's owner may be the ``self`` of the user's methods, so that ``self.name`` counts too.
        """
        if name in self.attributes or name in self.strings:
            return True
        return own and name in self.own_names

    def accesses(self, name: str, *, own: bool) -> bool:
        """Whether the code surely takes a field of this name from something. This is stricter than `names`."""
        is_by_string = name in self.strings and not self.variables.isdisjoint(("getattr", "vars"))
        return name in self.accessed or is_by_string or (own and name in self.own_names)

    def sees_frames(self) -> bool:
        """Whether the code may reach variables through frames, closures or the garbage collector."""
        return self._sees_frames

    def may_replace(self, name: str) -> bool:
        """Whether the code may put something else under this name, so that what is there now tells nothing."""
        return name in self.stored or "setattr" in self.variables

    def environment(self) -> dict[str, str]:
        """Return the environment variables that count, with their values, sorted by name.

        If any of the code reads the environment, each string in it may name a variable, as a helper may do the reading.
        """
        if not self.reads_environment:
            return {}
        # "_" is a common string, and the shell sets that variable to the path of the launcher.
        strings = self.strings - {"_"}
        names = strings | (self.attributes - {"_"})
        if "upper" in self.attributes:  # as in os.environ[name.upper()]
            names.update(map(str.upper, strings))
        prefixes = tuple(text for text in strings if text.strip("_") and text.endswith("_"))  # as in f"APP_{name}"
        left_out = self.environment_writes | RANK_VARIABLES
        counted = {}
        for name, value in sorted(os.environ.copy().items()):
            if name not in left_out and (name in names or name.startswith(prefixes)):
                counted[name] = value
        return counted
