"""The test lanes. `nox` runs LANES, and `nox -t weekly` the rest. `nox -s core -- -k name` passes arguments on."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

LANES = ["current", "lint", "wide", "2022", "core"]
WEEKLY = ["weekly"]

nox.options.sessions = ["lanes"]
nox.options.default_venv_backend = "venv"
nox.options.error_on_missing_interpreters = True

# The tests whose outcome depends on the version of a library.
OF_LIBRARIES = [f"tests/{name}" for name in ("hashers", "libraries", "old_pickles", "inputs")]
CACHES = [f"tests/hashers/test_{name}.py" for name in ("diskcache", "other_caches", "streamlit")]
OF_WIDE = ["tests/libraries/wide", "tests/old_pickles", "tests/guest/test_kinds.py", *CACHES]
OF_WIDE += ["tests/workers/test_jupyter.py"]
TESTED = ["-c", "tests/requirements/tested.txt"]
# What each usual lane leaves to its weekly run in full. `current` runs all that `2022` leaves out.
SLOW = {
    "current": ["test_packaging.py::test_the_extras_install_from_a_git_url_and_run_the_main_job"],
    "wide": ["hashers/test_other_caches.py::test_prefect_hits_in_the_next_run_and_follows_what_the_table_says"],
    "2022": [
        "cleaning/test_runs.py",
        "explain/test_why.py",
        "fingerprint/test_tables.py",
        "guest/test_guard.py::test_a_job_gives_the_right_rows_wherever_shims_fails",
        "hashers/test_datasets.py::test_every_code_case_gives_the_same_verdict_through_a_real_map",
        *(f"inputs/test_{name}.py" for name in ("histories", "seeds", "state")),
        "libraries/test_architectures.py",
        "loader/test_engines.py",
    ],
}


def python(version):
    """pyenv's, which is often installed but not enabled. Otherwise nox looks on PATH, and then downloads it."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(next(iter(sorted(root.glob(f"versions/{version}.*/bin/python"))), version))


def install(session, requirements, *pip_options):
    session.run("python", "-m", "pip", "install", "--upgrade", "pip", silent=True)
    # Most of the installed modules are never imported, so each is compiled when it first is.
    session.install("--no-compile", "-e", ".", "-r", f"tests/requirements/{requirements}.txt", *pip_options)
    session.env["PYTHONDONTWRITEBYTECODE"] = ""


def install_wide(session, requirements="wide"):
    session.install("--no-deps", "openvino==2026.5.1")  # without its telemetry package
    install(session, requirements)


def test(session, lane, *arguments, full=False):
    """A full run has the slow tests too, and the libraries that need Java or a compiler."""
    variables = {"TEST_LANE": lane, **({"TEST_FULL": "1", "TEST_FAULTS": "400"} if full else {})}
    slow = [] if full else [f"--deselect=tests/{name}" for name in SLOW.get(lane, ())]
    session.run("pytest", "-n", "2", "--dist", "loadfile", *arguments, *slow, *session.posargs, env=variables)


@nox.session(python=False)
def lanes(session):
    """Each of LANES, two at a time: installing keeps only one core busy."""

    def fails(lane):
        command = [sys.executable, "-m", "nox", "-s", lane, "--", *session.posargs]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process:
            for line in process.stdout:
                print(f"{lane}: {line}", end="", flush=True)
        return process.returncode != 0

    with ThreadPoolExecutor(2) as pool:
        failed = [lane for lane, has_failed in zip(LANES, pool.map(fails, LANES)) if has_failed]
    if failed:
        session.error(f"these lanes failed: {', '.join(failed)}")


@nox.session(python=python("3.11"))
def lint(session):
    """ruff on all code, and mypy on the source."""
    session.install("ruff==0.17.8", "mypy==2.5.0", "types-tqdm", ".")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy", "--strict", "shims")


@nox.session(python=python("3.13"))
def core(session):
    """The core on a new Python, with none of the libraries that it shims."""
    install(session, "core")
    test(session, "core")


@nox.session(python=python("3.11"))
def current(session):
    """The main libraries, each at its newest tested version."""
    install(session, "current", *TESTED)
    test(session, "current")


@nox.session(python=python("3.11"))
def wide(session):
    """The many libraries that have their tests in tests/libraries/wide."""
    install_wide(session)
    test(session, "wide", *OF_WIDE)


@nox.session(name="2022", python=python("3.8"))
def of_2022(session):
    """Python 3.8, sent2vec, transformers 4 and datasets 2."""
    install(session, "2022")
    test(session, "2022")


@nox.session(python=python("3.11"))
def shim(session):
    """All that a change to one shim needs: `nox -s shim -- redis` runs its tests, and then lint and core."""
    name = session.posargs.pop(0).lower() if session.posargs else ""
    files = [path.as_posix() for folder in OF_LIBRARIES[:2] for path in Path(folder).rglob(f"test_{name}*.py")]
    if not name or not files:
        session.error("name a shim that has a file of tests, as in `nox -s shim -- redis`")
    lane = "wide" if any(file.startswith(tuple(OF_WIDE)) for file in files) else "current"
    is_built = name in ("annoy", "fasttext", "kenlm")
    if lane == "wide":
        install_wide(session, "wide-full" if is_built else "wide")
    else:
        install(session, "current-full" if is_built else "current", *TESTED)
    test(session, lane, *files, "tests/old_pickles", "tests/guest/test_kinds.py", full=is_built)
    session.notify("lint", posargs=[])
    session.notify("core", posargs=[])


# Weekly


@nox.session(name="current-full", python=python("3.11"), tags=WEEKLY)
def current_in_full(session):
    """With the slow tests, PySpark, fastText and KenLM."""
    install(session, "current-full", *TESTED)
    test(session, "current", full=True)


@nox.session(name="wide-full", python=python("3.11"), tags=WEEKLY)
def wide_in_full(session):
    """With the slow tests and Annoy."""
    install_wide(session, "wide-full")
    test(session, "wide", *OF_WIDE, full=True)


@nox.session(name="2022-full", python=python("3.8"), tags=WEEKLY)
def of_2022_in_full(session):
    """With the slow tests."""
    install(session, "2022")
    test(session, "2022", full=True)


@nox.session(name="2024", python=python("3.11"), tags=WEEKLY)
def of_2024(session):
    """transformers 4.46, datasets 2.21, and the other main libraries of that time."""
    install(session, "2024")
    need_newer = [
        "hashers/test_keys.py::test_tensors_and_models_are_keyed_by_value_wherever_they_are[dask]",
        "libraries/test_adapters.py::test_a_sentence_transformer_counts_by_its_settings_and_not_its_folder_or_use",
        "libraries/test_architectures.py",
        "libraries/test_h5py.py::test_where_and_how_a_file_is_read_travels_and_does_not_count[options1]",
        "libraries/test_onnxruntime.py::test_a_model_from_bytes_follows_the_weights_in_the_folder_that_it_names",
    ]
    test(session, "2024", *OF_LIBRARIES, *(f"--deselect=tests/{name}" for name in need_newer), full=True)


@nox.session(name="2025", python=python("3.11"), tags=WEEKLY)
def of_2025(session):
    """transformers 4.57, datasets 3.6, and older faiss, sentencepiece and tree-sitter."""
    shims = ("datasets", "faiss", "sentencepiece", "tokenizers", "transformers", "tree_sitter")
    files = [f"libraries/test_{name}" for name in shims] + ["inputs/test_files", "inputs/test_options"]
    files += [f"hashers/test_{name}" for name in ("datasets", "from_generator", "joblib_memory")]
    install(session, "2025")
    test(session, "2025", "tests/old_pickles", *(f"tests/{name}.py" for name in files), full=True)


@nox.session(python=python("3.11"), tags=WEEKLY)
def latest(session):
    """The main libraries, at the newest versions that go together."""
    install(session, "current-full", "--upgrade")
    test(session, "latest", full=True)


@nox.session(name="3.14", python=python("3.14"), tags=WEEKLY)
def on_3_14(session):
    """The core on the newest Python."""
    install(session, "core")
    test(session, "core", full=True)


@nox.session(python=python("3.13"), tags=WEEKLY)
def versions(session):
    """Each library alone, at its oldest supported release and at its newest."""
    install(session, "core", "uv")
    known = [str(Path(python(version)).parent) for version in ("3.8", "3.10") if python(version) != version]
    variables = {
        "PATH": os.pathsep.join([session.bin, *known, os.environ["PATH"]])
    }  # uv downloads a Python that it can't find
    session.run("python", "-m", "pytest", "-n", "2", "tests/versions/test_versions.py", *session.posargs, env=variables)


@nox.session(python=python("3.11"), tags=WEEKLY)
def upstream(session):
    """The tests that datasets, joblib, Dask, dill, h5py and spaCy ship, with the shims on."""
    install(session, "upstream", *TESTED)
    folder = Path(session.create_tmp()).resolve()
    download = ["download", "--no-deps", "--no-binary", "datasets", *TESTED, "datasets"]
    session.run("python", "-m", "pip", *download, "-d", str(folder), silent=True)
    variables = {"TEST_LANE": "upstream", "DATASETS_SDIST": str(max(folder.glob("datasets-*.tar.gz")))}
    session.run("pytest", "-n", "2", "tests/upstream/test_suites.py", *session.posargs, env=variables)
