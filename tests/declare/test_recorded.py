import copy
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..libraries.handles import assert_refused, assert_subclass_travels, copied
from .toys import Lexicon, lexicon

STORED = {"calls": ("lexicon(('add', 'a'), ('load', words('b')), ('mark', '!'))", "x.text()")}


def words(text):
    Path("words.txt").write_text(text)
    return "words.txt"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_constructor_each_call_their_order_and_files_count_and_travel():
    others = [
        lambda: lexicon(language="de"),
        lambda: lexicon(("add", "a"), ("add", "b")),
        lambda: lexicon(("add", "b"), ("add", "a")),
        lambda: lexicon(("mark", "!")),
        lambda: lexicon(("load", words("a"))),
        lambda: lexicon(("load", words("b"))),
        lambda: Lexicon("en", words("c")),
    ]
    check(lexicon, use=Lexicon.text, different=others)


def test_how_an_argument_is_passed_and_what_was_set_before_do_not_count():
    assert shims.fingerprint(Lexicon("en")) == shims.fingerprint(Lexicon(language="en"))
    assert shims.fingerprint(lexicon(("mark", "?"), ("mark", "!"))) == shims.fingerprint(lexicon(("mark", "!")))


def test_a_copy_has_a_record_of_its_own():
    first = lexicon(("add", "a"))
    second = copy.deepcopy(first)
    second.add("b")
    assert (copied(first).text(), copied(second).text()) == ("ena", "enab")


def test_a_changed_file_is_never_loaded_into_a_copy():
    data = pickle.dumps(lexicon(("load", words("a"))))
    words("b")
    with pytest.raises(shims.ShimsError, match=r"words\.txt changed"):
        pickle.loads(data)


def test_a_refused_call_works_and_fails_only_the_pickle():
    made = lexicon(("learn",))
    assert made.text() == "en?"
    assert_refused(made, "Add the words instead")


def test_a_call_that_raised_may_have_changed_it():
    made = lexicon()
    with pytest.raises(AttributeError):
        made.add(1)
    assert_refused(made, r"add\(\) changed it in an unknown way")


def test_a_subclass_keeps_its_type_and_attributes():
    class Tagged(Lexicon):
        def __init__(self, tag):
            super().__init__("ja")
            self.tag = tag

    assert_subclass_travels(Tagged, Lexicon.text)


def test_a_sealed_class_gets_a_stand_in_and_an_unknown_method_is_reported_and_refused(project):
    shim = """
        import array, shims
        arrays = shims.recorded(array.array)
        arrays.starts("__init__(typecode, initializer)")
        arrays.adds("append")
        arrays.reads("tolist")
    """
    project.write("array_shim.py", shim)
    project.write("toy-1.dist-info/entry_points.txt", "[shims]\narray = array_shim")
    script = """
        import shims.auto, array, json, pickle, pytest
        from shims.testing import check
        made = array.array("i", [1])
        made.append(2)
        assert type(made).__base__.__name__ == "array" and pickle.loads(pickle.dumps(made)).tolist() == [1, 2]
        made.reverse()
        refusal = pytest.raises(shims.ShimsError, pickle.dumps, made)
        fault = pytest.raises(AssertionError, check, lambda: __import__("array").array("i"))
        print(json.dumps([str(refusal.value), str(fault.value)]))
    """
    refusal, fault = project.run(script)
    assert "reverse() was called, which its shim doesn't know" in refusal
    assert "array_shim doesn't know" in fault and ".reverse" in fault and ".append" not in fault
    assert ".reverse" in project.python("-m", "shims", "doctor", "array").stdout


def test_what_a_factory_makes_is_made_again_by_it(project):
    shim = """
        import codecs, shims
        maps = shims.recorded(type(codecs.charmap_build(bytes(range(256)).decode("latin-1"))), stand_in=False)
        maps.starts("codecs:charmap_build(table)")
        maps.reads("size")
    """
    project.write("map_shim.py", shim)
    script = """
        import codecs, json, pickle, pytest, shims
        table = bytes(range(256)).decode("latin-1")
        early = codecs.charmap_build(table)
        pytest.raises(TypeError, pickle.dumps, early)
        import map_shim
        one, other = codecs.charmap_build(table), codecs.charmap_build(table.replace("a", "α"))
        copy = pickle.loads(pickle.dumps(other))
        assert shims.fingerprint(one) != shims.fingerprint(other) == shims.fingerprint(copy)
        assert "shims.auto" in str(pytest.raises(shims.ShimsError, pickle.dumps, early).value)
        print(json.dumps(codecs.charmap_encode("α", "strict", copy)[0].decode()))
    """
    assert project.run(script) == "a"


def test_a_mistaken_declaration_says_what_to_write():
    with pytest.raises(shims.ShimsError, match="needs a class"):
        shims.recorded(len)
    with pytest.raises(shims.ShimsError, match="module:function"):
        shims.opens("imread", "filename")
