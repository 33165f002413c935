"""The rules for types of the standard library that don't pickle, or whose pickle is noisy or incomplete.

Most rules name the few attributes that make up an object. An *inert* object, such as a lock or a logger, changes no
result, and counts only by its `Parts.kind`: not even its class counts, so a lock and a semaphore have one digest. The
rules for the objects of `shims` that a user's object may hold, such as a `File`, are here too.
"""

from __future__ import annotations

import contextlib
import contextvars
import enum
import functools
import inspect
import io
import os
import struct
import threading
import types
import weakref
from typing import Any, Iterable, Mapping

from ..._base.definitions import namespace_of
from ..._files import opened
from ..._files.file import OF_NAME, OF_PLACE, File
from ..._loader.credentials import Secret
from ..bytecode.flow import ESCAPES, CallAccess, Use
from ..bytecode.summaries import summarize
from ..code import narrowing
from ..code.patches import wraps_users_code
from ..graph import FIELDS, Parts, Walker
from ..ignore import ignored_arguments
from ..rules import RULES


def _by_attributes(kind: str, obj: object, *names: str, **more: object) -> Parts:
    """Describe an object by its class, the attributes with these names, and any ``more`` fields."""
    attributes = {name: getattr(obj, name) for name in names}
    return Parts(kind, FIELDS, {"__class__": type(obj), **attributes, **more})


def _inert(kind: str, why: str) -> Parts:
    """Describe an object of which nothing counts but the text ``kind``. `explain` shows the reason."""
    parts = Parts(kind, FIELDS, {})
    parts.leave_out("*", why)
    return parts


def own_attributes(wrapper: object) -> dict[str, Any]:
    """Return a wrapper's attributes, without the module name that functools.wraps copies, which is a file's name."""
    return {name: value for name, value in namespace_of(wrapper).items() if name != "__module__"}


# Objects of shims itself.


@RULES.subclasses_of(File)
def _file(walk: Walker, file: File) -> Parts:
    """Describe a file by its content. If the user holds it and the code reads its name or folder, those count too."""
    parts = Parts("file", FIELDS, {"<content>": file.checksum})
    if not walk.current.is_held_by_shim(walk):
        uses = walk.uses
        if walk.decide(lambda: _reads_any(walk, uses, OF_NAME)):
            parts.content["name"] = os.path.basename(file.path)
        if walk.decide(lambda: _reads_any(walk, uses, OF_PLACE)):
            parts.content["folder"] = file.path
    parts.leave_out("path", "a file counts by its content")
    return parts


def _reads_any(walk: Walker, uses: frozenset[Use] | None, attributes: tuple[str, ...]) -> bool:
    """Whether the code reads one of the attributes: from this object if its uses are known, or else from anything."""
    if uses is not None and all(use.accesses for use in uses):
        return any(use.accesses[0] in attributes for use in uses)
    return any(walk.facts.accesses(name, own=False) for name in attributes)


@RULES.subclasses_of("shims._declare.recorded.Recorded")
def _declaration(walk: Walker, declaration: object) -> Parts:
    return _inert("declaration", "each object counts by its own calls")


@RULES.exactly(Secret)
def _credential(walk: Walker, credential: Secret) -> Parts:
    return _inert("credential", "a credential never enters a key")


# Threads, logging, the environment and open files.


@RULES.subclasses_of(
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Condition,
    threading.Semaphore,
    "multiprocessing.synchronize.SemLock",
    "asyncio.locks.Lock",
    "asyncio.locks.Semaphore",
)
def _lock(walk: Walker, lock: object) -> Parts:
    return _inert("lock", "a lock doesn't change results")


@RULES.subclasses_of(threading.local)
def _thread_local(walk: Walker, local: threading.local) -> Parts:
    return Parts("thread-local", FIELDS, {"__class__": type(local), **vars(local)})


@RULES.subclasses_of("logging.Logger", "logging.LoggerAdapter", "logging.Handler")
def _logger(walk: Walker, logger: object) -> Parts:
    return _inert("logger", "a logger doesn't change results")


@RULES.subclasses_of("os._Environ")
def _environ(walk: Walker, environ: object) -> Parts:
    walk.facts.reads_environment = True
    return _inert("environment", "only the variables that the code names count")


def output() -> Parts:
    """Describe a stream that is closed or can only be written to."""
    return _inert("output", "nothing is read from it")


@RULES.subclasses_of(io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
def _stream(walk: Walker, stream: Any) -> Parts:
    if stream.closed or not stream.readable():
        return output()
    return _by_attributes("open file", stream, **opened.of_stream(stream))


@RULES.subclasses_of("mmap.mmap")
def _memory_map(walk: Walker, mapped: Any) -> Parts:
    return _by_attributes("memory map", mapped, **opened.of_map(mapped))


# Wrappers of functions, and parts of classes and code.


@RULES.subclasses_of(functools.partial)
def _partial(walk: Walker, call: functools.partial[Any]) -> Parts:
    """Describe a partial with a field for each argument, so that each can be narrowed or ignored by itself."""
    parts = _by_attributes("partial", call, "func")
    for position, value in enumerate(call.args):
        parts.content[_argument_label(position)] = value
    for name, value in call.keywords.items():
        parts.content[_argument_label(name)] = value
    for name, value in own_attributes(call).items():
        parts.content[f"<attributes>.{name}"] = value
    walk.facts.mention(parts.content.values())
    _narrow_partial(walk, call, parts)
    _leave_out_ignored_arguments(call, parts)
    return parts


def _argument_label(position_or_name: int | str) -> str:
    if isinstance(position_or_name, int):
        return f"args[{position_or_name}]"
    return f"keywords.{position_or_name}"


def _narrow_partial(walk: Walker, call: functools.partial[Any], parts: Parts) -> None:
    """If a partial is only ever called, count its function as called, and each argument as that function uses it."""
    calls = narrowing.calls(walk, call)
    if calls is None:
        return
    uses_of_function = []
    for use in calls:
        keywords = use.accesses[0].keywords  # None if they aren't known
        if keywords is not None:
            keywords = (*keywords, *call.keywords)
        uses_of_function.append(Use((CallAccess(keywords),), ESCAPES))
    parts.content["func"] = narrowing.narrowed(call.func, uses_of_function)
    arguments: list[int | str] = [*call.keywords, *range(len(call.args))]
    for argument in arguments:
        label = _argument_label(argument)
        parts.content[label] = narrowing.as_given(walk, parts.content[label], call.func, argument)


def _leave_out_ignored_arguments(call: functools.partial[Any], parts: Parts) -> None:
    ignored = ignored_arguments(call.func)
    if not ignored or not wraps_users_code(call.func):
        return
    positional = [
        parameter.name
        for parameter in inspect.signature(call.func).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    for position, name in enumerate(positional[: len(call.args)]):
        if name in ignored:
            parts.leave_out(_argument_label(position), "shims.ignore")
    for name in ignored.intersection(call.keywords):
        parts.leave_out(_argument_label(name), "shims.ignore")


@RULES.subclasses_of(staticmethod, classmethod)
def _method_wrapper(walk: Walker, wrapper: object) -> Parts:
    return _by_attributes("method wrapper", wrapper, "__func__")


@RULES.subclasses_of(property)
def _property(walk: Walker, descriptor: property) -> Parts:
    attributes = own_attributes(descriptor) or None
    return _by_attributes("property", descriptor, "fget", "fset", "fdel", attributes=attributes)


@RULES.exactly(
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
def _descriptor(walk: Walker, descriptor: object) -> Parts:
    return _by_attributes("descriptor", descriptor, "__name__", "__objclass__")


@RULES.exactly(types.CodeType)
def _code(walk: Walker, code: types.CodeType) -> Parts:
    return Parts("code", FIELDS, {"<code>": summarize(code).digest})


@RULES.exactly(types.CellType)
def _cell(walk: Walker, cell: types.CellType) -> Parts:
    return _by_attributes("cell", cell, "cell_contents")


# Containers and other values.


@RULES.subclasses_of(enum.Enum)
def _enum_member(walk: Walker, member: enum.Enum) -> Parts:
    # Its pickle holds a name or a value, and not both.
    fields = {"__class__": type(member), "_name_": member._name_, "_value_": member._value_}
    for name, value in vars(member).items():
        is_internal = name[0] == name[-1] == "_"  # such as `_inverted_`, which fills on use
        if not is_internal:
            fields[name] = value
    return Parts("member", FIELDS, fields)


@RULES.exactly(types.MappingProxyType)
def _mapping_proxy(walk: Walker, proxy: Mapping[object, object]) -> Parts:
    return _by_attributes("mapping proxy", proxy, entries=dict(proxy))


@RULES.subclasses_of(type({}.keys()), type({}.values()), type({}.items()))
def _dict_view(walk: Walker, view: Iterable[object]) -> Parts:
    return _by_attributes("dict view", view, items=list(view))


@RULES.subclasses_of(weakref.ref)
def _weak_reference(walk: Walker, reference: weakref.ref[Any]) -> Parts:
    return _by_attributes("weak reference", reference, target=reference())


@RULES.subclasses_of(weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)
def _weak_container(walk: Walker, container: Any) -> Parts:
    entries = dict(container) if hasattr(container, "keys") else set(container)
    return _by_attributes("weak container", container, entries=entries)


@RULES.exactly(contextvars.ContextVar)
def _context_variable(walk: Walker, variable: contextvars.ContextVar[Any]) -> Parts:
    parts = _by_attributes("context variable", variable, "name")
    if not walk.decide(lambda: walk.facts.names("name", own=False)):
        parts.leave_out("name", "only for debugging, and may hold an address")
    with contextlib.suppress(LookupError):  # it has no value
        parts.content["value"] = variable.get()
    return parts


@RULES.exactly(struct.Struct)
def _struct(walk: Walker, layout: struct.Struct) -> Parts:
    return _by_attributes("struct", layout, "format")


@RULES.subclasses_of("typing.TypeVar", "typing.ParamSpec", "typing.TypeVarTuple")
def _type_variable(walk: Walker, variable: object) -> Parts:
    bounds = {name: getattr(variable, name, None) for name in ("__bound__", "__constraints__")}
    return _by_attributes("type variable", variable, "__name__", **bounds)


@RULES.subclasses_of("typing.ForwardRef", "annotationlib.ForwardRef")
def _forward_reference(walk: Walker, reference: object) -> Parts:
    return _by_attributes("forward reference", reference, "__forward_arg__")  # the rest fills when it is evaluated
