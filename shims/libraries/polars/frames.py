"""polars' frames and series: a pickle follows how the rows happen to be chunked, and drops a subclass's attributes."""

from __future__ import annotations

from typing import Any, Iterator

import polars as pl

import shims
from shims import kit

for _format in ("avro", "csv", "ipc", "ipc_stream", "json", "lines", "ndjson", "parquet"):
    shims.opens(f"polars:read_{_format}", "source")
    shims.opens(f"polars:scan_{_format}", "source")

# Any other option is None by default.
_DEFAULTS: dict[str, Any] = {"set_fmt_float": "mixed", "set_decimal_separator": ".", "set_thousands_separator": ""}
_DEFAULTS["set_trim_decimal_zeros"] = False
_ROWS = 1 << 16
_NATIVE = {"_chained_then", "_df", "_ldf", "_pyexpr", "_pyselector", "_s", "_then"}  # the handle that each class wraps


@shims.settings
def _options() -> dict[str, Any]:
    """What `pl.Config` has changed. It decides `str(frame)`, for one."""
    options = pl.Config.state().items() if hasattr(pl.Config, "state") else ()
    changed = {name: value for name, value in options if value is not None and value != _DEFAULTS.get(name)}
    return {f"polars.{name}": value for name, value in changed.items() if name != "POLARS_VERBOSE"}  # which only logs


def attributes(obj: Any) -> dict[str, Any]:
    """The user's own. A registered namespace stores itself on first use."""
    return kit.attributes(obj, {*_NATIVE, *getattr(obj, "_accessors", ())})


@shims.identity(pl.DataFrame)
def _frame(frame: Any) -> dict[str, Any]:
    return {**attributes(frame), "<shape>": frame.shape, "<columns>": frame.get_columns()}


@shims.identity(pl.Series)
def _series(series: Any) -> Any:
    if not hasattr(pl, "String"):  # before 0.20.3 it counts by its pickle, and so by its chunks too
        return NotImplemented
    data = series.to_list() if series.dtype == pl.Object else (piece for piece in _serialized(series))
    fields = {"<name>": series.name, "<dtype>": series.dtype, "flags": series.flags, "<nulls>": series.null_count()}
    return {**attributes(series), **fields, "<data>": data}


shims.noise(pl.Series, "whether polars happens to know that it is sorted", "flags", unless=("flags", "set_sorted"))


def _serialized(series: Any) -> Iterator[Any]:
    """A fixed number of rows at a time, in the oldest layout: newer strings point into buffers that frames share."""
    oldest = {"compat_level": pl.CompatLevel.oldest()} if hasattr(pl, "CompatLevel") else {}
    plain: Any = None
    if series.dtype == pl.Categorical:  # a category's code differs by process
        plain = pl.String
    elif series.dtype == pl.Boolean:  # a bitmap's last byte has bits of the series that it was cut from
        plain = pl.UInt8
    for start in range(0, len(series), _ROWS):
        rows = series.slice(start, _ROWS)
        if plain is not None:
            rows = rows.cast(plain)
        parts = [rows.is_null().cast(pl.UInt8), rows.drop_nulls()] if rows.null_count() else [rows]
        for part in parts:
            # Gathering makes one chunk, and leaves out a bitmap that has no null.
            whole = part.gather(pl.int_range(len(part), eager=True)).rechunk()
            yield whole.to_frame().write_ipc_stream(None, **oldest).getbuffer()


@shims.recipe(pl.DataFrame, unless_getstate=True)
@shims.recipe(pl.LazyFrame, unless_getstate=True)
@shims.recipe(pl.Series, unless_getstate=True)
def _reduce(obj: Any) -> Any:
    if not attributes(obj):
        return NotImplemented
    return _with_attributes, (type(obj), obj.__getstate__(), kit.carry(obj, attributes(obj)))


def _with_attributes(cls: Any, state: bytes, added: dict[str, Any]) -> Any:
    obj = cls.__new__(cls)
    obj.__setstate__(state)
    vars(obj).update(kit.carried(added))
    return obj
