"""What does a step read and write? A `Watch` collects that, for one step in one process, for the step's record.

While the step runs, `events` calls a method of the watch for each thing that the step is about to do: `opens`,
`writes`, `lists` and so on. Afterwards, `inputs` and `outputs` give the result. Paths fall into three kinds:

- An *input* was opened to read, or only looked at, as by `os.path.exists`. The record is valid while the input is as
  the step first saw it. If it changed while the step ran, the record is never valid.
- An *output* was made, replaced or removed by the step. The record is valid while the output is as the step left it.
- A *log* was opened to append, and is not checked.

For example:

    open("words.txt").read()           # an input
    os.path.exists("extra.txt")        # an input, even if there is no such file
    open("out.txt", "w").write("a")    # an output...
    open("out.txt").read()             # ...and so no input
    open("errors.log", "a").write("!") # a log
    open("tmp", "w").close()           # nothing, as the file wasn't there before...
    os.remove("tmp")                   # ...and isn't there afterwards

Native code and other programs open files without any event. So the watch is also given the paths that they may use: the
texts in the step's code (see `held`), and the arguments of each program. Such a path is an input if it names a file. If
it names nothing yet, it is *awaited*, and becomes an output if a file appears there.

A *spelled* path is a path as the record will have it. `Watch._spelled` says how that differs from what the step gave.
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
from . import descriptors, files, questions
from .files import ABSENT, FOLDER, VOID, State
from .questions import Question
from .record import Inputs, Record
from .skipped import Skipped
from .written import WrittenPaths

_FILE_CLOCK_LAG = 20_000_000  # nanoseconds by which a file's time may lag behind the clock


class Mark(NamedTuple):
    """How far a watch had got at some moment."""

    inputs: int  # the number of paths that the step had read
    rewrites: int  # how often the step had replaced or removed a file of its own making


class Watch:
    """What one step has read and written so far in this process.

    The methods that report an event are called just before the event happens, and on any thread. So the methods that
    give the outcome iterate over copies.
    """

    def __init__(self, skipped: Skipped, describe_import: Callable[[str, str], str], *, asks_entries: bool) -> None:
        """Start to collect, from the present working folder and environment.

        ``skipped`` has the paths that are neither inputs nor outputs. ``describe_import(module, name)`` gives the
        digest of what an import would give. ``asks_entries`` is whether the step's code may call `stat` on an entry
        from `os.scandir`.
        """
        self.skipped = skipped
        self._describe_import = describe_import
        self._asks_entries = asks_entries

        # Set and used by `listeners`.
        self.token = object()  # what a thread carries to show that it works for this step
        self.step_key = ""
        self.background: Watch | None = None  # collects the events of threads that work for no step
        self.concurrent: Watch | None = None  # collects the events of other steps that run meanwhile

        # The process, as the step found it.
        self._began = time.time_ns() - _FILE_CLOCK_LAG
        self._start_environment = questions.environment()
        self._start_folder = questions.working_folder()

        # What the step has read. All paths are spelled.
        self._first_states: dict[str, State] = {}  # of each input, when the step first looked at it
        self._opened: set[str] = set()  # the inputs that the step opened to read, before any write of its own
        self._not_inputs: set[str] = set()  # kept so that each such path is examined only once
        self._first_checksums: dict[str, str | None] = {}  # of inputs that may be written to, from before the write
        self._answers: dict[Question, questions.Answer] = {}  # the first answer to each
        self._inner_inputs: list[Inputs] = []  # the answers in the records of steps inside this one

        # What the step has done.
        self.starts_programs = False
        self.reaches_out = False  # whether it used the network or another program
        self.logs: dict[str, str] = {}  # the spelled path of each log, by its absolute path
        self._written = WrittenPaths(self._start_folder, skipped)
        self._rewrites = 0
        self._awaited: set[str] = set()  # spelled paths that native code had at hand while there was no such file
        self._assigned_variables: set[str] = set()
        self._folder = self._start_folder  # the working folder now

    def sibling(self) -> Watch:
        """A new, empty watch with the same settings."""
        return Watch(self.skipped, self._describe_import, asks_entries=self._asks_entries)

    # Reading

    def looks_at(self, path: str) -> None:
        """The step asks about a path, as `os.stat` does.

        The file's content counts all the same, because native code may go on to open the file.
        """
        spelled = self._spelled(path)
        if spelled in self._first_states or spelled in self._not_inputs:
            return
        if self._is_skipped(spelled) or self.skipped.leads_to_a_cache(spelled) or self._written.includes(spelled):
            self._not_inputs.add(spelled)
        elif self._has_appeared(spelled):
            self._written.add(spelled, existed=False)
        elif (state := files.state(spelled)) == ABSENT and self.skipped.leads_to_a_cache(
            self._written.absolute(spelled)
        ):
            self._not_inputs.add(spelled)  # the cache is about to make this folder
        else:
            self._first_states[spelled] = state

    def opens(self, path: str) -> None:
        """The step opens a file to read."""
        spelled = self._spelled(path)
        if spelled in self._opened or spelled in self._not_inputs:
            return
        self.looks_at(path)
        if spelled in self._first_states and not self._written.includes(spelled):
            self._opened.add(spelled)

    def looks_at_link(self, path: str) -> None:
        """The step asks about a path without following a link there, as `os.lstat` and `os.readlink` do.

        For a link, the record also keeps the target. For a folder, it keeps that the path is no link. For a plain file
        it doesn't, as a question for each file would double the size of the record.
        """
        self.looks_at(path)
        spelled = self._spelled(path)
        if spelled in self._first_states and (self._first_states[spelled] == FOLDER or os.path.islink(path)):
            question = Question(questions.LINK, (spelled,))
            if question not in self._answers:
                self._answers[question] = questions.target_of(path)

    def lists(self, folder: str) -> None:
        """The step reads the names in a folder."""
        if self._is_skipped(os.path.join(folder, "")):
            return
        self.looks_at(folder)
        question = Question(questions.FOLDER, (self._spelled(folder),))
        if question not in self._answers:
            self._answers[question] = questions.listing(folder)

    def scans(self, folder: str, is_library: bool) -> None:
        """The step's code, or a library that it calls, gets a folder's entries from `os.scandir`.

        An entry's `stat` is native and makes no event. So every entry is an input if the caller may use that method,
        as any library may.
        """
        self.lists(folder)
        if is_library or self._asks_entries:
            question = Question(questions.FOLDER, (self._spelled(folder),))
            for name in self._answers.get(question, ()):
                self.looks_at(os.path.join(folder, name))

    def searches(self, pattern: str, folder: str, how: str) -> None:
        """The step searches a folder for a glob pattern. ``how`` is explained at `questions.FLAT`."""
        if self._is_skipped(os.path.join(folder, pattern)):
            return
        spelled = self._spelled(folder)
        question = Question(questions.PATTERN, (pattern, spelled, how))
        if question not in self._answers:
            self._answers[question] = questions.matches(pattern, (), spelled, how)

    def opens_matches(self, pattern: str) -> None:
        """Native code is given a glob pattern, and finds and opens the files by itself."""
        self.searches(pattern, "", questions.RECURSIVE)
        for path in glob.glob(pattern, recursive=True):
            self.opens(path)

    def reads_variable(self, name: str) -> None:
        """The user's code reads an environment variable. The value from before the step is what counts."""
        if name in RANK_VARIABLES:
            return
        question = Question(questions.VARIABLE, (name,))
        if question not in self._answers:
            self._answers[question] = self._start_environment.get(name)

    def asks_for_working_folder(self) -> None:
        self._answers[Question(questions.WORKING_FOLDER, ())] = self._start_folder

    def imports(self, module: str, name: str) -> None:
        """The step imports a module, or one ``name`` from it, by a call or through a pickle."""
        question = Question(questions.MODULE, (module, name))
        if question not in self._answers:
            self._answers[question] = self._describe_import(module, name)

    # Native code and other programs, which read and write without events

    def may_open(self, paths: Iterable[str]) -> None:
        """The step's code has these texts at hand, and may give them to native code. Call this before the step runs."""
        self._expect_native_use(paths)
        contents = files.as_stored(self._first_states, by_time=False)["contents"]
        for spelled, (_, checksum) in contents.items():
            self._first_checksums[spelled] = checksum

    def starts_program(self, paths: list[str]) -> None:
        """The step starts another program, whose arguments may name these paths."""
        self.starts_programs = True
        self.reaches_out = True
        self._expect_native_use(paths)
        for spelled in map(self._spelled, paths):
            if spelled in self._first_states:
                self._keep_first_checksum(spelled)

    def uses_database(self, path: str) -> None:
        """The step uses a database, whose files are inputs if they exist and may be made otherwise."""
        for file in sqlite.files_of(path):
            self.looks_at(file)
            if files.state(file) == ABSENT:
                self._awaited.add(self._spelled(file))

    def connects(self) -> None:
        """The step uses the network."""
        self.reaches_out = True

    def _expect_native_use(self, paths: Iterable[str]) -> None:
        """Take each path that names a file for an input, and await each that names nothing.

        A file that this process has open for writing is taken for a log, and so is no input.
        """
        open_files = None  # listed at the first file
        for path in paths:
            state = files.state(path)
            if state == ABSENT:
                self._awaited.add(self._spelled(path))
            elif state != FOLDER:
                if open_files is None:
                    open_files = descriptors.open_files()
                is_being_written = open_files.get(descriptors.file_id(path), False)
                if not is_being_written:
                    self.looks_at(path)

    # Writing

    def writes(self, path: str) -> None:
        """The step makes or replaces a file."""
        spelled = self._spelled(path)
        if spelled in self._opened:
            self._keep_first_checksum(spelled)
        self._add_written(spelled, existed=files.state(path) != ABSENT)

    def removes(self, path: str) -> None:
        """The step removes a file or a folder, or renames it to something else."""
        spelled = self._spelled(path)
        state = files.state(path)
        if state.ctime >= self._began:  # native code has made the file during this step, so it was no input after all
            self._first_states.pop(spelled, None)
        self._add_written(spelled, existed=state != ABSENT and spelled not in self._awaited)

    def _add_written(self, spelled: str, *, existed: bool) -> None:
        is_new = self._written.add(spelled, existed=existed)
        if not is_new:
            self._rewrites += 1

    def appends(self, path: str) -> None:
        """The step opens a file to append, which makes the file a log."""
        if not self._is_skipped(path):
            spelled = self._spelled(path)
            self.logs[self._written.absolute(spelled)] = spelled

    def makes_folder(self, path: str) -> None:
        """The step calls `os.mkdir`, perhaps for a folder that is there already."""
        spelled = self._spelled(path)
        absolute = self._written.absolute(spelled)
        if files.state(absolute) == ABSENT and not self.skipped.leads_to_a_cache(absolute):
            self.writes(path)
            self._written.add_folder(spelled)

    def changes_working_folder(self, path: str) -> None:
        self._folder = os.path.realpath(path)

    def sets_variable(self, name: str) -> None:
        """The user's code sets or deletes an environment variable."""
        # To set a variable to the value that it has is no side effect, but only in a run where it has that value.
        self.reads_variable(name)
        if name not in RANK_VARIABLES:  # a function that takes the rank often sets CUDA_VISIBLE_DEVICES by it
            self._assigned_variables.add(name)

    def _keep_first_checksum(self, spelled: str) -> None:
        """Take an input's checksum before a write, to tell later whether the file was written with the same bytes."""
        if spelled in self._first_checksums:
            return
        first = self._first_states.get(spelled, ABSENT)
        if first.is_file and first.size <= files.MAX_BYTES_BY_CONTENT and files.state(spelled) == first:
            self._first_checksums[spelled] = files.checksum(spelled, first.size, descriptors.open_files())

    # Steps inside this one

    def adopts(self, record: Record) -> None:
        """A step inside this one was a cache hit, or ran in workers. What that step read and did counts here too."""
        for inputs in record.inputs:
            for path in inputs["files"]["paths"]:
                if inputs["is_opened"]:
                    self.opens(path)
                else:
                    self.looks_at(path)
            only_answers: Inputs = {**inputs, "files": files.as_stored({}, by_time=True)}
            if inputs["answers"] and only_answers not in self._inner_inputs:
                self._inner_inputs.append(only_answers)
        for path in record.outputs["paths"]:
            self._written.add(self._spelled(path), existed=True)
        for path in record.logs:
            self.appends(path)
        self.reaches_out |= record.reaches_out

    # The outcome

    def mark(self) -> tuple[int, int]:
        """The fields of a `Mark` for this moment. This is called for each row, and a plain tuple is quicker to make."""
        return len(self._first_states), self._rewrites

    def inputs(self, *, covered: Iterable[str], by_time: bool, until: Mark | None = None) -> list[Inputs]:
        """What the step read, for its record: the files that it opened, then those that it only looked at.

        The first group also has the step's questions. The questions of steps inside this one follow in further groups.
        The ``covered`` source files are left out, as they count as code. `files.as_stored` takes ``by_time``.
        The paths that the step first read after the mark ``until`` are left out too.
        """
        covered = set(covered)
        opened: dict[str, State] = {}
        looked_at: dict[str, State] = {}
        for spelled, first in list(self._first_states.items())[: until.inputs if until else None]:
            is_opened = spelled in self._opened and first != ABSENT
            if "__pycache__" in spelled and spelled.endswith(".pyc"):  # a module was imported in some unforeseen way
                with contextlib.suppress(ValueError):  # the name isn't one that Python gives its bytecode
                    spelled = importlib.util.source_from_cache(spelled)
                    first = self._first_states.get(spelled) or files.state(spelled)
            if spelled in covered:
                continue
            if is_opened:
                opened[_without_password(spelled)] = self._required_state(spelled, first)
            elif not self._is_made_by_step(spelled):
                looked_at[_without_password(spelled)] = self._required_state(spelled, first)
        return [
            {"files": files.as_stored(opened, by_time=by_time), "is_opened": True, "answers": self._stored_answers()},
            {"files": files.as_stored(looked_at, by_time=by_time), "is_opened": False, "answers": []},
            *self._inner_inputs,
        ]

    def outputs(self) -> list[str]:
        """The paths that the step made, replaced or removed, without temporary files, bytecode and logs."""
        paths = self._written.without_temporary_files()
        paths += [path for path in sorted(self._awaited) if self._has_appeared(path) and not self._is_skipped(path)]
        return [path for path in dict.fromkeys(paths) if "__pycache__" not in path and not self._is_log(path)]

    def imported(self) -> dict[tuple[str, str], str]:
        """For each module and name that the step imported by a call, the digest from just before that import."""
        digests = {}
        for question, answer in list(self._answers.items()):
            if question.kind == questions.MODULE:
                module, name = question.arguments
                digests[module, name] = answer
        return digests

    def changes_to_process(self) -> list[str]:
        """What the step has changed of the process itself and not changed back, in words for a warning."""
        changed = []
        for name in sorted(self._assigned_variables):
            if os.environ.get(name) != self._start_environment.get(name):
                changed.append(f"the environment variable {name}")
        if self._folder != self._start_folder:
            changed.append("the working folder")
        return changed

    def _required_state(self, spelled: str, first: State) -> State:
        """The state that an input must have for a cache hit. This is `VOID` if the input changed while the step ran."""
        now = files.state(spelled)
        if now == first:
            return first
        if now == ABSENT and self._written.includes(spelled):  # the step may remove a file that it has read
            return first
        first_checksum = self._first_checksums.get(spelled)
        if first_checksum is not None and first_checksum == files.checksum(spelled, now.size, descriptors.open_files()):
            return now  # the file was written anew with the same bytes
        return VOID

    def _stored_answers(self) -> list[list[Any]]:
        """The questions and answers for the record, without what the step itself has made."""
        stored = []
        for question, answer in list(self._answers.items()):
            if question.kind in (questions.FOLDER, questions.LINK) and self._written.includes(question.subject):
                continue
            stored.append(question.as_stored(answer, self._names_made_by_step(question, answer)))
        return stored

    def _names_made_by_step(self, question: Question, first_answer: questions.Answer) -> list[str]:
        """The names that the step itself has added to a listing or to a pattern's matches, or has taken from them."""
        if question.kind not in (questions.FOLDER, questions.PATTERN):
            return []
        if not (self._written or self._awaited or self.logs):
            return []
        folder = question.subject if question.kind == questions.FOLDER else ""  # a pattern's matches are whole paths
        names = {*first_answer, *question.names_now()}
        return sorted(name for name in names if self._is_made_by_step(os.path.join(folder, name)))

    # Paths

    def _spelled(self, path: str) -> str:
        """The path as the record will have it.

        A relative path stays relative, since the next run would take it from its own working folder. But after any
        `os.chdir`, even one back to the start, paths are absolute.
        """
        if self._folder is self._start_folder:  # by identity, as each `os.chdir` puts a new string there
            return path
        return os.path.join(self._folder, path)

    def _is_skipped(self, path: str) -> bool:
        if path[:1] != os.sep:
            path = os.path.join(self._folder, path)
        return path in self.skipped

    def _is_made_by_step(self, spelled: str) -> bool:
        return self._written.includes(spelled) or self._is_log(spelled) or self._has_appeared(spelled)

    def _is_log(self, spelled: str) -> bool:
        return bool(self.logs) and self._written.absolute(spelled) in self.logs

    def _has_appeared(self, spelled: str) -> bool:
        """Whether native code seems to have made this file: the path was awaited, and now a file is there.

        The answer is False if the step tried to open the file before it was there. Then its absence was an input.
        """
        if spelled not in self._awaited:
            return False
        was_missed = spelled in self._opened and self._first_states.get(spelled) == ABSENT
        return not was_missed and files.state(spelled).is_file


def _without_password(path: str) -> str:
    """Cut a URL, which may hold a password, down to its scheme. Any other path stays as it is.

    A URL becomes an input when code asks whether it is a local file. As long as there is no folder named "https:",
    the absence of that folder says as much as the absence of the whole path.
    """
    scheme, slashes, _ = path.partition("://")
    if slashes and files.state(f"{scheme}:") == ABSENT:
        return f"{scheme}:"
    return path
