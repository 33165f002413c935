"""Tiny real models and tokenizers, built in the current folder in a way that old and new libraries both accept."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = ["a", "b", "c", "hello", "world", "日本", "の", "菓子", "外国", "人", "参政", "権", "外国人参", "政権"]
SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


def vocabulary(folder="vocabulary"):
    os.makedirs(folder, exist_ok=True)
    Path(folder, "vocab.txt").write_text("\n".join(SPECIAL + WORDS) + "\n", encoding="utf-8")
    return str(folder)


def bert_tokenizer(folder="vocabulary", **options):
    import transformers

    return transformers.BertTokenizerFast.from_pretrained(vocabulary(folder), **options)


def japanese_tokenizer(**options):
    import transformers

    options = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "ipadic"}, **options}
    return transformers.BertJapaneseTokenizer(os.path.join(vocabulary(), "vocab.txt"), **options)


def bpe_files(folder, tokens, merges=()):
    os.makedirs(folder, exist_ok=True)
    Path(folder, "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    Path(folder, "merges.txt").write_text("".join(f"{merge}\n" for merge in ["#version: 0.2", *merges]))
    return str(folder)


def longformer_tokenizer(**options):
    import transformers

    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "Ġ", *"abcdehlorw", "he"]
    return transformers.LongformerTokenizerFast.from_pretrained(bpe_files("longformer", tokens, ["h e"]), **options)


def bert(seed=0, head="BertModel", **config):
    import torch
    import transformers

    torch.manual_seed(seed)
    return getattr(transformers, head)(transformers.BertConfig(vocab_size=32, **SMALL, **config)).eval()


def image_processor(family, **options):
    import transformers

    name = f"{family}FeatureExtractor" if transformers.__version__[0] == "4" else f"{family}ImageProcessorPil"
    return getattr(transformers, name)(**options)


def clip(seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    text = {**SMALL, "vocab_size": 32, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.CLIPConfig(text_config=text, vision_config={**SMALL, "image_size": 8, "patch_size": 4})
    tokens = ["<|startoftext|>", "<|endoftext|>", "a</w>", "b</w>", "a", "b", "ab</w>"]
    tokenizer = transformers.CLIPTokenizerFast.from_pretrained(bpe_files("clip-words", tokens, ["a b</w>"]))
    processor = transformers.CLIPProcessor(image_processor("CLIP", size={"shortest_edge": 8}, crop_size=8), tokenizer)
    return transformers.CLIPModel(config).eval(), processor


def user_dictionary(word, path="user.dic"):
    """Returns the MeCab option that loads it on top of ipadic."""
    import fugashi
    import ipadic

    Path("user.csv").write_text(f"{word},1288,1288,-9000,名詞,固有名詞,一般,*,*,*,{word},ア,ア\n", encoding="utf-8")
    fugashi.build_dictionary(f'index -d "{ipadic.DICDIR}" -u "{path}" -f utf8 -t utf8 user.csv')
    return f'-u "{path}"'


def sent2vec_file(folder, name, corpus):
    """Train with the `fasttext` program that comes with sent2vec."""
    Path(folder, "corpus.txt").write_text(f"{corpus}\n" * 50)
    trainer = shutil.which("fasttext", path=os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]))
    options = ["-dim", "8", "-epoch", "1", "-minCount", "1", "-bucket", "50", "-wordNgrams", "2", "-thread", "1"]
    subprocess.run(
        [trainer, "sent2vec", "-input", "corpus.txt", "-output", name, *options],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return Path(folder, f"{name}.bin")
