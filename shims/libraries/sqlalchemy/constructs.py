"""Tables, types and statements store what they work out on first use, and name parts by their addresses."""

from __future__ import annotations

import re
import weakref
from typing import Any

import sqlalchemy
from sqlalchemy.sql import annotation, base, elements, schema

import shims
from shims import kit

_MEMOIZERS = (sqlalchemy.util.memoized_property, sqlalchemy.util.HasMemoized.memoized_attribute)
# These have a memoized default, but a constructor or the user may assign them.
_ASSIGNED = ("type", "key", "name", "table", "info", "_proxies", "_propagate_attrs")
_KEYS = ("primary_key", "foreign_keys")  # likewise for a table and its columns; an alias works them out
_NOISE = (
    "dispatch",  # made on first use
    "_memoized_keys",
    "_generate_cache_key",
    "_static_cache_key",
    "_is_clone_of",  # which its pickle drops too
    "_creation_order",  # a counter of the whole process; a table has its columns in that order
)
# By class, a field that has the addresses of parts which count by themselves.
_WITH_ADDRESSES = {
    annotation.Annotated: "_hash",
    elements.BinaryExpression: "_orig",
    elements.BindParameter: "_anon_map_key",
}
_ADDRESS = re.compile(r"(?<=%\()\S+(?= )")  # in an anonymous name, such as "%(140371 param)s"


@shims.identity(elements.ClauseElement, unless_getstate=True)
@shims.identity(schema.SchemaItem, unless_getstate=True)
@shims.identity(sqlalchemy.types.TypeEngine, unless_getstate=True)
def _construct(construct: Any) -> dict[str, Any]:
    cls = type(construct)
    addresses = [name for owner, name in _WITH_ADDRESSES.items() if isinstance(construct, owner)]
    fields = {
        name: value
        for name, value in kit.attributes(construct, (*_NOISE, *addresses)).items()
        if _memoizer(cls, name) is None and name not in getattr(construct, "_memoized_keys", ())
    }
    is_in_schema = isinstance(construct, schema.SchemaItem)
    declared = [name for name, _ in getattr(cls, "_traverse_internals", None) or ()]  # all that decides its SQL
    for name in (*_ASSIGNED, *declared, *(_KEYS if is_in_schema else ())):
        if _memoizer(cls, name) is not None:
            fields[name] = getattr(construct, name)
    if isinstance(construct, sqlalchemy.sql.FromClause):
        fields.pop("_columns", None)
        if isinstance(construct, sqlalchemy.sql.expression.TableClause):
            fields["_columns"] = list(construct.columns)
        if not is_in_schema:
            fields = {name: value for name, value in fields.items() if name not in _KEYS}
    if isinstance(construct, base.DialectKWArgs):  # use adds each dialect's defaults to `dialect_options`
        fields["dialect_options"] = dict(construct.dialect_kwargs)
    # The ORM gives a statement its own default options when it runs. Defaults are on the options' class.
    options = fields.pop("_compile_options", None)
    if options is not None and not isinstance(options, type) and vars(options):
        fields["_compile_options"] = options
    # `select(a, a)` names its columns in another way than `select(a, equal_to_a)`.
    return {**fields, **kit.slots(construct), "<mutable>": True}


def _memoizer(cls: type, name: str) -> Any:
    for owner in cls.__mro__:
        if name in vars(owner):
            member = vars(owner)[name]
            return member if isinstance(member, _MEMOIZERS) else None
    return None


@shims.identity(getattr(sqlalchemy.util.langhelpers, "_symbol", sqlalchemy.util.symbol))
def _symbol(symbol: Any) -> str:
    """There is one for each name, and its number is the hash of that name."""
    return str(symbol.name)


class _Address:
    """Stands for one number in anonymous names. Only which names share it counts, as with two aliases of a table."""


_addresses: weakref.WeakValueDictionary[str, _Address] = weakref.WeakValueDictionary()


@shims.identity(_Address)
def _address(_: _Address) -> dict[str, Any]:
    return {"<mutable>": True}


@shims.identity(elements._anonymous_label)
def _anonymous_name(name: Any) -> dict[str, Any]:
    addresses = [_addresses.setdefault(number, _Address()) for number in _ADDRESS.findall(name)]
    return {"text": _ADDRESS.split(name), "addresses": addresses, "quote": name.quote}
