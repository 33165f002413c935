"""`recorded`: an object that forgets how it was made is rebuilt, and keyed, by the calls that made it."""

from __future__ import annotations

import functools
import sys
from _thread import get_ident
from fnmatch import fnmatchcase
from typing import Any, Callable

from .._base import ledger, replacements
from .._base.definitions import member
from .._base.errors import ShimsError, Unrecorded, type_name
from .._registry import activation, declared, stand_ins
from . import instances, members, patching
from .calls import Call, Method, Pending, split
from .recipes import recipe
from .records import Records, require
from .replay import TAKES_FILES, call_with_files, replay
from .views import identity

_LOG = "_shims_calls"

_busy: set[tuple[int, int]] = set()  # an object's id and the thread's. What a recorded call does inside is not logged.


def recorded(cls: type, *, stand_in: bool = True, weakrefs: bool = True) -> Recorded:
    """Start the declaration of a class whose objects are rebuilt by making their calls again.

    Its methods are wrapped in place. If it is native and sealed, a stand-in takes its name instead; pass
    ``stand_in=False`` where only factories make it. With ``weakrefs=False`` the log is an attribute of the object.
    """
    if not isinstance(cls, type):
        raise ShimsError(f"shims.recorded needs a class, not {cls!r}. Name a factory in its starts('module:function').")
    shim = sys._getframe(1).f_globals
    if stand_in and members.is_sealed(cls) and members.is_subclassable(cls):
        # In the shim's namespace, where pickle finds it by name.
        body = {"__module__": shim["__name__"], "__doc__": cls.__doc__}
        cls = shim[cls.__name__] = stand_ins.stand_in(type(cls)(cls.__name__, (cls,), body))
    return Recorded(cls, shim["__name__"], weakrefs)


class Recorded:
    """What each public method of one class does to its objects. A name may list its parameters: ``"open(name)"``."""

    def __init__(self, cls: type, shim: str, weakrefs: bool) -> None:
        self.cls: Any = cls
        self.shim = shim
        self._is_stand_in = stand_ins.is_stand_in(cls)
        self._logs: Records[list[Call]] = Records(attribute="" if weakrefs else _LOG)
        self._methods: dict[str, Method] = {}
        self._wrapped: dict[str, ledger.Change] = {}
        self.is_in_use = False
        self._fields: tuple[str, ...] = ()
        self._rebuilt: tuple[str, ...] = (_LOG,)
        self._own_reduce: Any = cls.__reduce_ex__
        if self._is_stand_in:
            setattr(cls, _LOG, ())
        # Functions, not methods: the registry tells a shim by their module. A shim may give its own after these.
        recipe(cls)(patching.named(lambda obj: self._reduce(obj), shim))
        identity(cls)(patching.named(lambda obj: self._identity(obj), shim))
        declared.recorded[cls] = self
        if not members.is_sealed(cls):
            self.starts("__init__")
            for name in members.methods(cls):
                self._when_active(name)

    def starts(self, *names: str, **options: Any) -> None:
        """These make an object, or make it forget all calls but its constructor's. ``"module:name"`` is a factory."""
        self._declare(names, "starts", options)

    def adds(self, *names: str, **options: Any) -> None:
        """Every call of these counts."""
        self._declare(names, "adds", options)

    def sets(self, *names: str, **options: Any) -> None:
        """A call of one of these takes the place of the last, unless something was added since."""
        self._declare(names, "sets", options)

    def reads(self, *names: str) -> None:
        """These change nothing, unless by calling another method that is declared."""
        self._declare(names, "reads", {})

    def refuses(self, why: str, *names: str) -> None:
        """After one of these, the object is neither pickled nor keyed until it starts again. Give cause and fix."""
        self._declare(names, "adds", {"prepare": lambda obj, arguments: require(ShimsError(why))})

    def fields(self, *names: str) -> None:
        """Native attributes that users assign. They are read from the object, and set on a copy."""
        self._fields += names

    def rebuilds(self, *names: str) -> None:
        """Python attributes, or ``*`` patterns, that the calls set or that use fills. All others count and travel."""
        self._rebuilt += names

    def rewinds(self, clear: Callable[[Any], object]) -> None:
        """For a stand-in whose use sets something: after ``clear(obj)``, a worker may give it to its next task."""

        def _rewind(obj: Any, start: dict[str, Any]) -> None:
            then, now = start.get(_LOG, []), getattr(obj, _LOG)
            if list(map(id, self._without_sets(then))) == list(map(id, self._without_sets(now))):
                clear(obj)
                for call in filter(self._is_set, then):
                    call_with_files(getattr(self.cls, call.name), (obj,), *split(call.arguments, call.positional))
                setattr(obj, _LOG, then)

        self.cls._rewind = _rewind

    def knows(self, obj: object) -> bool:
        """Whether it was made since activation, in a way that is declared."""
        return self._find(obj) is not None

    def calls(self, obj: object) -> list[tuple[str, dict[str, Any]]]:
        """Each call's name and arguments, for a recipe or identity of the shim's own. Raises if it is refused."""
        return [(call.name, dict(call.arguments)) for call in self._checked(obj)]

    def arguments(self, obj: object) -> dict[str, Any]:
        """Those of the constructor or factory that made it."""
        return dict(self._made(obj)[0].arguments)

    def _declare(self, names: tuple[str, ...], effect: str, options: dict[str, Any]) -> None:
        for method in (Method(text, effect, **options) for text in names):
            is_factory = ":" in method.name
            if is_factory and self._is_stand_in:
                raise ShimsError(f"{method.name} makes no stand-in. Write shims.recorded(cls, stand_in=False).")
            if not is_factory and effect != "reads" and members.is_sealed(self.cls):
                raise ShimsError(f"calls of {method.name} can't be seen, as {type_name(self.cls)} is sealed.")
            self._methods[method.name] = method
            if is_factory:
                patching.with_function(self.shim, method.name, functools.partial(self._wrap_factory, method))
            elif not members.is_sealed(self.cls) and members.is_routine(member(self.cls, method.name)):
                self._when_active(method.name)

    def undeclared(self) -> list[str]:
        """The public methods and native attributes that the declaration doesn't know."""
        names = {*members.methods(self.cls), *members.native_fields(self.cls)}.difference(self._methods, self._fields)
        return [f"{type_name(self.cls)}.{name}" for name in sorted(names)]

    def _when_active(self, name: str) -> None:
        if self._is_stand_in:
            with ledger.on_behalf_of(ledger.OWN):  # its objects go on keeping their logs after `uninstall`
                self._patch(name)
        else:
            activation.on_activation(self.shim, lambda: self._patch(name))

    def _patch(self, name: str) -> None:
        """Anew for each declaration of the method, as the first is only that it is unknown."""
        cls, method = self.cls, self._methods.get(name)
        if name in self._wrapped:
            ledger.take_back_one(self._wrapped.pop(name))
        if method is None:
            why = f"{name}() was called, which its shim doesn't know. Upgrade pickle-shims, or report this."
            method = Method(name, "sets", prepare=lambda obj, arguments: require(ShimsError(why)))
        if method.effect != "reads":
            self._wrapped[name] = replacements.wrap(cls, name, self._logging(method), alone=self._unlogged)
            setattr(getattr(cls, name), TAKES_FILES, True)
        elif type(vars(cls).get(name)).__name__ == "instancemethod":
            # dill pickles a bound method by its name, and pybind11's has none.
            self._wrapped[name] = replacements.wrap(cls, name, replacements.by_itself)

    def _logging(self, method: Method) -> Callable[..., Any]:
        is_made_by_new = method.name == "__init__" and self.cls.__init__ is object.__init__
        is_made_by_new = is_made_by_new and self.cls.__new__ is not object.__new__

        def logged(original: replacements.Original, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
            mark = id(obj), get_ident()
            if mark in _busy:
                return original(obj, *args, **kwargs)
            pending = Pending(method, method.parameters(original.function, is_bound=True), obj, args, kwargs)
            _busy.add(mark)
            try:
                result = original(obj, *pending.args, **pending.kwargs)
            except BaseException:
                if not (method.atomic or pending.changes_nothing):
                    self._log(obj, method.failed(), "adds" if method.effect == "starts" else method.effect)
                raise
            finally:
                _busy.discard(mark)
            if is_made_by_new and type(obj).__new__ is not self.cls.__new__:
                why = "its class has its own __new__, so what the library was given is unknown. Use a function instead."
                self._keep(obj, [Call(method.name, {}, (), ShimsError(why))])
            elif not pending.changes_nothing:
                self._log(obj, pending.done(obj), method.effect)
            return result

        return logged

    def _unlogged(self, original: replacements.Original, /, *args: Any, **kwargs: Any) -> Any:
        """After a fault of ours, the log lacks a call."""
        if args and isinstance(args[0], self.cls):
            why = "shims failed to note a call of it, as a warning has said. Create the object anew."
            self._keep(args[0], [Call("", {}, (), ShimsError(why))])
        return _with_paths(original, *args, **kwargs)

    def _wrap_factory(self, method: Method, owner: Any, name: str) -> None:
        def logged(original: replacements.Original, /, *args: Any, **kwargs: Any) -> Any:
            pending = Pending(method, method.parameters(original.function, is_bound=False), None, args, kwargs)
            started = self._logs.count
            obj = original(*pending.args, **pending.kwargs)
            # One that is older comes from the library's cache, and may have been changed since.
            if isinstance(obj, self.cls) and not pending.changes_nothing and not self._logs.is_older(obj, started):
                self._keep(obj, [pending.done(obj)])
                if members.is_sealed(type(obj)) and type(obj) not in declared.recipes:
                    recipe(type(obj))(declared.recipes[self.cls])  # pickle knows these by exact type
            return obj

        replacements.wrap(owner, name, logged, alone=_with_paths)
        vars(getattr(owner, name))[TAKES_FILES] = True

    def _find(self, obj: object) -> list[Call] | None:
        return getattr(obj, _LOG, None) if self._is_stand_in else self._logs.get(obj)

    def _keep(self, obj: object, log: list[Call]) -> None:
        self.is_in_use = True
        if self._is_stand_in:
            vars(obj)[_LOG] = log
        else:
            self._logs.set(obj, log)

    def _log(self, obj: object, call: Call, effect: str) -> None:
        """Only `adds` changes a log in place, so that `rewinds` can go back to an earlier one."""
        log = self._find(obj)
        if call.name == "__init__":
            self._keep(obj, [call])
        elif log is None:
            return
        elif effect == "adds" and log:
            log.append(call)
        elif effect == "starts":
            self._keep(obj, [*filter(_is_constructor, log[:1]), call])
        else:
            start = len(log)
            while start and self._is_set(log[start - 1]):
                start -= 1
            kept = [c for c in log[start:] if c.name != call.name or not c.arguments.keys() <= call.arguments.keys()]
            self._keep(obj, [*log[:start], *kept, call])

    def _is_set(self, call: Call) -> bool:
        return call.name not in self._methods or self._methods[call.name].effect == "sets"

    def _without_sets(self, log: list[Call]) -> list[Call]:
        return [call for call in log if not self._is_set(call)]

    def _checked(self, obj: object) -> list[Call]:
        log = require(self._find(obj))
        for call in log:
            require(call.refusal or call)
        return log

    def _made(self, obj: object) -> list[Call]:
        log = self._checked(obj)
        if not (log and _is_constructor(log[0])):
            raise ShimsError("its __init__ never ran. Call super().__init__() in your subclass.")
        return log

    def _attributes(self, obj: object) -> dict[str, Any]:
        found = {} if self._is_stand_in else {**instances.attributes(obj), **instances.slots(obj)}
        return {name: found[name] for name in found if not any(fnmatchcase(name, each) for each in self._rebuilt)}

    def _reduce(self, obj: Any) -> Any:
        if not self._is_stand_in and instances.pickles_itself(obj, self.cls.__module__.partition(".")[0]):
            return NotImplemented
        if self._find(obj) is None:
            try:  # what pickled before activation still does
                self._own_reduce(obj, 4)
            except Exception:
                raise Unrecorded from None
            return NotImplemented
        calls = [(call.name, *split(call.arguments, call.positional)) for call in self._made(obj)]
        fields, attributes = {name: getattr(obj, name) for name in self._fields}, self._attributes(obj)
        if self._is_stand_in:
            return replay, (self.cls, None, calls, fields, {})
        subclass = None if ":" in calls[0][0] else type(obj)
        base = self.cls if subclass or not members.is_sealed(self.cls) else None
        # As a state they may lead back to the object. As arguments they let a worker reuse it.
        is_flat = all(type(value) in (type(None), bool, int, float, str) for value in attributes.values())
        if is_flat or hasattr(type(obj), "__setstate__") or instances.slots(obj):
            return replay, (base, subclass, calls, fields, attributes)
        return replay, (base, subclass, calls, fields, {}), attributes

    def _identity(self, obj: Any) -> dict[str, Any]:
        found = {**self._attributes(obj), **{name: getattr(obj, name) for name in self._fields}}
        order: list[Any] = []
        for call in self._made(obj):
            label = call.name.rpartition(":")[2]
            if self._methods[call.name].effect == "adds" or label in order:
                order.append((label, sorted(call.arguments.items())))
            else:
                order.append(label)
                found.update({f"{label}.{name}": value for name, value in call.arguments.items()})
        return {**found, "<calls>": order}


def _with_paths(original: replacements.Original, /, *args: Any, **kwargs: Any) -> Any:
    """The library by itself, which takes no `File`."""
    return original.result if original.is_done else call_with_files(original, (), args, kwargs)


def _is_constructor(call: Call) -> bool:
    return call.name == "__init__" or ":" in call.name
