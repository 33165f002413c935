"""soundfile: a SoundFile is a pointer, and can't be pickled. libsndfile opens its file, where a step's record wouldn't
see. librosa reads through it."""

from __future__ import annotations

import io
import os
from typing import Any

import soundfile

import shims
from shims import kit

from . import _open_files
from ._open_files import NOTE


def _writes(sound: Any, file: Any = None, mode: Any = "r", *args: Any, **kwargs: Any) -> bool:
    return "r" not in str(mode)


shims.opens("soundfile:SoundFile.__init__", "file", 1, writes=_writes)

_INTERNAL = {"_file", "_info", "_name", "_virtual_io", NOTE}


def _arguments(sound: Any) -> tuple[Any, ...]:
    if sound.closed or getattr(sound.name, "closed", False):
        raise shims.ShimsError(_open_files.CLOSED)
    if set(sound.mode) & set("wx+"):
        raise shims.ShimsError(_open_files.WRITING)
    if not sound.seekable():
        raise shims.ShimsError("it can't seek, so its position is unknown. Hold its path, and open it where it's read.")
    name, (opening, is_from_start) = sound.name, kit.require(vars(sound).get(NOTE))
    if not is_from_start:
        raise shims.ShimsError("it was opened partway through a stream. Give it a BytesIO of the sound alone.")
    source = name.getvalue() if type(name) is io.BytesIO else _open_files.file_of(opening)
    # A file without a header was described by whoever opened it.
    described = ("samplerate", "channels", "subtype", "endian", "format") if sound.format == "RAW" else ()
    name = _open_files.given_name(name, source) if isinstance(name, (str, bytes)) else None
    return type(sound), source, {each: getattr(sound, each) for each in described}, name, sound.tell()


@shims.recipe(soundfile.SoundFile)
def _reduce(sound: Any) -> Any:
    if kit.pickles_itself(sound, "soundfile"):
        return NotImplemented
    return _open_files.reduced(sound, _open, _arguments(sound), _INTERNAL)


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
        noted: tuple[Any, bool] = None, True
        if isinstance(file, (str, bytes, os.PathLike)):
            noted = _open_files.note(file), True
        elif type(file) is io.BytesIO and not file.closed:
            noted = None, not file.tell()
        elif _open_files.is_local(file) and file.seekable():
            noted = _open_files.note_stream(file), not file.tell()
        original(self, file, *args, **kwargs)
        vars(self)[NOTE] = noted
