"""A model's constructor enters its class in a global registry of the outputs that it can return.

A copy in a new process skips the constructor, and so returns no hidden states or attentions. Here `__setstate__` makes
that entry too.
"""

from __future__ import annotations

import sys
from typing import Any

import shims
from shims import kit

_HOME = "transformers.modeling_utils"


def install() -> None:
    kit.when_imported(_HOME, _enter_copies)


def _enter_copies() -> None:
    home = sys.modules[_HOME]
    registry = vars(home).get("_CAN_RECORD_REGISTRY")
    if registry is None:  # a version without it
        return

    def enter(_: None, model: Any, /, *args: Any, **kwargs: Any) -> None:
        # Depending on the version, it is a dict by the class's name, or a mapping by model.
        entry = str(type(model)) if type(registry) is dict else model
        registry[entry] = model._can_record_outputs

    if "__setstate__" not in vars(home.PreTrainedModel):
        kit.after(home.PreTrainedModel, "__setstate__", enter)


@shims.recipe(f"{_HOME}:PreTrainedModel")
def _reduce(model: Any) -> Any:
    """A model with hooks for those outputs needs shims to load anyway, so have the loader activate this shim first."""
    if not vars(model).get("_output_capturing_hooks_installed") or "parametrizations" in model._modules:
        return NotImplemented
    from ..torch.hooks import for_pickle

    return kit.blank, (type(model),), for_pickle(model.__getstate__())
