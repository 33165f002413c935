import io
import pickle
from pathlib import Path

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, opened_by

pytestmark = needs("sentencepiece")
active = activated("sentencepiece")
STORED = {
    "options": ("processor(add_bos=True)", "encode(x)"),
}


def processor(size=20, **options):
    import sentencepiece

    model = io.BytesIO()
    sentences = iter(["the rain in the hills", "the sun on the plain"] * 5)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=model, vocab_size=size, model_type="bpe", num_threads=1, minloglevel=2
    )
    Path("m.model").write_bytes(model.getvalue())
    return sentencepiece.SentencePieceProcessor(model_file="m.model", **options)


def backwards():
    made = processor()
    if not hasattr(made, "set_encode_extra_options"):
        return processor(reverse=True)
    made.set_encode_extra_options("reverse")
    return made


def encode(processor):
    return processor.encode("the rain in the hills")


def test_the_model_and_its_options_count_and_travel():
    different = [lambda: processor(22), lambda: processor(add_bos=True), lambda: processor(out_type=str), backwards]
    check(processor, use=encode, different=different)


def test_an_ordinary_pickle_does_not_name_shims(active):
    assert b"shims" not in pickle.dumps(processor())
    assert shims.fingerprint(processor()) != shims.fingerprint(processor(add_eos=True))


def test_a_step_is_told_of_the_training_text(active):
    import sentencepiece

    with open("text", "w") as file:
        file.write("abc")
    options = {"model_prefix": "model", "model_type": "char", "minloglevel": 2}
    assert opened_by(lambda: sentencepiece.SentencePieceTrainer.train(input="text", **options)) == [("text", False)]
