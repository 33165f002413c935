"""onnxruntime: sessions and their options."""

from __future__ import annotations

from typing import Any

import onnxruntime

from . import options, session


def install() -> None:
    options.install()
    session.install()


def sample() -> Any:
    from onnxruntime.datasets import get_example

    return onnxruntime.InferenceSession(get_example("sigmoid.onnx"), providers=["CPUExecutionProvider"])
