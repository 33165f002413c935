"""Turning the fingerprint of one argument into a key for a cache.

Most caches hash each argument apart from the function. That is a problem for noise, the fields that a fingerprint
leaves out unless some code names them. A tokenizer's ``name_or_path`` is such a field::

    @cache.memoize()
    def describe(tokenizer):
        return tokenizer.name_or_path

The fingerprint of the tokenizer alone lacks the field, so two tokenizers from different folders would share a result.
`Keys` therefore first gathers the names that the code of the call uses, and hands those to each fingerprint.

`_fingerprint` is imported inside the functions, so that a program whose arguments aren't shimmed never loads it.
"""

from __future__ import annotations

from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple, Optional, Sequence

from ..._base import forks
from ..._base.errors import ShimsError, warn_once
from ..._base.switches import is_on
from .search import held_by
from .selection import is_shimmed

if TYPE_CHECKING:
    from ..._fingerprint.plans import Plan
    from ..._fingerprint.walk import Walk

# Gives the key of an object that the user has told the cache how to hash, and None for any other object.
UsersKey = Callable[[object], Optional[bytes]]


def try_fingerprint(obj: object, cache: str, *, quiet: bool = False) -> str | None:
    """The fingerprint of an object. If there is none, this calls `give_up` and returns None.

    A function counts whole here, with its name and docstring, since nothing says that it will only be called.
    """
    from ..._fingerprint.graph_hash import hash_graph
    from ..._fingerprint.walk import Walk

    try:
        with Walk(obj, whole=True) as walk:
            return hash_graph(walk).hex()
    except ShimsError as error:
        give_up(error, cache, quiet=quiet)
        return None


def give_up(error: ShimsError, cache: str, *, quiet: bool = False) -> None:
    """Warn that an object can't be fingerprinted. The caller then lets the cache hash the object in its own way.

    With ``SHIMS_STRICT=1``, this raises the error instead. If the cause is a bug in shims and not the object, this
    raises a `RuntimeError`, which the guard around the caller reports as a fault.
    """
    from ..._fingerprint.walk import fault_behind

    if is_on("SHIMS_STRICT"):
        raise error
    fault = fault_behind(error)
    if fault is not None:
        # The error's text names the object, and the fault's traceback shows the line that failed.
        raise RuntimeError(error).with_traceback(fault.__traceback__)
    if not quiet:
        warn_once(f"{error}\nUntil then {cache} hashes it in its own way, and may recompute or miss a change.")


class _NamesInCode(NamedTuple):
    """The names by which the code of a call may read a field of an argument. Each set adds to the one in `Facts`."""

    attributes: set[str]  # every attribute name and string in the code
    accessed: set[str]  # the names in `x.name`; strings too, if the code uses `getattr` or `vars`


class _MadeKey(NamedTuple):
    obj: object  # kept alive, so that no other object takes its id
    key: str


class Keys:
    """Makes the keys for the arguments of one call. Use a new instance for each call, as objects change between calls.

    ``cache`` names the cache in warnings. Any code of the call may read a field of any argument. That code is the
    given ``functions``, such as the cached one, and the user's classes, functions and modules anywhere in the
    ``arguments``. The search for those doesn't enter the types for which ``ends_at`` is true.
    """

    def __init__(
        self,
        cache: str,
        functions: Sequence[object] = (),
        arguments: object = (),
        ends_at: Callable[[type], bool] = lambda cls: False,
    ) -> None:
        self._cache = cache
        self._functions = functions
        self._arguments = arguments
        self._ends_at = ends_at
        self._names_in_code: _NamesInCode | None = None  # gathered when the first key is needed
        self._has_warned = False
        self._made: dict[int, _MadeKey] = {}  # by the id of the object

    def of(
        self,
        obj: object,
        *,
        is_safe_without: Callable[[object], bool] = lambda obj: False,
        users_key: UsersKey | None = None,
    ) -> str | None:
        """The key of an object, or None if the object can't be fingerprinted.

        The first such failure in a call is warned of, unless ``is_safe_without(obj)`` says that the cache does no harm
        by itself. A part of the object for which ``users_key`` gives a key counts by that key.
        """
        if id(obj) not in self._made:
            try:
                with forks.must_wait:
                    self._made[id(obj)] = _MadeKey(obj, self._make_key(obj, users_key))
            except ShimsError as error:
                if not is_safe_without(obj):
                    give_up(error, self._cache, quiet=self._has_warned)
                    self._has_warned = True
                return None
        return self._made[id(obj)].key

    def _make_key(self, obj: object, users_key: UsersKey | None) -> str:
        from ..._fingerprint.graph_hash import hash_graph
        from ..._fingerprint.walk import Walk

        if self._names_in_code is None:
            self._names_in_code = self._gather_names()
        walk = Walk(obj) if users_key is None else _walk_with_users_keys(obj, users_key)
        walk.facts.attributes |= self._names_in_code.attributes
        walk.facts.accessed |= self._names_in_code.accessed
        with walk:
            return f"shims {hash_graph(walk).hex()}"

    def _gather_names(self) -> _NamesInCode:
        """Walk the code of the call only for the names that it uses. No hash is taken, so failures don't matter."""
        from ..._fingerprint.walk import Walk

        with Walk([*self._functions, *self._users_code_in_arguments()], keep_going=True) as walk:
            facts = walk.facts
            accessed = set(facts.accessed)
            if "getattr" in facts.variables or "vars" in facts.variables:
                accessed |= facts.strings
            return _NamesInCode(facts.attributes | facts.strings, accessed)

    def _users_code_in_arguments(self) -> Iterator[object]:
        """Yield the user's modules, functions and classes. An instance holds its class, so its methods are found."""
        from ..._base import origins
        from ..._fingerprint.code.patches import wraps_users_code

        for cls, parts in held_by(self._arguments, self._ends_at):
            if issubclass(cls, ModuleType):
                for module in parts:
                    if origins.of_module(getattr(module, "__name__", None)) is None:
                        yield module
            elif issubclass(cls, (type, FunctionType)):
                yield from filter(wraps_users_code, parts)


def _walk_with_users_keys(root: object, users_key: UsersKey) -> Walk:
    """A walk in which each object that the user has a hashing rule for is described by that rule's key alone."""
    from ..._fingerprint.graph import FIELDS, Parts
    from ..._fingerprint.walk import Walk

    class WalkWithUsersKeys(Walk):
        def describe(self, plan: Plan, obj: object) -> Parts:
            # The user's rule for a type is not meant for the insides of a library's object, which they never see.
            if not self._is_inside_librarys_object():
                key = users_key(obj)
                if key is not None:
                    return Parts("user's key", FIELDS, {"": key})
            return super().describe(plan, obj)

        def _is_inside_librarys_object(self) -> bool:
            """Unlike `Node.in_shim`, this doesn't count a holder whose class is the user's."""
            holder_types = (type(node.obj) for node in self.current.ancestors())
            return any(is_shimmed(cls) and not self.plan(cls).is_users for cls in holder_types)

    return WalkWithUsersKeys(root)
