import json
import os

import pytest


class Disk:
    """A project with caches of its own. A script adds a line to the file "computed" for each step that it computes."""

    def __init__(self, project):
        self.root = project.root
        self.write = project.write
        self._project = project

    def variables(self, user="me"):
        caches = {"SHIMS_CACHE": str(self.root / user), "HF_DATASETS_CACHE": str(self.root / "hf")}
        return {**caches, "HF_DATASETS_DISABLE_PROGRESS_BARS": "1", "SHIMS_STRICT": "1"}

    def python(self, *args, user="me", status=0, **variables):
        return self._project.python(*args, env={**self.variables(user), **variables}, status=status)

    def run(self, *args, **options):
        """Run a script, and return what it computed."""
        log = self.root / "computed"
        log.write_text("")
        self.python(*args, **options)
        return sorted(set(log.read_text().split()))

    def clean(self, *args, **options):
        return self.python("-m", "shims", "clean", *args, **options).stdout

    def listing(self, **options):
        return json.loads(self.python("-m", "shims", "cache", "--json", **options).stdout)

    def results(self, **options):
        return self.listing(**options)["results"]

    def files(self, pattern="*"):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob(pattern) if path.is_file())

    def age(self, result, days):
        """Move the last use of a result of joblib into the past."""
        for mark in self.root.joinpath(result["files"][0]).parent.glob("*.use"):
            os.utime(mark, (mark.stat().st_mtime - days * 24 * 3600,) * 2)


@pytest.fixture
def disk(project):
    return Disk(project)
