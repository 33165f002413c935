"""Users set attributes on a library's objects, and a copy needs them too."""

from __future__ import annotations

from typing import Any, Callable, Container

from .._declare import instances
from ..libraries._handles import with_attributes


def recipe_with_state(
    obj: object, rebuild: Callable[..., object], args: tuple[object, ...], internal: Container[str] = ()
) -> tuple[Any, ...]:
    """A recipe that calls ``rebuild(*args)``, then sets the attributes of ``obj`` that are not named in ``internal``.

    Use it in place of ``(rebuild, args, kit.state(obj, internal))`` if the class may have a ``__setstate__``. Pickle
    would hand the attributes to that method, which expects the library's own state.
    """
    if hasattr(type(obj), "__setstate__"):
        attributes = {**instances.attributes(obj, internal), **instances.slots(obj)}
        return with_attributes, (rebuild, args, attributes)
    return rebuild, args, instances.state(obj, internal)
