import json
import mmap
import os
import pickle
import struct
import sys
import types
from copy import deepcopy
from pathlib import Path

import pytest

import shims
from shims.testing import check

from ..libraries.handles import activated, copied

active = activated("pickle")
STORED = {"text": ("opened(1, encoding='utf-16', newline='')", "x.read()"), "map": ("mapped()", "x.read()")}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file is mapped")


def opened(lines=0, text="é\r\nb\rc\n", **options):
    Path("a.txt").write_bytes(text.encode(options.setdefault("encoding", "utf-8") or "utf-8"))
    stream = open("a.txt", **options)  # noqa: SIM115
    for _ in range(lines):
        stream.readline()
    return stream


def mapped(data=b"abc", offset=0):
    Path("a.bin").write_bytes(bytes(offset) + data)
    with open("a.bin", "rb") as file:
        made = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, offset=offset)
    made.read(1)
    return made


def test_without_shims_none_of_these_pickle(project):
    script = """
        import math, pickle, pytest, struct
        for obj in (math, struct.Struct("i"), {}.keys(), open(__file__)):
            pytest.raises(TypeError, pickle.dumps, obj)
        print("refused")
    """
    assert project.run(script) == "refused"


def test_a_struct_and_a_module_travel():
    check(lambda: (struct.Struct("<i"), json), use=lambda both: (both[0].pack(1), both[1].dumps(1)))


def test_the_pickle_of_a_view_holds_only_what_it_shows(active):
    table = {"the key": "the value", "other": "the value"}
    assert b"the value" not in pickle.dumps(table.keys()) and b"the key" not in pickle.dumps(table.values())
    for view in (table.keys(), table.values(), table.items()):
        assert (type(copied(view)), list(copied(view))) == (type(view), list(view))


def test_a_deep_copy_of_a_view_goes_on_showing_its_dict(active):
    table = {"a": 1}
    table, keys, values, items = deepcopy((table, table.keys(), table.values(), table.items()))
    table["b"] = 2
    assert (list(keys), list(values), list(items)) == (["a", "b"], [1, 2], [("a", 1), ("b", 2)])


def test_a_module_that_cannot_be_imported_is_refused(active):
    for module in (types.ModuleType("json"), sys.modules["__main__"]):
        with pytest.raises(TypeError, match="can't import"):
            pickle.dumps(module)


def test_a_file_travels_with_its_position_and_settings_and_each_counts(active):
    settings = [{"newline": each} for each in (None, "", "\n", "\r", "\r\n")]
    settings += [{"encoding": "utf-16"}, {"errors": "replace"}, {"text": "other\nx"}, {"mode": "rb", "encoding": None}]
    settings += [{"mode": "rb", "encoding": None, "buffering": 0}]
    keys = []
    for options in settings:
        for lines in (0, 1):
            with opened(lines, **options) as stream:
                keys.append(shims.fingerprint(stream))
                with copied(stream) as copy:
                    assert (type(copy), shims.fingerprint(copy)) == (type(stream), keys[-1])
                    assert list(copy) == list(stream)
    assert len(set(keys)) == len(keys)


def test_a_file_that_cannot_be_copied_is_refused_with_the_fix(active):
    with opened() as iterated, open("b", "w") as written, open("a.txt", "r+") as both:
        next(iterated)
        for stream, reason in ((iterated, "readline"), (written, "writing"), (both, "writing")):
            with pytest.raises(shims.ShimsError, match=reason):
                pickle.dumps(stream)
    with opened() as replaced:
        os.replace("b", "a.txt")
        with pytest.raises(pickle.PicklingError, match="open it again"):
            pickle.dumps(replaced)


@on_linux
def test_a_map_counts_by_its_file_and_place(active):
    keys = set()
    for options in ({}, {"data": b"xyz"}, {"offset": mmap.ALLOCATIONGRANULARITY}):
        with mapped(**options) as made, copied(made) as copy:
            keys.add(shims.fingerprint(made))
            assert shims.fingerprint(copy) in keys and copy.read() == made.read() != b""
    assert len(keys) == 3
    with pytest.raises(shims.ShimsError, match="ACCESS_READ"):
        pickle.dumps(mmap.mmap(-1, 10))
