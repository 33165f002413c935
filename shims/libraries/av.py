"""PyAV: none of its objects can be pickled, and FFmpeg opens files where a step's record wouldn't see.

Its classes can be neither changed nor subclassed, so only those whose state can be read get a recipe.
"""

from __future__ import annotations

import gc
from typing import Any

import av

import shims
from shims import kit


def _writes(file: Any = None, mode: Any = None, *args: Any, **kwargs: Any) -> bool:
    return str(mode).startswith("w")


shims.opens("av:open", "file", writes=_writes)

_NO_POSITION = "FFmpeg doesn't tell how far it has got in its file. Hold the path, and call av.open where it is used."
shims.refuse(av.container.InputContainer, _NO_POSITION)
shims.refuse(av.container.OutputContainer, kit.WRITING)
_NOT_WHOLE = "PyAV can't give a copy all of a decoded frame's times and side data. Hold its to_ndarray()."
shims.refuse(av.AudioFrame, _NOT_WHOLE)
shims.refuse(av.VideoFrame, _NOT_WHOLE)


@shims.recipe(av.AudioResampler)
def _reduce_resampler(resampler: Any) -> Any:
    # A resampler keeps the first frame that it is given, and shows that to the garbage collector alone.
    if not gc.is_tracked(resampler) or any(isinstance(part, av.AudioFrame) for part in gc.get_referents(resampler)):
        raise shims.ShimsError(
            "it has been given frames, and what it holds of them can't be read back. Create one for each recording."
        )
    names = ("format", "layout", "rate", "frame_size", "options", "threads")
    options = {name: getattr(resampler, name) for name in names if getattr(resampler, name, None)}
    return _resampler, (type(resampler), options), kit.state(resampler)


def _resampler(cls: type, options: dict[str, Any]) -> Any:
    return av.AudioResampler.__new__(cls, **options)  # Cython makes the object in `__new__`


@shims.recipe(av.AudioFormat)
def _reduce_audio_format(format: Any) -> Any:
    return av.AudioFormat, (format.name,)


@shims.recipe(av.AudioLayout)
def _reduce_layout(layout: Any) -> Any:
    return av.AudioLayout, (layout.name,)


@shims.recipe(av.VideoFormat)
def _reduce_video_format(format: Any) -> Any:
    return av.VideoFormat, (format.name, format.width, format.height)


@shims.recipe(av.video.reformatter.VideoReformatter)
def _reduce_reformatter(reformatter: Any) -> Any:
    """Each call is given all its options. The object only keeps FFmpeg's tables for the last ones."""
    return av.video.reformatter.VideoReformatter, ()


def sample() -> Any:
    return av.AudioResampler("s16", "mono", 16000)
