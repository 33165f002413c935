"""What the `workers` shim costs a pool whose tasks travel without it: CPU time with the shim, over that without.

python benchmarks/pools.py [--rounds 7]
"""

import argparse
import dataclasses
import multiprocessing
import os
import resource
import subprocess
import sys


@dataclasses.dataclass
class Row:
    number: int
    text: str


def echo(value):
    return value


# The arguments of `pool.map`, after the function.
JOBS = {
    "20,000 tasks of one number": lambda: (range(20_000), 1),
    "200,000 small objects, in chunks": lambda: ([Row(number, "text") for number in range(200_000)], 1000),
    "1,000,000 dicts, in chunks": lambda: ([{"number": number, "text": "text"} for number in range(1_000_000)], 1000),
    "200 buffers of 1 MB": lambda: ([bytes(1 << 20)] * 200, 1),
}


def work(job, method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        items, chunk_size = JOBS[job]()
        assert len(pool.map(echo, items, chunk_size)) == len(items)
        pool.close()
        pool.join()


def cpu_seconds(job, method, disabled):
    """Of a whole run, with its start and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    environment = {**os.environ, "SHIMS_AUTO": "1", "SHIMS_DISABLE": disabled}
    subprocess.run([sys.executable, __file__, "--job", job, "--method", method], env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--job", help=argparse.SUPPRESS)
    parser.add_argument("--method", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        work(arguments.job, arguments.method)
        return
    for job in JOBS:
        for method in ("fork", "spawn"):
            pairs = [[cpu_seconds(job, method, off) for off in ("workers", "")] for _ in range(arguments.rounds)]
            without, with_shim = map(min, zip(*pairs))
            print(f"{job}, {method}: {without:.2f} s without, ratio {with_shim / without:.2f}")


if __name__ == "__main__":
    main()
