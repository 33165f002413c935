"""What one step reads and writes in one process. `events` tells a watch; the watch sorts paths into three kinds.

- An *input* was looked at or opened to read. If it changed while the step ran, the record is void.
- An *output* was made, replaced or removed by the step. It must stay as the step left it.
- A *log* was opened to append, and is not checked.
"""

from __future__ import annotations

import contextlib
import glob
import importlib.util
import os
import time
from typing import Any, Callable, Iterable, NamedTuple

from .._fingerprint.facts import RANK_VARIABLES
from .._fingerprint.values import sqlite
from . import files, questions
from .files import ABSENT, FOLDER, VOID, State
from .record import Inputs, Record
from .skipped import Skipped

_TICK = 20_000_000  # nanoseconds by which a file's time may lag behind the clock


class _Written(NamedTuple):
    path: str  # as the step spelled it
    existed: bool


class Watch:
    def __init__(self, skipped: Skipped, describe_import: Callable[[str, str], str], *, asks_entries: bool) -> None:
        """``asks_entries`` is whether the step's code may ask an entry from `scandir` for its size or time."""
        self.token = object()  # what a thread holds to show that it works for this step
        self.skipped = skipped
        self.asks_entries = asks_entries
        self.starts_programs = False
        self.reaches_out = False
        self.logs: dict[str, str] = {}  # by absolute path, as `_written`
        self.background: Watch | None = None  # for the threads that work for no step
        self.concurrent: Watch | None = None  # for the other steps that run meanwhile
        self._describe_import = describe_import
        self._seen: dict[str, State] = {}  # as first seen, by the path that the step gave
        self._opened: set[str] = set()  # those of `_seen` that were read before the step wrote to them
        self._passed_over: set[str] = set()
        self._checksums: dict[str, str | None] = {}  # of inputs that may be written to, from before that
        self._awaited: set[str] = set()  # given to native code while there was no such file
        self._written: dict[str, _Written] = {}
        self._written_names: set[str] = set()  # rules out most paths at once
        self._made: set[str] = set()  # folders
        self._answers: dict[tuple[str, ...], Any] = {}
        self._assigned: set[str] = set()  # environment variables
        self._adopted: list[Inputs] = []  # of the steps inside this one
        self._began = time.time_ns() - _TICK
        self._environment = dict(os.environ)
        self._folder = self._start_folder = questions.working_folder()

    def sibling(self) -> Watch:
        return Watch(self.skipped, self._describe_import, asks_entries=self.asks_entries)

    # Reading

    def looks_at(self, path: str) -> None:
        """The content counts all the same, as native code may go on to open the file."""
        path = self._spelled(path)
        if path not in self._seen and path not in self._passed_over:
            if self._is_skipped(path) or self.skipped.leads_to_a_cache(path) or self._is_own(path):
                self._passed_over.add(path)
            elif self._has_appeared(path):
                self._add_written(path, existed=False)
            else:
                self._seen[path] = files.state(path)

    def opens(self, path: str) -> None:
        spelled = self._spelled(path)
        if spelled not in self._opened and spelled not in self._passed_over:
            self.looks_at(path)
            if spelled in self._seen and not self._is_own(spelled):
                self._opened.add(spelled)

    def looks_at_link(self, path: str) -> None:
        """For `lstat` and `readlink`. To ask this of every plain file too would double the record."""
        self.looks_at(path)
        spelled = self._spelled(path)
        if spelled in self._seen and (self._seen[spelled] == FOLDER or os.path.islink(path)):
            self._ask((questions.LINK, spelled), lambda: questions.target_of(path))

    def lists(self, folder: str) -> None:
        if not self._is_skipped(os.path.join(folder, "")):
            self.looks_at(folder)
            self._ask((questions.FOLDER, self._spelled(folder)), lambda: questions.listing(folder))

    def scans(self, folder: str, is_library: bool) -> None:
        """An entry's `stat` is native and makes no event, so every entry counts if the code may call that."""
        self.lists(folder)
        if is_library or self.asks_entries:
            for name in self._answers.get((questions.FOLDER, self._spelled(folder)), ()):
                self.looks_at(os.path.join(folder, name))

    def searches(self, pattern: str, folder: str, how: str) -> None:
        if not self._is_skipped(os.path.join(folder, pattern)):
            folder = self._spelled(folder)
            self._ask((questions.PATTERN, pattern, folder, how), lambda: questions.matches(pattern, (), folder, how))

    def opens_matches(self, pattern: str) -> None:
        """Native code has been given a pattern, and finds the files by itself."""
        self.searches(pattern, "", questions.RECURSIVE)
        for path in glob.glob(pattern, recursive=True):
            self.opens(path)

    def reads_variable(self, name: str) -> None:
        if name not in RANK_VARIABLES:
            self._ask((questions.VARIABLE, name), lambda: self._environment.get(name))

    def asks_for_folder(self) -> None:
        self._answers[questions.WORKING_FOLDER,] = self._start_folder

    def imports(self, module: str, name: str) -> None:
        self._ask((questions.MODULE, module, name), lambda: self._describe_import(module, name))

    # Native code and other programs, which read and write unheard

    def holds(self, paths: Iterable[str]) -> None:
        """The step's code has these texts at hand. Called before it runs."""
        self._hand_over(paths)
        for path, (_, checksum) in files.settle(self._seen, by_time=False)["contents"].items():
            self._checksums[path] = checksum

    def starts_program(self, paths: list[str]) -> None:
        self.starts_programs = self.reaches_out = True
        self._hand_over(paths)
        for path in map(self._spelled, paths):
            if path in self._seen:
                self._keep_checksum(path)

    def uses_database(self, path: str) -> None:
        for each in sqlite.files_of(path):
            self.looks_at(each)
            if files.state(each) == ABSENT:
                self._awaited.add(self._spelled(each))

    def connects(self) -> None:
        self.reaches_out = True

    # Writing

    def writes(self, path: str) -> None:
        if self._spelled(path) in self._opened:
            self._keep_checksum(self._spelled(path))
        self._add_written(self._spelled(path), existed=files.state(path) != ABSENT)

    def removes(self, path: str) -> None:
        found = files.state(path)
        if found[2] >= self._began:  # native code has made it during this step, so it was no input after all
            self._seen.pop(self._spelled(path), None)
        self._add_written(self._spelled(path), existed=found != ABSENT and self._spelled(path) not in self._awaited)

    def appends(self, path: str) -> None:
        if not self._is_skipped(path):
            self.logs[self._absolute(self._spelled(path))] = self._spelled(path)

    def makes_folder(self, path: str) -> None:
        whole = self._absolute(self._spelled(path))
        if files.state(whole) == ABSENT and not self.skipped.leads_to_a_cache(whole):
            self.writes(path)
            self._made.add(whole)

    def changes_folder(self, path: str) -> None:
        self._folder = os.path.realpath(path)

    def sets_variable(self, name: str) -> None:
        self.reads_variable(name)  # to set it to the value that it has is no change, as long as it has that value
        if name not in RANK_VARIABLES:  # a function that takes the rank often sets CUDA_VISIBLE_DEVICES by it
            self._assigned.add(name)

    def adopts(self, record: Record) -> None:
        """A step inside this one was skipped, or ran in workers. What it read and did counts for this one too."""
        for inputs in record.inputs:
            for path in inputs["files"]["paths"]:
                (self.opens if inputs["is_opened"] else self.looks_at)(path)
            answers: Inputs = {**inputs, "files": files.settle({}, by_time=True)}
            if inputs["answers"] and answers not in self._adopted:
                self._adopted.append(answers)
        for path in record.outputs["paths"]:
            self._add_written(self._spelled(path), existed=True)
        for path in record.logs:
            self.appends(path)
        self.reaches_out |= record.reaches_out

    # The outcome

    def inputs(self, *, covered: Iterable[str], by_time: bool) -> list[Inputs]:
        """For the record. The ``covered`` source files count as code already."""
        covered = set(covered)
        opened: dict[str, State] = {}
        others: dict[str, State] = {}
        for path, first in list(self._seen.items()):
            is_opened = path in self._opened and first != ABSENT
            if "__pycache__" in path and path.endswith(".pyc"):  # a module that was imported in some unforeseen way
                with contextlib.suppress(ValueError):
                    path = importlib.util.source_from_cache(path)
                    first = self._seen.get(path) or files.state(path)
            if path not in covered and (is_opened or not self._is_made_here(path)):
                (opened if is_opened else others)[_without_password(path)] = self._wanted_state(path, first)
        found: list[Inputs] = [
            {"files": files.settle(opened, by_time=by_time), "is_opened": True, "answers": self._stored_answers()},
            {"files": files.settle(others, by_time=by_time), "is_opened": False, "answers": []},
        ]
        return found + self._adopted

    def outputs(self) -> list[str]:
        """Without the temporary files, which weren't there before and aren't now."""
        found = [path for whole, (path, existed) in list(self._written.items()) if existed or os.path.lexists(whole)]
        found += [path for path in sorted(self._awaited) if self._has_appeared(path) and not self._is_skipped(path)]
        return [path for path in dict.fromkeys(found) if "__pycache__" not in path and not self._is_log(path)]

    def imported(self) -> dict[tuple[str, str], str]:
        """For each module and name that was imported by a call, the answer from before that."""
        return {(key[1], key[2]): answer for key, answer in list(self._answers.items()) if key[0] == questions.MODULE}

    def left_in_process(self) -> list[str]:
        """What the step has changed of the process itself."""
        changed = [name for name in sorted(self._assigned) if os.environ.get(name) != self._environment.get(name)]
        has_moved = self._folder != self._start_folder
        return [f"the environment variable {name}" for name in changed] + ["the working folder"] * has_moved

    def _wanted_state(self, path: str, first: State) -> State:
        now = files.state(path)
        if now == first or (now == ABSENT and self._is_own(path)):  # the step may remove a file that it has read
            return first
        earlier = self._checksums.get(path)
        is_rewritten_alike = earlier is not None and earlier == files.checksum(path, now, files.open_files())
        return now if is_rewritten_alike else VOID

    def _keep_checksum(self, spelled: str) -> None:
        """So that a file which is written anew with the same bytes can be told from one that changed."""
        first = self._seen.get(spelled, ABSENT)
        if spelled not in self._checksums and 0 <= first[0] <= files.BY_CONTENT_BYTES and files.state(spelled) == first:
            self._checksums[spelled] = files.checksum(spelled, first, files.open_files())

    def _hand_over(self, paths: Iterable[str]) -> None:
        """Each may name a file that native code then reads or makes. One that the process is writing to is a log."""
        held_open = files.open_files()
        for path in paths:
            found = files.state(path)
            if found == ABSENT:
                self._awaited.add(self._spelled(path))
            elif found != FOLDER and not held_open.get(files.inode_of(path)):
                self.looks_at(path)

    def _add_written(self, spelled: str, *, existed: bool) -> None:
        whole = self._absolute(spelled)
        if whole not in self._written and whole not in self.skipped:
            self._written[whole] = _Written(spelled, existed)
            self._written_names.add(os.path.basename(whole))

    def _stored_answers(self) -> list[list[Any]]:
        stored = []
        for (kind, *given), answer in list(self._answers.items()):
            arguments: list[Any] = given
            if kind in (questions.FOLDER, questions.LINK) and self._is_own(given[0]):
                continue
            if kind in (questions.FOLDER, questions.PATTERN):
                own = self._own_names(kind, given, answer)
                answer, arguments = questions.leave_out(answer, own), [given[0], own, *given[1:]]
            stored.append([kind, arguments, questions.conceal(answer)])
        return stored

    def _own_names(self, kind: str, arguments: list[str], first: Iterable[str]) -> list[str]:
        """What the step itself has added to a folder, or taken from it."""
        if not (self._written or self._awaited or self.logs):
            return []
        folder = arguments[0] if kind == questions.FOLDER else ""
        names = {*first, *questions.ASK[kind](arguments[0], (), *arguments[1:])}
        return sorted(name for name in names if self._is_made_here(os.path.join(folder, name)))

    def _ask(self, question: tuple[str, ...], answer: Callable[[], Any]) -> None:
        if question not in self._answers:
            self._answers[question] = answer()

    def _spelled(self, path: str) -> str:
        """A relative path stays so, since the next run would take it from its own folder. Not after a chdir."""
        return path if self._folder is self._start_folder else os.path.join(self._folder, path)

    def _absolute(self, spelled: str) -> str:
        return os.path.normpath(os.path.join(self._start_folder, spelled))

    def _is_skipped(self, path: str) -> bool:
        return (path if path[:1] == os.sep else os.path.join(self._folder, path)) in self.skipped

    def _is_made_here(self, spelled: str) -> bool:
        return self._is_own(spelled) or self._is_log(spelled) or self._has_appeared(spelled)

    def _is_log(self, spelled: str) -> bool:
        return bool(self.logs) and self._absolute(spelled) in self.logs

    def _has_appeared(self, spelled: str) -> bool:
        """Whether native code seems to have made this file. Not if the step tried to read it before it was there."""
        is_missed = spelled in self._opened and self._seen.get(spelled) == ABSENT
        return spelled in self._awaited and not is_missed and files.state(spelled)[0] >= 0

    def _is_own(self, spelled: str) -> bool:
        """Whether the step has written this path, or made a folder that holds it."""
        if not self._made and spelled.rstrip(os.sep).rpartition(os.sep)[2] not in self._written_names:
            return False
        path = self._absolute(spelled)
        if path in self._written:
            return True
        while self._made and path not in self._made and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return path in self._made


def _without_password(path: str) -> str:
    """Code asks whether a URL is a local file. While there is no folder "https:", that says as much as the URL does."""
    scheme, slashes, _ = path.partition("://")
    return f"{scheme}:" if slashes and files.state(f"{scheme}:") == ABSENT else path
