"""Libraries whose own pickle already keeps the whole contract."""

import io
from pathlib import Path

from shims.testing import check

from ..support import needs

TEXT = "the rain in the hills <|end|>"


def encoding(merge=b"th", pattern=r"\S+|\s+", special=300):
    import tiktoken

    ranks = {**{bytes([byte]): byte for byte in range(256)}, merge: 256}
    return tiktoken.Encoding("mine", pat_str=pattern, mergeable_ranks=ranks, special_tokens={"<|end|>": special})


@needs("tiktoken")
def test_a_tiktoken_encoding_needs_no_shim():
    different = [lambda: encoding(b"in"), lambda: encoding(pattern="."), lambda: encoding(special=301)]
    check(encoding, use=lambda each: each.encode(TEXT, allowed_special="all"), different=different)


def processor(size=20, **options):
    import sentencepiece

    model = io.BytesIO()
    sentences = iter(["the rain in the hills", "the sun on the plain"] * 5)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=model, vocab_size=size, model_type="bpe", num_threads=1, minloglevel=2
    )
    Path("m.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_file="m.model", **options)


@needs("sentencepiece")
def test_a_sentencepiece_processor_needs_no_shim():
    different = [lambda: processor(22), lambda: processor(add_bos=True), lambda: processor(out_type=str)]
    check(processor, use=lambda each: each.encode(TEXT), different=different)
