import os
import pickle

import pytest

import shims
from shims.testing import check

from ..support import needs
from ..tiny import user_dictionary
from .handles import activated

pytestmark = needs("MeCab", "unidic_lite", "ipadic")
active = activated("mecab")
STORED = {
    "tagger": ("tagger(theta=0.5)", "parse(x)"),
    "model": ("model('-Owakati')", "parse(x.createTagger())"),
    "models-tagger": ("model().createTagger()", "parse(x)"),
}

TEXT = "麩菓子は、麩を主材料とした日本の菓子。 外国人参政権"


def tagger(options="", **changes):
    import MeCab

    made = MeCab.Tagger(options)
    for name, value in changes.items():
        getattr(made, f"set_{name}")(value)
    return made


def with_ipadic(options=""):
    import ipadic

    return tagger(f"{ipadic.MECAB_ARGS} {options}")


def model(options=""):
    import MeCab

    return MeCab.Model(options)


def parse(tagger):
    return tagger.parse(TEXT), tagger.parseNBest(2, TEXT), tagger.theta(), tagger.all_morphs()


def test_without_shims_a_tagger_does_not_pickle(project):
    done = project.python("-c", "import MeCab, pickle; pickle.dumps(MeCab.Tagger())", status=1)
    assert "TypeError" in done.stderr


def test_options_dictionaries_and_later_changes_count_and_travel():
    options = [lambda: tagger("-Owakati"), lambda: tagger("-M 2"), with_ipadic]
    check(tagger, use=parse, different=[*options, lambda: tagger(theta=0.5), lambda: tagger(all_morphs=True)])


@needs("fugashi")
def test_user_dictionaries_count_by_content_under_any_name():
    different = [with_ipadic, lambda: with_ipadic(user_dictionary("人参政権"))]
    check(lambda: with_ipadic(user_dictionary("外国人参", f"辞書 {os.getpid()}.dic")), use=parse, different=different)


def test_a_model_and_its_taggers_count_and_travel():
    check(
        model,
        use=lambda made: parse(made.createTagger() if hasattr(made, "createTagger") else made),
        different=[lambda: model("-Owakati"), lambda: model().createTagger(), lambda: model("-M 2").createTagger()],
    )


def test_a_subclass_from_before_activation_keeps_its_type_and_attributes(project):
    script = """
        import MeCab, pickle

        class Counting(MeCab.Tagger):
            def __init__(self, limit):
                super().__init__("-Owakati")
                self.limit = limit

            def words(self, text):
                return self.parse(text).split()[: self.limit]

        import shims.auto
        assert shims.fingerprint(Counting(1)) != shims.fingerprint(Counting(2))
        print(*pickle.loads(pickle.dumps(Counting(2))).words("日本の菓子"))
    """
    assert project.run(script) == "日本 の"


@pytest.mark.parametrize("action", ["pickle.dumps", "shims.fingerprint"])
def test_a_tagger_made_before_activation_works_and_is_refused_with_the_fix(project, action):
    script = f"import MeCab, pickle; t = MeCab.Tagger('-Owakati'); import shims.auto; print(t.parse('a')); {action}(t)"
    done = project.python("-c", script, status=1)
    assert done.stdout.strip() == "a"
    assert "MeCab.Tagger" in done.stderr and "Move `import shims.auto` above" in done.stderr


def test_bad_arguments_still_get_the_library_s_own_advice(active):
    with pytest.raises(RuntimeError, match="no such file or directory"):
        tagger("-d nowhere")


@needs("fugashi")
def test_a_replaced_user_dictionary_keeps_the_fingerprint_and_fails_the_copy(active):
    loaded = with_ipadic(user_dictionary("外国人参"))
    before, data = shims.fingerprint(loaded), pickle.dumps(loaded)
    user_dictionary("人参政権", "new.dic")
    os.replace("new.dic", "user.dic")
    assert shims.fingerprint(loaded) == before != shims.fingerprint(with_ipadic("-u user.dic"))
    with pytest.raises(shims.ShimsError, match=r"(?s)MeCab.Tagger.*user.dic.*changed"):
        pickle.loads(data)


def test_a_tagger_whose_model_was_swapped_is_refused(active):
    first, second = model(), model()
    made = first.createTagger()
    second.thisown = False  # swap() frees it
    first.swap(second)
    with pytest.raises(shims.ShimsError, match=r"swap\(\) replaced"):
        shims.fingerprint(made)
