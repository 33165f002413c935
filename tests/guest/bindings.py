"""Run as a script: activate the shims of all installed libraries, and print what is wrong with what that changed.

It finds the changes by comparing every module, class and table of the process, and so doesn't trust the ledger.
"""

import contextlib
import copy
import copyreg
import gc
import importlib
import importlib.util
import inspect
import json
import os
import pickle
import sys
import types
from typing import NamedTuple

import dill

import shims
from shims._base import import_hook, ledger, replacements
from shims._base.catalog import entries
from shims._base.definitions import ABSENT, namespace_of

HOME = os.path.dirname(shims.__file__) + os.sep
# A coroutine, and a function that compilers trace. Each has a guard of its own.
GUARDED_OTHERWISE = ("AsyncMemorizedFunc._call", "_Environ.__getitem__")


class Binding(NamedTuple):
    """One value that a module, class, dispatch table or list of hooks holds."""

    owner: object
    name: object  # an attribute's name, a dict key, or a hook's id
    value: object


def import_all(names):
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def activate():
    """Activate every shim, and import each part of a library that a shim is waiting for."""
    importlib.import_module("shims.auto")
    shims.fingerprint(1)  # which declares the shims that change nothing
    tried = set()
    while untried := set(import_hook.awaited()) - tried:
        tried |= untried
        import_all(sorted(name for name in untried if not name.startswith("shims.")))


def is_ours(value):
    """Whether a value is a function, class or object of shims."""
    if type(value) in (staticmethod, classmethod):
        return is_ours(value.__func__)
    if type(value) is property:
        return is_ours(value.fget)
    if type(value) is types.FunctionType:
        return value.__code__.co_filename.startswith(HOME)
    is_class = issubclass(type(value), type)
    namespace = type.__dict__["__dict__"].__get__(value if is_class else type(value))
    if "__shims_original__" in namespace:
        return is_class  # an instance of a stand-in is the program's
    module = namespace.get("__shims_module__") or namespace.get("__module__")
    return type(module) is str and module.partition(".")[0] == "shims"


def all_classes():
    """Return the classes of the process, other than `object`, `type` and those defined inside functions."""
    classes = [object]
    visited = set()
    for cls in classes:  # the list grows as this goes
        for subclass in type.__subclasses__(cls):
            if id(subclass) not in visited:
                visited.add(id(subclass))
                classes.append(subclass)
    return [cls for cls in classes[1:] if cls is not type and "<locals>" not in cls.__qualname__]


def bindings():
    """Return every `Binding` outside shims, by the id of its owner and its name."""
    owners = [(cls, vars(cls)) for cls in all_classes() if not any(map(is_ours, type.mro(cls)))]
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] != "shims"]
    owners += [(module, namespace_of(module)) for module in modules if module is not sys.modules[__name__]]
    owners += [(table, table) for table in (copyreg.dispatch_table, dill.Pickler.dispatch)]
    owners += [(hooks, {id(hook): hook for hook in hooks}) for hooks in (sys.meta_path, gc.callbacks)]
    by_place = {}
    for owner, contents in owners:
        for name, value in list(contents.items()):
            by_place[id(owner), name] = Binding(owner, name, value)
    return by_place


def differences(before, after):
    """Yield each changed `Binding` with its new value, which is ABSENT if it was removed.

    What a library adds by itself as it is used is no change.
    """
    for place, old in before.items():
        if place not in after:
            if old.value is not ABSENT:
                yield old._replace(value=ABSENT)
        elif after[place].value is not old.value:
            yield after[place]
    for place, new in after.items():
        if place not in before and new.value is not ABSENT and is_ours(new.value):
            yield new


def label(owner, name):
    return f"{ledger.name_of(owner)}.{name}"


def outcome(function, *args):
    """Return the result of a call, or ABSENT if it raises."""
    try:
        return function(*args)
    except Exception:
        return ABSENT


def traits(owner, name, names):
    """What a program can tell of a function or class without calling it. ABSENT where Python can't say."""
    value = getattr(owner, name)
    holder = type("Holder", (), {"held": value, "__module__": "shims"})()  # so it is left out of `bindings`
    return {
        "name": getattr(value, "__name__", ABSENT) in names or ABSENT,
        "doc": outcome(inspect.getdoc, value) or ABSENT,
        "signature": outcome(lambda: list(inspect.signature(value).parameters)),
        "binding": outcome(lambda: holder.held is value),
        "being a coroutine": inspect.iscoroutinefunction(value),
        "pickle": outcome(lambda: pickle.loads(pickle.dumps(value)) == value) or ABSENT,
        "copy": outcome(lambda: copy.copy(value) == value) or ABSENT,
    }


def faults_of(changing):
    """Return how many bindings a context manager changes, and a list of what is wrong with those changes."""
    before = bindings()
    with changing:
        changed = list(differences(before, bindings()))
        ledger_changes = list(ledger.changes)
        names = {binding.name for binding in changed}  # a function may have several
        replaced = [
            (owner, name, traits(owner, name, names))
            for owner, name, _ in changed
            if type(name) is str and name != "__reduce_ex__" and callable(getattr(owner, name, None))
        ]
    faults = [f"{label(owner, name)} is not as it was" for owner, name, _ in differences(before, bindings())]
    faults += missing_from_ledger(changed, ledger_changes)
    for owner, name, our_traits in replaced:
        faults += unlike_the_original(owner, name, names, our_traits)
    faults += unguarded(ledger_changes)
    return len(changed), faults


def missing_from_ledger(changed, ledger_changes):
    entered = {id(change.new) for change in ledger_changes}
    targets = {change.target for change in ledger_changes}
    for owner, name, new in changed:
        # For these three, the ledger has a change without the new value.
        is_hook = type(owner) is list
        is_stand_in = hasattr(new, "__shims_original__")
        is_other = owner is copyreg.dispatch_table and f"copyreg.dispatch_table[{name.__name__}]" in targets
        if id(new) not in entered and not (is_hook or is_stand_in or is_other):
            yield f"{label(owner, name)} is not in the ledger"


def unlike_the_original(owner, name, names, our_traits):
    """Compare the traits that a replacement had with those of the original, which is in its place again."""
    if getattr(owner, name, object.__init__) is object.__init__:
        return
    for trait, original in traits(owner, name, names).items():
        if original is not ABSENT and original != our_traits[trait]:
            yield f"{label(owner, name)} differs in its {trait}: {original!r:.80} became {our_traits[trait]!r:.80}"


def unguarded(ledger_changes):
    for change in ledger_changes:
        function = change.new.__func__ if type(change.new) in (staticmethod, classmethod) else change.new
        is_guarded = replacements.is_replacement(function) or change.target.endswith(GUARDED_OTHERWISE)
        if change.kind.startswith("wrapper") and not is_guarded:
            yield f"{change.target} has no guard"


@contextlib.contextmanager
def active(only=None):
    """Have one shim, or all, active inside the block."""
    if only:
        shims.install(only)
    else:
        activate()
    yield
    shims.uninstall()


def all_targets():
    return sorted({change.target for change in ledger.changes})


def main():
    import_all(entry.trigger for entry in entries() if importlib.util.find_spec(entry.trigger.partition(".")[0]))
    with active():  # once before, so that all is imported
        first = all_targets()
    left = [f"{label(owner, name)} is left" for owner, name, value in bindings().values() if is_ours(value)]
    count, faults = faults_of(active())
    with active():
        faults += [f"{target} is not changed again" for target in set(first) - set(all_targets())]

    from shims._inputs import hooks, skipped, watch

    step = watch.Watch(skipped.Skipped([]), lambda *args: "", asks_entries=False)
    in_step, step_faults = faults_of(hooks.watching(step, every_import=True))
    print(json.dumps({"changed": count, "in a step": in_step, "faults": sorted(left + faults + step_faults)}))


if __name__ == "__main__":
    main()
