"""A mapped class holds a mapper, whose state is full of addresses and is rewritten by the first query.

So a mapper and its properties count by the arguments that they were made with.
"""

from __future__ import annotations

import inspect
import sys
from typing import Any

import shims
from shims import kit

_ORM = "sqlalchemy.orm"
# The listeners from these modules are the ORM's own, for cascades, back references and `@validates`. Most are added by
# the first query.
_OWN_LISTENERS = tuple(
    f"{_ORM}.{name}" for name in ("attributes", "descriptor_props", "strategies", "unitofwork", "util")
)
_PROXY = "sqlalchemy.ext.associationproxy:AssociationProxy"
_COLUMN_OPTIONS = ("columns", "group", "deferred", "raiseload", "active_history", "expire_on_flush")

_arguments: kit.Records[tuple[Any, ...]] = kit.Records(attribute="_shims_arguments")


def _listeners(target: Any) -> list[tuple[str, Any]]:
    return [
        (event, listener)
        for event in sorted(target.dispatch._event_names)
        for listener in getattr(target.dispatch, event)
        if _author(listener) not in _OWN_LISTENERS
    ]


def _author(listener: Any) -> str | None:
    """The module of the function that was given to `event.listen`, which may have wrapped it."""
    if getattr(listener, "__module__", None) == f"{_ORM}.events":
        listener = inspect.getclosurevars(listener).nonlocals.get("fn", listener)
    return getattr(listener, "__module__", None)


@shims.identity(f"{_ORM}.mapper:Mapper")
def _mapper(mapper: Any) -> Any:
    arguments = _arguments.get(mapper)
    if arguments is None:  # it is from before activation, and counts by all its state
        return NotImplemented
    return {"arguments": arguments, "properties": dict(mapper._props), "listeners": _listeners(mapper)}


@shims.identity(f"{_ORM}.interfaces:MapperProperty")
def _property(prop: Any) -> Any:
    if isinstance(prop, sys.modules[_ORM].ColumnProperty):  # which has slots, and keeps its arguments as they are
        names = (*_COLUMN_OPTIONS, "comparator_factory", "strategy_key", "doc")
        arguments: Any = {name: getattr(prop, name, None) for name in names}
    else:
        arguments = _arguments.get(prop)
    if arguments is None:
        return NotImplemented
    return {"arguments": arguments, "key": getattr(prop, "key", None), "info": prop.info}


@shims.identity(f"{_ORM}.attributes:QueryableAttribute")
def _attribute(attribute: Any) -> dict[str, Any]:
    names = ("class_", "key", "_parententity", "_of_type", "_extra_criteria")
    return {**{name: getattr(attribute, name, None) for name in names}, "listeners": _listeners(attribute)}


@shims.identity(f"{_ORM}.instrumentation:ClassManager")
def _manager(manager: Any) -> dict[str, Any]:
    fields = {"class": manager.class_, "original_init": manager.original_init, "listeners": _listeners(manager)}
    return {**fields, "mapper": vars(manager).get("mapper")}


@shims.identity(f"{_ORM}.decl_api:registry")
def _registry(registry: Any) -> dict[str, Any]:
    """All its classes count, as a relationship may name any of them by a text."""
    classes = sorted((manager.class_ for manager in list(registry._managers)), key=lambda cls: cls.__qualname__)
    of_configuring = ("_class_registry", "_managers", "_dependents", "_dependencies", "_new_mappers", "dispatch")
    return {**kit.attributes(registry, of_configuring), "<classes>": classes}


shims.noise("sqlalchemy.ext.hybrid:hybrid_property", "made on first use", "_expr_comparator", unless=())
shims.noise(_PROXY, "its address", "key", unless=())
shims.noise(type, "an association proxy, as first use binds it to the class", "_AssociationProxy_*", unless=())


def _note(_: None, made: Any, /, *args: Any, **kwargs: Any) -> None:
    _arguments.set(made, (args, dict(sorted(kwargs.items()))))


def _record() -> None:
    orm = sys.modules[_ORM]
    for cls in (orm.Mapper, orm.RelationshipProperty, orm.CompositeProperty, orm.SynonymProperty):
        kit.after(cls, "__init__", _note)


def install() -> None:
    kit.when_imported(_ORM, _record)
