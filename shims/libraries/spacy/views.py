"""Tokens and spans are views of a document, and refuse to be pickled. A copy is the same view of a copy of it."""

from __future__ import annotations

import io
import operator
import pickle
from typing import Any

from spacy.lexeme import Lexeme
from spacy.tokens import Doc, MorphAnalysis, Span, Token
from thinc.api import to_numpy

import shims
from shims import kit

from .vocab import fields_of

_PLACE = ("start", "end", "start_char", "end_char", "label", "kb_id", "id")
_ATTACHED = ("user_data", "user_hooks", "user_span_hooks", "user_token_hooks")


def _require_inside(doc: Any, start: int, end: int) -> None:
    if not 0 <= start <= end <= len(doc):
        raise shims.ShimsError("it lies outside its document, as after merging tokens. Get it from the document again.")


@shims.recipe(Token)
def _reduce_token(token: Any) -> Any:
    _require_inside(token.doc, token.i, token.i + 1)
    return kit.Direct(Token, (token.vocab, token.doc, token.i))


@shims.recipe(Span)
def _reduce_span(span: Any) -> Any:
    _require_inside(span.doc, span.start, span.end)
    attributes = {name: getattr(span, name) for name in (*_PLACE, "_vector", "_vector_norm")}
    return kit.with_attributes, (Span, (span.doc, span.start, span.end), attributes)


@shims.recipe(MorphAnalysis)
def _reduce_morphology(analysis: Any) -> Any:
    """An analysis that was never set differs from an empty one, though both print as nothing."""
    return _morphology, (analysis.vocab, str(analysis) if analysis.key else None)


def _morphology(vocab: Any, features: str | None) -> Any:
    return MorphAnalysis.from_id(vocab, 0) if features is None else MorphAnalysis(vocab, features)


@shims.recipe(Lexeme)
def _reduce_lexeme(lexeme: Any) -> Any:
    return kit.Direct(operator.getitem, (lexeme.vocab, lexeme.text))


@shims.identity(Token)
def _token(token: Any) -> dict[str, Any]:
    return fields_of(token, "vocab", "doc", "i")


@shims.identity(MorphAnalysis)
def _morphology_identity(analysis: Any) -> dict[str, Any]:
    return fields_of(analysis, "vocab", "key")


@shims.identity(Lexeme)
def _lexeme(lexeme: Any) -> dict[str, Any]:
    return fields_of(lexeme, "vocab", "text")


@shims.identity(Span)
def _span(span: Any) -> dict[str, Any]:
    """A span stores its vector and norm on first use. Each counts only if it differs from what a new span computes."""
    _require_inside(span.doc, span.start, span.end)
    fields = fields_of(span, "doc", *_PLACE, "_vector", "_vector_norm")
    for name, given in ("vector", None), ("vector_norm", span._vector):
        stored = fields[f"_{name}"]
        if stored is not None and "vector" not in span.doc.user_span_hooks:
            computed = getattr(Span(span.doc, span.start, span.end, vector=given), name)
            if type(stored) is type(computed) and _bytes_of(stored) == _bytes_of(computed):
                fields[f"_{name}"] = None
    return fields


def _bytes_of(value: Any) -> bytes:
    array = to_numpy(value)
    return f"{array.dtype}{array.shape}".encode() + bytes(array.tobytes())


@shims.recipe(Doc)
def _reduce_doc(doc: Any) -> Any:
    """spaCy pickles a document's extensions and hooks apart, which never ends if they hold a view of that document.

    So they are pickled here with a placeholder for the document. If none is needed, spaCy's own pickle will do.
    """
    attached = {name: getattr(doc, name) for name in _ATTACHED}
    if type(doc) is not Doc or not any(attached.values()):
        return NotImplemented
    from srsly._pickle_api import cloudpickle  # the one that spaCy uses, bundled or not

    leads_back = False

    class Pickler(cloudpickle.CloudPickler):  # type: ignore[misc,unused-ignore]
        def persistent_id(self, obj: Any) -> str | None:
            nonlocal leads_back
            if obj is doc:
                leads_back = True
                return "doc"
            return "vocab" if obj is doc.vocab else None

    stream = io.BytesIO()
    try:
        Pickler(stream, 4).dump(attached)
    except RecursionError:  # as between two documents that hold views of each other
        raise
    except Exception as error:
        if leads_back:
            raise shims.ShimsError(f"one of its extensions or hooks can't be pickled: {error}. Remove that.") from None
    if not leads_back:
        return NotImplemented
    return _doc, (doc.vocab, doc.to_bytes(exclude=["vocab", "user_data", "user_hooks"]), stream.getvalue())


def _doc(vocab: Any, content: bytes, attached: bytes) -> Any:
    doc = Doc(vocab).from_bytes(content)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> Any:
            return doc if name == "doc" else vocab

    for name, values in Unpickler(io.BytesIO(attached)).load().items():
        getattr(doc, name).update(values)
    return doc
