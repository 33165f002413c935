import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture
def project(project):
    """A project that has the lexicon library, a model for it, and a cache of its own."""
    shutil.copy(HERE / "lexicon.py", project.root)
    project.write("driver/words.txt", "a b c")
    return project


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIMS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LOADS", str(tmp_path / "loads"))
