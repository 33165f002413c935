"""The paths that are no step's inputs: the system's, installed packages, credentials, and the caches' own files."""

from __future__ import annotations

import os
import re
from typing import Iterable, NamedTuple

from .._files.checksums import cache_folder

_SYSTEM = (
    *("/proc/", "/sys/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/sbin/", "/usr/lib/", "/usr/lib64/"),
    *("/etc/host", "/etc/resolv.conf", "/etc/os-release", "/etc/passwd", "/etc/machine-id", "/etc/ssl/", "/etc/pki/"),
    *("/run/secrets/", "/var/run/secrets/"),
)
_CREDENTIALS = (".aws", ".azure", ".config/gcloud", ".kube", ".ssh", ".netrc", ".pgpass", ".git-credentials")
_CREDENTIAL_VARIABLES = ("AWS_WEB_IDENTITY_TOKEN_FILE", "GOOGLE_APPLICATION_CREDENTIALS", "HF_TOKEN_PATH", "NETRC")
_INSTALLED = tuple(f"{os.sep}{name}-packages{os.sep}" for name in ("site", "dist"))  # they count by their versions


class Layout(NamedTuple):
    """A cache's own files in a folder. The user chose that folder, and may keep inputs there too."""

    folder: str
    pattern: str  # for the start of the path inside it, with a / after each name


class Skipped:
    """Holds absolute paths. A path among ``own`` stands for that file or folder."""

    def __init__(self, own: Iterable[str | Layout]) -> None:
        home, ours = os.path.expanduser("~"), os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        hub = os.environ.get("HF_HOME") or os.path.join(home, ".cache", "huggingface")
        found = [*own, os.path.dirname(os.__file__), ours, Layout(cache_folder(""), r"(checksums|why|files-\d+)/")]
        found += [os.path.join(home, *name.split("/")) for name in _CREDENTIALS]
        found += [os.path.join(hub, name) for name in ("token", "stored_tokens")]
        found += filter(None, map(os.environ.get, _CREDENTIAL_VARIABLES))
        self._starts = (*_SYSTEM, *(os.path.join(each, "") for each in found if isinstance(each, str)))
        layouts = [each for each in found if isinstance(each, Layout)]
        self._layouts = [(os.path.join(os.path.abspath(folder), ""), pattern) for folder, pattern in layouts]

    def __contains__(self, path: str) -> bool:
        path = (os.path.normpath(path) if os.pardir in path else path) + os.sep
        if path.startswith("/dev/") and not path.startswith("/dev/shm/"):
            return True
        for folder, pattern in self._layouts:
            if path.startswith(folder) and re.match(pattern, path[len(folder) :].replace(os.sep, "/")):
                return True
        return path.startswith(self._starts) or _INSTALLED[0] in path or _INSTALLED[1] in path
