"""What all tests share: getting a real library, and running a script as a user would."""

import importlib.util
import json
import os
import subprocess
import sys
import textwrap

import pytest

# A library that a lane's requirements bring must be there. Under plain pytest, a missing one skips.
LANE = os.environ.get("TEST_LANE")
_IS_FULL = LANE is None or bool(os.environ.get("TEST_FULL"))
_ONLY_IN_FULL = {"annoy", "fasttext", "kenlm", "pyspark"}  # these need a compiler or Java
_IN_CORE = {"cloudpickle", "numpy"}
_IN_ALL_OTHERS = _IN_CORE | {"datasets", "fugashi", "ipadic", "joblib", "pandas", "pyarrow", "regex", "tokenizers"}
_IN_ALL_OTHERS |= {"torch", "transformers", "unidic_lite"}
_HAS = {
    "core": _IN_CORE,
    "2022": _IN_ALL_OTHERS | {"sent2vec"},
    "2024": _IN_ALL_OTHERS | {"dask", "faiss", "h5py", "onnxruntime", "peft", "sentencepiece", "spacy", "tree_sitter"},
    "wide": _IN_CORE | {"datasets"},
    "2025": _IN_ALL_OTHERS | {"faiss", "sentencepiece", "tree_sitter"},
}


def needs(*libraries, wide=False):
    """A mark for tests that use these libraries, by import name. It imports none of them."""
    missing = [name for name in libraries if importlib.util.find_spec(name) is None]
    expected = _HAS.get(LANE, set(missing) - {"sent2vec"} if LANE else set())
    if wide:
        expected = set(missing) if LANE == "wide" else set()
        missing += ["the wide lane"] * (LANE not in (None, "wide"))
    if expected.intersection(missing) - (set() if _IS_FULL else _ONLY_IN_FULL):
        pytest.fail(f"the {LANE} lane must have {missing}", pytrace=False)
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


class Project:
    """A folder with a user's files in it."""

    def __init__(self, root):
        self.root = root
        self._runs = 0

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        # Python would take an edit of the same length, made within a second, for no edit.
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            compiled.unlink()
        return path

    def python(self, *args, env=None, status=0, timeout=600, cwd=None):
        """Run Python here, with a new hash seed each time."""
        self._runs += 1
        environment = {**os.environ, "PYTHONHASHSEED": str(self._runs), "PYTHONUTF8": "1", **(env or {})}
        done = subprocess.run(
            [sys.executable, *map(str, args)],
            cwd=cwd or self.root,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
        )
        assert status is None or done.returncode == status, f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def run(self, script, *args, **options):
        """Run a script as main.py. Returns what it last printed, parsed if that is JSON."""
        return self.report(self.write("main.py", script), *args, **options)

    def report(self, *args, **options):
        lines = self.python(*args, **options).stdout.strip().splitlines() or [""]
        try:
            return json.loads(lines[-1])
        except ValueError:
            return lines[-1]
