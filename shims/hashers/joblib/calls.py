"""One call of a function that ``Memory`` caches: its key, and the record that lies in the folder of its result.

The key is one fingerprint of the function, of the hash that joblib gives each argument, and of the parts of the
arguments that `hashing` has set aside. `_inputs.memo.Memo` takes that fingerprint, watches the call and checks its
record. This module connects a `Memo` to joblib's arguments and folders.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import PurePath
from types import MethodType
from typing import Any, Iterator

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
from ..._fingerprint.walk import Walk
from ..._inputs import hit, listeners
from ..._inputs.memo import ARGUMENTS_FIELD, Memo, MemoizedCall
from ..._inputs.outcome import Miss, Stored
from ..._inputs.skipped import Layout
from ..._usage import marks, runs
from .._common import give_up, innermost_callable
from . import folders, hashing

MemorizedFunc = Any  # an instance of `joblib.memory.MemorizedFunc`

# joblib's own files in a store: in each function's folder, the function's text and a folder for each result.
_STORE_PATTERN = r".*/(func_code\.py|[0-9a-f]{32}/)"
# The file that a record vouches for. joblib writes this file last, and itself reports an output that is damaged.
_RESULT_FILE = "metadata.json"
_NO_SOURCE_FILE = -1  # what joblib gives as the first line of a function whose source it can't find
_NOTING = Guard("its notes for `why`")


class MemoryCall:
    """The state of one call, from the making of its key to the storing of its result.

    ``only_asks`` is for ``check_call_in_cache``: the look-up then replays no side effects, and isn't shown by `why`.
    """

    key: str  # the name of the result's folder
    folder: str  # the path of that folder; empty if the call gets no record

    def __init__(self, memorized: MemorizedFunc, args: object, kwargs: object, *, only_asks: bool) -> None:
        function = innermost_callable(memorized.func)
        self._function_name = root_name(function)
        self._only_asks = only_asks
        self._report: Report | None = None
        if not only_asks:
            self._report = Report(f"Memory({self._function_name})", function)

        # `filter_args` gives the arguments by name, with `*args` as a list under "*" and `**kwargs` under "**".
        arguments: dict[str, Any] = without_ignored(
            memorized.func, filter_args(memorized.func, memorized.ignore, args, kwargs)
        )
        self._argument_values = [*arguments.values(), *arguments.get("*", ()), *arguments.get("**", {}).values()]

        self._store_folder = ""  # stays empty unless the store is local
        if isinstance(memorized.store_backend, FileSystemStoreBackend):
            self._store_folder = os.path.abspath(memorized.store_backend.location)
        self._own_paths: list[str | Layout] = [Layout(self._store_folder, _STORE_PATTERN)] if self._store_folder else []
        listeners.skip(self._own_paths)

        self._memo: Memo | None = None  # stays None if the function's values can't be walked
        with listeners.unwatched():
            self.key = self._make_key(memorized, arguments)
        self.folder = (
            os.sep.join([self._store_folder, memorized.func_id, self.key]) if self._store_folder and self._memo else ""
        )

    def _make_key(self, memorized: MemorizedFunc, arguments: dict[str, Any]) -> str:
        """Fingerprint the call, and keep the `Memo` that does so."""
        hashes, aside = _hash_arguments(arguments, coerce_mmap=memorized.mmap_mode is not None)
        root = self._make_root(memorized, hashes, aside)
        function_id = getattr(memorized, "func_id", self._function_name)
        on_keyed = self._report.on_key if self._report else _report_nothing
        script = folders.script_of(memorized)
        possible_paths = [str(value) for value in self._argument_values if isinstance(value, (str, PurePath))]
        parent_folder = self._store_folder + os.sep + function_id if self._store_folder and not self._only_asks else ""
        call = MemoizedCall(
            root, memorized.func, arguments, possible_paths, function_id, script, parent_folder, self._own_paths
        )
        error: ShimsError | None
        try:
            self._memo = Memo(call, on_keyed)
            error = self._memo.error
            key = self._memo.key
        except ShimsError as caught:
            error = caught
            key = joblib.hash(hashes)
        if error is None:
            return key
        give_up(error, "joblib")
        # The key may lack an object that was set aside, so joblib hashes those objects too. What the key lacks
        # may also differ in a copy of the project, so the script's path counts.
        return xxh3_128_hexdigest(os.fsencode(f"{key} {joblib.hash(aside.objects)}{script}"))

    def _make_root(self, memorized: MemorizedFunc, hashes: dict[str, str], aside: hashing.SetAside) -> Named:
        """Gather all that the key depends on into one object for the walk."""
        function: object = memorized.func
        if type(function) is MethodType:
            # joblib has the method's object among the arguments, unless it is told to ignore that object.
            aside.code["<class>"] = type(function.__self__)
            function = function.__func__

        # If `narrow` used `self`, there would be a reference cycle that keeps the arguments alive.
        argument_values = self._argument_values

        def narrow(walk: Walker) -> dict[str, object]:
            walk.facts.mention(argument_values)
            called_with_any_keywords = flow.Use((flow.CallAccess(None),), flow.ESCAPES)
            return {"": narrowed(function, [called_with_any_keywords])}

        code = {f"<code>.{name}": aside.code[name] for name in sorted(aside.code)}
        fields = {
            "": function,
            "<source>": _digest_of_text(memorized),
            **hashes,
            **code,
            ARGUMENTS_FIELD: aside.objects,
        }
        return Named(self._function_name, fields, narrow)

    def is_hit(self, *, is_stored: bool) -> bool:
        """Whether the stored result can be used. On a hit, this also replays the side effects of the call.

        ``is_stored`` is joblib's own answer to whether a valid result is there.
        """
        reasons_to_run: list[str] | None  # None for a hit
        if not is_stored:
            reasons_to_run = []
        elif self._memo is not None and self.folder:
            self._mark()  # before the record is read, which `clean` removes before it looks for new marks
            reasons_to_run = self._memo.reasons_to_run(self.folder, only_asks=self._only_asks)
        else:
            reasons_to_run = None
        if self._report is not None:
            # A hit has put its values back by now, so a fault here must not turn it into a miss.
            with _NOTING:
                if reasons_to_run is None:
                    self._report.on_hit(self._memo.stored if self._memo else Stored([], -1.0))
                else:
                    self._report.on_miss(Miss(reasons_to_run))
        return reasons_to_run is None

    def _mark(self) -> None:
        around = tuple(key for key in listeners.keys_of_steps() if key != self.key)
        use = marks.Use(marks.JOBLIB, f"Memory({self._function_name})", self.key, inside=around)
        with listeners.unwatched():
            runs.note_use_of(self._store_folder, with_subfolders=True)
            marks.leave(self.folder, self.key, use)

    def was_replaced(self) -> bool:
        """Whether another process has stored its own result since `is_hit` checked the record."""
        return self._memo is not None and self._memo.was_replaced()

    @contextlib.contextmanager
    def computing(self) -> Iterator[None]:
        """Watch the function while it runs and joblib stores its result, and then write the record.

        If the function fails because a file is gone, and a stored result was made from that file and is otherwise
        valid, this warns and swallows the error. The caller then loads the stored result.
        """
        if self._memo is None or not self.folder:
            yield
            return
        try:
            with self._memo.computing(self.folder, _RESULT_FILE):
                yield
        except Exception as error:
            gone_file = self._memo.missing_input_named_by(error)
            if gone_file is None:
                raise
            hit.warn_of_orphan(self._function_name, gone_file)
        else:
            if self._report is not None:
                with _NOTING:
                    self._report.on_computed(self._memo.stored)

    @contextlib.contextmanager
    def storing(self) -> Iterator[None]:
        """A context for joblib's writing of the result, which sees to it that no other run's record stays beside it."""
        if self._memo is None or not self.folder:
            yield
            return
        with self._memo.storing(self.folder):
            self._mark()  # before the result, so that a half-written one is claimed too
            yield


def _hash_arguments(arguments: dict[str, Any], *, coerce_mmap: bool) -> tuple[dict[str, str], hashing.SetAside]:
    """joblib's hash of each argument, by its label in the root; and the parts that those hashes leave out."""
    aside = hashing.SetAside()
    hashes = {}
    token = hashing.set_aside.set(aside)
    try:
        for name in sorted(arguments):
            hashes[f"<arguments>.{name}"] = hashing.of_argument(arguments[name], aside, coerce_mmap=coerce_mmap)
    finally:
        hashing.set_aside.reset(token)
    return hashes, aside


def _digest_of_text(memorized: MemorizedFunc) -> str | None:
    """A digest of the function's text, or None if the function has no source file.

    joblib by itself compares this text, and so notices an edit by hand to an installed package. A fingerprint knows
    installed code only by name and version, so the text has to be in the key.
    """
    text, _, first_line = memorized.func_code_info
    if first_line == _NO_SOURCE_FILE:  # joblib's substitute for the text then holds a memory address
        return None
    return xxh3_128_hexdigest(ascii(text).encode())


def _report_nothing(walk: Walk, digest: bytes) -> None:
    """Takes the place of `Report.on_key` for a call that has no report."""
