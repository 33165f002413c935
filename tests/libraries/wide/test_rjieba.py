from shims.testing import check

from ..handles import activated, assert_subclass_travels
from . import needs

pytestmark = needs("rjieba")
active = activated("rjieba")
STORED = {"segmenter": ("segmenter('们中出')", "x.cut(TEXT)")}

TEXT = "我们中出了一个叛徒"


def segmenter(word=None, frequency=10**7, empty=True):
    import rjieba

    made = rjieba.Jieba.empty() if empty else rjieba.Jieba()
    if word:
        made.add_word(word, frequency, None)
    return made


def test_without_shims_its_functions_do_not_pickle(project):
    done = project.python("-c", "import rjieba, pickle; pickle.dumps(rjieba.cut)", status=1)
    assert "TypeError" in done.stderr


def test_added_words_count_and_travel():
    def cleared():
        made = segmenter("们中出")
        made.clear()
        made.add_word("了一", 5, "n")
        return made

    different = [segmenter, lambda: segmenter("们中出"), lambda: segmenter("们中出", 1), cleared]
    check(lambda: segmenter("们中出", empty=False), use=lambda made: made.tag(TEXT), different=different)


def test_the_modules_functions_count_by_the_words_added_to_it(project):
    script = f"""
        import shims.auto, json, pickle, rjieba
        from rjieba import add_word, cut

        holders = [lambda x: rjieba.cut(x), lambda x: cut(x), lambda: [rjieba], rjieba.tag]
        before = list(map(shims.fingerprint, holders)), cut({TEXT!r})
        add_word("们中出", 10**7, None)
        moved = [key != shims.fingerprint(each) for key, each in zip(before[0], holders)]
        print(json.dumps([*moved, pickle.loads(pickle.dumps(cut))({TEXT!r}) == cut({TEXT!r}) != before[1]]))
    """
    assert project.run(script) == [True] * 5


def test_imported_before_activation_its_words_are_unknown(project):
    script = (
        "import rjieba, shims.auto; shims.fingerprint(rjieba.Jieba.empty()); print(1); shims.fingerprint(rjieba.cut)"
    )
    done = project.python("-c", script, status=1)
    assert done.stdout == "1\n" and "before shims was active" in done.stderr


def test_a_subclass_keeps_its_type_and_attributes(active):
    import rjieba

    class Tagged(rjieba.Jieba):
        pass

    def make(tag):
        made = Tagged()
        made.tag = tag
        return made

    assert_subclass_travels(make, lambda made: made.cut(TEXT))
