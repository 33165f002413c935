import gc
import os
import pickle
import weakref
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ...inputs.conftest import _served, judge  # noqa: F401
from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("duckdb")
active = activated("duckdb")
STORED = {"memory": ("database(':memory:', script=\"set TimeZone = 'UTC'\")", "rows(x)")}


def database(name="d.duckdb", word="a", script="", **options):
    import duckdb

    connection = duckdb.connect(name, **options)
    connection.sql(f"create or replace table t as select unnest(['{word}', 'z']) as word; {script}")
    return connection


def read_only(word="a", **options):
    import duckdb

    database(word=word).close()
    return duckdb.connect("d.duckdb", read_only=True, **options)


def rows(connection):
    return connection.execute("select word from t order by word").fetchall()


def test_without_shims_a_connection_does_not_pickle(project):
    assert "TypeError" in project.python("-c", "import duckdb, pickle; pickle.dumps(duckdb.connect())", status=1).stderr


def test_a_connection_counts_by_its_content_and_settings_and_travels():
    check(
        lambda: database(":memory:"),
        use=rows,
        different=lambda: database(":memory:", "b", "set default_order = 'desc'; create macro twice(x) as 2 * x"),
    )


def test_a_read_only_file_counts_by_content_and_is_verified(active):
    with read_only(config={"threads": 1}) as first, copied(first) as copy:
        before, data = shims.fingerprint(first), pickle.dumps(first)
        assert rows(copy) == rows(first) and shims.fingerprint(copy) == before
    with read_only("b", config={"threads": 1}) as second:
        assert shims.fingerprint(second) != before
        with pytest.raises(shims.ShimsError, match="changed"):
            pickle.loads(data)
        database("new.duckdb").close()
        os.replace("new.duckdb", "d.duckdb")
        assert_refused(second, "replaced")


def test_attached_databases_functions_and_registered_tables_count_and_travel(active):
    import duckdb
    import pyarrow

    def make(number, end):
        connection = duckdb.connect()
        connection.sql("attach 'd.duckdb' as d (read_only); use d")
        connection.register("numbers", pyarrow.table({"n": [number]}))
        connection.create_function("ended", lambda word: word + end, [connection.type("text")], "text")
        return connection

    database().close()
    assert len({shims.fingerprint(make(*args)) for args in [(1, "x"), (1, "x"), (2, "x"), (1, "y")]}) == 3
    assert copied(make(1, "x")).sql("select ended(min(word)), min(n) from t, numbers").fetchall() == [("ax", 1)]
    assert_refused(make(1, "x").cursor(), "can't be read back")


def test_a_file_that_a_view_reads_counts(active):
    Path("a.csv").write_text("n\n1\n")
    connection = database(":memory:", script="create view v as from '*.csv'")
    before = shims.fingerprint(connection)
    Path("a.csv").write_text("n\n22\n")
    assert shims.fingerprint(connection) != before


@pytest.mark.parametrize(
    "name, statement, reason",
    [
        ("d.duckdb", "insert into t values ('b')", "open for writing"),
        (":memory:", "create temp table u as select 1", "temporary"),
        (":memory:", "set variable v = 1", "variables"),
    ],
)
def test_what_a_copy_would_lack_counts_and_is_not_pickled(active, name, statement, reason):
    with database(name) as connection:
        before = shims.fingerprint(connection)
        connection.sql(statement)
        assert shims.fingerprint(connection) != before
        with pytest.raises(shims.ShimsError, match=reason):
            pickle.dumps(connection)


def test_a_transaction_and_unfetched_rows_are_refused_and_left_as_they_were(active):
    connection = database(":memory:")
    connection.execute("from range(3)").fetchone()
    assert_refused(connection, "can't be queried now")
    assert connection.fetchall() == [(1,), (2,)]
    connection.begin()
    assert_refused(connection, "transaction")
    connection.commit()


def test_a_query_still_finds_the_variables_of_its_caller(active):
    import duckdb
    import pyarrow

    numbers = pyarrow.table({"n": [1]})
    assert len(duckdb.connect().sql("from numbers").fetchall()) == len(numbers)


@pytest.mark.parametrize(
    ("source", "rest"),
    [
        ("'d/a.csv'", "--- d/a.csv\nn\n«1|2»"),
        ("'d/*.csv'", "--- d/a.csv\nn\n«1|2»"),
        ("'d/*.csv'", "--- d/a.csv\nn\n1\n--- «-|d/b.csv»\nn\n2"),
        ("numbers", ""),
    ],
)
def test_a_step_follows_what_its_query_names(judge, source, rest):  # noqa: F811
    step = f"""ds = ds.map(lambda row: {{"x": int(duckdb.sql("select sum(n) from {source}").fetchall()[0][0])}})"""
    table = "numbers = pyarrow.table({'n': [«1|2»]})" * (source == "numbers")
    judge.assert_follows(f"import duckdb, pyarrow\n{table}\n{step}\n{rest}")


def test_what_duckdb_has_let_go_of_is_freed(active):
    import duckdb
    import pyarrow

    def same(number):
        return number

    connection, table = duckdb.connect(), pyarrow.table({"n": [1]})
    connection.register("numbers", table).execute("drop view numbers").fetchall()
    connection.create_function("same", same, ["BIGINT"], "BIGINT").remove_function("same")
    references = weakref.ref(table), weakref.ref(same)
    del table, same
    gc.collect()
    assert [reference() for reference in references] == [None, None]
