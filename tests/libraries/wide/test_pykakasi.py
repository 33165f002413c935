import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated
from . import needs

pytestmark = [needs("pykakasi"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]
active = activated("pykakasi")
STORED = {"converter": ("converter()", "x.convert('日本の菓子')")}


def converter(**modes):
    import pykakasi

    made = pykakasi.kakasi()
    for name, value in modes.items():
        made.setMode(name, value)
    return made.getConverter() if modes else made


def test_without_shims_a_converter_does_not_pickle(project):
    done = project.python("-c", "import pykakasi, pickle; pickle.dumps(pykakasi.kakasi())", status=1)
    assert "cannot pickle '_thread.lock'" in done.stderr


def test_the_modes_count_and_travel():
    check(lambda: converter(H="a"), use=lambda made: made.do("日本のかな"), different=lambda: converter(H="K"))


def test_dill_finds_a_method_whose_module_is_hidden(active):
    import dill
    import pykakasi

    assert dill.loads(dill.dumps(pykakasi.Kakasi().convert))("猫")[0]["hira"] == "ねこ"


def test_the_table_travels_only_once_it_is_edited(active):
    from pykakasi.kanji import Kanwa

    made, stock = converter(), Kanwa()._jisyo_table
    before = shims.fingerprint(made)
    assert len(pickle.dumps(made)) < 50_000
    try:
        Kanwa()._jisyo_table = {ord("猫"): {"猫": [("にゃん", None)]}}
        data = pickle.dumps(made)
        assert shims.fingerprint(made) != before
        Kanwa()._jisyo_table = stock
        assert pickle.loads(data).convert("猫")[0]["hira"] == "にゃん"
    finally:
        Kanwa()._jisyo_table = stock
