"""rjieba: a Jieba can't be pickled and doesn't tell which words were added. The module's functions share one."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import rjieba

import shims
from shims import kit

kit.expect(rjieba, "Jieba", "_DEFAULT_JIEBA")
_CHANGES = [name for name in ("add_word", "clear") if hasattr(rjieba.Jieba, name)]  # older versions have neither

segmenters = shims.recorded(rjieba.Jieba)
segmenters.starts("rjieba:Jieba.empty")
segmenters.starts("clear")
segmenters.adds("add_word(word, freq, tag)", atomic=True)
segmenters.reads("cut", "cut_all", "cut_for_search", "tag", "tokenize", "suggest_freq", "has_word")


@shims.identity(ModuleType)
def _module(module: ModuleType) -> Any:
    """Until a word is seen to be added, it counts by its name, as the globals of any installed library do."""
    default = rjieba._DEFAULT_JIEBA
    is_changed = module is rjieba and segmenters.knows(default) and len(segmenters.calls(default)) > 1
    return {"_DEFAULT_JIEBA": default} if is_changed else NotImplemented


def sample() -> Any:
    return rjieba.Jieba()


def install() -> None:
    kit.put(rjieba.Jieba, "__module__", "rjieba")  # it says builtins, where pickle doesn't find it
    default = rjieba._DEFAULT_JIEBA
    if getattr(rjieba.__spec__, "_initializing", False) or not _CHANGES:  # so nobody can have changed it yet
        default.__init__()  # only starts its log
    for name in _CHANGES:
        kit.put(rjieba, name, getattr(default, name))  # they were bound before they were wrapped
