"""peft: an adapter's config remembers the folder of its base model, and a switch of adapters leaves a trace."""

from __future__ import annotations

from typing import Any

import shims

from .torch.modules import fields

_CONFIG = "peft.config:PeftConfigMixin"

shims.noise(_CONFIG, "where it was loaded from", "base_model_name_or_path", "revision", "peft_version")
shims.noise(_CONFIG, "written by save_pretrained", "auto_mapping")


@shims.identity("peft.tuners.tuners_utils:BaseTuner")
def _tuner(tuner: Any) -> dict[str, Any]:
    return {**fields(tuner), "active_adapter": list(tuner.active_adapters)}  # one name, or a list of them
