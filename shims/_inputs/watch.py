"""What one step reads in one process. `hooks` tells it; this decides what is an input."""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os
from typing import Any, Callable, Dict, Iterable

from .._fingerprint.facts import RANK_VARIABLES
from . import files, probes
from .files import ABSENT, State
from .skipped import Skipped

Inputs = Dict[str, Any]  # as a record has them: "files", and "answers" to other questions


class Watch:
    def __init__(self, skipped: Skipped, describe_import: Callable[[str, str], str], kind: str) -> None:
        """``kind`` names the question that ``describe_import`` answers."""
        self.adopted: list[Inputs] = []  # those of cached steps inside this one
        self.seen: dict[str, State] = {}  # as first seen, by the path that the step gave
        self._skipped = skipped
        self._passed_over: set[str] = set()
        self._maybe_written: set[str] = set()  # by native code, which we wouldn't see
        self._written: set[str] = set()
        self._written_names: set[str] = set()  # rules out most paths at once
        self._made: set[str] = set()  # folders
        self._answers: dict[tuple[str, ...], Any] = {}
        self._describe_import, self._import_kind = describe_import, kind
        self._environment = dict(os.environ)
        self._folder = self._start_folder = os.getcwd()

    def read(self, path: str) -> None:
        if self._folder is not self._start_folder:
            path = os.path.join(self._folder, path)
        if path not in self.seen and path not in self._passed_over:
            if self._is_skipped(path):
                self._passed_over.add(path)
            else:
                self.seen[path] = files.state(path)

    def may_use(self, path: str) -> None:
        """A path that native code has been given. If the file changes while the step runs, that is the step's doing."""
        self.read(path)
        self._maybe_written.add(self._spelled(path))

    def uses_database(self, path: str) -> None:
        self.may_use(path)
        self.may_use(f"{path}-wal")  # has what was committed last

    def holds(self, paths: Iterable[str]) -> None:
        """Files that the step's code names. One that the process has open for writing is a log."""
        held_open = files.open_files()
        for path in paths:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if not held_open.get((status.st_dev, status.st_ino)):
                    self.may_use(path)

    def writes(self, path: str) -> None:
        whole = os.path.normpath(os.path.join(self._folder, path))
        self._written.add(whole)
        self._written_names.add(os.path.basename(whole))

    def makes_folder(self, path: str) -> None:
        if files.state(path) == ABSENT:
            self.writes(path)
            self._made.add(os.path.normpath(os.path.join(self._folder, path)))

    def changes_folder(self, path: str) -> None:
        self._folder = os.path.realpath(path)

    def lists(self, folder: str) -> None:
        if not self._is_skipped(os.path.join(folder, "")):
            self.read(folder)
            self._ask(("folder", self._spelled(folder)), lambda: probes.listing(folder))

    def searches(self, pattern: str, folder: str, how: str) -> None:
        if not self._is_skipped(os.path.join(folder, pattern)):
            folder = self._spelled(folder)
            self._ask(("pattern", pattern, folder, how), lambda: probes.matches(pattern, (), folder, how))

    def reads_all(self, pattern: str) -> None:
        """Native code has been given a pattern, and finds the files by itself."""
        self.searches(pattern, "", "recursive")
        for path in glob.glob(pattern, recursive=True):
            self.read(path)

    def reads_variable(self, name: str) -> None:
        if name not in RANK_VARIABLES:
            self._ask(("environment variable", name), lambda: self._environment.get(name))

    def asks_for_folder(self) -> None:
        self._answers["working folder",] = self._start_folder

    def imports(self, module: str, name: str) -> None:
        self._ask((self._import_kind, module, name), lambda: self._describe_import(module, name))

    def adopts(self, inputs: list[Inputs]) -> None:
        """A step inside this one hit, and so read nothing. Those that name only files merge with this one's own."""
        for each in inputs:
            if not each["answers"]:
                for path in each["files"]["paths"]:
                    self.read(path)
            elif each not in self.adopted:
                self.adopted.append(each)

    def inputs(self, *, covered: Iterable[str], by_time: bool) -> Inputs:
        """For the record. The ``covered`` source files count as code already."""
        covered = set(covered)
        seen = {}
        for path, first in list(self.seen.items()):
            if path.endswith(".pyc") and "__pycache__" in path:  # a module that was imported in some unforeseen way
                with contextlib.suppress(ValueError):
                    path = importlib.util.source_from_cache(path)
                    first = self.seen.get(path) or files.state(path)
            is_changed = path in self._maybe_written and files.state(path) != first
            if not (is_changed or path in covered or self._is_own(path)):
                seen[path] = first
        answers = []
        for (kind, *arguments), answer in list(self._answers.items()):
            if kind == "folder" and self._is_own(arguments[0]):
                continue
            if kind in ("folder", "pattern"):
                own = self._own_names(kind, arguments)
                answer, arguments = sorted(set(answer).difference(own)), [arguments[0], own, *arguments[1:]]  # type: ignore[list-item]
            answers.append([kind, arguments, probes.conceal(answer)])
        return {"files": files.settle(seen, by_time=by_time), "answers": answers}

    def _own_names(self, kind: str, arguments: list[str]) -> list[str]:
        """What the step itself has added to a folder, or taken from it."""
        if not self._written:
            return []
        folder = arguments[0] if kind == "folder" else ""
        now = probes.QUESTIONS[kind](arguments[0], (), *arguments[1:])
        names = {*now, *self._answers[(kind, *arguments)]}
        return sorted(name for name in names if self._is_own(os.path.join(folder, name)))

    def _ask(self, question: tuple[str, ...], answer: Callable[[], Any]) -> None:
        if question not in self._answers:
            self._answers[question] = answer()

    def _spelled(self, path: str) -> str:
        """A relative path stays so, since the next run would take it from its own folder. Not after a chdir."""
        return path if self._folder is self._start_folder else os.path.join(self._folder, path)

    def _is_skipped(self, path: str) -> bool:
        return (path if path[:1] == os.sep else os.path.join(self._folder, path)) in self._skipped

    def _is_own(self, path: str) -> bool:
        if not self._made and path.rstrip(os.sep).rpartition(os.sep)[2] not in self._written_names:
            return False
        path = os.path.normpath(os.path.join(self._start_folder, path))
        if path in self._written:
            return True
        while self._made and path not in self._made and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return path in self._made
