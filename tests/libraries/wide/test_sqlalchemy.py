import contextlib
import os
import pickle
import sqlite3

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs
from .servers import assert_all_differ, assert_credential_stays_out

pytestmark = needs("sqlalchemy")
active = activated("sqlalchemy")
STORED = {"scoped": ("scoped(create('sqlite://').execution_options(a=1))", "ask(x, 'select 7')")}


def create(url, **options):
    import sqlalchemy

    return sqlalchemy.create_engine(url, **options)


def write(word, name="d.db"):
    with contextlib.closing(sqlite3.connect(name)) as connection:
        connection.executescript(f"drop table if exists t; create table t as select '{word}' as word")


def engine(word="a", url="sqlite:///d.db", **options):
    write(word)
    return create(url, **options)


def maker(engine, **options):
    import sqlalchemy.orm

    return sqlalchemy.orm.sessionmaker(engine, **options)


def scoped(engine):
    import sqlalchemy.orm

    return sqlalchemy.orm.scoped_session(maker(engine))


def ask(held, query="select word, word like 'A' from t"):
    import sqlalchemy

    with getattr(held, "connect", held)() as connection:
        return [tuple(row) for row in connection.execute(sqlalchemy.text(query))]


def by_case(connection, record):
    connection.execute("pragma case_sensitive_like = on")


def other_query(connection, cursor, statement, parameters, context, many):
    return "select 1", parameters


def limited(state):
    return state.session.connection().exec_driver_sql("select 2")


def listening(target, event, listener, **options):
    import sqlalchemy

    sqlalchemy.event.listen(target, event, listener, **options)
    return target


def test_without_shims_an_engine_does_not_pickle(project):
    script = "import sqlalchemy, pickle; pickle.dumps(sqlalchemy.create_engine('sqlite://'))"
    assert "pickle" in project.python("-c", script, status=1).stderr.splitlines()[-1]


def test_an_engine_counts_by_its_database_and_options_and_travels():
    check(
        engine,
        use=ask,
        different=[
            lambda: engine("b"),
            lambda: engine(url="sqlite:///file:d.db?mode=ro&uri=true"),
            lambda: engine(connect_args={"timeout": 1}, execution_options={"isolation_level": "AUTOCOMMIT"}),
            lambda: engine().execution_options(isolation_level="AUTOCOMMIT"),
            lambda: listening(engine(), "connect", by_case),
            lambda: listening(engine(), "before_cursor_execute", other_query, retval=True),
            lambda: maker(engine()),
            lambda: maker(engine(), autoflush=False),
            lambda: listening(maker(engine()), "do_orm_execute", limited),
            lambda: scoped(engine()),
        ],
    )


def test_a_credential_stays_out(active, monkeypatch):
    def server(user="me", key="x", database="a"):
        return create(f"mysql+pymysql://{user}:{key}@127.0.0.1:9/{database}", module=None, **unloaded)

    import sqlalchemy.dialects.mysql.pymysql as driver

    unloaded = {"paramstyle": "format"}
    monkeypatch.setattr(driver.dialect, "import_dbapi", classmethod(lambda cls: None))  # nothing connects
    assert_credential_stays_out(lambda key: server(key=key), lambda engine: engine.url.password, monkeypatch)
    assert_all_differ(server(), server("other"), server(database="b"))


def test_a_write_counts_and_a_replaced_file_is_refused(active):
    shims.install("sqlite3")
    held = engine()
    before, data = shims.fingerprint(held), pickle.dumps(held)
    ask(held)
    held.dispose()
    assert ask(held) and shims.fingerprint(held) == before
    write("b")
    assert shims.fingerprint(held) != before
    write("c", "new.db")
    os.replace("new.db", "d.db")
    assert_refused(held, "replaced")
    with pytest.raises(shims.ShimsError, match="not the file"):
        pickle.loads(data)


def test_a_database_in_memory_counts_and_is_not_pickled(active):
    shims.install("sqlite3")
    held = create("sqlite://")
    before = shims.fingerprint(held)
    assert ask(held, "select 1") == ask(copied(held), "select 1") and shims.fingerprint(held) == before
    with held.begin() as connection:
        connection.exec_driver_sql("create table t (a)")
    assert shims.fingerprint(held) != before
    with pytest.raises(shims.ShimsError, match="memory"):
        pickle.dumps(held)


def test_a_connection_and_a_session_are_refused(active):
    with engine().connect() as connection:
        assert_refused(connection, "live connection")
    assert_refused(maker(engine())(), "transaction")
