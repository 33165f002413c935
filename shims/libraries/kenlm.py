"""KenLM: a model's pickle is only its path. It misses a retrained file, and drops the Config and any subclass."""

from __future__ import annotations

import copyreg
import functools
import os
from types import GetSetDescriptorType
from typing import Any

import kenlm

import shims
from shims import kit

_Native: Any = kenlm.Model
_OPTIONS = [name for name, member in vars(kenlm.Config).items() if isinstance(member, GetSetDescriptorType)]


def _load(model: Any, given: dict[str, Any]) -> None:
    config = given.get("config") or kenlm.Config()
    given.update(path=kit.require(kit.remember(given["path"], live=_is_mapped(given["path"], config))))
    given.update(config=_config(_read(config)))  # the caller may go on to change its own


models = shims.recorded(kenlm.Model)
models.starts("__init__(path, config)", prepare=_load)
models.reads("score", "full_scores", "perplexity", "order", "path")
models.reads("BaseScore", "BaseFullScore", "BeginSentenceWrite", "NullContextWrite")
Model = models.cls


@shims.stand_in
class LanguageModel(kenlm.LanguageModel, Model):  # type: ignore[misc, valid-type]
    """KenLM's older name for Model."""


def _is_mapped(path: Any, config: Any) -> bool:
    if getattr(config, "load_method", None) in (kenlm.LoadMethod.READ, kenlm.LoadMethod.PARALLEL_READ):
        return False
    try:
        if os.path.isfile(os.fspath(path)):  # reading from a pipe would take the bytes from KenLM
            with open(path, "rb") as file:
                return file.read(7) == b"mmap lm"
    except (OSError, TypeError):
        pass
    return False


def _read(config: Any) -> dict[str, Any]:
    values = {name: getattr(config, name) for name in _OPTIONS}
    return {name: int(value) if isinstance(value, int) else value for name, value in values.items()}


@shims.recipe(kenlm.Config)
def _reduce_config(config: Any) -> Any:
    return _config, (_read(config),)


def _config(options: dict[str, Any]) -> Any:
    config = kenlm.Config()
    for name, value in options.items():
        setattr(config, name, value)
    return config


@shims.recipe(Model)
def _reduce(model: Any) -> Any:
    given = models.arguments(model)
    return _language_model if isinstance(model, LanguageModel) else _model, (given["path"], _read(given["config"]))


def _model(file: shims.File, options: dict[str, Any]) -> Any:
    return Model(file, _config(options))


def _language_model(file: shims.File, options: dict[str, Any]) -> Any:
    return LanguageModel(file, _config(options))


@shims.identity(Model)
def _identity(model: Any) -> Any:
    file, options = _reduce(model)[1]
    return {"model.file": file, "model.path": model.path, **{f"config.{name}": options[name] for name in options}}


shims.noise(Model, "where the file lies", "model.path")
shims.noise(
    Model,
    "how the file is read, and what is printed",
    "config.load_method",
    "config.show_progress",
    "config.arpa_complain",
)


def sample() -> Any:
    path = os.path.join(kit.sample_folder(), "sample.arpa")
    with open(path, "w") as file:
        file.write("\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-1\t<unk>\t0\n0\t<s>\t0\n-1\t</s>\t0\n\n")
        file.write("\\2-grams:\n-1\t<s> </s>\n\n\\end\\\n")
    config = _config({"show_progress": False, "arpa_complain": kenlm.ARPALoadComplain.NONE})
    return kenlm.Model(path, config)


def install() -> None:
    # KenLM's own pickle names its class, and that name now leads to the stand-in. Older subclasses must still pickle.
    classes = _Native.__subclasses__()
    for cls in classes:
        if not issubclass(cls, Model):
            classes.extend(cls.__subclasses__())
            if cls.__reduce__ is _Native.__reduce__ and cls.__reduce_ex__ is object.__reduce_ex__:
                register = functools.partial(copyreg.pickle, cls, lambda model: (Model, (model.path,)))
                unregister = functools.partial(copyreg.dispatch_table.pop, cls, None)
                kit.change(f"copyreg.dispatch_table[{cls.__name__}]", register, unregister)
