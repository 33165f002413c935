"""The shim named `workers`: whatever a job holds reaches its workers, and every error comes back.

It steps in only where a pool would raise or hang without it. It covers multiprocessing, and so `concurrent.futures` and
torch's DataLoader, and `multiprocess`, the fork of it with dill that datasets uses. Plain `pickle.dumps` is left alone.

On the way out, in reading order:

- pickler.py: the two methods that the pools' pickler gets.
- senders.py: choosing whether a function or class goes by name or by value, and which globals go along.
- receivers.py: which process will load a pickle, and what it already has.
- script.py: what a spawned worker gets by running the script again.
- names.py: the script's globals, and finding a function or class by its name.
- classes.py: sending a class by value, so that each process makes it once.
- members.py: sending what a class is made of, such as a property.
- variables.py: sending a global, and what the worker does with it.
- digests.py: telling whether a class or global has changed since it was last sent.
- paths.py: naming what can't travel.
- starting.py: what happens when a worker starts.
- openmp.py: keeping torch's threads from blocking a forked worker.

On the way back:

- errors.py: rebuilding an exception whose own pickle wouldn't load.
- engines.py: having loky, Dask and Ray use that.
- deaths.py: saying why a worker died.
- pools.py: failing the tasks that a `Pool` has lost, for which it would wait for ever.

These pickles only go through pipes, between processes of one job. So unlike `_loader`'s, they are no stored format.
`import shims.auto` loads this file. Each of the others is imported with the library that needs it.
"""

from __future__ import annotations

import sys

from .._base.guard import Guard
from .._declare import patching

# A module, and the function of ours that is called with it once it is imported.
_INSTALLERS = {
    "multiprocessing.reduction": "pickler.install",
    "multiprocessing.process": "starting.install",
    "multiprocessing.pool": "pools.install",
    "multiprocess.reduction": "pickler.install",
    "multiprocess.process": "starting.install",
    "multiprocess.pool": "pools.install",
    "concurrent.futures.process": "deaths.install_for_executors",
    "datasets.utils.py_utils": "deaths.install_for_datasets",
    "torch.utils.data.dataloader": "deaths.install_for_loaders",
    "joblib.externals.loky.process_executor": "engines.install_for_loky",
    "loky.process_executor": "engines.install_for_loky",
    "distributed.core": "engines.install_for_dask",
    "ray.remote_function": "engines.install_for_ray",
}


def install() -> None:
    for module, installer in _INSTALLERS.items():
        _when_imported(module, installer)


def _when_imported(module: str, installer: str) -> None:
    file, _, function = installer.partition(".")

    def run_installer() -> None:
        with Guard(f"its changes to {module}"):  # if one engine doesn't fit, the others stay on
            ours = __import__(f"{__name__}.{file}", fromlist=[function])
            getattr(ours, function)(sys.modules[module])

    patching.when_imported(module, run_installer)
