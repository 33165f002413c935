"""Dask's tokens, and the keys of pure delayed calls. `test_keys` has what Dask shares with joblib."""

import sys

import pytest

from ..support import needs
from .calls import READERS

pytestmark = needs("dask", "numpy")

KEY = "import functools, dask.base; key = functools.partial(dask.base.tokenize, ensure_deterministic=True)\n"


@needs("torch")
def test_without_shims_equal_tensors_get_different_keys(project):
    script = "import torch; from dask.base import tokenize as key; a, b = torch.ones(2), torch.ones(2)\n"
    assert project.run(script + "print(key(a) == key(b))") == "False"


MODEL = """
    import shims.auto, dask, json
    from dask.base import normalize_token, tokenize
    class Model:
        pass
    def make(weight, source="here", cls=Model):
        model = cls()
        model.weight, model.source = weight, source
        return model
    tokenize(make(1))  # Dask remembers the normalizer that a class got
    shims.noise(Model, "where it was loaded from", "source")
"""


def test_pure_calls_share_a_key_unless_the_function_reads_what_differs(project):
    script = """
    weigh, trace = (dask.delayed(f, pure=True) for f in (lambda model: model.weight, lambda model: model.source))
    models = [make(1), make(1, "there"), make(2)]
    calls = [function(model) for function in (weigh, trace) for model in models]
    print(json.dumps([dask.compute(*calls), len({call.key for call in calls})]))
    """
    assert project.run(MODEL + script) == [[1, 1, 2, "here", "there", "here"], 5]


def test_a_closure_counts_by_what_it_holds_and_nothing_is_rebuilt(project):
    script = """
    class Heavy:
        pass
    shims.recipe(Heavy)(lambda heavy: (exit, (3,)))
    def closure(model):
        return lambda: model.weight
    keys = [tokenize(closure(model)) for model in (make(1), make(1, "there"), make(2), make(Heavy()))]
    print(keys[0] == keys[1], len(set(keys)))
    """
    assert project.run(MODEL + script) == "True 3"


def test_the_users_own_tokens_come_first(project):
    script = """
    class ByMethod(Model):
        def __dask_tokenize__(self):
            return "fixed"
    class Registered(Model):
        pass
    normalize_token.register(Registered, lambda model: "fixed")
    print(len({tokenize(make(weight, cls=cls)) for cls in (ByMethod, Registered) for weight in (1, 2)}))
    """
    assert project.run(MODEL + script) == 1


@pytest.mark.parametrize(
    ("strict", "status", "said"), [("0", 0, "The library goes on by itself"), ("1", 1, "ShimsError")]
)
def test_what_cannot_be_fingerprinted_warns_or_raises(project, strict, status, said):
    script = """
    import collections
    shims.identity(Model)(lambda model: 1 / 0)
    print(tokenize(collections.deque([make(1)])))
    """
    done = project.python(project.write("main.py", MODEL + script), env={"SHIMS_STRICT": strict}, status=status)
    assert said in done.stderr and len(done.stdout.strip()) == (0 if status else 32)


def test_a_class_that_calls_dasks_normalizer_still_travels_by_value(project):
    script = """
    import cloudpickle
    class Mine:
        def __dask_tokenize__(self):
            return normalize_token([{"a": range(3)}, tokenize(1)])
    open("pickle", "wb").write(cloudpickle.dumps(Mine()))
    print("is", tokenize(Mine()))
    """
    load = "import dask.base, pickle; print('is', dask.base.tokenize(pickle.load(open('pickle', 'rb'))))"
    assert project.run(MODEL + script) == project.run(load)


@needs("h5py")
@pytest.mark.skipif(not sys.platform.startswith("linux"), reason="reads /proc")
def test_an_hdf5_file_is_written_without_a_warning_and_keyed_without_being_read(project):
    script = """
        import shims.auto, dask.array as da, h5py, json, warnings
        warnings.simplefilter("error", shims.ShimsWarning)
        def bytes_read():
            return int(open("/proc/self/io").read().split()[1])
        names = []
        for value in (1, 2):
            da.full(40 << 20, value, "u1").to_hdf5("data.h5", "/x")
            with h5py.File("data.h5") as file:
                before = bytes_read()
                names += [da.from_array(file["x"]).name for _ in range(2)]
                read = bytes_read() - before
        print(json.dumps([len(set(names)), read < 10 << 20]))
    """
    assert project.run(script, env={"SHIMS_STRICT": "1"}) == [2, True]


def test_noise_counts_when_the_code_of_the_call_names_it(project):
    start = "import shims.auto, dask\ncached, same = dask.delayed(pure=True), lambda a, b: a.key == b.key"
    method = "\nreader = dask.delayed(Heir())\nassert not same(*(reader.read(load(each), pure=True) for each in 'ab'))"
    assert project.run(start + READERS + method) == ["unread"]
