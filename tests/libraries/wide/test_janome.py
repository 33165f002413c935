import copy
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("janome")
active = activated("janome")
STORED = {
    "tokenizer": ("tokenizer('本の菓')", "words(x)"),
    "token": ("next(tokenizer().tokenize('菓子'))", "str(x)"),
}

TEXT = "日本の菓子(和)"


def tokenizer(word=None, **options):
    from janome.tokenizer import Tokenizer

    if word:
        Path("user.csv").write_text(f"{word},名詞,ヨミ\n", encoding="utf-8")
    return Tokenizer("user.csv" if word else "", udic_type="simpledic", **options)


def words(tokenizer):
    return [str(token) for token in tokenizer.tokenize(TEXT)]


def test_without_shims_the_lock_of_a_matcher_does_not_pickle(project):
    done = project.python("-c", "import janome.fst, pickle; pickle.dumps(janome.fst.Matcher([b'']))", status=1)
    assert "cannot pickle '_thread.lock'" in done.stderr


def test_a_tokenizer_travels_with_the_users_dictionary():
    check(lambda: tokenizer("本の菓"), use=words)


def test_the_options_and_the_users_dictionary_count(active):
    made = [tokenizer(), tokenizer(wakati=True), tokenizer("本の菓"), tokenizer("本の")]
    assert len(set(map(shims.fingerprint, made))) == len(made)
    made[2].user_dic.save("compiled")
    compiled = type(made[0])("compiled")
    assert words(copy.deepcopy(compiled)) == words(compiled) == words(made[2]) != words(made[0])
    assert any(compiled.matcher.cache) and len(pickle.dumps(compiled)) < 20_000


def test_an_edit_of_the_unknown_words_counts_and_travels_without_changing_other_tokenizers(active):
    made = tokenizer()
    symbols, before = made.sys_dic.unknowns["SYMBOL"], (shims.fingerprint(made), words(made))
    stock = symbols[0]
    symbols[0] = (*stock[:2], -9999, "記号,独自,*,*")
    try:
        data, after = pickle.dumps(made), (shims.fingerprint(made), words(made))
    finally:
        symbols[0] = stock
    assert after[0] != before[0] and after[1] != before[1]
    first, second = pickle.loads(data), pickle.loads(data)
    assert words(first) == after[1] and words(made) == before[1] and first.sys_dic is second.sys_dic


def test_an_edit_of_the_costs_counts_and_has_to_be_made_where_it_is_loaded(active):
    made = tokenizer()
    before = shims.fingerprint(made.sys_dic)
    made.sys_dic.connections[0][0] += 1
    try:
        data = pickle.dumps(made.sys_dic)
        assert shims.fingerprint(made.sys_dic) != before
    finally:
        made.sys_dic.connections[0][0] -= 1
    with pytest.raises(shims.ShimsError, match="connections was different"):
        pickle.loads(data)


def test_an_analyzer_and_its_tokens_travel(active):
    from janome.analyzer import Analyzer
    from janome.tokenfilter import CompoundNounFilter

    analyzer = Analyzer(token_filters=[CompoundNounFilter()])
    tokens = list(analyzer.analyze(TEXT))
    assert list(map(str, copied(analyzer).analyze(TEXT))) == list(map(str, copied(tokens))) == list(map(str, tokens))
    assert shims.fingerprint(tokens[0]) == shims.fingerprint(copied(tokens[0])) != shims.fingerprint(tokens[1])
