"""Types of the standard library that don't pickle, or whose pickle is noisy or incomplete."""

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
from typing import Any

from ..._base.definitions import namespace_of
from ..._files import opened
from ..._files.file import OF_NAME, OF_PLACE, File
from ..._loader.credentials import Secret
from ..bytecode.flow import ESCAPES, Call, Use
from ..bytecode.summaries import summarize
from ..code import narrowing
from ..code.patches import wraps_users_code
from ..graph import FIELDS, Parts, Walker
from ..ignore import ignored_arguments
from ..rules import RULES


def inert(kind: str, why: str) -> Parts:
    parts = Parts(kind, FIELDS, {})
    parts.leave_out("*", why)
    return parts


def _fields(kind: str, obj: Any, *names: str, **more: Any) -> Parts:
    return Parts(kind, FIELDS, {"__class__": type(obj), **{name: getattr(obj, name) for name in names}, **more})


@RULES.subclasses_of(File)
def _file(walk: Walker, file: File) -> Parts:
    parts = Parts("file", FIELDS, {"<content>": file.checksum})
    if not walk.current.is_held_by_shim(walk):
        for label, names, text in (("name", OF_NAME, os.path.basename(file.path)), ("folder", OF_PLACE, file.path)):
            if walk.decide(functools.partial(_reads_any, walk, walk.uses, names)):
                parts.content[label] = text
    parts.leave_out("path", "a file counts by its content")
    return parts


def _reads_any(walk: Walker, uses: Any, names: tuple[str, ...]) -> bool:
    if uses is not None and all(use.steps for use in uses):
        return any(use.steps[0] in names for use in uses)
    return any(walk.facts.accesses(name, own=False) for name in names)


@RULES.subclasses_of("shims._declare.recorded.Recorded")
def _declaration(walk: Walker, declaration: Any) -> Parts:
    return inert("declaration", "each object counts by its own calls")


@RULES.exactly(Secret)
def _credential(walk: Walker, credential: Secret) -> Parts:
    return inert("credential", "a credential never enters a key")


@RULES.subclasses_of(
    type(threading.Lock()), type(threading.RLock()), threading.Condition, threading.Semaphore,
    "multiprocessing.synchronize.SemLock", "asyncio.locks.Lock", "asyncio.locks.Semaphore",
)  # fmt: skip
def _lock(walk: Walker, lock: Any) -> Parts:
    return inert("lock", "a lock doesn't change results")


@RULES.subclasses_of(threading.local)
def _thread_local(walk: Walker, local: threading.local) -> Parts:
    return Parts("thread-local", FIELDS, {"__class__": type(local), **vars(local)})


@RULES.subclasses_of("logging.Logger", "logging.LoggerAdapter", "logging.Handler")
def _logger(walk: Walker, logger: Any) -> Parts:
    return inert("logger", "a logger doesn't change results")


@RULES.subclasses_of("os._Environ")
def _environ(walk: Walker, environ: Any) -> Parts:
    walk.facts.reads_environment = True
    return inert("environment", "only the variables that the code names count")


def output() -> Parts:
    return inert("output", "nothing is read from it")


@RULES.subclasses_of(io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
def _stream(walk: Walker, stream: Any) -> Parts:
    if stream.closed or not stream.readable():
        return output()
    return _fields("open file", stream, **opened.of_stream(stream))


@RULES.subclasses_of("mmap.mmap")
def _map(walk: Walker, mapped: Any) -> Parts:
    return _fields("memory map", mapped, **opened.of_map(mapped))


@RULES.subclasses_of(enum.Enum)
def _member(walk: Walker, member: enum.Enum) -> Parts:
    # Its pickle holds a name or a value, not both. `_inverted_` fills on use.
    added = {name: value for name, value in vars(member).items() if not (name[0] == name[-1] == "_")}
    return Parts(
        "member", FIELDS, {"__class__": type(member), "_name_": member._name_, "_value_": member._value_, **added}
    )


@RULES.subclasses_of(functools.partial)
def _partial(walk: Walker, call: functools.partial[Any]) -> Parts:
    arguments = {f"args[{index}]": value for index, value in enumerate(call.args)}
    parts = _fields("partial", call, "func")
    parts.content.update({**arguments, **{f"keywords.{name}": value for name, value in call.keywords.items()}})
    parts.content.update({f"<attributes>.{name}": value for name, value in own_attributes(call).items()})
    walk.facts.mention(parts.content.values())
    calls = narrowing.calls(walk, call)
    if calls is not None:
        given = [use.steps[0].keywords for use in calls]
        uses = [Use((Call(None if each is None else (*each, *call.keywords)),), ESCAPES) for each in given]
        parts.content["func"] = narrowing.narrowed(call.func, uses)
        positions: dict[str, int | str] = {f"keywords.{name}": name for name in call.keywords}
        positions.update(zip(arguments, range(len(arguments))))
        for label, position in positions.items():
            parts.content[label] = narrowing.as_given(walk, parts.content[label], call.func, position)
    ignored = ignored_arguments(call.func)
    if ignored and wraps_users_code(call.func):
        parameters = inspect.signature(call.func).parameters.values()
        positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        for label, name in zip(arguments, positional):
            if name in ignored:
                parts.leave_out(label, "shims.ignore")
        for name in ignored.intersection(call.keywords):
            parts.leave_out(f"keywords.{name}", "shims.ignore")
    return parts


def own_attributes(wrapper: Any) -> dict[str, Any]:
    """Without the module name that functools.wraps copies, which is a file's name."""
    return {name: value for name, value in namespace_of(wrapper).items() if name != "__module__"}


@RULES.subclasses_of(staticmethod, classmethod)
def _method_wrapper(walk: Walker, wrapper: Any) -> Parts:
    return _fields("method wrapper", wrapper, "__func__")


@RULES.subclasses_of(property)
def _property(walk: Walker, descriptor: property) -> Parts:
    return _fields("property", descriptor, "fget", "fset", "fdel", attributes=own_attributes(descriptor) or None)


@RULES.exactly(
    types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)  # fmt: skip
def _descriptor(walk: Walker, descriptor: Any) -> Parts:
    return _fields("descriptor", descriptor, "__name__", "__objclass__")


@RULES.exactly(types.CodeType)
def _code(walk: Walker, code: types.CodeType) -> Parts:
    return Parts("code", FIELDS, {"<code>": summarize(code).digest})


@RULES.exactly(types.CellType)
def _cell(walk: Walker, cell: types.CellType) -> Parts:
    return _fields("cell", cell, "cell_contents")


@RULES.exactly(types.MappingProxyType)
def _mapping_proxy(walk: Walker, proxy: Any) -> Parts:
    return _fields("mapping proxy", proxy, entries=dict(proxy))


@RULES.subclasses_of(type({}.keys()), type({}.values()), type({}.items()))
def _dict_view(walk: Walker, view: Any) -> Parts:
    return _fields("dict view", view, items=list(view))


@RULES.subclasses_of(weakref.ref)
def _weak_reference(walk: Walker, reference: Any) -> Parts:
    return _fields("weak reference", reference, target=reference())


@RULES.subclasses_of(weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)
def _weak_container(walk: Walker, container: Any) -> Parts:
    return _fields(
        "weak container", container, entries=dict(container) if hasattr(container, "keys") else set(container)
    )


@RULES.exactly(contextvars.ContextVar)
def _context_variable(walk: Walker, variable: contextvars.ContextVar[Any]) -> Parts:
    parts = _fields("context variable", variable, "name")
    if not walk.decide(lambda: walk.facts.names("name", own=False)):
        parts.leave_out("name", "only for debugging, and may hold an address")
    with contextlib.suppress(LookupError):
        parts.content["value"] = variable.get()
    return parts


@RULES.exactly(struct.Struct)
def _struct(walk: Walker, layout: struct.Struct) -> Parts:
    return _fields("struct", layout, "format")


@RULES.subclasses_of("typing.TypeVar", "typing.ParamSpec", "typing.TypeVarTuple")
def _type_variable(walk: Walker, variable: Any) -> Parts:
    bounds = {name: getattr(variable, name, None) for name in ("__bound__", "__constraints__")}
    return _fields("type variable", variable, "__name__", **bounds)


@RULES.subclasses_of("typing.ForwardRef", "annotationlib.ForwardRef")
def _forward_reference(walk: Walker, reference: Any) -> Parts:
    return _fields("forward reference", reference, "__forward_arg__")  # the rest fills when it is evaluated
