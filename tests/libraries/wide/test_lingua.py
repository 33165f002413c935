import shims
from shims.testing import check

from ..handles import activated, copied
from . import needs

pytestmark = needs("lingua")
active = activated("lingua")
STORED = {"detector": ("builder().with_minimum_relative_distance(0.1).build()", "x.detect_language_of(TEXT)")}

TEXT = "Das ist ein kleines Haus"


def builder(*names):
    from lingua import Language, LanguageDetectorBuilder

    languages = [getattr(Language, name) for name in names or {"GERMAN", "FRENCH", "DUTCH"}]
    return LanguageDetectorBuilder.from_languages(*languages).with_low_accuracy_mode()


def detect(detector):
    values = detector.compute_language_confidence_values(TEXT)
    return detector.detect_language_of(TEXT), [(each.language, round(each.value, 6)) for each in values]


def test_without_shims_a_detector_does_not_pickle(project):
    script = "import lingua, pickle; pickle.dumps(lingua.LanguageDetectorBuilder.from_all_languages().build())"
    assert "TypeError" in project.python("-c", script, status=1).stderr


def test_languages_and_options_count_and_travel():
    def by_codes():
        from lingua import IsoCode639_1, LanguageDetectorBuilder

        return LanguageDetectorBuilder.from_iso_codes_639_1(IsoCode639_1.DE, IsoCode639_1.EL).build()

    different = [
        lambda: builder("GERMAN", "FRENCH").build(),
        lambda: builder().with_minimum_relative_distance(0.9).build(),
        lambda: type(builder()).from_all_languages_with_devanagari_script().build(),
        by_codes,
    ]
    check(lambda: builder().build(), use=detect, different=different)


def test_a_detector_keeps_the_options_that_its_builder_had(active):
    changing = builder()
    first, before = changing.build(), shims.fingerprint(changing)
    changing.with_minimum_relative_distance(0.99)
    assert shims.fingerprint(changing) != before
    assert shims.fingerprint(first) == shims.fingerprint(builder().build()) != shims.fingerprint(changing.build())
    assert copied(first).detect_language_of("land") is not None
    assert copied(changing).build().detect_language_of("land") is None


def test_every_language_has_a_key_of_its_own(active):
    from lingua import Language

    assert len(set(map(shims.fingerprint, Language.all()))) == len(Language.all())
