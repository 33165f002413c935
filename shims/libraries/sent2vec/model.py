"""The stand-in, which checks a model file before the library sees it, and remembers which it was."""

from __future__ import annotations

import os
import sys
from typing import Any

import sent2vec

import shims

from . import file_format, shared_memory

_Native: Any = sent2vec.Sent2vecModel
_UNLOADED = "this sent2vec.Sent2vecModel has no model yet. Call load_model(path) first."


@shims.stand_in
class Sent2vecModel(sent2vec.Sent2vecModel):
    _file: shims.File | None = None
    _inference_mode = False
    _segment: shared_memory.Segment | None = None

    def load_model(self, model_path: Any, inference_mode: bool = False, *args: Any, **kwargs: Any) -> None:
        try:
            file = model_path if isinstance(model_path, shims.File) else shims.File(model_path)
            path = os.fspath(file)
            size = file_format.check(path, inference_mode)
        except shims.ShimsError as error:
            raise shims.ShimsError(f"cannot load sent2vec.Sent2vecModel: {error}") from None

        def load(name: str) -> None:
            _Native.load_model(self, name, inference_mode, *args, **kwargs)

        is_shared = inference_mode and sys.platform.startswith("linux")
        segment = shared_memory.Segment(file, size, load) if is_shared else None
        if segment is None:
            load(path)
        self._file, self._inference_mode, self._segment = file, bool(inference_mode), segment

    # Every other method starts by calling one of these two.
    def get_emb_size(self) -> Any:
        if self._file is None:
            raise shims.ShimsError(_UNLOADED)
        return _Native.get_emb_size(self)

    def get_vocabulary(self) -> Any:
        if self._file is None:
            raise shims.ShimsError(_UNLOADED)
        return _Native.get_vocabulary(self)

    @staticmethod
    def release_shared_mem(model_path: Any) -> None:
        """Segments go away with their last user, so only what a killed process left can remain."""
        shared_memory.sweep()


@shims.recipe(Sent2vecModel)
def _reduce(model: Sent2vecModel) -> Any:
    return _model, (model._file, model._inference_mode)


def _model(file: shims.File | None, inference_mode: bool) -> Sent2vecModel:
    model = Sent2vecModel()
    if file is not None:
        model.load_model(file, inference_mode)
    return model
