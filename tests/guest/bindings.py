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

import dill

import shims
from shims._base import import_hook, ledger, replacements
from shims._base.catalog import entries
from shims._base.definitions import ABSENT, namespace_of

HOME = os.path.dirname(shims.__file__) + os.sep
# A coroutine, and a function that compilers trace. Each has a guard of its own.
GUARDED_OTHERWISE = ("AsyncMemorizedFunc._call", "_Environ.__getitem__")


def import_all(names):
    for name in names:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def activate():
    importlib.import_module("shims.auto")
    shims.fingerprint(1)  # which declares the shims that change nothing
    tried = set()
    while untried := set(import_hook.awaited()) - tried:
        tried |= untried
        import_all(sorted(name for name in untried if not name.startswith("shims.")))


def is_ours(value):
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


def bindings():
    """{(the id of a module, class or table; a name or key): (that owner, the value)}"""
    classes, seen = [object], {}
    for cls in classes:
        classes += [seen.setdefault(id(sub), sub) for sub in type.__subclasses__(cls) if id(sub) not in seen]
    classes = [cls for cls in classes[1:] if cls is not type and "<locals>" not in cls.__qualname__]
    owners = [(cls, vars(cls)) for cls in classes if not any(map(is_ours, type.mro(cls)))]
    modules = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] != "shims"]
    owners += [(module, namespace_of(module)) for module in modules if module is not sys.modules[__name__]]
    owners += [(table, table) for table in (copyreg.dispatch_table, dill.Pickler.dispatch)]
    owners += [(hooks, {id(hook): hook for hook in hooks}) for hooks in (sys.meta_path, gc.callbacks)]
    return {(id(owner), name): (owner, value) for owner, held in owners for name, value in list(held.items())}


def differences(before, after):
    """(owner, name, the new value). What a library adds by itself as it is used is no change."""
    for key in before.keys() | after.keys():
        (owner, old), (new_owner, new) = before.get(key, (None, ABSENT)), after.get(key, (None, ABSENT))
        if old is not new and (old is not ABSENT or is_ours(new)):
            yield new_owner if owner is None else owner, key[1], new


def label(owner, name):
    return f"{ledger.name_of(owner)}.{name}"


def outcome(function, *args):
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
    """``changing`` is a context manager, inside which the changes hold."""
    before = bindings()
    with changing:
        changed = list(differences(before, bindings()))
        entries = list(ledger.changes)
        names = {name for _, name, _ in changed}  # a function may have several
        replaced = [
            (owner, name, traits(owner, name, names))
            for owner, name, new in changed
            if type(name) is str and name != "__reduce_ex__" and callable(getattr(owner, name, None))
        ]
    faults = [f"{label(owner, name)} is not as it was" for owner, name, _ in differences(before, bindings())]

    entered, targets = {id(change.new) for change in entries}, {change.target for change in entries}
    for owner, name, new in changed:
        is_hook, is_stand_in = type(owner) is list, hasattr(new, "__shims_original__")
        is_other = owner is copyreg.dispatch_table and f"copyreg.dispatch_table[{name.__name__}]" in targets
        if id(new) not in entered and not (is_hook or is_stand_in or is_other):
            faults.append(f"{label(owner, name)} is not in the ledger")
    for owner, name, ours in replaced:
        own = traits(owner, name, names) if getattr(owner, name, object.__init__) is not object.__init__ else {}
        faults += [
            f"{label(owner, name)} differs in its {trait}: {own[trait]!r:.80} became {ours[trait]!r:.80}"
            for trait in own
            if own[trait] is not ABSENT and own[trait] != ours[trait]
        ]
    for change in entries:
        function = change.new.__func__ if type(change.new) in (staticmethod, classmethod) else change.new
        is_guarded = replacements.is_replacement(function) or change.target.endswith(GUARDED_OTHERWISE)
        if change.kind.startswith("wrapper") and not is_guarded:
            faults.append(f"{change.target} has no guard")
    return len(changed), faults


@contextlib.contextmanager
def active(only=None):
    shims.install(only) if only else activate()
    yield
    shims.uninstall()


def all_targets():
    return sorted({change.target for change in ledger.changes})


def main():
    import_all(row.trigger for row in entries() if importlib.util.find_spec(row.trigger.partition(".")[0]))
    with active():  # once before, so that all is imported
        first = all_targets()
    left = [f"{label(owner, key[1])} is left" for key, (owner, value) in bindings().items() if is_ours(value)]
    count, faults = faults_of(active())
    with active():
        faults += [f"{target} is not changed again" for target in set(first) - set(all_targets())]

    from shims._inputs import hooks, skipped, watch

    step = watch.Watch(skipped.Skipped([]), lambda *args: "", asks_entries=False)
    in_step, step_faults = faults_of(hooks.watching(step, every_import=True))
    print(json.dumps({"changed": count, "in a step": in_step, "faults": sorted(left + faults + step_faults)}))


if __name__ == "__main__":
    main()
