"""lxml: nothing of it pickles."""

from __future__ import annotations

from typing import Any

from lxml import etree

from . import functions, tools, trees

__all__ = ["tools", "trees"]


def sample() -> Any:
    return etree.XPath("//a")


def install() -> None:
    functions.install()
