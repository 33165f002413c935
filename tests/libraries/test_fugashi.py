import os
import pickle
import shutil
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from ..tiny import user_dictionary
from .handles import activated

pytestmark = needs("fugashi", "unidic_lite", "ipadic")
active = activated("fugashi")
STORED = {
    "tagger": ("tagger('-Owakati')", "parse(x)"),
    "generic": ("generic(user_dictionary('外国人参'))", "parse(x)"),
    "wrapped": ("wrapped('Features', 9)", "parse(x)"),
    "features": ("wrapped('Features', 9)('日本')[0].feature", "x"),
}

TEXT = "麩菓子は、麩を主材料とした日本の菓子。 外国人参政権"


def tagger(options=""):
    import fugashi

    return fugashi.Tagger(options)


def generic(options="", **more):
    import fugashi
    import ipadic

    return fugashi.GenericTagger(f"{ipadic.MECAB_ARGS} {options}", **more)


def parse(tagger):
    features = [(type(node.feature).__name__, tuple(node.feature)) for node in tagger(TEXT)]
    return tagger.parse(TEXT), features, [type(node).__name__ for node in tagger(TEXT)]


def test_without_shims_a_tagger_does_not_pickle(project):
    done = project.python("-c", "import fugashi, pickle; pickle.dumps(fugashi.Tagger())", status=1)
    assert "TypeError" in done.stderr


def test_options_and_dictionaries_count_and_travel():
    different = [lambda: tagger("-Owakati"), lambda: tagger("-M 2"), lambda: tagger("-F '%m -d' -O ''"), generic]
    check(tagger, use=parse, different=different)


def test_user_dictionaries_count_by_content_under_any_name():
    different = [generic, lambda: generic(user_dictionary("人参政権"))]
    check(lambda: generic(user_dictionary("外国人参", f"辞書 {os.getpid()}.dic")), use=parse, different=different)


def from_rc(settings):
    import fugashi
    import ipadic

    Path("rc").write_text(f"; made by {os.getpid()}\ndicdir = {ipadic.DICDIR}\n{settings}\n")
    os.environ.update(MECABRC="rc", HOME=os.getcwd())
    try:
        return fugashi.GenericTagger()
    finally:
        del os.environ["MECABRC"]


def test_settings_from_mecabrc_count_and_travel_without_the_file():
    check(lambda: from_rc("output-format-type = wakati"), use=parse, different=lambda: from_rc(""))


def wrapped(name, count):
    import fugashi

    return generic(wrapper=fugashi.create_feature_wrapper(name, [f"f{index}" for index in range(count)]))


def test_feature_wrappers_count_and_travel():
    different = [generic, lambda: wrapped("Wide", 10), lambda: generic(wrapper=lambda *fields: fields[:2])]
    check(lambda: wrapped("Features", 9), use=parse, different=different)


def test_feature_tuples_pickle():
    check(lambda: [tagger()("日本")[0].feature, wrapped("Features", 9)("日本")[0].feature], use=repr)


def test_a_subclass_keeps_its_type_and_attributes(project):
    project.write(
        "mine.py",
        """
        import abc, fugashi, shims.auto

        class Counting(fugashi.Tagger, abc.ABC):
            def __init__(self, limit):
                super().__init__("-Owakati")
                self.limit = limit

            def words(self, text):
                return self.parse(text).split()[: self.limit]
        """,
    )
    dump = """
        import pickle, mine, shims
        assert shims.fingerprint(mine.Counting(1)) != shims.fingerprint(mine.Counting(2))
        open("p", "wb").write(pickle.dumps(mine.Counting(2)))
    """
    project.run(dump)
    load = """
        import json, pickle
        tagger = pickle.load(open("p", "rb"))
        print(json.dumps([type(tagger).__name__, tagger.words("日本の菓子")]))
    """
    assert project.run(load) == ["Counting", ["日本", "の"]]


def test_names_imported_before_activation_are_rebound_and_the_hierarchy_holds(project):
    script = """
        from fugashi import GenericTagger, Tagger as Renamed
        import copy, fugashi, shims.auto
        tagger = copy.deepcopy(Renamed())
        bases = GenericTagger, fugashi.fugashi.GenericTagger
        print(*(isinstance(tagger, base) for base in bases), Renamed is fugashi.Tagger)
    """
    assert project.run(script) == "True True True"


@pytest.mark.parametrize("action", ["pickle.dumps", "shims.fingerprint"])
def test_a_tagger_made_before_activation_is_refused_with_the_fix(project, action):
    done = project.python(
        "-c", f"import fugashi, pickle; t = fugashi.Tagger(); import shims.auto; {action}(t)", status=1
    )
    assert "fugashi.Tagger" in done.stderr and "Move `import shims.auto` above" in done.stderr


def test_a_replaced_user_dictionary_keeps_the_fingerprint_and_fails_the_copy(active):
    loaded = generic(user_dictionary("外国人参"))
    before, data = shims.fingerprint(loaded), pickle.dumps(loaded)
    user_dictionary("人参政権", "new.dic")
    os.replace("new.dic", "user.dic")
    assert shims.fingerprint(loaded) == before != shims.fingerprint(generic("-u user.dic"))
    with pytest.raises(shims.ShimsError, match=r"(?s)fugashi.GenericTagger.*user.dic.*changed"):
        pickle.loads(data)


def test_a_write_into_a_mapped_dictionary_is_refused(active):
    loaded = generic(user_dictionary("外国人参"))
    user_dictionary("人参政権", "new.dic")
    shutil.copyfile("new.dic", "user.dic")
    with pytest.raises(shims.ShimsError, match=r"user\.dic changed since it was loaded"):
        shims.fingerprint(loaded)


@needs("datasets")
def test_a_worker_that_cannot_rebuild_a_bound_methods_tagger_reports_why(active):
    import datasets

    parse = generic(user_dictionary("外国人参")).parse
    os.remove("user.dic")
    with pytest.raises(shims.ShimsError, match=r"user\.dic is missing"):
        datasets.Dataset.from_dict({"text": ["a", "b"]}).map(parse, input_columns="text", num_proc=2)


@pytest.mark.parametrize(
    "options",
    ["-Owakati --unk-feature -- -M 2", "--eos-format -- -O '' -F %m|", "-O '' --node-format -u%m", "-Owakati -- -M 2"],
)
def test_options_are_read_as_mecab_reads_them(active, options):
    made = tagger(options)
    assert pickle.loads(pickle.dumps(made)).parse("日本のabcdef") == made.parse("日本のabcdef")


def test_a_value_that_looks_like_an_option_counts(active):
    assert len({shims.fingerprint(tagger(f"-O '' --node-format -u%{field}")) for field in "mH"}) == 2


def test_the_null_device_means_no_rc_file(active, monkeypatch):
    import fugashi
    import ipadic

    Path(".mecabrc").write_text("output-format-type = wakati\n")
    monkeypatch.setenv("HOME", os.getcwd())
    made = fugashi.GenericTagger(f'-r {os.devnull} -d "{ipadic.DICDIR}"')
    assert pickle.loads(pickle.dumps(made)).parse(TEXT) == made.parse(TEXT) and "EOS" in made.parse(TEXT)
