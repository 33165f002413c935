"""A call's *place* in the program, by which ``SHIMS_KEEP_ROWS`` finds the run that broke off before an edit.

Edited code has no key in common with its old self. What stays is the script, the input, the function's name, the
options, and how many such calls have ended before this one. That is a guess, so no row is served by it but on the
user's word. Calls that have failed don't count, so a notebook's cell has the same place when it is run again.
"""

from __future__ import annotations

import collections
import os
import sys

from xxhash import xxh3_64_hexdigest

from ...._fingerprint.graph import Named

_MAX_KINDS = 10_000
_ended: collections.Counter[str] = collections.Counter()


def kind_of(source: str, root: Named) -> str:
    """What the calls have in common that only their order tells apart."""
    script = os.path.basename(str(getattr(sys.modules["__main__"], "__file__", "")))
    options = {label: value for label, value in root.fields.items() if label.startswith("<options>")}
    # The format may hold a function, which an edit may change too.
    options.pop("<options>.format", None)
    return xxh3_64_hexdigest(ascii((script, source, root.name, options)).encode())


def of(kind: str) -> str:
    return xxh3_64_hexdigest(f"{kind} {_ended[kind]}".encode())


def count_ended(kind: str) -> None:
    if len(_ended) >= _MAX_KINDS:
        _ended.clear()
    _ended[kind] += 1
