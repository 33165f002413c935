"""The methods of `Dataset` that we take over. What they need is imported when one is first called."""

from __future__ import annotations

import inspect
import numbers
import os
from typing import Any, Callable

from ..._base import forks
from ..._base.replacements import Original, by_itself, wrap
from ..._declare import patching
from . import history, shards

_CONFIG_ID = "datasets.packaged_modules.generator.generator:GeneratorConfig.create_config_id"


def install(cls: Any) -> None:
    wrap(cls, "map", _transform, alone=_transform_alone)
    wrap(cls, "filter", _transform, alone=_transform_alone)
    wrap(cls, "from_generator", _generate, alone=_generate_alone)
    wrap(cls, "cleanup_cache_files", _clean_up)
    patching.with_function(__name__, _CONFIG_ID, lambda config, name: wrap(config, name, _name_folder))


def _bind(original: Callable[..., Any], args: Any, kwargs: Any) -> dict[str, Any] | None:
    """The arguments that aren't at their defaults, by name. None if they don't fit, which datasets will report."""
    signature = inspect.signature(original)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError:
        return None
    more = given.pop("kwargs", {})
    given = {name: _plain(value) for name, value in given.items()}
    return {
        **{name: value for name, value in given.items() if not _is(value, signature.parameters[name].default)},
        **more,
    }


def _plain(value: Any) -> Any:
    """A numpy integer as an int."""
    return int(value) if isinstance(value, numbers.Integral) and not isinstance(value, int) else value


def _is(value: Any, default: Any) -> bool:
    return value is default or (type(value) in (int, bool, str) and default == value)


def _transform(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    with forks.must_wait:
        from . import named, transforms

    arguments = _bind(original.function, args, kwargs)
    # The second is a filter of ours, which calls map.
    if arguments is None or shards.is_inner.get() == id(arguments["self"]) or not len(arguments["self"]):
        return original(*args, **kwargs)
    dataset = arguments.pop("self")
    if arguments.keys().isdisjoint(transforms.NAMES):
        return transforms.Transform(original, dataset, arguments).run()
    if "function" not in arguments:  # datasets' own `flatten_indices`
        return original(*args, **kwargs)
    return named.NamedTransform(original, dataset, arguments).run()


def _transform_alone(original: Original, dataset: Any, /, *args: Any, **kwargs: Any) -> Any:
    """After a fault of ours: under a name that is new, so that neither this step nor a later one finds old rows."""
    name = kwargs.get("new_fingerprint") or os.urandom(8).hex()
    token = shards.is_inner.set(id(dataset) if original.function.__name__ == "filter" else None)
    try:
        result = by_itself(original, dataset, *args, **{**kwargs, "new_fingerprint": name})
    finally:
        shards.is_inner.reset(token)
    if result is not dataset:
        result._fingerprint = name
    if kwargs.get("new_fingerprint"):
        history.note_rows(name, os.urandom(8).hex())
    return result


def _generate(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    with forks.must_wait:
        from . import generator

    arguments = _bind(original.function, args, kwargs)
    if arguments is None or not generator.is_ours(arguments):
        return original(*args, **kwargs)
    if arguments.get("fingerprint") or arguments.get("config_id"):
        return generator.NamedGeneration(original, arguments).run()
    return generator.Generation(original, arguments).run()


def _generate_alone(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    """After a fault of ours. ``original.progress`` names the folder that has the rows, if it has come that far."""
    is_named = kwargs.get("fingerprint") or kwargs.get("config_id")
    token = shards.folder_name.set(None if is_named else original.progress or os.urandom(8).hex())
    try:
        result = original(*args, **kwargs)
    finally:
        shards.folder_name.reset(token)
    if hasattr(result, "_fingerprint"):  # a streamed one has none
        history.note_rows(result._fingerprint, os.urandom(8).hex())
    return result


def _name_folder(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    name = shards.folder_name.get()
    return f"default-{name}" if name else original(*args, **kwargs)


def _clean_up(original: Original, dataset: Any) -> Any:
    from ..._inputs import record

    count = original(dataset)
    for file in dataset.cache_files[:1]:
        record.clean(os.path.dirname(os.path.abspath(file["filename"])))
    return count
