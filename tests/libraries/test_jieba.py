import os
import pickle
import re
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..fingerprint.variants import assert_apart
from ..support import needs

pytestmark = needs("jieba")
STORED = {
    "tokenizer": ("pathless(tokenizer())", "cut(x)"),
    "tagger": ("pathless(__import__('jieba.posseg').posseg.POSTokenizer(tokenizer()))", "cut(x)"),
}

TEXT = "小明硕士毕业于中国科学院计算所"
WORDS = "小明 5 nr\n硕士 5 n\n毕业 5 v\n中国 9 ns\n科学院 5 n\n"


def tokenizer(words=WORDS, *changes):
    import jieba

    name = f"words {os.getpid()}.txt"
    Path(name).write_text(words, encoding="utf-8")
    made = jieba.Tokenizer(name)
    made.tmp_dir = os.getcwd()
    for method, *args in changes:
        getattr(made, method)(*args)
    return made


def cut(tokenizer):
    return [str(word) for word in tokenizer.lcut(TEXT)]


@pytest.fixture
def here(tmp_path, monkeypatch):
    import jieba

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jieba.finalseg, "Force_Split_Words", set())
    shims.install("jieba")


def pathless(obj):
    """A loaded jieba tokenizer no longer needs its folder, but still names it."""
    tokenizer = getattr(obj, "tokenizer", obj)
    tokenizer.initialize()
    tokenizer.dictionary, tokenizer.tmp_dir = "words.txt", None
    return obj


def test_without_shims_a_tokenizer_does_not_pickle(project):
    assert "RLock" in project.python("-c", "import jieba, pickle; pickle.dumps(jieba.dt)", status=1).stderr


def test_the_dictionary_and_later_changes_count_and_travel():
    changes = [("add_word", "中国科学院"), ("suggest_freq", "小明硕士", True), ("load_userdict", ["计算所 7"])]
    different = [lambda: tokenizer(WORDS + "毕业于 9 v\n"), *(lambda c=c: tokenizer(WORDS, c) for c in changes)]
    check(tokenizer, use=cut, different=different)


def test_a_tagger_s_tags_count_and_travel():
    def tagger(tag):
        import jieba.posseg

        return jieba.posseg.POSTokenizer(tokenizer(WORDS, ("add_word", "计算所", 9, tag)))

    check(lambda: tagger("nt"), use=cut, different=lambda: tagger("n"))


def test_loading_on_first_use_moves_no_fingerprint_and_a_fingerprint_loads_nothing(here):
    made = tokenizer()
    before = shims.fingerprint(made)
    assert not made.initialized and len(os.listdir()) == 1
    made.cache_file = "words.cache"
    cut(made)
    assert made.initialized and shims.fingerprint(made) == before


def test_the_order_of_added_words_does_not_count(here):
    changes = [("add_word", "计算所", 3), ("add_word", "毕业于", 4)]
    assert shims.fingerprint(tokenizer(WORDS, *changes)) == shims.fingerprint(tokenizer(WORDS, *changes[::-1]))


def test_a_stale_cache_that_jieba_will_load_counts_instead_of_the_dictionary(here):
    old = tokenizer(WORDS, ("initialize",))
    new = tokenizer(WORDS + "中国科学院 99 nt\n")
    os.utime(new.dictionary, (1, 1))
    assert shims.fingerprint(new) == shims.fingerprint(old)
    assert cut(new) == cut(old)


def test_a_missing_dictionary_is_refused(here):
    made = tokenizer()
    os.remove(made.dictionary)
    with pytest.raises(shims.ShimsError, match="its dictionary can't be loaded"):
        shims.fingerprint(made)


def test_a_word_deleted_from_any_tokenizer_counts_for_all_and_travels(here, project):
    made = tokenizer("中国 9 ns\n")
    before, words = shims.fingerprint(made), cut(made)
    tokenizer("中国 9 ns\n", ("del_word", "小明"))
    assert cut(made) != words and shims.fingerprint(made) != before
    (project.root / "p").write_bytes(pickle.dumps(made))
    assert project.run(f"import json, pickle; print(json.dumps(pickle.load(open('p', 'rb')).lcut({TEXT!r})))") == cut(
        made
    )


def test_a_replaced_pattern_counts_and_must_be_the_same_for_a_copy(here, monkeypatch):
    made = tokenizer()
    before, data = shims.fingerprint(made), pickle.dumps(made)
    monkeypatch.setattr("jieba.re_han_default", re.compile("(.+)"))
    assert shims.fingerprint(made) != before
    with pytest.raises(shims.ShimsError, match=r"jieba\.re_han_default was"):
        pickle.loads(data)


def test_a_subclass_keeps_its_type_and_attributes(project):
    project.write("words.txt", WORDS)
    script = f"""
        import shims.auto, jieba, pickle

        class First(jieba.Tokenizer):
            def __init__(self, limit):
                super().__init__("words.txt")
                self.limit, self.tmp_dir = limit, "."

            def __call__(self, text):
                return self.lcut(text)[: self.limit]

        assert shims.fingerprint(First(1)) != shims.fingerprint(First(2))
        print(*pickle.loads(pickle.dumps(First(2)))({TEXT!r}))
    """
    assert project.run(script) == "小明 硕士"


GLOBAL = """
    import json, jieba, shims
    jieba.set_dictionary("words.txt")
    jieba.dt.tmp_dir = "."
    {imports}
    functions = [{functions}]
    keys = [[shims.fingerprint(function) for function in functions]]
    for change in ({changes}):
        change()
        keys.append([shims.fingerprint(function) for function in functions])
        for function in functions:
            function("小明毕业于计算所")
        assert keys[-1] == [shims.fingerprint(function) for function in functions], "moved by use"
    print(json.dumps([len(set(each)) for each in zip(*keys)]))
"""


def test_functions_see_changes_to_the_global_tokenizer(project):
    project.write("words.txt", WORDS)
    script = GLOBAL.format(
        imports="from jieba import lcut",
        functions="lambda s: jieba.lcut(s), lambda s: lcut(s), lambda s: jieba.get_FREQ(s), "
        "lambda s, m=jieba: m.lcut(s)",
        changes="lambda: jieba.add_word('计算所'), lambda: jieba.del_word('小明'), "
        "lambda: jieba.load_userdict(['毕业于'])",
    )
    assert project.run(script) == [4, 4, 4, 4]


def test_tags_and_stop_words_count_for_the_functions_that_read_them(project):
    project.write("words.txt", WORDS)
    project.write("stop.txt", "小明\n")
    script = GLOBAL.format(
        imports="import jieba.analyse, jieba.posseg as pseg",
        functions="lambda s: jieba.lcut(s), lambda s: pseg.lcut(s), lambda s: jieba.posseg.lcut(s), "
        "lambda s: jieba.analyse.textrank(s, allowPOS=['n'])",
        changes="lambda: jieba.add_word('所', 0, 'n'), lambda: jieba.add_word('所', 0, 'q'), "
        "lambda: jieba.analyse.set_stop_words('stop.txt')",
    )
    assert project.run(script) == [2, 3, 3, 4]


def test_an_idf_table_counts_by_content(here):
    from jieba.analyse.tfidf import IDFLoader

    def key(name, text):
        Path(name).write_text(text, encoding="utf-8")
        return shims.fingerprint(IDFLoader(name))

    assert key("a", "小明 1.0") == key("b", "小明 1.0") != key("a", "小明 2.0")


def test_the_stock_tokenizer_pickles_small_and_keeps_its_fingerprint(here):
    import jieba

    data = pickle.dumps(jieba.Tokenizer())
    copy = pickle.loads(data)
    before = shims.fingerprint(copy)
    copy.tmp_dir = os.getcwd()
    assert len(data) < 5000 and "中国科学院" in cut(copy) and shims.fingerprint(copy) == before


@pytest.mark.parametrize(
    "code",
    [
        "from jieba.posseg import cut\nf = lambda x: [pair.word for pair in cut('石墨烯电池板')]",
        "def f(x):\n    import jieba\n    return jieba.lcut('石墨烯电池板')",
    ],
)
def test_an_added_word_counts_however_the_global_tokenizer_is_reached(project, code):
    assert_apart(project, f"import jieba\njieba.initialize()\n«|jieba.add_word('烯电池', 10**7)»\n{code}")
