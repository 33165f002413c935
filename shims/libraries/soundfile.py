"""soundfile: a SoundFile is a pointer, and can't be pickled. libsndfile opens its file, where a step's record wouldn't
see. librosa reads through it."""

from __future__ import annotations

import io
import os
from typing import Any

import soundfile

import shims
from shims import kit


def _writes(sound: Any, file: Any = None, mode: Any = "r", *args: Any, **kwargs: Any) -> bool:
    return "r" not in str(mode)


shims.opens("soundfile:SoundFile.__init__", "file", 1, writes=_writes)

_OPENING = "_shims_opened"  # the attribute that says which file was opened, and whether from its start
_INTERNAL = {"_file", "_info", "_name", "_virtual_io", _OPENING}


def _arguments(sound: Any) -> tuple[Any, ...]:
    if sound.closed or getattr(sound.name, "closed", False):
        raise shims.ShimsError(kit.CLOSED)
    if set(sound.mode) & set("wx+"):
        raise shims.ShimsError(kit.WRITING)
    if not sound.seekable():
        raise shims.ShimsError("it can't seek, so its position is unknown. Hold its path, and open it where it's read.")
    name = sound.name
    opening, is_from_start = kit.require(vars(sound).get(_OPENING))
    if not is_from_start:
        raise shims.ShimsError("it was opened partway through a stream. Give it a BytesIO of the sound alone.")
    source = name.getvalue() if type(name) is io.BytesIO else kit.opened_file(opening)
    # A file without a header was described by whoever opened it.
    described = ("samplerate", "channels", "subtype", "endian", "format") if sound.format == "RAW" else ()
    if not isinstance(name, (str, bytes)) or name == getattr(source, "path", None):
        name = None  # a copy then reports the path at which it finds the file
    return type(sound), source, {each: getattr(sound, each) for each in described}, name, sound.tell()


@shims.recipe(soundfile.SoundFile, unless_getstate=True)
def _reduce(sound: Any) -> Any:
    return kit.recipe_with_state(sound, _open, _arguments(sound), _INTERNAL)


def _open(cls: type, source: Any, options: dict[str, Any], name: Any, position: int) -> Any:
    source = io.BytesIO(source) if type(source) is bytes else os.fspath(source)
    sound = kit.construct(cls, soundfile.SoundFile, source, **options)
    sound._name = name or sound._name
    if position:
        soundfile.SoundFile.seek(sound, position)
    return sound


@shims.identity(soundfile.SoundFile)
def _identity(sound: Any) -> Any:
    _, source, options, _, position = _arguments(sound)
    name = sound.name if isinstance(sound.name, (str, bytes)) else getattr(source, "path", None)
    fields = {"content": source, "name": name, "position": position, **options}
    return {**kit.attributes(sound, _INTERNAL), **{f"file.{key}": value for key, value in fields.items()}}


shims.noise(soundfile.SoundFile, "where the file lies", "file.name")


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.wav")
    soundfile.write(path, [0.0, 0.5], 8000)
    return soundfile.SoundFile(path)


def install() -> None:
    @kit.around(soundfile.SoundFile, "__init__")
    def __init__(original: Any, self: Any, /, file: Any, *args: Any, **kwargs: Any) -> None:
        opening = kit.remember_opening(file)
        is_in_memory = type(file) is io.BytesIO and not file.closed
        is_local_stream = opening is not None and type(file) in (io.BufferedReader, io.FileIO)
        is_from_start = not (is_in_memory or is_local_stream) or file.tell() == 0
        original(self, file, *args, **kwargs)
        vars(self)[_OPENING] = opening, is_from_start
