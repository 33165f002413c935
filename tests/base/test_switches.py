"""Switches as people type them: each does what it says, or says why not."""

import os

import pytest

import shims
from shims._base import switches

KEY = "import json, shims.auto; print(shims.fingerprint(json.dumps))"


@pytest.mark.parametrize("value", ["1", "true", "True", "YES", "on", " 1 ", "1\r", '"true"', "'1'"])
def test_these_mean_on(monkeypatch, value):
    monkeypatch.setenv("SHIMS_STRICT", value)
    assert switches.is_on("SHIMS_STRICT")


@pytest.mark.parametrize("value", ["0", "false", "FALSE", "no", "Off", "0\r", '"0"'])
def test_these_mean_off(monkeypatch, value):
    monkeypatch.setenv("SHIMS_OBSERVE", value)
    assert not switches.is_on("SHIMS_OBSERVE", default=True)


@pytest.mark.parametrize(
    ("switch", "value", "complaint"),
    [
        ("SHIMS_STRICT", "maybe", "SHIMS_STRICT='maybe' is neither on nor off, so it is off"),
        ("SHIMS_STRIKT", "1", "SHIMS_STRIKT is no switch"),
        ("SHIMS_DISABLE", "torch,fugash", "'fugash', which is no shim"),
    ],
)
def test_a_mistake_warns_once_at_the_start_and_breaks_nothing(project, switch, value, complaint):
    done = project.python("-c", KEY, env={switch: value})
    assert done.stderr.count(complaint) == 1
    assert project.python("-W", "error", "-c", KEY, env={switch: value}).stdout == done.stdout != ""


def test_a_word_has_the_effect_of_its_digit(project):
    keys = [project.report("-c", KEY, env={"SHIMS_VERSIONS": value}) for value in ("1", "0", "False")]
    assert keys[0] != keys[1] == keys[2]
    script = "import sys; print('shims.why' in sys.modules)"
    assert project.report("-c", script, env={"SHIMS_AUTO": "true", "SHIMS_WHY": "yes"}) == "True"
    assert project.report("-c", script, env={"SHIMS_AUTO": "false", "SHIMS_WHY": "yes"}) == "False"


@pytest.mark.parametrize("value", ["PyStemmer", "stemmer", "Stemmer", "torch, stemmer", "true", "ALL"])
def test_a_shim_is_disabled_under_any_of_its_names(project, value):
    script = "import shims; shims.install('stemmer'); print('shims.libraries.stemmer' in __import__('sys').modules)"
    assert project.report("-W", "error", "-c", script, env={"SHIMS_DISABLE": value}) == "False"


@pytest.mark.parametrize(("value", "size"), [("true", 7), ("off", None), ("2 MB", 2 * 10**6), ("1.5KiB", 1536)])
def test_sizes(monkeypatch, value, size):
    monkeypatch.setenv("SHIMS_EMBED", value)
    assert switches.size("SHIMS_EMBED", when_on=7) == size


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setenv("SHIMS_PATH", os.pathsep.join(["~/a", " b"]))
    assert [os.path.normpath(path) for path in switches.folders("SHIMS_PATH")] == [str(tmp_path / "home" / "a"), "b"]
    (tmp_path / "home").mkdir()
    shims.explain([1]).save("~/last.json")
    assert shims.File("~/last.json").path == str(tmp_path / "home" / "last.json")
    assert not shims.diff(shims.explain.load("~/last.json"), [1])
    assert not (tmp_path / "~").exists()
