"""The tests that ship inside other libraries pass with the shims on, if they do without."""

import importlib.util
import os
import re
from pathlib import Path

import pytest

from ..support import needs

# The files that pickle, copy, hash or open what we shim.
FILES = {
    "dask": "tests/test_base.py tests/test_delayed.py tests/test_task_spec.py tests/test_tokenize.py",
    "dill": "tests/test_*.py",
    "h5py": "tests/test_base.py tests/test_data[st]*.py tests/test_file*.py tests/test_group.py tests/test_objects.py "
    "tests/test_vds/test_*.py",
    "joblib": "test/test_func_inspect.py test/test_hashing.py test/test_memory.py",
    "spacy": "tests/test_pickles.py tests/doc/test_pickle_doc.py tests/matcher/test_[dp][eh]*_matcher.py "
    "tests/serialize/test_serialize_[dklv]*.py",
}


def outcomes(project, library, tests, **switches):
    root = Path(importlib.util.find_spec(library).origin).parent
    settings = ["-c", project.write("pytest.ini", "[pytest]"), "--rootdir", root, "--confcutdir", root]
    quiet = ["-p", "no:cacheprovider", "-q", "-rpfE", "--tb=short", "--continue-on-collection-errors"]
    environment = {"PYTHONHASHSEED": "0", "COLUMNS": "1000", **switches}
    output = project.python("-m", "pytest", *settings, *quiet, *tests(root), env=environment, status=None).stdout
    lines = re.findall(r"(?m)^(PASSED|FAILED|ERROR) (\S+(?:\[.*?\](?= - |$))?)", output)
    return {name.split(f"{os.sep}{library}{os.sep}")[-1]: outcome == "PASSED" for outcome, name in lines}, output


@pytest.mark.parametrize("library", [pytest.param(name, marks=needs(name)) for name in FILES])
def test_no_test_of_a_library_fails_for_the_shims(project, library):
    def every(root):
        return [path for pattern in FILES[library].split() for path in sorted(root.glob(pattern))]

    with_shims, output = outcomes(project, library, every, SHIMS_AUTO="1")
    assert sum(with_shims.values()) > 50, output
    failed = {name for name, passed in with_shims.items() if not passed}
    if failed:
        files = sorted({name.partition("::")[0] for name in failed})
        without, _ = outcomes(project, library, lambda root: [root / name for name in files], SHIMS_AUTO="0")
        assert {name.partition("::")[2] for name in failed if without.get(name)} == set(), output
