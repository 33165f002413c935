"""Shimmed arguments in `joblib.hash` and `Memory`. `test_joblib_memory` has what else `Memory` follows."""

import pytest

from ..support import needs

pytestmark = needs("joblib", "numpy")

KEY = "import joblib; key = joblib.hash\n"


@needs("torch")
def test_without_shims_equal_tensors_get_different_keys(project):
    assert project.run(KEY + "import torch; a, b = torch.ones(2), torch.ones(2); print(key(a) == key(b))") == "False"


MEMORY = """
    import shims.auto, joblib, json, sys
    calls = []
    memory = joblib.Memory("cache", verbose=0)
"""


def test_memory_hits_in_a_new_process_until_the_file_changes(project):
    script = """
    @memory.cache
    @shims.ignore("calls")  # or a hit would put the count back
    def read(options, memorized):
        calls.append(1)
        return open(options["file"]).read()
    print(json.dumps([read({"file": shims.File(sys.argv[1])}, memorized=1), len(calls)]))
    """
    project.write("a", "one"), project.write("moved", "one")
    assert [project.run(MEMORY + script, name) for name in ("a", "moved")] == [["one", 1], ["one", 0]]
    project.write("a", "two")
    assert project.run(MEMORY + script, "a") == ["two", 1]


@needs("torch", "transformers")
def test_memory_ignores_noise_unless_the_function_reads_it(project):
    project.write("vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na")
    script = """
    import transformers
    @memory.cache
    def count(tokenizer):
        calls.append(1)
        return len(tokenizer("a a a")["input_ids"])
    @memory.cache
    def name(tokenizer):
        return tokenizer.name_or_path
    tokenizer, seen = transformers.BertTokenizerFast("vocab.txt"), []
    for tokenizer.name_or_path in ("first", "second"):
        seen += [count(tokenizer), name(tokenizer)]
        tokenizer("a a a", truncation=True, max_length=4)
    print(json.dumps([seen, len(calls)]))
    """
    assert project.run(MEMORY + script) == [[5, "first", 5, "second"], 1]


@pytest.mark.parametrize(
    ("strict", "status", "said"), [("0", 0, "The library goes on by itself"), ("1", 1, "ShimsError")]
)
def test_what_cannot_be_fingerprinted_warns_or_raises(project, strict, status, said):
    script = """if True:
        import shims.auto, joblib
        class Odd:
            pass
        shims.identity(Odd)(lambda odd: 1 / 0)
        print(joblib.hash([Odd()]))
    """
    done = project.python("-c", script, env={"SHIMS_STRICT": strict}, status=status)
    assert said in done.stderr and len(done.stdout.strip()) == (0 if status else 32)


def test_memory_tells_arrays_apart_just_as_joblib_does(project):
    script = """
    import numpy as np
    class Sub(np.ndarray):
        pass
    square = np.arange(36.0).reshape(6, 6)
    np.save("square.npy", square)
    changed = square.copy()
    changed[3, 3] = -1
    arrays = [
        square, square.copy(), changed, square.T, square.T.copy(), square[::2], changed[1::2], square[1::2],
        square.ravel(), square.view("int64"), square.view("datetime64[s]"), square.view(Sub), square[:0],
        np.array(1.0), square.astype(object), changed.astype(object), np.load("square.npy", mmap_mode="r"),
    ]
    for mode in (None, "r"):
        memory = joblib.Memory(f"cache {mode}", mmap_mode=mode, verbose=0)
        @memory.cache
        def count(values):
            return len(values)
        ours = [count.call_and_shelve([array]).args_id for array in arrays]
        theirs = [joblib.hash([array], coerce_mmap=bool(mode)) for array in arrays]
        assert list(map(ours.index, ours)) == list(map(theirs.index, theirs))
        calls.append(ours[0] == ours[-1])
    print(json.dumps(calls))
    """
    assert project.run(MEMORY + script) == [False, True]


def test_the_hash_of_an_array_is_joblibs_own(project):
    script = KEY + "import numpy; print([key(numpy.arange(500_000), name) for name in ('md5', 'sha1')])"
    assert project.run("import shims.auto\n" + script) == project.run(script)


def test_memory_sees_the_attributes_of_an_array_subclass(project):
    script = """
    import numpy as np
    class Length(np.ndarray):
        pass
    def length(unit):
        array = np.ones(3).view(Length)
        array.unit = unit
        return array
    @memory.cache
    @shims.ignore("calls")
    def show(values):
        calls.append(1)
        return getattr(values[0], "unit", None) or int(values[0].sum())
    masked = [np.ma.array([1, 2], "uint8", mask=mask) for mask in ([0, 1], [1, 0])]
    print(json.dumps([[show([array]) for array in (length("m"), length("km"), length("m"), *masked)], len(calls)]))
    """
    assert project.run(MEMORY + script) == [["m", "km", "m", 1, 2], 4]
