"""Import and ordinary use of each library, at its oldest supported release and at its newest.

`pytest tests/versions -k "oldest and redis"` runs one. The newest is installed for the Python that runs pytest.
"""

import json
import os
import shutil
import subprocess

import pytest

from . import environments
from .ordinary import ORDINARY, OTHER_KEY, REFUSED_WHEN_OLD

OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
OFFLINE["NO_ALBUMENTATIONS_UPDATE"] = "1"


@pytest.fixture
def python(tmp_path, name, release):
    """Runs the Python of a new environment, in a home folder of its own."""
    executable = environments.make(tmp_path / "environment", name, release)
    variables = {**os.environ, **OFFLINE, "HOME": str(tmp_path), "PYTHONUTF8": "1"}
    for variable in ("TEST_LANE", "PYTHONDONTWRITEBYTECODE"):
        variables.pop(variable, None)

    def run(*args):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace", "timeout": 600}
        done = subprocess.run([executable, *args], cwd=tmp_path, env=variables, **options)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        assert "ShimsWarning" not in done.stderr, done.stderr[-3000:]
        return done.stdout

    yield run
    shutil.rmtree(tmp_path / "environment")


def harm(shimmed, plain):
    """What works without shims, and goes another way with them."""
    for part in ("imports", "uses"):
        for what, before in plain[part].items():
            if "value" in before and shimmed[part][what] != before:
                yield f"{what} gave {before}, and with shims {shimmed[part][what]}"


def bad_copies(name, shimmed, copies):
    for kind, key in shimmed["keys"].items():
        if "error" in key:
            yield f"{kind} is neither pickled nor refused: {key['error']}"
        elif "refused" in key and (name, kind) not in REFUSED_WHEN_OLD:
            yield f"{kind} is refused: {key['refused']}"
        elif "value" in key:
            original = [key["value"], shimmed["uses"][kind]["value"]]
            compared = slice(1 if (name, kind) in OTHER_KEY else 0, None)
            if copies[kind].get("value", [])[compared] != original[compared]:
                yield f"{kind} has the fingerprint and result {original}, and its copy {copies[kind]}"


@pytest.mark.parametrize("release", ["oldest", "newest"])
@pytest.mark.parametrize("name", sorted(environments.ROWS))
def test_use(name, python, tmp_path):
    def see(stage):
        python("-m", "tests.versions.use", name, stage, tmp_path)
        return json.loads((tmp_path / f"{stage}.json").read_text())

    shimmed, plain, copies = see("with"), see("without"), see("copies")
    faults = [*harm(shimmed, plain), *bad_copies(name, shimmed, copies)]
    # An old release may lack what an entry of STORED needs, but not these.
    faults += [f"{kind}: {shimmed['uses'][kind]}" for kind in ORDINARY.get(name, ()) if kind not in shimmed["keys"]]
    assert not faults, "\n".join(faults)

    keys = [key["value"] for key in shimmed["keys"].values() if "value" in key]
    assert keys, f"no object travelled: {shimmed['uses']} {shimmed['keys']}"
    assert len(set(keys)) == len(keys), f"two objects have one fingerprint: {shimmed['keys']}"

    (state,) = json.loads(python("-m", "shims", "doctor", name, "--json"))["shims"]
    print(state["distribution"], state["version"])
    assert "could not make" not in state["why"]
