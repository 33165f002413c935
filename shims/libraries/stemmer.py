"""PyStemmer: a Stemmer forgets its language and can't be pickled."""

from __future__ import annotations

from typing import Any

import Stemmer as pystemmer

import shims

_Native: Any = pystemmer.Stemmer


@shims.stand_in
class Stemmer(pystemmer.Stemmer):
    _algorithm: str | None = None

    def __init__(self, algorithm: str, *more: Any, **options: Any) -> None:
        _Native.__init__(self, algorithm, *more, **options)
        self._algorithm = algorithm


@shims.recipe(Stemmer)
def _reduce(stemmer: Stemmer) -> Any:
    if stemmer._algorithm is None:
        raise shims.ShimsError("its __init__ never ran. Call super().__init__() in your subclass.")
    return _stemmer, (stemmer._algorithm, stemmer.maxCacheSize)


def _stemmer(algorithm: str, cache_size: int) -> Stemmer:
    return Stemmer(algorithm, cache_size)


def sample() -> Any:
    return pystemmer.Stemmer("english")
