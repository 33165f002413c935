"""A watch observes each way to look at a file or a folder, on each version of Python. This needs no cache library."""

import sys

import pytest

# Takes two expressions. It evaluates the first under a watch, and then the second, which changes what the first gives.
SCRIPT = """
import functools, glob, json, os, pathlib, shutil, sys, tokenize
from pathlib import Path
from shims._inputs import hooks, lookup, skipped, watch

def relink():
    os.remove("latest")
    os.symlink("v2", "latest")

def with_descriptor(function):
    return function(os.open("d", os.O_RDONLY))

def are_unchanged(inputs):
    return lookup.Lookup("", "").holds(inputs)

for folder in ("d", "v1", "v2"):
    os.mkdir(folder)
Path("d/a.txt").write_text("a")
Path("d/m.py").write_text("y = 1")
os.symlink("v1", "latest")
os.symlink("../v1", "d/more")
opened_before_the_step = os.open("d", os.O_RDONLY)
# As on Windows, a test that is native and never calls `os.stat`.
os.path.isfile = functools.partial(os.access, mode=os.F_OK)

read, change = sys.argv[1:]
step = watch.Watch(skipped.Skipped([]), None, asks_entries="stat" in read)
with hooks.watching(step, every_import=False):
    first_answer = eval(read)
inputs = step.inputs(covered=(), by_time=False)

report = {"valid before": are_unchanged(inputs)}
eval(change)
report["answer changed"] = eval(read) != first_answer
report["valid after"] = are_unchanged(inputs)
print(json.dumps(report))
"""
EDIT = "Path('d/a.txt').write_text('more')"
ADD = "Path('d/b.txt').touch()"


def since(minor, read, change):
    """A case that needs Python 3.``minor``."""
    return pytest.param(
        read, change, marks=pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs 3.{minor}")
    )


def on_linux(read, change):
    return pytest.param(read, change, marks=pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"))


@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("sum(entry.stat().st_size for entry in os.scandir('d'))", EDIT),
        ("[entry.is_dir() for entry in os.scandir('d')].count(True)", "(os.remove('d/m.py'), os.mkdir('d/m.py'))"),
        ("sorted(name for _, _, names, _ in os.fwalk('d') for name in names)", ADD),
        ("with_descriptor(lambda d: os.stat('a.txt', dir_fd=d).st_size)", EDIT),
        ("with_descriptor(lambda d: os.read(os.open('a.txt', os.O_RDONLY, dir_fd=d), 9))", EDIT),
        ("os.readlink('latest')", "relink()"),
        ("Path('latest').resolve()", "relink()"),
        ("os.path.realpath('latest')", "relink()"),
        ("os.path.islink('v2')", "(os.rmdir('v2'), os.symlink('v1', 'v2'))"),
        ("tokenize.open('d/m.py').read()", "Path('d/m.py').write_text('y = 22')"),
        ("os.path.isfile('d/b.txt')", ADD),
        ("sorted(Path('d').glob('*.txt'))", ADD),
        ("sorted(Path('.').rglob('*.txt'))", ADD),
        ("sorted(Path('d').iterdir())", ADD),
        on_linux("sorted(os.listdir(opened_before_the_step))", ADD),
        since(10, "with_descriptor(lambda d: sorted(glob.glob('*.txt', dir_fd=d)))", ADD),
        since(10, "sorted(glob.glob('*.txt', root_dir='d'))", ADD),
        since(11, "sorted(glob.glob('d/*.txt', include_hidden=True))", "Path('d/.b.txt').touch()"),
        since(12, "sorted(Path('d').glob('*.txt', case_sensitive=False))", "Path('d/B.TXT').touch()"),
        since(12, "sorted(name for *_, names in Path('d').walk() for name in names)", ADD),
        since(13, "sorted(Path('d').rglob('*.txt', recurse_symlinks=True))", "Path('v1/b.txt').touch()"),
    ],
)
def test_a_record_is_valid_until_what_was_read_changes(project, read, change):
    assert project.run(SCRIPT, read, change) == {"valid before": True, "answer changed": True, "valid after": False}
