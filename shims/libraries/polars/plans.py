"""polars' lazy frames and expressions pickle as bytes, with the names of their files and their functions inside.

So a key would outlive an edit to either. Here the plan is read back, and each of those counts for what it is.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import polars as pl

import shims

from . import msgpack
from .frames import attributes

_HEADER = re.compile(rb"DSL_VERSION.{4}(?:[0-9a-f]{64})?|", re.DOTALL)
_PICKLE = re.compile(rb"(?=\x80[\4\5]\x95.{4}\0{4})", re.DOTALL)  # its start: the protocol, and the first frame's size
# The user's data is under these, and is never unpickled, whatever it looks like.
_DATA = {"Buffers", "DataFrameScan", "Literal", "dataframes"}
_CALLABLES = {"Left", "Map", "MapFieldNames", "Python", "apply", "callback", "dataset_object", "function", "scan_fn"}
_FILE_FORMATS = {"Csv", "Ipc", "Lines", "NDJson", "Parquet"}  # another kind of scan may give the paths themselves
_CREDENTIALS = {"AccessKey", "AccessKeyId", "BearerToken", "ClientSecret", "SasKey", "SecretAccessKey", "Token"}
_CREDENTIALS |= {"ServiceAccountKey"}

shims.refuse(
    "polars.lazyframe.group_by:LazyGroupBy",
    "polars doesn't tell what it groups. Keep the LazyFrame, and call group_by() where it is used.",
)
shims.refuse(pl.SQLContext, "polars can't copy it. Keep the frames, and make the context where it is used.")


@shims.identity(pl.Expr)
def _expression(expression: Any) -> dict[str, Any]:
    return {**attributes(expression), **_Plan(expression.meta).fields}


@shims.identity(pl.LazyFrame)
def _lazy_frame(frame: Any) -> dict[str, Any]:
    plan = _Plan(frame)
    fields = {**attributes(frame), **plan.fields}
    if plan.has_files:
        # It keeps the list of files and the columns that it found on first use, where a new one would look again.
        kept = _resolved(frame)
        current = _resolved(pl.LazyFrame.deserialize(io.BytesIO(plan.serialized)))
        if "<bytes>" in fields:  # an older version writes its plan in another way from first use on
            fields.update(_Plan(frame).fields)
        fields["<outdated>"] = None if kept == current else kept
    return fields


def _resolved(frame: Any) -> Any:
    try:
        return re.sub(r"\[id: .*?]", "", frame.explain(optimized=False)), frame.collect_schema()
    except (OSError, pl.exceptions.PolarsError):  # its files are yet to be written, or its query is wrong
        return None


class _Plan:
    def __init__(self, owner: Any) -> None:
        if not hasattr(pl.LazyFrame, "collect_schema"):
            raise shims.ShimsError(
                "polars before 1.0 hides the files and functions in it. Upgrade polars, or make it where it is used."
            )
        self.has_files = False
        self._caches: dict[Any, int] = {}
        self.fields: dict[str, Any] = {}
        try:
            self.serialized = owner.serialize()
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[-1]
            raise shims.ShimsError(f"polars can't write its plan ({cause}). Scan a path, or collect() it.") from None
        try:
            tree = msgpack.loads(self.serialized, _HEADER.match(self.serialized).end())  # type: ignore[union-attr]
        except Exception:  # an older version's format, which then counts as it is
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = json.loads(owner.serialize(format="json"))
            self.fields["<bytes>"] = self.serialized
        self.fields["<plan>"] = self._described(tree, None)

    def _described(self, node: Any, name: Any) -> Any:
        if name in _CALLABLES and (function := _unpickled(node)):
            return function
        if name in _DATA or not isinstance(node, (dict, list)):
            return node
        if isinstance(node, list):
            return [self._described(item, name) for item in node]
        if list(node) == ["IR"] and isinstance(node["IR"], dict) and "dsl" in node["IR"]:  # which use wraps it in
            return self._described(node["IR"]["dsl"], name)
        found = {key: self._described(value, key) for key, value in node.items()}
        if name == "Cache" and "id" in found:  # a random one, which only tells the caches of a plan apart
            found["id"] = self._caches.setdefault(repr(found["id"]), len(self._caches))
        if name == "Scan" and isinstance(found.get("sources"), dict) and "Paths" in found["sources"]:
            found["sources"] = [self._source(path, found) for path in found["sources"]["Paths"]]
        if name == "cloud_options":
            found["credential_provider"] = None
            for service, pairs in (found.get("config") or {}).items():
                if isinstance(pairs, list):
                    found["config"][service] = sorted(pair for pair in pairs if pair[0] not in _CREDENTIALS)
        return found

    def _source(self, path: Any, scan: dict[str, Any]) -> Any:
        while isinstance(path, dict):
            (path,) = path.values()
        local = os.path.expanduser(path[len("file://") :] if path.startswith("file://") else path)
        if re.match(r"\w\w+://", local):
            return path
        self.has_files = True
        options = scan.get("unified_scan_args", {})
        start = re.search(r"[*?[]", local) if options.get("glob", True) else None
        if start:
            folder = os.path.dirname(local[: start.start()])
            pattern = re.sub(r"\*\*$", "**/*", local[len(folder) :].lstrip("/\\"))
            matches = sorted(Path(folder).glob(pattern))
            content: Any = [(match.relative_to(folder).as_posix(), _file(match)) for match in matches]
        else:
            content = _file(local)
        shows_paths = options.get("include_file_paths", True) or _FILE_FORMATS.isdisjoint(scan["scan_type"])
        if shows_paths or content is None or options.get("hidden_file_prefix"):
            return path, content
        return [part for part in re.split(r"[/\\]", local) if "=" in part], content  # these may become columns


def _file(path: Any) -> shims.File | None:
    return shims.File(path, live=True) if os.path.exists(path) else None


def _unpickled(node: Any) -> Any:
    """What polars wrote before a Python object, and that object; None if this is not one."""
    if isinstance(node, (bytes, bytearray, list)):
        with contextlib.suppress(TypeError, ValueError):  # a list of other things
            node = bytes(node)
    start = _PICKLE.search(node) if isinstance(node, bytes) else None
    return start and (_without_cache(node[: start.start()]), pickle.loads(node[start.end() :]))


def _without_cache(options: bytes) -> Any:
    """Second among a function's options is the name and type of its result, which first use fills in."""
    with contextlib.suppress(Exception):  # they are in another version's layout
        declared, found, *rest = msgpack.loads(options.partition(b"PLPYFN")[2][:-3])  # then Python's version
        if found is None or found.keys() == {"name", "dtype"}:
            return declared, rest
    return options
