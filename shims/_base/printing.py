"""Making the user's names and paths safe to print and to save.

Messages and explanations quote field names, dict keys and file paths from the user's data. Such text may hold control
characters that would rewrite the terminal, or may be a credential, as in a dict of clients by API key.
"""

from __future__ import annotations

import contextlib
import re
import sys

# Control characters, characters that reorder or break a line, and lone surrogates. Other text, in any script, stays.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# No word has 28 characters, or 20 with a digit among them. API keys do.
_LIKE_A_CREDENTIAL = re.compile(r"[A-Za-z0-9-]{28,}|(?=[A-Za-z-]*[0-9])[A-Za-z0-9-]{20,}")


def escaped(text: str) -> str:
    """Return a text with each control character written as Python would write it in a string literal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def say(line: str) -> None:
    """Tell the user of something, in one write, as several ranks may share a terminal. The stream may be closed."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"shims: {escaped(line)}\n")
        sys.stderr.flush()


def as_name(text: str) -> str:
    """Return a field name or dict key as the path to an object shows it: escaped, with any likely credential hidden."""
    return escaped(_LIKE_A_CREDENTIAL.sub(lambda match: hidden(match[0]), text))


def hidden(text: str) -> str:
    """Return a placeholder such as ``<key 1a2b3c>``, which tells secrets apart without showing them."""
    from hashlib import blake2b

    return f"<key {blake2b(ascii(text).encode(), digest_size=3).hexdigest()}>"
