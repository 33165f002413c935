"""``Dataset.from_generator`` as a step.

datasets runs the generator through a *builder*, which writes the rows into the folder
``<cache>/generator/default-<name>/``, or loads them if that folder is there. By itself it takes the name from a hash of
the generator's pickle and ``gen_kwargs``. So the rows are stale after a change to a file that the generator reads.

A `Generation` chooses the name, through `context.builder_folder_name`. On a hit, the record gives the name. On a miss,
the rows are written under the name ``<key>-new``, and the folder is renamed after their digest once they are there.
The records lie in ``<cache>/generator/``.

With ``num_proc``, the generator runs in workers. Each worker stores the record of its part in a temporary folder, from
which the driver gathers the parts and merges them into one record.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
from dataclasses import replace
from itertools import islice
from typing import Any, Callable, Iterable, Iterator, NoReturn

import datasets

from ..._base.errors import ShimsError
from ..._base.guard import Around, Guard
from ..._base.replacements import Original
from ..._inputs import files, listeners, record, step
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from ..._usage import marks
from . import context, history, roots, rows
from .base import CACHE_FOLDER_PATTERN, SAMPLE_SIZE, DatasetsStep
from .calls import CALLS_TO_COUNT
from .library_types import Arguments, Dataset

RowGenerator = Callable[..., Iterable[Any]]  # the user's generator function

_OPTIONS_NOT_IN_KEY = ("cache_dir", "keep_in_memory", "num_proc", "writer_batch_size", "fingerprint", "config_id")
# A file in the temporary folder, which a worker removes if it can't store its part of the record. To remove a file
# works even on a full disk, where to create one wouldn't.
_ALL_IS_WELL = "all is well"


def can_be_step(arguments: Arguments) -> bool:
    """Whether a call has a generator that can be called, and stores its rows on the local file system."""
    is_stored_locally = not arguments.get("streaming") and "://" not in str(arguments.get("cache_dir"))
    return callable(arguments["generator"]) and is_stored_locally


class Generation(DatasetsStep):
    """One call of ``from_generator``."""

    verb = "from_generator"
    kind_of_mark = marks.GENERATOR

    def __init__(self, original: Original, arguments: Arguments) -> None:
        super().__init__(original, arguments)
        cache_folder = os.path.expanduser(arguments.get("cache_dir") or datasets.config.HF_DATASETS_CACHE)
        self.folder = os.path.abspath(os.path.join(cache_folder, "generator"))
        self.own_paths += [self.folder, Layout(cache_folder, CACHE_FOLDER_PATTERN)]
        self.workers = arguments.get("num_proc") or 0
        arguments_in_key = {name: value for name, value in arguments.items() if name not in _OPTIONS_NOT_IN_KEY}
        self.root = roots.of_call(arguments_in_key, "generator", "gen_kwargs")

    def run(self) -> Dataset:
        """Load or generate the rows."""
        self.start_report()
        result = step.run(self)
        history.remember_step(result._fingerprint, "", self.name)
        return result

    @contextlib.contextmanager
    def lock(self, key: str, *, may_hit: bool = True) -> Iterator[bool]:
        """Let one process generate while the others wait for it, for as long as it takes, as they do without shims.

        They must wait even if they can't hit, since all would write into one folder. datasets' lock doesn't tell
        whether it has waited, and a generator has no shards for which that would matter.
        """
        os.makedirs(self.folder, exist_ok=True)
        with datasets.builder.FileLock(os.path.join(self.folder, f"{key}.lock")):
            yield False

    # A miss

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        temporary_name = f"{job.key}-new"
        with listeners.unwatched():
            # This process has the lock for the key, so a folder of this name is from a run that was killed.
            shutil.rmtree(os.path.join(self.folder, f"default-{temporary_name}"), ignore_errors=True)
        self.original.progress = temporary_name  # where `wrappers` finds the rows after a fault
        generated, records = self.call_watched(job, temporary_name, keep_in_memory=False)
        with listeners.unwatched():
            rows_digest = rows.digest([], rows.of(generated), str(generated.split), generated.info)
            digest = step.result_digest(rows_digest, job.key, records)
            if not generated.cache_files:  # there are no rows, which an old datasets allows
                return generated, []
            first_path = os.path.abspath(generated.cache_files[0]["filename"])
            # Windows can't rename a file that is mapped, so no reference to the dataset may be left.
            del generated
            self.original.result = None
            name = digest[: history.FINGERPRINT_LENGTH]
            file = self._rename_folder(first_path, temporary_name, name)
            size = os.path.getsize(os.path.join(self.folder, file))
            step.forget(self.folder, job.key, found.outdated)
        records = [replace(merged, result=name, rows=digest, file=file, size=size) for merged in records]
        return self._call_datasets(name), records

    def _rename_folder(self, first_path: str, temporary_name: str, name: str) -> str:
        """Give the new folder its lasting name; or remove it, if a sound folder with the same rows is there already.

        ``first_path`` is the path of the first Arrow file in the new folder. The path of that file in the lasting
        folder is returned, relative to the folder of the records.
        """
        temporary_folder = first_path[: first_path.index(temporary_name) + len(temporary_name)]
        lasting_folder = temporary_folder.replace(temporary_name, name)
        with self.lock(name):
            lasting_path = self._first_path_if_sound(lasting_folder, name)
            if lasting_path:
                shutil.rmtree(temporary_folder, ignore_errors=True)
            else:
                shutil.rmtree(lasting_folder, ignore_errors=True)
                os.rename(temporary_folder, lasting_folder)
                lasting_path = lasting_folder + first_path[len(temporary_folder) :]
            self.original.progress = name
        return os.path.relpath(lasting_path, self.folder)

    def _first_path_if_sound(self, folder: str, name: str) -> str:
        """The path of the first Arrow file in a builder's folder. Empty if the folder is missing or damaged."""
        if not os.path.isdir(folder):
            return ""
        try:
            stored = self._call_datasets(name, generator=_nothing, keep_in_memory=False)
            path: str = stored.cache_files[0]["filename"]
        except Exception:
            return ""
        return path

    def call_watched(self, job: Job, folder_name: str | None, **changes: object) -> tuple[Dataset, list[Record]]:
        """Call datasets with a generator that is watched, and return the result with a list of its one record.

        The list is empty if the generator didn't run, or if a worker could not pass on what it saw.
        """
        with listeners.unwatched():
            parts_folder = tempfile.mkdtemp(prefix="shims-")
        try:
            all_is_well = os.path.join(parts_folder, _ALL_IS_WELL)
            with listeners.unwatched():
                open(all_is_well, "x").close()
            watched_generator = functools.partial(_generate, job, parts_folder, self.arguments["generator"])
            result = self._call_datasets(folder_name, computes=True, generator=watched_generator, **changes)
            with listeners.unwatched():
                parts = _gather_parts(job, parts_folder)
                if not parts or not os.path.exists(all_is_well):
                    return result, []
            return result, [_merged(job.finish(parts), self.workers)]
        finally:
            job.close()
            with listeners.unwatched():
                shutil.rmtree(parts_folder, ignore_errors=True)

    # A hit

    def load(self, records: list[Record]) -> Dataset:
        with listeners.unwatched():
            return self._call_datasets(records[0].result)

    def sample_differs(self, result: Dataset, records: list[Record]) -> bool:
        """Whether the first rows that the generator gives now differ from the first rows of the cached result."""
        keywords = dict(self.arguments.get("gen_kwargs") or {})
        # datasets takes a list in `gen_kwargs` for a list of shards, and may call the generator once for each item.
        is_sharded = any(type(value) is list and len(value) > 1 for value in keywords.values())
        if is_sharded:
            for name, value in keywords.items():
                if type(value) is list:
                    keywords[name] = value[:1]
        first_rows = list(islice(self.arguments["generator"](**keywords), SAMPLE_SIZE))
        columns = {}
        for name in result.features:
            columns[name] = [row.get(name) for row in first_rows]
        recomputed = datasets.Dataset.from_dict(columns, features=result.features)
        # The first shard may have fewer rows than a sample, and the result then goes on with the next shard's.
        expected_count = len(first_rows) if is_sharded else SAMPLE_SIZE
        expected = rows.take(result, range(min(len(result), expected_count)))
        return not rows.are_alike(rows.take(recomputed, range(len(recomputed))), expected)

    # Both

    def _call_datasets(self, folder_name: str | None, *, computes: bool = False, **changes: object) -> Dataset:
        """Call datasets' own ``from_generator`` on the folder of this name, with ``changes`` to the arguments."""
        token = context.builder_folder_name.set(folder_name)
        try:
            return self.datasets_method(computes=computes)(**{**self.arguments, **changes})
        finally:
            context.builder_folder_name.reset(token)


class NamedGeneration(Generation):
    """A call whose folder the user has named, with ``fingerprint`` or ``config_id``.

    As in `named`, datasets serves the call as it would without shims, and we can only warn that the rows may be stale.
    """

    kind_of_mark = marks.NAMED
    _has_effects = False

    def run(self) -> Dataset:
        users_name = self.arguments.get("fingerprint") or self.arguments["config_id"]
        result = step.run_named(self, f"generator/{users_name}")
        if result is None:  # the step can't be followed, and hasn't been run
            result = self._call_datasets(None, computes=True)
        with listeners.unwatched():
            digest = f"{result._fingerprint} {rows.of_named(result, '')}"
        history.remember_rows(result._fingerprint, history.make_opaque(digest) if self._has_effects else digest)
        history.remember_step(result._fingerprint, "", self.name)
        return result

    def on_result(self, result: Dataset, records: list[Record]) -> None:
        self._has_effects = self.stands_for_more_than_rows(records)

    def compute(self, job: Job, found: Lookup) -> tuple[Dataset, list[Record]]:
        """Call datasets. There is no record if datasets has loaded the rows, and not generated them."""
        result, records = self.call_watched(job, None)
        if not result.cache_files:
            return result, []
        path = result.cache_files[0]["filename"]
        file = os.path.relpath(path, self.folder)
        size = files.state(path)[0]
        return result, [replace(merged, result=job.name, rows=job.name, file=file, size=size) for merged in records]

    def fallback_key(self, error: ShimsError) -> str:
        """Users give a name just because a generator can't be hashed, so a failed fingerprint is no cause to warn."""
        return ""


# In the process that runs the generator


def _generate(job: Job, parts_folder: str, generator: RowGenerator, /, **kwargs: object) -> Iterator[object]:
    """The generator that datasets gets in place of the user's, and calls once for each shard of ``gen_kwargs``.

    This function is pickled to workers by name. datasets calls it with no guard around it, so it has its own.
    """
    guard = Guard("Dataset.from_generator", lambda: _mark_record_incomplete(parts_folder))
    context.builder_folder_name.set(None)  # the user's generator may itself use a builder
    with Around(guard, lambda: _watching_part(job, parts_folder, generator, kwargs)):
        generated_rows = iter(generator(**kwargs))
        # To the job, each row is one call. Only the first calls are counted, so the other rows pass at full speed.
        for row in islice(generated_rows, max(0, CALLS_TO_COUNT - job.calls)):
            with guard:
                job.called()
            yield row
        yield from generated_rows


@contextlib.contextmanager
def _watching_part(job: Job, parts_folder: str, generator: RowGenerator, kwargs: Arguments) -> Iterator[None]:
    """Watch one call of the generator. A worker then stores what it saw; the driver keeps one watch for all calls."""
    if not job.has_begun:
        job.begin(roots.of_call({"generator": generator, "gen_kwargs": kwargs}, "generator", "gen_kwargs"))
    elif not job.is_driver:
        job.begin_another()
    with job.watching():
        yield
    if not job.is_driver:
        is_stored = record.write(parts_folder, job.key, job.end())
        if not is_stored:
            _mark_record_incomplete(parts_folder)


def _mark_record_incomplete(parts_folder: str) -> None:
    record.remove(os.path.join(parts_folder, _ALL_IS_WELL))


def _nothing(**kwargs: object) -> NoReturn:
    """The generator for a call that must only load. If datasets tries to generate instead, the call fails."""
    raise FileNotFoundError


# In the driver, afterwards


def _gather_parts(job: Job, parts_folder: str) -> list[Record]:
    """The records of the generator's calls, whether those ran in this process or in workers."""
    if job.has_begun:
        return [job.end()]
    return [part for _, part in record.read(parts_folder, job.key)]


def _merged(parts: list[Record], workers: int) -> Record:
    """Merge the workers' records into one, since a builder's folder has no shards that could be used by themselves."""
    return replace(
        parts[0],
        inputs=[inputs for part in parts for inputs in part.inputs],
        draws={name: seed for part in parts for name, seed in part.draws.items()},
        conditions={name: digest for part in parts for name, digest in part.conditions.items()},
        outputs=files.joined([part.outputs for part in parts]),
        logs=sorted({path for part in parts for path in part.logs}),
        is_stateful=any(part.is_stateful for part in parts),
        is_random=any(part.is_random for part in parts),
        reaches_out=any(part.reaches_out for part in parts),
        workers=workers,
    )
