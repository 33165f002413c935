"""Modules that a function imports by itself. Each counts by its source or version, loaded or not; none is imported."""

from __future__ import annotations

import sys
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any, Iterable

from .. import _imports
from . import definitions, origins, source, variables, writes
from .bytecode import Chain, Summary
from .graph import FIELDS, Late, Parts, Reference

if TYPE_CHECKING:
    from .walk import Walk


def fields(walk: Walk, summary: Summary, package: str | None) -> dict[str, Any]:
    found = _modules(walk, summary.imports, package)
    if "import_module" in summary.attributes or {("__import__",), ("import_module",)} & summary.globals:
        found["<imports by name>"] = walk.once(("by name", package), lambda: _Spelled(package))
    return found


class _Spelled(Late):
    """The modules that ``import_module`` may be asked for: those that a string spells, or two as in f"steps.{name}"."""

    __slots__ = ("package",)

    def __init__(self, package: str | None) -> None:
        self.package = package

    def describe(self, walk: Walk) -> Parts:
        names = walk.decide(lambda: self._names(walk.facts.strings))
        wanted = [(name.lstrip("."), len(name) - len(name.lstrip(".")), ()) for name in names]
        return Parts("modules", FIELDS, _modules(walk, wanted, self.package))

    def _names(self, strings: set[str]) -> set[str]:
        starts = ["", *(text for text in strings if text.endswith((".", "_")) and "." in text and " " not in text)]
        # "steps:clean" is how a setting names a function.
        names = (start + text.partition(":")[0] for start in starts for text in strings)
        return {name for name in names if all(map(str.isidentifier, name.lstrip(".").split(".")))}


def _modules(walk: Walk, wanted: Iterable[tuple[str, int, Chain]], package: str | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, level, members in sorted(wanted):
        base = (package or "").rsplit(".", level - 1)[0] if level else ""
        parts = [part for part in f"{base}.{name}".split(".") if part]
        names = [".".join(parts[: end + 1]) for end in range(len(parts))]
        for each in names + [f"{last}.{member}" for last in names[-1:] for member in members]:
            module = walk.once(("import", each), partial(_find, each))
            if module is not None:
                found[f"<imports>.{each}"] = module
            if isinstance(module, origins.Origin):
                loaded = sys.modules.get(each)
                if any(view(loaded) is not NotImplemented for view, _ in walk.plan(type(loaded)).views):
                    found[f"<imports>.{each}.<state>"] = loaded  # a shim knows of state in it, such as added words
                break  # its version covers its submodules
    return found


def _find(name: str) -> Reference | None:
    if name in origins.MAIN:
        return _Loaded(name)
    spec = _spec(name)
    if spec is None or spec.origin is None or spec.origin == "namespace":
        return _Loaded(name) if spec is None and name in sys.modules and origins.of_module(name) is None else None
    if not spec.has_location:
        return origins.PYTHON
    return origins.of_path(spec.origin) or _Source(spec)


def _spec(name: str) -> ModuleSpec | None:
    spec: ModuleSpec | None = origins.namespace_of(sys.modules.get(name)).get("__spec__")
    if spec is not None:
        return spec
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


class _Loaded(Reference):
    """A module with no file to read."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def describe(self, walk: Walk) -> Parts:
        return Parts("loaded module", FIELDS, {"": sys.modules.get(self.name)})


class _Source(Reference):
    """One of the user's modules, with all that it imports in turn."""

    __slots__ = ("spec",)

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec

    def describe(self, walk: Walk) -> Parts:
        namespace = origins.namespace_of(sys.modules.get(self.spec.name))
        text = source.of_namespace(namespace) if namespace else source.of_file(self.spec)
        if text is None:
            raise OSError(f"the source of {self.spec.name} can't be read")
        walk.facts.learn(text.summary)
        content = {"<code>": text.summary.digest, "<stale>": text.stale, **fields(walk, text.summary, self.spec.parent)}
        overrides, is_written = _overrides(text, namespace), walk.facts.is_written
        content.update({k: v for k, v in overrides.items() if not walk.decide(partial(is_written, namespace, k))})
        names = sorted(namespace.copy())
        given = walk.decide(lambda: list(writes.configured(walk.facts, namespace, names, text)))
        content.update({name: variables.variable(walk, namespace, name) for name in given})
        return Parts("module source", FIELDS, content)


def _overrides(text: source.Source, namespace: dict[str, Any]) -> dict[str, Any]:
    """The constants and functions of a loaded module that aren't its source's: replaced, or edited since."""
    found = {}
    for name, value in sorted(namespace.copy().items()):
        is_replaced = name in text.functions and getattr(value, "__globals__", None) is not namespace
        members = list(vars(value).values()) if issubclass(type(value), type) else [value]
        codes = (function.__code__ for member in members for function in definitions.functions_in(member))
        is_edited = any(code.co_filename == namespace.get("__file__") and not text.defines(code) for code in codes)
        if is_replaced or is_edited or (name in text.literals and not _same(value, text.literals[name])):
            found[name] = value
    return found


def _same(value: Any, literal: Any) -> bool:
    try:
        return type(value) is type(literal) and bool(value == literal)
    except Exception:  # it now holds an array, say
        return False
