"""When `Dataset.from_generator` runs its generator again, and when it loads the stored rows."""

import pytest

from ..support import needs

pytestmark = needs("datasets")


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    """Older versions first ask a server whether it has the dataset ready."""
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")


SCRIPT = """
    import shims.auto
    import datasets, inspect, json, os, pathlib, helpers

    def note():
        with open("calls", "a") as file:
            file.write(".")

    def from_file(file):
        note()
        for line in open(file):
            yield {"text": helpers.clean(line)}

    def from_shards(shards):
        note()
        for shard in shards:
            yield {"text": pathlib.Path(shard).read_text()}

    def from_folder(folder):
        note()
        for name in sorted(os.listdir(folder)):
            yield {"text": pathlib.Path(folder, name).read_text()}

    def rows(generator, options={}, **gen_kwargs):
        open("calls", "w").close()
        dataset = datasets.Dataset.from_generator(generator, gen_kwargs=gen_kwargs, cache_dir="cache", **options)
        return [[row["text"] for row in dataset], os.path.getsize("calls") > 0]

    is_parallel = "num_proc" in inspect.signature(datasets.Dataset.from_generator).parameters
    shards = sorted(map(shims.File, pathlib.Path("data").iterdir()))
    print(json.dumps([
        rows(from_file, file=shims.File("data/1")),
        rows(from_shards, {"num_proc": 2} if is_parallel else {}, shards=shards),
        rows(from_folder, folder=shims.File("data")),
    ]))
"""


def test_a_generator_runs_again_when_its_code_or_its_files_change_and_only_then(project):
    project.write("helpers.py", "def clean(line): return line.upper()")
    project.write("data/1", "a"), project.write("data/2", "b")
    assert project.run(SCRIPT) == [[["A"], True], [["a", "b"], True], [["a", "b"], True]]
    project.write("data/1", "a")  # a new stamp, with the same content
    assert project.run(SCRIPT) == [[["A"], False], [["a", "b"], False], [["a", "b"], False]]
    project.write("data/2", "c")
    project.write("helpers.py", "def clean(line): return line * 2")
    assert project.run(SCRIPT) == [[["aa"], True], [["a", "c"], True], [["a", "c"], True]]
    project.write("data/1", "d")
    assert project.run(SCRIPT)[0] == [["dd"], True]


def test_without_shims_a_changed_input_gives_stale_rows(project):
    script = """
        import datasets
        def rows(path):
            yield {"text": open(path).read()}
        for content in "ab":
            with open("input", "w") as file:
                file.write(content)
            print(datasets.Dataset.from_generator(rows, gen_kwargs={"path": "input"}, cache_dir="cache")[0]["text"])
    """
    assert project.run(script) == "a"
