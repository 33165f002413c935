import pickle

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("ahocorasick")
active = activated("ahocorasick")
STORED = {"empty": ("automaton({}, 'STORE_LENGTH')", "x.add_word('four'), x.get('four')")}

WORDS = {"he": 1, "she": 2, "hers": 3, "😀": 4, "is": 5, "at": 6}


def automaton(words, store="STORE_ANY", key_type="KEY_STRING", built=True):
    import ahocorasick

    made = ahocorasick.Automaton(getattr(ahocorasick, store), getattr(ahocorasick, key_type))
    for word in words:
        made.add_word(word, words[word])
    if built:
        made.make_automaton()
    return made


def test_without_shims_an_empty_one_forgets_what_it_stores(project):
    script = """
        import ahocorasick, copy
        print(copy.copy(ahocorasick.Automaton(ahocorasick.STORE_INTS)).store == ahocorasick.STORE_ANY)
    """
    assert project.run(script) == "True"


def test_words_values_and_types_count_and_travel():
    different = [
        lambda: automaton({**WORDS, "he": [1]}),
        lambda: automaton({**WORDS, "him": 1}),
        lambda: automaton(WORDS, built=False),
        lambda: automaton(WORDS, "STORE_INTS"),
        lambda: automaton({**WORDS, "he": 9}, "STORE_INTS"),
        lambda: automaton({(1, 2): 1}, key_type="KEY_SEQUENCE"),
        lambda: automaton({(1, 65538): 1}, key_type="KEY_SEQUENCE"),
        lambda: automaton({}),
        lambda: automaton({}, "STORE_LENGTH"),
        lambda: automaton({}, key_type="KEY_SEQUENCE"),
    ]
    from_a_set = lambda: automaton({word: WORDS[word] for word in set(WORDS)})  # noqa: E731
    check(from_a_set, use=lambda made: (made.kind, made.store, list(made.items())), different=different)


def test_the_order_of_words_counts_only_for_code_that_lists_them():
    def keys(made):
        return shims.fingerprint(lambda text: list(made.iter(text))), shims.fingerprint(lambda: list(made.keys()))

    first, second = automaton(WORDS), automaton(dict(reversed(WORDS.items())))
    assert list(first.iter("ushers at")) == list(second.iter("ushers at")) and list(first) != list(second)
    assert [one == other for one, other in zip(keys(first), keys(second))] == [True, False]


def test_numbers_too_large_to_list_still_count():
    made = [automaton({(1, number): 1}, key_type="KEY_SEQUENCE") for number in (2**30, 2**30 + 1)]
    assert shims.fingerprint(made[0]) != shims.fingerprint(made[1])


def test_its_pickles_load_without_shims(active):
    assert b"shims" not in pickle.dumps([automaton(WORDS), automaton({})])
    assert copied(automaton({}, key_type="KEY_SEQUENCE")).add_word((1, 2), "pair")
