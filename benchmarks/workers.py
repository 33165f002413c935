"""Sending the model with each task, against a pool initializer that loads it once.

    python benchmarks/workers.py [--tasks 1000] [--rounds 5]

The two ways take turns in one run, and each figure is the median over the rounds. It needs fugashi and unidic-lite.
"""

from __future__ import annotations

import argparse
import functools
import multiprocessing
import os
import platform
import resource
import statistics
import time
from typing import Any, Callable

import fugashi

import shims.auto  # noqa: F401

WORKERS = 2
TEXT = "麩菓子は、麩を主材料とした日本の菓子。外国人参政権について議論する。" * 20
_tagger: Any = None


def count(tagger: Any, repeats: int) -> int:
    return sum(len(tagger.parse(TEXT)) for _ in range(repeats))


def load() -> None:
    global _tagger
    _tagger = fugashi.Tagger("-Owakati")


def count_with_global(repeats: int) -> int:
    return count(_tagger, repeats)


def by_initializer(tasks: list[int]) -> list[int]:
    return run(count_with_global, tasks, load)


def by_pickle(tasks: list[int]) -> list[int]:
    return run(functools.partial(count, fugashi.Tagger("-Owakati")), tasks, None)


def run(function: Callable[[int], int], tasks: list[int], initializer: Callable[[], None] | None) -> list[int]:
    pool = multiprocessing.get_context("fork").Pool(WORKERS, initializer)
    results = pool.map(function, tasks, chunksize=1)
    pool.close()
    pool.join()  # so that the workers' time is counted
    return results


def measure(way: Callable[[list[int]], list[int]], tasks: list[int]) -> tuple[float, float, list[int]]:
    def clocks() -> tuple[float, float]:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)

    before, results, after = clocks(), way(tasks), clocks()
    return after[0] - before[0], after[1] - before[1], results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=1000)
    parser.add_argument("--parses", type=int, default=30_000, help="in the whole job")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tasks = [options.parses // options.tasks] * options.tasks
    rounds = []
    for number in range(options.rounds):
        ways = (by_initializer, by_pickle)[:: 1 if number % 2 else -1]
        measured = {way: measure(way, tasks) for way in ways}
        rounds.append((measured[by_initializer], measured[by_pickle]))
        assert measured[by_initializer][2] == measured[by_pickle][2]
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {WORKERS} workers, {options.tasks} tasks")
    for index, clock in enumerate(("wall", "CPU")):
        plain, shimmed = (statistics.median(each[way][index] for each in rounds) for way in (0, 1))
        ratio = statistics.median(each[1][index] / each[0][index] for each in rounds)
        added = statistics.median(each[1][index] - each[0][index] for each in rounds) / options.tasks * 1000
        print(f"{clock:4}  initializer {plain:.2f} s  shims {shimmed:.2f} s  ratio {ratio:.2f}  {added:+.2f} ms a task")


if __name__ == "__main__":
    main()
