"""PyStemmer: a Stemmer forgets its language and can't be pickled."""

from __future__ import annotations

from typing import Any

import Stemmer as pystemmer

import shims

stemmers = shims.recorded(pystemmer.Stemmer)
stemmers.starts("__init__(algorithm, maxCacheSize)")
stemmers.fields("maxCacheSize")
stemmers.reads("stemWord", "stemWords")


# Stored pickles and keys name `_stemmer`.
@shims.identity(stemmers.cls)
def _identity(stemmer: Any) -> dict[str, Any]:
    arguments = {"algorithm": stemmers.arguments(stemmer)["algorithm"], "cache_size": stemmer.maxCacheSize}
    return {"<rebuild>": _stemmer, "<arguments>": None, "<state>": None, **arguments}


def _stemmer(algorithm: str, cache_size: int) -> Any:
    return stemmers.cls(algorithm, cache_size)


def sample() -> Any:
    return pystemmer.Stemmer("english")
