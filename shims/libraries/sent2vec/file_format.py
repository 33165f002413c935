"""Checking a model file's layout. On a bad one the library exits, loops for ever, or reads garbage."""

from __future__ import annotations

import mmap
import os
import struct
from typing import Any

import shims

_HEADER = struct.pack("<ii", 793712314, 11)  # the magic number and the version
_CHARACTER_NGRAMS = 5  # the one kind of model with an extra setting
_CENTROIDS = 256


def check(path: str, inference_mode: bool) -> int:
    """Returns the size of the vectors, in bytes."""
    if not os.path.isfile(path):
        raise shims.ShimsError(f"{path} is a folder. Pass the model's .bin file.")
    with open(path, "rb") as file:
        if file.read(len(_HEADER)) != _HEADER:
            raise shims.ShimsError(f"{path} is not a sent2vec model. Pass a .bin file made by `fasttext sent2vec`.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                is_quantized, size = _Reader(data).read_model()
            except (struct.error, ValueError):
                raise shims.ShimsError(f"{path} is cut short or damaged. Download or train it again.") from None
    if is_quantized and inference_mode:
        raise shims.ShimsError(f"{path} is quantized, which inference_mode misreads. Load it without.")
    return size


class _Reader:
    """Follows FastText::loadModel, skipping the data."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        self.position = len(_HEADER)

    def read(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self.data, self.position)
        self.skip(struct.calcsize(f"<{layout}"))
        return values

    def skip(self, count: int) -> None:
        self.position += count
        if count < 0 or self.position > len(self.data):
            raise ValueError

    def read_model(self) -> tuple[bool, int]:
        width, *_, kind, _ = self.read("9i")
        self.read("4id" if kind == _CHARACTER_NGRAMS else "3id")
        entries, words, _, _, pruned = self.read("3i2q")
        for _ in range(entries):
            end = self.data.find(b"\0", self.position)
            self.skip(end - self.position + 10 if end >= 0 else -1)  # the word, its count and its type
        self.skip(8 * max(pruned, 0))
        (is_quantized,) = self.read("?")
        rows, columns = self.read_matrix(is_quantized)
        self.read_matrix(self.read("?")[0] and is_quantized)
        if columns != width or not 0 < words <= rows:
            raise ValueError
        return is_quantized, 4 * rows * columns

    def read_matrix(self, is_quantized: bool) -> tuple[int, int]:
        if not is_quantized:
            rows, columns = self.read("2q")
            self.skip(4 * rows * columns)
            return rows, columns
        has_norms, rows, columns, codes = self.read("?2qi")
        for size in (codes, rows)[: 1 + has_norms]:
            self.skip(size)
            self.skip(4 * _CENTROIDS * self.read("4i")[0])
        return rows, columns
