"""pymorphy3: an analyzer's pickle forgets its substitutes and its estimator, and names its dictionary only by path."""

from __future__ import annotations

import functools
import os
from typing import Any

import pymorphy3
from pymorphy3 import analyzer, opencorpora_dict

import shims
from shims import kit

_SET_BY_INIT = {"dictionary", "_path", "_lang", "_result_type", "_result_type_orig", "_units", "_units_unbound"}
_OPTIONS = {"lang", "char_substitutes", "prob_estimator"}

_folders: kit.Records[shims.File | shims.ShimsError] = kit.Records()  # by dictionary


def _folder(dictionary: Any) -> shims.File:
    folder = _folders.get(dictionary)
    if folder is None:  # from before activation. The metadata has the time at which it was compiled.
        path = os.path.join(dictionary.path, "meta.json")
        if not os.path.isfile(path) or opencorpora_dict.storage.load_meta(path) != dictionary.meta:
            raise shims.ShimsError(f"{dictionary.path} changed since it was loaded. Create the analyzer again.")
        folder = shims.File(dictionary.path)
    return kit.require(folder)


def _is_cached_method(morph: Any, name: str) -> bool:
    """As after ``morph.parse = lru_cache()(morph.parse)``, which can't travel and changes no result."""
    value = vars(morph)[name]
    method: Any = getattr(value, "__wrapped__", None) if type(value) is type(functools.lru_cache(len)) else None
    return getattr(method, "__self__", None) is morph and method.__func__ is getattr(type(morph), name, None)


@shims.identity(pymorphy3.MorphAnalyzer)
def _fields(morph: Any) -> dict[str, Any]:
    attributes = kit.attributes(morph, _SET_BY_INIT)
    attributes = {name: value for name, value in attributes.items() if not _is_cached_method(morph, name)}
    has_usual_estimator = type(morph.prob_estimator) is analyzer.ProbabilityEstimator
    if has_usual_estimator:
        del attributes["prob_estimator"]
    groups: list[list[Any]] = [[]]  # the first group of units that finds something has the last word
    for unit, is_terminal in morph._units:
        groups[-1].append(unit.clone())
        if is_terminal:
            groups.append([])
    arguments = {"folder": _folder(morph.dictionary), "result_type": morph._result_type_orig}
    return {**arguments, "units": [*filter(None, groups)], "estimates": has_usual_estimator, "attributes": attributes}


def _has_installed_dictionary(morph: Any) -> bool:
    is_chosen = morph._path is not None or morph.DICT_PATH_ENV_VARIABLE in os.environ
    return not is_chosen and kit.attempt(lambda: analyzer.lang_dict_path(morph._lang or "ru")) == morph.dictionary.path


@shims.recipe(pymorphy3.MorphAnalyzer)
def _reduce(morph: Any) -> Any:
    folder, result_type, units, estimates, attributes = _fields(morph).values()
    is_plain = type(morph) is pymorphy3.MorphAnalyzer and attributes.keys() <= _OPTIONS
    if is_plain and attributes.get("prob_estimator") is None and _has_installed_dictionary(morph):
        return kit.Direct(type(morph), (None, morph._lang, result_type, units), attributes)
    return _analyzer, (type(morph), folder, result_type, units, estimates, kit.carry(morph, attributes))


def _analyzer(cls: type, folder: Any, result_type: Any, units: Any, estimates: bool, attributes: Any) -> Any:
    estimator = analyzer.ProbabilityEstimator if estimates else None
    morph = kit.construct(cls, pymorphy3.MorphAnalyzer, os.fspath(folder), None, result_type, units, estimator)
    vars(morph).update(kit.carried(attributes))
    return morph


def _note_folder(_: None, dictionary: Any, /, path: Any, *args: Any, **kwargs: Any) -> None:
    _folders.set(dictionary, kit.remember(path, folder=True))


def install() -> None:
    kit.after(opencorpora_dict.Dictionary, "__init__", _note_folder)
