"""The Arrow files of a ``map`` or ``filter``: naming them, reusing finished shards, and replacing outdated results.

A result has a *name*, and lies beside its input in ``cache-<name>.arrow``, or in one file for each shard, such as
``cache-<name>_00000_of_00002.arrow``. Each shard's record has that name as ``result``, and its file as ``file``.

A result is computed under the random name of its job, so that no two computations ever share a file. `keep` then
renames the result after its key and rows, or gives it the name of an outdated result that it replaces.
"""

from __future__ import annotations

import contextlib
import gc
import glob
import os
import shutil
from dataclasses import replace
from typing import Iterator

from datasets.table import MemoryMappedTable
from xxhash import xxh3_64_hexdigest

from ..._inputs import record, step
from ..._inputs.lookup import Lookup
from ..._inputs.record import Record
from .library_types import DatasetsTable

FILE_PATTERN = r"cache-[^/]*\.arrow/"  # for a `Layout`
DEFAULT_SUFFIX_TEMPLATE = "_{rank:05d}_of_{num_proc:05d}"  # datasets' default for `suffix_template`


def path_of(folder: str, name: str) -> str:
    """The path that datasets is given for the result of this name. datasets adds each shard's suffix."""
    return os.path.join(folder, f"cache-{name}.arrow")


def shard_files(path: str, suffix_template: str, shard_count: int) -> list[str]:
    """The names that datasets gives to the shards' files. Empty for a bad template, which datasets will report."""
    file_name = os.path.basename(path)
    if shard_count <= 1:
        return [file_name]
    stem, extension = os.path.splitext(file_name)
    try:
        suffixes = [suffix_template.format(rank=rank, num_proc=shard_count) for rank in range(shard_count)]
    except (KeyError, IndexError, ValueError):
        return []
    return [stem + suffix + extension for suffix in suffixes]


def shard_ranges(row_count: int, shard_count: int) -> list[tuple[int, int]]:
    """The first position of each shard and the one after its last, as datasets cuts them."""
    # The first shards get one row more than the others, if the rows don't divide evenly.
    shard_size, longer_shards = divmod(row_count, shard_count)
    edges = [shard_size * rank + min(rank, longer_shards) for rank in range(shard_count + 1)]
    return list(zip(edges, edges[1:]))


def remove_files_of_job(folder: str, job: str) -> None:
    """Remove the files that still have a job's random name."""
    for path in glob.glob(path_of(glob.escape(folder), f"{job}*")):
        record.remove(path)


def names_a_results_file(shard: Record) -> bool:
    """A record is untrusted, so we link to or remove its file only if that has the name of a result's file."""
    has_results_name = shard.file.startswith(f"cache-{shard.result}") and shard.file.endswith(".arrow")
    return bool(shard.result) and has_results_name and os.path.basename(shard.file) == shard.file


def renamed(shard: Record, name: str) -> Record:
    """A copy of a shard's record, for the same shard in the result of another name."""
    return replace(shard, result=name, file=shard.file.replace(shard.result, name))


def link_or_copy(old_path: str, new_path: str) -> None:
    try:
        os.link(old_path, new_path)
    except OSError:  # another file system, another user's file, or no hard links
        shutil.copyfile(old_path, new_path)


@contextlib.contextmanager
def reusing(folder: str, name: str, shards: list[Record]) -> Iterator[list[Record]]:
    """Link the files of finished shards to the new result's name, so that datasets computes only the other shards.

    This yields the records of the links, and removes the links if the block fails.
    """
    reused = []
    try:
        for shard in filter(names_a_results_file, shards):
            link = renamed(shard, name)
            reused.append(link)
            link_or_copy(os.path.join(folder, shard.file), os.path.join(folder, link.file))
        yield reused
    except BaseException:
        for link in reused:
            record.remove(os.path.join(folder, link.file))
        raise


def keep(folder: str, key: str, table: DatasetsTable, records: list[Record], found: Lookup) -> list[Record]:
    """Give a new result its lasting name, and remove the outdated results that the look-up has ``found``.

    ``table`` and ``records`` are the new result's. Its records are returned with the lasting name, and not yet stored.

    The new result takes over the name of an outdated one, as it would in datasets alone, because another process may
    open that path again. An outdated result that a dataset of this process still uses is left for the next time.
    """
    outdated = found.outdated
    blocks = _memory_mapped_blocks(table)
    new_rows = records[0].rows
    name = _name_after_content(key, records[0], blocks)
    free_names = _free_names(outdated, name, new_rows)
    if free_names and all(shard.result != name for shard in outdated):
        name = free_names[0]

    kept = [renamed(shard, name) for shard in records]
    new_paths = {os.path.join(folder, old.file): os.path.join(folder, new.file) for old, new in zip(records, kept)}
    # The records go before the files, so that a killed process never leaves a record beside other rows. Any that were
    # stored since the look-up have their files.
    replaced = []
    if found.has_seen_files_of_key() or any(map(os.path.exists, new_paths.values())):
        replaced = _remove_replaced_records(folder, key, outdated, [*free_names, name], new_rows)
    for old_path, new_path in new_paths.items():
        _move_file(old_path, new_path, blocks)

    unwanted = replaced + [shard for shard in outdated if shard.result in free_names]
    for shard in filter(names_a_results_file, unwanted):
        path = os.path.join(folder, shard.file)
        if path not in new_paths.values():
            record.remove(path)
    return kept


def _memory_mapped_blocks(table: DatasetsTable) -> list[MemoryMappedTable]:
    """The parts of a table that each map one file. A table that was joined from shards is a grid of such parts."""
    blocks = [table]
    if hasattr(table, "blocks"):
        blocks = [block for blocks_side_by_side in table.blocks for block in blocks_side_by_side]
    return [block for block in blocks if isinstance(block, MemoryMappedTable)]


def _name_after_content(key: str, first_shard: Record, blocks: list[MemoryMappedTable]) -> str:
    """A name that two results share only if they have the same key and the same rows, cut into the same files."""
    lengths = []
    for block in blocks:
        file_without_name = os.path.basename(block.path).replace(first_shard.result, "")
        lengths.append((file_without_name, len(block)))
    return xxh3_64_hexdigest(ascii((key, first_shard.rows, first_shard.shards, lengths)).encode())


def _free_names(outdated: list[Record], new_name: str, new_rows: str) -> list[str]:
    """The names of the outdated results whose files may be overwritten or removed."""
    rows_by_name = {shard.result: shard.rows for shard in outdated}
    if not rows_by_name or rows_by_name == {new_name: new_rows}:  # no rows would change, so the slow search is skipped
        return list(rows_by_name)
    mapped_files = _files_mapped_in_this_process()
    return [name for name in rows_by_name if not any(file.startswith(f"cache-{name}") for file in mapped_files)]


def _files_mapped_in_this_process() -> list[str]:
    # Each instance refers to its class, so the garbage collector can list the instances.
    tables = [referrer for referrer in gc.get_referrers(MemoryMappedTable) if type(referrer) is MemoryMappedTable]
    return [os.path.basename(table.path) for table in tables]


def _remove_replaced_records(
    folder: str, key: str, outdated: list[Record], names: list[str], new_rows: str
) -> list[Record]:
    """Remove the records that would be wrong once the files of these ``names`` are overwritten or gone.

    Those are the ``outdated`` records of these names, and any stored ones with other rows than the new result's. The
    stored ones of ``key`` are returned.
    """
    stored = [shard for _, shard in record.read(folder, key)]
    replaced = [shard for shard in stored if shard.result in names and shard.rows != new_rows]
    if replaced:
        # A step that loads something lazily has a record under a second key too, so the records of all keys are read.
        replaced_names = {shard.result for shard in replaced}
        for path, shard in record.read(folder, ""):
            if shard.result in replaced_names and shard not in stored:
                record.remove(path)
    step.forget(folder, key, replaced + [shard for shard in outdated if shard.result in names])
    return replaced


def _move_file(old_path: str, new_path: str, blocks: list[MemoryMappedTable]) -> None:
    """Rename one file of a result, and tell the blocks that map it, so that the result is whole whatever fails next."""
    os.replace(old_path, new_path)
    for block in blocks:
        if block.path == old_path:
            block.path = new_path
    record.remove(old_path)  # `os.replace` leaves the old path if both paths are links to one file
