import copy
import os
import pickle
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated

pytestmark = needs("kiwipiepy")
active = activated("kiwipiepy")
STORED = {
    "kiwi": ("changed()", "tokenize(x)"),
}

TEXT = "김갑갑이 뷁뛟을 먹었어염 사겼다 #12"
SMALL = {"load_default_dict": False, "load_typo_dict": False, "load_multi_dict": False}


def kiwi(**options):
    import kiwipiepy

    return kiwipiepy.Kiwi(**{**SMALL, "num_workers": 1, **options})


def user_dictionary(word):
    path = Path(f"words {os.getpid()}.txt")
    path.write_text(f"{word}\tNNP\t5\n", encoding="utf-8")
    return str(path)


CHANGES = [
    lambda made: made.add_user_word("김갑갑", "NNP", 5, user_value="name"),
    lambda made: made.load_user_dictionary(user_dictionary("뷁뛟")),
    lambda made: made.add_pre_analyzed_word("사겼다", iter([("사귀", "VV"), ("었", "EP"), ("다", "EF")]), -3),
    lambda made: made.add_re_rule("EF", "요$", "염", -3),
    lambda made: made.add_re_word(r"#\d+", "USER0"),
    lambda made: setattr(made.global_config, "space_tolerance", 2),
]


def changed():
    made = kiwi()
    for change in CHANGES:
        change(made)
    return made


def tokenize(made):
    return [(token.form, token.tag, token.user_value) for token in made.tokenize(TEXT)]


def test_a_changed_kiwi_does_not_pickle_without_shims_and_is_refused_after_late_activation(project):
    script = f"""
        import kiwipiepy, pickle, pytest, shims
        kiwi = kiwipiepy.Kiwi(**{SMALL})
        kiwi.add_user_word("김갑갑")
        pytest.raises(TypeError, pickle.dumps, kiwi)
        import shims.auto
        kiwi.add_user_word("뷁뛟")
        print(repr(pytest.raises(shims.ShimsError, pickle.dumps, kiwi).value))
    """
    assert "Move `import shims.auto` above" in project.run(script)


def test_changes_to_the_dictionary_travel():
    check(changed, use=tokenize)


def test_each_option_and_change_counts(active):
    made = kiwi()
    keys = [shims.fingerprint(kiwi(load_typo_dict=True)), shims.fingerprint(made)]
    for change in [*CHANGES, lambda made: made.load_user_dictionary(user_dictionary("뷁"))]:
        change(made)
        keys.append(shims.fingerprint(made))
    assert len(set(keys)) == len(keys)


def test_workers_and_templates_do_not_count_and_a_stock_pickle_does_not_need_shims(active):
    one, two = kiwi(), kiwi(num_workers=2)
    assert one.template("{}가").format("책") == "책이" and one._template_cache
    assert shims.fingerprint(one) == shims.fingerprint(two) and tokenize(one) == tokenize(two)
    assert b"shims" not in pickle.dumps(one)


def test_an_own_model_counts_by_content_and_must_be_the_same_for_a_copy(active):
    import kiwipiepy_model

    def load(folder, extra):
        os.mkdir(folder)
        for file in Path(kiwipiepy_model.get_model_path()).glob("*.*"):
            Path(folder, file.name).symlink_to(file)
        Path(folder, "typo.dict").unlink()
        Path(folder, "typo.dict").write_text(extra, encoding="utf-8")
        return kiwi(model_path=folder, load_typo_dict=True)

    first = load("a", "")
    assert shims.fingerprint(first) == shims.fingerprint(load("b", "")) != shims.fingerprint(load("c", "뷁뛟\tNNP\n"))
    data = pickle.dumps(first)
    Path("a", "typo.dict").write_text("뷁뛟\tNNP\n", encoding="utf-8")
    with pytest.raises(shims.ShimsError, match="changed since it was loaded"):
        pickle.loads(data)


def test_a_subclass_keeps_its_type_and_attributes(active):
    import kiwipiepy

    class Named(kiwipiepy.Kiwi):
        def __init__(self, name):
            super().__init__(**SMALL)
            self.name = name

    twin = copy.deepcopy(Named("mine"))
    assert (type(twin), twin.name) == (Named, "mine")


def test_a_dictionary_that_loaded_only_in_part_is_refused(active):
    made = kiwi()
    Path("words.txt").write_text("뷁뛟\tNNP\n김갑갑\tNOTATAG\n", encoding="utf-8")
    with pytest.raises(Exception, match="NOTATAG"):
        made.load_user_dictionary("words.txt")
    made.add_user_word("뷁")
    with pytest.raises(shims.ShimsError, match=r"load_user_dictionary\(\) changed"):
        shims.fingerprint(made)
