"""peft and sentence-transformers, which build on transformers' models."""

import os

import shims
from shims.testing import check

from .. import tiny
from ..support import needs


def saved_base():
    folder = f"base {os.getpid()}"
    tiny.bert().save_pretrained(folder)
    tiny.bert_tokenizer().save_pretrained(folder)
    return folder


def lora(change=lambda model: None):
    import peft
    import torch
    import transformers

    base = transformers.AutoModel.from_pretrained(saved_base())
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, target_modules=["query", "key", "value"], init_lora_weights=False)
    model = peft.get_peft_model(base, config).eval()
    model.add_adapter("other", config)
    model.enable_input_require_grads()
    change(model.eval())
    return model


def use_lora(model):
    import torch

    model.save_pretrained("adapter")
    return model(torch.tensor([[1, 2, 3]]), output_hidden_states=True)[0].tolist()


@needs("peft")
def test_a_peft_model_counts_by_its_adapters_and_not_its_folder():
    changes = [lambda m: m.set_adapter("other"), lambda m: m.disable_adapter_layers(), lambda m: m.merge_adapter()]
    check(lora, use=use_lora, different=[lambda change=change: lora(change) for change in changes])


@needs("peft")
def test_switching_adapters_and_back_leaves_the_key(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = lora()
    before = shims.explain(model)
    model.set_adapter("other")
    model.set_adapter("default")
    assert not shims.diff(before, model)


def encoder(**settings):
    import sentence_transformers

    model = sentence_transformers.SentenceTransformer(saved_base(), device="cpu", prompts={"q": "world "})
    for name, value in settings.items():
        setattr(model, name, value)
    return model


def use_encoder(model):
    vectors = model.encode(["a b c hello"]).tolist(), model.encode(["a"], prompt_name="q").tolist()
    model.similarity(*vectors)
    model.save("saved")
    return vectors


@needs("sentence_transformers")
def test_a_sentence_transformer_counts_by_its_settings_and_not_its_folder_or_use():
    settings = [{"max_seq_length": 3}, {"default_prompt_name": "q"}, {"truncate_dim": 2}]
    check(encoder, use=use_encoder, different=[lambda each=each: encoder(**each) for each in settings])
