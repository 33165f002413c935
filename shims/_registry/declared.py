"""The store of all that shims, and the program itself, have declared about types.

Functions such as `shims.recipe` and `shims.noise` add to the dicts and lists below, and the fingerprint, the loader and
the hashers read them. So the core knows what to do with a library's types without importing its shim.

A declaration belongs to the shim in whose module it was written. That is told by its function's ``__module__``, and is
how `withdraw` finds the declarations of a shim that doesn't fit its library.
"""

from __future__ import annotations

from .._base.catalog import entry_of
from .._base.definitions import is_python_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    # An identity, a recipe or the like: a shim's function that takes a library's object, and describes it.
    View = Callable[[Any], Any]


class Noise:
    """One call of `shims.noise`: fields that are left out of fingerprints, because they change no result."""

    def __init__(self, why: str, fields: tuple[str, ...], unless: tuple[str, ...] | None, module: str) -> None:
        # If not None, the fields are only noise in an object that is reached through an instance of this one class.
        # The list is empty until that class is imported.
        self.inside: list[type] | None = None
        self.is_mark = False  # whether the library sets the fields from outside the code of their class
        self.why = why  # the reason, as explanations show it
        self.fields = fields  # names, or patterns with `*`
        # A field counts after all if the user's code uses one of these names. None stands for the field's own name.
        self.unless = unless
        self.module = module  # where it was declared


class UnorderedFields:
    """One call of `shims.unordered`: fields whose items count in any order."""

    def __init__(self, fields: tuple[str, ...], module: str) -> None:
        self.fields = fields
        self.module = module  # where it was declared


class SameAs:
    """An identity returns this to say that its object behaves like ``obj``, and so has the same fingerprint."""

    def __init__(self, obj: object) -> None:
        self.obj = obj


class Direct:
    """A recipe returns this to hand ``reduced`` to pickle as it is, so that the pickle loads without shims."""

    def __init__(self, *reduced: object) -> None:
        self.reduced = reduced


class GeneratorKind:
    """How to read and set the state of one type of random generator. The state is plain data."""

    def __init__(
        self, get: View, put: Callable[[Any, Any], object], is_unseeded: Callable[[Any], bool] = lambda generator: False
    ) -> None:
        self.get = get  # takes a generator, and returns its state
        self.put = put  # takes a generator and a state
        self.is_unseeded = is_unseeded  # whether a generator's state surely goes back to the system's entropy


# A number that `changed` raises. Code that caches what it found here compares this, to know when to look again.
edition = 0

# How objects are pickled and fingerprinted. Each comment starts with the function that declares the item.

# `shims.recipe`: a function that says how to rebuild an object.
recipes: dict[type, View] = {}
# `shims.identity`: functions that say what counts in an object's fingerprint, the latest first.
identities: dict[type, list[View]] = {}
# `shims.noise`: the fields that don't count.
noises: dict[type, list[Noise]] = {}
# `shims.unordered`: the fields whose items count in any order.
unordered: dict[type, list[UnorderedFields]] = {}
# `shims.recorded`: the declaration that it returned. Its type is defined in a higher layer.
recorded: dict[type, Any] = {}
# `shims.stand_in`: a native class, and the stand-in that takes over its name.
replaced: dict[type, type] = {}
# `kit.reader`: a function that returns one option of a config by its name, so that unread options can be left out.
readers: dict[type, Callable[[Any, Any], Any]] = {}
# `kit.column`: a function that gives the identities of many objects of one type at once.
columns: dict[type, View] = {}
# `kit.class_fields`: functions that each return, by name, what else counts for a class of the user's.
class_fields: list[Callable[[type], dict[str, Any]]] = []
# `kit.reads_callers_variables`: the names of methods that look up their caller's variables by a text, as pandas does in
# `frame.query("a > @LIMIT")`.
frame_readers: set[str] = set()

# What a step may depend on besides its arguments.

# `kit.generator`, for a class of random generators.
generator_kinds: dict[type, GeneratorKind] = {}
# `kit.generator`, with a name: a global generator that a library draws from unasked, and its kind.
global_generators: dict[str, tuple[object, GeneratorKind]] = {}
# `shims.settings`: functions that each return those of a library's process-wide settings that aren't the defaults.
settings: list[Callable[[], dict[str, Any]]] = []
# While a step is watched, the wrappers that `shims.opens` makes call each of these. They pass the path that a native
# function is about to open, and whether it will write the file.
open_listeners: list[Callable[[Any, bool], None]] = []

# `kit.tracked`: a shim's module, and a dict, set or list in which the shim keeps what it has seen objects do.
tracked: list[tuple[str, Any]] = []


def changed() -> None:
    """Tell the code that caches look-ups in this module that a declaration was added or removed."""
    global edition
    edition += 1


def views(cls: type) -> list[tuple[View, bool]]:
    """Return the identities and recipes that apply to a type, in the order to try them, as (function, is_recipe).

    Those of the nearest class come first. Within one class, the identities come before the recipe.
    """
    functions = []
    for base in cls.__mro__:
        for identity in identities.get(base, ()):
            functions.append((identity, False))
        if base in recipes:
            functions.append((recipes[base], True))
    return functions


def generator_kind(cls: type) -> GeneratorKind | None:
    """Return how to handle a random generator of exactly this class, or None if the class is no declared generator."""
    for generator_class, kind in generator_kinds.items():  # not `get`: a metaclass may change hashing and `==`
        if generator_class is cls:
            return kind
    return None


def has_own_reduce(cls: type, base: type) -> bool:
    """Whether ``cls``, or a class between it and ``base``, says by itself how it is pickled.

    Only methods written in Python count, unlike the stubs that Cython adds. Nor does a class with a recipe count.
    """
    for subclass in cls.__mro__[: cls.__mro__.index(base)]:
        if subclass in recipes:
            continue
        members = vars(subclass)
        if is_python_function(members.get("__reduce__")) or is_python_function(members.get("__reduce_ex__")):
            return True
    return False


def withdraw(shim: str) -> None:
    """Drop the declarations of a shim that doesn't fit, so that its types count as those of any other library do.

    ``shim`` is the name of its module. What it put in `recorded`, `frame_readers` and the two dicts of generators
    stays, as that leaves nothing out of a key.
    """
    for functions in identities.values():
        _remove_from_list(functions, shim)
    for rules in noises.values():
        _remove_from_list(rules, shim)
    for fields in unordered.values():
        _remove_from_list(fields, shim)
    _remove_from_list(class_fields, shim)
    _remove_from_list(settings, shim)
    _remove_from_dict(recipes, shim)
    _remove_from_dict(readers, shim)
    _remove_from_dict(columns, shim)
    _remove_from_dict(replaced, shim)
    clear_tracked(shim)
    changed()


def _remove_from_list(declarations: list[Any], shim: str) -> None:
    declarations[:] = [declaration for declaration in declarations if not _belongs_to(declaration, shim)]


def _remove_from_dict(by_type: dict[type, Any], shim: str) -> None:
    withdrawn = [cls for cls, declaration in by_type.items() if _belongs_to(declaration, shim)]
    for cls in withdrawn:
        del by_type[cls]


def _belongs_to(declaration: object, shim: str) -> bool:
    """Whether a function, a stand-in or a list of fields was declared in a shim's module or its submodules."""
    module = declaration.module if isinstance(declaration, (Noise, UnorderedFields)) else declaration.__module__
    entry = entry_of(module)
    return entry is not None and entry.module == shim


def clear_tracked(shim: str | None = None) -> None:
    """Empty the `tracked` containers of one shim, or with None of all shims.

    This is for when a shim's wrappers may have missed a call, so that what they kept can't be trusted. The shim then
    treats its objects as it treats those from before its activation.
    """
    for owner, container in tracked:
        if shim is None or owner == shim:
            container.clear()
