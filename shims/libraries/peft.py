"""peft: an adapter's config remembers the folder of its base model."""

import shims

_CONFIG = "peft.config:PeftConfigMixin"

shims.noise(_CONFIG, "where it was loaded from", "base_model_name_or_path", "revision", "peft_version")
shims.noise(_CONFIG, "written by save_pretrained", "auto_mapping")
