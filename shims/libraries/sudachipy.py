"""SudachiPy: a Dictionary, and what it makes, forget their configuration and can't be pickled. Nor can a SplitMode."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

import sudachipy
import sudachipy.tokenizer  # Tokenizer counts by its name only while the module that it names is loaded

import shims
from shims import kit

kit.expect(sudachipy.Tokenizer, "mode")
_BUNDLED = "com.worksap.nlp.sudachi."
_PLUGIN_FILES = {
    "DefaultInputTextPlugin": {"rewriteDef": "rewrite.def"},
    "MeCabOovPlugin": {"charDef": "char.def", "unkDef": "unk.def"},
}
_ALIASES = {"system": "systemDict", "user": "userDict"}
_NEW_API = hasattr(sudachipy.Dictionary, "tokenizer")

# These types take no subclass, attribute or weak reference. So each record holds its object, whose id can then not be
# reused, until nothing else holds it.
_records: dict[int, tuple[Any, Any]] = kit.tracked({})


def _remember(obj: Any, record: Any) -> None:
    alone = (object(),)
    for key, entry in list(_records.items()):
        if sys.getrefcount(entry[0]) <= sys.getrefcount(alone[0]):
            _records.pop(key, None)
    _records[id(obj)] = obj, record


def _record(obj: Any) -> Any:
    """The reduced form of ``obj``, or the reason why it has none."""
    return _records.get(id(obj), (obj, kit.Unrecorded("it, or its Dictionary,")))[1]


def _configuration(
    made: Any, config_path: Any = None, resource_dir: Any = None, *_: Any, config: Any = None, **__: Any
) -> dict[str, Any]:
    """All the settings of a Dictionary that was just made with these arguments, with a File for each path."""
    text = config or config_path or "{}"
    text = text.as_jsons() if hasattr(text, "as_jsons") else os.fspath(text)
    text = text.strip()
    beside = None
    if not (text.startswith("{") and text.endswith("}")):  # not JSON, but the path of a file with that
        beside = os.path.dirname(text)
        text = _read(text)
    pairs = [*json.loads(_read(sudachipy._DEFAULT_SETTINGFILE)).items(), *json.loads(text).items()]
    settings = {_ALIASES.get(name, name): value for name, value in pairs if value is not None}
    folder, default = settings.pop("path", None), sudachipy._DEFAULT_RESOURCEDIR
    roots = [resource_dir, folder, beside, default] if _NEW_API else [folder, resource_dir or default, beside]

    def find(name: str) -> str:
        paths = (os.path.join(root, name) for root in roots if root is not None)
        return next(filter(os.path.exists, paths), name)

    system, _, reported = repr(made).partition("(system=")[2].rpartition(", user=[")  # type: ignore[assignment]
    users = [find(name) for name in settings.get("userDict", ())]
    if reported not in (f"{', '.join(users)}])>", f"{', '.join(users)})>"):  # 0.6 may not close the bracket
        raise shims.ShimsError("SudachiPy found its user dictionaries in an unknown way. Give their absolute paths.")
    # Dictionaries are mapped into memory, so a write into one changes the tokenizer.
    settings["systemDict"] = shims.File(system, live=True)
    settings["userDict"] = [shims.File(path, live=True) for path in users]
    settings["characterDefinitionFile"] = shims.File(find(settings.get("characterDefinitionFile", "char.def")))
    for plugin in (plugin for name, plugins in settings.items() if name.endswith("Plugin") for plugin in plugins):
        if not plugin["class"].startswith(_BUNDLED):
            raise shims.ShimsError(f"it loads the native plugin {plugin['class']}. Create it inside the function.")
        for key, name in _PLUGIN_FILES.get(plugin["class"][len(_BUNDLED) :], {}).items():
            plugin[key] = shims.File(find(plugin.get(key) or name))
    return dict(sorted({"projection": "surface", **settings}.items()))


def _read(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


@shims.recipe(sudachipy.Dictionary)
@shims.recipe(sudachipy.Tokenizer)
def _reduce(obj: Any) -> Any:
    return kit.require(_record(obj))


def _dictionary(settings: dict[str, Any]) -> Any:
    return sudachipy.Dictionary(config=json.dumps(settings, default=os.fspath))


def _tokenizer(settings: dict[str, Any], mode: str, fields: list[str] | None, projection: str | None) -> Any:
    create = getattr(_dictionary(settings), "tokenizer" if _NEW_API else "create")
    return create(_split_mode(mode), None if fields is None else set(fields), projection=projection)


@shims.recipe(sudachipy.SplitMode)
def _reduce_split_mode(mode: Any) -> Any:
    return _split_mode, (_letter(mode),)


def _split_mode(letter: str) -> Any:
    return getattr(sudachipy.SplitMode, letter)


def _letter(mode: Any) -> str:
    return next(letter for letter in "ABC" if _split_mode(letter) == mode)


def _made_dictionary(_: None, dictionary: Any, /, *args: Any, **kwargs: Any) -> None:
    _remember(dictionary, kit.attempt(lambda: (_dictionary, (_configuration(dictionary, *args, **kwargs),))))


def _made_tokenizer(
    tokenizer: Any, dictionary: Any, mode: Any = None, fields: Any = None, projection: Any = None
) -> None:
    record = _record(dictionary)
    options = _letter(tokenizer.mode), None if fields is None else sorted(map(str, fields)), projection
    _remember(tokenizer, record if isinstance(record, shims.ShimsError) else (_tokenizer, (*record[1], *options)))


def _closed(_: None, dictionary: Any) -> None:
    _remember(dictionary, shims.ShimsError("it is closed. Open a new Dictionary."))


def sample() -> Any:
    return sudachipy.SplitMode.A


def install() -> None:
    cls = sudachipy.Dictionary
    kit.after(cls, "__init__", _made_dictionary)
    for name, after in (("tokenizer", _made_tokenizer), ("create", _made_tokenizer), ("close", _closed)):
        if hasattr(cls, name):
            kit.after(cls, name, after)
