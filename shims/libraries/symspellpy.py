"""symspellpy: a SymSpell builds its index from sets, so in another order in each process, and use leaves traces."""

from __future__ import annotations

import marshal
from typing import Any

import symspellpy

import shims
from shims import kit


@shims.identity(symspellpy.SymSpell)
def _identity(speller: Any) -> dict[str, Any]:
    fields = kit.attributes(speller)
    if isinstance(fields.get("_deletes"), dict):
        # In one piece, as it has millions of entries. The order inside each counts: it decides between ties.
        deletes = fields["_deletes"]
        keys = sorted(deletes)
        fields["_deletes"] = marshal.dumps((keys, list(map(deletes.__getitem__, keys))), 2)
    return fields


shims.noise(symspellpy.SymSpell, "what lookup_compound last corrected", "_replaced_words", unless="replaced_words")
shims.noise(
    symspellpy.editdistance.AbstractDistanceComparer,
    "room for one comparison, which grows with the words",
    *("_base_char_1_costs", "_base_prev_char_1_costs"),
    unless=(),
)
