import os
import pickle
import zipfile
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels, copied
from . import needs

pytestmark = needs("opencc")
active = activated("opencc")
STORED = {"converter": ("custom()", "convert(x)")}

CONFIG = """{
    "name": "own // not a comment",  // a comment, with "file": "missing.txt"
    "segmentation": {"type": "mmseg", "dict": {"type": "text", "file": "words.txt"}},
    "conversion_chain": [{"dict": {"type": "text", "file": "words.txt"}},],
}"""


def stock(*args, **options):
    import opencc

    return opencc.OpenCC(*args, **options)


def custom(result="甲", zipped=False):
    Path("own").mkdir(exist_ok=True)
    Path("own/config.json").write_text(CONFIG)
    Path("own/words.txt").write_text(f"汉\t{result}\n", encoding="utf-8")
    if not zipped:
        return stock("own/config.json")
    with zipfile.ZipFile("own.zip", "w") as archive:
        for name in ("config.json", "words.txt"):
            archive.writestr(zipfile.ZipInfo(name), Path("own", name).read_bytes())
    return stock("config.json", resource_zip="own.zip")


def convert(converter):
    return converter.convert("汉字 漢字 软件")


def test_without_shims_a_converter_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import opencc, pickle; pickle.dumps(opencc.OpenCC())", status=1).stderr


def test_the_config_and_its_dictionaries_count_and_travel():
    different = [lambda: stock("s2twp"), lambda: stock("t2s", False), custom, lambda: custom("乙")]
    check(stock, use=convert, different=[*different, lambda: custom(zipped=True), lambda: custom("乙", zipped=True)])


def test_a_dictionary_that_is_replaced_leaves_the_key_and_fails_the_copy(active):
    made = custom()
    before, data = shims.fingerprint(made), pickle.dumps(made)
    assert copied(made).config == made.config
    assert shims.fingerprint(custom("乙")) != before == shims.fingerprint(made)
    with pytest.raises(shims.ShimsError, match=r"words\.txt changed"):
        pickle.loads(data)


def test_a_dictionary_that_could_be_either_of_two_works_and_is_refused(active):
    Path("words.txt").write_text("字\t丙\n", encoding="utf-8")
    made = custom()
    assert convert(made) != "汉字 漢字 软件"
    assert_refused(made, "not clear which file")


def test_a_config_is_found_in_the_data_folder(active, monkeypatch):
    expected = shims.fingerprint(custom())
    monkeypatch.setenv("OPENCC_DATA_DIR", os.path.abspath("own"))
    assert shims.fingerprint(stock("config.json")) == expected


def test_a_subclass_keeps_its_type_and_attributes(active):
    import opencc

    class Tagged(opencc.OpenCC):
        def __init__(self, tag):
            super().__init__("t2jp")
            self.tag = tag

    assert_subclass_travels(Tagged, convert)


def test_a_bad_config_is_still_the_librarys_error(active):
    with pytest.raises(RuntimeError, match="missing"):
        stock("missing.json")
