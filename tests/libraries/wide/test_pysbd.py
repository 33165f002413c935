import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("pysbd")
active = activated("pysbd")
STORED = {"edited": ("[edit_dutch(), segmenter(language='nl')]", "x[1].segment(TEXT)")}

TEXT = "See Xyz. Smith for that. Er kam z. B. heute."


def segmenter(**options):
    import pysbd

    return pysbd.Segmenter(**options)


class Edit:
    """Has the process that loads it make the same edit, as a user's module does when it is imported."""

    def __reduce__(self):
        return edit_dutch, ()


def edit_dutch():
    from pysbd.lang.dutch import Dutch

    for words in (Dutch.Abbreviation.ABBREVIATIONS, Dutch.Abbreviation.PREPOSITIVE_ABBREVIATIONS):
        if "xyz" not in words:
            words.append("xyz")
    return Edit()


def test_without_shims_the_last_text_is_in_the_pickle():
    used = segmenter()
    used.segment(TEXT)
    assert pickle.dumps(used) != pickle.dumps(segmenter())


def test_the_options_count_and_the_last_text_does_not():
    def every_language():
        from pysbd.languages import LANGUAGE_CODES

        return [segmenter(language=code) for code in LANGUAGE_CODES]

    options = [{}, {"language": "de"}, {"clean": True}, {"clean": True, "doc_type": "pdf"}, {"char_span": True}]
    different = [lambda each=each: [segmenter(**each)] for each in options]
    check(every_language, use=lambda made: [repr(each.segment(TEXT)) for each in made], different=different)


def test_an_abbreviation_added_to_the_language_counts():
    made = segmenter()
    before = shims.fingerprint(made), made.segment(TEXT)
    made.language_module.Abbreviation.ABBREVIATIONS.append("xyz")
    made.language_module.Abbreviation.PREPOSITIVE_ABBREVIATIONS.append("xyz")
    try:
        assert shims.fingerprint(made) != before[0] and made.segment(TEXT) != before[1]
    finally:
        made.language_module.Abbreviation.ABBREVIATIONS.pop()
        made.language_module.Abbreviation.PREPOSITIVE_ABBREVIATIONS.pop()


def test_the_last_text_counts_for_code_that_reads_it():
    made = segmenter()

    def keys(text):
        made.segment(text)
        readers = lambda: made.original_text, lambda: made.sentences_with_char_spans(["One."])
        return [shims.fingerprint(each) for each in (made.segment, *readers)]

    assert [first == second for first, second in zip(keys("One."), keys("Two. One."))] == [True, False, False]


def test_a_copy_needs_the_same_added_abbreviations(active):
    made = segmenter()
    assert b"shims" not in pickle.dumps(made)
    rules = made.language_module.Abbreviation
    rules.ABBREVIATIONS.append("xyz")
    rules.PREPOSITIVE_ABBREVIATIONS.append("xyz")
    try:
        pickled = pickle.dumps(made)
        assert copied(made).segment(TEXT)[0] == "See Xyz. Smith for that. "
    finally:
        rules.ABBREVIATIONS.pop()
        rules.PREPOSITIVE_ABBREVIATIONS.pop()
    with pytest.raises(shims.ShimsError, match="ABBREVIATIONS was edited"):
        pickle.loads(pickled)
