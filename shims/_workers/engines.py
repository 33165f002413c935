"""Having loky, Dask and Ray use `errors`. They send functions by value themselves.

Each has one place where a worker packs a task's exception. The shim must be on in that worker. `starting` sees to that
for the processes of loky and of a local Dask cluster, and Ray's workers get it with the function or class that they
run.
"""

from __future__ import annotations

import copyreg
import pickle
import sys
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from .._base import ledger, replacements
from .._base.replacements import Original

if TYPE_CHECKING:
    from .errors import Transport


def install_for_loky(executor: ModuleType) -> None:
    """`__reduce_ex__` is used by pickle alone, while joblib also calls `__reduce__` for a task that ran in a thread."""
    reduction = sys.modules[executor.__name__.replace("process_executor", "backend.reduction")]

    def reduce_ex(original: Original, wrapper: Any, protocol: int) -> object:
        from . import errors

        rebuild, (error, *rest) = original(wrapper, protocol)
        return rebuild, (errors.portable(error, errors.Transport(reduction.dumps, pickle.loads)), *rest)

    replacements.wrap(executor._ExceptionWithTraceback, "__reduce_ex__", reduce_ex)


def install_for_dask(core: ModuleType) -> None:
    """Dask tries the exception's pickle itself, and sends a plain `Exception` with its text if that fails."""

    def error_message(original: Original, error: BaseException, /, *args: object, **kwargs: object) -> object:
        from . import errors

        message = original(error, *args, **kwargs)
        transport = errors.Transport(core.protocol.pickle.dumps, core.protocol.pickle.loads)
        portable = errors.portable(error, transport)
        if portable is not error:
            message["exception"] = core.protocol.to_serialize(transport.dumps(portable))
        return message

    replacements.wrap(core, "error_message", error_message)


def install_for_ray(remote_function: ModuleType) -> None:
    home = getattr(getattr(remote_function, "pickle_dumps", None), "__module__", None)
    if home is not None:
        replacements.wrap(sys.modules[home], "pickle_dumps", _dump_with_activation)
    replacements.wrap(sys.modules["ray.exceptions"].RayTaskError, "__init__", _pack_for_ray)


def _dump_with_activation(original: Original, obj: object, /, *args: object, **kwargs: object) -> object:
    from operator import itemgetter

    from .._loader.functions import Result
    from .starting import Activation

    data = original(obj, *args, **kwargs)
    if not isinstance(obj, (FunctionType, type)):
        return data
    return pickle.dumps(Result(itemgetter(1), (Activation(), Result(pickle.loads, data))))


def _pack_for_ray(original: Original, /, *args: Any, **kwargs: Any) -> object:
    """Ray pickles the exception in several places, so its class gets a reducer, if it needs one."""
    from . import errors

    error = kwargs["cause"] if "cause" in kwargs else args[3]
    if isinstance(error, BaseException) and errors.reduce(error, _ray_transport()) is not NotImplemented:
        table = copyreg.dispatch_table
        if type(error) not in table:
            ledger.set_item(table, "copyreg.dispatch_table", type(error), _reduce_for_ray, "reducer")
    return original(*args, **kwargs)


def _reduce_for_ray(error: BaseException) -> Any:
    from . import errors

    reduced = errors.reduce(error, _ray_transport())
    return error.__reduce_ex__(pickle.DEFAULT_PROTOCOL) if reduced is NotImplemented else reduced


def _ray_transport() -> Transport:
    from . import errors

    return errors.Transport(sys.modules["ray.cloudpickle"].dumps, pickle.loads)
