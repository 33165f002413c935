import pickle

import shims
from shims.testing import check

from . import needs

pytestmark = needs("sacrebleu")

GUESSES, REFERENCES = ["The cat sat on a mat."], [["the cat sat on the mat."]]


def metric(name="BLEU", **options):
    import sacrebleu

    return getattr(sacrebleu, name)(**options)


def test_without_shims_scoring_changes_the_pickle():
    used = metric()
    used.corpus_score(GUESSES, REFERENCES)
    assert pickle.dumps(used) != pickle.dumps(metric())


def test_the_options_and_references_count_and_scoring_does_not():
    different = [
        lambda: metric(lowercase=True),
        lambda: metric(tokenize="intl"),
        lambda: metric(tokenize="zh"),
        lambda: metric(references=REFERENCES),
        lambda: metric(references=[["another"]]),
        lambda: metric("CHRF"),
        lambda: metric("CHRF", word_order=2),
        lambda: metric("TER"),
        lambda: metric("TER", case_sensitive=True),
    ]
    check(metric, use=lambda made: made.corpus_score(GUESSES, REFERENCES, n_bootstrap=2).score, different=different)


def test_the_last_use_counts_for_code_that_asks_for_the_signature():
    made, keys = metric(), set()
    for references in (REFERENCES, REFERENCES * 2):
        made.corpus_score(GUESSES, references)
        keys.add(shims.fingerprint(lambda: made.get_signature()))
    assert len(keys) == 2
