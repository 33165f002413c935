"""pydantic-settings: a settings class reads the environment when it is called, by names that no code spells."""

from __future__ import annotations

import os
import sys
from typing import Any, Iterator

from pydantic_settings import BaseSettings

from shims import kit


@kit.class_fields
def _environment(cls: type) -> dict[str, Any]:
    """The variables that may fill its fields: in any letter case, with or without the prefix, and nested."""
    if not issubclass(cls, BaseSettings):
        return {}
    settings: Any = cls
    prefix, delimiter = (settings.model_config.get(name) or "" for name in ("env_prefix", "env_nested_delimiter"))
    names = {prefix + name for name in settings.model_fields}
    names.update(start + alias for alias in _aliases(settings) for start in ("", prefix))
    wanted = {name.lower() for name in names}
    nested = tuple(name + delimiter.lower() for name in wanted if delimiter)
    found: dict[str, Any] = {
        f"<environment>.{name}": value
        for name, value in sorted(os.environ.items())
        if name.lower() in wanted or name.lower().startswith(nested)
    }
    if settings.model_config.get("cli_parse_args") is True:
        found["<command line>"] = sys.argv[1:]
    return found


def _aliases(settings: Any) -> Iterator[str]:
    for field in settings.model_fields.values():
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
            yield from filter(None, getattr(alias, "path", [alias])[:1])
