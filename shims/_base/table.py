"""Which shim belongs to which library: our own rows, and those that other packages add by entry point."""

from __future__ import annotations

import os
import sys

from .errors import warn_once

# Import name of the library -> its distribution, with the oldest release that the shim is on for.
# The shim is shims/libraries/<import name in lower case>.py.
LIBRARIES = {
    "ahocorasick": "pyahocorasick",
    "annoy": "annoy",
    "anthropic": "anthropic",
    "boto3": "boto3",
    "ctranslate2": "ctranslate2",
    "duckdb": "duckdb",
    "faiss": "faiss-cpu",
    "fasttext": "fasttext",
    "fugashi": "fugashi",
    "gensim": "gensim",
    "h5py": "h5py",
    "httpx": "httpx",
    "httpx2": "httpx2",
    "hyperscan": "hyperscan",
    "icu": "PyICU",
    "janome": "janome",
    "jieba": "jieba",
    "jinja2": "jinja2",
    "jq": "jq",
    "jsonschema": "jsonschema",
    "kenlm": "kenlm",
    "kiwipiepy": "kiwipiepy",
    "lark": "lark",
    "lingua": "lingua-language-detector",
    "lmdb": "lmdb",
    "lxml.etree": "lxml",
    "MeCab": "mecab-python3",
    "nltk": "nltk",
    "numba": "numba",
    "onnxruntime": "onnxruntime",
    "openai": "openai",
    "opencc": "opencc",
    "openvino": "openvino",
    "peft": "peft",
    "polars": "polars",
    "pycrfsuite": "python-crfsuite",
    "pygments": "pygments",
    "pykakasi": "pykakasi",
    "pymongo": "pymongo",
    "pymorphy3": "pymorphy3",
    "pymupdf": "pymupdf",
    "pysam": "pysam",
    "pysbd": "pysbd",
    "pythainlp": "pythainlp",
    "rasterio": "rasterio",
    "rdkit": "rdkit",
    "redis": "redis",
    "rich": "rich",
    "rjieba": "rjieba",
    "rtree": "rtree",
    "sacrebleu": "sacrebleu",
    "sent2vec": "sent2vec",
    "sentence_transformers": "sentence-transformers",
    "sentencepiece": "sentencepiece",
    "shapely": "shapely",
    "spacy": "spacy",
    "sqlalchemy": "sqlalchemy",
    "sqlite3": "python",
    "Stemmer": "PyStemmer",
    "sudachipy": "SudachiPy",
    "symspellpy": "symspellpy",
    "tantivy": "tantivy",
    "tarfile": "python",
    "tokenizers": "tokenizers",
    "torch": "torch",
    "transformers": "transformers",
    "tree_sitter": "tree-sitter",
    "usearch": "usearch",
    "zipfile": "python",
    "zstandard": "zstandard",
}

# As above, but these only teach the fingerprint to read plain data, which other caches key well by themselves.
READERS = {
    "absl.flags": "absl-py",
    "attr": "attrs",
    "datasets": "datasets",
    "networkx": "networkx",
    "omegaconf": "omegaconf",
    "pandas": "pandas",
    "pydantic": "pydantic",
    "pydantic_settings": "pydantic-settings",
    "regex": "regex",
    "sklearn": "scikit-learn",
    "structlog": "structlog",
    "tqdm": "tqdm",
}

# As the readers, but these also have recipes or name functions that open files, so they come on with their library.
OPENERS = {
    "cv2": "opencv-python-headless",
    "loguru": "loguru",
    "numpy": "numpy",
    "pyarrow": "pyarrow",
    "safetensors": "safetensors",
    "scipy": "scipy",
    "soundfile": "soundfile",
}

# The caches that use the fingerprint, in shims/hashers/.
HASHERS = {
    "dask": "dask",
    "datasets": "datasets",
    "diskcache": "diskcache",
    "joblib": "joblib",
    "streamlit": "streamlit",
}


class Row:
    """One shim module, and the import that sets it off."""

    def __init__(self, trigger: str, module: str, requirement: str, kind: str, name: str = "") -> None:
        self.name = name or _name(trigger)
        self.trigger = trigger
        self.module = module
        self.distribution, _, self.oldest = requirement.partition(">=")
        self.kind = kind


def _name(trigger: str) -> str:
    return trigger.partition(".")[0].lower()


_rows: list[Row] = []
_triggers: set[str] = set()
_row_of: dict[str, Row | None] = {}


def rows() -> list[Row]:
    if not _rows:
        tables = {"library": LIBRARIES, "reader": READERS, "opener": OPENERS, "cache": HASHERS}
        found = [
            Row(trigger, f"shims.{'hashers' if kind == 'cache' else 'libraries'}.{_name(trigger)}", requirement, kind)
            for kind, table in tables.items()
            for trigger, requirement in table.items()
        ]
        found.append(Row("copyreg", "shims._declare.standard", "python", "library", "pickle"))  # `copy` uses it too
        plugins = _plugins()
        # A package's shim replaces ours for that library: two stand-ins for one type would hide each other.
        taken = {row.trigger for row in plugins}
        _rows[:] = [row for row in found if row.kind != "library" or row.trigger not in taken] + plugins
    return _rows


def triggers() -> set[str]:
    if not _triggers:
        _triggers.update({row.trigger for row in rows()})
    return _triggers


def row_of(module: str) -> Row | None:
    """The row whose shim is this module, or a package that holds it."""
    if module not in _row_of:
        _row_of[module] = next((row for row in rows() if f"{module}.".startswith(f"{row.module}.")), None)
    return _row_of[module]


def _plugins() -> list[Row]:
    # Read by hand: importing importlib.metadata alone takes about 50 ms, and all of `import shims.auto` under 5.
    found: dict[str, Row] = {}
    for folder in dict.fromkeys(sys.path):
        try:
            names = [name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info"))]
        except (OSError, TypeError):
            continue
        for name in names:
            for line in _entry_points(f"{folder or '.'}{os.sep}{name}{os.sep}entry_points.txt"):
                trigger, _, module = (part.strip() for part in line.partition("="))
                if all(part.isidentifier() for part in f"{trigger}.{module}".split(".")):
                    found.setdefault(module, Row(trigger, module, trigger.partition(".")[0], "plugin"))
                else:
                    warn_once(f"skipped the shims entry point {line!r} of {name}: write it as `library = shim.module`.")
    return list(found.values())


def _entry_points(path: str) -> list[str]:
    if not os.access(path, os.R_OK):  # as most are not there, this is quicker than the exception
        return []
    try:
        with open(path, "rb", buffering=0) as file:
            section = file.read().partition(b"[shims]")[2].partition(b"\n[")[0]
    except OSError:
        return []
    if not section:
        return []
    lines = (line.strip() for line in section.decode(errors="replace").splitlines())
    return [line for line in lines if line and not line.startswith(("#", ";"))]
