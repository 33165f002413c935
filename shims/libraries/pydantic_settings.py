"""pydantic-settings: a settings class reads variables and files when it is called, by names that no code spells."""

from __future__ import annotations

import os
import re
import sys
from typing import Any, Iterator

from dotenv import dotenv_values
from pydantic_settings import BaseSettings

import shims
from shims import kit

_FILES = ("secrets_dir", "json_file", "toml_file", "yaml_file")  # the options that name files, besides `env_file`

shims.noise(
    type,
    "only read if a call gives another prefix or delimiter",
    "<under any prefix>",
    unless=("_env_prefix", "_env_nested_delimiter"),
)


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
    takes_any = settings.model_config.get("extra") == "allow"  # which holds for files, but not for the environment
    any_field = "|".join(map(re.escape, [*settings.model_fields, *_aliases(settings)]))

    found: dict[str, Any] = {}
    under_any_prefix = {}
    for source, variables in _sources(settings):
        for name, value in sorted(variables.items()):
            is_taken = takes_any and variables is not os.environ
            if is_taken or name.lower() in wanted or name.lower().startswith(nested):
                found[f"{source}.{name}"] = value
            elif re.search(f"(?i)({any_field})(?![a-z0-9])", name):
                under_any_prefix[f"{source}.{name}"] = value
    found["<under any prefix>"] = under_any_prefix
    for option in _FILES:
        for index, path in enumerate(_paths(settings, option)):
            found[f"<{option} {index}>"] = shims.File(path)
    if settings.model_config.get("cli_parse_args") is True:
        found["<command line>"] = sys.argv[1:]
    return found


def _sources(settings: Any) -> Iterator[tuple[str, Any]]:
    """The environment, and then the variables of each of the class's ``.env`` files."""
    yield "<environment>", os.environ
    encoding = settings.model_config.get("env_file_encoding") or "utf8"
    for index, path in enumerate(_paths(settings, "env_file")):
        yield f"<env_file {index}>", dotenv_values(path, encoding=encoding)


def _paths(settings: Any, option: str) -> list[str]:
    """The files and folders that an option names, if they exist. A pipe is left out, as it can be read only once."""
    given = settings.model_config.get(option) or []
    paths = given if isinstance(given, (list, tuple)) else [given]
    expanded = [os.path.expanduser(path) for path in paths if isinstance(path, (str, os.PathLike))]
    return [path for path in expanded if os.path.isfile(path) or os.path.isdir(path)]


def _aliases(settings: Any) -> Iterator[str]:
    for field in settings.model_fields.values():
        for alias in getattr(field.validation_alias, "choices", [field.validation_alias]):
            yield from filter(None, getattr(alias, "path", [alias])[:1])
