import concurrent.futures
import contextlib
import fractions
import gc
import os
import pickle
import shutil
import sqlite3
import tracemalloc
import weakref

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")
active = activated("sqlite3")
STORED = {"file": ("read_only()", "rows(x)"), "memory": ("database(':memory:')", "rows(x)")}
STORED["lambda"] = (
    "with_function((lambda end: lambda word: os.fspath(word).upper() + end)('!'))",  # a closure and a global
    "x.execute('select shout(word) from t').fetchall()",
)
MANY_COLUMNS = ", ".join(f"0 as c{number}" for number in range(1999))


def database(name="d.db", word="a", script="", **options):
    connection = sqlite3.connect(name, **options)
    connection.executescript(f"{script}; drop table if exists t; create table t as select '{word}' as word")
    return connection


def read_only(word="a", script=""):
    database(word=word, script=script).close()
    return sqlite3.connect("file:d.db?mode=ro", uri=True)


def rows(connection):
    return [tuple(row) for row in connection.execute("select upper(word), word like 'A' from t")]


def with_function(function):
    connection = database(":memory:")
    connection.create_function("shout", 1, function)
    return connection


def then(connection, change):
    change(connection)
    return connection


def test_without_shims_a_connection_does_not_pickle(project):
    script = "import sqlite3, pickle; pickle.dumps(sqlite3.connect(':memory:'))"
    assert "TypeError" in project.python("-c", script, status=1).stderr


@needs("dill", "cloudpickle")
def test_a_connection_counts_by_its_content_and_set_up_and_travels():
    check(
        read_only,
        use=rows,
        different=[
            lambda: read_only("b"),
            lambda: database(word="c"),
            lambda: database(word="d", script="pragma journal_mode = wal"),
            lambda: read_only("e", script="pragma journal_mode = wal"),
            lambda: database(":memory:", "f"),
            lambda: database(script="pragma case_sensitive_like = on"),
            lambda: database(script="pragma foreign_keys = on"),
            lambda: database(isolation_level=None),
            lambda: database(detect_types=sqlite3.PARSE_COLNAMES),
            lambda: then(read_only(), lambda c: setattr(c, "row_factory", sqlite3.Row)),
            lambda: then(read_only(), lambda c: setattr(c, "text_factory", bytes)),
            lambda: then(read_only(), lambda c: c.create_function("upper", 1, lambda word: 1)),
            lambda: then(read_only(), lambda c: c.create_function("upper", 1, lambda word: 2)),
        ],
    )


def test_a_read_only_file_is_verified_and_may_move(active, monkeypatch):
    data = pickle.dumps(read_only())
    os.mkdir("elsewhere")
    shutil.copy("d.db", "elsewhere")
    database(word="b").close()
    with pytest.raises(shims.ShimsError, match=r"d\.db changed"):
        pickle.loads(data)
    monkeypatch.setenv("SHIMS_PATH", os.path.abspath("elsewhere"))
    assert rows(pickle.loads(data)) == [("A", 1)]
    with pytest.raises(sqlite3.OperationalError, match="readonly"):
        pickle.loads(data).execute("drop table t")


def test_copies_of_a_writer_write_into_its_file_and_no_other(active):
    writer = database(isolation_level=None)
    data = pickle.dumps(writer)
    for _ in range(2):
        pickle.loads(data).execute("insert into t values ('b')")
    assert len(rows(writer)) == 3
    database("new.db").close()
    os.replace("new.db", "d.db")
    assert_refused(writer, "replaced")
    with pytest.raises(shims.ShimsError, match="not the file that it had open"):
        pickle.loads(data)


@pytest.mark.parametrize(
    "statement, reason",
    [
        ("insert into t values ('b')", "transaction"),
        ("create temp table u (a)", "temporary"),
        ("attach ':memory:' as other", "attached"),
    ],
)
def test_what_a_copy_would_lack_counts_and_is_not_pickled(active, statement, reason):
    connection = database()
    before = shims.fingerprint(connection)
    connection.execute(statement)
    assert shims.fingerprint(connection) != before
    with pytest.raises(shims.ShimsError, match=reason):
        pickle.dumps(connection)


def test_pickling_leaves_the_key_alone(active):
    connection = database(":memory:")
    assert shims.fingerprint(connection) == shims.fingerprint(copied(connection)) == shims.fingerprint(connection)


def test_a_pools_thread_can_pickle_it_and_still_not_use_it(active):
    connection = read_only()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert rows(pool.submit(copied, connection).result()) == [("A", 1)]
        with pytest.raises(sqlite3.ProgrammingError, match="thread"):
            pool.submit(rows, connection).result()


def test_converters_count_and_travel(active, monkeypatch):
    connection = database(detect_types=sqlite3.PARSE_COLNAMES)
    before = shims.fingerprint(connection)
    monkeypatch.setitem(sqlite3.converters, "SIZE", len)
    data = pickle.dumps(connection)
    assert shims.fingerprint(connection) != before
    del sqlite3.converters["SIZE"]
    assert pickle.loads(data).execute('select word as "w [size]" from t').fetchall() == [(1,)]


def test_adapters_count_and_travel(active):
    def connect():
        return sqlite3.connect(":memory:")

    connection, slot = connect(), (fractions.Fraction, sqlite3.PrepareProtocol)
    keys = []
    try:
        for adapter in (None, float, str):
            if adapter:
                sqlite3.register_adapter(fractions.Fraction, adapter)
            keys += [shims.fingerprint(connection), shims.fingerprint(connect)]
        data = pickle.dumps(connection)
        del sqlite3.adapters[slot]
        assert pickle.loads(data).execute("select ?", [fractions.Fraction(1, 3)]).fetchall() == [("1/3",)]
    finally:
        sqlite3.adapters.pop(slot, None)
    assert len(set(keys)) == 6


@pytest.mark.parametrize(
    "script",
    [
        "create table u (a); insert into u (rowid, a) values ({}, 'a')",
        "create table u (RowId); insert into u (oid, rowid) values ({}, 'a')",
        "create table u (a primary key) without rowid; insert into u values ({})",
        "create virtual table u using fts4(a, content=''); insert into u (docid, a) values ({}, 'a')",
        "create table u (a timestamp, 'b [timestamp]'); insert into u values ('no time {0}', 'nor {0}')",
        "create table u as select case {} when 1 then 'a' else x'61' end",
        "create table u (a, b); insert into u values (x'61', 'a'), (case {} when 1 then 'a' else x'61' end, 'a')",
        "create table u as select case {} when 1 then 1 else 1.0 end",
        pytest.param(f"create table u as select {MANY_COLUMNS}, {{}}", id="the last of 2000 columns"),
        "create table u as select cast(x'ff0{}' as text)",
        "pragma encoding = 'utf-16be'; create table u as select 'é{}'",
        "pragma application_id = {}",
        "pragma ignore_check_constraints = {}",
    ],
)
def test_data_counts_as_it_is_stored_whatever_python_makes_of_it(active, script):
    def make(number):
        connection = database(":memory:", script=script.format(number), detect_types=3)
        connection.text_factory = len
        return connection

    assert shims.fingerprint(make(0)) != shims.fingerprint(make(1)) == shims.fingerprint(copied(make(1)))


def test_a_key_does_not_hold_all_the_rows_at_once(active):
    connection = database(":memory:")
    shims.fingerprint(connection)
    connection.executemany("insert into t values (?)", ((f"{number:1000}",) for number in range(5000)))
    tracemalloc.start()
    try:
        shims.fingerprint(connection)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_a_copy_of_a_writer_has_its_journal_mode(active):
    writer = database(script="pragma encoding = 'utf-16be'; pragma journal_mode = truncate")
    assert copied(writer).execute("pragma journal_mode").fetchall() == [("truncate",)]
    with contextlib.closing(sqlite3.connect("d.db")) as new:
        assert shims.fingerprint(new) == shims.fingerprint(writer)


def test_a_refusal_is_what_pickle_raises_without_shims(active):
    connection = database()
    connection.close()
    with pytest.raises(shims.ShimsError, match="closed") as refusal:
        pickle.dumps(connection)
    assert isinstance(refusal.value, TypeError) and isinstance(refusal.value, pickle.PicklingError)


def test_a_connection_is_still_the_librarys_and_closes_when_dropped(active):
    connection = database()
    assert isinstance(connection, sqlite3.Connection) and copied(sqlite3.connect) is sqlite3.connect
    connection.execute("insert into t values ('b')")
    reference = weakref.ref(connection)
    del connection
    gc.collect()
    assert reference() is None and rows(database(timeout=0))


def test_a_factory_of_the_users_is_kept_and_its_functions_cost_the_key(active):
    class Own(sqlite3.Connection):
        pass

    with contextlib.closing(database(factory=Own)) as connection:
        assert type(connection) is Own and shims.fingerprint(connection)
        connection.create_function("size", 1, len)
        with pytest.raises(shims.ShimsError, match="size can't be read"):
            shims.fingerprint(connection)


def test_a_trace_sees_only_the_programs_statements_and_the_class_names_its_driver(active):
    connection, seen = database(":memory:"), []
    connection.set_trace_callback(seen.append)
    shims.fingerprint(connection), pickle.dumps(connection), connection.execute("select 1")
    assert seen == ["select 1"] and type(connection).__module__ == "sqlite3"
