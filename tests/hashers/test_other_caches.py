"""The examples of docs/caches.md run, and follow what its table says."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from ..support import needs
from .calls import OFFLINE

pytestmark = needs("tokenizers", wide=True)

PAGE = (Path(__file__).parents[2] / "docs" / "caches.md").read_text(encoding="utf-8")
EXAMPLES = dict(re.findall(r"(?s)\n###? (\w+)\n.*?```python\n(.*?)```", PAGE))
TABLE = {name: cells.split(" | ") for name, cells in re.findall(r"(?m)^\| \[`?(\w+)[.\w`]*\]\(#.*? \| (.*) \|$", PAGE)}

BODY = """\
    import helpers
    with open("calls", "a") as calls, open("notes") as notes:
        calls.write(".")
        return tokenizer.encode(text).ids, "code 1", near(), helpers.far(), notes.read(), random.random()
"""
NEAR = ["import random", 'NEAR = "near global 1"', 'def near(): return NEAR, "near helper 1"']

# Runs the example once for each thing named, with a 2 in place of that thing's 1. Prints whether each run computed.
RUN = """
import shims.auto, importlib, json, linecache, pathlib, random, runpy, sys, tokenizers
sys.dont_write_bytecode = True
files = {
    "example.py": pathlib.Path("example").read_text(),
    "helpers.py": 'FAR = "far global 1"\\ndef far(): return FAR, "far helper 1"',
    "notes": "file 1",
    "tokenizer.json": tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "argument 1": 1}, "a")).to_str(),
}
calls, computed = pathlib.Path("calls"), []
for change in sys.argv[1:]:
    for name, text in files.items():
        pathlib.Path(name).write_text(text.replace(f"{change} 1", f"{change} 2"))
    calls.write_text("")
    linecache.clearcache(), importlib.invalidate_caches(), sys.modules.pop("helpers", None)
    importlib.import_module("helpers")
    random.seed(change == "seed")
    made = runpy.run_path("example.py", run_name="__main__")
    if "load" in made:
        made["load"].clear()
    computed.append(made["key"] if "key" in made else bool(calls.read_text()))
print(json.dumps(computed))
"""
CHANGES = ["argument", "code", "near helper", "near global", "far helper", "far global", "seed", "file"]


def measure(project, example, env=OFFLINE):
    """Whether a second process hits, and the cache's row of the table."""
    example = example.replace("    return tokenizer.encode(text).ids\n", BODY)
    example = re.sub(r"(?m)^( *)from tokenizers .*", lambda line: f"\n{line[1]}".join([line[0], *NEAR]), example)
    project.write("example", re.sub(r"print\((.*\.key)\)", r"key = \1", example))
    (first,), (second, again, *changed) = (project.run(RUN, *each, env=env) for each in (["-"], ["-", "-", *CHANGES]))
    if isinstance(first, str):  # Dask stores nothing, so its keys are compared
        first, second, again, *changed = True, *(key != first for key in (second, again, *changed))
    assert first and not again
    argument, code, *helpers, seed, file = ("yes" if computed else "no" for computed in changed)
    by_place = {"yes yes yes yes": "yes", "yes yes no no": "in the script", "no no no no": "no"}
    return not second, [argument, code, by_place[" ".join(helpers)], file, seed]


@pytest.mark.parametrize(
    "cache", [pytest.param(name, marks=needs(name, wide=True)) for name in ("cachier", "diskcache", "joblib", "marimo")]
)
def test_a_cache_on_disk_hits_in_the_next_run_and_follows_what_the_table_says(project, cache):
    assert measure(project, EXAMPLES[cache]) == (True, TABLE[cache])


@needs("streamlit", wide=True)
def test_streamlit_follows_what_the_table_says(project):
    assert measure(project, EXAMPLES["Streamlit"])[1] == TABLE["Streamlit"]


@needs("diskcache", wide=True)
def test_diskcache_follows_the_code_under_the_name_that_the_manual_gives(project):
    line = re.search(r"`(encode = cache.memoize.*?)`", PAGE)[1]
    example = EXAMPLES["diskcache"].replace("@cache.memoize()", "")
    assert measure(project, example.replace("print(", f"{line}\nprint(")) == (True, ["yes", "yes", "yes", "no", "no"])


@needs("dask", wide=True)
def test_dask_follows_what_the_table_says(project):
    hits, row = measure(project, EXAMPLES["Dask"])
    keys = set()
    for number in (1, 2):
        project.write("imported.py", f"def work(): return {number}")
        keys.add(project.run("import shims.auto, dask, imported; print(dask.delayed(imported.work, pure=True)().key)"))
    assert hits and len(keys) == 1 and row[1] == "yes"
    assert [row[0], "in the script", *row[2:]] == TABLE["Dask"]


@pytest.fixture
def prefect_settings(tmp_path):
    """Those for a server on loopback. Left to itself, each process would start its own, which is slow."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    url = f"http://127.0.0.1:{port}/api"
    env = {**OFFLINE, "PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_API_URL": url, "NO_PROXY": "127.0.0.1"}
    env["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = "false"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", port]
    command += ["--no-services", "--no-ui", "--analytics-off"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, env={**os.environ, **env}, cwd=tmp_path, stdin=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 300
            while True:
                try:
                    opener.open(f"{url}/health", timeout=60).close()
                    break
                except OSError:
                    assert server.poll() is None and time.monotonic() < deadline
                    time.sleep(0.2)
            yield env
        finally:
            server.terminate()


@needs("prefect", wide=True)
def test_prefect_hits_in_the_next_run_and_follows_what_the_table_says(project, prefect_settings):
    assert measure(project, EXAMPLES["Prefect"], prefect_settings) == (True, TABLE["Prefect"])
