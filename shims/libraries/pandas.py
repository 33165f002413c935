"""pandas: a frame's pickle follows how its columns happen to be grouped into blocks."""

from __future__ import annotations

import functools
import operator
from types import ModuleType
from typing import Any

import pandas as pd

import shims
from shims import kit

# The attributes that pandas sets on a frame or series, beside those in `_internal_names_set`.
_INTERNAL = ("_attrs", "_name", "_index", "_item_cache", "_cacher", "_is_copy")

kit.reads_callers_variables("query", "eval")  # as in frame.query("a > @LIMIT")


@shims.identity(ModuleType)
def _package(module: ModuleType) -> Any:
    """The options that `pd.set_option` has changed count for code that uses `pd`. They decide `str(frame)`, for one."""
    if module is not pd:
        return NotImplemented
    config, changed = pd._config.config, {}
    for name, option in config._registered_options.items():
        value = functools.reduce(operator.getitem, name.split("."), config._global_config)  # `get_option` may warn
        if value != option.defval:
            changed[name] = value
    return {**changed, "<package>": pd.DataFrame} if changed else NotImplemented  # the class brings the version


@shims.identity(pd.DataFrame)
def _frame(frame: Any) -> dict[str, Any]:
    columns = [frame.iloc[:, index].array for index in range(frame.shape[1])]
    return {**_extras(frame), "index": frame.index, "columns": frame.columns, "data": columns}


@shims.identity(pd.Series)
def _series(series: Any) -> dict[str, Any]:
    return {**_extras(series), "index": series.index, "name": series.name, "data": series.array}


shims.noise(pd.api.extensions.ExtensionArray, "filled by use", "_cache", "_readonly", unless=(), mark=True)
shims.noise(pd.api.extensions.ExtensionDtype, "filled by use", "_cache", unless=(), mark=True)
for _class in (
    "pandas.core.base:SelectionMixin",  # groups, windows and resamplers
    "pandas.core.groupby.ops:BaseGrouper",
    "pandas.core.groupby.grouper:Grouping",
    "pandas.tseries.holiday:AbstractHolidayCalendar",
):
    shims.noise(_class, "filled by use", "_cache", unless=(), mark=True)


@shims.identity(pd.api.extensions.ExtensionArray)
def _array(array: Any) -> Any:
    if not hasattr(array, "_ndarray"):
        return NotImplemented
    # Whether these three are in its __dict__ depends on how it was made.
    read = {name: getattr(array, name, None) for name in ("_ndarray", "_dtype", "_freq")}
    return {**getattr(array, "__dict__", {}), **read}


def _extras(data: Any) -> dict[str, Any]:
    """What its pickle keeps beside the blocks, and the attributes that the user set on it."""
    state = {name: value for name, value in data.__getstate__().items() if name not in ("_mgr", "_data")}
    of_pandas = {*type(data)._accessors, *type(data)._internal_names_set, *_INTERNAL}
    return {**state, **kit.attributes(data, of_pandas)}
