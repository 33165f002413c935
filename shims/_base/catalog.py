"""Which shim belongs to which library: our own rows, and those that other packages add by entry point."""

from __future__ import annotations

import os
import sys

from .errors import warn_once

# Import name of the library -> its distribution, with the oldest release that the shim is on for.
# The shim is shims/libraries/<import name in lower case>.py.
LIBRARIES = {
    "ahocorasick": "pyahocorasick>=1.4.4",
    "annoy": "annoy>=1.17.1",
    "anthropic": "anthropic>=0.3.2",
    "boto3": "boto3>=1.26.41",
    "ctranslate2": "ctranslate2>=3.2.0",
    "duckdb": "duckdb>=0.10.3",
    "faiss": "faiss-cpu>=1.7.3",
    "fasttext": "fasttext>=0.9.2",
    "fugashi": "fugashi>=1.2.0",
    "gensim": "gensim>=4.3.0",
    "h5py": "h5py>=3.7.0",
    "httpx": "httpx>=0.23.1",
    "httpx2": "httpx2>=2.5.0",
    "hyperscan": "hyperscan>=0.3.2",
    "icu": "PyICU>=2.14",
    "janome": "janome>=0.4.2",
    "jieba": "jieba>=0.42.1",
    "jinja2": "jinja2>=3.1.2",
    "jq": "jq>=1.3.0",
    "jsonschema": "jsonschema>=4.17.3",
    "kenlm": "kenlm>=0.2.0",
    "kiwipiepy": "kiwipiepy>=0.24.0",
    "lark": "lark>=1.1.5",
    "lingua": "lingua-language-detector>=2.0.2",
    "lmdb": "lmdb>=1.4.0",
    "lxml.etree": "lxml>=4.9.2",
    "MeCab": "mecab-python3>=1.0.6",
    "nltk": "nltk>=3.7",
    "numba": "numba>=0.56.4",
    "onnxruntime": "onnxruntime>=1.13.1",
    "openai": "openai>=1.0.0",
    "opencc": "opencc>=1.1.6",
    "openvino": "openvino>=2023.2.0",
    "peft": "peft>=0.4.0",
    "polars": "polars>=0.15.9",
    "pycrfsuite": "python-crfsuite>=0.9.8",
    "pygments": "pygments>=2.13.0",
    "pykakasi": "pykakasi>=2.2.1",
    "pymongo": "pymongo>=4.3.3",
    "pymorphy3": "pymorphy3>=1.2.0",
    "pymupdf": "pymupdf>=1.24.3",
    "pysam": "pysam>=0.20.0",
    "pysbd": "pysbd>=0.3.4",
    "pythainlp": "pythainlp>=3.1.1",
    "rasterio": "rasterio>=1.3.4",
    "rdkit": "rdkit>=2022.9.1",
    "redis": "redis>=4.4.0",
    "rich": "rich>=13.0.0",
    "rjieba": "rjieba>=0.1.11",
    "rtree": "rtree>=1.0.1",
    "sacrebleu": "sacrebleu>=2.3.1",
    "sent2vec": "sent2vec>=0.0.3",
    "sentence_transformers": "sentence-transformers>=2.2.2",
    "sentencepiece": "sentencepiece>=0.1.97",
    "shapely": "shapely>=2.0.0",
    "spacy": "spacy>=3.4.4",
    "sqlalchemy": "sqlalchemy>=1.4.45",
    "sqlite3": "python",
    "Stemmer": "PyStemmer>=2.2.0",
    "sudachipy": "SudachiPy>=0.6.9",
    "symspellpy": "symspellpy>=6.7.7",
    "tantivy": "tantivy>=0.20.1",
    "tarfile": "python",
    "tokenizers": "tokenizers>=0.13.2",
    "torch": "torch>=1.12.1",
    "transformers": "transformers>=4.25.1",
    "tree_sitter": "tree-sitter>=0.22.0",
    "usearch": "usearch>=2.8.0",
    "zipfile": "python",
    "zstandard": "zstandard>=0.21.0",
}

# As above, but these only teach the fingerprint to read plain data, which other caches key well by themselves.
READERS = {
    "absl.flags": "absl-py>=1.3.0",
    "attr": "attrs>=21.4.0",
    "datasets": "datasets>=2.7.1",
    "networkx": "networkx>=2.8.8",
    "omegaconf": "omegaconf>=2.2.3",
    "pandas": "pandas>=1.3.5",
    "pydantic": "pydantic>=1.10.4",
    "pydantic_settings": "pydantic-settings>=2.0.0",
    "regex": "regex>=2022.10.31",
    "sklearn": "scikit-learn>=1.0.2",
    "structlog": "structlog>=22.3.0",
    "tqdm": "tqdm>=4.64.1",
}

# As the readers, but these also have recipes or name functions that open files, so they come on with their library.
OPENERS = {
    "cv2": "opencv-python-headless>=4.6.0",
    "loguru": "loguru>=0.6.0",
    "numpy": "numpy>=1.21.6",
    "pyarrow": "pyarrow>=10.0.1",
    "safetensors": "safetensors>=0.2.7",
    "scipy": "scipy>=1.9.3",
    "soundfile": "soundfile>=0.12.0",
}

# The caches that use the fingerprint, in shims/hashers/.
HASHERS = {
    "dask": "dask>=2022.12.1",
    "datasets": "datasets>=2.7.1",
    "diskcache": "diskcache>=5.4.0",
    "joblib": "joblib>=1.2.0",
    "streamlit": "streamlit>=1.18.0",
}


class Entry:
    """One shim module, and the import that sets it off."""

    def __init__(self, trigger: str, module: str, requirement: str, kind: str, name: str = "") -> None:
        self.name = name or _name(trigger)
        self.trigger = trigger
        self.module = module
        self.distribution, _, self.oldest = requirement.partition(">=")
        self.kind = kind


def _name(trigger: str) -> str:
    return trigger.partition(".")[0].lower()


_entries: list[Entry] = []
_triggers: set[str] = set()
_entry_of: dict[str, Entry | None] = {}


def entries() -> list[Entry]:
    if not _entries:
        tables = {"library": LIBRARIES, "reader": READERS, "opener": OPENERS, "cache": HASHERS}
        found = [
            Entry(trigger, f"shims.{'hashers' if kind == 'cache' else 'libraries'}.{_name(trigger)}", requirement, kind)
            for kind, table in tables.items()
            for trigger, requirement in table.items()
        ]
        found.append(Entry("copyreg", "shims._declare.standard", "python", "library", "pickle"))  # `copy` uses it too
        plugins = _plugins()
        # A package's shim replaces ours for that library: two stand-ins for one type would hide each other.
        taken = {row.trigger for row in plugins}
        _entries[:] = [row for row in found if row.kind != "library" or row.trigger not in taken] + plugins
    return _entries


def triggers() -> set[str]:
    if not _triggers:
        _triggers.update({row.trigger for row in entries()})
    return _triggers


def entry_of(module: str) -> Entry | None:
    """The row whose shim is this module, or a package that holds it."""
    if module not in _entry_of:
        _entry_of[module] = next((row for row in entries() if f"{module}.".startswith(f"{row.module}.")), None)
    return _entry_of[module]


def _plugins() -> list[Entry]:
    # Read by hand: importing importlib.metadata alone takes about 50 ms, and all of `import shims.auto` under 5.
    found: dict[str, Entry] = {}
    for folder in dict.fromkeys(sys.path):
        try:
            names = [name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info"))]
        except (OSError, TypeError):
            continue
        for name in names:
            for line in _entry_points(f"{folder or '.'}{os.sep}{name}{os.sep}entry_points.txt"):
                trigger, _, module = (part.strip() for part in line.partition("="))
                if all(part.isidentifier() for part in f"{trigger}.{module}".split(".")):
                    found.setdefault(module, Entry(trigger, module, trigger.partition(".")[0], "plugin"))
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
