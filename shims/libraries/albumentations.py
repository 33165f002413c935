"""albumentations: each transform has random generators of its own, which the system seeds even if it never draws.

It also keeps the parameters of its last call. So no pipeline has one key twice. A generator still counts by its state
if the user seeded it, or once it has been drawn from: a second pass over the data must give a second sample.

Old releases draw from the global generators, which a step's record follows by itself.
"""

from __future__ import annotations

import random
import sys
from typing import Any, Iterator

import albumentations
import numpy as np

import shims
from shims import kit

_GENERATORS = ("py_random", "random_generator")
# These draw only to compare the number with their `p`.
_IN_ORDER = (albumentations.Compose, albumentations.ReplayCompose, albumentations.Sequential)


def _is_as_the_system_seeded_it(generator: Any) -> bool:
    if type(generator) is random.Random:
        return kit.twister_is_unseeded(generator.getstate()[1], None)
    if type(generator) is not np.random.Generator or type(generator.bit_generator) is not np.random.PCG64:
        return False
    sequence: Any = generator.bit_generator._seed_seq
    entropy = getattr(sequence, "entropy", None)
    is_from_system = type(entropy) is int and entropy.bit_length() > 64  # numpy takes 128 bits
    return is_from_system and bool(np.random.PCG64(sequence).state == generator.bit_generator.state)


def _steps(transform: Any) -> Iterator[Any]:
    """A transform or a pipeline, and all that is in it."""
    yield transform
    if isinstance(transform, albumentations.BaseCompose):
        for inner in transform.transforms:
            yield from _steps(inner)


def _sharing(pipeline: Any) -> list[int]:
    """A number for each generator of each step. Steps that share one draw other numbers than steps with equal ones."""
    numbers: dict[int, int] = {}
    generators = [getattr(step, name, None) for step in _steps(pipeline) for name in _GENERATORS]
    return [numbers.setdefault(id(generator), len(numbers)) for generator in generators]


def _handlers(transform: Any) -> dict[str, Any]:
    """The method for each target, such as "mask". They were listed from a set, and each leads back to the transform."""
    handlers = dict(sorted(transform._key2func.items()))
    for target, method in handlers.items():
        if getattr(method, "__self__", None) is transform:
            handlers[target] = method.__func__
    return handlers


@shims.identity(albumentations.BasicTransform, unless_getstate=True)
@shims.identity(albumentations.BaseCompose, unless_getstate=True)
def _identity(transform: Any) -> Any:
    fields = kit.attributes(transform)
    for name in _GENERATORS:
        if name not in fields:
            continue
        if type(transform) in _IN_ORDER and transform.p >= 1:
            fields[f"idle.{name}"] = fields.pop(name)
        elif fields.get("seed") is None and _is_as_the_system_seeded_it(fields[name]):
            fields[name] = "unseeded"
    if "params" in fields and "py_random" in vars(transform) and not transform.replay_mode:
        fields["last.params"] = fields.pop("params")
    if "_key2func" in fields:
        fields["_key2func"] = _handlers(transform)
    fields["<sharing>"] = _sharing(transform)
    fields["<computes with>"] = [sys.modules.get(name) for name in ("cv2", "albucore")]  # so their versions count
    return fields


shims.noise(albumentations.BaseCompose, "with p=1, its draws decide nothing", "idle.py_random", "idle.random_generator")
shims.noise(albumentations.BasicTransform, "of its last call", "last.params", unless=("get_applied_params",))
shims.noise(albumentations.Compose, "of its last call", "_images_was_list", "_masks_was_list", unless=())
shims.noise(albumentations.core.utils.DataProcessor, "of its last call", "is_sequence_input", unless=())
shims.noise(
    "albumentations.core.label_manager:LabelEncoder",
    "the numbers that stand for labels while a call runs",
    *("classes_", "inverse_classes_", "num_classes"),
    inside=albumentations.BaseCompose,
)


def sample() -> Any:
    return albumentations.Compose([albumentations.Resize(8, 8), albumentations.Normalize()])
