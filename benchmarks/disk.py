"""`cache` and `clean` on 100,000 files, beside `du` and `rm`: `python benchmarks/disk.py`."""

import os
import subprocess
import sys
import tempfile
import time

from fingerprint import table

# Each result of joblib is four files, in a folder of its own.
JOB = """
import shims.auto, joblib
@joblib.Memory("store", verbose=0).cache
def same(n): return n
for n in range(25_000): same(n)
"""


def main(folder):
    variables = {**os.environ, "SHIMS_CACHE": f"{folder}/shims", "HF_DATASETS_CACHE": f"{folder}/datasets"}

    def seconds(*command):
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, env=variables, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    def row(arguments, peer):
        ours, theirs = seconds(sys.executable, "-m", "shims", *arguments.split()), seconds(*peer.split())
        return f"`{arguments}`", f"{ours:.1f} s", f"`{peer}`: {theirs:.1f} s", f"{ours / theirs:.1f}"

    with open(f"{folder}/job.py", "w") as file:
        file.write(JOB)
    seconds(sys.executable, "job.py")
    seconds("cp", "-a", "store", "copy")
    os.sync()
    table(
        ["Command", "Time", "Peer", "Ratio"],
        [row("cache", "du -s copy"), row("clean --yes --max-size 0", "rm -r copy")],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(name)
