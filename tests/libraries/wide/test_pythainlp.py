import pytest

from shims.testing import check

from . import needs

pytestmark = needs("pythainlp")

WORDS = frozenset({"แมว", "กิน", "ปลา", "หมา", "นก", "แมวน้ำ"})


@pytest.fixture(autouse=True)
def _private_data(tmp_path, monkeypatch):
    for name in ("HOME", "PYTHAINLP_DATA"):
        monkeypatch.setenv(name, str(tmp_path))


def tokenizer(words=WORDS, **options):
    from pythainlp.tokenize import Tokenizer

    return Tokenizer(words, **options)


def trie(change=len):
    from pythainlp.util import dict_trie

    made = dict_trie(WORDS)
    change(made)
    return made


def checker(words):
    from pythainlp.spell import NorvigSpellChecker

    return NorvigSpellChecker(words)


def use(obj):
    from pythainlp import word_tokenize

    if hasattr(obj, "correct"):
        return obj.correct("แมง")
    return obj.word_tokenize("แมวกิน ปลา") if hasattr(obj, "word_tokenize") else word_tokenize("แมวกิน", custom_dict=obj)


def test_a_trie_has_another_order_in_each_process(project):
    script = f"from pythainlp.util import Trie; print(*Trie({WORDS!r}))"
    assert project.run(script) != project.run(script)


def test_the_words_and_options_count_and_their_order_does_not():
    different = [
        lambda: tokenizer(WORDS | {"แมวกิน"}),
        lambda: tokenizer(engine="longest"),
        lambda: tokenizer(keep_whitespace=False),
        trie,
        lambda: trie(lambda made: made.add("แมวกิน")),
        lambda: trie(lambda made: made.remove("แมว")),
        lambda: checker(WORDS),
        lambda: checker({(word, 5) for word in WORDS}),
    ]
    check(tokenizer, use=use, different=different)


def test_a_step_follows_changes_to_the_default_words(project):
    script = """
        import shims.auto
        import datasets
        from pythainlp.tokenize import word_dict_trie, word_tokenize

        def run():
            rows = datasets.load_from_disk("rows").map(lambda row: {"n": len(word_tokenize(row["text"]))})
            return rows["n"][0], rows._fingerprint

        datasets.Dataset.from_dict({"text": ["แมวกิน"]}).save_to_disk("rows")
        first = run()
        word_dict_trie().add("แมวกิน")
        second = run()
        word_dict_trie().remove("แมวกิน")
        print([first[0], second[0], int(run() == first)])
    """
    assert project.run(script) == [2, 1, 1]
