import os

import pytest
from hypothesis import HealthCheck, settings

from .support import Project

pytest.register_assert_rewrite("tests.fingerprint.variants")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Tests and their subprocesses see none of the user's settings, and leave nothing in the user's caches."""
    root = tmp_path_factory.mktemp("caches")
    for name in [name for name in os.environ if name.startswith("SHIMS_")]:
        del os.environ[name]
    os.environ.update(
        SHIMS_CACHE=str(root / "shims"),
        HF_DATASETS_CACHE=str(root / "datasets"),
        HF_MODULES_CACHE=str(root / "modules"),
        HF_DATASETS_OFFLINE="1",
        TOKENIZERS_PARALLELISM="false",
        OMP_NUM_THREADS="1",
    )


@pytest.fixture
def project(tmp_path, tmp_path_factory, monkeypatch):
    # In a shared cache, a step would find the result that another test's project has for the same rows.
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path_factory.mktemp("datasets")))
    return Project(tmp_path)
