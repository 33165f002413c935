import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("icu")
active = activated("icu")
STORED = {
    "transliterator": ('make(\'Transliterator.createFromRules("own", "a > b;")\')', "use(x)"),
    "locale": ("make('Locale(\"de_CH\")')", "use(x)"),
    "set": ("make('UnicodeSet(\"[a-c]\")')", "use(x)"),
    "pattern": ("make('RegexPattern.compile(\"a+\")')", "use(x)"),
    "normalizer": ("make('Normalizer2.getNFKCInstance()')", "use(x)"),
    "collator": ("make('Collator.createInstance(Locale(\"sv\"))')", "use(x)"),
    "breaks": ("make('BreakIterator.createWordInstance(Locale(\"en\"))')", "use(x)"),
}

TEXT = "abab abb  Dr. Кот ﬁ é Ä z 10 9 😀. 今日はいい天気ですね。แมวกินปลา"
EXPRESSIONS = [
    "Transliterator.createInstance('Any-Latin')",
    "Transliterator.createInstance('Any-Latin; Latin-ASCII; Lower')",
    "Transliterator.createInstance('NFD; [:Mn:] Remove; NFC')",
    "Transliterator.createInstance('[a-c]; Upper; Hex')",
    "Transliterator.createInstance('Latin-Cyrillic')",
    "Transliterator.createInstance('Latin-Cyrillic').createInverse()",
    "then(Transliterator.createInstance('Latin-Cyrillic'), 'adoptFilter', UnicodeSet('[a]'))",
    "Transliterator.createFromRules('own', \"'ab'+ > x;\")",
    "Transliterator.createFromRules('own', 'ab+ > x;')",
    "Transliterator.createFromRules('own', '::[a]; ::Upper;')",
    "Transliterator.createFromRules('own', 'a <> b;')",
    "Transliterator.createFromRules('own', 'a <> b;', UTransDirection.REVERSE)",
    "Collator.createInstance(Locale(''))",
    "Collator.createInstance(Locale('sv'))",
    "Collator.createInstance(Locale('ru'))",
    "Collator.createInstance(Locale('de@collation=phonebook'))",
    "Collator.createInstance(Locale('sv@colNumeric=yes'))",
    "then(Collator.createInstance(Locale('sv')), 'setStrength', Collator.PRIMARY)",
    "then(Collator.createInstance(Locale('sv')), 'setVariableTop', '$')",
    "RuleBasedCollator('&z < a')",
    "RuleBasedCollator('[reorder Cyrl]')",
    "RuleBasedCollator(RuleBasedCollator('&z < b').cloneBinary(), Collator.createInstance(Locale('')))",
    "BreakIterator.createWordInstance(Locale('th'))",
    "BreakIterator.createCharacterInstance(Locale('en'))",
    "BreakIterator.createSentenceInstance(Locale('en'))",
    "BreakIterator.createSentenceInstance(Locale('en@ss=standard'))",
    "BreakIterator.createLineInstance(Locale('ja'))",
    "BreakIterator.createLineInstance(Locale('ja@lb=loose;lw=phrase'))",
    "RuleBasedBreakIterator('[a-z]+;')",
    "Normalizer2.getNFCInstance()",
    "Normalizer2.getNFDInstance()",
    "Normalizer2.getNFKCCasefoldInstance()",
    "Normalizer2.getInstance(None, 'nfkc', UNormalizationMode2.DECOMPOSE)",
    "Locale('')",
    "Locale('de_CH')",
    "then(Locale('de_CH'), 'setKeywordValue', 'collation', 'phonebook')",
    "then(Locale('de'), 'setToBogus')",
    "Locale.forLanguageTag('zh-Hant-TW-u-nu-hanidec')",
    "UnicodeSet('[:Letter:]')",
    "then(UnicodeSet('[:Letter:]'), 'add', ' ')",
    "then(UnicodeSet('[a{bc}]'), 'freeze')",
    "UnicodeString('a😀')",
    "RegexPattern.compile('a+')",
    "RegexPattern.compile('a+', URegexpFlag.CASE_INSENSITIVE)",
]


def then(obj, method, *args):
    getattr(obj, method)(*args)
    return obj


def make(expression):
    import icu

    return eval(expression, {**vars(icu), "then": then})


def use(obj):
    import icu

    uses = {
        icu.Transliterator: lambda: (str(obj), obj.transliterate(TEXT)),
        icu.Collator: lambda: (sorted(TEXT.split(), key=obj.getSortKey), str(obj.getLocale())),
        icu.BreakIterator: lambda: [(end, obj.getRuleStatus()) for end in then(obj, "setText", TEXT)],
        icu.Normalizer2: lambda: obj.normalize(TEXT),
        icu.UnicodeSet: lambda: ([obj.contains(each) for each in TEXT[:12]], obj.isFrozen()),
        icu.RegexPattern: lambda: obj.matcher("bAab").replaceAll("-"),
    }
    return next((action for cls, action in uses.items() if isinstance(obj, cls)), lambda: (str(obj), obj.isBogus()))()


def test_without_shims_a_locale_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import icu, pickle; pickle.dumps(icu.Locale())", status=1).stderr


def test_each_way_to_make_or_change_one_counts_and_travels():
    first, *others = (lambda each=each: make(each) for each in EXPRESSIONS)
    check(first, use=use, different=others)


def test_a_text_counts_until_it_is_finished_and_then_for_code_that_looks_back(active):
    breaks = make("BreakIterator.createWordInstance(Locale('en'))")

    def keys():
        return shims.fingerprint(lambda: list(breaks)), shims.fingerprint(lambda: breaks.preceding(3))

    unused = keys()
    breaks.setText("one 😀 three")
    started = keys()
    next(breaks)
    assert len({unused[0], started[0], keys()[0]}) == 3
    twin = copied(breaks)
    assert twin.getRuleStatus() == breaks.getRuleStatus() and list(twin) == list(breaks) == [4, 6, 7, 12]
    assert keys()[0] == unused[0] and keys()[1] != unused[1]


def test_what_can_not_be_read_is_refused(active):
    assert_refused(make("FilteredNormalizer2(Normalizer2.getNFCInstance(), UnicodeSet('[a]'))"), "its filter")
    assert_refused(make("Collator.createInstance(Locale('en@colReorder=Cyrl'))"), "order of scripts")
    assert_refused(make("RuleBasedBreakIterator()"), "no rules")


def test_the_wrapped_functions_are_as_they_were(active):
    import icu

    assert type(copied(icu.Transliterator.createFromRules)("own", "a > b;")) is icu.Transliterator
    with pytest.raises(icu.ICUError):
        icu.Transliterator.createFromRules("own", "a > > b;")


def test_from_before_activation_only_rules_are_unknown(project):
    script = """
        import icu, pickle
        by_id, by_rules = icu.Transliterator.createInstance("Upper"), icu.Transliterator.createFromRules("x", "a > b;")
        import shims.auto
        later = icu.Transliterator.createFromRules("x", "a > b;")
        print(*[each.transliterate("a") for each in pickle.loads(pickle.dumps([by_id, later]))])
        shims.fingerprint(by_rules)
    """
    done = project.python(project.write("main.py", script), status=1)
    assert done.stdout == "A b\n" and "its rules are unknown" in done.stderr


def test_what_is_registered_counts_and_has_to_be_there_for_a_copy(project, active):
    script = """
        import shims.auto, icu, pickle

        class Cut(icu.Transliterator):
            def __init__(self, length):
                super().__init__("Any-Cut")
                self.length = length

        def keys(each):
            icu.Transliterator.registerInstance(each)
            return shims.fingerprint(icu.Transliterator.createInstance("Lower; Any-Cut"))

        rules = [icu.Transliterator.createFromRules("Any-Cut", each) for each in ("'ab'+ > x;", "ab+ > x;")]
        print(len(set(map(keys, [Cut(1), Cut(2), *rules]))))
        open("p", "wb").write(pickle.dumps(icu.Transliterator.createInstance("Any-Cut")))
    """
    assert project.run(script) == 4
    with pytest.raises(shims.ShimsError, match="register the same IDs"):
        pickle.loads((project.root / "p").read_bytes())
