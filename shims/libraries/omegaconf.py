"""OmegaConf: a config holds `${oc.env:NAME}` as text, and only looks it up when the value is read."""

from __future__ import annotations

from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf

import shims
from shims import kit


@shims.identity(DictConfig)
def _mapping(config: Any) -> dict[str, Any]:
    if config._is_none() or config._is_missing():
        return {"<text>": config._value()}
    entries = {key if type(key) is str else repr([key]): _value(config, key) for key in config}
    return {
        **entries,
        "<keys>": list(config),
        "<type>": OmegaConf.get_type(config),
        "<struct>": OmegaConf.is_struct(config),
        **_restrictions(config),
        "<parent>": config._get_parent(),
    }


@shims.identity(ListConfig)
def _sequence(config: Any) -> dict[str, Any]:
    if config._is_none() or config._is_missing():
        return {"<text>": config._value()}
    items = [_value(config, index) for index in range(len(config))]
    return {"<items>": items, **_restrictions(config), "<parent>": config._get_parent()}


for _cls in (DictConfig, ListConfig):  # `OmegaConf.select(config, "..name")` reaches out of a nested config
    shims.noise(_cls, "the config around it", "<parent>", unless=("select", "_parent", "_get_parent", "_get_root"))


def _restrictions(config: Any) -> dict[str, Any]:
    """What happens to a value that is assigned or merged in: it may be refused, or converted."""
    found: dict[str, Any] = {}
    if OmegaConf.is_readonly(config):
        found["<read-only>"] = True
    if config._metadata.element_type not in (Any, None):
        found["<element type>"] = config._metadata.element_type
    return found


def _value(config: Any, key: Any) -> Any:
    """What reading it gives now. An interpolation's own text can be read too."""
    is_interpolation = OmegaConf.is_interpolation(config, key)
    try:
        value = config[key]
    except Exception as error:  # as it would in the function
        value = type(error)
    return (config._get_node(key)._value(), value) if is_interpolation else value


@kit.reader(DictConfig)
def _read(config: Any, key: Any) -> Any:
    try:
        return config[key]
    except Exception as error:
        return repr((type(error), OmegaConf.is_struct(config)))
