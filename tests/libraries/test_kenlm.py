import os
import pickle
import struct
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_subclass_travels, copied

pytestmark = needs("kenlm")
active = activated("kenlm")
STORED = {
    "model": ("model()", "score(x)"),
    "language-model": ("model(kind='LanguageModel')", "score(x)"),
    "config": ("__import__('kenlm').Config()", "x.show_progress"),
}

ARPA = (
    "\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n-2\t<unk>\t0\n0\t<s>\t0\n-1\t</s>\t0\n{}\tsun\t0\n\n"
    "\\2-grams:\n-1\t<s> </s>\n\n\\end\\\n"
)


def model(sun=-0.5, kind="Model", path="m.arpa", **options):
    import kenlm

    Path(path).write_text(ARPA.format(sun))
    config = kenlm.Config()
    for name, value in options.items():
        setattr(config, name, value)
    return getattr(kenlm, kind)(path, config)


def score(model):
    return type(model).__name__, model.score("sun moon"), "sun" in model


def test_without_shims_a_retrained_model_has_the_same_pickle(project):
    script = f"""
        import kenlm, pickle
        def load(sun):
            open("m.arpa", "w").write({ARPA!r}.format(sun))
            return kenlm.Model("m.arpa")
        old, new = load(-0.5), load(-0.6)
        print(old.score("sun") != new.score("sun") and pickle.dumps(old) == pickle.dumps(new))
    """
    assert project.run(script) == "True"


def test_a_model_counts_by_content_and_travels():
    check(model, use=score, different=[lambda: model(-0.6), lambda: model(kind="LanguageModel")])


def binary(load_method="LAZY"):
    """kenlm.bin is what KenLM's build_binary makes of ARPA.format(-0.5). PyPI's package lacks that program."""
    import kenlm

    Path("m.bin").write_bytes(Path(__file__).with_name("kenlm.bin").read_bytes())
    config = kenlm.Config()
    config.load_method = getattr(kenlm.LoadMethod, load_method)
    return kenlm.Model("m.bin", config)


def test_a_binary_model_counts_by_content_and_travels():
    check(binary, use=score, different=lambda: model(-0.6))


@pytest.mark.parametrize("load_method", ["LAZY", "READ"])
def test_a_write_into_a_binary_file_is_refused_where_it_reaches_the_model(active, load_method):
    loaded = binary(load_method)
    before, scored = shims.fingerprint(loaded), score(loaded)
    with open("m.bin", "r+b") as file:
        data = file.read()
        file.seek(0)
        file.write(data.replace(struct.pack("<f", -2), struct.pack("<f", -3)))
    if load_method == "READ":
        assert (shims.fingerprint(loaded), score(loaded)) == (before, scored)
    else:
        assert score(loaded) != scored
        with pytest.raises(shims.ShimsError, match=r"m\.bin"):
            shims.fingerprint(loaded)


def test_a_retrained_file_keeps_the_old_fingerprint_and_fails_the_copy(active):
    old = model()
    before, data = shims.fingerprint(old), pickle.dumps(old)
    assert shims.fingerprint(model(-0.6)) != before == shims.fingerprint(old)
    with pytest.raises(shims.ShimsError, match=r"m\.arpa changed"):
        pickle.loads(data)


@pytest.mark.parametrize("option", [{"load_method": 0}, {"show_progress": False}, {"arpa_complain": 2}])
def test_how_a_file_is_read_changes_neither_scores_nor_the_fingerprint(active, option):
    plain, other = model(), model(**option)
    assert (score(other), shims.fingerprint(other)) == (score(plain), shims.fingerprint(plain))


def test_a_copy_keeps_its_config(active, capfd):
    loud, quiet = model(), model(show_progress=False, arpa_complain=2)
    capfd.readouterr()
    copied(quiet)
    assert capfd.readouterr().err == ""
    copied(loud)
    assert "Reading" in capfd.readouterr().err


def test_a_config_pickles(active):
    import kenlm

    config = kenlm.Config()
    config.load_method = kenlm.LoadMethod.LAZY
    assert copied(config).load_method == kenlm.LoadMethod.LAZY != kenlm.Config().load_method


def test_the_path_counts_only_for_code_that_reads_it(active):
    def key(loaded):
        return shims.fingerprint(lambda: loaded.order), shims.fingerprint(lambda: loaded.path)

    here, there = key(model()), key(model(path="other.arpa"))
    assert here[0] == there[0] and here[1] != there[1]


def test_a_subclass_keeps_its_type_and_attributes(active):
    import kenlm

    class Tagged(kenlm.Model):
        def __init__(self, tag):
            super().__init__("m.arpa")
            self.tag = tag

    model()
    assert_subclass_travels(Tagged, score)


def test_models_made_before_activation_still_pickle_but_get_no_fingerprint(project):
    project.write("m.arpa", ARPA.format(-0.5))
    script = """
        import json, kenlm, pickle
        class Mine(kenlm.LanguageModel): pass
        models = [cls("m.arpa") for cls in (kenlm.Model, kenlm.LanguageModel, Mine)]
        import shims.auto
        try:
            shims.fingerprint(models[0])
        except shims.ShimsError as error:
            print(json.dumps([[m.score("sun") for m in pickle.loads(pickle.dumps(models))], str(error)]))
    """
    scores, error = project.run(script)
    assert scores == [-1.5] * 3 and "Move `import shims.auto` above" in error


def test_a_missing_file_is_still_kenlms_error(active):
    import kenlm

    with pytest.raises(OSError, match="Cannot read model"):
        kenlm.Model("missing.arpa")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_a_model_from_a_pipe_works_and_is_refused(active):
    import kenlm

    reader, writer = os.pipe()
    with open(writer, "w") as file:
        file.write(ARPA.format(-0.5))
    with open(reader):
        piped = kenlm.Model(f"/dev/fd/{reader}")
    assert piped.score("sun") == -1.5
    with pytest.raises(shims.ShimsError, match="regular file"):
        shims.fingerprint(piped)
