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


def test_definitions_count_in_full(active):
    from shims.libraries.duckdb import catalog

    script = """
        create macro f(x, y := {0}) as x * y; create type p as struct(a decimal(5, {0})); create schema s{0};
        comment on column t.word is '{0}'
    """
    first, second = (set(catalog.definitions(database(":memory:", script=script.format(n)))) for n in (1, 2))
    assert sorted(definition.kind for definition in first - second) == ["column", "macro", "schema", "type"]


def test_a_prepared_statement_counts_and_travels_and_a_trigger_is_refused(active):
    connection = database(":memory:")
    before = shims.fingerprint(connection)
    connection.sql("prepare p as select $1 + 1")
    assert shims.fingerprint(connection) != before
    assert copied(connection).execute("execute p(2)").fetchall() == [(3,)]
    connection.sql("create table log (a int)")
    connection.sql("create trigger g after insert on t for each statement insert into log values (1)")
    with pytest.raises(shims.ShimsError, match="can't copy its trigger g"):
        pickle.dumps(connection)


def test_rowids_and_the_tags_of_unions_count(active):
    from shims.libraries.duckdb import catalog

    digests = set()
    for values in ["(1)", "('1')", "(0), (1)"]:
        script = f"create table u (a union(n int, s text)); insert into u values {values}; delete from u where a.n = 0"
        digests.add(repr(catalog.rows(database(":memory:", script=script), "memory")))
    assert len(digests) == 3


def test_the_files_that_views_and_macros_read_are_found(active):
    from shims.libraries.duckdb import catalog, sources

    read = ["a.csv", "bare", "deep/k=1/a.csv", "default.csv", "flat/a.csv", "given.csv", "it's.csv", "searched"]
    for path in [*read[:-1], "searched/a.csv", "train/a.csv"]:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text("n\n1\n")
    script = """
        create macro m(path := 'default.csv') as table from read_csv(path);
        create view "a AS b" as from a.csv, 'it''s.csv', m(path := 'given.csv'), read_csv(['bare', 'flat/*']);
        create view v as from read_csv('deep' || '/**'), unnest(['train', '/']) where 'train' != '*'
    """
    connection = database(":memory:", script=script)
    assert list(sources.files(connection, catalog.definitions(connection), [])) == read[:-1]
    connection.sql("set file_search_path = 'searched'")
    assert list(sources.files(connection, [], [])) == read[-1:]
    connection.sql("create macro built(name) as table from read_csv(name || '.csv')")
    with pytest.raises(shims.ShimsError, match="works out the path"):
        shims.fingerprint(connection)


def test_a_file_that_a_view_reads_counts_and_a_copy_must_find_it(active, monkeypatch):
    Path("a.csv").write_text("n\n1\n")
    connection = database(":memory:", script="create view v as from '*.csv'")
    before = shims.fingerprint(connection)
    Path("a.csv").write_text("n\n22\n")
    assert shims.fingerprint(connection) != before
    data = pickle.dumps(connection)
    os.mkdir("other")
    monkeypatch.chdir("other")
    Path("a.csv").write_text("n\n3\n")
    with pytest.raises(shims.ShimsError, match="would find other files"):
        pickle.loads(data)
    Path("a.csv").write_text("n\n22\n")
    assert pickle.loads(data).sql("from v").fetchall() == [(22,)]


def test_the_default_connection_counts_for_code_that_queries_it(active):
    import duckdb
    import pyarrow

    keys = []
    for number in (1, 2):
        duckdb.register("numbers", pyarrow.table({"n": [number]}))
        keys += [shims.fingerprint(lambda: duckdb.sql("from numbers")), shims.fingerprint(lambda: duckdb.connect())]
    duckdb.unregister("numbers")
    assert keys[0] != keys[2] and keys[1] == keys[3]


def test_a_connection_that_may_not_use_the_disk_is_no_refusal(active):
    with read_only(config={"enable_external_access": False}) as first, copied(first) as copy:
        assert rows(copy) == [("a",), ("z",)]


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

    numbers, connection = pyarrow.table({"n": [1]}), duckdb.connect()
    for run in (connection.sql, connection.execute, duckdb.sql, duckdb.execute):
        assert len(run("from numbers").fetchall()) == len(numbers)


def test_a_query_keeps_no_variable_of_its_caller_alive(active):
    import duckdb

    held = {1}
    reference = weakref.ref(held)
    duckdb.connect().execute("select 1")
    del held
    assert reference() is None


@pytest.mark.parametrize(
    "seeding",
    [
        "owner.execute('select setseed(0.5)')",
        "owner.sql(query='SELECT SetSeed (0.5)').fetchall()",
        "owner.execute(owner.extract_statements('select setseed(0.5)')[0])",
    ],
)
def test_a_seeded_connection_is_refused_and_the_seed_of_a_cursor_is_its_own(project, seeding):
    script = f"""
        import shims.auto, duckdb, json, pickle, shims

        def is_refused(function, obj):
            try:
                function(obj)
            except shims.ShimsError as error:
                return "it was given a seed" in str(error)
            return False

        connection, default = duckdb.connect(), duckdb.default_connection()
        report = []
        for owner, held in [(connection.cursor(), connection), (connection, connection), (duckdb, default)]:
            {seeding}
            report.append([is_refused(shims.fingerprint, held), is_refused(pickle.dumps, held)])
        print(json.dumps(report))
    """
    assert project.run(script) == [[False, False], [True, True], [True, True]]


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
