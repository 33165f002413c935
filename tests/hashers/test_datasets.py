"""`map`, `filter` and `Hasher` with real datasets on disk."""

import importlib
import sys
import tempfile
import warnings

import pytest

import shims

from ..fingerprint import test_code, test_globals, variants
from ..support import needs

pytestmark = needs("datasets")


@pytest.fixture
def data(tmp_path):
    import datasets

    shims.install("datasets")
    datasets.Dataset.from_dict({"n": [1, 2, 3]}).save_to_disk(str(tmp_path / "data"))
    return datasets.load_from_disk(str(tmp_path / "data"))


@pytest.fixture
def steps(project, monkeypatch):
    """Write and import a module, as a new process would."""
    monkeypatch.syspath_prepend(project.root)

    def load(source):
        project.write("steps.py", source)
        sys.modules.pop("steps", None)
        importlib.invalidate_caches()
        return importlib.import_module("steps")

    yield load
    sys.modules.pop("steps", None)


def test_without_shims_an_edit_to_an_imported_function_is_missed(data, project):
    script = "import datasets, steps; print(list(datasets.load_from_disk('data').map(steps.f)['n']))"
    for factor in (2, 100):
        project.write("steps.py", f"def f(row): return {{'n': row['n'] * {factor}}}")
        assert project.run(script) == [2, 4, 6]


def test_map_filter_and_transforms_see_an_edit(data, steps):
    for factor in (2, 100):
        module = steps(f"""
            K = {factor}
            def f(row): return {{"n": row["n"] * K}}
            def keep(row): return row["n"] * K > 5
            class Scale:
                def __call__(self, batch): return {{"n": [n * K for n in batch["n"]]}}
        """)
        wanted = [factor, 2 * factor, 3 * factor]
        assert list(data.map(module.f)["n"]) == wanted
        assert list(data.filter(module.keep)["n"]) == [n for n in (1, 2, 3) if n * factor > 5]
        assert data.with_transform(module.Scale()).map(lambda row: {"m": row["n"]}).data["m"].to_pylist() == wanted


def test_the_order_of_a_dict_in_fn_kwargs_counts(data):
    def first(row, rules):
        return {"out": next(iter(rules))}

    assert [data.map(first, fn_kwargs={"rules": dict.fromkeys(keys)})[0]["out"] for keys in ("ab", "ba")] == ["a", "b"]


def test_the_options_of_map_count(data):
    def same(row):
        return {"m": row["n"]}

    assert data.map(same).column_names == ["n", "m"]
    assert data.map(same, remove_columns="n").column_names == ["m"]


def test_an_ignored_argument_is_left_out_of_fn_kwargs(data):
    @shims.ignore("verbose")
    def scale(row, factor, verbose):
        return {"n": row["n"] * factor}

    def keys(**kwargs):
        return [method(scale, fn_kwargs=kwargs).cache_files[-1]["filename"] for method in (data.map, data.filter)]

    assert keys(factor=1, verbose=True) == keys(factor=1, verbose=False)
    assert not set(keys(factor=1, verbose=True)) & set(keys(factor=2, verbose=True))


class OnlyDillReadsIt:
    def __init__(self):
        self.handle = tempfile.TemporaryFile()  # noqa: SIM115


def test_what_cannot_be_hashed_warns_once_with_the_path_and_is_left_to_datasets(data, monkeypatch):
    odd = [OnlyDillReadsIt()]

    def encode(row):
        return {"m": len(odd)}

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        keys = {data.map(encode).cache_files[0]["filename"] for _ in range(2)}
    ours = [str(warning.message) for warning in caught if warning.category is shims.ShimsWarning]
    assert "cannot fingerprint encode.<closure>.odd[0].handle" in ours[0]
    assert len(ours) == 2 and "runs each time" in ours[1]  # as nothing shows whether a call moves the open file
    assert len(keys) == 1
    monkeypatch.setenv("SHIMS_STRICT", "1")
    with pytest.raises(shims.ShimsError, match=r"encode\.<closure>\.odd\[0\]\.handle"):
        data.map(encode)


def test_a_file_that_changed_under_a_function_is_warned_of(data, project):
    words = shims.File(project.write("words.txt", "a"))

    def read(row):
        with open(words) as file:
            return {"word": file.read()}

    assert data.map(read)[0]["word"] == "a"
    project.write("words.txt", "b")
    with pytest.warns(shims.ShimsWarning, match=r"read\.<closure>\.words.*Make a new shims.File"):
        data.map(read)
    words = shims.File(words.path)
    assert data.map(read)[0]["word"] == "b"


def test_other_keys_and_builder_folders_keep_their_names(project):
    project.write("rows.csv", "n\n1\n2\n")
    script = """
        import json, sys
        if sys.argv[1] == "on":
            import shims.auto
        import datasets, numpy, pandas
        from datasets.fingerprint import Hasher
        features = datasets.Features({"n": datasets.Value("int32")})
        values = [{"b": {1, 2}, "a": None}, features, numpy.arange(3), pandas.DataFrame({"a": [1]}), json.dumps, int]
        data = datasets.Dataset.from_dict({"n": [1, 2]})
        if Hasher.dispatch:  # this release hashes a table by its printed form, so shims gives it another key
            data._fingerprint = "rows"
        keys = [data._fingerprint, data.shuffle(seed=0)._fingerprint, data.rename_column("n", "m")._fingerprint]
        from datasets.packaged_modules.csv.csv import Csv
        builder = Csv(data_files={"train": "rows.csv"}, features=features, names=["n"], cache_dir="cache")
        print(json.dumps([builder.cache_dir, *keys, *map(Hasher.hash, values)]))
    """
    assert project.run(script, "on") == project.run(script, "off")


def test_every_code_case_gives_the_same_verdict_through_a_real_map(project, data):
    """Each variant runs in a fork of one process, since importing datasets takes a second."""
    # A step sees which modules are imported by name, so its key needn't guess.
    apart = {**test_code.EDITS, **test_globals.LIVE}
    # Here the function is never called, and the script has ended before the map.
    apart = {name: text for name, text in apart.items() if "import_module" not in name and "replaces what" not in name}
    alike = {**test_code.NON_EDITS, **test_globals.EXCEPTIONS}
    cases = {**apart, **alike}
    scripts = [
        variants.write(project, text, side, f"case {index}")
        for index, text in enumerate(cases.values())
        for side in (1, 2)
    ]
    runner = """
        import json, os, sys, shims.auto, datasets
        datasets.disable_progress_bar()
        data, keys, scripts = datasets.load_from_disk(os.path.abspath("data")).select([0]), [], sys.argv[1:]
        del sys.argv[1:]
        for script in scripts:
            if not os.fork():
                os.chdir(os.path.dirname(script))
                sys.path.insert(0, os.getcwd())
                sys.modules["__main__"] = type(sys)("__main__")
                exec(compile(open(script).read(), script, "exec"), vars(sys.modules["__main__"]))
                mapped = data.map(lambda row, f: {"n": 0 if row else f(0)}, fn_kwargs={"f": sys.modules["__main__"].f})
                open("key", "w").write(os.path.basename(mapped.cache_files[0]["filename"]))
                os._exit(0)
            assert os.wait()[1] == 0, script
        print(json.dumps([open(os.path.join(os.path.dirname(script), "key")).read() for script in scripts]))
    """
    keys = project.run(runner, *scripts, env={"SHIMS_STRICT": "1"})
    assert [name for name, a, b in zip(cases, keys[::2], keys[1::2]) if (a == b) != (name in alike)] == []


def test_a_file_goes_where_datasets_takes_a_path(project):
    project.write("rows/a.json", '{"n": 1}')
    script = """
        import shims.auto, datasets, json
        file = shims.File("rows/a.json")
        loaded = [datasets.load_dataset("json", data_files=files)["train"] for files in (file, [file], {"train": file})]
        loaded += [datasets.load_dataset("json", data_dir=shims.File("rows"))["train"]]
        loaded += [datasets.Dataset.from_json(file)]
        loaded[0].save_to_disk("saved")
        print(json.dumps([each[0]["n"] for each in (*loaded, datasets.load_from_disk(shims.File("saved")))]))
    """
    assert project.run(script) == [1] * 6


class Tags(frozenset):
    __slots__ = ("language",)


def test_the_order_of_a_set_does_not_count_in_the_hasher(data):
    from datasets.fingerprint import Hasher

    def keys(words):
        english, german = Tags(words), Tags(words)
        english.language, german.language = "en", "de"
        pairs = {frozenset([word, None]) for word in words}
        values = [set(words), frozenset(words), english, german, pairs, {"a": [(frozenset(words), 1)]}]
        return list(map(Hasher.hash, values))

    words = list(map(str, range(300)))
    assert list(frozenset(words)) != list(frozenset(words[::-1]))  # words that collide lie in the order of their coming
    assert keys(words) == keys(words[::-1])
    assert len({*keys(words), *keys(words[1:])}) == 12


LARGE = """
    import json, tracemalloc
    import shims.auto, datasets, numpy, pandas, pyarrow as pa
    from datasets.fingerprint import Hasher
    COUNT = 1_000_000
    zeros = datasets.Dataset(pa.table({"zero": numpy.zeros(COUNT, "int8")}))
    def key(table):
        return datasets.Dataset(table)._fingerprint
    WAYS = {
        "table": lambda values: key(pa.table({"n": values})),
        "chunks": lambda values: key(pa.Table.from_batches(pa.table({"n": values}).to_batches(50_000))),
        "slice": lambda values: key(pa.table({"n": values}).slice(COUNT // 2 - 50, 100)),
        "nested": lambda values: key(pa.table({"n": pa.ListArray.from_arrays([0, 9, COUNT], values)})),
        "frame": lambda values: Hasher.hash(pandas.DataFrame({"n": values}, copy=False)),
        "column": lambda values: zeros.add_column("n", values)._fingerprint,
        "arrow column": lambda values: zeros.add_column("n", pa.array(values))._fingerprint,
        "arguments": lambda values: Hasher.hash({"gen_kwargs": {"values": values}}),
    }
"""


def test_large_data_counts_by_every_value_and_is_not_pickled(project):
    script = """
    values, changed = numpy.arange(COUNT), numpy.arange(COUNT)
    changed[COUNT // 2] = -1
    for name, way in WAYS.items():
        assert way(values) == way(values.copy()) != way(changed), name
        tracemalloc.start()
        way(values)
        assert tracemalloc.get_traced_memory()[1] < values.nbytes / 4, name
        tracemalloc.stop()
    square = values.reshape(1000, 1000)
    assert len({Hasher.hash(each) for each in (square, square.T, square.T.copy(), square.view("float64"))}) == 4
    assert Hasher.hash(numpy.ma.array(values, mask=values > 5)) != Hasher.hash(numpy.ma.array(values, mask=values > 6))
    assert key(pa.table({"n": values})) != key(pa.table({"m": values}))
    print(json.dumps([way(values) for way in WAYS.values()]))
    """
    assert project.run(LARGE + script) == project.run(LARGE + script)


def test_the_middle_of_a_small_table_and_of_a_long_list_counts(project):
    script = """
    words = [[f"{word} {number}" if number == 1000 else "a" for number in range(2000)] for word in ("a", "a", "b")]
    tables = [datasets.Dataset.from_dict({"word": column}) for column in words]
    added = [tables[0].add_column("more", column) for column in words]
    for first, same, other in (tables, added):
        assert first._fingerprint == same._fingerprint != other._fingerprint
    print("ok")
    """
    assert project.run(LARGE + script) == "ok"
