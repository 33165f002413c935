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


def plus_one(connection, cursor, statement, parameters, context, many):
    return f"{statement} + 1", parameters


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


def test_the_listeners_of_classes_travel_and_run_once(active):
    import sqlalchemy.orm

    listeners = [
        (sqlalchemy.engine.Engine, "connect", by_case, {}),
        (sqlalchemy.engine.Engine, "before_cursor_execute", plus_one, {"retval": True}),
        (sqlalchemy.orm.Session, "do_orm_execute", limited, {}),
    ]
    held, keys = maker(engine()), []
    with contextlib.ExitStack() as stack:
        for target, event, listener, options in listeners:
            keys.append(shims.fingerprint(held))
            listening(target, event, listener, **options)
            stack.callback(sqlalchemy.event.remove, target, event, listener)
        data = pickle.dumps(held)
        assert ask(pickle.loads(data)) == [(3,)]
        keys.append(shims.fingerprint(held))
    copy = pickle.loads(data)
    assert len(set(keys)) == 4 and shims.fingerprint(copy) == keys[-1] and ask(copy) == [(3,)]
    copy.kw["bind"].dispose()
    assert ask(copy.kw["bind"], "select 'a' like 'A', 1") == [(0, 2)] and ask(engine()) == [("a", 1)]


@pytest.mark.parametrize(
    "change",
    [
        lambda connection: connection.exec_driver_sql("pragma case_sensitive_like = on"),
        lambda connection: connection.exec_driver_sql("create temp table u (a)"),
        lambda connection: connection.exec_driver_sql("attach ':memory:' as other"),
        lambda connection: connection.connection.create_function("size", 1, len),
        lambda connection: listening(connection.engine, "connect", by_case),
    ],
)
def test_what_was_done_to_a_pooled_connection_counts_and_is_not_pickled(active, change):
    shims.install("sqlite3")
    held = engine()
    with held.connect() as connection:
        change(connection)
    altered = shims.fingerprint(held)
    with pytest.raises(shims.ShimsError, match="in its pool"):
        pickle.dumps(held)
    held.dispose()
    assert ask(held) == ask(copied(held)) and shims.fingerprint(held) != altered


def test_sqlites_converters_count_and_travel(active, monkeypatch):
    held = engine(connect_args={"detect_types": sqlite3.PARSE_COLNAMES})
    before = shims.fingerprint(held)
    monkeypatch.setitem(sqlite3.converters, "SIZE", len)
    data = pickle.dumps(held)
    assert shims.fingerprint(held) != before
    del sqlite3.converters["SIZE"]
    assert ask(pickle.loads(data), 'select word as "w [size]" from t') == [(1,)]


def test_a_statement_counts_by_its_values_and_by_which_alias_is_which(active):
    import sqlalchemy as sa

    def statement(least=1, chosen=0):
        table = sa.Table("t", sa.MetaData(), sa.Column("word", sa.String))
        aliases = first, second = table.alias(), table.alias()
        joined = first.outerjoin(second, first.c.word < second.c.word)
        return sa.select(aliases[chosen].c.word).select_from(joined).where(sa.func.length(first.c.word) >= least)

    used = statement()
    with engine().connect() as connection:
        assert connection.execute(used).all() == [("a",)]
    assert shims.fingerprint(used) == shims.fingerprint(statement())
    assert_all_differ(used, statement(least=2), statement(chosen=1))


def test_the_attributes_of_a_type_of_the_users_count(active):
    import sqlalchemy as sa

    class Digest(sa.types.TypeDecorator):
        impl = sa.String

    first, second = Digest(), Digest()
    first._hash, second._hash = "md5", "sha1"
    assert_all_differ(first, second)


def test_mapped_classes_count_as_they_were_declared_whatever_was_queried(active):
    import sqlalchemy as sa
    import sqlalchemy.orm as orm
    from sqlalchemy.ext.associationproxy import association_proxy

    def model(length=5, lazy="select", added=1, on_load=None):
        class Base(orm.DeclarativeBase):
            pass

        class Owner(Base):
            __tablename__ = "owner"
            id = sa.Column(sa.Integer, primary_key=True)
            things = orm.relationship("Thing", back_populates="owner", lazy=lazy)
            names = association_proxy("things", "name")

        class Thing(Base):
            __tablename__ = "thing"
            name = sa.Column(sa.String(length), primary_key=True)
            owner_id = sa.Column(sa.ForeignKey("owner.id"))
            owner = orm.relationship(Owner, back_populates="things")
            following = orm.column_property(owner_id + added)

        if on_load:
            listening(Thing, "load", on_load)
        return Owner, Thing

    # The registry holds its classes weakly, so both of each pair are kept.
    models = [model(), model(), model(6), model(lazy="raise"), model(added=2), model(on_load=print)]
    (Owner, Thing), held = models[0], create("sqlite://")
    before = shims.fingerprint(Owner)
    Owner.metadata.create_all(held)
    with orm.Session(held) as session:
        session.add(Owner(id=1, things=[Thing(name="a")]))
        session.commit()
        assert session.get(Owner, 1).names == ["a"]
    assert shims.fingerprint(Owner) == before == shims.fingerprint(models[1][0])
    assert_all_differ(*(owner for owner, _ in models[1:]))


def test_a_connection_and_a_session_are_refused(active):
    with engine().connect() as connection:
        assert_refused(connection, "live connection")
    assert_refused(maker(engine())(), "transaction")
