"""kiwipiepy: a Kiwi can't be pickled once its dictionary has changed, and knows its model by path alone."""

from __future__ import annotations

import ctypes
import functools
import inspect
import os
from typing import Any

import kiwipiepy
import kiwipiepy_model

import shims

from . import _handles

kiwipiepy.Kiwi._mark_dict_modified  # noqa: B018  # a Kiwi without it can't tell if it was changed, so step aside

_OPTIONS = ("load_default_dict", "load_typo_dict", "load_multi_dict", "enabled_dialects")
_CHANGES = ("add_user_word", "add_pre_analyzed_word", "add_rule", "load_user_dictionary", "extract_add_words")
_RECORD = ("_shims_model", "_shims_changes", "_model_path")
_UNKNOWN = str(_handles.Unrecorded())


def _attributes(kiwi: Any) -> Any:
    """A Kiwi has an instance dictionary, but its native base gives it no ``__dict__`` to read it by."""
    getter = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    return getter(("PyObject_GenericGetDict", ctypes.pythonapi))(kiwi, None)


def _history(kiwi: Any) -> tuple[Any, Any]:
    """Its own model's folder, if any, and the calls that changed its dictionary."""
    model = getattr(kiwi, "_shims_model", None if kiwi._model_path is None else _UNKNOWN)
    changes = getattr(kiwi, "_shims_changes", [] if kiwi._dict_modified_by is None else _UNKNOWN)
    for part in (model, changes):
        if isinstance(part, str):
            raise shims.ShimsError(part)
    return model, changes


def _state(kiwi: Any) -> dict[str, Any]:
    return {name: value for name, value in _attributes(kiwi).items() if name not in _RECORD}


@shims.identity(kiwipiepy.Kiwi)
def _identity(kiwi: Any) -> dict[str, Any]:
    model, changes = _history(kiwi)
    native = {"model_type": kiwi.model_type, "num_workers": kiwi.num_workers}
    return {**_state(kiwi), **native, "<model>": model or kiwipiepy_model, "<changes>": changes}


shims.noise(kiwipiepy.Kiwi, "follows the machine's cores, and changes no result", "num_workers")
shims.noise(kiwipiepy.Kiwi, "filled by use", "_template_cache")


@shims.recipe(kiwipiepy.Kiwi)
def _reduce(kiwi: Any) -> Any:
    has_additions = type(kiwi) is not kiwipiepy.Kiwi or not all(name.startswith("_") for name in _attributes(kiwi))
    is_recorded = "_shims_model" in _attributes(kiwi)
    if kiwi._dict_modified_by is None and not (is_recorded and (has_additions or kiwi._model_path)):
        return NotImplemented
    options = {name: getattr(kiwi, f"_{name}") for name in _OPTIONS}
    options.update(model_type=kiwi.model_type, num_workers=kiwi.num_workers)
    return _kiwi, (type(kiwi), options, *_history(kiwi), {**_state(kiwi), "_template_cache": {}})


def _kiwi(cls: Any, options: dict[str, Any], model: shims.File | None, changes: Any, state: dict[str, Any]) -> Any:
    kiwi = cls.__new__(cls)
    kiwipiepy.Kiwi.__init__(kiwi, model_path=model and os.fspath(model), **options)
    for method, arguments in changes:
        if method == "add_rule":
            arguments = {**arguments, "replacer": lambda form, forms=arguments["replacer"]: forms.get(form, form)}
        if method == "load_user_dictionary":
            arguments = {"dict_path": os.fspath(arguments["dict_path"])}
        getattr(kiwipiepy.Kiwi, method)(kiwi, **arguments)
    _attributes(kiwi).update(state)
    return kiwi


def _recording(method: Any) -> Any:
    name, signature = method.__name__, inspect.signature(method)

    @functools.wraps(method)
    def change(kiwi: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(list(signature.bind(kiwi, *args, **kwargs).arguments.items())[1:])
        if "analyzed" in given:
            given["analyzed"] = list(given["analyzed"])
        kept = {key: value for key, value in given.items() if key != "user_value"}  # Kiwi keeps that one readable
        if name == "add_rule":  # by its results: the function may give others by the time that it is pickled
            kept["replacer"] = {}
            given["replacer"] = functools.partial(_replace, given["replacer"], kept["replacer"])
        changes = getattr(kiwi, "_shims_changes", _UNKNOWN)
        if name not in ("add_user_word", "add_pre_analyzed_word"):  # those two either succeed or change nothing
            kiwi._shims_changes = (
                f"{name}() changed its dictionary in an unknown way. Add the words with add_user_word."
            )
        result = method(kiwi, **given)
        if name == "load_user_dictionary":
            kept["dict_path"] = _file(given["dict_path"])
        if isinstance(changes, list) and name != "extract_add_words" and not isinstance(kept.get("dict_path"), str):
            changes.append((name, kept))
            kiwi._shims_changes = changes
        return result

    return change


def _replace(replacer: Any, forms: dict[str, str], form: str) -> Any:
    result = replacer(form)
    if result != form:
        forms[form] = result
    return result


def _file(path: Any) -> shims.File | str:
    try:
        return shims.File(path)
    except shims.ShimsError as error:  # the Kiwi works; it just can't be pickled
        return str(error)


def sample() -> Any:
    return kiwipiepy.Kiwi(load_default_dict=False, load_typo_dict=False, load_multi_dict=False)


def install() -> None:
    cls, start = kiwipiepy.Kiwi, kiwipiepy.Kiwi.__init__

    @functools.wraps(start)
    def __init__(kiwi: Any, *args: Any, **kwargs: Any) -> None:
        start(kiwi, *args, **kwargs)
        kiwi._shims_model = None if kiwi._model_path is None else _file(kiwi._model_path)
        kiwi._shims_changes = []

    cls.__init__ = __init__
    for name in _CHANGES:
        setattr(cls, name, _recording(getattr(cls, name)))
