"""Timing several ways to do one thing, interleaved, so that a busy machine slows all of them alike."""

import ctypes
import gc
import os
import pickle
import re
import statistics
import sys
import time


def seconds(contenders, rounds):
    """The median wall time of each. One that is slow gets fewer rounds."""
    times = {name: [] for name in contenders}
    for turn in range(rounds):
        for name, work in contenders.items():
            if turn < 3 or sum(times[name]) < 3:
                gc.collect()
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(found) for name, found in times.items()}


def extra_megabytes(work):
    """How far the resident memory peaks above where it starts. In a fork, on Linux."""
    reader, writer = os.pipe()
    if not os.fork():
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(1)  # its thread pool doesn't survive a fork, and a peer would hang
        ctypes.CDLL(None).malloc_trim(0)  # or the work would hide in memory that was freed earlier
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        before, mapped = _status("VmRSS"), _status("RssFile")
        work()
        # Pages of files, such as weights that are mapped but not yet touched in this fork, are not copies.
        os.write(writer, pickle.dumps(_status("VmHWM") - before - (_status("RssFile") - mapped)))
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as file:
        result = pickle.load(file)
    os.wait()
    return max(result, 0) / 1000


def _status(field):
    with open("/proc/self/status") as file:
        return int(re.search(rf"{field}:\s*(\d+)", file.read())[1])
