"""The digest of a step's rows, and a hit that checks many files: `python benchmarks/steps.py [rows] [check]`."""

import os
import sys
import tempfile
import time

from fingerprint import ms, table
from measure import extra_megabytes, seconds


def rows():
    import datasets

    from shims.hashers.datasets import rows

    with tempfile.TemporaryDirectory() as folder:
        datasets.Dataset.from_dict({"text": [f"{n} words " * 50 for n in range(200_000)]}).save_to_disk(folder)
        data = datasets.load_from_disk(folder)

        def row(name, **options):
            def copy():
                return data.map(dict, load_from_cache_file=False, new_fingerprint="copy", **options)

            result = copy()
            times = seconds({"map": copy, "digest": lambda: rows.of(result)}, 5)
            return name, ms(times["map"]), ms(times["digest"]), f"{times['digest'] / times['map']:.1%}"

        header = ["Copying 200,000 rows of 600 bytes", "The map, without shims", "Their digest", "Share"]
        table(header, [row("row by row"), row("in batches", batched=True)])


def check():
    import datasets

    import shims

    shims.install("datasets")

    def row(count):
        with tempfile.TemporaryDirectory() as folder:
            paths = [os.path.join(folder, str(index // 1000), f"{index}.jpg") for index in range(count)]
            for path in paths:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.close(os.open(path, os.O_CREAT))
            time.sleep(0.1)
            datasets.Dataset.from_dict({"path": paths}).save_to_disk(f"{folder}/data")
            data = datasets.load_from_disk(f"{folder}/data")

            def step():
                data.map(lambda rows: {"size": list(map(os.path.getsize, rows["path"]))}, batched=True)

            def bare():
                for path in paths:
                    os.stat(path)

            step()
            times = seconds({"hit": step, "stat": bare}, 5)
            ratio = f"{times['hit'] / times['stat']:.1f}"
            return f"{count:,}", f"{ms(times['hit'])}, +{extra_megabytes(step):,.0f} MB", ms(times["stat"]), ratio

    table(["Recorded files", "A hit", "A loop of `os.stat`", "Ratio"], map(row, (100_000, 1_000_000)))


if __name__ == "__main__":
    import datasets

    datasets.disable_progress_bar()
    parts = {"rows": rows, "check": check}
    for part in sys.argv[1:] or parts:
        parts[part]()
