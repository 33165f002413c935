"""The globals and closure variables that code names. Each counts by its value now, narrowed to what the code reads.

A variable that holds a module is followed to the attributes that the code takes from it:

    import helpers
    LIMIT = 10
    def cut(text): return helpers.clean(text)[:LIMIT]

Here `global_fields` gives the fields "<globals>.LIMIT" and "<globals>.helpers.clean". No more of `helpers` counts.

Two cases need more. Code that calls `eval` or `globals()` reaches globals that its bytecode doesn't name: see
`NamedAtRunTime`. And a module may hold a value that can't be read, such as a client: see `of_unreadable`.
"""

from __future__ import annotations

import builtins
import os
import re
import sys
from collections import defaultdict
from types import CodeType, ModuleType
from typing import Any, Collection, Dict, Hashable, Iterable

from ..._base import import_hook, origins
from ..._base.definitions import ABSENT, MAIN, is_module, namespace_of
from ..._registry import declared
from ..bytecode.analysis import flow_of
from ..bytecode.flow import ESCAPES, ITSELF_STORED, UNREAD, Scope, Use
from ..bytecode.summaries import IDENTIFIER, DottedName, Summary, summarize
from ..graph import FIELDS, DescribedLast, Node, Parts, Reference, Walker
from . import ignoring, installed, patches, scopes, source
from .narrowing import narrowed

Globals = Dict[str, Any]  # a module's namespace

NO_ATTRIBUTE = ""  # in `by_attribute`, stands for the uses that don't start with an attribute

_REACHES_ANY_GLOBAL = frozenset({("eval",), ("exec",), ("globals",), ("sys", "modules")})
_DOTTED_NAME = re.compile(rf"{IDENTIFIER.pattern}(?:\.{IDENTIFIER.pattern})*")
# Globals that don't count just because a string spells them, with their underscores stripped. Notebooks keep their
# history in `_`, `In` and `Out`.
_NEVER_SPELLED = ("", "In", "Out", "builtins")
_THIS_PROCESS = os.urandom(16)  # makes a key that no other process has


class Global(Reference):
    """A global, in the script or in any other module of the user's. It counts by its value now."""

    __slots__ = ("name", "namespace")

    def __init__(self, namespace: Globals, name: str) -> None:
        self.namespace = namespace
        self.name = name

    def place(self) -> Hashable:
        return id(self.namespace), self.name

    def describe(self, walk: Walker) -> Parts:
        value = self.namespace.get(self.name, ABSENT)
        walk.facts.mention([value])
        if value is ABSENT:
            return Parts("global", FIELDS, {})
        return Parts("global", FIELDS, {"": narrowed(value, walk.uses)})


def global_reference(walk: Walker, namespace: Globals, name: str) -> Global:
    """The walk's one `Global` for this variable, which all the functions that name the variable share."""
    return walk.once(("global", id(namespace), name), lambda: Global(namespace, name))


# The variables that the bytecode names


def closure_fields(walk: Walker, code: CodeType, scope: Scope) -> dict[str, object]:
    """The fields for a function's closure variables."""
    fields: dict[str, object] = {}
    uses_by_name = flow_of(code).variables
    for name in sorted(scope.values):
        value = scope.values[name]
        uses = scope.bind(uses_by_name.get(name, frozenset()))
        ignoring.mark(walk, scope.function, name, value)
        if is_module(value):
            add_module(walk, fields, f"<closure>.{name}", value, uses)
        else:
            fields[f"<closure>.{name}"] = narrowed(value, uses)
    return fields


def global_fields(walk: Walker, code: CodeType, scope: Scope) -> dict[str, object]:
    """The fields for the globals that the code names, and for those that it may reach by a string."""
    fields: dict[str, object] = {}
    namespace = scope.namespace
    uses_by_name = flow_of(code).globals
    for name in sorted(uses_by_name):
        ignoring.mark(walk, scope.function, name, namespace.get(name))
        _add_global(walk, fields, f"<globals>.{name}", namespace, name, scope.bind(uses_by_name[name]))

    summary = summarize(code)
    if any(dotted[:1] in _REACHES_ANY_GLOBAL or dotted[:2] in _REACHES_ANY_GLOBAL for dotted in summary.globals):
        # As in `sys.modules[__name__].LIMIT`.
        may_hold_module = ("__name__",) in summary.globals or "__main__" in summary.strings
        fields["<globals by name>"] = named_at_run_time(walk, namespace, as_module=may_hold_module)
    elif not declared.frame_readers.isdisjoint(summary.attributes):
        for name in _globals_in_queries(summary, namespace):
            fields[f"<in a query>.{name}"] = global_reference(walk, namespace, name)
    return fields


def _globals_in_queries(summary: Summary, namespace: Globals) -> list[str]:
    """The data that a pandas or DuckDB query may take from its caller's globals: any that a string mentions."""
    words = set()
    for text in summary.strings:
        words.update(IDENTIFIER.findall(text))
    return [
        name
        for name in sorted(words & namespace.keys())
        if not (is_module(namespace[name]) or callable(namespace[name]) or name.startswith("__"))
    ]


def _add_global(
    walk: Walker, fields: dict[str, object], label: str, namespace: Globals, name: str, uses: Collection[Use]
) -> None:
    """Add to ``fields`` what counts of one global, under ``label`` or under labels that start with it."""
    value = namespace.get(name, ABSENT)
    if name == "__name__":
        fields[label] = "__main__" if value in MAIN else value  # in a spawned worker, the script is "__mp_main__"
    elif is_module(value) and ITSELF_STORED not in uses:
        add_module(walk, fields, label, value, uses)
    elif value is ABSENT and name in vars(builtins):
        builtin = vars(builtins)[name]
        if patches.is_changed_builtin(name, builtin):
            fields[label] = builtin
    else:
        fields[label] = narrowed(value, uses, holder=global_reference(walk, namespace, name))


# Variables that hold a module


def add_module(walk: Walker, fields: dict[str, object], label: str, module: object, uses: Iterable[Use]) -> None:
    """Add to ``fields`` what these uses reach of a loaded module."""
    namespace = namespace_of(module)
    origin = origins.of_module(namespace.get("__name__"))
    if origin is not None:
        fields[label] = module
        fields.update(installed_attributes(walk, label, module, uses))
        if installed.is_readable(origin):
            fields[label] = narrowed(module, ())  # with no uses, as those are accounted for here
            fields.update(_settings_of_attributes(walk, label, module, uses))
        return

    for name, rest in by_attribute(uses):
        if name == NO_ATTRIBUTE:
            if any(use.accesses or use.end is not UNREAD for use in rest):
                fields[label] = module  # the module is passed around, so any of its names may be used
        elif name == "__dict__" or (name not in namespace and "__getattr__" in namespace):
            fields[label] = module
        else:
            ignoring.mark(walk, None, name, namespace.get(name))
            _add_global(walk, fields, f"{label}.{name}", namespace, name, rest)


def installed_attributes(walk: Walker, label: str, module: object, uses: Iterable[Use]) -> dict[str, object]:
    """The fields for those used attributes of an installed module that its package's name and version don't cover."""
    fields: dict[str, object] = {}
    for name, rest in by_attribute(uses):
        value = namespace_of(module).get(name, ABSENT)
        if is_module(value):
            fields.update(installed_attributes(walk, f"{label}.{name}", value, rest))
        elif value is not ABSENT and patches.counts_by_value(walk, module, name, value):
            fields[f"{label}.{name}"] = narrowed(value, rest)
    return fields


def _settings_of_attributes(walk: Walker, label: str, module: object, uses: Iterable[Use]) -> dict[str, object]:
    """Survey the used attributes of an installed module; see `installed`."""
    fields: dict[str, object] = {}
    if not installed.is_surveying(walk):
        return fields
    # A lazy module has an attribute only after its first use, so its attributes are all taken to be missing.
    namespace = namespace_of(module) if type(module) is ModuleType else {}
    for name, rest in by_attribute(uses):
        value = namespace.get(name, ABSENT)
        if is_module(value):
            fields.update(_settings_of_attributes(walk, f"{label}.{name}", value, rest))
        else:
            fields.update({f"{label}.{name}.{key}": each for key, each in installed.settings(walk, value).items()})
    return fields


def by_attribute(uses: Iterable[Use]) -> list[tuple[str, list[Use]]]:
    """Group uses by their first attribute, sorted by its name, and keep what remains of each use after it.

    The uses that don't start with an attribute stay as they are, under NO_ATTRIBUTE.
    """
    groups = defaultdict(list)
    for use in uses:
        first = use.first
        if isinstance(first, str):
            groups[first].append(use.after())
        else:
            groups[NO_ATTRIBUTE].append(use)
    return [(name, groups[name]) for name in sorted(groups)]


# The globals that only a string names


class NamedAtRunTime(DescribedLast):
    """The globals that ``eval`` or ``globals()`` may reach: those that some string in the walk spells.

    With ``as_module``, the code may hold the module itself, so the names of attributes spell globals too.
    """

    __slots__ = ("as_module", "namespace")

    def __init__(self, namespace: Globals, as_module: bool) -> None:
        self.namespace = namespace
        self.as_module = as_module

    def describe(self, walk: Walker) -> Parts:
        fields: dict[str, object] = {}
        for dotted in walk.decide(lambda: self._spelled_names(walk)):
            name = dotted[0]
            use = Use(_attributes_of_modules(self.namespace, dotted), ESCAPES)
            _add_global(walk, fields, name, self.namespace, name, [use])
        return Parts("globals", FIELDS, fields)

    def _spelled_names(self, walk: Walker) -> list[DottedName]:
        """The dotted names in the walk's strings that start with one of these globals."""
        texts = set(walk.facts.strings)
        if self.as_module:
            texts |= walk.facts.attributes
        spelled = {tuple(match.split(".")) for text in texts for match in _DOTTED_NAME.findall(text)}

        # f"clean_{language}" leaves only the constant "clean_", which spells every global that starts with it.
        stems = [text for text in texts if text.strip("_")]
        prefixes = tuple(stem for stem in stems if stem.endswith("_"))
        suffixes = tuple(stem for stem in stems if stem.startswith("_"))
        for name in list(self.namespace):
            if name.startswith(prefixes) or name.endswith(suffixes):
                spelled.add((name,))

        return sorted(
            dotted for dotted in spelled if dotted[0].strip("_") not in _NEVER_SPELLED and dotted[0] in self.namespace
        )


def named_at_run_time(walk: Walker, namespace: Globals, *, as_module: bool) -> NamedAtRunTime:
    """The walk's one `NamedAtRunTime` for these globals."""
    return walk.once(("run time", id(namespace), as_module), lambda: NamedAtRunTime(namespace, as_module))


def _attributes_of_modules(namespace: Globals, dotted: DottedName) -> DottedName:
    """The attributes in a dotted name, as far as each is taken from a module. Any other object counts whole.

    For "helpers.config.size", where only `helpers` is a module, that is ("config",).
    """
    attributes = []
    owner = namespace.get(dotted[0])
    for name in dotted[1:]:
        if not is_module(owner):
            break
        attributes.append(name)
        owner = namespace_of(owner).get(name)
    return tuple(attributes)


# Values that can't be read


def of_unreadable(walk: Walker, node: Node) -> Parts | None:
    """What counts in place of an object that can't be read, such as a client or a pool.

    That is its type, its attributes, and the statements that made the global which holds it. None unless that global
    is in a module that the user wrote and imported.
    """
    holder = _nearest_global(node)
    if holder is None or not source.is_imported(holder.namespace):
        return None
    if origins.of_module(holder.namespace["__name__"]) is not None:
        return None
    made_by = walk.once(("made by", id(holder.namespace), holder.name), lambda: _MadeBy(holder.namespace, holder.name))
    return Parts("unreadable", FIELDS, {**namespace_of(node.obj), "__class__": type(node.obj), "<made by>": made_by})


def _nearest_global(node: Node) -> Global | None:
    """The last global on the walk's path to this node. A class or function is the global that its definition made."""
    for ancestor in node.ancestors():
        obj = ancestor.obj
        if type(obj) is Global:
            return obj
        if ancestor.parts.kind in ("class", "function") and "<" not in obj.__qualname__:
            return Global(namespace_of(sys.modules.get(obj.__module__)), obj.__qualname__.partition(".")[0])
    return None


class _MadeBy(Reference):
    """The statements that set a global of an imported module. They count as code, so what they name counts too."""

    __slots__ = ("name", "namespace")

    def __init__(self, namespace: Globals, name: str) -> None:
        self.namespace = namespace
        self.name = name

    def describe(self, walk: Walker) -> Parts:
        module_source = source.of_loaded(self.namespace)
        if module_source is None:  # the file may no longer be the code that made the value
            return Parts("statement", FIELDS, {"<stale>": _THIS_PROCESS})
        code = module_source.code_that_sets(self.name)
        summary = summarize(code)
        walk.facts.learn(summary)
        fields = {"<code>": summary.digest, **global_fields(walk, code, scopes.of_module(walk, self.namespace))}

        arrival = import_hook.arrival(self.namespace["__spec__"])  # the module as it was right after its import
        value = self.namespace.get(self.name)
        if arrival and not arrival.is_as_imported(self.name, value):
            # The global was replaced after the import, perhaps with something made from the script's arguments.
            script = source.running_script()
            if script is None:
                fields["<script>"] = (_THIS_PROCESS, id(value))
            else:
                fields["<script>"] = (summarize(script).digest, sys.argv[1:])
        return Parts("statement", FIELDS, fields)
