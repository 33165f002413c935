"""OpenCC: a converter can't be pickled. It is built from a JSON file, which names the files of its dictionaries."""

from __future__ import annotations

import json
import os
import re
from typing import Any

import opencc

import shims
from shims import kit

_STRING = r'("(?:\\.|[^"\\])*")'


def _parse(text: str, hook: Any) -> Any:
    """OpenCC allows comments and trailing commas."""
    text = re.sub(_STRING + r"|//[^\n]*|/\*.*?\*/", r"\1", text, flags=re.DOTALL)
    return json.loads(re.sub(_STRING + r"|,(?=\s*[]}])", r"\1", text), object_hook=hook)


def _find(name: str, *folders: str) -> shims.File:
    """Versions search the folders in different orders."""
    paths = [path for path in (os.path.join(folder, name) for folder in folders) if os.path.isfile(path)]
    files = [shims.File(path) for path in paths]
    if len({file.checksum for file in files}) != 1:
        raise shims.ShimsError(f"it is not clear which file it loaded as {name}. Give an absolute path.")
    open(paths[0], "rb").close()  # so that the file is among a step's inputs
    return files[0]


def _note_files(converter: Any, arguments: dict[str, Any]) -> None:
    """In place of its path goes the config itself, in which each file is its number in a list."""
    name, data_folder = converter.config, os.environ.get("OPENCC_DATA_DIR")
    if arguments.get("resource_zip") is not None:
        if os.path.isfile(name) or data_folder:
            raise shims.ShimsError("its config may be from outside its zip file. Keep it only in there.")
        arguments.update(config=name, resource_zip=_find(os.fspath(arguments["resource_zip"]), ""))
        return
    path = name if os.path.isfile(name) or not data_folder else os.path.join(data_folder, name)
    files: list[shims.File] = []

    def number(part: dict[str, Any]) -> dict[str, Any]:
        if "file" not in part or "type" not in part:
            return part
        files.append(_find(part["file"], os.path.dirname(path), ""))
        return {**part, "file": len(files) - 1}

    if not os.path.isfile(path):
        raise shims.ShimsError(f"it is not clear which file it loaded as {name}. Give an absolute path.")
    with open(path, encoding="utf-8") as file:
        config = _parse(file.read(), number)
    if config.get("segmentation", {}).get("type", "mmseg") != "mmseg":
        raise shims.ShimsError("it uses a plugin, whose files are unknown. Create it inside the function.")
    arguments.update(config=json.dumps(config), files=files)


def _reduce(converter: Any) -> Any:
    options = converters.arguments(converter)
    arguments = type(converter), options.pop("config"), options.pop("files", None), options
    return _converter, arguments, kit.state(converter)


def _converter(cls: type, config: str, files: list[shims.File] | None, options: dict[str, Any]) -> Any:
    """Without files, the config is a name in a zip file."""
    import tempfile

    if files is None:
        options = {**options, "resource_zip": os.fspath(options["resource_zip"])}
        return kit.construct(cls, opencc.OpenCC, config, **options)

    def with_path(part: dict[str, Any]) -> dict[str, Any]:
        return {**part, "file": os.fspath(files[part["file"]])} if type(part.get("file")) is int else part

    with tempfile.TemporaryDirectory(prefix="shims-opencc-") as folder:
        path = os.path.join(folder, "config.json")
        with open(path, "w", encoding="utf-8") as file:
            json.dump(json.loads(config, object_hook=with_path), file)
        return kit.construct(cls, opencc.OpenCC, path, **options)


def _identity(converter: Any) -> dict[str, Any]:
    return {**vars(converter), "<arguments>": sorted(converters.arguments(converter).items())}


# opencc-python-reimplemented has the same import name. It is pure Python, and pickles by itself.
if hasattr(opencc, "opencc_clib"):
    converters = shims.recorded(opencc.OpenCC)
    converters.starts("__init__", after=_note_files)
    converters.reads("convert")
    shims.recipe(opencc.OpenCC, unless_getstate=True)(_reduce)
    shims.identity(opencc.OpenCC)(_identity)
    shims.noise(opencc.OpenCC, "where its config lies", "config", unless=())


def sample() -> Any:
    return opencc.OpenCC("t2s")
