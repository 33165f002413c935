"""One call of a function that `Memory` caches. Its record lies in the folder of its result."""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import PurePath
from types import MethodType
from typing import Any, Iterator

import joblib
from joblib._store_backends import FileSystemStoreBackend
from joblib.func_inspect import filter_args
from xxhash import xxh3_128_hexdigest

from ..._base.errors import ShimsError, warn_once
from ..._explain.why import Report
from ..._fingerprint.bytecode import flow
from ..._fingerprint.code.narrowing import narrowed
from ..._fingerprint.graph import Named, Walker, root_name
from ..._fingerprint.ignore import without_ignored
from ..._inputs import hooks
from ..._inputs.lookup import Lookup
from ..._inputs.memo import GIVEN, Memo
from ..._inputs.skipped import Layout
from .._common import give_up
from . import hashing

_STORED = r".*/(func_code\.py|[0-9a-f]{32}/)"  # in a function's folder, its source and each result
_RESULT = "metadata.json"  # which joblib writes last. A damaged output is for it to report.


class Call:
    def __init__(self, memorized: Any, args: Any, kwargs: Any, *, is_reported: bool) -> None:
        function = named = memorized.func
        while isinstance(named, (functools.partial, MethodType)):
            named = named.func if isinstance(named, functools.partial) else named.__func__
        self._function_name = root_name(named)
        self._report = Report(f"Memory({self._function_name})", named) if is_reported else None
        given = without_ignored(function, filter_args(function, memorized.ignore, args, kwargs))
        self._values = [*given.values(), *given.get("*", ()), *given.get("**", {}).values()]
        self._memo: Memo | None = None
        self._found: Lookup | None = None
        with hooks.unwatched():
            self.name = self._name(function, named, given, memorized.mmap_mode is not None)
        store = memorized.store_backend
        is_local = isinstance(store, FileSystemStoreBackend) and self._memo is not None
        self.folder = os.path.join(store.location, memorized.func_id, self.name) if is_local else ""
        self._own: list[str | Layout] = [Layout(os.path.abspath(store.location), _STORED)] if is_local else []

    def _name(self, function: Any, named: Any, given: dict[str, Any], is_mapped: bool) -> str:
        met = hashing.Met()
        token = hashing.met.set(met)
        try:
            hashes = {f"<arguments>.{name}": joblib.hash(given[name], coerce_mmap=is_mapped) for name in sorted(given)}
        finally:
            hashing.met.reset(token)
        if type(function) is MethodType:  # joblib has its object among the arguments, unless told to ignore that
            function, met.code["<class>"] = function.__func__, type(function.__self__)

        def narrow(walk: Walker) -> dict[str, Any]:
            walk.facts.mention(self._values)
            return {"": narrowed(function, [flow.Use((flow.Call(None),), flow.ESCAPES)])}

        code = {f"<code>.{name}": met.code[name] for name in sorted(met.code)}
        root = Named(self._function_name, {"": function, **hashes, **code, GIVEN: met.objects}, narrow)
        error: ShimsError | None
        try:
            self._memo = Memo(root, named, self._report.keyed if self._report else lambda walk, digest: None)
            error, key = self._memo.error, self._memo.key
        except ShimsError as caught:
            error, key = caught, joblib.hash(hashes)
        if error is None:
            return key
        give_up(error, "joblib")
        return xxh3_128_hexdigest(f"{key} {joblib.hash(met.objects)}".encode())

    def hits(self, is_stored: bool) -> bool:
        if is_stored and self._memo is not None and self.folder:
            self._found = self._memo.look_up(self.folder)
            is_stored = bool(self._found.hit)
            hooks.adopt([inputs for each in self._found.hit for inputs in each.inputs])
        if self._report is not None:
            self._report.decided(is_stored, self._found.reasons if self._found and not is_stored else [])
        return is_stored

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Swallows the error if the stored result is to be used."""
        paths = [str(value) for value in self._values if isinstance(value, (str, PurePath))]
        if self._memo is None or not self.folder:
            yield
            return
        try:
            with self._memo.computing(self.folder, _RESULT, self._own, paths):
                yield
        except Exception:
            if self._found is None or not self._found.orphan:
                raise
            warn_once(
                f"{self._function_name} failed, and {self._found.gone} is gone, which it read last time. So this is "
                "the result of that run. Put it back to compute it anew."
            )
