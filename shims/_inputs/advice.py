"""What to tell a user whose step runs each time, because it has a side effect that a hit can't replay.

Each ``for_...`` function returns a text for `Record.obstacle`, which the warning shows after "map(clean) runs each
time:". The first line gives the cause, which `why` shows too. The second line, if there is one, gives the fix.
"""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

# In a path such as "clean.<globals>.scaler.mean_", the segment between a function and one of its variables.
_BEFORE_VARIABLE = re.compile(r"\.(?:<(?:globals|closure|defaults|fn_kwargs|gen_kwargs)>|keywords)\.")
# A variable and its fields, up to the first segment that `shims.ignore` can't spell, such as "[0]" or ".__class__".
_DOTTED_NAME = re.compile(r"\w+(?:\.(?!__)\w+)*")
# A field of a callable object ("Cleaner.count"), or of a method's object ("clean.__self__.count").
_FIELD_OF_OBJECT = re.compile(r"\w+(?:\.__self__)?\.(?!__)(\w+)")
# The segments that lead from a method, a decorator or a partial to the function inside.
_WRAPPER_SEGMENTS = ("__func__", "__wrapped__", "func")


def for_changed_values(paths: Sequence[str], why: str = "") -> str:
    """The step changes the values at ``paths`` in a way that can't be replayed. ``why`` may give a detail."""
    others = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
    detail = f": {why}" if why else ""
    cause = f"it changes {paths[0]}{others}, which can't be put back{detail}."
    how_to_ignore = ignore_line(paths)
    if not how_to_ignore:
        return cause
    return f"{cause}\nDo that before the step or, if it changes no rows and nothing needs it, {how_to_ignore}."


def for_changed_process(changed: str) -> str:
    """The step changes an environment variable or the working folder."""
    return f"it changes {changed}, which can't be put back.\nSet that before the step."


def for_changed_late_module(path: str) -> str:
    """The step changes a value in a module that a hit would not import."""
    return f"it changes {path} in a module that it imports as it runs.\nImport that module at the top."


def for_lazy_load_with_draws(path: str) -> str:
    """The step's lazy load may draw random numbers, which it would draw again when it is done after a hit."""
    cause = f"it loads {path} lazily and draws from a seeded generator, so later draws may depend on that"
    return f"{cause}.\nLoad it before the step."


def for_unwritable_cache(cause: str) -> str:
    """The private file with the step's changes can't be written."""
    return f"what it changes can't be stored ({cause}).\nSet SHIMS_CACHE to a folder that you can write to."


def for_unknown_changes(cause: str) -> str:
    """The values from before and after the step can't be compared."""
    return f"what it changes can't be told ({cause})."


def ignore_line(paths: Sequence[str]) -> str:
    """Say how to leave the values at ``paths`` out of the key. Empty if the first path is no variable or field.

    For "clean.<globals>.scaler.mean_" that is ``put @shims.ignore("scaler.mean_") on clean``. Of the other paths, the
    line names those that belong to the same function or class.
    """
    targets = [_ignore_target(path) for path in paths]
    first = targets[0]
    if not first.name:
        return ""
    names = [target.name for target in targets if target.name and target.owner == first.owner]
    arguments = ", ".join(f'"{name}"' for name in dict.fromkeys(names))
    if first.owner == "<lambda>":
        return f"wrap it, as in shims.ignore({arguments})(lambda ...)"
    return f"put @shims.ignore({arguments}) on {first.owner}"


class _IgnoreTarget(NamedTuple):
    owner: str  # the function or class to decorate
    name: str  # the argument for `shims.ignore`; empty if there is none


def _ignore_target(path: str) -> _IgnoreTarget:
    """Split a path at its last variable: "run.<globals>.clean.<closure>.n" is the variable "n" of "clean"."""
    *way_to_variable, variable = _BEFORE_VARIABLE.split(path)
    if not way_to_variable:
        field = _FIELD_OF_OBJECT.match(path)
        return _IgnoreTarget("its class", field[1] if field else "")

    segments = [segment for segment in way_to_variable[-1].split(".") if segment not in _WRAPPER_SEGMENTS]
    function = segments[-1] if segments else "the function"
    name = _DOTTED_NAME.match(variable)
    return _IgnoreTarget(function, name[0] if name else "")
