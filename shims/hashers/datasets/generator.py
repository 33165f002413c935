"""`from_generator` as a step. Its result is a builder's folder, which is named after the rows once they are there."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import tempfile
from dataclasses import replace
from itertools import islice
from typing import Any, Iterator

import datasets

from ..._base.errors import ShimsError
from ..._base.guard import Around, Guard
from ..._base.replacements import Original
from ..._inputs import files, listeners, record, step
from ..._inputs.job import Job
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from . import hasher, history, rows, shards
from .base import BUILT, SAMPLE, DatasetsStep

_NOT_KEYED = ("cache_dir", "keep_in_memory", "num_proc", "writer_batch_size", "fingerprint", "config_id")
_ALL_IS_WELL = "all is well"  # a file that a worker removes if it can't store its part of the record


def is_ours(arguments: dict[str, Any]) -> bool:
    is_stored_here = not arguments.get("streaming") and "://" not in str(arguments.get("cache_dir"))
    return callable(arguments["generator"]) and is_stored_here


class Generation(DatasetsStep):
    verb = "from_generator"

    def __init__(self, original: Original, arguments: dict[str, Any]) -> None:
        super().__init__(original, arguments)
        cache = os.path.expanduser(arguments.get("cache_dir") or datasets.config.HF_DATASETS_CACHE)
        self.folder = os.path.abspath(os.path.join(cache, "generator"))
        self.own_paths += [self.folder, Layout(cache, BUILT)]
        self.workers = arguments.get("num_proc") or 0
        options = {name: value for name, value in arguments.items() if name not in _NOT_KEYED}
        self.root = hasher.call(options, "generator", "gen_kwargs")

    def run(self) -> Any:
        self.announce()
        result = step.run(self)
        history.note(result._fingerprint, "", self.name)
        return result

    @contextlib.contextmanager
    def lock(self, key: str) -> Iterator[bool]:
        """As without shims, one rank generates and the others wait for it."""
        os.makedirs(self.folder, exist_ok=True)
        with datasets.builder.FileLock(os.path.join(self.folder, f"{key}.lock")):
            yield True

    def compute(self, job: Job, found: Lookup) -> tuple[Any, list[Record]]:
        building = f"{job.key}-new"  # the lock is ours, so whatever has this name is from a run that was killed
        with listeners.unwatched():
            shutil.rmtree(os.path.join(self.folder, f"default-{building}"), ignore_errors=True)
        self.original.progress = building
        made, records = self.call_watched(job, building, keep_in_memory=False)
        with listeners.unwatched():
            digest = step.known_by(rows.digest([], rows.of(made), str(made.split), made.info), job.key, records)
            if not made.cache_files:  # there are no rows, which an old datasets allows
                return made, []
            first = os.path.abspath(made.cache_files[0]["filename"])
            made = self.original.result = None  # Windows can't rename a file that is mapped
            file = self._keep(first, building, digest[:16])
            size = os.path.getsize(os.path.join(self.folder, file))
            step.forget(self.folder, job.key, found.outdated)
        records = [replace(each, result=digest[:16], rows=digest, file=file, size=size) for each in records]
        return self._call(digest[:16]), records

    def _keep(self, first: str, building: str, name: str) -> str:
        """Rename the new folder, unless one with the same rows is there. Returns the first file of the result."""
        old = first[: first.index(building) + len(building)]
        new = old.replace(building, name)
        with self.lock(name):
            kept = ""
            if os.path.isdir(new):
                with contextlib.suppress(Exception):  # it is damaged
                    kept = self._call(name, generator=_nothing, keep_in_memory=False).cache_files[0]["filename"]
            shutil.rmtree(old if kept else new, ignore_errors=True)
            if not kept:
                os.rename(old, new)
            self.original.progress = name
        return os.path.relpath(kept or new + first[len(old) :], self.folder)

    def call_watched(self, job: Job, name: str | None, **changes: Any) -> tuple[Any, list[Record]]:
        """The result, and its record. There is none if a worker could not pass on what it saw, or if nothing ran."""
        with listeners.unwatched():
            scratch = tempfile.mkdtemp(prefix="shims-")
        try:
            with listeners.unwatched():
                open(os.path.join(scratch, _ALL_IS_WELL), "x").close()
            watched = functools.partial(_generate, job, scratch, self.arguments["generator"])
            made = self._call(name, computes=True, generator=watched, **changes)
            with listeners.unwatched():
                parts = [job.end()] if job.has_begun else [part for _, part in record.read(scratch, job.key)]
                is_whole = parts and os.path.exists(os.path.join(scratch, _ALL_IS_WELL))
            return made, [_as_one(job.finish(parts), self.workers)] if is_whole else []
        finally:
            job.close()
            with listeners.unwatched():
                shutil.rmtree(scratch, ignore_errors=True)

    def load(self, records: list[Record]) -> Any:
        with listeners.unwatched():
            return self._call(records[0].result)

    def sample_differs(self, result: Any, records: list[Record]) -> bool:
        given = self.arguments.get("gen_kwargs") or {}
        is_sharded = any(type(value) is list and len(value) > 1 for value in given.values())
        if is_sharded:  # datasets may call the generator for each item of a list
            given = {name: value[:1] if type(value) is list else value for name, value in given.items()}
        first = list(islice(self.arguments["generator"](**given), SAMPLE))
        columns = {name: [row.get(name) for row in first] for name in result.features}
        again = datasets.Dataset.from_dict(columns, features=result.features)
        expected = rows.take(result, range(min(len(result), len(first) if is_sharded else SAMPLE)))
        return not rows.are_alike(rows.take(again, range(len(again))), expected)

    def _call(self, name: str | None, *, computes: bool = False, **changes: Any) -> Any:
        token = shards.folder_name.set(name)
        try:
            return self.library(computes)(**{**self.arguments, **changes})
        finally:
            shards.folder_name.reset(token)


class NamedGeneration(Generation):
    """With its own `fingerprint`. As in `named`, datasets serves it and we can only warn."""

    def run(self) -> Any:
        given = self.arguments.get("fingerprint") or self.arguments["config_id"]
        result = step.run_named(self, f"generator/{given}")
        if result is None:
            result = self._call(None, computes=True)
        with listeners.unwatched():
            history.note_rows(result._fingerprint, rows.of_named(result, ""))
        return result

    def compute(self, job: Job, found: Lookup) -> tuple[Any, list[Record]]:
        made, records = self.call_watched(job, None)
        if not made.cache_files:
            return made, []
        path = made.cache_files[0]["filename"]
        file, size = os.path.relpath(path, self.folder), files.state(path)[0]
        return made, [replace(each, result=job.name, rows=job.name, file=file, size=size) for each in records]

    def key_in_its_own_way(self, error: ShimsError) -> str:
        return ""


def _generate(job: Job, scratch: str, generator: Any, /, **kwargs: Any) -> Iterator[Any]:
    """datasets calls this once for each shard of the arguments. A worker leaves what it saw for the driver."""
    guard = Guard("Dataset.from_generator", lambda: _spoil(scratch))
    shards.folder_name.set(None)  # the generator may itself use a builder
    with Around(guard, lambda: _watched(job, scratch, generator, kwargs)):
        made = iter(generator(**kwargs))
        for row in islice(made, max(0, 2 - job.calls)):
            with guard:
                job.called()
            yield row
        yield from made


@contextlib.contextmanager
def _watched(job: Job, scratch: str, generator: Any, kwargs: dict[str, Any]) -> Iterator[None]:
    if not job.has_begun:
        job.begin(hasher.call({"generator": generator, "gen_kwargs": kwargs}, "generator", "gen_kwargs"))
    elif not job.is_driver:
        job.begin_another()
    with job.watching():
        yield
    if not job.is_driver and not record.write(scratch, job.key, job.end()):
        _spoil(scratch)


def _spoil(scratch: str) -> None:
    record.remove(os.path.join(scratch, _ALL_IS_WELL))  # which works on a full disk too


def _nothing(**kwargs: Any) -> Iterator[Any]:
    raise FileNotFoundError


def _as_one(parts: list[Record], workers: int) -> Record:
    """The workers' records as one, since a builder's folder has no shards that could be used by themselves."""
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
