"""The catalog: the list of all shims, which says whose import turns each one on.

A shim's module imports its library, so importing every shim to ask it would import every library. Each shim has an
`Entry` here instead. Ours come from the four dicts below, and other packages add theirs by entry point.

An entry's *kind* decides when its shim comes on under ``import shims.auto``, and which caches heed it. ("Declared"
and "activated" are explained in `_registry.activation`.)

"library"   The usual kind. The shim is activated as soon as its library is imported. A cache that has a hash of its
            own, such as `joblib.hash`, uses the fingerprint for every type that the shim declares.
"reader"    The shim changes nothing in its library, so it isn't activated. It is only declared, at the first
            fingerprint after the library's import. Its identities and noise serve the fingerprint, but don't make
            other caches give up their own hash of a type.
"opener"    The shim has changes to make, so it is activated with its library. Its identities and noise go as far as a
            reader's: only a recipe, a stand-in or `shims.unordered` makes other caches use the fingerprint.
"cache"     A hasher, in shims/hashers/. It is activated with its library, and a fingerprint alone never imports it.
            While any is enabled, the import hook observes the user's modules as they arrive.
"plugin"    Another package's shim. It acts as a "library" does, but has no oldest release. If it doesn't fit, it warns
            even where its library is the user's own code; ours then take the name for a coincidence, and stay silent.

The kinds "reader" and "opener" say nothing of which functions a shim calls: any shim may use `kit.reader` or
`shims.opens`.

A plugin replaces an entry of ours only if that is a "library" with exactly the same trigger. Our readers, openers and
caches stay on beside a plugin.
"""

from __future__ import annotations

import os
import sys

from .errors import warn_once

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    Kind = Literal["library", "reader", "opener", "cache", "plugin"]

# Each dict maps a library's import name to its distribution, with the oldest release that the shim is on for.
# The shim is in shims/libraries/ (for HASHERS, shims/hashers/), under the name's first part in lower case, or the
# part after "google.".
LIBRARIES = {
    "ahocorasick": "pyahocorasick>=1.4.4",
    "aiohttp": "aiohttp>=3.8.3",
    "annoy": "annoy>=1.17.1",
    "anthropic": "anthropic>=0.3.2",
    "av": "av>=12.0.0",
    "boto3": "boto3>=1.26.41",
    "ctranslate2": "ctranslate2>=3.2.0",
    "duckdb": "duckdb>=0.10.3",
    "faiss": "faiss-cpu>=1.7.3",
    "fasttext": "fasttext>=0.9.2",
    "fsspec": "fsspec>=2022.11.0",
    "fugashi": "fugashi>=1.2.0",
    "gensim": "gensim>=4.3.0",
    "h5py": "h5py>=3.7.0",
    "hashlib": "python",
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
    "soxr": "soxr>=0.3.3",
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
    "xxhash": "xxhash>=3.2.0",
    "zarr": "zarr>=2.13.3",
    "zipfile": "python",
    "zstandard": "zstandard>=0.21.0",
}

# Shims that only teach the fingerprint to read plain data, which other caches key well by themselves.
READERS = {
    "absl.flags": "absl-py>=1.3.0",
    "albumentations": "albumentations>=1.3.0",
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

# Like the readers, but these also have recipes, or name the library's functions that open files.
OPENERS = {
    "cv2": "opencv-python-headless>=4.6.0",
    "google.protobuf": "protobuf>=4.21.12",
    "loguru": "loguru>=0.6.0",
    "numpy": "numpy>=1.21.6",
    "pyarrow": "pyarrow>=10.0.1",
    "requests": "requests>=2.28.1",
    "safetensors": "safetensors>=0.2.7",
    "scipy": "scipy>=1.9.3",
    "soundfile": "soundfile>=0.12.0",
}

# The caches that are made to use the fingerprint.
HASHERS = {
    "dask": "dask>=2022.12.1",
    "datasets": "datasets>=2.7.1",
    "diskcache": "diskcache>=5.4.0",
    "joblib": "joblib>=1.2.0",
    "streamlit": "streamlit>=1.18.0",
}


class Entry:
    """One shim, and the import that turns it on.

    The attributes of lxml's entry, as an example:

        name          "lxml"                  what the user calls the shim, as in `shims.install`
        trigger       "lxml.etree"            the module whose import turns the shim on
        module        "shims.libraries.lxml"  the shim's own module
        distribution  "lxml"                  the library's name on PyPI; "python" for the standard library
        oldest        "4.9.2"                 the oldest release that the shim is on for; empty if any will do
        kind          "library"

    Only ``module`` is unique. For example, `datasets` has both a reader and a cache.
    """

    def __init__(self, trigger: str, module: str, requirement: str, kind: Kind, name: str = "") -> None:
        self.name = name or _shim_name(trigger)
        self.trigger = trigger
        self.module = module
        self.distribution, _, self.oldest = requirement.partition(">=")
        self.kind = kind


def package_of(trigger: str) -> str:
    """The library's own top package: "lxml" for "lxml.etree". Many libraries share the namespace `google`."""
    parts = trigger.split(".")
    return ".".join(parts[:2]) if parts[0] == "google" else parts[0]


def _shim_name(trigger: str) -> str:
    return package_of(trigger).rpartition(".")[2].lower()


# What the three functions below return. Each is filled on first use.
_entries: list[Entry] = []
_triggers: set[str] = set()
_entry_by_module: dict[str, Entry | None] = {}


def entries() -> list[Entry]:
    """Return all entries, ours before the plugins. Plugins are looked for once, on `sys.path` as it is at that time."""
    if not _entries:
        plugins = _find_plugins()
        # A plugin replaces our shim for its library, as two stand-ins for one type would hide each other.
        taken = {plugin.trigger for plugin in plugins}
        ours = [entry for entry in _our_entries() if entry.kind != "library" or entry.trigger not in taken]
        _entries[:] = ours + plugins
    return _entries


def triggers() -> set[str]:
    """Return the names of all modules whose import turns a shim on."""
    if not _triggers:
        _triggers.update({entry.trigger for entry in entries()})
    return _triggers


def entry_of(module: str) -> Entry | None:
    """Return the entry of the shim that a module is, or is a submodule of. None means that it belongs to no shim."""
    if module not in _entry_by_module:
        _entry_by_module[module] = _find_entry(module)
    return _entry_by_module[module]


def _find_entry(module: str) -> Entry | None:
    dotted = f"{module}."
    for entry in entries():
        if dotted.startswith(f"{entry.module}."):
            return entry
    return None


def _our_entries() -> list[Entry]:
    return [
        *_entries_of_kind("library", "shims.libraries", LIBRARIES),
        *_entries_of_kind("reader", "shims.libraries", READERS),
        *_entries_of_kind("opener", "shims.libraries", OPENERS),
        *_entries_of_kind("cache", "shims.hashers", HASHERS),
        # The shim of the standard library's types. Its trigger is copyreg, not pickle, since `copy` needs it too.
        Entry("copyreg", "shims._declare.standard", "python", "library", name="pickle"),
        # This one waits for each kind of pool by itself, so its trigger is a module that is always loaded.
        Entry("sys", "shims._workers", "python", "library", name="workers"),
    ]


def _entries_of_kind(kind: Kind, package: str, requirements: dict[str, str]) -> list[Entry]:
    return [
        Entry(trigger, f"{package}.{_shim_name(trigger)}", requirement, kind)
        for trigger, requirement in requirements.items()
    ]


def _find_plugins() -> list[Entry]:
    """Return an entry for each ``library = shim.module`` in the entry point group "shims" of an installed package.

    The files are read by hand: importing importlib.metadata takes about 50 ms, and all of `import shims.auto` under 5.
    """
    by_module: dict[str, Entry] = {}
    for folder in dict.fromkeys(sys.path):
        for info in _metadata_folders(folder):
            for line in _entry_points(f"{folder or '.'}{os.sep}{info}{os.sep}entry_points.txt"):
                plugin = _parse_entry_point(line)
                if plugin is None:
                    warn_once(f"skipped the shims entry point {line!r} of {info}: write it as `library = shim.module`.")
                else:
                    by_module.setdefault(plugin.module, plugin)
    return list(by_module.values())


def _metadata_folders(folder: str) -> list[str]:
    """Return the names of the .dist-info and .egg-info folders in one item of `sys.path`."""
    try:
        return [name for name in os.listdir(folder or ".") if name.endswith((".dist-info", ".egg-info"))]
    except (OSError, TypeError):  # the item is no folder, or not even a path
        return []


def _entry_points(path: str) -> list[str]:
    """Return the lines of the ``[shims]`` section of an entry_points.txt, without blank lines and comments."""
    if not os.access(path, os.R_OK):  # most packages have no such file, and this is quicker than the exception
        return []
    try:
        with open(path, "rb", buffering=0) as file:
            after_heading = file.read().partition(b"[shims]")[2]
    except OSError:
        return []
    section = after_heading.partition(b"\n[")[0]
    if not section:
        return []
    lines = (line.strip() for line in section.decode(errors="replace").splitlines())
    return [line for line in lines if line and not line.startswith(("#", ";"))]


def _parse_entry_point(line: str) -> Entry | None:
    """Return the entry for ``library = shim.module``, or None if either side isn't the name of a module."""
    left, _, right = line.partition("=")
    trigger, module = left.strip(), right.strip()
    if not all(part.isidentifier() for part in f"{trigger}.{module}".split(".")):
        return None
    return Entry(trigger, module, requirement=trigger.partition(".")[0], kind="plugin")
