"""jsonschema: a validator holds its draft's closures, and maps whose order differs by process.

The class of an extended validator has no name that pickle could find.
"""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from typing import Any
from urllib.parse import urljoin

from jsonschema import TypeChecker, validators

import shims
from shims import kit

_HOMES = ("jsonschema._types", "jsonschema.validators", "referencing.jsonschema")
_CLASS_FIELDS = {"meta_schema": "META_SCHEMA", "validators": "VALIDATORS", "type_checker": "TYPE_CHECKER"}
_CLASS_FIELDS.update(format_checker="FORMAT_CHECKER", id_of="ID_OF", applicable_validators="_APPLICABLE_VALIDATORS")
# An older class doesn't show all that it was made from.
_SHOWS_ITS_PARTS = all(hasattr(validators.Draft7Validator, field) for field in _CLASS_FIELDS.values())

_created: kit.Records[dict[str, int]] = kit.Records()  # each class's members as `create` left them


def _by_name(obj: Any) -> Any:
    """The library's constants, some of which it tells by identity."""
    for home in filter(sys.modules.__contains__, _HOMES):
        for name, value in vars(sys.modules[home]).items():
            if value is obj:
                return _constant, (home, name)
    if obj is getattr(obj, "OPAQUE", 0):
        return _constant, ("referencing", "Specification.OPAQUE")
    return NotImplemented


def _constant(module: str, name: str) -> Any:
    return operator.attrgetter(name)(importlib.import_module(module))


if "referencing" in sys.modules:
    shims.recipe("referencing:Registry")(_by_name)
    shims.recipe("referencing:Specification")(_by_name)
    shims.identity("rpds:HashTrieSet")(lambda members: frozenset(members))
    shims.identity("rpds:HashTrieMap")(lambda entries: {"entries": dict(entries.items())})
    shims.unordered("rpds:HashTrieMap", "entries")


@shims.recipe(TypeChecker)
def _reduce_types(checker: Any) -> Any:
    if type(checker) is not TypeChecker or _by_name(checker) is not NotImplemented:
        return _by_name(checker)
    return TypeChecker, (dict(sorted(checker._type_checkers.items())),)


@shims.recipe(vars(validators).get("_RefResolver") or validators.RefResolver, unless_getstate=True)
def _reduce_resolver(resolver: Any) -> Any:
    """Without its two caches, unless they are the user's own."""
    cached = [getattr(getattr(resolver, name), "__wrapped__", None) for name in ("_urljoin_cache", "_remote_cache")]
    if cached != [urljoin, resolver.resolve_from_url]:
        return NotImplemented
    return _resolver, (type(resolver),), kit.state(resolver, ("_urljoin_cache", "_remote_cache"))


shims.unordered("jsonschema._utils:URIDict", "store")


def _resolver(cls: type) -> Any:
    resolver = kit.blank(cls)
    resolver._urljoin_cache = functools.lru_cache(1024)(urljoin)
    resolver._remote_cache = functools.lru_cache(1024)(resolver.resolve_from_url)
    return resolver


class _Extension:
    """In a pickle, this stands for a class that `create` or `extend` made."""

    def __init__(self, cls: type) -> None:
        self.cls = cls

    def __deepcopy__(self, memo: object) -> _Extension:
        return self


@shims.recipe(_Extension)
def _reduce_extension(extension: _Extension) -> Any:
    cls = extension.cls
    return _extension, (cls.__name__, {name: getattr(cls, field) for name, field in _CLASS_FIELDS.items()})


def _extension(name: str, arguments: dict[str, Any]) -> _Extension:
    cls = validators.create(**arguments)
    cls.__name__ = name
    return _Extension(cls)


def _validator(extension: _Extension) -> Any:
    return kit.blank(extension.cls)


def _members(cls: type) -> dict[str, int]:
    """All but those that a copy is made from, or that Python adds. By id, so that the class can be collected."""
    known = {*_CLASS_FIELDS.values(), "__annotations__", "__slotnames__"}
    return {name: id(value) for name, value in vars(cls).items() if name not in known}


def _reduce_extended(validator: Any, protocol: int) -> Any:
    cls, reduced = type(validator), object.__reduce_ex__(validator, max(protocol, 2))
    return (_validator, (_Extension(cls),), *reduced[2:]) if _created.get(cls) == _members(cls) else reduced


def _rules(cls: type) -> dict[str, Any]:
    """What users assign to on the class of a draft, as in `Draft7Validator.VALIDATORS["even"] = is_even`."""
    keywords = {f"VALIDATORS[{name!r}]": function for name, function in vars(cls)["VALIDATORS"].items()}
    return {**keywords, "TYPE_CHECKER": vars(cls)["TYPE_CHECKER"]}


def _is_jsonschemas(rule: Any) -> bool:
    if isinstance(rule, TypeChecker):
        return _by_name(rule) is not NotImplemented
    return str(getattr(rule, "__module__", "")).startswith("jsonschema.")


# The rules of each draft, without any that the user assigned before activation.
_DRAFTS = {
    cls: {name: rule for name, rule in _rules(cls).items() if _is_jsonschemas(rule)}
    for name, cls in vars(validators).items()
    if name.startswith("Draft") and isinstance(cls, type)
}


@shims.settings
def _changed_rules() -> dict[str, Any]:
    """They apply to `jsonschema.validate` too, where a step holds no validator."""
    changed = {}
    for cls, own in _DRAFTS.items():
        now = _rules(cls)
        names = [name for name in {**own, **now} if own.get(name) is not now.get(name)]
        changed.update({f"jsonschema.{cls.__name__}.{name}": now.get(name) for name in names})
    return changed


def _reduce_draft(validator: Any) -> Any:
    """Another process may have the draft as it was shipped. So if that was changed, a copy gets a class of its own."""
    cls = type(validator)
    if cls not in _DRAFTS or _rules(cls) == _DRAFTS[cls]:
        return NotImplemented
    if not _SHOWS_ITS_PARTS:
        raise shims.ShimsError(f"{cls.__name__} was changed, which a copy would lose. Upgrade jsonschema.")
    return _validator, (_Extension(cls),), *object.__reduce_ex__(validator, 2)[2:]


for _cls in _DRAFTS:
    shims.recipe(_cls)(_reduce_draft)


def _note_creation(cls: Any, *args: Any, **kwargs: Any) -> None:
    cls.__reduce_ex__ = _reduce_extended  # not in the ledger, which would keep each of these classes alive
    _created.set(cls, _members(cls))


def install() -> None:
    if _SHOWS_ITS_PARTS:
        kit.after(validators, "create", _note_creation)


def sample() -> Any:
    return validators.Draft7Validator({"type": "string"})
