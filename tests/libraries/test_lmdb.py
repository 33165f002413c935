import multiprocessing
import os
import pickle
import shutil

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied

pytestmark = needs("lmdb")
active = activated("lmdb")
STORED = {
    "environment": ("reader(write())", "read(x)"),
}

METHODS = [method for method in ("fork", "spawn") if method in multiprocessing.get_all_start_methods()]


def write(value=b"1", path="db", **options):
    import lmdb

    with lmdb.open(path, max_dbs=1, **options) as env:
        named = env.open_db(b"named")
        with env.begin(write=True) as txn:
            txn.put(b"key", value)
            txn.put(b"key", value * 2, db=named)
    return path


def reader(path, **options):
    import lmdb

    return lmdb.open(path, readonly=True, **{"max_dbs": 1, **options})


def read(env):
    named = env.open_db(b"named")
    with env.begin() as txn:
        return txn.get(b"key"), txn.get(b"key", db=named)


def test_without_shims_an_environment_does_not_pickle(project):
    done = project.python("-c", "import lmdb, pickle; pickle.dumps(lmdb.open('db'))", status=1)
    assert "cannot pickle 'Environment'" in done.stderr


def test_an_environment_counts_by_content_and_travels():
    different = [lambda: reader(write(b"2")), lambda: reader(write(b"3", subdir=False), subdir=False)]
    check(lambda: reader(write()), use=read, different=different)


def test_a_copy_in_the_same_process_is_the_open_one_or_else_a_new_one(active, monkeypatch):
    env = reader(write(), lock=False, max_readers=7)
    monkeypatch.chdir("db")
    data, flags = pickle.dumps(env), env.flags()
    assert pickle.loads(data) is env
    env.close()
    copy = pickle.loads(data)
    assert (read(copy), copy.flags(), copy.max_readers()) == ((b"1", b"11"), flags, 7)


@pytest.mark.parametrize("method", METHODS)
def test_pool_workers_read_it(active, project, method):
    write()
    script = f"""
        import json, lmdb, multiprocessing, shims.auto

        def read(env):
            with env.begin() as txn:
                return txn.get(b"key").decode()

        if __name__ == "__main__":
            env = lmdb.Environment("db", readonly=True)
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(json.dumps([*pool.map(read, [env] * 6, chunksize=1), read(env)]))
    """
    assert project.run(script) == ["1"] * 7


@needs("torch")
def test_dataloader_workers_read_it(active, project):
    write()
    script = f"""
        import json, lmdb, shims.auto, torch

        class Rows:
            def __init__(self):
                self.env = lmdb.open("db", readonly=True)

            def __len__(self):
                return 2

            def __getitem__(self, index):
                with self.env.begin() as txn:
                    return int(txn.get(b"key")) + index

        if __name__ == "__main__":
            rows = Rows()
            loaders = [torch.utils.data.DataLoader(rows, num_workers=1, multiprocessing_context=m) for m in {METHODS}]
            print(json.dumps([[int(row) for row in loader] for loader in loaders]))
    """
    assert project.run(script) == [[1, 2]] * len(METHODS)


def test_a_commit_by_another_process_counts_and_fails_an_older_pickle(active, project):
    env = reader(write())
    before, data = shims.fingerprint(env), pickle.dumps(env)
    project.run("import lmdb\nwith lmdb.open('db', writemap=True).begin(write=True) as txn: txn.put(b'key', b'2')")
    assert read(env)[0] == b"2" and shims.fingerprint(env) != before
    with pytest.raises(shims.ShimsError, match=r"data\.mdb changed"):
        pickle.loads(data)


@pytest.mark.parametrize(
    "option",
    [
        {"lock": False},
        {"readahead": False},
        {"meminit": False},
        {"map_size": 1 << 25},
        {"max_readers": 500},
        {"max_spare_txns": 1},
        {"subdir": False},
    ],
)
def test_where_and_how_the_data_is_reached_does_not_count(active, option):
    plain = reader(write())
    shutil.copytree("db", "other")
    other = reader("other" if option.get("subdir", True) else "other/data.mdb", **option)
    assert (read(other), shims.fingerprint(other)) == (read(plain), shims.fingerprint(plain))


def test_writable_closed_and_replaced_environments_are_refused(active):
    import lmdb

    with lmdb.open("db") as env:
        assert_refused(env, "open for writing")
    assert_refused(env, "closed")
    env = reader("db")
    os.replace(f"{write(path='new')}/data.mdb", "db/data.mdb")
    assert_refused(env, "replaced or removed")


def test_a_copy_never_becomes_an_environment_that_is_open_in_another_way(active):
    import lmdb

    with reader(write()) as env:
        data = pickle.dumps(env)
    for options in ({"max_dbs": 1}, {"readonly": True}):
        with lmdb.open("db", **options), pytest.raises(shims.ShimsError, match="Close that first"):
            pickle.loads(data)


def test_transactions_cursors_and_named_databases_are_refused_with_the_fix(active):
    env = reader(write())
    for handle in (env.open_db(b"named"), env.begin(), env.begin().cursor()):
        assert_refused(handle, "Keep only the Environment")


def test_the_type_and_its_errors_are_as_they_were(active):
    import lmdb

    env = reader(write())
    assert isinstance(env, lmdb.Environment) and not isinstance(env.begin(), lmdb.Environment)
    assert lmdb.Environment.path(copied(env)) == "db"
    with pytest.raises(lmdb.Error, match="No such file"):
        reader("missing")


def test_an_environment_opened_before_activation_is_refused_with_the_fix(active, project):
    code = f"import lmdb, pickle; env = lmdb.open({write()!r}, readonly=True); import shims.auto; pickle.dumps(env)"
    assert "Move `import shims.auto` above" in project.python("-c", code, status=1).stderr
