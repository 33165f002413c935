"""The registry of built-in rules. A *rule* is a function that splits an object of some type into its parts.

    @RULES.exactly(struct.Struct)
    def _struct(walk, layout):
        return Parts("struct", FIELDS, {"format": layout.format})

A rule refuses an object by raising `TypeError`, as pickle does. Unlike a shim's identity, a rule is given the walk, and
so can ask what the user's code names. `plans` looks the rules up, and prefers a shim to a rule.

Only what a rule returns counts. A rule for subclasses must itself add the class and any attributes that a subclass has,
if those are to count. `Parts.leave_out` gives `explain` the reason for what doesn't count. A rule doesn't make its
objects pickle: that takes a shim's recipe.
"""

from __future__ import annotations

from typing import Callable, TypeVar

from .graph import Parts, Reference, Rule, Walker

R = TypeVar("R", bound=Rule)


class Rules:
    """Rules by type. Types are kept by id, because a metaclass may make a class unhashable, or equal to another."""

    def __init__(self) -> None:
        self._exact: dict[int, Rule] = {}
        self._inherited: dict[int | str, Rule] = {}  # by id, or by "module.Name"

    def exactly(self, *types: type) -> Callable[[R], R]:
        """Decorator: register a rule for these types, and not for their subclasses."""

        def register(rule: R) -> R:
            for cls in types:
                self._exact[id(cls)] = rule
            return rule

        return register

    def subclasses_of(self, *types: type | str) -> Callable[[R], R]:
        """Decorator: register a rule for these types and their subclasses. A "module.Name" spares importing a type."""

        def register(rule: R) -> R:
            for cls in types:
                self._inherited[cls if isinstance(cls, str) else id(cls)] = rule
            return rule

        return register

    def find(self, cls: type) -> Rule | None:
        """Return the rule for exactly this type, or else that of the nearest class in its MRO that has one."""
        if id(cls) in self._exact:
            return self._exact[id(cls)]
        for base in cls.__mro__:
            name = f"{base.__module__}.{base.__name__}"
            rule = self._inherited.get(id(base)) or self._inherited.get(name)
            if rule is not None:
                return rule
        return None


RULES = Rules()


@RULES.subclasses_of(Reference)
def _reference(walk: Walker, reference: Reference) -> Parts:
    return reference.describe(walk)
