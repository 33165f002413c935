"""The paths that are never a step's inputs or outputs.

A step opens many files that say nothing about its rows, or that count in another way: the system's files, installed
packages (which count by their versions), credentials, and the files of the caches themselves. A watch asks
``path in skipped`` of each path that it is told about.
"""

from __future__ import annotations

import functools
import os
import re
from typing import Iterable, NamedTuple

from .._base.sites import is_in_site
from .._files.own_cache import cache_folder
from . import questions

_SYSTEM_PREFIXES = (
    *("/proc/", "/sys/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/lib64/"),
    *("/etc/host", "/etc/resolv.conf", "/etc/os-release", "/etc/passwd", "/etc/machine-id", "/etc/ssl/", "/etc/pki/"),
    *("/run/secrets/", "/var/run/secrets/"),
)
_CODE_FOLDERS = (
    os.path.dirname(os.__file__),
    os.path.dirname(os.path.dirname(os.path.abspath(__file__))),
)  # Python, shims
_SHIMS_CACHE_PATTERN = r"(checksums|folders|runs|steps|why|files-\d+)/"
_CREDENTIALS_IN_HOME = (".aws", ".azure", ".config/gcloud", ".kube", ".ssh", ".netrc", ".pgpass", ".git-credentials")
_CREDENTIALS_IN_HF_HOME = ("token", "stored_tokens")
# Each of these environment variables holds the path of a file with credentials.
_CREDENTIAL_VARIABLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "HF_TOKEN_PATH", "NETRC")


class Layout(NamedTuple):
    """A cache's own files in a folder. The user chose the folder and may keep inputs there, so not all is skipped.

    The pattern must match the start of the path inside the folder, with a "/" after each name, even a file's.
    ``Layout("/data", "cache-[^/]*/")`` covers "/data/cache-1.arrow", but not "/data/stop.txt".
    """

    folder: str
    pattern: str  # a regular expression


class Skipped:
    """The set of skipped paths for one step. All paths that it is asked about must be absolute."""

    def __init__(self, own: Iterable[str | Layout]) -> None:
        """``own`` has the paths that this step skips besides the usual ones, as for `add`."""
        self._prefixes: tuple[str, ...] = _SYSTEM_PREFIXES
        self._layouts: set[Layout] = set()
        self._cache_ancestors: set[str] = set()  # the folder of each layout, and all folders above it
        self.add([*own, *_CODE_FOLDERS, Layout(cache_folder(""), _SHIMS_CACHE_PATTERN), *_credential_paths()])

    def add(self, own: Iterable[str | Layout]) -> None:
        """Skip more paths. A string stands for that file, or for that folder with all that is in it."""
        # These are copies, as other threads may be reading the originals.
        prefixes = set(self._prefixes)
        layouts = set(self._layouts)
        for path_or_layout in own:
            if isinstance(path_or_layout, str):
                prefixes.add(path_or_layout.rstrip(os.sep) + os.sep)
                continue
            folder = os.path.abspath(path_or_layout.folder)
            layouts.add(Layout(os.path.join(folder, ""), path_or_layout.pattern))
            self._cache_ancestors.update(_with_ancestors(folder))
        self._prefixes = tuple(prefixes)
        self._layouts = layouts

    def leads_to_a_cache(self, path: str) -> bool:
        """Whether ``path`` is a cache's folder, or a folder above one.

        A cache makes sure that such a folder exists. If that counted as an input, a cache that was moved would miss.
        """
        return path in self._cache_ancestors

    def __contains__(self, path: str) -> bool:
        if os.curdir + os.sep in path:  # The path may have "./" or "../" in it.
            path = os.path.normpath(path)
        path += os.sep
        if path.startswith("/dev/") and not path.startswith("/dev/shm/"):  # /dev/shm has ordinary files.
            return True
        for folder, pattern in self._layouts:
            if path.startswith(folder) and re.match(pattern, path[len(folder) :].replace(os.sep, "/")):
                return True
        return path.startswith(self._prefixes) or is_in_site(path)


@functools.lru_cache(maxsize=256)
def _with_ancestors(folder: str) -> list[str]:
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [folder, *_with_ancestors(parent)]


def _credential_paths() -> list[str]:
    variables = questions.environment()
    paths = [variables[name] for name in _CREDENTIAL_VARIABLES if variables.get(name)]
    return paths + _credentials_in_homes(os.path.expanduser("~"), variables.get("HF_HOME"))


@functools.lru_cache(maxsize=1)
def _credentials_in_homes(home: str, hf_home: str | None) -> list[str]:
    hf_home = hf_home or os.path.join(home, ".cache", "huggingface")
    paths = [os.path.join(home, *name.split("/")) for name in _CREDENTIALS_IN_HOME]
    return paths + [os.path.join(hf_home, name) for name in _CREDENTIALS_IN_HF_HOME]
