import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated

pytestmark = [needs("sudachipy", "sudachidict_core"), pytest.mark.filterwarnings("ignore::DeprecationWarning")]
active = activated("sudachipy")
STORED = {
    "dictionary": ("dictionary()", "[str(entry) for entry in x.lookup('日本')]"),
    "tokenizer": ("tokenizer('A')", "tokenize(x)"),
    "mode": ("__import__('sudachipy').SplitMode.B", "str(x)"),
}

TEXT = "国家公務員がシュミレーションを行った。ぴよほげ 1,000円"


def dictionary(*args, **options):
    import sudachipy

    return sudachipy.Dictionary(*args, **options)


def tokenizer(*args, **options):
    return dictionary().create(*args, **options)


def configured(resource_dir=None, **settings):
    return dictionary(config=json.dumps(settings), resource_dir=resource_dir).create()


@pytest.fixture(scope="module")
def user_dictionaries(tmp_path_factory):
    """Two of them. Each is built once, as that is slow and writes the time into the file."""
    import sudachipy
    from sudachipy.sudachipy import build_user_dic

    paths = []
    for word in ("ぴよほげ", "国家公"):
        source = tmp_path_factory.mktemp("sudachi") / "user.csv"
        source.write_text(
            f"{word},4786,4786,-5000,{word},名詞,固有名詞,一般,*,*,*,ア,{word},*,A,*,*,*,*\n", encoding="utf-8"
        )
        paths.append(str(source.with_suffix(".dic")))
        build_user_dic(system=sudachipy._find_dict_path(), lex=[str(source)], output=paths[-1])
    return paths


def tokenize(made):
    made = made.create() if hasattr(made, "create") else made
    return [(word.surface(), word.part_of_speech(), word.reading_form()) for word in made.tokenize(TEXT)]


def test_without_shims_nothing_pickles(project):
    script = """
        import pickle, sudachipy
        refused = 0
        for obj in (sudachipy.Dictionary(), sudachipy.Dictionary().create(), sudachipy.SplitMode.A):
            try:
                pickle.dumps(obj)
            except TypeError:
                refused += 1
        print(refused)
    """
    assert project.run(script) == 3


def test_the_mode_fields_projection_and_plugins_count_and_travel():
    def from_object():
        import sudachipy

        return dictionary(sudachipy.Config(projection="reading")).create()

    options = [lambda: tokenizer("A"), lambda: tokenizer(fields={"pos"}), lambda: tokenizer(projection="normalized")]
    different = [*options, from_object, lambda: configured(pathRewritePlugin=[]), dictionary]
    check(tokenizer, use=tokenize, different=different)


def test_split_modes_count_and_travel():
    def mode(letter):
        import sudachipy

        return getattr(sudachipy.SplitMode, letter)

    check(lambda: mode("A"), use=lambda found: found == mode("A"), different=[lambda: mode("B"), lambda: mode("C")])


def test_files_count_by_content_wherever_the_configuration_finds_them(user_dictionaries):
    def from_file(source):
        """The file's folder holds the resources, and the current one the dictionary."""
        folder = Path(f"settings {os.getpid()}")
        folder.mkdir()
        name = shutil.copy(source, f"user, {os.getpid()}.dic")
        Path(folder, "rules").write_text("ぴ\tピ\n", encoding="utf-8")
        plugin = {"class": "com.worksap.nlp.sudachi.DefaultInputTextPlugin", "rewriteDef": "rules"}
        Path(folder, "s.json").write_text(json.dumps({"user": [name], "inputTextPlugin": [plugin]}))
        return dictionary(str(folder / "s.json")).create()

    def with_resources(rule):
        import sudachipy

        shutil.copytree(sudachipy._DEFAULT_RESOURCEDIR, "resources")
        Path("resources", "rewrite.def").write_text(rule, encoding="utf-8")
        return configured("resources")

    first, second = user_dictionaries
    rules = [lambda: with_resources("ぴ\tピ\n"), lambda: with_resources("ほ\tホ\n")]
    check(lambda: from_file(first), use=tokenize, different=[lambda: from_file(second), *rules])


@needs("transformers")
def test_transformers_sudachi_tokenizers_count_and_travel():
    def words(**options):
        from transformers.models.bert_japanese.tokenization_bert_japanese import SudachiTokenizer

        return SudachiTokenizer(**options)

    def bert(**options):
        from transformers import BertJapaneseTokenizer

        pieces = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]", "国家", "公務", "員", "国家公務員"]
        Path("vocab.txt").write_text("\n".join(pieces), encoding="utf-8")
        return BertJapaneseTokenizer("vocab.txt", word_tokenizer_type="sudachi", sudachi_kwargs=options)

    def edited():
        made = bert()
        made.word_tokenizer = words(sudachi_split_mode="C")
        return made

    different = [lambda: words(sudachi_projection="reading"), edited, lambda: bert(sudachi_config_path='{"user": []}')]
    check(words, use=lambda tokenizer: tokenizer.tokenize(TEXT), different=different)


@needs("transformers")
def test_a_stock_bert_tokenizer_and_its_copy_have_one_fingerprint_in_every_process(project):
    project.write("vocab.txt", "[UNK]\n[CLS]\n[SEP]\n[PAD]\n[MASK]\n国家")
    script = """
        import shims.auto, pickle, transformers
        made = transformers.BertJapaneseTokenizer("vocab.txt", word_tokenizer_type="sudachi")
        assert shims.fingerprint(pickle.loads(pickle.dumps(made))) == shims.fingerprint(made)
        print("key", shims.fingerprint(made))
    """
    assert project.run(script) == project.run(script)


@pytest.mark.parametrize("action", ["pickle.dumps", "shims.fingerprint"])
def test_a_tokenizer_of_a_dictionary_from_before_activation_is_refused_with_the_fix(project, action):
    script = f"import sudachipy, pickle; d = sudachipy.Dictionary(); import shims.auto; {action}(d.create())"
    assert "Move `import shims.auto` above" in project.python("-c", script, status=1).stderr


def test_a_closed_dictionary_is_refused_and_its_tokenizers_are_not(active):
    opened = dictionary()
    made = opened.create()
    opened.close()
    assert tokenize(pickle.loads(pickle.dumps(made))) == tokenize(made)
    with pytest.raises(shims.ShimsError, match="it is closed"):
        pickle.dumps(opened)


def test_a_replaced_user_dictionary_keeps_the_fingerprint_and_fails_the_copy(active, user_dictionaries):
    loaded = configured(user=[shutil.copy(user_dictionaries[0], "user.dic")])
    before, data = shims.fingerprint(loaded), pickle.dumps(loaded)
    os.replace(shutil.copy(user_dictionaries[1], "new.dic"), "user.dic")
    assert shims.fingerprint(loaded) == before != shims.fingerprint(configured(user=["user.dic"]))
    with pytest.raises(shims.ShimsError, match=r"(?s)sudachipy.Tokenizer.*user.dic.*changed"):
        pickle.loads(data)


@pytest.mark.skipif(sys.platform != "linux", reason="counts the mappings in /proc")
def test_dropped_tokenizers_are_freed_and_kept_ones_stay_known(active):
    def mappings():
        return Path("/proc/self/maps").read_text().count("system.dic")

    kept = tokenizer("A")
    before, key = mappings(), shims.fingerprint(kept)
    for _ in range(10):
        tokenizer()
    assert mappings() <= before + 1
    assert shims.fingerprint(kept) == key
