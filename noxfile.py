"""The test lanes. `nox` runs all but `latest`; `nox -s core -- -k name` passes arguments on to pytest."""

import os
from pathlib import Path

import nox

nox.options.sessions = ["lint", "core", "2022", "current"]
nox.options.default_venv_backend = "venv"
nox.options.error_on_missing_interpreters = True


def python(version):
    """pyenv's, which is often installed but not enabled. Otherwise nox looks on PATH, and then downloads it."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return str(next(iter(sorted(root.glob(f"versions/{version}.*/bin/python"))), version))


def test(session, lane, requirements, *pip_options):
    session.install("--upgrade", "pip")
    session.install("-e", ".", "-r", f"tests/requirements/{requirements}.txt", *pip_options)
    session.run("pytest", "-n", "2", "--dist", "loadfile", *session.posargs, env={"TEST_LANE": lane})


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
    test(session, "core", "core")


@nox.session(name="2022", python=python("3.8"))
def of_2022(session):
    """Python 3.8, sent2vec, transformers 4 and datasets 2."""
    test(session, "2022", "2022")


@nox.session(python=python("3.11"))
def current(session):
    """Every other library, at the versions in docs/libraries.md."""
    test(session, "current", "current", "-c", "tests/requirements/tested.txt")


@nox.session(python=python("3.11"))
def latest(session):
    """The same libraries, at their newest versions."""
    test(session, "latest", "current", "--upgrade")
