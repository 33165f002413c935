"""The package as users get it: from a wheel or a git URL, into a new environment, outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from .registry.test_activation import PLUGIN, TOY
from .support import LANE, needs

ROOT = Path(__file__).parents[1]

# These download packages, and do the same in every lane.
pytestmark = [needs("peft"), pytest.mark.skipif(LANE is None, reason="run by `nox -s current`")]

JOB = """
import os, shims.auto, datasets, transformers
assert "site-packages" in shims.__file__
open("vocab.txt", "w", encoding="utf-8").write("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\n日本\\nの\\n")
tokenizer = transformers.BertJapaneseTokenizer("vocab.txt", word_tokenizer_type=os.environ["WORDS"])
if not os.path.exists("data"):
    datasets.Dataset.from_dict({"text": ["日本の菓子"] * 2}).save_to_disk("data")
before = os.listdir("data")
data = datasets.load_from_disk("data").map(lambda row: tokenizer(row["text"]), num_proc=2)
print(data[0]["input_ids"], os.listdir("data") == before)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def build(source, folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(Path(folder).glob("*.whl"))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a git repository of its own."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "shims", folder / "shims", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "shims-auto.pth"):
        shutil.copy(ROOT / name, folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *command, cwd=folder)
    return folder


@pytest.fixture
def python(tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    return tmp_path / "env" / "bin" / "python"


def install(python, *requirements):
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *requirements)


def test_a_wheel_works_with_no_library_and_with_a_plugins_wheel(source, python, project):
    wheel = build(source, project.root / "wheels")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"shims/py.typed", "shims-auto.pth"} <= set(names) and any(name.endswith("LICENSE") for name in names)
    project.write("plugin/toy.py", TOY)
    project.write("plugin/toy_shim.py", PLUGIN)
    settings = """
        [project]
        name = "toy"
        version = "1"
        [project.entry-points.shims]
        toy = "toy_shim"
        [tool.setuptools]
        py-modules = ["toy", "toy_shim"]
    """
    project.write("plugin/pyproject.toml", settings)
    install(python, wheel, build(project.root / "plugin", project.root / "plugin wheels"))

    waits = "import sys, shims.auto; print('toy_shim' in sys.modules, len(shims.fingerprint([1])))"
    assert run(python, "-W", "error", "-c", waits, cwd=project.root) == "False 32"
    script = project.write("main.py", "import copy, toy; print(copy.deepcopy(toy.Handle(':memory:'))._name)")
    assert run(python.with_name("shims"), "run", script, cwd=project.root) == ":memory:"


def test_the_extras_install_from_a_git_url_and_run_the_main_job(source, python, project, monkeypatch):
    script = project.write("job.py", JOB)
    for extra, words, ids in (("transformers", "basic", [2, 1, 3]), ("ja", "mecab", [2, 5, 6, 1, 3])):
        install(python, f"pickle-shims[{extra}] @ git+{source.as_uri()}")
        monkeypatch.setenv("WORDS", words)
        assert [run(python, script, cwd=project.root) for _ in range(2)] == [f"{ids} False", f"{ids} True"]
