"""The error that shims raises in place of a pickle that could load as a wrong copy.

This is apart from `errors` because it needs `pickle`, which is too slow to import during ``import shims.auto``.
"""

from __future__ import annotations

import pickle

from .errors import ShimsError, type_name


class PicklingShimsError(ShimsError, pickle.PicklingError, TypeError):
    """A refused pickle.

    Without shims, pickle raises a `PicklingError` or a `TypeError`. This is both, so that code which catches those to
    ask "can this be pickled?" still gets its answer.
    """


def of(cls: type, reason: object) -> PicklingShimsError:
    """Return the error for an instance of ``cls``. The ``reason``, a text or an exception, gives the cause and fix."""
    return PicklingShimsError(f"cannot pickle {type_name(cls)}: {reason}")
