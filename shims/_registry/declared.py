"""What shims have declared about types: recipes, identities and noise. Also settings and generators."""

from __future__ import annotations

from .._base.catalog import entry_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    View = Callable[[Any], Any]


class Noise:
    def __init__(self, why: str, fields: tuple[str, ...], unless: tuple[str, ...] | None, module: str) -> None:
        self.inside: list[type] | None = None  # empty until the class is imported
        self.why = why
        self.fields = fields
        self.unless = unless
        self.module = module


class SameAs:
    """As an identity: it behaves like this other object, and has its fingerprint."""

    def __init__(self, obj: object) -> None:
        self.obj = obj


class Direct:
    """As a recipe's result: pickle is to get this as it is, so that it loads without shims."""

    def __init__(self, *reduced: object) -> None:
        self.reduced = reduced


class GeneratorKind:
    """How to read and set one type of random generator. Its state is plain data."""

    def __init__(
        self, get: View, put: Callable[[Any, Any], object], is_unseeded: Callable[[Any], bool] = lambda generator: False
    ) -> None:
        self.get = get
        self.put = put
        self.is_unseeded = is_unseeded  # whether its state surely goes back to the system's entropy


edition = 0  # goes up with each declaration, for those who remember what they found here
recipes: dict[type, View] = {}
identities: dict[type, list[View]] = {}  # the latest first
noises: dict[type, list[Noise]] = {}
unordered: dict[type, list[str]] = {}
# For a config, the value under a key, so that others can be left out.
readers: dict[type, Callable[[Any, Any], Any]] = {}
frame_readers: set[str] = set()  # the names of methods that look their caller's variables up by a text
columns: dict[type, View] = {}
class_fields: list[Callable[[type], dict[str, Any]]] = []  # each gives what else counts for a class of the user's
generator_kinds: dict[type, GeneratorKind] = {}
global_generators: dict[str, tuple[object, GeneratorKind]] = {}  # those that libraries draw from unasked, by name
settings: list[Callable[[], dict[str, Any]]] = []  # each gives a library's process-wide ones that aren't the defaults
# Each is told the path that a native function is about to open, and whether that is to write it.
open_listeners: list[Callable[[Any, bool], None]] = []
recorded: dict[type, Any] = {}  # what `shims.recorded` returned for each class
replaced: dict[type, type] = {}  # a native class -> its stand-in
tracked: list[tuple[str, Any]] = []  # each container in which a shim notes what it sees objects do, after that shim


def changed() -> None:
    global edition
    edition += 1


def generator_kind(cls: type) -> GeneratorKind | None:
    return next((kind for known, kind in generator_kinds.items() if known is cls), None)


def withdraw(shim: str) -> None:
    """Drop what a shim that doesn't fit has declared. Its types then count as those of any other library do."""

    def is_its(function: Any) -> bool:
        row = entry_of(function.module if type(function) is Noise else function.__module__)
        return row is not None and row.module == shim

    lists: list[list[Any]] = [*identities.values(), *noises.values(), class_fields, settings]
    for found in lists:
        found[:] = [each for each in found if not is_its(each)]
    tables: list[dict[type, Any]] = [recipes, readers, columns, replaced]
    for table in tables:
        for cls in [cls for cls, each in table.items() if is_its(each)]:
            del table[cls]
    clear_tracked(shim)
    changed()


def clear_tracked(shim: str | None = None) -> None:
    """Of one shim or of all, as calls may have gone unnoted. Its objects are then as those from before activation."""
    for owner, container in tracked:
        if shim in (None, owner):
            container.clear()


def views(cls: type) -> list[tuple[View, bool]]:
    """The identities and recipes for a type, nearest first, each with whether it is a recipe."""
    found = []
    for base in cls.__mro__:
        found += [(view, False) for view in identities.get(base, ())]
        found += [(recipes[base], True)] if base in recipes else []
    return found


def has_own_reduce(cls: type, base: type) -> bool:
    """Whether a subclass of ``base`` says by itself how it is pickled."""
    below = cls.__mro__[: cls.__mro__.index(base)]
    methods = (vars(sub).get(name) for sub in below if sub not in recipes for name in ("__reduce__", "__reduce_ex__"))
    return any(type(method) is type(views) for method in methods)  # in Python, unlike the stubs that Cython adds
