"""A module as a value, whose every name may be used."""

from __future__ import annotations

from types import ModuleType

from ..._base import origins
from ..._base.definitions import MAIN, namespace_of
from .. import packages
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES
from . import variables


@RULES.subclasses_of(ModuleType)
def _module(walk: Walker, module: ModuleType) -> Parts:
    namespace = namespace_of(module)
    name = namespace.get("__name__")
    origin = origins.of_module(name)
    if origin is not None:
        return Parts("installed module", FIELDS, {"<name>": name, "<package>": packages.loaded(origin)})
    if name in MAIN:
        return Parts("main module", FIELDS, {"": variables.named_at_run_time(walk, namespace, as_module=True)})
    names = sorted(key for key in list(namespace) if not key.startswith("__") or key == "__getattr__")
    return Parts("module", FIELDS, {key: variables.variable(walk, namespace, key) for key in names})
