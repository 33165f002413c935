"""`from_generator` as a step. Its result is a builder's folder, which is named after the rows once they are there."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import shutil
import tempfile
from itertools import islice
from typing import Any, Callable, Iterator

import datasets
from datasets.packaged_modules.generator.generator import GeneratorConfig

from ..._inputs import record, step
from ..._inputs.job import Job
from ..._inputs.record import Record
from ..._inputs.skipped import Layout
from . import hasher, history, rows
from .base import BUILT, SAMPLE, DatasetsStep

_NOT_KEYED = ("cache_dir", "keep_in_memory", "num_proc", "writer_batch_size")
_name: contextvars.ContextVar[str | None] = contextvars.ContextVar("name", default=None)


def is_ours(arguments: dict[str, Any]) -> bool:
    is_named = arguments.get("fingerprint") or arguments.get("config_id")  # the user's word
    is_stored_here = not arguments.get("streaming") and "://" not in str(arguments.get("cache_dir"))
    return callable(arguments["generator"]) and is_stored_here and not is_named


class Generation(DatasetsStep):
    verb = "from_generator"

    def __init__(self, original: Callable[..., Any], arguments: dict[str, Any]) -> None:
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

    def compute(self, job: Job, shards: dict[tuple[int, int], Record]) -> tuple[Any, list[Record]]:
        job.name = f"{job.key}-new"  # the lock is ours, so whatever has this name is from a run that was killed
        shutil.rmtree(os.path.join(self.folder, f"default-{job.name}"), ignore_errors=True)
        job.begin(None, alone=True)
        with tempfile.TemporaryDirectory(prefix="shims-") as scratch, contextlib.closing(job):
            watched = functools.partial(_generate, job, scratch, self.arguments["generator"])
            made = self._call(job.name, generator=watched, keep_in_memory=False)
            found = job.end()
            for _, part in record.read(scratch, job.key):
                found.inputs += part.inputs
                found.draws.update({name: drawn for name, drawn in part.draws.items() if name not in found.draws})
                found.is_stateful |= part.is_stateful
        found.rows = rows.digest([], rows.of(made), str(made.split), made.info)
        found.result, found.workers = found.rows[:16], self.workers
        first = os.path.abspath(made.cache_files[0]["filename"])
        old = first[: first.index(job.name) + len(job.name)]
        new = old.replace(job.name, found.result)
        found.file, found.size = os.path.relpath(new + first[len(old) :], self.folder), os.path.getsize(first)
        del made
        with self.lock(found.result):
            shutil.rmtree(old if found.has_file(self.folder) else new, ignore_errors=True)
            if os.path.exists(old):
                os.rename(old, new)
        return self.load([found]), [found]

    def load(self, records: list[Record]) -> Any:
        return self._call(records[0].result)

    def sample_differs(self, result: Any, records: list[Record], *, alone: bool) -> bool:
        given = self.arguments.get("gen_kwargs") or {}
        is_sharded = any(type(value) is list and len(value) > 1 for value in given.values())
        if is_sharded:  # datasets may call the generator for each item of a list
            given = {name: value[:1] if type(value) is list else value for name, value in given.items()}
        first = list(islice(self.arguments["generator"](**given), SAMPLE))
        columns = {name: [row.get(name) for row in first] for name in result.features}
        again = datasets.Dataset.from_dict(columns, features=result.features)
        expected = rows.take(result, range(min(len(result), len(first) if is_sharded else SAMPLE)))
        return not rows.are_alike(rows.take(again, range(len(again))), expected)

    def _call(self, name: str, **changes: Any) -> Any:
        token = _name.set(name)
        try:
            return self.original(**{**self.arguments, **changes})
        finally:
            _name.reset(token)


def _generate(job: Job, scratch: str, generator: Any, /, **kwargs: Any) -> Iterator[Any]:
    """datasets calls this once for each shard of the arguments. A worker leaves what it saw for the driver."""
    if not job.is_driver:
        job.begin(None, alone=True)
    _name.set(None)  # the generator may itself use a builder
    with job.watching():
        made = iter(generator(**kwargs))
        for row in islice(made, max(0, 2 - job.calls)):
            job.called()
            yield row
        yield from made
    if not job.is_driver:
        record.write(scratch, job.key, job.end())


def _create_config_id(config: Any, *args: Any, **kwargs: Any) -> str:
    name = _name.get()
    return f"default-{name}" if name else str(super(GeneratorConfig, config).create_config_id(*args, **kwargs))


GeneratorConfig.create_config_id = _create_config_id
