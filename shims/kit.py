"""Parts for a shim that `shims.recorded` doesn't fit. docs/shims.md describes each."""

from __future__ import annotations

from ._base.lazy import exporting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._base.errors import Unrecorded
    from ._base.stamps import Stamp
    from ._declare.entropy import generator, twister_follows, twister_is_unseeded
    from ._declare.extras import carried, carry
    from ._declare.instances import attributes, construct, pickles_itself, slots, state
    from ._declare.patching import after, around, change, put, tracked, when_imported
    from ._declare.records import Records, attempt, expect, gather, remember, require, sample_folder
    from ._declare.views import class_fields, column, reader, reads_callers_variables
    from ._loader.credentials import secret
    from ._registry.declared import Direct, SameAs

__all__ = [
    "Direct",
    "Records",
    "SameAs",
    "Stamp",
    "Unrecorded",
    "after",
    "around",
    "attempt",
    "attributes",
    "carried",
    "carry",
    "change",
    "class_fields",
    "column",
    "construct",
    "expect",
    "gather",
    "generator",
    "pickles_itself",
    "put",
    "reader",
    "reads_callers_variables",
    "remember",
    "require",
    "sample_folder",
    "secret",
    "slots",
    "state",
    "tracked",
    "twister_follows",
    "twister_is_unseeded",
    "when_imported",
]

# zipfile's and tarfile's shims load in most processes, and need only a few of these.
_HOMES = {
    "_base.errors": "Unrecorded",
    "_base.stamps": "Stamp",
    "_declare.entropy": "generator twister_follows twister_is_unseeded",
    "_declare.extras": "carried carry",
    "_declare.instances": "attributes construct pickles_itself slots state",
    "_declare.patching": "after around change tracked put when_imported",
    "_declare.records": "Records attempt expect gather remember require sample_folder",
    "_declare.views": "class_fields column reader reads_callers_variables",
    "_loader.credentials": "secret",
    "_registry.declared": "Direct SameAs",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = exporting(globals(), _HOMES)
