"""Functions that are registered with `etree.FunctionNamespace` belong to the process, and any expression may call them.

They count for every step. A copy of an `XPath` or `XSLT` gets those that it may call as extensions of its own.
"""

from __future__ import annotations

import gc
from typing import Any, Iterator

from lxml import etree

import shims

_tables: list[dict[bytes | None, Any]] = []  # lxml's one table of namespaces


def install() -> None:
    """No name leads to that table. Asking for a namespace enters it there, and an empty one has no effect."""
    default = etree.FunctionNamespace(None)
    _tables[:] = [held for held in gc.get_referrers(default) if type(held) is dict and held.get(None) is default]


def _registered() -> Iterator[tuple[str | None, str, str, Any]]:
    """Each function's namespace, prefix and name, and the function."""
    for table in _tables:
        for uri, namespace in list(table.items()):
            for name, function in namespace.items():
                yield uri.decode() if uri else None, namespace.prefix, name.decode(), function


@shims.settings
def _settings() -> dict[str, Any]:
    return {f"lxml.etree.FunctionNamespace({uri!r})[{name!r}]": (prefix, f) for uri, prefix, name, f in _registered()}


def with_registered(options: dict[str, Any], source: str | bytes | None, *, prefixes: bool) -> dict[str, Any]:
    """A constructor's options, with the functions whose names are in ``source``, or with all if that is None.

    As in lxml, an extension of its own wins over a registered function, and a registered prefix over its own.
    """
    text = source.decode(errors="replace") if isinstance(source, bytes) else source
    extensions, namespaces = {}, {}
    for uri, prefix, name, function in _registered():
        if text is None or name in text:
            extensions[uri, name] = function
            if prefixes and prefix and uri:
                namespaces[prefix] = uri
    if not extensions:
        return options
    own = options.get("extensions") or ()
    for each in [own] if isinstance(own, dict) else own:
        extensions.update(each)
    merged = {**options, "extensions": dict(sorted(extensions.items(), key=lambda item: repr(item[0])))}
    if namespaces:
        merged["namespaces"] = dict(sorted({**dict(options.get("namespaces") or ()), **namespaces}.items()))
    return dict(sorted(merged.items()))
