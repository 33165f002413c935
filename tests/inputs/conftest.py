"""The `judge` fixture: it runs a small project with shims, and compares the rows with those of a run with no cache.

A test gives a whole project as one text. The text starts with the script, and a line `--- name` begins another file.
`«a|b»` stands for "a" in the project's first version (side 1), and for "b" in its second (side 2)::

    judge.assert_follows('''
        ds = ds.map(lambda row: {"x": open("word.txt").read()})
        --- word.txt
        «cat|dog»
    ''')

This runs each side twice on one cache. Every run must give the right rows, and the second run of each side must hit.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from .jobs import Job

TEXTS = ["the cat sat", "a dog", "the cat sat", "cats and dogs ran far", "b", "a cat and the dog"]
# Every script starts with this. `show` prints rows and other values, and the last line of output is what is judged.
START = """\
from datasets import Dataset, DatasetDict, load_from_disk
ds = load_from_disk("data")
def show(*results): print(repr([[*each.with_format(None)] if isinstance(each, Dataset) else each for each in results]))
"""


class Run(NamedTuple):
    """The outcome of one run of a script."""

    rows: str | None  # the last line that the script printed, or None if it failed
    computed: int  # how many steps were computed, and not loaded
    errors: str  # standard error, with the warnings


class Server:
    """A process that has imported datasets, and runs each script in a fork of itself. See `server.py`."""

    def __init__(self, mode, seed):
        """``mode`` is "cached" or "uncached". ``seed`` is the process's hash seed."""
        self.process = subprocess.Popen(
            [sys.executable, "-c", f"__import__('server').serve({mode!r})"],
            cwd=Path(__file__).parent,
            env={**os.environ, "PYTHONHASHSEED": str(seed)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def run(self, folder, arguments, variables):
        """Run main.py in ``folder``, and return its exit status."""
        print(json.dumps([str(folder), arguments, variables]), file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())


def files_of(text, side):
    """Return the content of each file of a project, by name, for one side of the project's text."""
    text = re.sub(r"(?s)«(.*?)\|(.*?)»", lambda match: match[side], textwrap.dedent(text))
    script, *names_and_contents = re.split(r"(?m)^--- (.+)\n", text)
    if "show(" not in script:
        script += "\nshow(ds)\n"
    files = {"main.py": START + script}
    files.update(zip(names_and_contents[::2], names_and_contents[1::2]))
    files.pop("-", None)  # The name «a.txt|-» takes a file away on side 2.
    return files


class Copy:
    """One copy of a project, with its own dataset and caches.

    `root` has the caches and the output of the last run. The project's files are in `folder`, inside `root`.
    """

    def __init__(self, root, data, servers):
        self.root = root
        self.folder = root / "project"
        self._servers = servers  # They take turns, so that consecutive runs have different hash seeds.
        self._runs = 0
        self._files = {}  # as last written
        shutil.copytree(data, self.folder / "data")

    def write(self, text, side=1):
        """Make the project's files those of ``text``. A file whose content stays the same is not touched."""
        files = files_of(text, side)
        for name in self._files.keys() - files.keys():
            (self.folder / name).unlink()
        for name, content in files.items():
            if content != self._files.get(name):
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(content, encoding="utf-8")
        if files.get("prepare.py") != self._files.get("prepare.py"):  # This script makes the files that aren't text.
            subprocess.run([sys.executable, "prepare.py"], cwd=self.folder, check=True)
        self._files = files
        return self

    def run(self, *arguments, fresh=False, **variables):
        """Run the script with these arguments and environment variables; if ``fresh``, in a new interpreter."""
        records_before = self._record_versions()
        variables = {"SHIMS_CACHE": str(self.root / "shims"), **variables}
        self._runs += 1
        if fresh:
            status = self._run_in_new_interpreter(arguments, variables)
        else:
            server = self._servers[self._runs % len(self._servers)]
            status = server.run(self.folder, arguments, variables)

        output = (self.root / "out").read_text(encoding="utf-8")
        errors = (self.root / "errors").read_text(encoding="utf-8")
        rows = None if status else output.splitlines()[-1]
        # Each computation writes records, and the shards of one computation share the name of their result.
        new_results = {result for _, _, result in self._record_versions() - records_before}
        return Run(rows, len(new_results), errors)

    def records(self):
        """Return the paths of all records."""
        return sorted(self.root.rglob("*.record"))

    def _run_in_new_interpreter(self, arguments, variables):
        variables = {**os.environ, "HF_DATASETS_CACHE": str(self.root / "datasets"), **variables}
        command = [sys.executable, "-B", "main.py", *arguments]
        with open(self.root / "out", "w") as out, open(self.root / "errors", "w") as errors:
            return subprocess.run(command, cwd=self.folder, env=variables, stdout=out, stderr=errors).returncode

    def _record_versions(self):
        """Return the path, the time and the result's name of each record. A damaged record has no name."""
        from shims._inputs import record

        versions = set()
        for path in self.records():
            stored = record.load(str(path))
            versions.add((path, path.stat().st_mtime_ns, stored.result if stored else ""))
        return versions


class Judge:
    """Compares runs that have shims and a cache with runs that have neither."""

    def __init__(self, root, data, servers):
        self._root = root
        self._data = data
        self._uncached_servers = servers[:1]
        self._cached_servers = servers[1:]
        self._copies = 0
        self.copy = Copy(root / "cached", data, self._cached_servers)  # the copy that is judged
        self.errors = ""  # of the last run that `runs` made

    def new_copy(self, *, cached):
        """Return another copy, with empty caches. Unless it is ``cached``, it runs without shims or any cache."""
        self._copies += 1
        servers = self._cached_servers if cached else self._uncached_servers
        return Copy(self._root / f"copy {self._copies}", self._data, servers)

    def truth(self, text, side=1, **variables):
        """Return the right rows for one side: those of a run with no cache."""
        run = self.new_copy(cached=False).write(text, side).run(**variables)
        assert run.rows is not None, run.errors
        return run.rows

    def runs(self, text, sides, may_warn=False):
        """Run these sides in turn on one cache, and assert that each run gives the right rows.

        Returns the right rows by side, and a list of how many steps each run computed.
        """
        truths = {side: self.truth(text, side) for side in set(sides)}
        computed = []
        for side in sides:
            run = self.copy.write(text, side).run()
            assert run.rows == truths[side], run.errors
            assert may_warn or "ShimsWarning" not in run.errors
            self.errors = run.errors
            computed.append(run.computed)
        return truths, computed

    def assert_follows(self, text):
        """Assert that the change from side 1 to side 2 shows in the rows, and that each side hits on its second run."""
        truths, (first, first_again, _, second_again) = self.runs(text, (1, 1, 2, 2))
        assert truths[1] != truths[2], "the two variants behave alike, so this case tests nothing"
        assert first > 0
        assert (first_again, second_again) == (0, 0)

    def assert_hits(self, text, may_compute=0):
        """Assert that side 2 has the rows of side 1, and computes exactly ``may_compute`` steps after it."""
        truths, (first, second) = self.runs(text, (1, 2))
        assert truths[1] == truths[2]
        assert first > 0
        assert second == may_compute


@pytest.fixture(scope="session")
def _served(tmp_path_factory, _private_environment):
    """The dataset's folder and the servers, which all tests share. The first server is the uncached one."""
    import datasets

    data = tmp_path_factory.mktemp("steps") / "data"
    datasets.Dataset.from_dict({"id": list(range(len(TEXTS))), "text": TEXTS}).save_to_disk(str(data))
    servers = [Server("uncached", 1), Server("cached", 2), Server("cached", 3)]
    yield data, servers
    for server in servers:
        server.process.communicate()


@pytest.fixture
def judge(tmp_path, _served):
    return Judge(tmp_path, *_served)


@pytest.fixture
def job(judge):
    return Job(judge)
