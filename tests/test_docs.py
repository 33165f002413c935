"""The manual is true: its examples run, and its tables match the code."""

import re
from pathlib import Path

import pytest

from shims import kit
from shims._base import catalog

from .support import needs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name):
    return re.findall(r"(?s)```python\n(.*?)```", text(name))


def test_the_table_of_libraries_has_every_shim_from_its_oldest_release_to_the_one_that_a_lane_installs():
    rows = re.findall(r"(?m)^\| `(\w+)` \| ([\w-]+) ?([^|]*) \|", text("docs/libraries.md").split("## Limits")[0])
    ours = {row.name: row for row in catalog.entries()}
    assert {name: package.lower() for name, package, _ in rows} == {n: ours[n].distribution.lower() for n in ours}
    lanes = [f"tests/requirements/{lane}.txt" for lane in ("2022", "tested", "wide", "wide-full")]
    pins = "".join(map(text, [*lanes, "noxfile.py"]))
    for name, package, versions in rows:
        pinned = re.findall(rf'(?im)(?:^|"){package}(?:-prebuilt|-wheels)?==([\w.]+)', pins)[-1:]
        assert bool(ours[name].oldest) == bool(pinned) == (package != "Python"), name
        assert versions == " to ".join(dict.fromkeys([ours[name].oldest, *pinned]))


def test_every_row_of_the_code_has_its_shim_and_every_shim_its_row():
    for folder in ("libraries", "hashers"):
        files = {path.stem for path in (ROOT / "shims" / folder).iterdir() if path.name[0] != "_"}
        modules = [entry.module for entry in catalog.entries()]
        assert files == {module.split(".")[2] for module in modules if module.startswith(f"shims.{folder}")}


def test_every_switch_is_documented():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "shims").rglob("*.py"))
    assert set(re.findall(r"\bSHIMS_[A-Z]+", source)) == set(re.findall(r"\| `(SHIMS_[A-Z]+)", text("docs/api.md")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_ci_runs_the_readmes_test_command():
    command = text(".ci/run").strip().splitlines()[-1]
    assert command in text("README.md") and command in text(".github/workflows/ci.yml")


@pytest.mark.parametrize("page", ["api", "debugging", "fingerprints", "pools", "shims"])
def test_the_examples_run_and_their_assertions_hold(project, page):
    examples = "\n".join(blocks(f"docs/{page}.md"))
    assert "assert " in examples
    project.run(examples)


def test_the_guides_shims_are_the_real_ones():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "shims" / "libraries").rglob("*.py"))
    assert [line for block in blocks("CONTRIBUTING.md")[:-1] for line in block.splitlines() if line not in source] == []


def test_every_part_of_the_kit_is_described():
    assert [name for name in kit.__all__ if not re.search(rf"[`@ ]{name}[`(]", text("docs/shims.md"))] == []


@needs("Stemmer", "pycrfsuite")
def test_the_guides_shims_pass_its_test_from_a_package_of_their_own(project):
    crfsuite, stemmer, *_, test = blocks("CONTRIBUTING.md")
    project.write("crfsuite_shim.py", crfsuite)
    project.write("stemmer_shim.py", stemmer)
    project.write("guide-1.dist-info/entry_points.txt", "[shims]\nStemmer = stemmer_shim\npycrfsuite = crfsuite_shim")
    more = """
def test_the_other():
    from tests.libraries import test_pycrfsuite as crf
    check(crf.tagger, use=lambda tagger: tagger.labels(), different=lambda: crf.tagger("hot"))

def test_the_guides_shims_are_the_ones_in_use():
    import shims.auto, Stemmer, pycrfsuite
    assert (Stemmer.Stemmer.__shims_module__, pycrfsuite.Tagger.__shims_module__) == ("stemmer_shim", "crfsuite_shim")
"""
    project.write("test_guide.py", test.replace("from . import", "from tests.support import") + more)
    assert "3 passed" in project.python("-m", "pytest", "-q", env={"PYTHONPATH": str(ROOT)}).stdout


@needs("datasets", "fugashi", "unidic_lite", "torch")
def test_the_readmes_lambda_reaches_a_spawned_loader(project):
    (example,) = blocks("README.md")
    printed = project.python(project.write("example.py", example)).stdout
    assert printed and example.endswith(f"  # {printed}")


@needs("datasets", "Stemmer")
def test_the_tour_prints_what_the_readme_shows(project):
    assert f"```text\n{project.python(ROOT / 'examples' / 'tour.py').stdout}```" in text("README.md")
