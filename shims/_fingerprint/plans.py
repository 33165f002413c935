"""Choosing how the objects of one type are described. The choice is that type's *plan*, and is made once in each walk.

A plan takes the first of these that applies to an object:

1. Only the fields that the user's code reads, if all uses of the object are known; see `code.narrowing`.
2. A shim's identity or recipe, for the type or for its nearest base.
3. A built-in rule; see `rules`.
4. The object's own pickle; see `values.objects`.

It then leaves out the fields that `shims.ignore` names, and those that a shim has declared to be noise; see `owners`.
"""

from __future__ import annotations

import sys
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import filterfalse
from types import FunctionType, GeneratorType, MemberDescriptorType, ModuleType
from typing import Any, Callable, Sequence

from .._base import origins
from .._base.catalog import entry_of
from .._base.definitions import HEAP_TYPE, member, module_of, namespace_of
from .._base.errors import Unrecorded
from .._registry import declared, stand_ins
from . import owners
from .code import classes, functions, ignoring, modules, narrowing, scopes  # noqa: F401  # some only fill RULES
from .facts import Facts
from .graph import FIELDS, SAME, Parts, Reference, Rule, Walker
from .ignore import ignored_fields
from .rules import RULES
from .values import containers, objects, running, sqlite, stdlib  # noqa: F401  # some only fill RULES


class Plan:
    """How the instances of one class are described.

    - ``views`` lists the shims' identities and recipes to try, in order, each with whether it is a recipe. It is empty
      if no shim describes the class.
    - ``rule`` describes an instance if none of those does.
    - ``is_users`` says that the class is the user's own, and not of an installed package.
    - ``is_plain`` says that an instance is just its fields, so that it can count by some of them, or be in a table.
    - ``reader`` is, for a config class, the shim's function that returns the value under one of the config's keys.
    - ``inherits_stdlib_pickle`` is true for a user's class whose pickle may drop its attributes; see `objects`.
    - ``ignored`` has the fields that `shims.ignore` names on the class.
    """

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.is_users = origins.of_module(module_of(cls)) is None
        self.rule: Rule = RULES.find(cls) or objects.by_protocol
        self.inherits_stdlib_pickle = self.is_users and objects.inherits_stdlib_pickle(cls)
        self._is_stand_in = any(stand_ins.is_stand_in(base) for base in cls.__mro__)
        self.views: Sequence[tuple[Callable[[Any], Any], bool]]
        if not self._is_stand_in and _is_older_than_stand_in(cls):
            self.views = [(_refuse_unrecorded, False)]
        else:
            self.views = _identities_and_recipes(cls)
        self.reader = _reader_of(cls)
        self.ignored = ignored_fields(cls)
        self._noises = tuple(noise for base in cls.__mro__ for noise in declared.noises.get(base, ()))
        self._noises_by_field = _noise_memo(self._noises) if self._noises else {}
        self._is_librarys: dict[tuple[str, declared.Noise], bool] = {}  # by attribute and declaration
        self._unordered_fields: list[str] = []
        for base in cls.__mro__:
            for declaration in declared.unordered.get(base, ()):
                self._unordered_fields += declaration.fields
        # A shim knows nothing of the slots that a user's subclass adds.
        self._users_slots = objects.slot_names(cls) if self.views and self.is_users else []
        is_declared = bool(self.views or self._noises or self._unordered_fields)
        self.is_plain = self.rule is objects.by_protocol and not is_declared and not _has_state_hooks(cls)

    def describe(self, walk: Walker, obj: object) -> Parts:
        """Return the parts of an instance that count, after narrowing, and without ignored fields and noise."""
        uses = walk.uses
        parts = None if uses is None else narrowing.describe(walk, obj, uses)
        if parts is None:
            parts = self.whole(walk, obj)
        if walk.facts.ignored:
            parts = ignoring.apply(walk, obj, parts)
        if parts.style is FIELDS:
            if self.ignored:
                for field in self.ignored.intersection(parts.content):
                    parts.leave_out(field, "shims.ignore")
            if self._noises:
                self._drop_noise(walk, obj, parts)
            for field in self._unordered_fields:
                if isinstance(parts.content.get(field), (dict, list, tuple)):
                    parts.content[field] = containers.Unordered(parts.content[field])
        if parts.is_narrowed or (self.is_users and parts.style is FIELDS):
            walk.facts.mention(parts.content.values())
        return parts

    def whole(self, walk: Walker, obj: object) -> Parts:
        """Return the parts that a shim or a rule gives for an instance: not narrowed, and still with any noise."""
        for describe, is_recipe in self.views:
            description = describe(obj)
            if type(description) is declared.SameAs:
                return Parts(SAME, FIELDS, {"": narrowing.narrowed(description.obj, walk.uses)})
            if description is NotImplemented or type(description) is declared.Direct:
                continue
            identity = _identity_of_recipe(description) if is_recipe else description
            parts = Parts("shimmed", FIELDS, self._shimmed_fields(obj, identity))
            parts.shim = describe.__module__
            return parts
        if (obj is sys.stderr or obj is sys.stdout) and obj is not None:  # whatever type a notebook has put there
            return stdlib.output()
        return self.rule(walk, obj)

    def columns(self, walk: Walker) -> Callable[[list[Any]], Any] | None:
        """Return the shim's function that hashes many instances at once for a table, if it may be used.

        That function leaves all noise out and knows only its own shim's identity. So it may not be used for a user's
        subclass, if another shim describes the class too, or if the code names a noise field.
        """
        for base in self.cls.__mro__:
            if base in declared.columns:
                to_buffers = declared.columns[base]
                break
        else:
            return None
        if self.is_users or any(describe.__module__ != to_buffers.__module__ for describe, _ in self.views):
            return None
        for noise in self._noises:
            if any(self._code_names(walk, field, noise) for field in noise.fields):
                return None
        return None if self.ignored else to_buffers

    def _shimmed_fields(self, obj: object, identity: Any) -> dict[str, Any]:
        """Return the fields of a shimmed object: its class, its identity, and what the user has added to it."""
        fields: dict[str, Any] = {"__class__": self.cls}
        if type(identity) is dict and set(map(type, identity)) <= {str}:
            fields.update(sorted(identity.items()))
        else:
            fields["<identity>"] = identity
        if GeneratorType in map(type, fields.values()):
            _wrap_streams(obj, fields)
        added = self._added_by_user(obj)
        if added:
            fields.update({f"<own>.{name}" if name in fields else name: value for name, value in added.items()})
        return fields

    def _added_by_user(self, obj: object) -> dict[str, Any]:
        """Return the attributes that the user has set on a stand-in, and the slots of a user's subclass."""
        added: dict[str, Any] = {}
        if self._is_stand_in:
            state = stand_ins.attributes(obj)
            added = dict(state) if type(state) is dict else {"<state>": state}
        for name in self._users_slots:
            if hasattr(obj, name):
                added[name] = getattr(obj, name)
        return added

    def _drop_noise(self, walk: Walker, obj: object, parts: Parts) -> None:
        """Leave out each field that a shim has declared to be noise, unless the user's code names it."""
        # Sharing counts differently inside a shimmed object, so the object is marked even if it has no noise field just
        # now. But noise that is declared for all functions, classes or modules doesn't make each of them a library's.
        is_code = issubclass(self.cls, (FunctionType, type, ModuleType))
        if parts.shim is None and not is_code:
            for noise in self._noises:
                if noise.inside is None:
                    parts.shim = noise.module
                    break
        noises_by_field = self._noises_by_field
        for field in filterfalse(noises_by_field.__contains__, parts.content):
            noises_by_field[field] = [noise for noise in self._noises if _covers(noise, field)]
        for field in list(filter(noises_by_field.get, parts.content)):  # few fields have any
            for noise in noises_by_field[field]:
                if not is_code and self._is_anothers(obj, field, noise):
                    continue
                if noise.inside is None or walk.current.is_inside(noise.inside):
                    if not self._code_names(walk, field.rpartition(".")[2], noise):  # "<own>.size" is named as `size`
                        parts.leave_out(field, noise.why)
                    break

    def _is_anothers(self, obj: object, field: str, noise: declared.Noise) -> bool:
        """Whether a field is an attribute that only shares its name with the library's noise; see `owners`."""
        if field not in namespace_of(obj) and type(member(self.cls, field)) is not MemberDescriptorType:
            return False  # it is no attribute or slot: an identity made the field up, and so knows what it is
        if (field, noise) not in self._is_librarys:
            bases = [base for base in self.cls.__mro__ if noise in declared.noises.get(base, ())]
            self._is_librarys[field, noise] = owners.is_librarys(field, self.cls, bases[0], noise)
        return not self._is_librarys[field, noise]

    def _code_names(self, walk: Walker, field: str, noise: declared.Noise) -> bool:
        """Whether the user's code makes a noise field count again, by naming the field or one of ``noise.unless``.

        A field that the code surely reads always counts: the user may have set it, under a name that the library uses.
        """
        return walk.decide_once(_is_named, field, noise, self.is_users)


def plan_of(cls: type) -> Plan:
    """Return a plan for one walk. A class may be edited between walks, so most plans are made anew."""
    is_built_in = not cls.__flags__ & HEAP_TYPE and cls.__module__ == "builtins"
    if type(cls) is type and (is_built_in or issubclass(cls, Reference)):
        return _lasting_plan(cls, declared.edition)
    return Plan(cls)


@lru_cache(maxsize=256)
def _lasting_plan(cls: type, edition: int) -> Plan:
    """Nobody edits Python's types or our references, so only a new declaration can change their plans."""
    return Plan(cls)


def _is_named(facts: Facts, field: str, noise: declared.Noise, is_users: bool) -> bool:
    names = (field,) if noise.unless is None else noise.unless
    return facts.accesses(field, own=is_users) or any(facts.names(name, own=is_users) for name in names)


def _identities_and_recipes(cls: type) -> Sequence[tuple[Callable[[Any], Any], bool]]:
    """Return the shims' functions that may describe an instance, nearest first, each with whether it is a recipe.

    A shim's recipe for a subclass goes last if that same shim has an identity for a base, so as not to hide it.
    """
    candidates = declared.views(cls)
    shims_with_identity = {entry_of(function.__module__) for function, is_recipe in candidates if not is_recipe}
    shims_with_identity.discard(None)
    first = []
    last = []
    for function, is_recipe in candidates:
        if is_recipe and entry_of(function.__module__) in shims_with_identity:
            last.append((function, is_recipe))
        else:
            first.append((function, is_recipe))
    return first + last


def _is_older_than_stand_in(cls: type) -> bool:
    """Whether instances of a class that isn't a stand-in have missed the shim's logging of their calls.

    That is so if the class is or extends a sealed class that a stand-in has replaced, and has no pickle of its own.
    """
    for base in cls.__mro__:
        if base in declared.replaced:
            return not declared.has_own_reduce(cls, base)
    return False


def _refuse_unrecorded(obj: object) -> None:
    """Take the place of the identity of an object that was made before its shim could log the calls."""
    raise Unrecorded


def _reader_of(cls: type) -> Callable[[Any, Any], Any] | None:
    for config_class, reader in declared.readers.items():
        if config_class is cls:
            return reader
    return None


def _has_state_hooks(cls: type) -> bool:
    """Whether Python code may give an instance a state other than its fields."""
    if any(type(member(cls, name)) is FunctionType for name in ("__reduce__", "__reduce_ex__")):
        return True
    for name in ("__setstate__", "__getattr__"):
        hook = member(cls, name)
        if type(hook) is FunctionType and origins.is_users(hook):
            return True
    return False


@lru_cache(maxsize=256)
def _noise_memo(noises: tuple[declared.Noise, ...]) -> dict[str, list[declared.Noise]]:
    """Return the memo of which of these declarations cover each field. Matching is slow, so it outlasts one walk."""
    return {}


def _covers(noise: declared.Noise, field: str) -> bool:
    return any(fnmatchcase(field, pattern) for pattern in noise.fields)


def _wrap_streams(obj: object, fields: dict[str, Any]) -> None:
    """Mark the generators among an identity's fields as streams of buffers, except any that the object merely holds."""
    held_ids = list(map(id, namespace_of(obj).values()))
    for name, value in fields.items():
        if type(value) is GeneratorType and id(value) not in held_ids:
            fields[name] = containers.Stream(value)


def _identity_of_recipe(reduced: tuple[Any, ...]) -> dict[str, Any]:
    """Turn a recipe's result into an identity, with each argument under its parameter's name in the rebuild function.

    With ``def load(path, mode)``, the result ``(load, ("a", "r"))`` becomes
    ``{"<rebuild>": load, "path": "a", "mode": "r", "<arguments>": None, "<state>": None}``.
    """
    rebuild, args, *rest = reduced
    parameters: tuple[str, ...] = ()
    if type(rebuild) is FunctionType:
        parameters = rebuild.__code__.co_varnames[: rebuild.__code__.co_argcount]
    identity = {"<rebuild>": rebuild, **dict(zip(parameters, args))}
    identity["<arguments>"] = args[len(parameters) :] or None
    # The rest is as in `__reduce__`: the state, and iterators of items and of pairs.
    identity["<state>"] = [list(part) if hasattr(part, "__next__") else part for part in rest] or None
    return identity
