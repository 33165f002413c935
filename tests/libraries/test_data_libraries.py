"""The libraries that hold plain data: numpy, pandas, Arrow, datasets, pydantic and their like."""

import pickle

import pytest

from shims import fingerprint, install

from ..fingerprint.variants import assert_alike, assert_apart
from ..support import needs


def assert_each_is_its_own(make):
    """Everything in make(1) and make(2) differs, and making it again changes nothing."""
    digests = list(map(fingerprint, make(1)))
    assert digests == list(map(fingerprint, make(1))) == list(map(fingerprint, pickle.loads(pickle.dumps(make(1)))))
    assert len({*digests, *map(fingerprint, make(2))}) == 2 * len(digests)


@needs("numpy")
def test_arrays_of_every_dtype():
    import numpy as np

    def make(value):
        kinds = [*"bBhHiIqQefdgFDG", "M8[s]", "M8[ms]", "m8[s]", "S3", "U3", "O"]
        kinds += [np.dtype([("a", "u1"), ("b", "f8")], align=True), [("a", "O")]]
        arrays = [np.array([[0, value]]).astype(kind) for kind in kinds]
        arrays += [np.array([str(value)], "T")] if hasattr(getattr(np, "dtypes", None), "StringDType") else []
        masked = [np.ma.array([1, 2], mask=[value == 1, False]), np.ma.array([1], fill_value=value)]
        return [*arrays, *masked, np.array(value), np.float32(value), np.zeros((0, value)), np.array([value == 1])]

    assert_each_is_its_own(make)
    assert fingerprint(np.ones(1, "<i4")) != fingerprint(np.ones(1, "<i4").view(">i4"))


@needs("numpy")
def test_a_vectorized_function_counts_by_its_code_and_not_by_use():
    import numpy as np

    assert fingerprint(np.frompyfunc(lambda x: x + 1, 1, 1)) != fingerprint(np.frompyfunc(lambda x: x + 2, 1, 1))
    vectorized = np.vectorize(lambda x: x + 1, otypes=[int])
    before = fingerprint(vectorized)
    assert vectorized([1]).tolist() == [2]
    assert vectorized._ufunc and fingerprint(vectorized) == before


@needs("numpy")
def test_arrays_count_by_their_values_and_not_by_memory(tmp_path):
    import numpy as np

    big = np.arange(3 * 1200 * 1200, dtype="f8").reshape(3, 1200, 1200)
    for view in (big.T, big[:, ::-2], np.asfortranarray(big), np.broadcast_to(big[0, 0], (5, 1200))):
        assert fingerprint(view) == fingerprint(view.copy(order="C"))
    padded = [np.full(32, junk, "u1").view(np.dtype([("a", "u1"), ("b", "f8")], align=True)) for junk in (1, 2)]
    for array in padded:
        array["a"] = array["b"] = 0
    assert fingerprint(padded[0]) == fingerprint(padded[1])
    for name in "ab":
        np.save(tmp_path / name, big[0, 0])
    assert len({fingerprint(np.load(tmp_path / f"{name}.npy", mmap_mode="r")) for name in "ab"}) == 1


@needs("pandas")
def test_pandas_data():
    import pandas as pd

    def make(value):
        columns = [
            [value],
            [str(value)],
            pd.Categorical([value]),
            pd.array([value, None]),
            pd.to_datetime([value], utc=True),
        ]
        labelled = pd.DataFrame({"a": [0]})
        labelled.attrs["unit"] = value
        indexes = [
            [value],
            pd.MultiIndex.from_tuples([(value, "a")]),
            pd.date_range("2020", periods=1, freq=f"{value}D"),
        ]
        frames = [*(pd.DataFrame({"a": column}) for column in columns), pd.DataFrame({value: [0]}), labelled]
        return [*frames, *(pd.Series([0], index) for index in indexes), pd.Series([0], name=value)]

    assert_each_is_its_own(make)
    whole, grown = pd.DataFrame({"a": [1], "b": [2], "c": ["x"]}), pd.DataFrame({"a": [1]})
    grown["b"], grown["c"] = 2, "x"
    grown.describe(), grown.loc[0], grown.c.str.upper(), grown.index.is_unique
    assert fingerprint(whole) == fingerprint(grown)


@needs("pandas")
def test_pandas_groups_and_windows_keep_their_key_when_read_and_a_private_attribute_counts():
    import pandas as pd

    frame = pd.DataFrame({"key": [1, 2], "value": [1.0, 2.0]})
    for held in (frame.groupby("key")["value"], frame.rolling(2)):
        before, data = fingerprint(held), pickle.dumps(held)
        held.mean(), list(held)
        assert pickle.dumps(held) != data and fingerprint(held) == before
    before = fingerprint(frame)
    frame._unit = "m"
    assert fingerprint(frame) != before


@needs("pyarrow")
def test_arrow_data():
    import pyarrow as pa

    def make(value):
        arrays = [pa.array([value, None]), pa.array([[{"a": str(value)}]]), pa.array([str(value)]).dictionary_encode()]
        tables = [
            pa.table({"a": [value]}),
            pa.table({str(value): [0]}),
            pa.table({"a": [0]}, metadata={"k": str(value)}),
        ]
        return [*arrays, *tables, pa.array([0, 1, 2])[value:][:1], pa.py_buffer(bytes([value]))]

    assert_each_is_its_own(make)
    chunked = pa.chunked_array([["z", "a"], ["b", None], []])[1:]
    assert fingerprint(pa.table({"a": chunked})) == fingerprint(pa.table({"a": ["a", "b", None]}))


@needs("datasets")
def test_a_dataset_counts_by_its_rows_and_format(tmp_path):
    import datasets

    def make(value):
        rows = datasets.Dataset.from_dict({"a": [0, 1, value]})
        path = tmp_path / f"{value} {len(list(tmp_path.iterdir()))}"
        rows.save_to_disk(str(path))
        stored = datasets.load_from_disk(str(path))
        return [rows, rows.select([2, 0]), rows.with_format("numpy"), stored, stored.select([2, 0])]

    assert_each_is_its_own(make)


MODEL = """
    import pydantic
    class Inner(pydantic.BaseModel):
        tags: frozenset = frozenset("abcdef")
    def make():
        unrelated = object(), id(Inner)
        class Settings(pydantic.BaseModel):
            size: int = pydantic.Field(1, le=«9|9»)
            inner: Inner = Inner()
            @pydantic.field_validator("size")
            @classmethod
            def double(cls, size): return size * «2|2»
        return Settings
    Settings = make()
    @pydantic.dataclasses.dataclass
    class Row:
        inner: Inner
    given, adapter = Settings(size=1, inner=Inner()), pydantic.TypeAdapter(Inner)
    def f(x):
        made = Settings(size=x)
        made.size += given.size + len(Row(adapter.validate_python({})).inner.tags)
        return made.size, Settings.model_json_schema()["properties"]["size"]["maximum"]
"""


@needs("pydantic")
def test_pydantic_models_count_by_their_fields_and_validators_and_not_their_schema_ids(project):
    assert_alike(project, MODEL)
    assert_apart(project, MODEL.replace("9|9", "8|9"))
    assert_apart(project, MODEL.replace("2|2", "2|3"))


@needs("regex")
def test_a_regex_counts_by_its_pattern_and_lists(project):
    text = (
        "import regex\nP = regex.compile(r'ax|by|cz|\\L<w>', w={'p', 'q', '«r|r»'})\nf = lambda x: bool(P.match('r'))"
    )
    assert_alike(project, text)
    assert_apart(project, text.replace("r|r", "r|s"))


@needs("regex")
def test_the_order_of_a_list_counts_in_a_fuzzy_regex():
    import regex

    install("regex")
    first = regex.compile(r"(?:\L<w>){s<=1}", w=["ax", "bx"])
    regex.purge()
    second = regex.compile(r"(?:\L<w>){s<=1}", w=["bx", "ax"])
    assert first.match("bx").fuzzy_counts != second.match("bx").fuzzy_counts
    assert fingerprint(first) != fingerprint(second)


@pytest.mark.parametrize("bar", ["tqdm.tqdm(total=9)", "tqdm.auto.tqdm(range(9), disable=True)"])
def test_a_progress_bar_is_inert(project, bar):
    assert_alike(project, f"import atexit, tqdm.auto\nBAR = {bar}\natexit.register(BAR.close)\ndef f(x): BAR.update()")


@needs("attr")
def test_an_attrs_class_is_not_moved_by_its_salted_hash(project):
    text = "import attrs\n@attrs.frozen\nclass C:\n    k: int = «1|1»\nf = lambda x: {C()}"
    assert_alike(project, text)
    assert_apart(project, text.replace("1|1", "1|2"))


@needs("sklearn")
def test_a_vectorizer_is_not_moved_by_the_address_of_its_stop_words():
    from sklearn.feature_extraction.text import CountVectorizer

    a, b, other = (CountVectorizer(stop_words=[word]).fit(["aa bb"]) for word in ("aa", "aa", "bb"))
    assert a._stop_words_id != b._stop_words_id
    assert fingerprint(a) == fingerprint(b) != fingerprint(other)
