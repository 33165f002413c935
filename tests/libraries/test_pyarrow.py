import io
import os
import pickle

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied

pytestmark = needs("pyarrow")
active = activated("pyarrow")
STORED = {
    "in_memory": ("dataset(source=table())", "read(x)"),
    "memory_map": ("mapped(position=2)", "x.read(4)"),
    "parquet_file": ("parquet_file()", "read(x)"),
}


def table(last=3):
    import pyarrow as pa

    return pa.table({"x": [1, 2, last], "s": ["a", "b", "b"]})


def parquet(last=3, name="t.parquet"):
    import pyarrow.parquet as pq

    os.makedirs(os.path.dirname(os.path.abspath(name)), exist_ok=True)
    pq.write_table(table(last), name + ".new", row_group_size=2)
    os.replace(name + ".new", name)
    return os.path.abspath(name)


def arrow(last=3):
    import pyarrow as pa

    with pa.ipc.new_file("t.new", table().schema) as writer:
        writer.write_table(table(last))
    os.replace("t.new", "t.arrow")
    return "t.arrow"


def dataset(last=3, source=None, **options):
    import pyarrow.dataset as ds

    return ds.dataset(parquet(last) if source is None else source, **options)


def partitioned(value):
    parquet(name=f"parts/p={value}/t.parquet")
    return dataset(source=os.path.abspath("parts"), partitioning="hive")


def filtered(made, least=2):
    import pyarrow.dataset as ds

    return made.filter(ds.field("x") >= least)


def csv(**options):
    import pyarrow.csv
    import pyarrow.dataset as ds

    pyarrow.csv.write_csv(table(), "t.csv")
    form = ds.CsvFileFormat(read_options=pyarrow.csv.ReadOptions(**options))
    return dataset(source=os.path.abspath("t.csv"), format=form)


def fragment(last=3):
    return next(dataset(last).get_fragments())


def parquet_file(last=3, opener=os.path.relpath, **options):
    import pyarrow.parquet as pq

    return pq.ParquetFile(opener(parquet(last)), **options)


def mapped(last=3, position=0):
    import pyarrow as pa

    handle = pa.memory_map(arrow(last))
    handle.seek(position)
    return handle


def ipc(source, **options):
    import pyarrow as pa

    return pa.ipc.open_file(source, options=pa.ipc.IpcReadOptions(**options))


def read(reader):
    if hasattr(reader, "read_at"):
        return reader.tell(), reader.read_at(reader.size(), 0)
    method = next(name for name in ("to_table", "read_all", "read") if hasattr(reader, name))
    return getattr(reader, method)().to_pydict()


def test_without_shims_a_dataset_pickles_as_its_paths_and_a_reader_not_at_all(project):
    script = """
        import json, pickle, pyarrow as pa, pyarrow.dataset as ds, pyarrow.parquet as pq

        def pickled(value):
            pq.write_table(pa.table({"x": [value]}), "t.parquet")
            return pickle.dumps(ds.dataset("t.parquet"))

        assert pickled(1) == pickled(2)
        pickle.dumps(pq.ParquetFile("t.parquet"))
    """
    assert "TypeError" in project.python(project.write("main.py", script), status=1).stderr


def test_datasets_and_open_files_count_by_their_content_and_travel():
    def buffer(path):
        import pyarrow as pa

        with open(path, "rb") as file:
            return pa.BufferReader(file.read())

    def of_parquet():
        import pyarrow.parquet as pq

        return pq.ParquetDataset(parquet())

    different = [
        lambda: dataset(4),
        lambda: filtered(dataset()),
        lambda: filtered(dataset(), 3),
        lambda: partitioned(1),
        lambda: partitioned(2),
        lambda: dataset(source=[dataset(), csv()]),
        lambda: filtered(dataset(source=[dataset(), csv()])),
        lambda: dataset(source=table()),
        lambda: filtered(dataset(source=table())),
        csv,
        lambda: csv(skip_rows_after_names=1),
        fragment,
        lambda: fragment().subset(row_group_ids=[1]),
        of_parquet,
        parquet_file,
        lambda: parquet_file(4),
        lambda: parquet_file(5, opener=io.FileIO),
        lambda: parquet_file(opener=buffer),
        lambda: parquet_file(read_dictionary=["s"]),
        mapped,
        lambda: mapped(4),
        lambda: mapped(position=2),
        lambda: buffer(arrow()),
        lambda: ipc(mapped()),
        lambda: ipc(arrow()),
        lambda: ipc(arrow(4)),
        lambda: ipc(arrow(), included_fields=[1]),
    ]
    check(dataset, use=read, different=different)


def test_a_dataset_follows_its_files_wherever_its_file_system_finds_them(active):
    from pyarrow import fs

    parquet()
    below = fs.SubTreeFileSystem(os.getcwd(), fs.LocalFileSystem())
    made = [dataset(source="t.parquet"), dataset(source="t.parquet", filesystem=below)]
    before = {*map(shims.fingerprint, made)}
    parquet(4)
    after = {*map(shims.fingerprint, made)}
    assert len(before) == len(after) == 1
    assert before != after


def test_a_file_of_another_file_system_counts_by_its_size_and_time(active):
    import datetime

    import pyarrow.parquet as pq
    from pyarrow import fs

    def written(day):
        remote = fs._MockFileSystem(datetime.datetime(2020, 1, day))
        pq.write_table(table(), "t.parquet", filesystem=remote)
        return remote

    keys = [shims.fingerprint(dataset(source="t.parquet", filesystem=written(day))) for day in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]
    assert_refused(pq.ParquetFile("t.parquet", filesystem=written(1)), "wasn't opened by a local path")


def test_a_dataset_that_keeps_the_footer_of_an_older_file_is_not_taken_for_a_new_one(active):
    used = dataset()
    read(used)
    assert shims.fingerprint(used) == shims.fingerprint(dataset())
    assert shims.fingerprint(dataset(400)) != shims.fingerprint(used)


def test_paths_count_for_code_that_reads_them(active):
    first, second = (dataset(source=parquet(name=name)) for name in "ab")

    def keys(function):
        return len({shims.fingerprint(function(each)) for each in (first, second)})

    assert keys(lambda made: lambda: made.to_table()) == 1
    assert keys(lambda made: lambda: made.files) == 2
    assert keys(lambda made: lambda: made.to_table(columns=["__filename"])) == 2


def test_a_reader_is_refused_once_its_file_is_another(active):
    readers = [parquet_file(), mapped()]
    readers += [ipc("t.arrow"), ipc(readers[1])]
    pickles = list(map(pickle.dumps, readers))
    parquet(4), arrow(4)
    for reader, data in zip(readers, pickles):
        assert_refused(reader, "changed or was removed since it was opened")
        with pytest.raises(shims.ShimsError, match="changed"):
            pickle.loads(data)


def test_a_reader_is_found_from_another_folder(active, monkeypatch):
    reader = parquet_file()
    monkeypatch.chdir("..")
    assert read(copied(reader)) == read(reader)


def test_what_a_copy_could_not_follow_is_refused(active):
    import pyarrow as pa

    with parquet_file() as closed:
        pass
    assert_refused(closed, "it is closed")
    assert_refused(pa.memory_map(arrow(), "r+"), "open for writing")
    assert_refused(pa.OSFile("out", "w"), "open for writing")
    assert_refused(dataset().scanner(), "Keep the dataset")
    assert_refused(table().to_reader(), "using them up")
    with open(parquet(), "rb") as file, pytest.raises(shims.ShimsError, match="an open file"):
        shims.fingerprint(dataset().format.make_fragment(io.BytesIO(file.read())))


def test_a_subclass_of_a_parquet_file_travels(active):
    import pyarrow.parquet as pq

    class Tagged(pq.ParquetFile):
        def __init__(self, tag):
            super().__init__(parquet())
            self.tag = tag

    assert_subclass_travels(Tagged, read)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "shift_jis"])
def test_a_csv_datasets_encoding_counts_and_travels(active, encoding):
    import pyarrow as pa
    import pyarrow.csv as csv
    import pyarrow.dataset as ds

    def make(encoding):
        options = csv.ReadOptions(encoding=encoding, column_names=["a", "b"])
        types = pa.schema({"a": pa.string(), "b": pa.string()})
        return ds.dataset("a.csv", schema=types, format=ds.CsvFileFormat(read_options=options))

    with open("a.csv", "w", encoding=encoding) as file:
        file.write("§,b\n")
    held = make(encoding)
    assert held.format.default_fragment_scan_options.read_options.encoding == "utf8"  # what Arrow says
    for each in (held, next(held.get_fragments())):
        assert copied(each).to_table().to_pydict() == each.to_table().to_pydict() == {"a": ["§"], "b": ["b"]}
    assert shims.fingerprint(copied(held)) == shims.fingerprint(held)
    assert len({shims.fingerprint(each) for each in (held, make("utf8"), make("cp437"))}) == 3


def test_what_the_pickles_of_types_drop_counts_and_travels(active):
    import pyarrow as pa

    types = [pa.list_(pa.field("item", pa.int8(), nullable=flag), 2) for flag in (True, False)]
    types += [pa.map_(pa.string(), pa.int8(), keys_sorted=flag) for flag in (True, False)]
    assert copied(types) == types and len(set(map(shims.fingerprint, types))) == 4


@pytest.mark.parametrize("kind", ["bytes", "struct", "list", "fixed list", "map", "dictionary"])
def test_a_large_column_counts_by_its_values_however_it_is_cut(active, kind):
    import pyarrow as pa

    def column(middle):
        texts = [b"a" * 300_000] * 20 + [middle] + [b"b" * 200_000] * 20
        if kind == "dictionary":
            return pa.array([b"a"] * 10_000 + [middle] + [b"b"] * 10_000).dictionary_encode()
        values, data_type = {
            "bytes": (texts, pa.large_binary()),
            "struct": ([{"a": text} for text in texts], None),
            "list": ([[text, b""] for text in texts], None),
            "fixed list": ([[text] for text in texts], pa.list_(pa.binary(), 1)),
            "map": ([[(1, text)] for text in texts], pa.map_(pa.int8(), pa.binary())),
        }[kind]
        return pa.array(values, data_type)

    whole = column(b"x")
    cuts = [whole], [whole[:7], whole[7:7], whole[7:30], whole[30:]], [column(b"y")], [column(None)]
    first, same, *others = (shims.fingerprint(pa.chunked_array(chunks)) for chunks in cuts)
    assert first == same and len({first, *others}) == 3
