"""Four faults that shims mends, each in a small job that is run without and with it.

Needs datasets and PyStemmer. It downloads nothing, and leaves nothing behind.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def workers(data, args):
    """A native object goes to two workers."""
    import Stemmer

    stemmer = Stemmer.Stemmer("english")
    rows = data.map(lambda row: {"text": " ".join(stemmer.stemWords(row["text"].split()))}, num_proc=2)
    return repr(rows[0]["text"])


def recompute(data, args):
    """The function holds all the arguments, and reads one."""
    before = set(Path("data").glob("cache-*.arrow"))
    data.map(lambda row: {"text": row["text"][: args.max_length]})
    return "loaded from the cache" if before == set(Path("data").glob("cache-*.arrow")) else "computed again"


def stale(data, args):
    """The function reads a file."""

    def drop_stop_words(row):
        stop_words = Path("stop_words.txt").read_text().split()
        return {"text": " ".join(word for word in row["text"].split() if word not in stop_words)}

    return repr(data.map(drop_stop_words)[0]["text"])


def slow(row):
    time.sleep(0.005)
    print(row["id"], flush=True)
    return {"square": row["id"] ** 2}


def job(args):
    if args.shims:
        import shims.auto  # noqa: F401  # the only difference
    import datasets

    if args.long:
        if not os.path.exists("numbers"):
            datasets.Dataset.from_dict({"id": range(400)}).save_to_disk("numbers")
        datasets.load_from_disk("numbers").map(slow)
        return
    if not os.path.exists("data"):
        datasets.Dataset.from_dict({"text": ["the cats are running", "a dog sleeps"]}).save_to_disk("data")
    for each in (workers, recompute, stale):
        try:
            print(each(datasets.load_from_disk("data"), args))
        except Exception as error:
            print(f"crashed with a {type(error).__name__}")


def second_run(*options):
    """What each job gives when it is run again, with another learning rate and another stop word."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "HF_HOME": folder, "SHIMS_CACHE": folder, "SHIMS_AUTO": "0"}
        for rate, stop_words in (("0.1", "the"), ("0.2", "the are")):
            Path(folder, "stop_words.txt").write_text(stop_words)
            command = [sys.executable, os.path.abspath(__file__), "--learning-rate", rate, *options]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(done.stderr)
        return [*done.stdout.splitlines(), after_a_kill([*command, "--long"], folder, environment)]


def after_a_kill(command, folder, environment):
    """What a long job does when it is run again, after it was killed at row 360."""
    options = {"cwd": folder, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **options) as process:
        for line in process.stdout:
            if line == "360\n":
                process.kill()
    first_row = subprocess.run(command, check=True, **options).stdout.partition("\n")[0]
    return "starts over" if first_row == "0" else "goes on from its last checkpoint"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learning-rate", type=float, help="run the jobs once, in this folder")
    parser.add_argument("--max-length", type=int, default=8)
    parser.add_argument("--long", action="store_true", help="run the long job instead")
    parser.add_argument("--shims", action="store_true")
    arguments = parser.parse_args()
    if arguments.learning_rate:
        job(arguments)
    else:
        titles = ["A stemmer goes to two workers", "The learning rate changes", "'are' is added to stop_words.txt"]
        titles.append("A job is killed at row 360 of 400")
        for title, without, with_shims in zip(titles, second_run(), second_run("--shims")):
            print(f"{title}\n  without shims: {without}\n  with shims:    {with_shims}")
