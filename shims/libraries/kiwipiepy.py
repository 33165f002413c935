"""kiwipiepy: a Kiwi can't be pickled once its dictionary has changed, and knows its model by path alone."""

from __future__ import annotations

import ctypes
import os
from typing import Any

import kiwipiepy
import kiwipiepy_model

import shims
from shims import kit

kit.expect(kiwipiepy.Kiwi, "_mark_dict_modified")  # a Kiwi without it can't tell if it was changed

_OPTIONS = ("load_default_dict", "load_typo_dict", "load_multi_dict", "enabled_dialects")


class _Replacer:
    """Keeps a function's results, as it may give others by the time that the Kiwi is pickled."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.forms: dict[str, str] = {}

    def __call__(self, form: str) -> Any:
        result = self.function(form)
        if result != form:
            self.forms[form] = result
        return result


kiwis = shims.recorded(kiwipiepy.Kiwi, weakrefs=False)  # it frees itself without clearing them, and so crashes
kiwis.starts("__init__", files="model_path")
kiwis.adds("add_user_word", "add_pre_analyzed_word", atomic=True)
kiwis.adds("add_rule", prepare=lambda _, given: given.update(replacer=_Replacer(given["replacer"])))
kiwis.adds("load_user_dictionary", files="dict_path")
kiwis.refuses("extract_add_words() changed its dictionary. Add the words with add_user_word.", "extract_add_words")
kiwis.reads("add_re_rule", "add_re_word", "clear_re_words")  # these call add_rule, or keep their state in attributes
kiwis.reads("analyze", "tokenize", "space", "glue", "join", "template", "split_into_forms", "split_into_sents")
kiwis.reads("extract_words", "evaluate", "list_all_scripts", "list_senses", "morpheme", "morpheme_similarity")
kiwis.reads("context_similarity", "most_similar_contexts", "most_similar_morphemes", "predict_next")
kiwis.reads("predict_next_morpheme", "make_hsdataset", "make_generative_ma_dataset", "convert_hsdata")


def _attributes(kiwi: Any) -> Any:
    """A Kiwi has an instance dictionary, but its native base gives it no ``__dict__`` to read it by."""
    getter = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    return getter(("PyObject_GenericGetDict", ctypes.pythonapi))(kiwi, None)


def _state(kiwi: Any) -> dict[str, Any]:
    return {name: value for name, value in _attributes(kiwi).items() if name not in ("_model_path", "_shims_calls")}


def _history(kiwi: Any) -> tuple[Any, Any]:
    """Its own model's folder, if any, and the calls that changed its dictionary."""
    if kiwi._model_path is None and kiwi._dict_modified_by is None and not kiwis.knows(kiwi):
        return None, []
    (_, made), *changes = kiwis.calls(kiwi)
    for name, given in changes:
        given.pop("user_value", None)  # Kiwi keeps that one readable
        given.update({"replacer": given["replacer"].forms} if name == "add_rule" else {})
    return made.get("model_path"), changes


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
    if kiwi._dict_modified_by is None and not (kiwis.knows(kiwi) and (has_additions or kiwi._model_path)):
        return NotImplemented
    options = {name: getattr(kiwi, f"_{name}") for name in _OPTIONS}
    options.update(model_type=kiwi.model_type, num_workers=kiwi.num_workers)
    return _kiwi, (type(kiwi), options, *_history(kiwi), {**_state(kiwi), "_template_cache": {}})


def _kiwi(cls: Any, options: dict[str, Any], model: shims.File | None, changes: Any, state: dict[str, Any]) -> Any:
    kiwi = kit.construct(cls, kiwipiepy.Kiwi, model_path=model and os.fspath(model), **options)
    for method, given in changes:
        if method == "add_rule":
            given = {**given, "replacer": lambda form, forms=given["replacer"]: forms.get(form, form)}
        if method == "load_user_dictionary":
            given = {"dict_path": os.fspath(given["dict_path"])}
        getattr(kiwipiepy.Kiwi, method)(kiwi, **given)
    _attributes(kiwi).update(state)
    return kiwi


def sample() -> Any:
    return kiwipiepy.Kiwi(load_default_dict=False, load_typo_dict=False, load_multi_dict=False)
