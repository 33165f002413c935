"""`shims.recorded`: an object that forgets how it was made is rebuilt, and keyed, by the calls that made it.

A native tagger can't tell which options it was given or which model it opened. So its shim says what each public
method does to it:

    taggers = shims.recorded(Tagger)
    taggers.starts("open(name)", files="name")
    taggers.adds("add_word")
    taggers.reads("tag")

Each method that changes the object then gets a wrapper, which adds the call to that object's *call log*. The log is the
object's identity, and its pickle makes the same calls again. A public method that the shim doesn't name gets a wrapper
too, which has the object refused from then on: a new release of the library can't lead to a wrong copy.

The exception is a sealed class with no stand-in. Only its factories can be wrapped, and a call of a method goes unseen.
So this is only right for such a class if no method changes its objects.

`calls` keeps one call's arguments, `call_log` decides which calls stay, and `replay` makes them again.
"""

from __future__ import annotations

import functools
import sys
from _thread import get_ident
from fnmatch import fnmatchcase
from typing import Any, Callable, NoReturn

from .._base import ledger, replacements
from .._base.definitions import member
from .._base.errors import ShimsError, Unrecorded, type_name
from .._registry import activation, declared, stand_ins
from . import call_log, instances, members, patching
from .call_log import CallLog, is_constructor, is_factory
from .calls import Arguments, Call, Callback, Effect, Method, PendingCall, refused_call, split
from .recipes import recipe
from .records import Records, require
from .replay import TAKES_FILES, StoredCall, call_with_files, replay
from .views import identity

_LOG = "_shims_calls"  # the attribute for the call log, on a stand-in and with ``weakrefs=False``
_FLAT = (type(None), bool, int, float, str)

# The object's id and the thread's, for each logged call that is running. Replaying that call will make its inner calls
# again, so those must not be logged too.
_running: set[tuple[int, int]] = set()


def recorded(cls: type, *, stand_in: bool = True, weakrefs: bool = True) -> Recorded:
    """Start the declaration of a class whose objects are rebuilt by making their calls again.

    Its methods are wrapped in place. If it is native and sealed, a stand-in takes its name instead; pass
    ``stand_in=False`` where only factories make it. With ``weakrefs=False`` the log is an attribute of the object.
    """
    if not isinstance(cls, type):
        raise ShimsError(f"shims.recorded needs a class, not {cls!r}. Name a factory in its starts('module:function').")
    shim_globals = sys._getframe(1).f_globals
    shim = shim_globals["__name__"]
    if stand_in and members.is_sealed(cls) and members.is_subclassable(cls):
        name = cls.__name__
        subclass = type(cls)(name, (cls,), {"__module__": shim, "__doc__": cls.__doc__})
        cls = stand_ins.stand_in(subclass)
        shim_globals[name] = cls  # where pickle will look for it
    return Recorded(cls, shim, weakrefs)


class Recorded:
    """What each public method of one class does to its objects. A name may list its parameters: ``"open(name)"``."""

    def __init__(self, cls: type, shim: str, weakrefs: bool) -> None:
        self.cls: Any = cls
        self.shim = shim
        self.is_in_use = False  # whether any object has a call log yet
        self._is_stand_in = stand_ins.is_stand_in(cls)
        # The call logs. The objects of a stand-in hold their own instead; see `_log_of`.
        self._logs: Records[CallLog] = Records(attribute="" if weakrefs else _LOG)
        self._methods: dict[str, Method] = {}  # the declared methods and factories, by name
        self._wrappers: dict[str, ledger.Change] = {}  # by the method's name
        self._fields: tuple[str, ...] = ()  # what `fields` was given
        self._rebuilt: tuple[str, ...] = (_LOG,)  # what `rebuilds` was given, and our own attribute
        self._own_reduce: Callable[..., object] = cls.__reduce_ex__
        if self._is_stand_in:
            setattr(cls, _LOG, ())  # a stand-in's class attributes are ours, and don't travel as the user's do

        # These are lambdas, since a bound method can't take the shim's name. A shim may register its own after them.
        recipe(cls)(patching.named(lambda obj: self._reduce(obj), shim))
        identity(cls)(patching.named(lambda obj: self._identity(obj), shim))
        declared.recorded[cls] = self

        if not members.is_sealed(cls):
            self.starts("__init__")
            for name in members.methods(cls):
                self._wrap_when_active(name)  # as unknown, until the shim declares it

    # What a shim declares

    def starts(self, *names: str, **options: Any) -> None:
        """These make an object, or make it forget all calls but its constructor's. ``"module:name"`` is a factory."""
        self._declare(names, "starts", options)

    def adds(self, *names: str, **options: Any) -> None:
        """Every call of these counts, in its order."""
        self._declare(names, "adds", options)

    def sets(self, *names: str, **options: Any) -> None:
        """A call of one of these takes the place of the last, unless something was added since."""
        self._declare(names, "sets", options)

    def reads(self, *names: str) -> None:
        """These change nothing, unless by calling another method that is declared."""
        self._declare(names, "reads", {})

    def refuses(self, why: str, *names: str) -> None:
        """After one of these, the object is neither pickled nor keyed until it starts again. Give cause and fix."""
        self._declare(names, "adds", {"prepare": _refusing(why)})

    def fields(self, *names: str) -> None:
        """Native attributes that users assign. They are read from the object, and set on a copy."""
        self._fields += names

    def rebuilds(self, *names: str) -> None:
        """Python attributes, or ``*`` patterns, that the calls set or that use fills. All others count and travel."""
        self._rebuilt += names

    def rewinds(self, clear: Callable[[Any], object]) -> None:
        """For a stand-in whose use sets something: after ``clear(obj)``, a worker may give it to its next task."""

        def _rewind(obj: object, start: dict[str, Any]) -> None:
            """`_loader.reuse` calls this with the attributes that the object had when it was loaded."""
            log_then = start.get(_LOG, [])
            if self._ids_of_lasting_calls(log_then) != self._ids_of_lasting_calls(getattr(obj, _LOG)):
                return  # the task did more than call setters, and that can't be undone
            clear(obj)
            for call in log_then:
                if self._is_setter(call):
                    args, kwargs = split(call.arguments, call.positional)
                    call_with_files(getattr(self.cls, call.name), (obj,), args, kwargs)
            setattr(obj, _LOG, log_then)

        self.cls._rewind = _rewind

    def _declare(self, names: tuple[str, ...], effect: Effect, options: dict[str, Any]) -> None:
        is_sealed = members.is_sealed(self.cls)
        for text in names:
            method = Method(text, effect, **options)
            if is_factory(method.name):
                if self._is_stand_in:
                    raise ShimsError(f"{method.name} makes no stand-in. Write shims.recorded(cls, stand_in=False).")
                self._methods[method.name] = method
                patching.with_function(self.shim, method.name, functools.partial(self._wrap_factory, method))
                continue
            if is_sealed and effect != "reads":
                raise ShimsError(f"calls of {method.name} can't be seen, as {type_name(self.cls)} is sealed.")
            self._methods[method.name] = method
            if not is_sealed and members.is_instance_method(member(self.cls, method.name)):
                self._wrap_when_active(method.name)

    # What a shim's own recipe or identity may ask

    def knows(self, obj: object) -> bool:
        """Whether the object was made since activation, in a way that is declared."""
        return self._log_of(obj) is not None

    def calls(self, obj: object) -> list[tuple[str, Arguments]]:
        """Each call's name and arguments. Raises if the object is refused."""
        return [(call.name, dict(call.arguments)) for call in self._unrefused_log(obj)]

    def arguments(self, obj: object) -> Arguments:
        """The arguments of the constructor or factory that made the object."""
        return dict(self._whole_log(obj)[0].arguments)

    # What `doctor`, `check` and errors ask, to tell an author what the declaration lacks

    def undeclared(self) -> list[str]:
        """The public methods and native attributes that the declaration doesn't know."""
        names = {*members.methods(self.cls), *members.native_fields(self.cls)}
        unknown = names.difference(self._methods, self._fields)
        return [f"{type_name(self.cls)}.{name}" for name in sorted(unknown)]

    def mistakes(self) -> list[str]:
        """A sentence or two for each thing that the declaration lacks or has wrong, with the fix."""
        mistakes = []
        if unknown := self.undeclared():
            mistakes.append(
                f"{self.shim} doesn't know {', '.join(unknown)}. "
                "Declare each with starts, adds, sets, reads, fields or refuses."
            )
        for name, method in self._methods.items():
            function = getattr(self.cls, name, None)
            if callable(function) and method.misnames_its_files(function):
                mistakes.append(
                    f"{self.shim} says that {type_name(self.cls)}.{name} reads the file in {', '.join(method.files)}, "
                    "but it has no such parameter. Give files= the name that its signature has."
                )
        return mistakes

    def counted_attributes(self, obj: object) -> Arguments:
        """The Python attributes that count and travel: all but those named in `rebuilds`."""
        if self._is_stand_in:
            return {}  # `stand_ins.attributes` sees to those
        attributes = {**instances.attributes(obj), **instances.slots(obj)}
        return {name: value for name, value in attributes.items() if not self._is_rebuilt(name)}

    def _is_rebuilt(self, attribute: str) -> bool:
        return any(fnmatchcase(attribute, pattern) for pattern in self._rebuilt)

    # The wrappers

    def _wrap_when_active(self, name: str) -> None:
        if self._is_stand_in:
            # The class is ours, so this stays out of the ledger. Its objects go on logging after `uninstall`.
            with ledger.on_behalf_of(ledger.OWN):
                self._wrap_method(name)
        else:
            activation.on_activation(self.shim, lambda: self._wrap_method(name))

    def _wrap_method(self, name: str) -> None:
        """Give a method the wrapper that fits its declaration, in the place of any that it has had so far."""
        if name in self._wrappers:
            ledger.take_back_one(self._wrappers.pop(name))
        method = self._methods.get(name) or self._unknown_method(name)
        if method.effect != "reads":
            wrapper = self._logging_wrapper(method)
            self._wrappers[name] = replacements.wrap(self.cls, name, wrapper, alone=self._after_our_failure)
            setattr(getattr(self.cls, name), TAKES_FILES, True)
        elif type(vars(self.cls).get(name)).__name__ == "instancemethod":
            # There is nothing to log. But dill pickles a bound method by its name, and pybind11's has none.
            self._wrappers[name] = replacements.wrap(self.cls, name, replacements.by_itself)

    def _unknown_method(self, name: str) -> Method:
        why = (
            f"{name}() was called, which its shim doesn't know. Upgrade pickle-shims, or report this.\n"
            f'If the shim is yours, add "{name}" to its starts, adds, sets or reads, in {self.shim}.'
        )
        return Method(name, "sets", prepare=_refusing(why))  # as a setter, a million calls leave one entry

    def _logging_wrapper(self, method: Method) -> Callable[..., object]:
        # A class with no `__init__` takes its arguments in `__new__`. Python passes the same ones to our wrapper of
        # `__init__`, so that can log them. But a subclass's own `__new__` may give the library others.
        has_only_new = self.cls.__init__ is object.__init__ and self.cls.__new__ is not object.__new__
        is_made_by_new = method.name == "__init__" and has_only_new

        def logged(original: replacements.Original, obj: object, /, *args: object, **kwargs: object) -> object:
            this_call = id(obj), get_ident()
            if this_call in _running:
                return original(obj, *args, **kwargs)
            pending = PendingCall(method, method.parameters(original.function, has_self=True), obj, args, kwargs)
            _running.add(this_call)
            try:
                result = original(obj, *pending.args, **pending.kwargs)
            except BaseException:
                if not (method.atomic or pending.changes_nothing):
                    # A start that failed may have left the earlier calls in force.
                    self._log_call(obj, method.failed(), "adds" if method.effect == "starts" else method.effect)
                raise
            finally:
                _running.discard(this_call)

            if is_made_by_new and type(obj).__new__ is not self.cls.__new__:
                why = "its class has its own __new__, so what the library was given is unknown. Use a function instead."
                self._set_log(obj, [refused_call(method.name, why)])
            elif not pending.changes_nothing:
                self._log_call(obj, pending.finish(obj), method.effect)
            return result

        return logged

    def _after_our_failure(self, original: replacements.Original, /, *args: object, **kwargs: object) -> object:
        """The guard calls this if `logged` has failed. The log now lacks a call, so the object has to be refused."""
        if args and isinstance(args[0], self.cls):
            why = "shims failed to note a call of it, as a warning has said. Create the object anew."
            self._set_log(args[0], [refused_call("", why)])
        return _library_alone(original, *args, **kwargs)

    def _wrap_factory(self, method: Method, owner: object, name: str) -> None:
        def logged(original: replacements.Original, /, *args: object, **kwargs: object) -> object:
            pending = PendingCall(method, method.parameters(original.function, has_self=False), None, args, kwargs)
            count_before = self._logs.count
            obj = original(*pending.args, **pending.kwargs)
            if not isinstance(obj, self.cls) or pending.changes_nothing:
                return obj
            if self._logs.is_older(obj, count_before):
                return obj  # it comes from the library's own cache, and its log may have grown since it was made
            self._set_log(obj, [pending.finish(obj)])
            if members.is_sealed(type(obj)) and type(obj) not in declared.recipes:
                # A native subclass. Its recipe has to go into copyreg's table, which matches exact types only.
                recipe(type(obj))(declared.recipes[self.cls])
            return obj

        replacements.wrap(owner, name, logged, alone=_library_alone)
        vars(getattr(owner, name))[TAKES_FILES] = True

    # The call logs

    def _log_of(self, obj: object) -> CallLog | None:
        """None for an object from before activation, or one that the library made in a way that we can't see."""
        if self._is_stand_in:
            return getattr(obj, _LOG, None)
        return self._logs.get(obj)

    def _set_log(self, obj: object, log: CallLog) -> None:
        self.is_in_use = True
        if self._is_stand_in:
            vars(obj)[_LOG] = log
        else:
            self._logs.set(obj, log)

    def _log_call(self, obj: object, call: Call, effect: Effect) -> None:
        if call.name == "__init__":
            self._set_log(obj, [call])
            return
        log = self._log_of(obj)
        if log is None:
            return
        new_log = call_log.with_call(log, call, effect, self._is_setter)
        if new_log is not log:
            self._set_log(obj, new_log)

    def _is_setter(self, call: Call) -> bool:
        """Whether a call is of a `sets` method, or of an undeclared one, which `_unknown_method` logs as such."""
        return call.name not in self._methods or self._methods[call.name].effect == "sets"

    def _ids_of_lasting_calls(self, log: CallLog) -> list[int]:
        return [id(call) for call in log if not self._is_setter(call)]

    def _unrefused_log(self, obj: object) -> CallLog:
        """Raises if the object has no log, or if some call in it can't be made again."""
        log = require(self._log_of(obj))
        for call in log:
            if call.refusal is not None:
                require(call.refusal)
        return log

    def _whole_log(self, obj: object) -> CallLog:
        """Also raises unless the log starts with the call that made the object."""
        log = self._unrefused_log(obj)
        if not log or not is_constructor(log[0]):
            raise ShimsError("its __init__ never ran. Call super().__init__() in your subclass.")
        return log

    # The recipe and the identity

    def _reduce(self, obj: object) -> object:
        library = self.cls.__module__.partition(".")[0]
        if not self._is_stand_in and instances.pickles_itself(obj, library):
            return NotImplemented
        if not self.knows(obj):
            try:
                self._own_reduce(obj, 4)
            except Exception:
                raise Unrecorded from None
            return NotImplemented  # what pickles without shims must go on doing so

        log = self._whole_log(obj)
        calls: list[StoredCall] = [(call.name, *split(call.arguments, call.positional)) for call in log]
        fields = self._native_fields(obj)
        attributes = self.counted_attributes(obj)
        if self._is_stand_in:  # its subclass and attributes are added by `recipes`
            return replay, (self.cls, None, calls, fields, {})

        base = self.cls
        subclass: type | None = type(obj)
        if is_factory(log[0].name):
            subclass = None  # the factory decides on the class
            if members.is_sealed(self.cls):
                base = None  # no method is replayed, and pickle may be unable to find such a class by its name

        # A worker can only reuse the object if its attributes are among the arguments. But an attribute that leads back
        # to the object can only travel as pickle's state, which is set after the object exists.
        is_flat = all(type(value) in _FLAT for value in attributes.values())
        takes_plain_state = not hasattr(type(obj), "__setstate__")
        if not is_flat and takes_plain_state and not instances.slots(obj):
            return replay, (base, subclass, calls, fields, {}), attributes
        return replay, (base, subclass, calls, fields, attributes)

    def _identity(self, obj: object) -> Arguments:
        """A call's arguments become fields such as ``open.name``, which `shims.noise` can name and `why` can show.

        ``<calls>`` has the order. It also holds the arguments of the calls that may come more than once.
        """
        fields = {**self.counted_attributes(obj), **self._native_fields(obj)}
        order: list[object] = []
        for call in self._whole_log(obj):
            label = call.name.rpartition(":")[2]
            if self._methods[call.name].effect == "adds" or label in order:
                order.append((label, sorted(call.arguments.items())))
            else:
                order.append(label)
                for name, value in call.arguments.items():
                    fields[f"{label}.{name}"] = value
        return {**fields, "<calls>": order}

    def _native_fields(self, obj: object) -> Arguments:
        return {name: getattr(obj, name) for name in self._fields}


def _refusing(why: str) -> Callback:
    """A ``prepare`` function that lets the call go ahead, and has the object refused afterwards."""

    def prepare(obj: object, arguments: Arguments) -> NoReturn:
        raise ShimsError(why)

    return prepare


def _library_alone(original: replacements.Original, /, *args: Any, **kwargs: Any) -> object:
    """The library's own result, after a failure of ours. It takes paths, and no `File`."""
    if original.is_done:
        return original.result
    return call_with_files(original, (), args, kwargs)
