"""Choosing how objects of one type are described: by a shim, by a built-in rule, or by their pickle protocol."""

from __future__ import annotations

import copyreg
import sys
from fnmatch import fnmatchcase
from functools import lru_cache
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, Callable

from .._base import origins  # some only fill RULES
from .._base.catalog import entry_of
from .._base.definitions import member, module_of, namespace_of
from .._base.errors import Unrecorded
from .._registry import declared, stand_ins
from .code import classes, functions, ignoring, modules, narrowing, scopes  # noqa: F401  # some only fill RULES
from .graph import FIELDS, SAME, Parts, Walker
from .ignore import ignored_fields
from .rules import RULES
from .values import containers, objects, running, sqlite, stdlib  # noqa: F401  # some only fill RULES


class Plan:
    def __init__(self, cls: type) -> None:
        self.cls = cls
        mro = cls.__mro__
        self.is_users = origins.of_module(module_of(cls)) is None
        self.rule: Callable[[Walker, Any], Parts] = RULES.find(cls) or objects.by_protocol
        self.views = declared.views(cls)
        # A shim's recipe for a subclass doesn't hide that same shim's identity for its base.
        described = {entry_of(view.__module__) for view, is_recipe in self.views if not is_recipe} - {None}
        self.views.sort(key=lambda entry: entry[1] and entry_of(entry[0].__module__) in described)
        self.is_stand_in = any(stand_ins.is_stand_in(base) for base in mro)
        original = None if self.is_stand_in else next((base for base in mro if base in declared.replaced), None)
        if original is not None and not declared.has_own_reduce(cls, original):
            self.views = [(_unrecorded, False)]
        self.noises = tuple(noise for base in mro for noise in declared.noises.get(base, ()))
        self.unordered = [field for base in mro for field in declared.unordered.get(base, ())]
        self.ignored = ignored_fields(cls)
        self._slots = copyreg._slotnames(cls) if self.views and self.is_users else ()  # type: ignore[attr-defined]
        self.reader = next((reader for known, reader in declared.readers.items() if known is cls), None)
        # Whether an instance is just its fields, so that it can count by some of them.
        hooks = [member(cls, name) for name in ("__reduce__", "__reduce_ex__", "__setstate__", "__getattr__")]
        hooks = [
            hook
            for index, hook in enumerate(hooks)
            if type(hook) is FunctionType and (index < 2 or origins.is_users(hook))
        ]
        self.is_plain = self.rule is objects.by_protocol and not (self.views or self.noises or self.unordered or hooks)
        self._noise_of = _known_noise(self.noises) if self.noises else {}

    def describe(self, walk: Walker, obj: Any) -> Parts:
        uses = walk.uses
        parts = (uses is not None and narrowing.describe(walk, obj, uses)) or self.whole(walk, obj)
        if walk.facts.ignored:
            parts = ignoring.apply(walk, obj, parts)
        if parts.style is FIELDS:
            if self.ignored:
                for field in self.ignored.intersection(parts.content):
                    parts.leave_out(field, "shims.ignore")
            if self.noises:
                self._drop_noise(walk, parts)
            for field in self.unordered:
                if isinstance(parts.content.get(field), (dict, list, tuple)):
                    parts.content[field] = containers.Unordered(parts.content[field])
            if self.is_users:
                walk.facts.mention(parts.content.values())
        if parts.is_narrowed:
            walk.facts.mention(parts.content.values())
        return parts

    def columns(self, walk: Walker) -> Callable[[list[Any]], Any] | None:
        """Its shim's way to hash many at once, which leaves all noise out."""
        read = next((declared.columns[base] for base in self.cls.__mro__ if base in declared.columns), None)
        if read is None or self.is_users or any(view.__module__ != read.__module__ for view, _ in self.views):
            return None
        is_named = any(self._is_named(walk, field, noise.unless) for noise in self.noises for field in noise.fields)
        return None if is_named or self.ignored else read

    def whole(self, walk: Walker, obj: Any) -> Parts:
        for view, is_recipe in self.views:
            seen = view(obj)
            if type(seen) is declared.SameAs:
                return Parts(SAME, FIELDS, {"": narrowing.narrowed(seen.obj, walk.uses)})
            if seen is not NotImplemented and type(seen) is not declared.Direct:
                parts = Parts("shimmed", FIELDS, self._fields(obj, _of_recipe(seen) if is_recipe else seen))
                parts.shim = view.__module__
                return parts
        if (obj is sys.stderr or obj is sys.stdout) and obj is not None:  # whatever type a notebook has put there
            return stdlib.output()
        return self.rule(walk, obj)

    def _fields(self, obj: Any, seen: Any) -> dict[str, Any]:
        is_fields = type(seen) is dict and set(map(type, seen)) <= {str}
        fields = {"__class__": self.cls, **(dict(sorted(seen.items())) if is_fields else {"<identity>": seen})}
        if GeneratorType in map(type, fields.values()):
            # A generator that the object merely holds is not a stream of its data.
            held = list(map(id, namespace_of(obj).values()))
            for name, value in fields.items():
                if type(value) is GeneratorType and id(value) not in held:
                    fields[name] = containers.Stream(value)
        added = stand_ins.attributes(obj) if self.is_stand_in else {}
        added = dict(added) if type(added) is dict else {"<state>": added}
        added.update({name: getattr(obj, name) for name in self._slots if hasattr(obj, name)})
        fields.update({f"<own>.{name}" if name in fields else name: value for name, value in added.items()})
        return fields

    def _drop_noise(self, walk: Walker, parts: Parts) -> None:
        known = self._noise_of
        # Sharing counts in another way inside a shimmed object, whether or not such a field is there just now.
        # Noise on all functions, classes or modules doesn't make each of them a library's.
        if parts.shim is None and not issubclass(self.cls, (FunctionType, type, ModuleType)):
            parts.shim = next((noise.module for noise in self.noises if noise.inside is None), None)
        for field in list(parts.content):
            if field not in known:
                known[field] = [each for each in self.noises if any(fnmatchcase(field, name) for name in each.fields)]
            if not known[field]:
                continue
            noise = next(
                (each for each in known[field] if each.inside is None or walk.current.is_inside(each.inside)), None
            )
            if noise is not None and not self._is_named(walk, field.rpartition(".")[2], noise.unless):
                parts.leave_out(field, noise.why)

    def _is_named(self, walk: Walker, field: str, unless: tuple[str, ...] | None) -> bool:
        """A field that the code reads always counts: the user may have set it, under a name that the library uses."""
        facts, own, names = walk.facts, self.is_users, (field,) if unless is None else unless
        return walk.decide(lambda: facts.accesses(field, own=own) or any(facts.names(name, own=own) for name in names))


@lru_cache(maxsize=256)
def _known_noise(noises: tuple[declared.Noise, ...]) -> dict[str, list[declared.Noise]]:
    """Which of these rules each field met so far falls under. Matching is slow, so this outlasts one fingerprint."""
    return {}


def _unrecorded(obj: Any) -> None:
    raise Unrecorded


def _of_recipe(reduced: tuple[Any, ...]) -> dict[str, Any]:
    """A recipe as an identity, with the arguments under the names that the rebuild function gives them."""
    rebuild, args, *rest = reduced
    code = rebuild.__code__ if type(rebuild) is FunctionType else None
    names = code.co_varnames[: code.co_argcount] if code else ()
    fields = {"<rebuild>": rebuild, **dict(zip(names, args)), "<arguments>": args[len(names) :] or None}
    return {**fields, "<state>": [list(part) if hasattr(part, "__next__") else part for part in rest] or None}
