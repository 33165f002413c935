import functools
import json
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs

pytestmark = needs("pymorphy3", "pymorphy3_dicts_ru")
active = activated("pymorphy3")
STORED = {"analyzer": ("analyzer(installed(), char_substitutes=None)", "x.normal_forms('елка')")}


def analyzer(*args, **options):
    import pymorphy3

    return pymorphy3.MorphAnalyzer(*args, **options)


def parse(morph):
    return [(str(each[1]), each[2], each[3]) for word in ("елка", "стали", "бутявка") for each in morph.parse(word)]


def installed():
    import pymorphy3_dicts_ru

    return pymorphy3_dicts_ru.get_path()


def own_dictionary(suffix):
    folder = Path("dictionary")
    folder.mkdir(exist_ok=True)
    for source in Path(installed()).iterdir():
        target = folder / source.name
        if source.name == "suffixes.json":
            target.write_text(json.dumps([*json.loads(source.read_bytes()), suffix]))
        elif not target.exists():
            target.symlink_to(source)
    return "dictionary"


def test_without_shims_a_copy_forgets_its_options(project):
    script = """
        import pickle, pymorphy3
        morph = pymorphy3.MorphAnalyzer(char_substitutes=None, probability_estimator_cls=None)
        copy = pickle.loads(pickle.dumps(morph))
        print(int(bool(copy.char_substitutes and copy.prob_estimator)))
    """
    assert project.run(script) == 1


def test_the_options_count_and_travel():
    different = [lambda: analyzer(char_substitutes=None), lambda: analyzer(probability_estimator_cls=None)]
    check(analyzer, use=parse, different=different)


def test_units_and_later_changes_count_and_travel(active):
    from pymorphy3 import units

    morph = analyzer(
        result_type=None, units=[[units.DictionaryAnalyzer(), units.UnknAnalyzer()], units.LatinAnalyzer()]
    )
    keys = {shims.fingerprint(morph)}
    for change in (morph._units.pop, morph.char_substitutes.clear, lambda: setattr(morph, "prob_estimator", None)):
        change()
        keys.add(shims.fingerprint(morph))
    copy = copied(morph)
    assert len(keys) == 4 and parse(copy) == parse(morph) and shims.fingerprint(copy) == shims.fingerprint(morph)


def test_an_installed_dictionary_needs_no_shims_and_a_cached_method_changes_nothing(active):
    morph = analyzer()
    key = shims.fingerprint(morph)
    morph.parse = functools.lru_cache(morph.parse)
    assert b"shims" not in pickle.dumps(morph) and shims.fingerprint(morph) == key


def test_a_dictionary_counts_as_it_was_loaded(active):
    morph = analyzer(own_dictionary("a"))
    key, data = shims.fingerprint(morph), pickle.dumps(morph)
    assert shims.fingerprint(analyzer(own_dictionary("bb"))) != key == shims.fingerprint(morph)
    with pytest.raises(shims.ShimsError, match="changed"):
        pickle.loads(data)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import pymorphy3

    class Tagged(pymorphy3.MorphAnalyzer):
        def __init__(self, tag):
            super().__init__()
            self.tag = tag

    assert_subclass_travels(Tagged, parse)


def test_an_analyzer_from_before_activation_still_pickles(project):
    script = """
        import pickle, pymorphy3
        morph = pymorphy3.MorphAnalyzer(char_substitutes=None)
        import shims.auto
        print(int(shims.fingerprint(pickle.loads(pickle.dumps(morph))) == shims.fingerprint(morph)))
    """
    assert project.run(script) == 1
