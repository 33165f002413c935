"""Users subclass a library's class and set attributes on its objects. A copy must have both.

A recipe rebuilds the library's part of an object. The functions here read the user's part, and give it to the copy:

    def reduce(tagger):
        return rebuild, (type(tagger), tagger.path), state(tagger, internal=["handle", "path"])

    def rebuild(cls, path):
        return construct(cls, Tagger, path)
"""

from __future__ import annotations

import functools
from types import MemberDescriptorType

from .._base.definitions import namespace_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Container, Iterable


def attributes(obj: object, internal: Container[str] = ()) -> dict[str, Any]:
    """A copy of the object's ``__dict__``, without the names in ``internal``, which rebuilding the object sets."""
    return {name: value for name, value in getattr(obj, "__dict__", {}).items() if name not in internal}


def slots(obj: object) -> dict[str, Any]:
    """The values of the object's ``__slots__`` that are set, by name. Fields of a native class are not among them."""
    return slots_from(type(obj).__mro__, obj)


def slots_from(classes: Iterable[type], obj: object) -> dict[str, Any]:
    """As `slots`, but only the slots that these classes of the object declare."""
    values = {}
    for cls in classes:
        if "__slots__" not in vars(cls):
            continue
        for name, member in vars(cls).items():
            if type(member) is MemberDescriptorType and hasattr(obj, name):
                values[name] = getattr(obj, name)
    return values


def state(obj: object, internal: Container[str] = ()) -> Any:
    """The object's attributes and slots as the third item of a recipe, in the form that pickle sets on a copy."""
    in_dict = attributes(obj, internal) or None
    in_slots = slots(obj)
    if in_slots:
        return in_dict, in_slots
    return in_dict


def pickles_itself(obj: object, library: str) -> bool:
    """Whether a class from outside the package ``library`` gives the object a ``__getstate__``.

    The author of that class has seen to its pickle already, so a shim should leave the object alone.
    """
    # The last base is `object`, which has a `__getstate__` from Python 3.11.
    outside = (cls for cls in type(obj).__mro__[:-1] if cls.__module__.partition(".")[0] != library)
    return any("__getstate__" in vars(cls) for cls in outside)


def unless_getstate(cls: type, function: Callable[[Any], object]) -> Callable[[Any], object]:
    """Make a recipe or an identity of ``cls`` pass over the objects to which a subclass gives a ``__getstate__``."""
    librarys_class = vars(cls).get("__shims_original__", cls)  # a stand-in is defined in the shim

    @functools.wraps(function)
    def describe(obj: object) -> object:
        # Looked up each time, as activation may correct a native class's `__module__`.
        if pickles_itself(obj, librarys_class.__module__.partition(".")[0]):
            return NotImplemented
        return function(obj)

    return describe


def construct(cls: Any, base: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An instance of ``cls`` made by the constructor of ``base``, as a subclass's own may take other arguments."""
    obj = base.__new__(cls)
    base.__init__(obj, *args, **kwargs)
    return obj


def put_attributes(obj: object, values: dict[str, Any]) -> None:
    """Set attributes and slots without calling any ``__setattr__`` of the object's class."""
    for name, value in values.items():
        member = getattr(type(obj), name, None)
        if type(member) is MemberDescriptorType:
            member.__set__(obj, value)
        else:
            namespace_of(obj)[name] = value
