import io
import os
import pickle

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, assert_subclass_travels
from . import needs

pytestmark = needs("polars")
active = activated("polars")
STORED = {"attributes": ("labelled()", "(x.label, x.rows())")}

LONG = "too long to be kept within a view"


def frame(last=3):
    import polars as pl

    return pl.DataFrame({"x": [1, None, last], "s": [LONG, "b", None], "flag": [True, None, False]})


def labelled():
    made = frame()
    made.label = "train"
    return made


def write(name="t.parquet", last=3):
    os.makedirs(os.path.dirname(os.path.abspath(name)), exist_ok=True)
    getattr(frame(last), f"write_{name.rpartition('.')[2]}")(name)
    return os.path.abspath(name)


def scan(name="t.parquet", last=3, pattern=None, **options):
    import polars as pl

    path = write(name, last)
    return getattr(pl, f"scan_{name.rpartition('.')[2]}")(os.path.abspath(pattern or path), **options)


def rows(obj):
    import polars as pl

    if isinstance(obj, pl.Expr):
        obj = frame().select(obj)
    return repr((obj.to_frame() if isinstance(obj, pl.Series) else obj).lazy().collect().to_dict(as_series=False))


def test_without_shims_a_scan_pickles_as_its_path_and_a_frame_by_its_chunks():
    import polars as pl

    assert b"t.parquet" in pl.scan_parquet("t.parquet").__getstate__()
    assert pl.concat([frame()[:1], frame()[1:]], rechunk=False).__getstate__() != frame().__getstate__()
    assert frame().lazy().cache().__getstate__() != frame().lazy().cache().__getstate__()


def test_scans_count_by_their_files_and_data_by_its_values():
    def col():
        import polars as pl

        return pl.col("x")

    def series(*values, dtype=None):
        import polars as pl

        return pl.Series("a", values, dtype=dtype and getattr(pl, dtype))

    def chosen(value):
        import polars as pl

        return pl.when(col() > 1).then(value).otherwise(0)

    different = [
        lambda: scan(last=4),
        lambda: scan(n_rows=1),
        lambda: scan().filter(col() > 1).cache(),
        lambda: scan().join(scan("u.csv").cache(), on="x", maintain_order="left"),
        lambda: scan().join(scan("u.csv", 4).cache(), on="x", maintain_order="left"),
        lambda: scan("t.ipc"),
        lambda: scan("t.ndjson"),
        lambda: scan("t.csv", pattern="*.csv"),
        lambda: scan("t.csv", 4, pattern="*.csv"),
        lambda: scan("d/p=1/t.parquet", pattern="d"),
        lambda: scan("d/p=2/t.parquet", pattern="d"),
        lambda: scan("p=1/t.parquet", hive_partitioning=True),
        lambda: scan("p=2/t.parquet", hive_partitioning=True),
        lambda: frame().lazy(),
        lambda: frame(4).lazy(),
        frame,
        labelled,
        lambda: frame(4),
        lambda: frame().rename({"x": "y"}),
        lambda: series(1, None),
        lambda: series(None, 1),
        lambda: series("a", "b"),
        lambda: series("a", "b", dtype="Categorical"),
        lambda: series([1], []),
        lambda: col() + float("inf"),
        lambda: col() + float("nan"),
        lambda: col().map_batches(lambda values: values + 1, int),
        lambda: col().map_batches(lambda values: values + 2, int),
        lambda: chosen(1),
        lambda: chosen(2),
    ]
    check(scan, use=rows, different=different)


def test_chunks_do_not_count(active):
    import polars as pl

    pieces = pl.concat([frame()[:1], frame()[1:]], rechunk=False)
    cut = pl.concat([frame(4), frame(), frame(5)], rechunk=True)[3:6]
    assert shims.fingerprint(pieces) == shims.fingerprint(cut) == shims.fingerprint(frame())


def test_each_byte_of_a_large_frame_in_a_plan_is_read_back():
    from shims.libraries.polars import msgpack

    data = bytes([*range(256), 0xCC, 0xCC, 0xCD, 0xCC] * 40)
    packed = b"".join(bytes([0xCC] * (byte > 127) + [byte]) for byte in data)
    assert msgpack.loads(b"\xdc" + len(data).to_bytes(2, "big") + packed) == data
    assert msgpack.loads(b"\xdc" + (len(data) + 1).to_bytes(2, "big") + packed + b"\xff") == [*data, -1]


def test_a_pattern_follows_the_files_that_come_and_a_used_scan_keeps_its_own(active):
    used, unused = (scan("d/a/t.csv", pattern="d/**/*.csv") for _ in range(2))
    before = shims.fingerprint(used)
    write("d/other.txt.ipc")
    assert shims.fingerprint(used) == before
    write("d/b/.hidden.csv")
    assert rows(used) != rows(unused)
    assert len({before, shims.fingerprint(used), shims.fingerprint(unused)}) == 3


def test_a_scan_of_a_file_that_is_yet_to_be_written_has_a_key(active):
    import polars as pl

    waiting = pl.scan_parquet("t.parquet")
    before = shims.fingerprint(waiting)
    write()
    assert before != shims.fingerprint(waiting) == shims.fingerprint(scan())


def test_paths_count_where_they_become_a_column(active):
    for options, count in ({}, 1), ({"include_file_paths": "path"}, 2):
        assert len({shims.fingerprint(scan(name, **options)) for name in ("a.csv", "b.csv")}) == count


def offset(values):
    return values + OFFSET


OFFSET = 1


def test_a_function_that_is_pickled_by_name_counts_by_what_it_does(active, monkeypatch):
    import polars as pl

    x = pl.col("x")
    made = [x.map_batches(offset), x.rolling_map(offset, 2), x.name.map(offset), pl.fold(0, offset, x)]
    made += [frame().lazy().map_batches(offset), frame().lazy().group_by("x").map_groups(offset, None)]
    before = list(map(shims.fingerprint, made))
    monkeypatch.setitem(globals(), "OFFSET", 2)
    assert set(before).isdisjoint(map(shims.fingerprint, made))


def test_data_that_looks_like_a_function_is_not_unpickled(active):
    import sys

    import polars as pl

    broken = bytes([0, *sys.version_info[1:3]]) + pickle.dumps(offset)[:-5]
    assert shims.fingerprint([pl.lit(broken), pl.scan_csv(broken), pl.LazyFrame({"function": [broken]})])


def test_credentials_do_not_count(active):
    import polars as pl

    def key(**options):
        return shims.fingerprint(pl.scan_csv("s3://bucket/t.csv", storage_options=options, credential_provider=None))

    assert key(aws_secret_access_key="a") == key(aws_secret_access_key="b") != key(aws_region="b")


def test_what_polars_does_not_show_is_refused(active):
    import polars as pl

    assert_refused(scan().group_by("x"), "Keep the LazyFrame")
    assert_refused(pl.SQLContext(rows=frame()), "Keep the frames")
    with open(write("t.csv"), "rb") as file, pytest.raises(shims.ShimsError, match="Scan a path"):
        shims.fingerprint(pl.scan_csv(file))
    assert shims.fingerprint(pl.scan_csv(io.BytesIO(b"a\n1"))) != shims.fingerprint(pl.scan_csv(io.BytesIO(b"a\n2")))


def test_a_subclass_travels(active):
    import polars as pl

    class Tagged(pl.DataFrame):
        def __init__(self, tag):
            super().__init__({"x": [1]})
            self.tag = tag

    assert_subclass_travels(Tagged, rows)


def test_changed_options_are_among_a_steps_settings(active):
    import polars as pl

    from shims.libraries.polars.frames import _options

    assert _options() == {}
    with pl.Config(tbl_rows=2, float_precision=1, verbose=True):
        assert _options() == {"polars.POLARS_FMT_MAX_ROWS": "2", "polars.set_float_precision": 1}
