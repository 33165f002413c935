"""`copy.copy` asks for an object's pickle, so a recipe would turn it into a second client or a second open file."""

from __future__ import annotations

import copy


class _Reduced:
    def __init__(self, obj: object) -> None:
        self.obj = obj

    def __reduce__(self) -> str | tuple[object, ...]:
        return object.__reduce_ex__(self.obj, 4)


def keep_shallow(*classes: type) -> None:
    """A copy of one of these shares its connections or its handle, as it does without shims."""
    for cls in classes:
        if not hasattr(cls, "__copy__"):
            cls.__copy__ = lambda self: copy.copy(_Reduced(self))  # type: ignore[attr-defined]
