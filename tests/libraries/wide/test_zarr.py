import os
import pickle

import pytest

import shims

from ..handles import activated, assert_refused
from . import needs

pytestmark = needs("zarr")
active = activated("zarr")
STORED = {"memory": ("in_memory(1)", "x[:].tolist()")}


def filled(store, value, **options):
    import zarr

    array = zarr.open_array(store, mode="w", shape=(8,), chunks=(2,), dtype="i4", **options)
    array[:] = value
    return array


def in_memory(value):
    import zarr

    return filled(zarr.storage.MemoryStore(), value)


def in_folder(value, prefix="", **options):
    import zarr

    filled("a.zarr", value, **options)
    return zarr.open_array(prefix + "a.zarr", mode="r")


def in_zip(value):
    import zarr

    store = zarr.storage.ZipStore("new.zip", mode="w")
    filled(store, value)
    store.close()
    os.replace("new.zip", "a.zip")
    return zarr.open_array(zarr.storage.ZipStore("a.zip", mode="r"), mode="r")


def sharded(value):
    import zarr

    options = {"chunks": (2,), "shards": (4,), "compressors": zarr.codecs.BloscCodec(), "overwrite": True}
    zarr.create_array("a.zarr", shape=(8,), dtype="i4", **options)[:] = value
    return zarr.open_array("a.zarr", mode="r")


def on_fsspec(value):
    return in_folder(value, f"local://{os.getcwd()}/")


@pytest.mark.parametrize(
    "make", [in_folder, in_memory, in_zip, sharded, on_fsspec, lambda value: in_folder(value, zarr_format=2)]
)
def test_an_array_counts_by_its_chunks_and_travels_to_another_folder(active, make):
    array = make(1)
    key, data = shims.fingerprint(array), pickle.dumps(array)
    assert array[:].sum() == 8 and shims.fingerprint(array) == key

    os.mkdir("moved")
    os.chdir("moved")
    if make is not in_zip:  # whose entries have times
        assert shims.fingerprint(make(1)) == key
    assert shims.fingerprint(make(1)) != shims.fingerprint(make(2))
    copy = pickle.loads(data)
    assert copy[:].sum() == 8 and b"shims" not in data


def test_an_array_counts_without_its_neighbours_unless_the_code_asks_for_the_store(active):
    import zarr

    group = zarr.open_group("all.zarr")
    array, other = (group.create_array(name, shape=(2,), dtype="i4") for name in "ab")
    held = [array, group, lambda: zarr.open_array(array.store, path="b")]
    before = list(map(shims.fingerprint, held))
    other[:] = 1
    assert [shims.fingerprint(each) == key for each, key in zip(held, before)] == [True, False, False]


def test_a_zip_store_that_is_being_written_is_refused(active):
    import zarr

    with zarr.storage.ZipStore("a.zip", mode="w") as store:
        assert_refused(filled(store, 1), "open for writing")
