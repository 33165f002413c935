"""The Arrow files of a `map` or `filter`.

A result is computed under a name of its own, so that no two computations ever share a file. Then it is renamed after
its key and rows.
"""

from __future__ import annotations

import contextlib
import gc
import os
import shutil
from dataclasses import replace
from typing import Any, Iterator

from datasets.table import MemoryMappedTable
from xxhash import xxh3_64_hexdigest

from ..._inputs import record, step
from ..._inputs.record import Record

PATTERN = r"cache-[^/]*\.arrow/"
SUFFIX = "_{rank:05d}_of_{num_proc:05d}"  # datasets' default `suffix_template`


def path_of(folder: str, name: str) -> str:
    return os.path.join(folder, f"cache-{name}.arrow")


def files_of(path: str, template: str, count: int) -> list[str]:
    """The names that datasets gives to the files of ``count`` shards. None for a bad template, which it will report."""
    stem, ending = os.path.splitext(os.path.basename(path))
    try:
        suffixes = [template.format(rank=rank, num_proc=count) for rank in range(count)] if count > 1 else [""]
    except (KeyError, IndexError, ValueError):
        return []
    return [stem + suffix + ending for suffix in suffixes]


def mapped_blocks(table: Any) -> list[Any]:
    blocks = [block for row in table.blocks for block in row] if hasattr(table, "blocks") else [table]
    return [block for block in blocks if isinstance(block, MemoryMappedTable)]


def _is_its_own(found: Record) -> bool:
    """A record is untrusted, so we link to or remove only a file that has the name of a result."""
    is_named_so = found.file.startswith(f"cache-{found.result}") and found.file.endswith(".arrow")
    return bool(found.result) and is_named_so and os.path.basename(found.file) == found.file


@contextlib.contextmanager
def reusing(folder: str, name: str, shards: list[Record]) -> Iterator[list[Record]]:
    """Give shards that still hold the names under which datasets looks for them."""
    reused = []
    try:
        for found in filter(_is_its_own, shards):
            reused.append(replace(found, result=name, file=found.file.replace(found.result, name)))
            old, new = (os.path.join(folder, each.file) for each in (found, reused[-1]))
            try:
                os.link(old, new)
            except OSError:  # a file system without links
                shutil.copyfile(old, new)
        yield reused
    except BaseException:
        for found in reused:
            record.remove(os.path.join(folder, found.file))
        raise


def keep(folder: str, key: str, table: Any, records: list[Record], outdated: list[Record]) -> list[Record]:
    """Give a new result its lasting name, and remove the ``outdated`` ones that it replaces.

    As in datasets alone, it takes over the name of one of those: another process may open that path again. One that a
    dataset of this process still uses is left for the next time.
    """
    blocks = mapped_blocks(table)
    lengths = [(os.path.basename(block.path).replace(records[0].result, ""), len(block)) for block in blocks]
    name = xxh3_64_hexdigest(ascii((key, records[0].rows, records[0].shards, lengths)).encode())
    is_alike = {each.result: each.rows == records[0].rows and each.result == name for each in outdated}
    in_use = _names_in_use(set(is_alike)) if not all(is_alike.values()) else set()
    free = [each for each in is_alike if each not in in_use]
    if free and name not in is_alike:
        name = free[0]
    stored = [each for _, each in record.read(folder, key)]
    # First the records, so that a kill never leaves one beside other rows.
    replaced = [each for each in stored if each.result in (*free, name) and each.rows != records[0].rows]
    names = {each.result for each in replaced}
    for path, each in record.read(folder, "") if names else ():  # a step that loads something has two keys
        if each.result in names and each not in stored:
            record.remove(path)
    step.forget(folder, key, replaced + [each for each in outdated if each.result not in in_use or each.result == name])

    kept = [replace(each, result=name, file=each.file.replace(each.result, name)) for each in records]
    moves = {os.path.join(folder, old.file): os.path.join(folder, new.file) for old, new in zip(records, kept)}
    for old, new in moves.items():
        os.replace(old, new)
        for block in blocks:  # at once, so that the result is whole whatever fails next
            block.path = new if block.path == old else block.path
        record.remove(old)  # which is still there if both were links to one file
    for each in filter(_is_its_own, replaced + [each for each in outdated if each.result in free]):
        if os.path.join(folder, each.file) not in moves.values():
            record.remove(os.path.join(folder, each.file))
    return kept


def _names_in_use(names: set[str]) -> set[str]:
    tables = [each for each in gc.get_referrers(MemoryMappedTable) if type(each) is MemoryMappedTable]
    paths = [os.path.basename(table.path) for table in tables]
    return {name for name in names if any(path.startswith(f"cache-{name}") for path in paths)}
