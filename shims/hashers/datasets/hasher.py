"""The keys that datasets makes by itself use fingerprints for the user's code and for shimmed objects.

Two functions of ``datasets.fingerprint`` are wrapped:

- ``update_fingerprint`` gives the ``_fingerprint`` for the result of an operation such as ``shuffle`` or
  ``with_transform``, by hashing the input's ``_fingerprint`` and the operation's arguments. If the operation is given a
  function, we replace its arguments by their fingerprint. With ``SHIMS_STEPS=0``, ``map`` and ``filter`` are keyed so.
  A long list among the arguments, as in ``add_column``, is replaced too, since dill is slow on each item.
- ``dumps`` gives the bytes that ``Hasher`` hashes, which are dill's pickle. In that pickle we write a fingerprint in
  the place of each shimmed object and each callable of the user's, and sort the sets that datasets doesn't.
  Large arrays and tables get a fingerprint too, since their pickles copy the data several times.

``Hasher`` also names the folders of downloads and builders, so everything else must hash as it does without shims.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import io
import sys
from typing import TYPE_CHECKING, Any, Callable, Iterator

from ..._base import guard, ledger, replacements
from ..._base.errors import ShimsError
from ..._base.replacements import Original
from .._common import give_up, is_shimmed, is_users_callable, sets, try_fingerprint
from . import history, roots

if TYPE_CHECKING:
    from .library_types import Arguments

PicklerClass = Any  # datasets' subclass of dill's pickler, or our subclass of that

# The parameters that take the user's function: that of `map` and `filter`, and that of `with_transform`.
_FUNCTION_PARAMETERS = ("function", "transform")
# Smaller data keeps the hash that it has without shims.
_LARGE_BYTES = 1 << 20
_LONG_LIST = 1000  # items

_has_warned = contextvars.ContextVar("has_warned", default=False)


def install() -> None:
    home = sys.modules["datasets.fingerprint"]
    replacements.wrap(home, "update_fingerprint", _update_fingerprint, alone=_random_fingerprint)
    pickler_class = _fingerprinting_subclass(sys.modules[home.dumps.__module__].Pickler)
    dumps = replacements.guarded(home.dumps, functools.partial(_dumps, pickler_class), "datasets.fingerprint.Hasher")
    # Only this module's name for `dumps` is replaced, since other modules use the same function for real pickles.
    replacements.put(home, "dumps", dumps)
    # Older releases hash a table by its printed form, which leaves out all but the first and last rows.
    for cls in _in_memory_table_classes():
        if cls in home.Hasher.dispatch:
            hash_table = replacements.guarded(home.Hasher.dispatch[cls], _hash_table, "datasets.fingerprint.Hasher")
            ledger.set_item(home.Hasher.dispatch, "datasets.fingerprint.Hasher.dispatch", cls, hash_table)


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """Let datasets hash objects whose failure to be fingerprinted has been warned of, without a second warning."""
    token = _has_warned.set(True)
    try:
        yield
    finally:
        _has_warned.reset(token)


# update_fingerprint


def _update_fingerprint(original: Original, fingerprint: str, transform: object, transform_args: Arguments) -> str:
    """Wraps ``update_fingerprint``. The parameters have datasets' names, so that they can be given by keyword."""
    faults_before = guard.faults
    input_key = history.with_rows(fingerprint)
    updated = _hash_operation(original, input_key, transform, transform_args)
    if guard.faults != faults_before:  # some argument may be missing from the hash
        raise guard.Spoiled
    if history.is_opaque(input_key):
        updated = history.make_opaque(updated)
    history.remember_update(updated, fingerprint, transform, transform_args)
    return updated


def _random_fingerprint(original: Original, /, *args: object, **kwargs: object) -> str:
    """After a fault, give a ``_fingerprint`` that no cached file has, so that the operation computes."""
    replacements.by_itself(original, *args, **kwargs)  # so that datasets reports arguments that are wrong
    return history.random_fingerprint()


def _hash_operation(original: Callable[..., str], fingerprint: str, transform: object, arguments: Arguments) -> str:
    """Call datasets' ``update_fingerprint``, with one fingerprint in the place of arguments that hold a function."""
    from ..._fingerprint.graph_hash import hash_graph
    from ..._fingerprint.walk import Walk

    function_parameter = _parameter_with_function(arguments)
    if function_parameter is None:
        return original(fingerprint, transform, {name: _shortened(value) for name, value in arguments.items()})
    try:
        with Walk(roots.of_call(arguments, function_parameter)) as walk:
            digest = hash_graph(walk)
            roots.warn_of_stale_files(walk)
    except ShimsError as error:
        give_up(error, "datasets")
        with without_warnings():
            return original(fingerprint, transform, arguments)
    return original(fingerprint, transform, {"shims": digest.hex()})


def _shortened(argument: object) -> object:
    """What datasets is to hash for an argument: the fingerprint of a long list, or else the argument itself."""
    if isinstance(argument, (list, tuple)) and len(argument) >= _LONG_LIST:
        key = _key_of_data(argument)
        if key is not None:
            return {"shims": key}
    return argument


def _parameter_with_function(arguments: Arguments) -> str | None:
    for name in _FUNCTION_PARAMETERS:
        if callable(arguments.get(name)):
            return name
    return None


# Hasher


def _fingerprinting_subclass(base: PicklerClass) -> PicklerClass:
    """A subclass of datasets' pickler that writes the fingerprint of each shimmed object and user's callable."""
    sorts_plain_sets = base.dispatch[set].__module__.startswith("datasets.")  # older releases sort none
    numpy, pa = sys.modules["numpy"], sys.modules["pyarrow"]
    data_classes = (numpy.ndarray, pa.Array, pa.ChunkedArray, pa.RecordBatch, *_in_memory_table_classes())

    class FingerprintingPickler(base):
        __module__ = base.__module__  # dill tells its own picklers by this name
        has_warned = False  # an object that fails is pickled part by part, and those parts may fail for the same cause

        def save(self, obj: object, *args: object, **kwargs: object) -> None:
            if issubclass(type(obj), data_classes) and _is_large(obj):
                data_key = _key_of_data(obj)
                if data_key is not None:
                    self.save_key(obj, data_key)
                    return
            if is_shimmed(type(obj)) or (callable(obj) and is_users_callable(obj)):
                key = try_fingerprint(obj, "datasets", quiet=_has_warned.get() or self.has_warned)
                if key is not None:
                    self.save_key(obj, key)
                    return
                self.has_warned = True
            if issubclass(type(obj), (set, frozenset)) and id(obj) not in self.memo:
                reduced = sets.reduce_in_order(obj, is_sorted_by_cache=sorts_plain_sets and type(obj) is set)
                if reduced is not None:
                    self.save_reduce(*reduced, obj=obj)
                    return
            super().save(obj, *args, **kwargs)

        def save_key(self, obj: object, key: str) -> None:
            to_memoize = None if id(obj) in self.memo else obj
            self.save_reduce(str, (f"shims {key}",), obj=to_memoize)

    return FingerprintingPickler


def _in_memory_table_classes() -> tuple[type, type]:
    return sys.modules["pyarrow"].Table, sys.modules["datasets.table"].InMemoryTable


def _is_large(data: Any) -> bool:
    """Whether an array or a table is large, and its fingerprint has all the values that its pickle has."""
    numpy = sys.modules["numpy"]
    if isinstance(data, numpy.ndarray):
        # A subclass may pickle more than its attributes.
        return type(data) in (numpy.ndarray, numpy.memmap) and not data.dtype.hasobject and data.nbytes >= _LARGE_BYTES
    if isinstance(data, sys.modules["datasets.table"].InMemoryTable):
        data = data.table
    return bool(data.get_total_buffer_size() >= _LARGE_BYTES)  # a slice's pickle has its parent's buffers whole


def _key_of_data(data: Any) -> str | None:
    """The fingerprint of an array, table or list. None, with no warning, leaves the data to its own pickle."""
    from ..._fingerprint import fingerprint

    # A pickle shows this order, and so does `ravel("K")`. A fingerprint only does if it has the code that asks.
    is_by_columns = isinstance(data, sys.modules["numpy"].ndarray) and data.flags.fnc
    try:
        return fingerprint((data, is_by_columns))
    except ShimsError:
        return None


def _hash_table(original: Original, hasher_class: Any, table: object) -> object:
    """Replaces the entries of ``Hasher.dispatch`` for tables in memory."""
    key = _key_of_data(table)
    return hasher_class.hash_default(table if key is None else f"shims {key}")


def _dumps(pickler_class: PicklerClass, original: Original, obj: object) -> bytes:
    """Replaces ``dumps``. If pickling fails, the guard calls the original, which fails too and reports the error."""
    file = io.BytesIO()
    pickler_class(file, recurse=True).dump(obj)
    return file.getvalue()
