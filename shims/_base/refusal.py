"""The error of a refused pickle. It has a module of its own, as pickle is slow to import."""

from __future__ import annotations

import pickle

from .errors import ShimsError, type_name


class PicklingShimsError(ShimsError, pickle.PicklingError, TypeError):
    """Also what pickle raises without shims, so that code which asks "can this be pickled?" still gets its answer."""


def of(cls: type, reason: object) -> PicklingShimsError:
    return PicklingShimsError(f"cannot pickle {type_name(cls)}: {reason}")
