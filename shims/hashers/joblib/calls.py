"""One call of a function that `Memory` caches. Its record lies in the folder of its result."""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import PurePath
from types import MethodType
from typing import Any, ContextManager, Iterator

import joblib
from joblib._store_backends import FileSystemStoreBackend
from joblib.func_inspect import filter_args
from xxhash import xxh3_128_hexdigest

from ..._base.errors import ShimsError
from ..._base.guard import Guard
from ..._explain.why import Report
from ..._fingerprint.bytecode import flow
from ..._fingerprint.code.narrowing import narrowed
from ..._fingerprint.graph import Named, Walker, root_name
from ..._fingerprint.ignore import without_ignored
from ..._inputs import hit, listeners
from ..._inputs.memo import GIVEN, Memo
from ..._inputs.skipped import Layout
from .._common import give_up
from . import hashing

_STORED = r".*/(func_code\.py|[0-9a-f]{32}/)"  # in a function's folder, its source and each result
_RESULT = "metadata.json"  # which joblib writes last. A damaged output is for it to report.


class Call:
    def __init__(self, memorized: Any, args: Any, kwargs: Any, *, only_asks: bool) -> None:
        function = named = memorized.func
        while isinstance(named, (functools.partial, MethodType)):
            named = named.func if isinstance(named, functools.partial) else named.__func__
        self._function_name = root_name(named)
        self._report = Report(f"Memory({self._function_name})", named) if not only_asks else None
        self._only_asks = only_asks
        given = without_ignored(function, filter_args(function, memorized.ignore, args, kwargs))
        self._values = [*given.values(), *given.get("*", ()), *given.get("**", {}).values()]
        self._memo: Memo | None = None
        with listeners.unwatched():
            self.name = self._name(memorized, given)
        store = memorized.store_backend
        is_local = isinstance(store, FileSystemStoreBackend) and self._memo is not None
        self.folder = os.path.join(store.location, memorized.func_id, self.name) if is_local else ""
        self._own: list[str | Layout] = [Layout(os.path.abspath(store.location), _STORED)] if is_local else []
        listeners.skip(self._own)

    def _name(self, memorized: Any, given: dict[str, Any]) -> str:
        function: Any = memorized.func
        is_mapped, met = memorized.mmap_mode is not None, hashing.Met()
        token = hashing.met.set(met)
        try:
            hashes = {f"<arguments>.{name}": joblib.hash(given[name], coerce_mmap=is_mapped) for name in sorted(given)}
        finally:
            hashing.met.reset(token)
        if type(function) is MethodType:  # joblib has its object among the arguments, unless told to ignore that
            met.code["<class>"] = type(function.__self__)
            function = function.__func__

        values = self._values  # not through `self`, which would make a cycle that keeps the arguments alive

        def narrow(walk: Walker) -> dict[str, Any]:
            walk.facts.mention(values)
            return {"": narrowed(function, [flow.Use((flow.Call(None),), flow.ESCAPES)])}

        code = {f"<code>.{name}": met.code[name] for name in sorted(met.code)}
        fields = {"": function, "<source>": _source(memorized), **hashes, **code, GIVEN: met.objects}
        root = Named(self._function_name, fields, narrow)
        known_as = getattr(memorized, "func_id", self._function_name)
        error: ShimsError | None
        try:
            self._memo = Memo(root, known_as, self._report.keyed if self._report else lambda walk, digest: None)
            error, key = self._memo.error, self._memo.key
        except ShimsError as caught:
            error, key = caught, joblib.hash(hashes)
        if error is None:
            return key
        give_up(error, "joblib")
        return xxh3_128_hexdigest(f"{key} {joblib.hash(met.objects)}".encode())

    def hits(self, is_stored: bool) -> bool:
        reasons: list[str] | None = None if is_stored else []
        if is_stored and self._memo is not None and self.folder:
            reasons = self._memo.reasons_to_run(self.folder, only_asks=self._only_asks)
        if self._report is not None:
            with Guard("its notes for `why`"):  # a hit has put its values back by now, and so must stand
                self._report.decided(reasons is None, reasons or [])
        return reasons is None

    def was_replaced(self) -> bool:
        return self._memo is not None and self._memo.was_replaced()

    def storing(self) -> ContextManager[None]:
        return self._memo.storing(self.folder) if self._memo and self.folder else contextlib.nullcontext()

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Swallows the error if the stored result is to be used."""
        if self._memo is None or not self.folder:
            yield
            return
        paths = [str(value) for value in self._values if isinstance(value, (str, PurePath))]
        try:
            with self._memo.computing(self.folder, _RESULT, self._own, paths):
                yield
        except Exception as error:
            gone = self._memo.gone_file_behind(error)
            if gone is None:
                raise
            hit.warn_of_orphan(self._function_name, gone)


def _source(memorized: Any) -> str | None:
    """joblib's own check is of the function's text, which also shows an edit by hand to an installed package."""
    text, _, first_line = memorized.func_code_info
    return None if first_line == -1 else xxh3_128_hexdigest(ascii(text).encode())  # without a file, text has an address
