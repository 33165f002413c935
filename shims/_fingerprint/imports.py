"""Modules that a function imports by itself. None is imported for this.

One that is loaded counts as if it were imported at the top. Any other counts by the source that an import would run.
"""

from __future__ import annotations

import sys
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any, Hashable, Iterable

from .. import _imports
from . import origins, source, variables
from .bytecode import Import, Summary, summarize
from .graph import FIELDS, Late, Parts, Reference

if TYPE_CHECKING:
    from .walk import Walk


class Imported(Reference):
    """What one import gives."""

    __slots__ = ("wanted",)

    def __init__(self, wanted: Import) -> None:
        self.wanted = wanted

    def describe(self, walk: Walk) -> Parts:
        return Parts("modules", FIELDS, _modules(walk, [self.wanted], None))


class Unloaded(Reference):
    """One of the user's modules that is yet to run, with all that it imports in turn."""

    __slots__ = ("spec",)

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec

    def place(self) -> Hashable:
        return self.spec.name

    def describe(self, walk: Walk) -> Parts:
        summary = summarize(source.compiled(source.parse(self.spec)))
        walk.facts.learn(summary)
        return Parts("module source", FIELDS, {"<code>": summary.digest, **fields(walk, summary, self.spec.parent)})


class _Spelled(Late):
    """The modules that ``import_module`` may be asked for: those that a string spells, or two as in f"steps.{name}"."""

    __slots__ = ("package",)

    def __init__(self, package: str | None) -> None:
        self.package = package

    def describe(self, walk: Walk) -> Parts:
        # "steps:clean" is how a setting names a function.
        texts = walk.decide(lambda: {text.partition(":")[0] for text in walk.facts.strings})
        texts = {text for text in texts if all(map(str.isidentifier, text.strip(".").split(".")))}
        starts = [text for text in texts if text.endswith((".", "_")) and "." in text]
        starts = [text for text in starts if text[0] == "." or _spec(text.rpartition(".")[0])]
        names = [start + text for start in ("", *starts) for text in texts if text[-1] != "."]
        wanted = [Import(name.lstrip("."), len(name) - len(name.lstrip(".")), False, ()) for name in names]
        return Parts("modules", FIELDS, _modules(walk, wanted, self.package))


def fields(walk: Walk, summary: Summary, package: str | None) -> dict[str, Any]:
    found = _modules(walk, summary.imports, package)
    is_by_name = "import_module" in summary.accessed or {("__import__",), ("import_module",)} & summary.globals
    if is_by_name and not walk.is_watched:  # a step sees which modules it is
        found["<imports by name>"] = walk.once(("by name", package), lambda: _Spelled(package))
    return found


def _modules(walk: Walk, wanted: Iterable[Import], package: str | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, level, from_top, chain in sorted(wanted):
        base = (package or "").rsplit(".", level - 1)[0] if level else ""
        path = [part for part in f"{base}.{name}".split(".") if part]
        start = ".".join(path[:1] if from_top else path)
        is_covered = not walk.is_loaded(start)  # whether the chain leads into a module that counts whole
        for each in [*(".".join(path[: end + 1]) for end in range(len(path))), *(f"{start}.{m}" for m in chain[:1])]:
            module = walk.once(("import", each), partial(_find, walk, each))
            if module is not None:
                found[f"<imports>.{each}"] = module
                is_covered |= ".".join((start, *chain, "")).startswith(f"{each}.")
            if isinstance(module, origins.Origin):
                found.update(_state(walk, each, start, chain))
                break  # its version covers its submodules
        if not is_covered:
            variables.add_module(walk, found, f"<imports>.{start}", sys.modules[start], chain)
    return found


def _state(walk: Walk, package: str, name: str, chain: tuple[str, ...]) -> dict[str, Any]:
    """What a shim knows of in a library, such as added words or flags. Nothing else may tell whether it is loaded."""
    found = {f"<imports>.{package}.<state>": sys.modules.get(package)}
    found.update(variables.installed_attribute(walk, f"<imports>.{name}", sys.modules.get(name), chain))
    return {
        label: value
        for label, value in found.items()
        if any(view(value) is not NotImplemented for view, _ in walk.plan(type(value)).views)
    }


def _find(walk: Walk, name: str) -> Reference | None:
    """None for a module of the user's that is loaded, and for one that isn't there."""
    spec = None if name in origins.MAIN else _spec(name)
    if spec is None or spec.origin is None or spec.origin == "namespace":
        return None
    if not spec.has_location:
        return origins.PYTHON
    return origins.of_path(spec.origin) or (None if walk.is_loaded(name) else Unloaded(spec))


def _spec(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return origins.namespace_of(sys.modules[name]).get("__spec__")
    parent = name.rpartition(".")[0]
    if not parent:
        return _imports.find_spec(name, None)
    above = _spec(parent)
    if above is None or above.submodule_search_locations is None:
        return None
    # By its last name alone: the spec of a namespace package would look for its parent among the loaded modules.
    spec = PathFinder.find_spec(name.rpartition(".")[2], list(above.submodule_search_locations))
    if spec is not None:
        spec.name = name
    return spec
