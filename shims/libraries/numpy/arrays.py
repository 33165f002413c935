"""An array's pickle copies the data, and depends on the memory layout and on padding bytes."""

from __future__ import annotations

import gc
import marshal
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

import shims
from shims import kit

_PIECE = 8 << 20  # bytes that are copied at a time, of an array that isn't contiguous
_SMALL = 16 << 10  # bytes. A larger array is hashed where it lies, and not copied into a column.
_NUMBERS = "biufc"  # the kinds of dtype for booleans, integers, floats and complex numbers
_LONG_DOUBLES = "gG"  # the codes of the real and the complex one
_X87_MANTISSA = 63  # bits. Such a long double has 10 bytes of number, then padding that holds garbage.


@shims.identity(np.ndarray)
def _array(array: Any) -> dict[str, Any]:
    plain = np.ndarray.view(array, np.ndarray)  # past whatever a subclass overrides
    mask = _mask(array) if hasattr(array, "_fill_value") else {}
    return {
        **getattr(array, "__dict__", {}),
        **mask,
        "dtype": _dtype(plain.dtype),
        "shape": repr(plain.shape),
        "strides": repr(plain.strides),
        "writeable": plain.flags.writeable,
        "data": _data(plain),
    }


@shims.identity(np.generic)
def _scalar(scalar: Any) -> dict[str, Any]:
    return {"dtype": _dtype(scalar.dtype), "data": _data(np.asarray(scalar))}


@kit.column(np.ndarray)
@kit.column(np.generic)
def _many(arrays: list[Any]) -> Any:
    """Small arrays or scalars of one plain numeric dtype, as their shapes followed by their bytes."""
    cls = type(arrays[0])
    dtype = arrays[0].dtype
    is_simple = cls in (np.ndarray, dtype.type) and dtype.kind in _NUMBERS and dtype.char not in _LONG_DOUBLES
    dtypes = list(map(attrgetter("dtype"), arrays))
    if not is_simple or dtypes.count(dtype) < len(arrays) or any(map(attrgetter("metadata"), dtypes)):
        return NotImplemented
    if max(map(attrgetter("nbytes"), arrays)) > _SMALL:
        return NotImplemented
    shapes = marshal.dumps((dtype.str, list(map(attrgetter("shape"), arrays))), 2)
    return chain([shapes], map(cls.tobytes, arrays))


shims.noise(np.ndarray, "where the values lie in memory", "strides", unless=["strides", "flags", "frombuffer"])
shims.noise(np.ndarray, "can only turn a result into an error", "writeable")
shims.noise(
    "numpy:memmap", "where the values were loaded from", "filename", "offset", "mode", "_mmap", unless=["filename"]
)
shims.noise("numpy.ma:MaskedArray", "set when it is sliced", "_sharedmask", unless=())


@shims.identity(np.ufunc)
def _ufunc(ufunc: Any) -> Any:
    """A ufunc from `frompyfunc` is pickled as a name, and shows its function only to the garbage collector."""
    if not ufunc.__name__.endswith("(vectorized)"):
        return NotImplemented
    return {"<function>": gc.get_referents(ufunc)[0], "nin": ufunc.nin, "nout": ufunc.nout, "identity": ufunc.identity}


shims.noise(np.vectorize, "filled by use", "_ufunc", unless=())


@shims.recipe(np.vectorize, unless_getstate=True)
def _reduce_vectorized(function: Any) -> Any:
    """With ``otypes``, its first call stores a ufunc, which can't be pickled."""
    if not getattr(function, "_ufunc", None):
        return NotImplemented
    return kit.Direct(object.__new__, (type(function),), ({**vars(function), "_ufunc": {}}, kit.slots(function)))


def _dtype(dtype: Any) -> Any:
    """A text such as "<f8" where that says all: for numbers, times, strings and objects."""
    return dtype.str if dtype.kind in "biufcmMSUO" and not dtype.metadata else dtype


def _mask(masked: Any) -> dict[str, Any]:
    """A masked array stores its mask and fill value on demand. Reading the fill value stores it, so a view is read."""
    return {"_mask": np.ma.getmaskarray(masked), "_fill_value": masked.view().fill_value}


def _data(array: Any) -> Any:
    """The array's values in row order, without any padding bytes."""
    dtype = array.dtype
    if dtype.names:  # the gaps between fields hold garbage
        return {name: array[name] for name in dtype.names}
    if dtype.hasobject:
        return array.ravel().tolist()
    if not array.nbytes:
        return None
    if dtype.char in _LONG_DOUBLES and np.finfo(dtype).nmant == _X87_MANTISSA:
        width = dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
        native = dtype.newbyteorder("=")
        return (_bytes(_bytes(part.astype(native)).reshape(-1, width)[:, :10]).data for part in kit.pieces(array))
    if array.flags.c_contiguous:
        return _bytes(array).data
    return (_bytes(part).data for part in kit.pieces(array, max(1, _PIECE // dtype.itemsize)))


def _bytes(array: Any) -> Any:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
