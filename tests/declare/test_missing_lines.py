"""An author whose shim lacks a line is told which, by errors, `check` and `doctor`; and that line mends it."""

import re

import pytest

LIBRARY = """
    import mmap, threading

    class Tagger:
        def __init__(self, language):
            self.language, self._handle = language, {handle}

        def tag(self, word):
            if type(self._handle) is dict:
                self._handle[word] = True
            return self.language + word
"""
SHIM = """
    import shims, toy

    taggers = shims.recorded(toy.Tagger)
    taggers.reads("tag")
    {line}

    def sample():
        return toy.Tagger("ja")
"""
CHECK = """
    import shims.auto
    from shims.testing import check

    check(lambda: __import__("toy").Tagger("ja"), use=lambda tagger: tagger.tag("a"))
"""
HANDLES = {"unreadable": "mmap.mmap(-1, 1)", "unpicklable": "threading.Lock()", "filled by use": "{}"}
LINE = 'add rebuilds("_handle") to the declaration in toy_shim'


def write(project, handle, line=""):
    project.write("toy.py", LIBRARY.format(handle=HANDLES[handle]))
    project.write("toy_shim.py", SHIM.format(line=line))
    project.write("toy-1.dist-info/entry_points.txt", "[shims]\ntoy = toy_shim")
    project.write("checked.py", CHECK)


@pytest.mark.parametrize("handle", HANDLES)
def test_check_names_the_missing_rebuilds_and_passes_with_it(project, handle):
    write(project, handle)
    errors = project.python("checked.py", status=1).stderr
    assert LINE in errors
    write(project, handle, "taggers." + re.search(r"add (rebuilds\S+)", errors)[1])
    project.python("checked.py")


@pytest.mark.parametrize("handle", ["unreadable", "unpicklable"])
def test_doctor_names_the_missing_rebuilds(project, handle):
    write(project, handle)
    assert LINE in project.python("-m", "shims", "doctor", "toy", status=1).stdout


def test_the_fingerprints_error_names_it_for_that_object_alone(project):
    write(project, "unreadable")
    script = """
        import shims.auto, json, mmap, pytest, toy, types
        tagger, other = toy.Tagger("ja"), types.SimpleNamespace(_handle=mmap.mmap(-1, 1))
        errors = [pytest.raises(shims.ShimsError, shims.fingerprint, obj) for obj in ([{"a": tagger}], other)]
        print(json.dumps([str(error.value) for error in errors]))
    """
    of_tagger, of_other = project.run(script)
    assert LINE in of_tagger and "rebuilds" not in of_other


def test_check_names_the_noise_line_for_a_class_that_is_not_recorded(project):
    write(project, "filled by use")
    project.write("toy_shim.py", "")
    line = re.search(r"shims\.noise\(.*\)", project.python("checked.py", status=1).stderr)[0]
    project.write("toy_shim.py", f"import shims\n{line}")
    project.python("checked.py")


def test_doctor_says_how_a_new_shim_gets_its_name(project):
    assert "catalog.py" in project.python("-m", "shims", "doctor", "toy", status=2).stderr


def test_files_that_name_no_parameter_are_reported(project):
    write(project, "filled by use", 'taggers.rebuilds("_handle"); taggers.starts("__init__", files="path")')
    mistake = "toy.Tagger.__init__ reads the file in path, but it has no such parameter"
    assert mistake in project.python("checked.py", status=1).stderr
    assert mistake in project.python("-m", "shims", "doctor", "toy").stdout
