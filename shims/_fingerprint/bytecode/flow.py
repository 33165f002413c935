"""The types that say what code does with each of its variables.

A cache key should hold `args.limits` and not the rest of `args`, if the code reads nothing else. To prove that, the
flow analysis lists every *use* of every variable. `analysis.flow_of` returns the list, and `code.narrowing` applies it
to live objects.

A use is a series of *accesses*, and an end. An access takes an attribute, takes an item by a constant, or calls. The
end says what becomes of the result. A result *escapes* if it goes where the analysis doesn't follow it, so that
anything may be done with it. To say that a value escapes is always safe: it only makes more count in the key. UNREAD is
the opposite claim, that nothing of the result need count: neither its fields nor its class.

    Code                  Accesses of `a`               End
    return a.size         "size"                        ESCAPES
    a["n"] + 1            Item("n")                     ESCAPES
    a[name]               none                          ESCAPES, since the item isn't constant
    a.run(fast=True)      "run", CallAccess(("fast",))  UNREAD, if the line drops the result
    a.size is None        "size"                        UNREAD
    "n" in a              Item("n")                     UNREAD
    a.size = 1            "size"                        STORED
    helper(0, a.size)     "size"                        Passed to `helper`, at position 1

One example runs through `machine`, `analysis` and `code.narrowing`:

    def cut(row):
        limits = args.limits
        return shorten(row["text"], limits)

Its flow has one use of each variable. The local `limits` is gone, since its use has become a use of `args`.

    args       "limits"         Passed to `shorten`, at position 1
    row        Item("text")     Passed to `shorten`, at position 0
    shorten    CallAccess(())   ESCAPES
"""

from __future__ import annotations

from types import FunctionType
from typing import Any, Final, Literal, NamedTuple, Tuple, Union

# Accesses


class Item(NamedTuple):
    """The access ``value[key]``, with a constant dict key or index."""

    key: str | int


class CallAccess(NamedTuple):
    """The access ``value(...)``."""

    keywords: tuple[str, ...] | None  # the arguments that are given by name; None if those aren't known
    get_key: str | int | None = None  # in `mapping.get("size")`, the constant "size"


# The access that turns `self` into `super()`. So `super().run` is a use of `self`, with the accesses SUPER and "run".
SUPER: Final = "<super>"

Access = Union[str, Item, CallAccess]  # a string is the name of an attribute, or a marker such as SUPER
Accesses = Tuple[Access, ...]


# Where a value comes from. These three are tuples of different lengths, so two of different types are never equal.


class Variable(NamedTuple):
    """A variable, by the place where the code looks it up.

    A "local" is also a parameter or a closure variable. A "name" is what the top level of a module or the body of a
    class reads: a global, unless that body has set the name itself.
    """

    kind: Literal["global", "local", "name"]
    name: str


class Import(NamedTuple):
    """The module that an import statement gives."""

    module: str
    level: int = 0  # the number of leading dots, in a relative import
    from_top: bool = False  # whether it gives the top-level package, as `import a.b` does


class NestedCode(NamedTuple):
    """A function that the code itself defines."""

    code_id: int


Root = Union[Variable, Import, NestedCode]


class Chain(NamedTuple):
    """An expression that the analysis can follow, such as ``config.model["size"]``: a root, and accesses from it."""

    root: Root
    accesses: Accesses = ()

    def then(self, access: Access) -> Chain:
        return Chain(self.root, (*self.accesses, access))


# Ends

ESCAPES: Final = "escapes"  # anything may be done with the result
UNREAD: Final = "unread"  # the result is dropped, or it only matters whether it is there or is None
STORED: Final = "stored"  # the last access, or the variable itself if there is none, is assigned


class Passed(NamedTuple):
    """The end of a use whose result is an argument of a call. What happens next depends on the live callee."""

    callee: Chain
    position: int | str  # an index among the positional arguments, or a keyword
    attribute: str | None  # the call's second argument if it is a constant string, as in `getattr(a, "size")`


End = Union[Literal["escapes", "unread", "stored"], Passed]


class Use(NamedTuple):
    """One thing that code does with a value."""

    accesses: Accesses
    end: End
    scope: Scope | None = None  # where to look up the callee of a `Passed`; None until `Scope.bind` sets it

    @property
    def first(self) -> Access | None:
        """The first access. None if the use is of the value itself."""
        return self.accesses[0] if self.accesses else None

    def after(self, count: int = 1) -> Use:
        """The use of the value that the first ``count`` accesses give. For ``a.b.c``, that is ``.c`` on ``a.b``."""
        return Use(self.accesses[count:], self.end, self.scope)

    def through(self, access: Access) -> Use:
        """The reverse of `after`: the use of an owner, from which ``access`` gives the value."""
        return Use((access, *self.accesses), self.end, self.scope)


# The uses of a value itself, with no access.
ITSELF_ESCAPES: Final = Use((), ESCAPES)
ITSELF_STORED: Final = Use((), STORED)


class Scope:
    """The live variables of one call, as far as they are known before the call is made.

    The analysis knows a callee only by its name. A use travels far from its function, from an object to a field of a
    field, so it carries the scope in which that name has a meaning. `code.scopes` makes scopes and looks into them.
    """

    __slots__ = ("function", "namespace", "values")

    def __init__(self, namespace: dict[str, Any], values: dict[str, Any], function: FunctionType | None = None) -> None:
        self.function = function  # None for code that has no function object, such as a module's top level
        self.namespace = namespace  # the globals
        self.values = values  # the closure variables, and the arguments that are known

    def bind(self, uses: frozenset[Use]) -> frozenset[Use]:
        """Attach this scope to the uses that name a callee."""
        return frozenset(Use(use.accesses, use.end, self) if isinstance(use.end, Passed) else use for use in uses)


class Flow(NamedTuple):
    """All the uses that a code object, and the code nested in it, make of values that come from outside."""

    globals: dict[str, frozenset[Use]]
    variables: dict[str, frozenset[Use]]  # parameters and closure variables
    imports: dict[Import, frozenset[Use]]
    only_called: frozenset[int]  # the ids of the nested code objects that are only called, with no keywords
    reads_names: bool  # whether the code may reach its variables by their names, as with `locals()` or `eval`
