"""Embed Japanese text with a MeCab tokenizer and a Hub model, in a `map` with two workers.

Run with no arguments, it runs the job twice without shims and twice with it, each time in a new process.
"""

import os
import subprocess
import sys
import tempfile
import time

MODEL = "google-bert/bert-base-multilingual-cased"
SENTENCES = ["麩菓子は日本の菓子です。", "今日は天気がいいですね。", "東京駅で新幹線に乗りました。", "吾輩は猫である。"]


def job(folder, with_shims):
    if with_shims:
        import shims.auto  # noqa: F401  # the only difference

    import datasets
    import torch
    import transformers

    torch.set_num_threads(1)
    mecab = {"word_tokenizer_type": "mecab", "mecab_kwargs": {"mecab_dic": "unidic_lite"}}
    tokenizer = transformers.BertJapaneseTokenizer.from_pretrained(MODEL, **mecab)
    model = transformers.AutoModel.from_pretrained(MODEL)

    def embed(batch):
        with torch.no_grad():
            inputs = tokenizer(batch["text"], padding=True, return_tensors="pt")
            return {"vector": model(**inputs).pooler_output.numpy()}

    if not os.listdir(folder):
        datasets.Dataset.from_dict({"text": SENTENCES * 100}).save_to_disk(folder)
    data, files, start = datasets.load_from_disk(folder), os.listdir(folder), time.perf_counter()
    data.map(embed, batched=True, batch_size=50, num_proc=2)
    outcome = "loaded from the cache" if os.listdir(folder) == files else "computed"
    print(f"{outcome} in {time.perf_counter() - start:.2f} s")


def main():
    print(f"Embedding {len(SENTENCES) * 100} sentences with {MODEL} (a 700 MB download, once)", flush=True)
    for label in ("without shims", "with shims"):
        with tempfile.TemporaryDirectory() as folder:
            for run in (1, 2):
                done = subprocess.run([sys.executable, __file__, folder, label], capture_output=True, text=True)
                if done.returncode:
                    sys.exit(done.stderr)
                print(f"{label}, run {run}: {done.stdout.strip()}", flush=True)


if __name__ == "__main__":
    job(sys.argv[1], sys.argv[2] == "with shims") if sys.argv[1:] else main()
