"""Which fields of a live object its uses read. `narrowing` builds the object's parts from the answer.

A use such as `model.encode(text)` names a method, and not the fields that the method reads. So this module repeats
Python's attribute look-up, without running any code. It finds the method, and adds the method's uses of `self` to the
uses of the object. It does the same for properties, and for the helpers that the object is passed to.

    class Model:
        def encode(self, text):
            return self.prefix + text

For an instance with the one use `.encode()`, `of_instance` finds the fields "encode" and "prefix". The method is among
them since an instance may have an attribute of the same name. Only `encode` is reached in the class.

Wherever the look-up can't be repeated faithfully, as with a `__getattribute__` or an unknown descriptor, a function
here raises `CountsWhole`. That is always safe.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from types import FunctionType, SimpleNamespace
from typing import Any, Callable, Iterable, Iterator, NamedTuple

from ..._base.definitions import ABSENT, member, namespace_of
from ..bytecode.flow import STORED, SUPER, UNREAD, CallAccess, Item, Passed, Use
from ..graph import Walker
from . import installed, scopes
from .inspecting import SLOT_TYPES
from .scopes import Member

Config = Any  # a dict, or a library's config object that has a `kit.reader`
Reader = Callable[[Config, Any], object]

_PLAIN_GETATTRIBUTES = [base.__getattribute__ for base in (object, SimpleNamespace, tuple)]
_PLAIN_SETATTRS = [base.__setattr__ for base in (object, SimpleNamespace)]
# This marker is the first access of a class's use that comes through an instance. The metaclass has no say in such a
# look-up, and a property gives its result rather than itself.
_VIA_INSTANCE = "<member>"


class CountsWhole(Exception):
    """Some use may see more of the object than the fields that it names."""


class AttributeLookUp(NamedTuple):
    """``obj.name``, or ``super().name``."""

    name: str
    via_super: bool

    def definitions(self, cls: type) -> list[Member]:
        """The members that the look-up may find in a class and its bases.

        A use doesn't say in which class its `super()` was written, so then every definition may be the one.
        """
        definitions = [vars(base)[self.name] for base in cls.__mro__ if self.name in vars(base)]
        return definitions if self.via_super else definitions[:1]


class InstanceReads(NamedTuple):
    fields: dict[str, set[Use]]  # for each attribute that is looked up on the instance, the uses of its value
    class_uses: set[Use]  # the uses that reach a member of the class


def known(uses: Iterable[Use] | None) -> list[Use]:
    """The uses as a new list. Raises `CountsWhole` for None, which means that there may be any use."""
    if uses is None:
        raise CountsWhole
    return list(uses)


def follow(walk: Walker, obj: object, todo: list[Use]) -> Iterator[Use]:
    """Yield each use that starts with an access. Where the object itself is passed to a helper, follow it there.

    Raises `CountsWhole` if the object itself escapes or is replaced. This empties ``todo``, and the caller may add more
    uses to that list while it iterates.
    """
    visited = set()
    while todo:
        use = todo.pop()
        if use in visited:
            continue
        visited.add(use)
        if use.accesses:
            yield use
        elif isinstance(use.end, Passed):
            todo += known(scopes.uses_when_passed(walk, obj, use.end, use.scope))
        elif use.end is not UNREAD:
            raise CountsWhole
    # Only here are all uses known. Which of them come before a `CountsWhole` depends on the order of a set.
    if installed.MARKER in visited and not walk.facts.follows_installed:
        walk.facts.follows_installed = True
        walk.again()


def _split_look_up(use: Use) -> tuple[AttributeLookUp, Use]:
    """The attribute that a use starts with, and the use of that attribute's value."""
    via_super = use.first == SUPER
    if via_super:
        use = use.after()
    name = use.first
    if not isinstance(name, str):
        raise CountsWhole
    return AttributeLookUp(name, via_super), use.after()


# Dicts and configs


def of_mapping(walk: Walker, mapping: Config, uses: Iterable[Use], *, is_config: bool) -> dict[str | int, set[Use]]:
    """For each dict key that is read, the uses of its value.

    A dict is read by ``d["a"]`` and ``d.get("a")``. A config also gives its entries as attributes, as in ``config.a``.
    """
    cls = type(mapping)
    uses_by_key: dict[str | int, set[Use]] = defaultdict(set)
    for use in follow(walk, mapping, list(uses)):
        first = use.first
        rest = use.after()
        second = rest.first
        if first == "get" and isinstance(second, CallAccess) and second.get_key is not None and hasattr(cls, "get"):
            uses_by_key[second.get_key].add(rest.after())
        elif isinstance(first, Item) and (not is_config or hasattr(cls, "get")):
            uses_by_key[first.key].add(rest)
        elif is_config and isinstance(first, str) and not hasattr(cls, first) and first not in vars(mapping):
            uses_by_key[first].add(rest)
        else:
            raise CountsWhole
    return uses_by_key


# Instances


def of_instance(walk: Walker, cls: type, obj: object, uses: Iterable[Use]) -> InstanceReads:
    """What the uses read of an instance, with all that its methods and properties read of ``self``.

    ``obj`` is ABSENT for an instance that the code has yet to make.
    """
    if member(cls, "__getattribute__") not in _PLAIN_GETATTRIBUTES:
        raise CountsWhole
    read = InstanceReads(fields=defaultdict(set), class_uses=set())
    todo = list(uses)
    for use in follow(walk, obj, todo):
        if isinstance(use.first, CallAccess):
            use = use.through("__call__")
        look_up, rest = _split_look_up(use)
        is_assigned = not rest.accesses and rest.end is STORED
        if is_assigned and member(cls, "__setattr__") not in _PLAIN_SETATTRS:
            raise CountsWhole
        if not look_up.via_super:
            read.fields[look_up.name].add(rest)

        for definition in look_up.definitions(cls):
            if _is_irrelevant(definition, look_up, obj):
                continue
            read.class_uses.add(use.through(_VIA_INSTANCE))
            for function in _functions_given_self(walk, definition, look_up.name):
                todo += known(scopes.uses_of_argument(walk, obj, function, 0))
    return read


def _is_irrelevant(definition: Member, look_up: AttributeLookUp, obj: object) -> bool:
    """Whether a member of the class adds nothing to what this look-up on the instance gives."""
    if type(definition) in SLOT_TYPES:
        return True
    if look_up.via_super:
        return definition is object.__init__
    # The instance's own attribute hides a plain value in the class, such as a default.
    return look_up.name in namespace_of(obj) and not hasattr(type(definition), "__get__")


def _functions_given_self(walk: Walker, definition: Member, name: str) -> list[object]:
    """The functions that get the instance as their first argument when this member of its class is used.

    Raises `CountsWhole` for a method that the code may replace, and for a descriptor of an unknown type.
    """
    kind = type(definition)
    if kind in (FunctionType, staticmethod, classmethod) and scopes.may_replace(walk, name):
        raise CountsWhole
    if kind is FunctionType:
        return [definition]
    if kind is property:
        return [function for function in (definition.fget, definition.fset) if function is not None]
    if kind is cached_property:
        return [definition.func]
    if kind in (staticmethod, classmethod):
        return []
    if hasattr(kind, "__get__") or hasattr(kind, "__set__"):
        raise CountsWhole
    return []


# Classes


def of_class(walk: Walker, cls: type, uses: Iterable[Use]) -> dict[AttributeLookUp, set[Use]]:
    """For each member of a class that is reached, its uses: directly, through an instance, or in a class method."""
    uses_by_look_up: dict[AttributeLookUp, set[Use]] = defaultdict(set)
    todo = list(uses)
    for use in follow(walk, cls, todo):
        first = use.first
        if isinstance(first, CallAccess):
            todo += _uses_by_new_instance(walk, cls, first, use.after())
            continue
        via_instance = first == _VIA_INSTANCE
        look_up, rest = _split_look_up(use.after() if via_instance else use)
        if not via_instance and _metaclass_may_interfere(cls, look_up.name):
            raise CountsWhole
        uses_by_look_up[look_up].add(rest)

        for definition in look_up.definitions(cls):
            functions = _functions_given_self(walk, definition, look_up.name)
            if functions and type(definition) is not FunctionType and not via_instance:
                raise CountsWhole  # on the class, a property gives the property object itself
            if type(definition) is classmethod:
                todo += known(scopes.uses_of_argument(walk, cls, definition.__func__, 0))
    return uses_by_look_up


def _metaclass_may_interfere(cls: type, name: str) -> bool:
    """Whether ``cls.name`` may be anything but what the class and its bases hold under that name."""
    metaclass = type(cls)
    if member(cls, name) is ABSENT and member(metaclass, "__getattr__") is not ABSENT:
        return True
    if any(member(metaclass, hook) is not vars(type)[hook] for hook in ("__getattribute__", "__setattr__")):
        return True
    return member(metaclass, name) is not ABSENT


def _uses_by_new_instance(walk: Walker, cls: type, call: CallAccess, instance_use: Use) -> set[Use]:
    """The uses of a class that come from calling it, and from one use of the instance that the call makes."""
    if member(type(cls), "__call__") is not vars(type)["__call__"] or not walk.plan(cls).is_plain:
        raise CountsWhole
    has_hooks = any(member(cls, name) is not ABSENT for name in ("__del__", "__getattr__", "__slots__"))
    if has_hooks or member(cls, "__new__") is not object.__new__:
        raise CountsWhole

    uses = []
    if member(cls, "__init__") is not object.__init__:
        uses.append(Use(("__init__", call), UNREAD))
    uses.append(instance_use)
    return of_instance(walk, cls, ABSENT, uses).class_uses
