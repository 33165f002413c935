"""Installed code counts by name and version, and by what the user patched into it."""

import pytest

# Takes the folder that holds the package `lib`, and a statement to run after importing it. Prints four keys: of a
# function of the package, of an instance of its class, of code that calls it, and of code that imports it inside.
SCRIPT = """
    import json, sys
    sys.path.insert(0, sys.argv[1])
    import shims
    def inside():
        import lib
    unloaded = shims.fingerprint(inside)
    import lib
    exec(sys.argv[2])
    assert unloaded == shims.fingerprint(inside)
    print(json.dumps([shims.fingerprint(x) for x in (lib.f, lib.C(), lambda: lib.f())] + [unloaded]))
"""
INSTANCE = 1  # the position of the instance's key among those
SOURCE = "import lib.ops as ops\nCALLS = []\ndef helper(): pass\ndef f(): CALLS.append(1)\n"
SOURCE += "class C:\n    k, words = 1, [1]\n    def m(self): pass"


@pytest.fixture
def keys(project):
    """A function that installs a made-up package in a folder, and returns the keys that SCRIPT prints.

    ``local`` marks the package as installed from a folder. ``then`` is the statement to run after the import.
    """

    def install(
        folder, version="1.0", source=SOURCE, checksum="a", local=False, then="", env=None, name="lib", dist_info=True
    ):
        project.write(f"{folder}/{name}/__init__.py", source.replace("lib", name))
        project.write(f"{folder}/{name}/ops.py", "def op(): pass")
        if dist_info:
            info = f"{folder}/other_name-{version}.dist-info"
            project.write(f"{info}/METADATA", f"Name: other-name\nVersion: {version}\n")
            project.write(
                f"{info}/RECORD",
                f"{name}/__init__.py,sha256={checksum},1\n{name}/ops.py,sha256=b,1\n../bin/x,sha256={folder},1",
            )
            if local:
                project.write(f"{info}/direct_url.json", f'{{"url": "file:///{folder}", "dir_info": {{}}}}')
        return project.run(SCRIPT.replace("lib", name), folder, then, env=env)

    return install


def all_differ(a, b):
    return all(x != y for x, y in zip(a, b))


def test_an_upgrade_changes_every_key(keys):
    assert all_differ(keys("a/site-packages"), keys("b/site-packages", "1.1"))


def test_the_folder_a_hardware_suffix_and_the_librarys_own_state_change_no_key(keys):
    assert keys("a/site-packages") == keys("target", "1.0+cpu", then="lib.f()")


def test_one_switch_leaves_versions_out(keys):
    assert keys("a", env={"SHIMS_VERSIONS": "0"}) == keys("b", "2.0", env={"SHIMS_VERSIONS": "0"})


def test_an_install_from_a_folder_counts_by_the_checksums_of_its_files(keys):
    first = keys("a", local=True)
    assert first == keys("b", local=True)
    assert all_differ(first, keys("c", local=True, checksum="edited"))


def test_an_editable_install_of_a_shimmed_library_counts_by_its_files_and_not_its_globals(keys, project):
    def editable(folder, **options):
        project.write(f"{folder}/transformers-1.dist-info/METADATA", "Name: transformers\nVersion: 1\n")
        project.write(f"{folder}/transformers-1.dist-info/RECORD", "__editable__.transformers.pth,,")
        url = (project.root / folder).as_uri()
        project.write(f"{folder}/transformers-1.dist-info/direct_url.json", f'{{"url": "{url}"}}')
        return keys(folder, name="transformers", dist_info=False, **options)

    first = editable("a")
    assert first == editable("b", then="transformers.f()")
    assert all_differ(first, editable("c", source=SOURCE + "\nUNRELATED = 1"))


@pytest.mark.parametrize("name", ["datasets", "transformers"])
def test_a_projects_own_package_under_a_librarys_name_is_the_users_code(project, name):
    project.write(f"{name}/__init__.py", "SIZE = 1\ndef resize(x): return x * SIZE")
    script = f"import shims.auto, sys, {name} as own; own.SIZE = sys.argv[1]; print(shims.fingerprint(own.resize))"
    small, large = (project.python("-c", script, size) for size in ("224", "512"))
    assert small.stdout != large.stdout and not small.stderr


@pytest.mark.parametrize(
    "patch",
    ["lib.C.k = 2", "lib.C.words.append(2)", "lib.C.m = lambda self: 1", "lib.C.m = lib.f", "lib.helper = lambda: 1"],
)
def test_a_patch_counts_for_the_class_in_hand(keys, patch):
    assert keys("a")[INSTANCE] != keys("a", then=patch)[INSTANCE]


def test_a_patch_in_a_module_that_the_class_uses_counts(keys, project):
    project.write("a/lib/layers.py", "from . import ops\nclass C: pass")
    source = "from lib.layers import C, ops\ndef f(): pass"
    assert keys("a", source=source)[INSTANCE] != keys("a", source=source, then="lib.ops.op = lambda: 1")[INSTANCE]


def test_a_local_suffix_that_names_no_hardware_counts(keys):
    assert all_differ(keys("a", "1.0+3.gaaaaaaa"), keys("b", "1.0+4.gbbbbbbb"))


@pytest.mark.parametrize(
    ("top", "requirement", "counts"),
    [
        ("import os, fixer", "", True),
        ("from fixer import fix", "", True),
        ("", "Requires-Dist: The.Fixer (>=1)", True),
        ("", "Requires-Dist: the-fixer; extra == 'test'\nRequires-Dist: absent", False),
    ],
)
def test_a_package_with_no_shim_counts_those_that_it_needs(project, top, requirement, counts):
    def key(version):
        site = f"{version}/site-packages"
        project.write(f"{site}/lib/__init__.py", f"{top}\ndef f(): pass\nclass C: pass")
        project.write(f"{site}/lib-1.dist-info/METADATA", f"Name: lib\nVersion: 1\n{requirement}")
        project.write(f"{site}/fixer.py", "def fix(): pass")
        project.write(f"{site}/the_fixer-{version}.dist-info/METADATA", f"Name: the-fixer\nVersion: {version}\n")
        project.write(f"{site}/the_fixer-{version}.dist-info/RECORD", "fixer.py,,")
        return project.run(SCRIPT, site, "")

    assert [a != b for a, b in zip(key("1"), key("2"))] == [counts] * 4


def test_a_folder_whose_name_merely_ends_in_packages_holds_the_users_code(project):
    script = "import sys; sys.path.append('ml-packages')\n"
    script += "import shims, steps.words; print(shims.fingerprint(lambda: steps.words.K))"
    keys = set()
    for value in (1, 2):
        project.write("ml-packages/steps/words.py", f"K = [{value}]")
        keys.add(project.run(script))
    assert len(keys) == 2
