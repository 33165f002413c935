"""An environment for one shim, with the oldest or the newest release of its library. It needs uv.

To try a release by hand: `python -m tests.versions.environments FOLDER redis 4.4.0`, or `oldest` or `newest`.
"""

import datetime
import shutil
import subprocess
import sys
from pathlib import Path

from shims._base.catalog import entries

ROOT = Path(__file__).parents[2]
ROWS = {row.name: row for row in entries() if row.distribution != "python" and row.kind != "plugin"}
ALWAYS = ["dill>=0.3.6", "tqdm>=4", "xxhash>=3", "cloudpickle", "hypothesis", "numpy", "pytest", "setuptools"]

# Builds with wheels, of libraries that need more than a compiler.
PACKAGES = {"icu": "pyicu-wheels", "sent2vec": "sent2vec-prebuilt"}
# What the objects of a shim's tests are made with.
COMPANIONS = {
    "av": ["--only-binary=av"],  # to build it takes FFmpeg's headers
    "cv2": ["onnx"],
    "fugashi": ["ipadic", "unidic-lite"],
    "mecab": ["ipadic", "unidic-lite"],
    "onnxruntime": ["onnx"],
    "pyarrow": ["pandas"],
    "stemmer": ["--only-binary=pystemmer"],  # to build an old one, its setup.py would download more
    "sudachipy": ["sudachidict-core"],
    "transformers": ["fugashi", "ipadic", "torch", "unidic-lite"],
    "tree_sitter": ["tree-sitter-json", "tree-sitter-python"],
}


def uv(*args, check=True):
    done = subprocess.run(["uv", *map(str, args)], capture_output=True, encoding="utf-8")
    assert done.returncode == 0 or not check, done.stderr
    return done.returncode == 0


def make(folder, name, release):
    """Returns the environment's Python."""
    python = Path(folder) / "bin" / "python"
    package = PACKAGES.get(name, ROWS[name].distribution)
    if name == "sent2vec":
        version = "3.8"  # the last that it has a wheel for
    elif name == "kenlm":
        version = "3.10"  # its source doesn't compile for 3.13
    elif release == "newest":
        version = sys.executable
    else:
        version = "3.10"  # the newest that had wheels of everything when 2023 began
    uv("venv", "--clear", "--python", version, folder)

    install = ["pip", "install", "--python", python, *ALWAYS, *COMPANIONS.get(name, ())]
    if release == "newest":
        # Alone at first, so that a companion can't hold the library back.
        uv("pip", "install", "--python", python, package)
        uv(*install, package)
    else:
        if name == "fasttext":  # 0.9.2 doesn't declare what it is built with
            uv("pip", "install", "--python", python, "pybind11<2.11", "setuptools<70", "wheel")
            install.append("--no-build-isolation-package=fasttext")
        install.append("--prerelease=disallow")
        install.append(f"{package}=={ROWS[name].oldest}.*" if release == "oldest" else f"{package}=={release}")
        uv(*install, "--exclude-newer", first_day(install))

    uv("pip", "uninstall", "--python", python, "openvino-telemetry")  # which reports each import
    (site_packages,) = Path(folder).glob("lib/*/site-packages")
    (site_packages / "checkout.pth").write_text(f"{ROOT}\n")
    shutil.copy(Path(__file__).with_name("offline.py"), site_packages / "sitecustomize.py")
    return python


def first_day(install):
    """The first quarter since 2023 in which this could be installed. Later dependencies often break an old release."""
    years = range(2023, datetime.date.today().year + 2)
    days = [f"{year}-{month:02}-01" for year in years for month in (1, 4, 7, 10)]
    return next((day for day in days if uv(*install, "--dry-run", "--exclude-newer", day, check=False)), days[-1])


if __name__ == "__main__":
    print(make(*sys.argv[1:]))
