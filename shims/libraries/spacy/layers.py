"""thinc numbers its layers by process, and a listener keeps the last training batch."""

from __future__ import annotations

from typing import Any

from spacy.pipeline.tok2vec import Tok2VecListener
from thinc.api import Model, Shim

import shims
from shims import kit

from .vocab import fields_of

_LAST_BATCH = ("_batch_id", "_outputs", "_backprop")


@shims.identity(Model)
def _layer(model: Any) -> dict[str, Any]:
    fields = fields_of(model, *Model.__slots__)
    # thinc files each array under (the layer's id, a name), and the id differs between processes.
    server = fields.pop("_params")
    for field, arrays in (("<parameters>", server._params), ("<gradients>", server._grads)):
        fields[field] = {name: array for (owner, name), array in arrays.items() if owner == model.id}
    return {**fields, "<proxy>": server.proxy}


shims.noise(Model, "counts the layers that the process has made", "id", unless=())
shims.noise(Shim, "counts the wrappers that the process has made", "id", unless=())
shims.noise(Tok2VecListener, "kept from the last training batch", *_LAST_BATCH, unless=())


@shims.recipe(Tok2VecListener)
def _reduce_listener(listener: Any) -> Any:
    """After training, a listener holds a local function, which pickle can't name."""
    if listener._backprop is None:
        return NotImplemented
    attributes = {**vars(listener), **dict.fromkeys(_LAST_BATCH)}
    slots = {name: getattr(listener, name) for name in Model.__slots__}
    return kit.blank, (type(listener),), (attributes, slots)
