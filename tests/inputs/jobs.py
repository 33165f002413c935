"""A job on 400 rows that counts its calls and can break off, for the tests of kept rows.

A test's script calls `work(n)` once for each row. `Job.run(at="raise 360")` has that raise at row 360. Before a kill it
pauses at row 300, so that a timed checkpoint is due. shims sees nothing of this, as it sees no power cut.
"""

import os
import textwrap

import pytest

from ..support import LANE

keeps_rows = pytest.mark.skipif(LANE == "2022", reason="rows are kept from datasets 2.14 on")

START = """\
import asyncio, glob, json, os, random, shims, signal, time
import numpy as np
from datasets import Features, Value, load_dataset

os.setpgid(0, 0)
HOW, _, AT = os.environ.get("AT", "").partition(" ")
if HOW in ("kill", "raise-later"):
    from shims.hashers.datasets.pieces import keeper
    keeper.TICK_SECONDS, keeper.PAUSE_PER_COST = 0.2, 0

@shims.ignore("HOW", "AT")
def work(n):
    if HOW in ("kill", "raise-later") and n % 200 == 100:
        time.sleep(0.25)
    if HOW and n == int(AT):
        if HOW == "kill":
            while glob.glob("*/tmp*")[1:]:  # until the other workers have ended
                time.sleep(0.1)
            time.sleep(0.3)
            os.killpg(0, signal.SIGKILL)
        raise {"interrupt": KeyboardInterrupt, "exit": SystemExit}.get(HOW, ZeroDivisionError)
    os.write(2, b"<row>")
    return n

def show(*results):
    def plain(result):
        if not isinstance(result, Dataset):
            return result
        return result.features, result.with_format("arrow")[:].to_pydict()
    print(ascii(list(map(plain, results))))

if not os.path.exists("numbers"):
    Dataset.from_dict({"n": list(range(400)), "text": [f"row {n}" for n in range(400)]}).save_to_disk("numbers")
ds = load_from_disk("numbers")
"""


def has_async():
    import datasets

    return hasattr(datasets.config, "MAX_NUM_RUNNING_ASYNC_MAP_FUNCTIONS_IN_PARALLEL")


class Job:
    def __init__(self, judge):
        self._judge = judge
        self.copy = judge.copy
        self.errors = ""

    def write(self, text, side=1):
        self._text = START + textwrap.dedent(text)
        self._side = side
        if "show(" not in text:
            script, separator, files = self._text.partition("\n--- ")
            self._text = f"{script}\nshow(ds){separator or chr(10)}{files}"
        self.copy.write(self._text, side)
        return self

    def breaks(self, at, **variables):
        run = self.copy.run(AT=at, **variables)
        self.errors = run.errors
        assert run.rows is None
        assert "ShimsWarning" not in run.errors, run.errors
        return self

    def fails(self):
        """Return the errors of a run that fails by itself."""
        run = self.copy.run()
        assert run.rows is None
        return run.errors

    def computes(self, **variables):
        """Run to the end, assert that the result is that of datasets alone, and return how many rows were computed."""
        run = self.copy.run(**variables)
        self.errors = run.errors
        truth = self._judge.truth(self._text, self._side)
        is_right = run.rows == truth  # pytest would take long to compare them
        assert is_right, f"{run.errors.replace('<row>', '')}\n{os.path.commonprefix([run.rows or '', truth])[-300:]}"  # noqa: RUF071
        assert "ShimsWarning" not in run.errors, run.errors
        return run.errors.count("<row>")

    def files(self, *patterns):
        return sorted(path for pattern in patterns for path in self.copy.root.rglob(pattern))

    def leftovers(self):
        return [path.name for path in self.files("*.piece", "*.rows", "*.begun", "*.partial", "tmp*", "*-new*")]
