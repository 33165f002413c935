import io
import multiprocessing
import os
import pickle
import shutil
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, assert_subclass_travels, copied

pytestmark = needs("h5py")
active = activated("h5py")
STORED = {
    "file": ("opened(write())", "read(x)"),
    "dataset": ("linking('link', 3)['near/x']", "read(x)"),
}


def write(value=1, path="f.h5"):
    import h5py
    import numpy

    with h5py.File(path, "w") as file:
        file["group/x"], file["group/y"], file["type"] = [value] * 3, [0] * 3, numpy.dtype("f")
    return path


def opened(path, **options):
    import h5py

    return h5py.File(path, "r", **options)


def read(obj):
    if hasattr(obj, "keys"):
        return obj.name, {name: read(obj[name]) for name in obj}
    return obj.name, str(obj.dtype), hasattr(obj, "shape") and (obj[1:].tolist(), obj.chunks, obj.compression)


def linking(how, value):
    """A file whose own bytes don't depend on ``value``."""
    import h5py

    write(value, "far.h5")
    with h5py.File("near.h5", "w") as file:
        if how == "link":
            file["x"] = h5py.ExternalLink("far.h5", "group/x")
        else:
            layout = h5py.VirtualLayout((3,), "i8")
            layout[:] = h5py.VirtualSource("far.h5", "group/x", (3,))
            layout.dcpl.set_obj_track_times(False)
            file.create_virtual_dataset("x", layout)
    with h5py.File("f.h5", "w") as file:
        file["near"] = h5py.ExternalLink("near.h5", "/")
    return opened("f.h5")


def test_without_shims_a_file_does_not_pickle(active, project):
    done = project.python("-c", f"import h5py, pickle; pickle.dumps(h5py.File({write()!r}))", status=1)
    assert "h5py objects cannot be pickled" in done.stderr


def test_files_and_their_members_count_by_content_and_name_and_travel():
    members = [lambda name=name: opened(write())[name] for name in ("/", "group", "group/x", "group/y", "type")]
    different = [*members, lambda: opened(write(2)), lambda: opened(write(2), driver="core")["group/x"]]
    check(lambda: opened(write()), use=read, different=different)


def test_linked_files_count_and_travel():
    cases = [("link", 2), ("virtual", 1), ("virtual", 2)]
    different = [lambda case=case: linking(*case) for case in cases]
    check(lambda: linking("link", 1), use=read, different=[*different, lambda: linking("link", 3)["near/x"]])


def test_external_storage_counts_and_must_be_found_by_the_copy(active, monkeypatch):
    import h5py

    Path("raw").write_bytes(b"abc")
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("x", (3,), "u1", external=[("raw", 0, 3)])
    dataset = opened("f.h5")["x"]
    before = shims.fingerprint(dataset)
    Path("raw").write_bytes(b"xyz")
    assert shims.fingerprint(dataset) != before and copied(dataset)[:].tobytes() == b"xyz"
    data = pickle.dumps(dataset)
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    with pytest.raises(shims.ShimsError, match="lead to other files here"):
        pickle.loads(data)


def test_links_under_a_search_prefix_are_refused(active, monkeypatch):
    file = linking("link", 1)
    monkeypatch.setenv("HDF5_EXT_PREFIX", "elsewhere")
    assert_refused(file, "HDF5_EXT_PREFIX")


@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_pool_workers_read_a_dataset(active, project, method):
    script = f"""
        import h5py, json, multiprocessing, shims.auto

        def total(dataset):
            return int(dataset[:].sum())

        if __name__ == "__main__":
            dataset = h5py.File({write()!r})["group/x"]
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                print(json.dumps(pool.map(total, [dataset] * 4, chunksize=1)))
    """
    assert project.run(script) == [3] * 4


@pytest.mark.parametrize(
    "options",
    [
        {"driver": "core"},
        {"locking": False},
        {"swmr": True},
        {"rdcc_nbytes": 1234, "rdcc_nslots": 7, "rdcc_w0": 0.5},
        {"page_buf_size": 1 << 16, "min_meta_keep": 10, "min_raw_keep": 10},
    ],
)
def test_where_and_how_a_file_is_read_travels_and_does_not_count(active, options):
    import h5py

    def how(file):
        access = file.id.get_access_plist()
        return file.driver, file.swmr_mode, access.get_cache(), access.get_file_locking(), access.get_page_buffer_size()

    with h5py.File("f.h5", "w", fs_strategy="page") as file:
        file["x"] = [1, 2]
    plain, other = opened("f.h5"), opened(shutil.copy("f.h5", "other.h5"), **options)
    assert (read(other), shims.fingerprint(other)) == (read(plain), shims.fingerprint(plain))
    data, before = pickle.dumps(other), how(other)
    assert read(pickle.loads(data)) == read(other)
    other.close()
    assert how(pickle.loads(data)) == before != how(plain)


def test_the_file_name_counts_for_code_that_reads_it(active):
    files = opened(write()), opened(shutil.copy("f.h5", "other.h5"))
    assert len({shims.fingerprint(lambda file=file: file.filename) for file in files}) == 2


def test_a_copy_outlives_its_original_and_the_other_way_round(active, monkeypatch):
    file = opened(write())
    dataset = file["group/x"]
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    copied(file).close()
    copy = copied(dataset)
    assert dataset[0] == 1
    file.close()
    assert copy[0] == 1


def test_writable_closed_and_nameless_files_are_refused(active):
    import h5py

    with h5py.File(write(), "r+") as file:
        for each in (file, file["group/x"], opened("f.h5")):
            assert_refused(each, "open for writing")
    assert_refused(file, "closed")
    assert_refused(opened(io.BytesIO(Path(write(path="other.h5")).read_bytes())), "fileobj driver")


@pytest.mark.parametrize("change", [os.replace, shutil.copyfile])
def test_a_file_that_changed_under_its_handle_is_refused(active, change):
    file = opened(write())
    data = pickle.dumps(file)
    change(write(2, "new.h5"), "f.h5")
    assert_refused(file, "changed or was removed since it was opened")
    with pytest.raises(shims.ShimsError, match=r"f\.h5 changed"):
        pickle.loads(data)


def test_a_file_opened_before_activation_pickles(active, project):
    script = f"""
        import h5py, pickle
        dataset = h5py.File({write(7)!r})["group/x"]
        import shims.auto
        print(pickle.loads(pickle.dumps(dataset))[0])
    """
    assert project.run(script) == 7


def test_subclasses_keep_their_type_and_attributes(active):
    import h5py

    class TaggedFile(h5py.File):
        def __init__(self, tag):
            super().__init__("f.h5", "r")
            self.tag = tag

    class TaggedDataset(h5py.Dataset):
        def __init__(self, tag):
            super().__init__(opened("f.h5")["group/x"].id)
            self.tag = tag

    write()
    assert_subclass_travels(TaggedFile, read)
    assert_subclass_travels(TaggedDataset, read)


def test_attributes_count_by_their_file_and_travel(active):
    import h5py

    def attributes(path, value):
        with h5py.File(write(path=path), "r+") as file:
            for name in names:
                file[name].attrs["of"] = f"{name} {value}"
        return [opened(path)[name].attrs for name in names]

    names = ["/", "group", "group/x", "type"]
    first, second = attributes("a.h5", 1), attributes("b.h5", 2)
    assert [each["of"] for each in copied(first)] == ["/ 1", "group 1", "group/x 1", "type 1"]
    assert shims.fingerprint(copied(first)) == shims.fingerprint(first)
    assert len(set(map(shims.fingerprint, first + second))) == 8
    assert_refused(opened("a.h5").id, "number of an open handle")
