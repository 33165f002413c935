"""The rule for a module that counts whole, because the code passes it around and any of its names may be used.

Where the code only takes attributes from a module, as in `helpers.clean`, `variables.add_module` counts just those.
"""

from __future__ import annotations

from types import ModuleType

from ..._base import origins
from ..._base.definitions import MAIN, namespace_of
from .. import packages
from ..graph import FIELDS, Parts, Walker
from ..rules import RULES
from . import installed, variables


@RULES.subclasses_of(ModuleType)
def _module(walk: Walker, module: ModuleType) -> Parts:
    namespace = namespace_of(module)
    module_name = namespace.get("__name__")
    origin = origins.of_module(module_name)
    if origin is not None:
        if installed.is_readable(origin) and walk.uses != frozenset():
            installed.doubt(walk)  # only `variables.add_module` surveys the attributes of a module
        return Parts("installed module", FIELDS, {"<name>": module_name, "<package>": packages.loaded(origin)})
    if module_name in MAIN:
        # Of the script's globals, only those count whose names the code spells somewhere.
        return Parts("main module", FIELDS, {"": variables.named_at_run_time(walk, namespace, as_module=True)})
    names = sorted(name for name in list(namespace) if not name.startswith("__") or name == "__getattr__")
    return Parts("module", FIELDS, {name: variables.global_reference(walk, namespace, name) for name in names})
