"""Parts for a shim that `shims.recorded` doesn't fit. docs/shims.md describes each."""

from ._base.errors import Unrecorded
from ._base.import_hook import when_imported
from ._declare.entropy import generator, twister_follows, twister_is_unseeded
from ._declare.extras import carried, carry
from ._declare.instances import attributes, construct, pickles_itself, slots, state
from ._declare.records import Records, attempt, expect, gather, remember, require, sample_folder
from ._declare.views import class_fields, column, reader, reads_callers_variables
from ._loader.credentials import secret
from ._registry.declared import Direct, SameAs

__all__ = [
    "Direct",
    "Records",
    "SameAs",
    "Unrecorded",
    "attempt",
    "attributes",
    "carried",
    "carry",
    "class_fields",
    "column",
    "construct",
    "expect",
    "gather",
    "generator",
    "pickles_itself",
    "reader",
    "reads_callers_variables",
    "remember",
    "require",
    "sample_folder",
    "secret",
    "slots",
    "state",
    "twister_follows",
    "twister_is_unseeded",
    "when_imported",
]
