import copy
import pickle
import sys
import threading

import pytest

import shims
from shims.testing import check

from ..support import needs

pytestmark = needs("tokenizers")
STORED = {
    "custom": ("custom('normalizer', 'x')", "use(x)"),
    "synonyms": ("with_synonyms().model", "x.token_to_id('cat'), x.token_to_id('cats')"),
}


def tokenizer(change=lambda tokenizer: None):
    from tokenizers import Tokenizer, models, pre_tokenizers

    made = Tokenizer(
        models.WordLevel({word: index for index, word in enumerate(["?", "<", "end", ">", "a", "b", "A", "xa"])}, "?")
    )
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    made.add_special_tokens(["<end>"])
    made.add_tokens(["added"])
    change(made)
    return made


def use(tokenizer):
    ids = tokenizer.encode("A a <end> b ADDED added").ids
    return ids, tokenizer.decode(ids)


@pytest.fixture
def _recent():
    if not hasattr(tokenizer(), "encode_special_tokens"):
        pytest.skip("this tokenizers has neither encode_special_tokens nor a way to list added tokens")


def test_settings_count_and_travel():
    changes = [lambda t: t.enable_truncation(3), lambda t: t.enable_padding(length=20), lambda t: t.add_tokens(["A a"])]
    check(tokenizer, use=use, different=[lambda change=change: tokenizer(change) for change in changes])


def test_an_ordinary_pickle_does_not_name_shims():
    shims.install("tokenizers")
    assert b"shims" not in pickle.dumps(tokenizer())


@pytest.mark.usefixtures("_recent")
def test_without_shims_a_copy_forgets_encode_special_tokens(project):
    script = """
        import copy, tokenizers
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
        tokenizer.encode_special_tokens = True
        print(copy.deepcopy(tokenizer).encode_special_tokens)
    """
    assert project.run(script) == "False"


class Step:
    def __init__(self, prefix=""):
        self.prefix = prefix

    def normalize(self, text):
        text.lowercase()
        text.prepend(self.prefix)

    def pre_tokenize(self, text):
        text.split(lambda index, part: part.split(self.prefix or " ", "removed"))

    def decode_chain(self, tokens):
        return [self.prefix + token for token in tokens]


def custom(part, prefix=""):
    from tokenizers import decoders, normalizers, pre_tokenizers

    steps = {
        "normalizer": lambda step: normalizers.Sequence([normalizers.NFC(), normalizers.Normalizer.custom(step)]),
        "pre_tokenizer": pre_tokenizers.PreTokenizer.custom,
        "decoder": decoders.Decoder.custom,
    }
    made = tokenizer(lambda made: setattr(made, part, steps[part](Step(prefix))))
    made.enable_truncation(7)
    return made


@pytest.mark.usefixtures("_recent")
def test_python_steps_and_encode_special_tokens_count_and_travel():
    cases = [(part, prefix) for part in ("normalizer", "pre_tokenizer", "decoder") for prefix in ("", "x")]
    different = [lambda case=case: custom(*case) for case in cases]
    check(
        tokenizer,
        use=use,
        different=[*different, lambda: tokenizer(lambda t: setattr(t, "encode_special_tokens", True))],
    )


@pytest.mark.usefixtures("_recent")
def test_finding_a_python_step_does_not_run_it_or_disturb_a_tracer():
    from tokenizers.normalizers import Normalizer

    calls, tracer = [], sys.gettrace()

    class Counting:
        def normalize(self, text):
            calls.append(text)

    shims.fingerprint(Normalizer.custom(Counting()))
    assert not calls and sys.gettrace() is tracer


def test_unigram_sampling_counts_and_travels():
    from tokenizers import Tokenizer, models

    if not hasattr(models.Unigram, "alpha"):
        pytest.skip("this tokenizers can't sample")
    shims.install("tokenizers")
    made = Tokenizer(models.Unigram([("a", 0.0), ("b", -1.0)], 0))
    before = shims.fingerprint(made)
    made.model.alpha = 0.5
    assert shims.fingerprint(made) != before
    assert copy.deepcopy(made).model.alpha == 0.5


def with_synonyms(kind="WordLevel", **more):
    from tokenizers import Tokenizer, models

    return Tokenizer(getattr(models, kind)({"?": 0, "cat": 1, "cats": 1, '"\\': 2, **more}, unk_token="?"))


@pytest.mark.parametrize("kind", ["WordLevel", "WordPiece"])
def test_tokens_that_share_an_id_all_count_and_travel(kind):
    check(
        lambda: with_synonyms(kind),
        use=lambda made: sorted(made.get_vocab().items()),
        different=lambda: with_synonyms(kind, kitten=1),
    )


def test_but_merges_of_such_tokens_are_refused():
    from tokenizers import Tokenizer, models

    with pytest.raises(shims.ShimsError, match="share an id"):
        shims.fingerprint(Tokenizer(models.BPE({"a": 0, "b": 0}, [])))


def test_a_copy_gets_a_lock_of_its_own():
    shims.install("tokenizers")
    made = tokenizer(lambda made: setattr(made, "lock", threading.Lock()))
    for copied in (copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert use(copied) == use(made) and type(copied.lock) is type(made.lock) and copied.lock is not made.lock


def test_an_attribute_that_cannot_be_copied_is_left_behind_as_without_shims_and_warned_of():
    shims.install("tokenizers")
    made = tokenizer(lambda made: setattr(made, "rows", (row for row in "ab")))
    with pytest.warns(shims.ShimsWarning, match="lacks its attribute rows"):
        assert use(copy.deepcopy(made)) == use(made)
