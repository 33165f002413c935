"""What kept rows cost: `python benchmarks/kept_rows.py [keeping] [rowwise] [memory]`."""

import ctypes
import os
import re
import statistics
import sys
import tempfile
import threading
import time
from unittest import mock

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fingerprint import ms, table

import shims
from shims.hashers.datasets import shards
from shims.hashers.datasets.pieces import keeper


def texts(folder, count, edited_share=0.0):
    """A dataset on disk, with an id and a text of about 70 bytes. The edited rows are spread evenly."""
    numbers = np.arange(count)
    if edited_share:
        numbers[:: round(1 / edited_share)] += count
    text = pc.binary_join_element_wise(pa.array(numbers).cast(pa.string()), " a few words" * 5, "")
    path = os.path.join(folder, f"{count}-{edited_share}")
    datasets.Dataset(pa.table({"id": np.arange(count), "text": text}), fingerprint="x").save_to_disk(path)
    return datasets.load_from_disk(path)


def count_words(row):
    return {"words": len(row["text"].split())}


def count_in_batches(rows):
    return {"words": [len(text.split()) for text in rows["text"]]}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def keeping(rounds=50):
    """The two costs are below the noise of a long run, so each is measured by itself.

    Following each row: the median ratio of short runs, in pairs, with pieces on and off.
    Checkpoints: the time spent in them, as a share of a run that is 40 times as long.
    """
    forced = {"load_from_cache_file": False}
    steps = {
        "A `map` that counts words": (5000, lambda data: data.map(count_words, **forced)),
        "The same in batches": (100_000, lambda data: data.map(count_in_batches, batched=True, **forced)),
        "A `filter` for a letter": (100_000, lambda data: data.filter(lambda row: "1" in row["text"], **forced)),
    }
    tick = keeper.Keeper._tick

    def row(name, count, step):
        def without_pieces():
            with mock.patch.object(shards, "keeps_pieces", lambda cls: False):
                return seconds(lambda: step(short))

        with tempfile.TemporaryDirectory() as folder:
            short, long = texts(folder, count), texts(folder, 40 * count)
            ratios = [seconds(lambda: step(short)) / without_pieces() for _ in range(rounds)]
            ratios += [1 / (without_pieces() / seconds(lambda: step(short))) for _ in range(rounds)]  # the other order
            ratio = statistics.median(ratios)
            ticks = []
            with mock.patch.object(keeper.Keeper, "_tick", lambda self: ticks.append(seconds(lambda: tick(self)))):
                whole = seconds(lambda: step(long))
        return name, f"{whole / len(long) * 1e6:.1f} µs", f"{ratio - 1:+.1%}", f"{sum(ticks) / whole:+.1%}"

    header = ["Step", "A row takes", "Following the rows", "Checkpoints"]
    table(header, (row(name, *step) for name, step in steps.items()))


def second_step(folder, count, is_shuffled):
    """Fill an empty cache from `count` rows. Returns the step on an input of which 1% is new, and those new rows."""
    datasets.config.HF_DATASETS_CACHE = tempfile.mkdtemp(dir=folder)
    place = tempfile.mkdtemp(dir=folder)
    function = shims.rowwise(count_in_batches)
    texts(place, count).map(function, batched=True)
    edited = texts(place, count, 0.01)
    new_rows = edited.select(range(0, count, 100), keep_in_memory=True)
    if is_shuffled:
        edited = edited.shuffle(seed=0)
    return lambda: edited.map(function, batched=True), new_rows


def rowwise(count=1_000_000, rounds=3):
    def row(is_shuffled):
        times = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                step, new_rows = second_step(folder, count, is_shuffled)
                whole = seconds(step)
                alone = seconds(lambda: new_rows.map(count_in_batches, batched=True, new_fingerprint="alone"))  # noqa: B023
                times.append((whole, alone))
        whole, alone = map(min, zip(*times))
        return (
            "shuffled" if is_shuffled else "in order",
            ms(whole),
            ms(alone),
            f"{(whole - alone) / count * 1e6:.1f} µs",
        )

    header = [f"{count:,} rows, 1% new", "The rowwise step", "The new rows alone", "Beyond those, a row"]
    table(header, map(row, (False, True)))


def own_bytes():
    """The resident memory that no file backs. Mapped files don't count, as the system drops their pages at will."""
    with open("/proc/self/status") as file:
        return 1024 * int(re.search(r"RssAnon:\s*(\d+)", file.read())[1])


def memory(count=10_000_000):
    def row(is_shuffled):
        with tempfile.TemporaryDirectory() as folder:
            step, _ = second_step(folder, count, is_shuffled)
            pa.default_memory_pool().release_unused()
            ctypes.CDLL(None).malloc_trim(0)  # or the work would hide in memory that was freed earlier
            sizes = [own_bytes()]
            thread = threading.Thread(target=step)
            thread.start()
            while thread.is_alive():
                sizes.append(own_bytes())
                time.sleep(0.002)
        return "shuffled" if is_shuffled else "in order", f"{(max(sizes) - sizes[0]) / count:.0f} bytes"

    table([f"{count:,} rows, 1% new", "Peak of extra memory, a row"], map(row, (False, True)))


if __name__ == "__main__":
    shims.install("datasets")
    datasets.disable_progress_bar()
    parts = {"keeping": keeping, "rowwise": rowwise, "memory": memory}
    for part in sys.argv[1:] or parts:
        parts[part]()
