"""Lingua: neither a detector nor its builder tells its languages or options, and neither can be pickled."""

from __future__ import annotations

import copy
from typing import Any

import lingua

import shims
from shims import kit

_FACTORIES = [name for name in dir(lingua.LanguageDetectorBuilder) if name.startswith("from_")]


def _sort_languages(builder: Any, arguments: dict[str, Any]) -> None:
    """They often come from a set, and go into one."""
    arguments.update(zip(list(arguments), sorted(arguments.values(), key=str)))


def _keep_builder(detector: Any, arguments: dict[str, Any]) -> None:
    """As it is now: it can be changed, and build again."""
    arguments["self"] = copy.copy(arguments["self"])


def _member(member: Any) -> Any:
    return getattr, (type(member), member.name)


def install() -> None:
    for cls in vars(lingua).values():
        if isinstance(cls, type) and cls.__module__ == "builtins":  # in older versions; pickle doesn't find it there
            kit.put(cls, "__module__", "lingua")


if not lingua.LanguageDetector.__dictoffset__:  # the versions in pure Python pickle by themselves
    for _enumeration in (lingua.Language, lingua.IsoCode639_1, lingua.IsoCode639_3):
        if not hasattr(_enumeration, "__getnewargs__"):
            shims.recipe(_enumeration)(_member)

    builders = shims.recorded(lingua.LanguageDetectorBuilder, stand_in=False)
    builders.starts(*(f"lingua:LanguageDetectorBuilder.{name}" for name in _FACTORIES), after=_sort_languages)
    builders.sets("with_low_accuracy_mode", "with_minimum_relative_distance(distance)", atomic=True)
    builders.sets("with_preloaded_language_models")
    builders.reads("build")

    detectors = shims.recorded(lingua.LanguageDetector, stand_in=False)
    detectors.starts("lingua:LanguageDetectorBuilder.build(self)", after=_keep_builder)
    detectors.reads("detect_language_of", "detect_languages_in_parallel_of")
    detectors.reads("detect_multiple_languages_of", "detect_multiple_languages_in_parallel_of")
    detectors.reads("compute_language_confidence", "compute_language_confidence_in_parallel")
    detectors.reads("compute_language_confidence_values", "compute_language_confidence_values_in_parallel")
    detectors.reads("unload_language_models")  # they are loaded again when needed


def sample() -> Any:
    return lingua.LanguageDetectorBuilder.from_languages(lingua.Language.GERMAN, lingua.Language.FRENCH).build()
