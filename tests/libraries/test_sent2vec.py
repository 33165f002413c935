import glob
import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from ..tiny import sent2vec_file

STORED = {
    "model": ("load(sent2vec_file('.', 'm', 'a b c d'), inference_mode=True)", "embed(x)"),
}

real = needs("sent2vec")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sent2vec")
    return sent2vec_file(folder, "one", "a b c d"), sent2vec_file(folder, "two", "d c b b a a")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(source, name="model.bin", **options):
    import sent2vec

    shims.install("sent2vec")
    if source is not None:
        os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
        shutil.copyfile(source, name)
    model = sent2vec.Sent2vecModel()
    model.load_model(name, **options)
    return model


def embed(model):
    return model.embed_sentences(["a b", "c d a"]).tolist()


def segments(file):
    return glob.glob(f"/dev/shm/s2v_*{shims.File(file).checksum}*")


@real
def test_without_shims_a_missing_file_ends_the_process_and_a_model_does_not_pickle(project):
    start = "import pickle, sent2vec; model = sent2vec.Sent2vecModel(); "
    assert "Traceback" not in project.python("-c", start + "model.load_model('none')", status=1).stderr
    assert "TypeError" in project.python("-c", start + "pickle.dumps(model)", status=1).stderr


@real
def test_a_model_counts_by_its_content_in_both_load_modes(files):
    one, two = files
    different = [lambda: load(two), lambda: load(one, Path("モデル 1.bin"), inference_mode=True)]
    check(lambda: load(one, f"{os.getpid()}.bin"), use=embed, different=different)


@real
def test_files_with_one_name_never_share_vectors(files):
    one, two = files
    models = [load(one, "a/m.bin", inference_mode=True), load(two, "b/m.bin", inference_mode=True)]
    overwritten = load(two, "a/m.bin", inference_mode=True)
    assert embed(models[0]) == embed(load(one)) != embed(models[1]) == embed(overwritten) == embed(load(two))


@real
def test_equal_files_share_one_segment_which_goes_with_its_last_user(files):
    first, second = load(files[0], "a.bin", inference_mode=True), load(files[0], "b.bin", inference_mode=True)
    assert len([path for path in segments(files[0]) if path.endswith("_matrix")]) == 1
    del first
    assert segments(files[0]) and embed(second)
    del second
    assert not segments(files[0])


@real
def test_what_a_killed_process_left_is_swept_up_and_does_not_block_a_load(files):
    code = f"import os, shims.auto, sent2vec; m = sent2vec.Sent2vecModel(); m.load_model({str(files[1])!r}, True)"
    code += "; os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    os.unlink(next(path for path in segments(files[1]) if path.endswith("_matrix")))  # as if it died while filling it
    assert embed(load(files[1], inference_mode=True)) == embed(load(files[1]))
    assert not segments(files[1])


@real
@pytest.mark.parametrize("inference_mode", [False, True])
def test_a_bad_file_is_an_error_and_the_loaded_model_is_kept(files, inference_mode):
    model, content = load(files[0]), files[0].read_bytes()
    before = embed(model)
    bad = {content[:cut]: "cut short" for cut in (8, 30, 100, len(content) // 2, len(content) - 1)}
    for data, cause in {**bad, b"": "not a sent2vec model", b"some text" * 9: "not a sent2vec model"}.items():
        Path("bad.bin").write_bytes(data)
        with pytest.raises(shims.ShimsError, match=f"sent2vec.Sent2vecModel: .*bad.bin is {cause}"):
            model.load_model("bad.bin", inference_mode)
    with pytest.raises(shims.ShimsError, match=r"sent2vec.Sent2vecModel: .*none.bin.*No such file"):
        model.load_model("none.bin", inference_mode)
    assert embed(model) == before


@real
def test_a_model_used_before_loading_is_an_error():
    import sent2vec

    shims.install("sent2vec")
    model = pickle.loads(pickle.dumps(sent2vec.Sent2vecModel()))
    calls = {"get_emb_size": (), "get_vocabulary": (), "get_unigram_embeddings": (), "embed_sentence": ("a",)}
    for name, args in {**calls, "embed_sentences": (["a"],), "embed_unigrams": (["a"],)}.items():
        with pytest.raises(shims.ShimsError, match=r"Call load_model\(path\) first"):
            getattr(model, name)(*args)


@real
def test_a_file_changed_since_loading_keeps_the_fingerprint_and_fails_the_copy(files):
    model = load(files[0])
    before = shims.fingerprint(model)
    shutil.copyfile(files[1], "model.bin")
    assert shims.fingerprint(model) == before != shims.fingerprint(load(None))
    with pytest.raises(shims.ShimsError, match=r"(?s)sent2vec.Sent2vecModel.*model.bin.*changed"):
        pickle.loads(pickle.dumps(model))


def test_an_unrelated_package_of_the_same_name_is_left_alone(project):
    project.write("sent2vec/__init__.py", "class Vectorizer: pass")
    code = "import shims.auto, sent2vec; print(len(shims.fingerprint(sent2vec.Vectorizer())))"
    assert project.report("-W", "error", "-c", code) == 32
