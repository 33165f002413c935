"""Whose code is it: an installed package's, or the user's own?

The fingerprint reads the user's code by value, so that an edit changes the key. It can't read all of torch that way, so
code in an installed package counts by its name and by the package's `Origin`. The functions here find the origin of a
module, a function or a file. None always means that the code is the user's.

    Where the file lies                                  Its origin
    in shims                                             `SHIMS`
    in the standard library                              `PYTHON`
    in a package that pip installed from an index        the package and its version
    in one that pip installed from a folder or from git  those, and a digest of its list of files
    in site-packages, but in no distribution             the package, and a digest of its code files
    in an editable install of a library that we shim     the same
    anywhere else, if it is a native extension           the package, and a digest of that file
    anywhere else                                        None
"""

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

_STDLIB_FOLDERS = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.base_prefix, "DLLs") + os.sep)
_SHIMS_FOLDER = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_NATIVE_SUFFIXES = tuple(EXTENSION_SUFFIXES)
_CODE_SUFFIXES = (".py", *_NATIVE_SUFFIXES)
_HARDWARE_SUFFIX = re.compile(r"\+(cpu(\.cxx11\.abi)?|xpu|(cu|cuda|rocm)[\d.]+)$")


class Origin(NamedTuple):
    """An installed package."""

    package: str  # the name by which it is imported
    version: str = ""
    files: str = ""  # a digest of its files, where the version doesn't pin the code down
    metadata: str = ""  # the path of the METADATA file, which lists its requirements


PYTHON = Origin("python", f"{sys.version_info.major}.{sys.version_info.minor}")
SHIMS = Origin("shims")  # it has no version, so that a release that keeps the rules keeps the keys


def of_module(name: object) -> Origin | None:
    """Return the origin of the module with this name. None is for the user's module, and for one that isn't loaded."""
    if not isinstance(name, str) or name in MAIN:
        return None
    parts = name.split(".")
    if parts[0] in sys.builtin_module_names:
        return PYTHON
    file = namespace_of(sys.modules.get(name)).get("__file__")
    if isinstance(file, str) and file.endswith(_NATIVE_SUFFIXES):
        return of_path(file)
    # Go by the outermost package that has a file, since submodules may have no file or a made-up one. That is the
    # top-level package, unless it is a namespace package.
    for depth in range(1, len(parts) + 1):
        namespace = namespace_of(sys.modules.get(".".join(parts[:depth])))
        if isinstance(namespace.get("__file__"), str):
            return of_path(namespace["__file__"])
        if getattr(namespace.get("__spec__"), "origin", None) in ("frozen", "built-in"):
            return PYTHON
    # No level has a file. If the module is itself a namespace package, it has folders.
    for folder in namespace.get("__path__") or ():
        if is_in_site(str(folder)):
            return Origin(name)
    return None


def of_function(function: FunctionType) -> Origin | None:
    """Return the origin of a function's code. This doesn't go by ``__module__``, which `functools.wraps` copies."""
    path = function.__code__.co_filename
    if path == "<dynamic-code>":  # a copy that cloudpickle made
        path = str(function.__globals__.get("__file__", path))
    if not path.startswith("<"):
        return of_path(path)
    if path.startswith("<frozen "):
        return PYTHON
    # The code was compiled from a string, so only its globals can tell whose it is.
    if _has_globals_of_a_module(function):
        return of_module(function.__globals__.get("__name__"))
    return None


def is_users(function: FunctionType) -> bool:
    """Whether the user wrote a function, as opposed to a library shipping it or generating it at run time."""
    if of_function(function) is not None:
        return False
    has_file = not function.__code__.co_filename.startswith("<")
    return has_file or _has_globals_of_a_module(function)


def _has_globals_of_a_module(function: FunctionType) -> bool:
    """Whether a function's globals are those of a loaded module, and not a dict that was made for `exec`."""
    module = sys.modules.get(str(function.__globals__.get("__name__")))
    return namespace_of(module) is function.__globals__


def is_installed_or_pythons(path: str) -> bool:
    """A quick test, by a path's text alone. Unlike `of_path`, it takes any editable install for the user's code."""
    return path.startswith((_SHIMS_FOLDER, *_STDLIB_FOLDERS)) or is_in_site(path)


def release(version: str) -> str:
    """Return a version without a suffix that only names hardware.

    2.13.0+cpu and 2.13.0+cu130 both give 2.13.0. 1.2+3.gabc stays as it is, since that is other code than 1.2.
    """
    return _HARDWARE_SUFFIX.sub("", str.__str__(version))  # the result is a plain str, even for a subclass


@lru_cache(maxsize=None)
def of_path(path: str) -> Origin | None:
    """Return the origin of the code in a file.

    The answer is kept for good, as the code that was loaded from a path doesn't follow later changes to the file.
    """
    path = os.path.abspath(path)
    if path.startswith(_SHIMS_FOLDER):
        return SHIMS
    site = site_of(path)
    if site is None and path.startswith(_STDLIB_FOLDERS):
        return PYTHON

    # For /env/site-packages/toy/io/text.py: the root is /env/site-packages, the segments are toy, io and text.py, and
    # the package is toy. For a lone /env/site-packages/toy.py, the package is toy too.
    root = site or _import_root(path)
    segments = os.path.relpath(path, root).split(os.sep)
    package = segments[0].partition(".")[0]
    package_path = os.path.join(root, segments[0])

    if os.path.exists(os.path.join(package_path, "__init__.py")):
        listed_file = f"{package}/__init__.py"  # so one cached look-up serves the whole package
    else:
        listed_file = "/".join(segments)  # a namespace package may be shared between distributions
    origin = _of_distribution(root, package, listed_file, site is not None)
    if origin is not None:
        return origin

    # The libraries that we shim are too big, and their globals change too often, to be read by value.
    if site or (len(segments) > 1 and _is_editable_library(root, package)):
        return _by_file_contents(package_path, package)
    if path.endswith(_NATIVE_SUFFIXES):
        return _by_file_contents(path, package)
    return None


# Code outside site-packages


def _import_root(path: str) -> str:
    """Return the folder that holds the top-level package of a file."""
    root = os.path.dirname(path)
    package = ""
    while os.path.exists(os.path.join(root, "__init__.py")) and root != os.path.dirname(root):
        root, package = os.path.split(root)
    if _is_editable_library(root, package):  # an editable install needn't be on sys.path
        return root
    # Namespace packages, which have no __init__.py, may lie above that. So take the nearest folder on sys.path.
    search_path = [os.path.abspath(str(folder)) for folder in sys.path]
    return max((folder for folder in search_path if _is_within(root, folder)), key=len, default=root)


@lru_cache(maxsize=None)
def _is_editable_library(root: str, package: str) -> bool:
    """Whether a package in the folder ``root`` is a library that we shim, and is installed from there.

    The name alone doesn't tell, as a project may have a `datasets` of its own.
    """
    for entry in entries():
        if entry.trigger == package and entry.kind != "plugin" and _is_installed_from(entry.distribution, root):
            return True
    return False


def _is_installed_from(distribution_name: str, root: str) -> bool:
    """Whether a distribution was installed from the folder ``root``, or from a folder above it."""
    from importlib.metadata import distributions
    from urllib.parse import urlparse
    from urllib.request import url2pathname

    for distribution in distributions(name=distribution_name):
        url = json.loads(distribution.read_text("direct_url.json") or "{}").get("url")
        # Before PEP 660, an editable install had no URL, and left only an .egg-info in the source folder.
        source = url2pathname(urlparse(url).path) if url else str(distribution.locate_file(""))
        if _is_within(os.path.realpath(root), os.path.realpath(source)):
            return True
    return False


def _is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


@lru_cache(maxsize=None)
def _by_file_contents(path: str, package: str) -> Origin:
    """Return an origin for code that has no version: a digest of one file, or of all code files in a folder."""
    files = []
    for folder, _, names in os.walk(path):
        files += [os.path.join(folder, name) for name in names if name.endswith(_CODE_SUFFIXES)]
    digest = xxh3_128()
    for file_path in sorted(files) or [path]:
        if os.path.isfile(file_path):
            with open(file_path, "rb") as file:
                name_and_digest = (os.path.relpath(file_path, path), xxh3_128_hexdigest(file.read()))
            digest.update(ascii(name_and_digest).encode())
    return Origin(package, files=digest.hexdigest())


# Reading what an installer leaves: a folder such as toy-1.2.dist-info, with the list of installed files in RECORD


@lru_cache(maxsize=None)
def _of_distribution(root: str, package: str, listed_file: str, is_site: bool) -> Origin | None:
    """Return the origin that the distribution which installed ``listed_file`` into ``root`` gives, if there is one."""
    # Outside site-packages, an .egg-info marks a source folder, whose code is the user's.
    suffixes = (".dist-info", ".egg-info") if is_site else (".dist-info",)
    try:
        names = [name for name in os.listdir(root) if name.endswith(suffixes)]
    except OSError:
        return None
    # Most distributions are named after their package, so trying those first saves reading every RECORD.
    names.sort(key=lambda name: (not _is_named_after(name, package), name))

    for name in names:
        info = os.path.join(root, name)
        file_list = read_text(info, "RECORD")
        if file_list:
            is_owner = file_list.startswith(f"{listed_file},") or f"\n{listed_file}," in file_list
        else:
            is_owner = _is_named_after(name, package) or package in read_text(info, "top_level.txt").split()
        if is_owner:
            # An install from a folder or from git, which has this file, can change without a change of version.
            files = _digest_of_file_list(file_list) if read_text(info, "direct_url.json") else ""
            return Origin(package, release(_version_in(info)), files, os.path.join(info, "METADATA"))
    return None


def _is_named_after(info_name: str, package: str) -> bool:
    return info_name.lower().startswith(f"{package.lower()}-")


def _version_in(info: str) -> str:
    """Return the version in a distribution's metadata, or else the one in a name such as toy-1.2-py3.8.egg-info."""
    metadata = read_text(info, "METADATA") or read_text(info, "PKG-INFO")
    version = metadata.partition("\nVersion:")[2].partition("\n")[0].strip()
    if version:
        return version
    stem = os.path.basename(info).rpartition(".")[0]
    return stem.partition("-")[2].partition("-")[0]


def _digest_of_file_list(file_list: str) -> str:
    """Return a digest of a RECORD file, whose lines read ``toy/io.py,sha256=...,1234``."""
    lines = []
    for line in file_list.splitlines():
        has_checksum = "=" in line
        # Scripts and metadata hold local paths, and so differ between two installs of the same code.
        is_script_or_metadata = line.startswith(("..", "bin/")) or ".dist-info/" in line
        if has_checksum and not is_script_or_metadata:
            lines.append(line)
    return xxh3_128_hexdigest("\n".join(sorted(lines)).encode())


def read_text(*path: str) -> str:
    """Join the parts of a path, and return that file's text. A file that is missing or can't be read gives ""."""
    try:
        with open(os.path.join(*path), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
