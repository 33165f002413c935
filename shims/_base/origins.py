"""Whose code is it? The user's counts by value; an installed package's by name and version."""

from __future__ import annotations

import json
import os
import re
import sys
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_hexdigest

from .catalog import entries
from .definitions import MAIN, namespace_of
from .sites import is_in_site, site_of

_STDLIB = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.base_prefix, "DLLs") + os.sep)
_OURS = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_NATIVE = tuple(EXTENSION_SUFFIXES)
_HARDWARE = re.compile(r"\+(cpu(\.cxx11\.abi)?|xpu|(cu|cuda|rocm)[\d.]+)$")


class Origin(NamedTuple):
    """An installed package."""

    package: str
    version: str = ""
    files: str = ""  # a digest, where the version doesn't pin the code down
    metadata: str = ""  # the path of the file that lists its requirements


PYTHON = Origin("python", "{}.{}".format(*sys.version_info))
SHIMS = Origin("shims")  # no version: a release that keeps the rules keeps the keys


def of_module(name: object) -> Origin | None:
    """None for the user's own module, and for one that isn't loaded."""
    if not isinstance(name, str) or name in MAIN:
        return None
    parts = name.split(".")
    if parts[0] in sys.builtin_module_names:
        return PYTHON
    own = namespace_of(sys.modules.get(name)).get("__file__")
    if isinstance(own, str) and own.endswith(_NATIVE):
        return of_path(own)
    # From the top, since submodules may have no file or a made-up one. Only a namespace package has to pass.
    for end in range(1, len(parts) + 1):
        namespace = namespace_of(sys.modules.get(".".join(parts[:end])))
        if isinstance(namespace.get("__file__"), str):
            return of_path(namespace["__file__"])
        if getattr(namespace.get("__spec__"), "origin", None) in ("frozen", "built-in"):
            return PYTHON
    folders = [folder for folder in namespace.get("__path__") or () if is_in_site(str(folder))]
    return Origin(name) if folders else None


def of_function(function: FunctionType) -> Origin | None:
    # By the code, not by __module__, which functools.wraps copies.
    path = function.__code__.co_filename
    if path == "<dynamic-code>":  # cloudpickle's copy
        path = str(function.__globals__.get("__file__", path))
    if not path.startswith("<"):
        return of_path(path)
    if path.startswith("<frozen "):
        return PYTHON
    name = function.__globals__.get("__name__")
    return of_module(name) if namespace_of(sys.modules.get(str(name))) is function.__globals__ else None


def is_users(function: FunctionType) -> bool:
    """Whether the user wrote it, as opposed to a library shipping it or generating it at run time."""
    if of_function(function) is not None:
        return False
    name = str(function.__globals__.get("__name__"))
    return (
        not function.__code__.co_filename.startswith("<") or namespace_of(sys.modules.get(name)) is function.__globals__
    )


def release(version: str) -> str:
    """Without a suffix that only names hardware: 2.13.0+cpu and 2.13.0+cu130 are one. 1.2+3.gabc is other code."""
    return _HARDWARE.sub("", str.__str__(version))


@lru_cache(maxsize=None)
def of_path(path: str) -> Origin | None:
    """Remembered for good, as the code that was loaded from a path doesn't follow later changes to it."""
    path = os.path.abspath(path)
    if path.startswith(_OURS):
        return SHIMS
    site = site_of(path)
    if site is None and path.startswith(_STDLIB):
        return PYTHON
    root = site or _import_root(path)
    relative = os.path.relpath(path, root).split(os.sep)
    top = relative[0].partition(".")[0]
    # One look-up serves a whole package. Only a namespace package is shared between distributions.
    is_package = os.path.exists(os.path.join(root, relative[0], "__init__.py"))
    found = _distribution(root, top, f"{top}/__init__.py" if is_package else "/".join(relative), site is not None)
    if found is not None:
        return found
    # The libraries that we shim are too big, and their globals too lively, to be taken by value.
    if site or (len(relative) > 1 and _is_editable_library(root, top)):
        return _by_files(os.path.join(root, relative[0]), top)
    return _by_files(path, top) if path.endswith(_NATIVE) else None


@lru_cache(maxsize=None)
def _is_editable_library(root: str, package: str) -> bool:
    """Whether a library that we shim is installed from this folder. A project may have a `datasets` of its own."""
    for row in entries():
        if row.trigger == package and row.kind != "plugin":
            from importlib.metadata import distributions
            from urllib.parse import urlparse
            from urllib.request import url2pathname

            for found in distributions(name=row.distribution):
                url = json.loads(found.read_text("direct_url.json") or "{}").get("url")
                # Before PEP 660, an editable install left only an .egg-info in the folder.
                home = url2pathname(urlparse(url).path) if url else str(found.locate_file(""))
                if f"{os.path.realpath(root)}{os.sep}".startswith(os.path.realpath(home) + os.sep):
                    return True
    return False


def _import_root(path: str) -> str:
    """The folder that holds a file's top-level package."""
    root, package = os.path.dirname(path), ""
    while os.path.exists(os.path.join(root, "__init__.py")) and root != os.path.dirname(root):
        root, package = os.path.split(root)
    if _is_editable_library(root, package):  # an editable install needn't be on sys.path
        return root
    # Namespace packages may lie between that and the path's entry.
    entries = map(os.path.abspath, map(str, sys.path))
    return max((entry for entry in entries if f"{root}{os.sep}".startswith(entry + os.sep)), key=len, default=root)


@lru_cache(maxsize=None)
def _distribution(root: str, top: str, relative: str, is_site: bool) -> Origin | None:
    try:
        # Outside site-packages, an .egg-info marks a source folder.
        names = [name for name in os.listdir(root) if name.endswith((".dist-info", ".egg-info")[: 1 + is_site])]
    except OSError:
        return None
    for name in sorted(names, key=lambda name: (not name.lower().startswith(f"{top.lower()}-"), name)):
        info = os.path.join(root, name)
        record = read_text(info, "RECORD")
        if record.startswith(f"{relative},") or f"\n{relative}," in record or (not record and _owns(info, name, top)):
            headers = (read_text(info, "METADATA") or read_text(info, "PKG-INFO")).partition("\nVersion:")[2]
            version = headers.partition("\n")[0].strip() or name.rpartition(".")[0].partition("-")[2].partition("-")[0]
            files = _record_digest(record) if read_text(info, "direct_url.json") else ""
            return Origin(top, release(version), files, os.path.join(info, "METADATA"))
    return None


def _owns(info: str, name: str, top: str) -> bool:
    return name.lower().startswith(f"{top.lower()}-") or top in read_text(info, "top_level.txt").split()


def _record_digest(record: str) -> str:
    """An install from a folder or from git changes under one version. Scripts and metadata hold local paths."""
    lines = [line for line in record.splitlines() if "=" in line and ".dist-info/" not in line]
    return xxh3_128_hexdigest("\n".join(sorted(line for line in lines if not line.startswith(("..", "bin/")))).encode())


def read_text(*path: str) -> str:
    """Empty if there is no such file."""
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


@lru_cache(maxsize=None)
def _by_files(path: str, package: str) -> Origin:
    digest = xxh3_128()
    found = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names] or [path]
    for name in sorted(name for name in found if name.endswith((".py", *_NATIVE)) or name == path):
        if os.path.isfile(name):
            with open(name, "rb") as file:
                digest.update(ascii((os.path.relpath(name, path), xxh3_128_hexdigest(file.read()))).encode())
    return Origin(package, "", digest.hexdigest())
