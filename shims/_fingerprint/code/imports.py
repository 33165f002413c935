"""The modules that a function imports in its own body. Nothing is imported for a fingerprint.

    def clean(text):
        from helpers import strip
        return strip(text)

What counts depends on where `helpers` lies, and on whether it is loaded:

- An installed module counts by its package's name and version, loaded or not.
- A loaded module of the user's counts as if it were imported at the top: here, by the live value of `strip`.
- Any other module of the user's counts by the source that its import would run. See `unloaded`.
- A module that isn't there adds nothing.
"""

from __future__ import annotations

import sys
from collections import Counter
from importlib.machinery import ModuleSpec, PathFinder
from types import CodeType
from typing import Hashable, Iterable, Mapping

from ..._base import import_hook, origins
from ..._base.definitions import MAIN, namespace_of
from .. import packages
from ..bytecode.analysis import flow_of
from ..bytecode.flow import ESCAPES, ITSELF_ESCAPES, Import, Scope, Use
from ..bytecode.summaries import Summary, summarize
from ..graph import FIELDS, DescribedLast, Narrowed, Parts, Reference, Walker
from ..packages import Package
from . import installed, scopes, unloaded, variables


def fields(walk: Walker, code: CodeType, scope: Scope) -> dict[str, object]:
    """The fields for all that the code imports."""
    package = scope.namespace.get("__package__")
    uses_by_import = {imported: scope.bind(uses) for imported, uses in flow_of(code).imports.items()}
    content = _import_fields(walk, uses_by_import, package)
    # A watched step needs no guess: its record lists the modules that it really imports.
    if _imports_by_string(summarize(code)) and not walk.is_watched:
        content["<imports by name>"] = walk.once(("by name", package), lambda: _Spelled(package))
    return content


def _imports_by_string(summary: Summary) -> bool:
    if "import_module" in summary.accessed:
        return True
    return ("import_module",) in summary.globals or ("__import__",) in summary.globals


class Imported(Reference):
    """What an import that a step was seen to make gives: one name in a module, or with ``name`` empty the module."""

    __slots__ = ("module", "name")

    def __init__(self, module: str, name: str) -> None:
        self.module = module
        self.name = name

    def describe(self, walk: Walker) -> Parts:
        use = Use((self.name,), ESCAPES) if self.name else ITSELF_ESCAPES
        return Parts("modules", FIELDS, _import_fields(walk, {Import(self.module): [use]}, None))


class Unloaded(Reference):
    """One of the user's modules that is yet to run, with all that it imports in turn."""

    __slots__ = ("spec",)

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec

    def place(self) -> Hashable:
        return self.spec.name

    def describe(self, walk: Walker) -> Parts:
        module = walk.once(("source", self.spec.name), lambda: unloaded.ParsedModule(self.spec))
        scope = walk.once(("unloaded", self.spec.name), lambda: Scope({"__package__": self.spec.parent}, {}))
        content: dict[str, object] = {}
        for piece in module.reached(walk.uses):
            walk.facts.learn(summarize(piece.code))
            content[f"{piece.prefix}<code>"] = piece.digest
            for label, value in fields(walk, piece.code, scope).items():
                content[piece.prefix + label] = value
        return Parts("module source", FIELDS, content)


class _Spelled(DescribedLast):
    """The modules that ``import_module`` may be asked for: those that a string in the walk spells, or two joined."""

    __slots__ = ("package",)

    def __init__(self, package: str | None) -> None:
        self.package = package

    def describe(self, walk: Walker) -> Parts:
        # A setting names a function as "steps:clean", where the module is the part before the colon.
        texts = walk.decide(lambda: {text.partition(":")[0] for text in walk.facts.strings})
        dotted_texts = [text for text in texts if all(map(str.isidentifier, text.strip(".").split(".")))]
        prefixes = ["", *filter(_may_start_module_name, dotted_texts)]
        endings = [text for text in dotted_texts if not text.endswith(".")]

        uses_by_import = {}
        for prefix in prefixes:
            for ending in endings:
                name = prefix + ending
                module = name.lstrip(".")
                uses_by_import[Import(module, level=len(name) - len(module))] = [ITSELF_ESCAPES]
        return Parts("modules", FIELDS, _import_fields(walk, uses_by_import, self.package))


def _may_start_module_name(text: str) -> bool:
    """Whether the text may be the constant part of f"steps.{name}" or f"steps.clean_{name}"."""
    if not text.endswith((".", "_")) or "." not in text:
        return False
    is_relative = text.startswith(".")
    return is_relative or _find_spec(text.rpartition(".")[0]) is not None


# From import statements to fields


def _import_fields(
    walk: Walker, uses_by_import: Mapping[Import, Iterable[Use]], package: str | None
) -> dict[str, object]:
    """The fields for import statements that are written in ``package``, each with the uses of what it gives."""
    content: dict[str, object] = {}
    times_imported: Counter[str] = Counter()
    for imported in sorted(uses_by_import):
        name = scopes.absolute_name(imported, package)
        segments = name.split(".")
        # `import a` and `from a import b` are two imports of one module. The second gets the label "<imports>.a'".
        label = f"<imports>.{'/'.join(segments)}" + "'" * times_imported[name]
        times_imported[name] += 1

        _add_top_levels(walk, content, label, segments)
        given = segments[0] if imported.from_top else name
        _add_uses(walk, content, label, given, list(uses_by_import[imported]))
    return content


def _add_top_levels(walk: Walker, content: dict[str, object], label: str, segments: list[str]) -> None:
    """An import of `a.b.c` runs the top level of `a`, `a.b` and `a.b.c`, whatever is used of them. Add each."""
    for count, segment in enumerate(segments, start=1):
        module = _reference_to(walk, ".".join(segments[:count]))
        if module is not None:
            content[f"{label}.<{segment}>"] = Narrowed(module, frozenset())
        if isinstance(module, Package):
            break  # its version covers its submodules


def _add_uses(walk: Walker, content: dict[str, object], label: str, name: str, uses: list[Use]) -> None:
    """Add what the uses reach of the module with this name, and of its submodules."""
    module = _reference_to(walk, name)
    if isinstance(module, Package):
        if installed.is_readable(module.origin):
            installed.doubt(walk)  # it may not be loaded yet, and a key must be the same before and after the import
        content[label] = module
        content.update(_library_state(walk, label, name, uses))
        return

    own_uses = []
    for attribute, rest in variables.by_attribute(uses):
        if attribute == variables.NO_ATTRIBUTE:
            own_uses += rest
            continue
        # The attribute may be a submodule. Only a loaded one in a loaded module can be found as a plain attribute.
        submodule = f"{name}.{attribute}"
        if isinstance(_reference_to(walk, submodule), Unloaded) or (module is not None and _is_loaded(submodule)):
            _add_uses(walk, content, f"{label}.<{attribute}>", submodule, rest)
            if module is None:
                continue
        own_uses += [use.through(attribute) for use in rest]

    if module is not None:
        content[label] = Narrowed(module, frozenset(own_uses))
    elif _is_loaded(name):
        variables.add_module(walk, content, label, sys.modules[name], own_uses)


def _library_state(walk: Walker, label: str, name: str, uses: list[Use]) -> dict[str, object]:
    """The state in an installed library that a shim describes, such as added words or flags.

    Nothing else of the live library may count, or the key would depend on whether the library is loaded yet.
    """
    top_module = sys.modules.get(name.partition(".")[0])
    candidates = {
        f"{label}.<state>": top_module,
        **variables.installed_attributes(walk, label, sys.modules.get(name), uses),
    }
    return {label: value for label, value in candidates.items() if _is_described_by_shim(walk, value)}


def _is_described_by_shim(walk: Walker, part: object) -> bool:
    value = part.obj if type(part) is Narrowed else part
    return any(describe(value) is not NotImplemented for describe, _ in walk.plan(type(value)).views)


# Finding a module without importing it


def _reference_to(walk: Walker, name: str) -> Package | Unloaded | None:
    """What stands for a module in the graph. None for a loaded module of the user's, and for one that isn't there."""
    if "." in name:
        parent = _reference_to(walk, name.rpartition(".")[0])
        if isinstance(parent, Package):
            return parent
    return walk.once(("import", name), lambda: _locate(name))


def _locate(name: str) -> Package | Unloaded | None:
    if not name or name in MAIN:
        return None
    spec = _find_spec(name)
    if spec is None or spec.origin is None or spec.origin == "namespace":  # a namespace package has no code
        return None
    if not spec.has_location:  # built in or frozen
        return packages.installed(origins.PYTHON)
    origin = origins.of_path(spec.origin)
    if origin is not None:
        return packages.installed(origin)
    return None if _is_loaded(name) else Unloaded(spec)


def _is_loaded(name: str) -> bool:
    return sys.modules.get(name) is not None


def _find_spec(name: str) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which however imports the packages above the module."""
    if name in sys.modules:
        return namespace_of(sys.modules[name]).get("__spec__")
    parent, _, last_name = name.rpartition(".")
    if not parent:
        return import_hook.find_spec(name, None)
    parent_spec = _find_spec(parent)
    if parent_spec is None or parent_spec.submodule_search_locations is None:
        return None
    # Search by the last name alone: the spec of a namespace package would look for its parent among loaded modules.
    spec = PathFinder.find_spec(last_name, list(parent_spec.submodule_search_locations))
    if spec is not None:
        spec.name = name
    return spec
