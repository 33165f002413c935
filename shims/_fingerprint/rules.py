"""The table of built-in rules: for a type, the function that splits its instances into parts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, TypeVar

from .graph import Parts, Reference, Walker

if TYPE_CHECKING:
    Rule = Callable[[Walker, Any], Parts]
    R = TypeVar("R", bound=Rule)


class Rules:
    def __init__(self) -> None:
        self._exact: dict[int, Rule] = {}
        self._inherited: dict[Any, Rule] = {}

    def exactly(self, *types: type) -> Callable[[R], R]:
        def register(rule: R) -> R:
            self._exact.update(dict.fromkeys(map(id, types), rule))
            return rule

        return register

    def subclasses_of(self, *types: type | str) -> Callable[[R], R]:
        """A type may be given as "module.Name", which spares importing it."""

        def register(rule: R) -> R:
            self._inherited.update({cls if isinstance(cls, str) else id(cls): rule for cls in types})
            return rule

        return register

    def find(self, cls: type) -> Rule | None:
        keys = (key for base in cls.__mro__ for key in (id(base), f"{base.__module__}.{base.__name__}"))
        return self._exact.get(id(cls)) or next(filter(None, map(self._inherited.get, keys)), None)


RULES = Rules()


@RULES.subclasses_of(Reference)
def _reference(walk: Walker, reference: Reference) -> Parts:
    return reference.describe(walk)
