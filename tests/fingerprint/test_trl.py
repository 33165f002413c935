"""A real trainer from PyPI, whose filter is a closure over all its arguments."""

from ..support import needs


@needs("trl")
def test_trls_dpo_trainer_hits_on_a_new_learning_rate_and_misses_on_a_new_length(project):
    script = """
        import shims.auto, datasets, glob, json, transformers, trl
        from tests import tiny
        pairs = {"prompt": ["a", "a b c hello"], "chosen": [" b", " c"], "rejected": [" c", " a"]}
        datasets.Dataset.from_dict(pairs).save_to_disk("pairs")
        config = transformers.LlamaConfig(vocab_size=32, **tiny.SMALL)
        transformers.LlamaForCausalLM(config).save_pretrained("model")
        seen = []
        for rate, length in (1e-4, 16), (3e-5, 16), (3e-5, 5):
            before = len(glob.glob("pairs/cache-*.arrow"))
            args = trl.DPOConfig("out", learning_rate=rate, max_length=length, use_cpu=True, bf16=False, report_to=[])
            tokenizer = tiny.bert_tokenizer(eos_token="[SEP]")
            rows = datasets.load_from_disk("pairs")
            trainer = trl.DPOTrainer("model", args=args, train_dataset=rows, processing_class=tokenizer)
            seen.append([len(glob.glob("pairs/cache-*.arrow")) - before, len(trainer.train_dataset)])
        print(json.dumps(seen))
    """
    assert project.run(script) == [[3, 2], [0, 2], [1, 1]]
