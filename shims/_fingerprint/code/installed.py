"""Whether narrowing may follow an object into installed code, given what else that code reads.

    class Trainer:                                   # installed by pip
        def prepare(self, rows, args):
            return rows.filter(lambda row: len(clean(row)) < args.max_length)

The lambda reads only `args.max_length`, so the learning rate needn't count. But the globals of installed code aren't in
a key. The trainer may have copied `args.mode` to a global that `clean` reads, or left `args` itself in one. While
`args` counts whole, that does no harm. Once it is narrowed, a new mode would give stale rows.

So as soon as a walk narrows an object by its uses in installed code, it *surveys* all the installed code that it meets,
and all that this code names in turn. The survey gives *settings*, which count in the key: the value of each constant,
and the name of each function and class. Anything else may be state, such as a dict, an instance or a patch, and raises
doubt. After a doubt, the walk follows nothing into installed code, and has no settings.

The standard library and the shimmed libraries are neither followed nor surveyed. Their shims say what counts of them.
"""

from __future__ import annotations

import builtins
import collections
import logging
import re
from enum import Enum
from functools import cached_property, lru_cache
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any, Iterable

from ..._base import catalog, definitions, origins
from ..._base.definitions import ABSENT, is_module, module_of, namespace_of
from ..._base.origins import Origin
from ..._base.replacements import NativeLike
from .. import packages
from ..bytecode.analysis import flow_of
from ..bytecode.flow import ITSELF_STORED, UNREAD, Scope, Use
from ..bytecode.summaries import DottedName, Summary, stable_constant, summarize
from ..facts import Facts
from ..graph import Walker
from . import patches
from .inspecting import SLOT_TYPES, cells_of, is_published

# This marker is among the uses that installed code makes of an object. It reads nothing; see `reads.follow`.
MARKER = Use((), UNREAD, Scope({}, {}))

_MAX_VALUES = 2000  # in one survey
# With these builtins and attributes, code reads or assigns variables that it doesn't name.
_DYNAMIC_BUILTINS = frozenset({"__import__", "delattr", "eval", "exec", "globals", "import_module", "setattr"})
_DYNAMIC_ATTRIBUTES = frozenset({"__import__", "import_module"})
_PROCESS_STATE = frozenset({("sys", "argv"), ("sys", "modules")})
_STATELESS = (logging.Logger, logging.LoggerAdapter, GetSetDescriptorType, *SLOT_TYPES)
# What Python keeps on a class about the class itself.
_BOOKKEEPING = frozenset(
    {"__annotate_func__", "__annotations__", "__annotations_cache__", "__dataclass_fields__", "__dataclass_params__"}
    | {"__doc__", "__orig_bases__", "__parameters__", "__slotnames__", "__slots__", "__static_attributes__"}
    | {"_abc_impl", "_field_defaults", "_field_types", "_fields_defaults"}
)


class _Doubt(Exception):
    """The code may depend on more than its arguments and its settings."""


def is_readable(origin: Origin | None) -> bool:
    """Whether narrowing may go into the code of this origin: an installed package that has no shim."""
    return origin not in (None, origins.PYTHON, origins.SHIMS) and origin.package not in _shimmed_packages()


@lru_cache(maxsize=None)
def _shimmed_packages() -> frozenset[str]:
    return frozenset(trigger.partition(".")[0] for trigger in catalog.triggers())


def may_follow(walk: Walker, obj: object, function: FunctionType) -> bool:
    """Whether to read what an installed function does with the object.

    Reading bytecode is slow, so this is false for an object that would count whole anyway, such as a tokenizer.
    """
    cls = type(obj)
    plan = walk.plan(cls)
    if not (plan.is_plain or cls is dict or plan.reader is not None or issubclass(cls, type)):
        return False
    if not is_readable(origins.of_function(function)):
        return False
    for name in ("__getattr__", "__setstate__"):  # these may compute a field from any other
        hook = definitions.member(cls, name)
        if type(hook) is FunctionType and is_readable(origins.of_function(hook)):
            return False
    return not walk.decide(lambda: walk.facts.doubts_installed)


def is_surveying(walk: Walker) -> bool:
    facts = walk.facts
    return walk.decide(lambda: facts.follows_installed and not facts.doubts_installed)


def doubt(walk: Walker) -> None:
    """Say that the walk has met installed code which can't be surveyed."""
    if is_surveying(walk):
        walk.facts.doubts_installed = True
        walk.again()


def settings(walk: Walker, value: object, members: Iterable[str] | None = None) -> dict[str, object]:
    """The fields for the settings of a function, a class or a module's attribute. Empty unless the walk is surveying.

    If ``members`` is given, only those members of a class are reached.
    """
    if not is_surveying(walk):
        return {}
    survey = _Survey()
    try:
        survey.run(value, members)
    except _Doubt:
        doubt(walk)
        return {}
    # The code may read an environment variable or a field that is otherwise noise, or replace a method.
    for summary in survey.summaries:
        walk.facts.learn(summary)
    walk.facts.mention(survey.constants)
    return {f"<installed>.{label}": survey.fields[label] for label in sorted(survey.fields)}


class _Survey:
    """Visits all that some installed code names. Each method raises `_Doubt` for what may be state."""

    def __init__(self) -> None:
        self.fields: dict[str, object] = {}  # the settings, by labels such as "trainer.LIMIT"
        self.summaries: list[Summary] = []  # of the code that was visited
        self.constants: list[object] = []
        self._todo: list[tuple[str, object]] = []
        self._opened: set[int] = set()  # the ids of the functions and classes whose parts are already on the list

    def run(self, start: Any, members: Iterable[str] | None) -> None:
        if members is not None:
            self._open_class(start, set(members))
        elif type(start) is FunctionType:
            self._open_function(start, is_in_graph=not is_published(start))
        elif issubclass(type(start), type):
            self._open_class(start, None)
        else:
            self._todo.append(("value", start))

        for count, (label, value) in enumerate(self._todo):  # the list grows meanwhile
            if count > _MAX_VALUES:
                raise _Doubt
            self._visit(label, value)

        # A constant that the code assigns, as in `cls.calls += 1`, is state.
        names = {label.rpartition(".")[2] for label in self.fields}
        if any(not names.isdisjoint(summary.stored_attributes) for summary in self.summaries):
            raise _Doubt

    def _visit(self, label: str, value: Any) -> None:
        kind = type(value)
        if patches.is_constant(value):
            self.constants.append(value)
            self._set(label, ascii(stable_constant(value)))
        elif kind is FunctionType:
            self._set_name(label, value, origins.of_function(value))
            if not is_published(value) and is_readable(origins.of_function(value)):
                self._set(f"{label}.<code>", summarize(value.__code__).digest)  # two lambdas have one name
            self._open_function(value, is_in_graph=False)
        elif issubclass(kind, type):
            self._set_name(label, value, origins.of_module(module_of(value)))
            self._open_class(value, None)
        elif kind is BuiltinFunctionType and (value.__self__ is None or is_module(value.__self__)):
            origin = origins.of_module(value.__module__)
            if is_readable(origin):
                raise _Doubt  # native code, whose state can't be seen
            self._set_name(label, value, origin)
        elif is_module(value):
            name = namespace_of(value).get("__name__")
            origin = origins.of_module(name)
            if origin is None or is_readable(origin):
                raise _Doubt  # any of its names may be used
            self._set(label, name)
        elif kind is NativeLike:
            self._todo.append((label, value.__wrapped__))
        elif kind in (staticmethod, classmethod):
            self._todo.append((label, value.__func__))
        elif kind is property:
            self._todo += [(label, value.fget), (f"{label}.fset", value.fset)]
        elif kind is cached_property:
            self._todo.append((label, value.func))
        elif kind is re.Pattern:
            self._todo.append((label, (value.pattern, value.flags)))
        elif issubclass(kind, Enum):
            self._todo += [(label, value._value_), (f"{label}.__class__", kind)]
        elif not issubclass(kind, _STATELESS):
            raise _Doubt

    def _set(self, label: str, setting: object) -> None:
        if self.fields.setdefault(label, setting) != setting:
            raise _Doubt  # two things have one name

    def _set_name(self, label: str, definition: Any, origin: Origin | None) -> None:
        if origin is None:
            raise _Doubt  # the user's code, as a patch
        if origin is origins.SHIMS:  # a wrapper of ours, under the name of a library's function
            origin = origins.of_module(definition.__module__) or origin
        self._set(label, f"{definition.__module__}.{definition.__qualname__}")
        self.fields[f"<package>.{origin.package}"] = packages.loaded(origin)

    def _is_new(self, definition: object) -> bool:
        is_new = id(definition) not in self._opened
        self._opened.add(id(definition))
        return is_new

    def _open_function(self, function: FunctionType, *, is_in_graph: bool) -> None:
        """``is_in_graph`` says that the walk itself reads the function's closure variables, defaults and attributes."""
        if not self._is_new(function):
            return
        if is_readable(origins.of_function(function)):
            self._read_code(function)
        elif is_published(function) and not is_readable(origins.of_module(function.__module__)):
            return  # a function of Python or of a shimmed library, and no wrapper around another package's
        if is_in_graph:
            return
        if not summarize(function.__code__).stored.isdisjoint(function.__code__.co_freevars):
            raise _Doubt
        held = {**(function.__kwdefaults__ or {}), **vars(function)}
        held.update({f"<default {index}>": value for index, value in enumerate(function.__defaults__ or ())})
        held.update(cells_of(function))
        if not flow_of(function.__code__).variables.get("__class__"):
            held.pop("__class__", None)  # this cell only serves `super()`, which reaches members of the class
        label = f"{function.__module__}.{function.__qualname__}.<{function.__code__.co_name}>"
        self._todo += [(f"{label}.{name}", value) for name, value in held.items()]

    def _read_code(self, function: FunctionType) -> None:
        summary = summarize(function.__code__)
        flow = flow_of(function.__code__)
        facts = Facts()
        facts.learn(summary)
        if facts.sees_frames() or facts.variables & _DYNAMIC_BUILTINS or facts.accessed & _DYNAMIC_ATTRIBUTES:
            raise _Doubt
        # What an import in a function gives may not be loaded yet.
        if flow.imports or any(ITSELF_STORED in uses for uses in flow.globals.values()):
            raise _Doubt
        self.summaries.append(summary)
        for dotted in sorted(summary.globals):
            if dotted[:2] in _PROCESS_STATE:
                raise _Doubt
            self._add_global(function.__globals__, dotted)

    def _add_global(self, namespace: dict[str, Any], dotted: DottedName) -> None:
        """Add the value that a dotted name has, as far as it leads through modules that are readable."""
        name, *attributes = dotted
        value = namespace.get(name, ABSENT)
        if value is ABSENT and name in vars(builtins):
            value = vars(builtins)[name]
            if not patches.is_changed_builtin(name, value):
                return
        while attributes and is_module(value) and is_readable(origins.of_module(namespace_of(value).get("__name__"))):
            if type(value) is not ModuleType:
                raise _Doubt  # a lazy module has an attribute only after its first use
            namespace = namespace_of(value)
            name = attributes.pop(0)
            value = namespace.get(name, ABSENT)
        self._todo.append((f"{namespace.get('__name__')}.{name}", value))

    def _open_class(self, cls: type, names: set[str] | None) -> None:
        """Add the members with these names, or all members for None, of the class and of its readable bases."""
        for base in (*cls.__mro__, *type(cls).__mro__):
            if is_readable(origins.of_module(module_of(base))) and (names is not None or self._is_new(base)):
                for name, value in vars(base).copy().items():
                    is_reached = _is_written(base, name, value) if names is None else name in names
                    if is_reached:
                        self._todo.append((f"{module_of(base)}.{base.__qualname__}.{name}", value))


def _is_written(cls: type, name: str, value: object) -> bool:
    """Whether a member of a class is its author's, and not one that Python, `enum` or `dataclasses` has added."""
    functions = list(definitions.functions_in(value))
    if functions:
        is_generated = functions[-1].__code__.co_filename.startswith("<")
        is_of_named_tuple = functions[-1].__globals__ is vars(collections)
        return not is_generated and not is_of_named_tuple
    if issubclass(cls, Enum) and name.startswith("_") and name.endswith("_"):  # `enum` reserves these names
        return False
    return name not in _BOOKKEEPING
