import gzip
import os
from pathlib import Path

import pytest

import shims

from ..support import needs
from .handles import activated

pytestmark = needs("datasets")
active = activated("datasets")


def streamed(text="a\n1\n2\n", name="a.txt", kind="text", **options):
    import datasets

    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(gzip.compress(text.encode(), mtime=0) if name.endswith(".gz") else text.encode())
    # Not `load_dataset`, which tells the Hub of each use.
    module = __import__(f"datasets.packaged_modules.{kind}.{kind}", fromlist=["_"])
    files = datasets.data_files.DataFilesDict
    files = getattr(files, "from_patterns", None) or files.from_local_or_remote
    builder = getattr(module, kind.title())(data_files=files({"train": [name]}), **options)
    return builder.as_streaming_dataset("train")


def lines(paths):
    for path in paths:
        yield {"text": Path(path).read_text()}


def keys_before_and_after_use():
    import datasets

    streams = [streamed(), streamed('{"a": 1}', "a.jsonl", "json"), streamed(name="a.txt.gz")]
    streams += [streamed().map(lambda row: row).filter(lambda row: True).shuffle(seed=1).take(1)]
    streams += [datasets.IterableDataset.from_generator(lines, gen_kwargs={"paths": ["a.txt"]})]
    streams += [datasets.interleave_datasets([streams[0], streams[2]], [0.5, 0.5], seed=1)]
    before = list(map(shims.fingerprint, streams))
    assert all(map(list, streams))
    return [before, list(map(shims.fingerprint, streams))]


def test_a_stream_has_one_key_in_every_process_and_folder_and_after_use(active, project):
    import datasets

    script = """
        import shims.auto, json
        from tests.libraries.test_datasets import keys_before_and_after_use

        print(json.dumps(keys_before_and_after_use()))
    """
    before, after = project.run(script, env={"PYTHONPATH": str(Path(__file__).parents[2])})
    if hasattr(datasets.iterable_dataset, "ArrowExamplesIterable"):  # older versions hide the builder in a closure
        os.mkdir("other")
        os.chdir("other")
    assert keys_before_and_after_use() == [before, before] == [after, after] and len(set(before)) == 6


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz"])
def test_a_stream_follows_its_files(active, name):
    import datasets

    held = [streamed(name=name), datasets.IterableDataset.from_generator(lines, gen_kwargs={"paths": [name]})]
    before = list(map(shims.fingerprint, held))
    streamed("a\n3\n4\n", name)
    assert not set(before) & set(map(shims.fingerprint, held))


def test_its_options_functions_seeds_and_epoch_count(active):
    later = streamed().shuffle(seed=1)
    later.set_epoch(1)
    streams = [streamed(), streamed(sample_by="document"), streamed().skip(1), streamed().take(1), later]
    streams += [streamed().shuffle(seed=seed) for seed in (1, 2)]
    streams += [streamed().map(function) for function in (lambda row: {"b": 1}, lambda row: {"b": 2})]
    assert len(set(map(shims.fingerprint, streams))) == len(streams)


def test_a_place_to_resume_from_counts(active):
    stream, resumed = streamed(), streamed()
    if not hasattr(stream, "state_dict"):
        pytest.skip("this version can't resume")
    next(iter(stream))
    resumed.load_state_dict(stream.state_dict())
    assert shims.fingerprint(stream) == shims.fingerprint(streamed()) != shims.fingerprint(resumed)
