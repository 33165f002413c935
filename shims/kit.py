"""Parts for a shim that `shims.recorded` doesn't fit. docs/shims.md describes each.

The shims in this package use nothing but these and the names in `shims`, so a shim of yours can do all that they do.
"""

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
    from ._declare.per_fingerprint import once
    from ._declare.records import Records, attempt, expect, gather, remember, require, sample_folder
    from ._declare.views import class_fields, column, reader, reads_callers_variables
    from ._kit.arrays import pieces
    from ._kit.callers import calling_module
    from ._kit.open_files import (
        CHANGED,
        CLOSED,
        WRITING,
        opened_file,
        remember_opening,
        same_content,
        side_file,
        working_folder,
    )
    from ._kit.secrets import is_credential, mark_secrets
    from ._kit.state import recipe_with_state
    from ._loader.credentials import secret
    from ._registry.declared import Direct, SameAs
    from .libraries._clients import Built
    from .libraries._handles import blank, with_attributes

__all__ = [
    "CHANGED",
    "CLOSED",
    "WRITING",
    "Built",
    "Direct",
    "Records",
    "SameAs",
    "Stamp",
    "Unrecorded",
    "after",
    "around",
    "attempt",
    "attributes",
    "blank",
    "calling_module",
    "carried",
    "carry",
    "change",
    "class_fields",
    "column",
    "construct",
    "expect",
    "gather",
    "generator",
    "is_credential",
    "mark_secrets",
    "once",
    "opened_file",
    "pickles_itself",
    "pieces",
    "put",
    "reader",
    "reads_callers_variables",
    "recipe_with_state",
    "remember",
    "remember_opening",
    "require",
    "same_content",
    "sample_folder",
    "secret",
    "side_file",
    "slots",
    "state",
    "tracked",
    "twister_follows",
    "twister_is_unseeded",
    "when_imported",
    "with_attributes",
    "working_folder",
]

# A name's module is imported when the name is first used: zipfile's and tarfile's shims load in most processes, and
# need only a few of these. A new name goes here, in `__all__`, in the imports above, and in docs/shims.md.
_HOMES = {
    "_base.errors": "Unrecorded",
    "_base.stamps": "Stamp",
    "_declare.entropy": "generator twister_follows twister_is_unseeded",
    "_declare.extras": "carried carry",
    "_declare.instances": "attributes construct pickles_itself slots state",
    "_declare.patching": "after around change tracked put when_imported",
    "_declare.per_fingerprint": "once",
    "_declare.records": "Records attempt expect gather remember require sample_folder",
    "_declare.views": "class_fields column reader reads_callers_variables",
    "_kit.arrays": "pieces",
    "_kit.callers": "calling_module",
    "_kit.open_files": "CHANGED CLOSED WRITING opened_file remember_opening same_content side_file working_folder",
    "_kit.secrets": "is_credential mark_secrets",
    "_kit.state": "recipe_with_state",
    "_loader.credentials": "secret",
    "_registry.declared": "Direct SameAs",
    # Pickles and keys know these three by these modules' names.
    "libraries._clients": "Built",
    "libraries._handles": "blank with_attributes",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = exporting(globals(), _HOMES)
