"""fastText: the native model inside every `_FastText` can't be pickled, and forgets its file.

A model that is as it was loaded travels as its file. Any other travels as the bytes of `save_model`.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import tempfile
from typing import Any, Iterator

import fasttext
import fasttext_pybind

import shims
from shims import kit

_Native: Any = fasttext_pybind.fasttext
_Model: Any = fasttext.FastText._FastText
_DEFAULT_PREFIX = fasttext_pybind.args().label
_DICTIONARY = struct.Struct("=64x i 16x q")  # after the header and arguments: how many entries, and kept n-grams

_files: kit.Records[shims.File | shims.ShimsError | None] = kit.Records()


@shims.recipe(_Native)
def _reduce(native: Any) -> Any:
    file = _files.get(native)
    if isinstance(file, shims.File):
        with contextlib.suppress(shims.ShimsError):  # the file has changed or gone, but the model is still here
            os.fspath(file)
            return _model, (file,)
    with _saved(native) as path:
        if path is None:
            return _model, (None,)
        if (prefix := native.getArgs().label) != _DEFAULT_PREFIX:
            raise shims.ShimsError(
                f"fastText can't restore its label prefix {prefix!r}, so a copy would take unknown labels for words.\n"
                f"Train with {_DEFAULT_PREFIX!r}, or accept that by using the result of save_model() and load_model()."
            )
        with open(path, "rb") as saved:
            return _model, (saved.read(),)


def _model(source: shims.File | bytes | None) -> Any:
    native = _Native()
    if isinstance(source, bytes):
        with tempfile.TemporaryDirectory(prefix="shims-") as folder:
            path = os.path.join(folder, "model")
            with open(path, "wb") as file:
                file.write(source)
            getattr(_Native.loadModel, "__wrapped__", _Native.loadModel)(native, path)
    elif source is not None:
        native.loadModel(os.fspath(source))
    return native


@shims.identity(_Native)
def _identity(native: Any) -> Any:
    file = _files.get(native)
    if isinstance(file, shims.File):
        with contextlib.suppress(shims.ShimsError):  # a large file changed before it was read
            return {"content": file.checksum, "label": _DEFAULT_PREFIX}
    with _saved(native) as path:
        return path and {"content": shims.File(path).checksum, "label": native.getArgs().label}


@contextlib.contextmanager
def _saved(native: Any) -> Iterator[str | None]:
    """A temporary file with the model, the same for equal models; None if nothing was trained or loaded."""
    with tempfile.TemporaryDirectory(prefix="shims-") as folder:
        path = os.path.join(folder, "model")
        try:
            native.saveModel(path)
        except RuntimeError as error:
            if "never trained" not in str(error):
                raise
            yield None
            return
        try:
            with open(path, "r+b") as file:  # fastText ignores a failed write, so see that there was room to spare
                size = file.seek(0, os.SEEK_END)
                file.write(bytes(1 << 16))
                file.truncate(size)
                with mmap.mmap(file.fileno(), 0) as data:
                    _sort_ngrams(data)
        except OSError as error:
            raise shims.ShimsError(
                f"cannot save it in {folder}: {error.strerror}. Set TMPDIR to a roomier place."
            ) from None
        yield path


def _sort_ngrams(data: mmap.mmap) -> None:
    """A pruned model writes its n-grams in the order of a hash table, which changes with every load."""
    entries, ngrams = _DICTIONARY.unpack_from(data)
    if ngrams > 0:
        start = _DICTIONARY.size
        for _ in range(entries):
            start = data.find(b"\0", start) + 10  # a word ends with a zero, an 8-byte count and a 1-byte type
        end = start + 8 * ngrams
        data[start:end] = b"".join(sorted(data[at : at + 8] for at in range(start, end, 8)))


@shims.identity(_Model)
def _wrapper_identity(model: Any) -> Any:
    fields = kit.attributes(model)
    # quantize(cutoff=...) shrinks the vocabulary and leaves this list, which `words` and `in` then go on using.
    is_stale = (
        fields.get("_words") and model.is_quantized() and len(model._words) != len(model.f.getVocab("replace")[0])
    )
    return {**fields, "stale words": model._words if is_stale else None}


shims.noise(_Model, "filled on first use", "_words", "_labels")
shims.noise(_Model, "a note of how training ran, whose result counts", "thread", "verbose", "pretrainedVectors")


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.txt")
    with open(path, "w") as file:
        file.write("__label__dry sun\n__label__wet rain\n" * 20)
    # With under 11 threads fastText leaves part of its matrix uninitialised, and with lr=0 their order doesn't matter.
    return fasttext.train_supervised(path, dim=10, epoch=1, lr=0.0, thread=12, verbose=0)


def _load_model(original: Any, native: Any, path: Any) -> None:
    file = kit.remember(path)
    _files.set(native, None)
    original(native, os.fspath(path) if isinstance(path, shims.File) else path)
    if not native.isQuant():  # a quantized model is small, and its file has the n-grams in any order
        _files.set(native, file)


def _change(original: Any, native: Any, *args: Any, **kwargs: Any) -> Any:
    if _files.get(native) is not None:
        _files.set(native, None)
    return original(native, *args, **kwargs)


def _view(original: Any, native: Any, *args: Any, **kwargs: Any) -> Any:
    """The view is writable, but fastText's own methods only copy it."""
    if kit.calling_module() == _Model.__module__:
        return original(native, *args, **kwargs)
    return _change(original, native, *args, **kwargs)


def install() -> None:
    kit.around(_Native, "loadModel")(_load_model)
    kit.around(fasttext_pybind, "train")(_change)
    for name in ("setMatrices", "quantize"):
        kit.around(_Native, name)(_change)
    for name in ("getInputMatrix", "getOutputMatrix"):
        kit.around(_Native, name)(_view)
