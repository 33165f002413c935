"""The globals and closure variables that code names, followed through modules to the attributes that it uses."""

from __future__ import annotations

import builtins
import re
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from . import imports, origins, patches, source, working, writes
from .bytecode import WORDS, Chain, Summary
from .graph import FIELDS, Late, Parts
from .origins import is_module, namespace_of

if TYPE_CHECKING:
    from .walk import Walk

_ABSENT = object()
_LOOK_UP_BY_NAME = frozenset({("eval",), ("exec",), ("globals",), ("sys", "modules")})
_DOTTED = re.compile(rf"{WORDS.pattern}(?:\.{WORDS.pattern})*")


class Global(Late):
    """A global of one of the user's imported modules. It counts by its value, unless it is working state."""

    __slots__ = ("name", "namespace")

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace = namespace
        self.name = name

    def is_late(self) -> bool:
        return not isinstance(self.namespace.get(self.name), (FunctionType, type))

    def describe(self, walk: Walk) -> Parts:
        parts = working.describe_global(walk, self.namespace, self.name)
        walk.facts.mention(parts.content.values())
        return parts


class NamedAtRunTime(Late):
    """The globals that ``eval`` or ``globals()`` may reach: those that some string spells.

    Where the code holds the module itself, the names of attributes spell them too.
    """

    __slots__ = ("as_module", "namespace")

    def __init__(self, namespace: dict[str, Any], as_module: bool) -> None:
        self.namespace = namespace
        self.as_module = as_module

    def describe(self, walk: Walk) -> Parts:
        fields: dict[str, Any] = {}
        attributes = walk.facts.attributes if self.as_module else set()
        for chain in walk.decide(lambda: self._chains(walk.facts.strings | attributes)):
            _add_global(walk, fields, "", self.namespace, chain)
        walk.facts.mention(fields.values())
        return Parts("globals", FIELDS, fields)

    def _chains(self, strings: set[str]) -> list[Chain]:
        chains = {tuple(match.split(".")) for text in strings for match in _DOTTED.findall(text)}
        # f"clean_{language}" leaves only "clean_".
        stems = [text for text in strings if text.strip("_") and "_" in (text[0], text[-1])]
        starts, ends = tuple(s for s in stems if s[-1] == "_"), tuple(s for s in stems if s[0] == "_")
        chains.update((name,) for name in list(self.namespace) if name.startswith(starts) or name.endswith(ends))
        # Notebooks keep their history in `_`, `In` and `Out`.
        chains = {chain for chain in chains if chain[0].strip("_") not in ("", "In", "Out", "builtins")}
        return sorted(c for c in chains if c[0] in self.namespace or writes.is_rebound(self.namespace, c[0]))


def named_at_run_time(walk: Walk, namespace: dict[str, Any], *, as_module: bool) -> NamedAtRunTime:
    return walk.once(("run time", id(namespace), as_module), lambda: NamedAtRunTime(namespace, as_module))


def global_fields(walk: Walk, summary: Summary, namespace: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for chain in sorted(summary.globals):
        _add_global(walk, fields, "<globals>.", namespace, chain)
    if any(chain[:1] in _LOOK_UP_BY_NAME or chain[:2] in _LOOK_UP_BY_NAME for chain in summary.globals):
        is_own = ("__name__",) in summary.globals or "__main__" in summary.strings  # sys.modules[__name__].K
        fields["<globals by name>"] = named_at_run_time(walk, namespace, as_module=is_own)
    fields.update(imports.fields(walk, summary, namespace.get("__package__")))
    return fields


def closure_fields(walk: Walk, summary: Summary, cells: dict[str, Any]) -> dict[str, Any]:
    fields = {f"<closure>.{name}": value for name, value in cells.items() if not is_module(value)}
    for name, *attributes in sorted(summary.free):
        if is_module(cells.get(name)):
            _add_module(walk, fields, f"<closure>.{name}", cells[name], attributes)
    return fields


def variable(walk: Walk, namespace: dict[str, Any], name: str) -> Any:
    """What stands for a global in the graph."""
    if source.is_imported(namespace):
        return walk.once(("global", id(namespace), name), lambda: Global(namespace, name))
    return namespace.get(name, _ABSENT)


def _add_global(walk: Walk, fields: dict[str, Any], prefix: str, namespace: dict[str, Any], chain: Chain) -> None:
    name, *attributes = chain
    value = namespace.get(name, _ABSENT)
    if name == "__name__":
        fields[prefix + name] = "__main__" if value in origins.MAIN else value
    elif is_module(value) and not writes.is_rebound(namespace, name):
        _add_module(walk, fields, prefix + name, value, attributes)
    elif value is _ABSENT and name in vars(builtins):
        value = vars(builtins)[name]
        is_added = name == "_" or not (callable(value) or value is NotImplemented or value is ...)  # gettext adds `_`
        # Jobs patch print to be quiet on all ranks but one.
        if is_added or (name != "print" and patches.wraps_users_code(value)):
            fields[prefix + name] = value
    elif (found := variable(walk, namespace, name)) is not _ABSENT:
        fields[prefix + name] = found


def _add_module(walk: Walk, fields: dict[str, Any], label: str, module: ModuleType, attributes: list[str]) -> None:
    namespace = namespace_of(module)
    if origins.of_module(namespace.get("__name__")) is not None:
        fields[label] = module
        _add_installed_attribute(walk, fields, label, module, attributes)
    elif attributes and attributes[0] != "__dict__" and (attributes[0] in namespace or "__getattr__" not in namespace):
        _add_global(walk, fields, f"{label}.", namespace, tuple(attributes))
    else:  # passed around, so any of its names may be used
        fields[label] = module


def _add_installed_attribute(walk: Walk, fields: dict[str, Any], label: str, module: Any, names: list[str]) -> None:
    for name in names:
        label, value = f"{label}.{name}", namespace_of(module).get(name, _ABSENT)
        if not is_module(value):
            if value is not _ABSENT and patches.counts_by_value(walk, module, name, value):
                fields[label] = value
            return
        module = value
