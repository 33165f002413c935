"""Workers that die, in each kind of pool. It prints what the driver sees."""

import shims.auto  # noqa: F401, I001

import concurrent.futures
import json
import multiprocessing
import os
import signal
import sys
import time


def work(item):
    if item == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if item == "exit":
        os._exit(3)
    if item == "unloadable":
        return Unloadable()
    if item == "slow":
        time.sleep(0.3)
    return item


class Unloadable:
    def __reduce__(self):
        return int, ("no number",)


def outcome(function, *args):
    try:
        return function(*args)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def drain(results):
    return [outcome(next, results) for _ in range(3)]


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    report = {}
    with context.Pool(2) as pool:
        jobs = [pool.apply_async(work, (item,)) for item in ("slow", "kill", "after")]
        report["apply"] = [outcome(job.get) for job in jobs]
        report["map"] = outcome(pool.map, work, ["a", "exit", "b"], 1)
        report["imap"] = drain(pool.imap(work, ["a", "kill", "slow"]))
        report["unordered"] = drain(pool.imap_unordered(work, ["kill", "a", "slow"]))
        report["unloadable"] = outcome(pool.apply, work, ("unloadable",))
        report["later"] = pool.map(work, ["a", "b"])
        try:
            pool.apply_async(work, ("kill",)).get(120)
        except multiprocessing.TimeoutError as error:
            report["timeout"] = str(error)
    with context.Pool(2, maxtasksperchild=1) as pool:
        jobs = [pool.apply_async(work, (item,)) for item in ("a", "slow", "kill", "b")]
        pool.close()
        pool.join()
        report["closed"] = [outcome(job.get) for job in jobs]
    with concurrent.futures.ProcessPoolExecutor(2, context) as executor:
        report["executor"] = outcome(executor.submit(work, "kill").result)
    print(json.dumps(report))
