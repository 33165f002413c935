"""The wrappers around ``Dataset.map``, ``filter``, ``from_generator`` and ``cleanup_cache_files``.

The first three choose the class of step for a call and run the step, or leave the call to datasets. Each has an
``_alone`` function, which the guard calls after a fault in shims, and which makes sure that datasets computes.

The classes of steps need all of `_inputs`, and so are only imported at the first call.
"""

from __future__ import annotations

import functools
import inspect
import numbers
import os
from typing import TYPE_CHECKING, Any, Callable

from ..._base import forks
from ..._base.errors import warn_once
from ..._base.replacements import Original, by_itself, wrap
from ..._declare import patching
from . import context, history

if TYPE_CHECKING:
    from .library_types import Arguments, Dataset, DatasetClass

_signature_of = functools.lru_cache(maxsize=8)(inspect.signature)
_CREATE_CONFIG_ID = "datasets.packaged_modules.generator.generator:GeneratorConfig.create_config_id"


def install(cls: DatasetClass) -> None:
    wrap(cls, "map", _transform, alone=_transform_alone)
    wrap(cls, "filter", _transform, alone=_transform_alone)
    wrap(cls, "from_generator", _generate, alone=_generate_alone)
    wrap(cls, "cleanup_cache_files", _clean_up)
    patching.with_function(__name__, _CREATE_CONFIG_ID, lambda config, name: wrap(config, name, _name_builder_folder))


def _transform(original: Original, /, *args: object, **kwargs: object) -> Dataset:
    """Wraps ``Dataset.map`` and ``Dataset.filter``."""
    with forks.must_wait:
        from . import named, resumable, rowwise, transforms

    arguments = _given_arguments(original.function, args, kwargs)
    if arguments is None:
        return original(*args, **kwargs)
    dataset = arguments.pop("self")
    is_map_inside_filter = context.filtered_dataset_id.get() == id(dataset)
    if is_map_inside_filter or len(dataset) == 0:
        return original(*args, **kwargs)
    if arguments.keys().isdisjoint(transforms.NAMING_OPTIONS):
        function = rowwise.function_of(arguments)
        if function is not None:
            return rowwise.RowwiseTransform(original, dataset, {**arguments, "function": function}).run()
        return resumable.ResumableTransform(original, dataset, arguments).run()
    if "function" not in arguments:  # datasets' own `flatten_indices` calls `map` with a name and no function
        return original(*args, **kwargs)
    if rowwise.function_of(arguments) is not None:
        warn_once("a step with its own cache_file_name or new_fingerprint is not rowwise. Drop that argument.")
    return named.NamedTransform(original, dataset, arguments).run()


def _transform_alone(original: Original, dataset: Dataset, /, *args: object, **kwargs: Any) -> Dataset:
    """After a fault, run ``map`` or ``filter`` under a random name, so that neither it nor a later step finds old rows.

    A name that the user has given is kept. Later steps are then made to miss by a random digest of the rows.
    """
    users_name = kwargs.get("new_fingerprint")
    name = users_name or history.random_fingerprint()
    is_filter = original.function.__name__ == "filter"
    token = context.filtered_dataset_id.set(id(dataset) if is_filter else None)
    try:
        result = by_itself(original, dataset, *args, **{**kwargs, "new_fingerprint": name})
    finally:
        context.filtered_dataset_id.reset(token)
    if result is not dataset:
        result._fingerprint = name
    if users_name:
        history.remember_rows(name, history.random_fingerprint())
    return result


def _generate(original: Original, /, *args: object, **kwargs: object) -> Dataset:
    """Wraps ``Dataset.from_generator``."""
    with forks.must_wait:
        from . import generator

    arguments = _given_arguments(original.function, args, kwargs)
    if arguments is None or not generator.can_be_step(arguments):
        return original(*args, **kwargs)
    if arguments.get("fingerprint") or arguments.get("config_id"):
        return generator.NamedGeneration(original, arguments).run()
    return generator.Generation(original, arguments).run()


def _generate_alone(original: Original, /, *args: object, **kwargs: object) -> Dataset:
    """After a fault, run ``from_generator`` in a folder that can't have old rows, and make later steps miss.

    If the step had begun to compute, ``original.progress`` names its folder. Rows that are finished there are loaded,
    so that the generator doesn't run twice.
    """
    if kwargs.get("fingerprint") or kwargs.get("config_id"):
        folder_name = None  # the user has named the folder
    else:
        folder_name = original.progress or history.random_fingerprint()
    token = context.builder_folder_name.set(folder_name)
    try:
        result = original(*args, **kwargs)
    finally:
        context.builder_folder_name.reset(token)
    if hasattr(result, "_fingerprint"):  # a streamed dataset has none
        history.remember_rows(result._fingerprint, history.random_fingerprint())
    return result


def _name_builder_folder(original: Original, /, *args: object, **kwargs: object) -> object:
    """Wraps ``GeneratorConfig.create_config_id``, which names the builder's folder after a hash of the generator."""
    name = context.builder_folder_name.get()
    if name:
        return f"default-{name}"
    return original(*args, **kwargs)


def _clean_up(original: Original, dataset: Dataset) -> object:
    """Wraps ``Dataset.cleanup_cache_files``, to remove the pieces, and the records and marks of what it removes."""
    from ..._inputs import record
    from ..._usage import marks
    from .pieces import store

    removed_count = original(dataset)
    cache_files = dataset.cache_files
    if cache_files:
        folder = os.path.dirname(os.path.abspath(cache_files[0]["filename"]))
        record.clean(folder)
        store.remove_all(folder)
        remaining = {shard.result for _, shard in record.read(folder, "")}
        marks.remove(folder, lambda name: name not in remaining)
    return removed_count


def _given_arguments(function: Callable[..., Any], args: tuple[object, ...], kwargs: Arguments) -> Arguments | None:
    """A call's arguments by name, without those at their defaults. None if they don't fit, which datasets will report.

    Calls that mean the same thus get one key, as ``map(f)`` and ``map(function=f, batched=False)`` do.
    """
    signature = _signature_of(function)
    try:
        bound = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return None
    extra_keywords = bound.pop("kwargs", {})
    given = {}
    for name, value in bound.items():
        if isinstance(value, numbers.Integral) and not isinstance(value, int):  # a numpy integer
            value = int(value)
        if not _is_default(value, signature.parameters[name].default):
            given[name] = value
    given.update(extra_keywords)
    return given


def _is_default(value: object, default: object) -> bool:
    """Only plain values are compared with ``==``, which for any other object could do anything."""
    return value is default or (type(value) in (int, bool, str) and default == value)
