import copy
import os
import pickle
import shutil

import pytest

import shims
from shims import fingerprint
from shims.testing import check

from .. import tiny
from ..support import needs

pytestmark = needs("transformers", "torch", "fugashi", "ipadic")
STORED = {
    "awkward": ("awkward()", "run(x)"),
}


@pytest.fixture(autouse=True)
def _active(tmp_path, monkeypatch):
    shims.install("torch", "tokenizers", "transformers", "fugashi")
    monkeypatch.chdir(tmp_path)


def ids():
    import torch

    return torch.tensor([[1, 2, 3]])


def slow_tokenizer(folder="slow"):
    import transformers

    made = transformers.CTRLTokenizer.from_pretrained(tiny.bpe_files(folder, ["<unk>", "a@@", "b", "ab"], ["a b</w>"]))
    made.add_tokens(["one", "two", "three"])
    return made


def pipeline():
    import transformers

    return transformers.pipeline(
        "text-classification", tiny.bert(head="BertForSequenceClassification"), tokenizer=tiny.bert_tokenizer()
    )


def used_for_hidden_states():
    model = tiny.bert()
    model(ids(), output_hidden_states=True)
    return model


USES = {
    "truncation and padding": (
        tiny.bert_tokenizer,
        lambda tok: tok("a b c", truncation=True, padding="max_length", max_length=4),
    ),
    "a warning": (lambda: tiny.bert_tokenizer(model_max_length=2), lambda tok: tok("a b c")),
    "a tokenizer saved": (tiny.bert_tokenizer, lambda tok: tok.save_pretrained("saved")),
    "a slow tokenizer's cache": (slow_tokenizer, lambda tok: tok.decode(tok("ab one")["input_ids"])),
    "a processor": (lambda: tiny.clip()[1], lambda processor: processor(text=["a", "a b"], padding=True)),
    "a pipeline's counter": (pipeline, lambda pipe: pipe("a")),
    "hidden states": (tiny.bert, lambda model: model(ids(), output_hidden_states=True)),
    "backward": (tiny.bert, lambda model: model(ids())[0].sum().backward()),
    "a model saved": (tiny.bert, lambda model: model.save_pretrained("saved")),
    "a model pickled": (used_for_hidden_states, pickle.dumps),
    "generate": (
        lambda: tiny.bert(head="BertLMHeadModel", is_decoder=True),
        lambda m: m.generate(ids(), max_new_tokens=2),
    ),
}


@pytest.mark.parametrize("name", USES)
def test_use_does_not_move_the_fingerprint(name):
    make, use = USES[name]
    obj = make()
    before = shims.explain(obj)
    use(obj)
    assert not shims.diff(before, obj)


def test_those_uses_do_change_the_objects():
    for name in ("truncation and padding", "a warning", "a slow tokenizer's cache", "a pipeline's counter"):
        make, use = USES[name]
        obj = make()
        state = copy.copy(vars(obj).get("call_count")) if "pipeline" in name else pickle.dumps(obj)
        use(obj)
        assert state != (obj.call_count if "pipeline" in name else pickle.dumps(obj)), name


CHANGES = {
    "padding side": lambda tok: setattr(tok, "padding_side", "left"),
    "length": lambda tok: setattr(tok, "model_max_length", 3),
    "added token": lambda tok: tok.add_tokens(["new"]),
    "special token": lambda tok: setattr(tok, "pad_token", "a"),
    "normalizer": lambda tok: setattr(tok.backend_tokenizer.normalizer, "lowercase", False),
    "an attribute that is new to us": lambda tok: setattr(tok, "from_a_later_version", 1),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_tokenizers_settings_count(name):
    tokenizer = tiny.bert_tokenizer()
    before = fingerprint(tokenizer)
    CHANGES[name](tokenizer)
    assert fingerprint(tokenizer) != before


def test_the_folder_counts_only_for_code_that_reads_it():
    import transformers

    tiny.bert().save_pretrained("e5")
    tiny.bert_tokenizer().save_pretrained("e5")
    shutil.copytree("e5", "other")

    def keys(folder):
        model, tokenizer = (
            transformers.AutoModel.from_pretrained(folder),
            transformers.AutoTokenizer.from_pretrained(folder),
        )

        def prefix():
            return "query: " if "e5" in tokenizer.name_or_path else ""

        readers = [lambda: (tokenizer, prefix()), lambda: model.config._name_or_path, lambda: model.config.name_or_path]
        readers += [lambda: getattr(model, "name_or_path", None), lambda: "{0.name_or_path}".format(tokenizer)]  # noqa: UP030, UP032
        return fingerprint(lambda: model(**tokenizer("a"))), list(map(fingerprint, readers))

    (blind, readers), (other_blind, other_readers) = keys("e5"), keys("other")
    assert blind == other_blind
    assert all(a != b for a, b in zip(readers, other_readers))


def test_a_saved_copy_of_a_hub_model_has_the_key_of_the_original():
    import transformers

    if transformers.__version__.startswith("4."):
        pytest.skip("this transformers saves other settings than it loaded")
    for auto in (transformers.AutoTokenizer, transformers.AutoModel):
        original = auto.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
        before = shims.explain(original)
        original.save_pretrained("copy")
        assert not shims.diff(before, auto.from_pretrained("copy"))


def test_a_special_tokens_flags_count():
    from tokenizers import AddedToken

    def tokenizer(**flags):
        made = tiny.bert_tokenizer()
        made.add_special_tokens({"mask_token": AddedToken("<m>", **flags)})
        return made

    plain, whole_words = tokenizer(), tokenizer(single_word=True)
    assert plain.tokenize("a<m>") != whole_words.tokenize("a<m>")
    assert fingerprint(plain) != fingerprint(whole_words)


@pytest.mark.parametrize("setting", [{"architectures": ["Other"]}, {"torch_dtype": "float16"}], ids=str)
def test_what_saving_writes_into_a_models_config_counts_in_a_config_by_itself(setting):
    import transformers

    assert fingerprint(transformers.BertConfig(**setting)) != fingerprint(transformers.BertConfig())
    model = tiny.bert()
    before = fingerprint(model.encoder), fingerprint(lambda: model.config.to_dict())
    model.save_pretrained("saved")
    assert fingerprint(model.encoder) == before[0]
    assert fingerprint(lambda: model.config.to_dict()) != before[1]


def test_backend_settings_count_for_code_that_calls_the_backend():
    tokenizer = tiny.bert_tokenizer()

    class Encoder:
        def __init__(self):
            self._tokenizer = tokenizer

        def __call__(self, text):
            return self._tokenizer(text)

    def raw(text):
        return tokenizer.backend_tokenizer.encode(text)

    before = fingerprint(Encoder()), fingerprint(raw)
    tokenizer.backend_tokenizer.enable_truncation(3)
    assert fingerprint(Encoder()) == before[0]
    assert fingerprint(raw) != before[1]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_model_on_a_device_keeps_its_key_with_use_and_in_a_copy_and_not_with_a_new_weight(device):
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    model = tiny.bert().to(device)
    before = fingerprint(model)
    model(ids().to(device), output_hidden_states=True)[0].sum().backward()
    assert fingerprint(model) == fingerprint(pickle.loads(pickle.dumps(model))) == before
    model.pooler.dense.bias.data[3] += 1
    assert fingerprint(model) != before


def test_a_function_patched_into_a_models_module_counts(monkeypatch):
    import torch

    model = tiny.bert()
    before = fingerprint(model)
    monkeypatch.setattr(torch.nn.functional, "layer_norm", lambda x, *args: x)
    assert fingerprint(model) != before


def test_a_registered_attention_function_counts_by_its_code():
    import transformers

    if not hasattr(transformers.models.bert.modeling_bert, "ALL_ATTENTION_FUNCTIONS"):
        pytest.skip("this release's BERT uses no such registry")

    def key_and_output(scale):
        transformers.AttentionInterface.register("mine", lambda _, q, *a, **k: (q.transpose(1, 2) * scale, None))
        model = tiny.bert(attn_implementation="mine")
        return fingerprint(model), model(ids())[0].tolist()

    one, again, other = map(key_and_output, (1, 1, 99))
    assert one == again and one[0] != other[0] and one[1] != other[1]


def test_ordinary_pickles_load_without_shims(project):
    objects = [tiny.bert(), tiny.bert_tokenizer(), slow_tokenizer(), tiny.japanese_tokenizer(), tiny.clip()[1]]
    data = pickle.dumps(objects)
    assert b"shims" not in data.replace(os.fsencode(project.root), b"")
    assert pickle.loads(data)[-1].tokenizer.decode([2, 3]) == objects[-1].tokenizer.decode([2, 3])


def awkward():
    """All that transformers itself fails to pickle, or pickles with a loss."""
    import transformers

    tuned = tiny.bert().requires_grad_(False)
    if hasattr(tuned, "enable_input_require_grads"):
        tuned.enable_input_require_grads()
    edited = tiny.japanese_tokenizer()
    edited.word_tokenizer.normalize_text = False
    made = {"hidden": used_for_hidden_states(), "tuned": tuned, "edited": edited}
    made["unsplit"] = tiny.japanese_tokenizer(do_word_tokenize=False)
    if transformers.__version__[0] != "4":
        made["roformer"] = transformers.RoFormerTokenizer.from_pretrained(tiny.vocabulary())
    return made


def run(made):
    results = {}
    for name, obj in made.items():
        if name in ("hidden", "tuned"):
            output = obj(ids(), output_hidden_states=True)
            results[name] = [state.tolist() for state in output.hidden_states], output[0].requires_grad
        else:
            results[name] = obj("ａ 日本の菓子 b")["input_ids"]
    return results


def test_hooked_models_and_odd_tokenizers_keep_their_behaviour():
    check(awkward, use=run)


def test_a_copys_hook_can_still_be_removed():
    model = tiny.bert().requires_grad_(False)
    if not hasattr(model, "enable_input_require_grads"):
        pytest.skip("this transformers has no such hook")
    before = fingerprint(model)
    model.enable_input_require_grads()
    assert fingerprint(model) != before
    loaded = pickle.loads(pickle.dumps(model))
    loaded.disable_input_require_grads()
    assert (model(ids())[0].requires_grad, loaded(ids())[0].requires_grad) == (True, False)


@pytest.mark.parametrize("disabled", ["", "fugashi"])
def test_a_japanese_tokenizer_whose_tagger_has_no_record_still_pickles(project, disabled):
    script = f"""
        import pickle, sys
        sys.path.insert(0, {__file__.rpartition("tests")[0]!r})
        from tests import tiny
        tokenizer = tiny.japanese_tokenizer()
        import shims.auto
        print(len(pickle.loads(pickle.dumps(tokenizer)).tokenize("日本の菓子")))
    """
    assert project.run(script, env={"SHIMS_DISABLE": disabled}) == 3


def test_remote_code_counts_by_value_and_not_by_folder(project, monkeypatch):
    import transformers

    if transformers.__version__.startswith("4.25."):
        pytest.skip("this transformers loads all local folders' code as one module")

    def key(folder, value):
        project.write(f"{folder}/config.json", '{"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}')
        source = (
            f"import transformers\nclass Config(transformers.PretrainedConfig):\n    def size(self): return {value}"
        )
        project.write(f"{folder}/code.py", source)
        return fingerprint(transformers.AutoConfig.from_pretrained(folder, trust_remote_code=True))

    assert key("first", 1) == key("second", 1) != key("third", 2)


def test_the_order_of_a_pipelines_keyword_arguments_does_not_count():
    a, b = pipeline(), pipeline()
    a._forward_params, b._forward_params = {"x": 1, "y": 2}, {"y": 2, "x": 1}
    assert fingerprint(a) == fingerprint(b) != fingerprint(pipeline())


def test_a_real_model_and_tokenizer_from_the_hub():
    def load():
        import transformers

        name = "sentence-transformers/all-MiniLM-L6-v2"
        return transformers.AutoModel.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)

    check(load, use=lambda both: both[0](**both[1]("Hello", truncation=True, return_tensors="pt"))[0].tolist())


@needs("cloudpickle")
def test_looking_at_a_model_or_copying_it_leaves_its_hooks_as_they_are():
    import cloudpickle
    import transformers

    shims.install("torch", "transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=10, **sizes))
    table = model.get_input_embeddings()._forward_hooks
    getattr(model, "enable_input_require_grads", lambda: table.update({0: print}))()
    before = dict(table)
    shims.explain(model), copy.deepcopy(model), pickle.dumps(model)
    assert b"shims" not in cloudpickle.dumps(model)
    assert dict(table) == before != {}
