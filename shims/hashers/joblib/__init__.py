"""joblib: ``joblib.hash`` uses fingerprints, and ``Memory`` follows a function's helpers, globals and files.

By itself, ``Memory`` keys a result by the pickle of the arguments, and drops a function's results when the function's
own text changes. A change to a helper, to a global or to a file that the function reads gives a stale result.

In reading order:

- `hashing`: ``joblib.hash``, which takes the fingerprint of each shimmed object.
- `memory`: the wrappers around the methods of ``MemorizedFunc``, the function that ``Memory.cache`` returns.
- `folders`: the folder of a script's function, in a project that has been copied.
- `calls`: the key and the record of one call of such a function.
"""

from __future__ import annotations

import sys

from ..._base import replacements, switches
from ..._usage import runs
from . import hashing, memory


def install() -> None:
    hashing.install(sys.modules["joblib.hashing"].Hasher)
    joblib_memory = sys.modules["joblib.memory"]
    memory.declare(joblib_memory)
    # Before joblib 1.4, one method looks a result up, computes it and stores it, so there is no place for a record.
    if switches.is_on("SHIMS_STEPS", default=True) and hasattr(joblib_memory.MemorizedFunc, "_call"):
        runs.install()
        memory.install(joblib_memory)
    loky_backend = sys.modules["joblib._parallel_backends"].LokyBackend
    replacements.wrap(loky_backend, "_prepare_worker_env", _prepare_worker_env)


def _prepare_worker_env(original: replacements.Original, /, *args: object, **kwargs: object) -> dict[str, str]:
    """Add ``SHIMS_AUTO=1`` to the environment variables of ``Parallel``'s workers, if this process uses `shims.auto`.

    Those workers never run the script, and so never reach its ``import shims.auto``. A cached function that they call
    would have joblib's own key, and could go stale. They also learn the script, so that their results count as its own.
    """
    variables: dict[str, str] = original(*args, **kwargs)
    if "shims.auto" in sys.modules:
        return {**variables, "SHIMS_AUTO": "1", runs.SCRIPT_VARIABLE: runs.script()}
    return variables
