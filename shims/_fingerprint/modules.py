"""A module as a value, whose every name may be used."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

from . import origins, variables
from .graph import FIELDS, Parts
from .rules import RULES

if TYPE_CHECKING:
    from .walk import Walk


@RULES.subclasses_of(ModuleType)
def _module(walk: Walk, module: ModuleType) -> Parts:
    namespace = origins.namespace_of(module)
    name = namespace.get("__name__")
    origin = origins.of_module(name)
    if origin is not None:
        return Parts("installed module", FIELDS, {"<name>": name, "<package>": origins.loaded(origin)})
    if name in origins.MAIN:
        return Parts("main module", FIELDS, {"": variables.named_at_run_time(walk, namespace, as_module=True)})
    names = sorted(key for key in list(namespace) if not key.startswith("__") or key == "__getattr__")
    return Parts("module", FIELDS, {key: variables.variable(walk, namespace, key) for key in names})
