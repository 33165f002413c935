"""A real Jupyter kernel, whose cells have no file for a spawned worker to run."""

import json
import textwrap

import pytest

from ..support import needs

pytestmark = needs("ipykernel", "jupyter_client", "datasets", "pydantic", wide=True)


@pytest.fixture(scope="module")
def run_cell(tmp_path_factory):
    from jupyter_client import KernelManager

    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(transport="ipc", ip=str(folder / "socket"), connection_file=str(folder / "kernel.json"))
    manager.start_kernel(cwd=str(folder))
    client = manager.client()
    client.start_channels()

    def run(source):
        """Returns what the cell prints, as JSON."""
        messages = []
        reply = client.execute_interactive(textwrap.dedent(source), timeout=600, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", "\n".join(reply["content"]["traceback"])
        printed = "".join(each["content"]["text"] for each in messages if each["content"].get("name") == "stdout")
        return json.loads(printed or "null")

    try:
        client.wait_for_ready(600)
        run("import shims.auto, json, multiprocessing, pydantic")
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_runs_each_cell_as_it_is_now(run_cell, method):
    cell = """
        class Word(pydantic.BaseModel):
            text: str

            @pydantic.field_validator("text")
            @classmethod
            def clean(cls, text):
                return text.{}() + SUFFIX

        def parse(text):
            return Word(text=text)

        (word,) = pool.map(parse, ["aB"])
        print(json.dumps([type(word) is Word, word.text]))
    """
    run_cell(f"pool = multiprocessing.get_context({method!r}).Pool(1); SUFFIX = '!'")
    assert run_cell(cell.format("upper")) == [True, "AB!"]
    run_cell("SUFFIX = '?'")
    assert run_cell(cell.format("lower")) == [True, "ab?"]
    run_cell("pool.terminate()")


def test_a_spawned_map_finds_the_notebooks_globals_and_follows_them(run_cell):
    run_cell("""
        import datasets, functools, multiprocess, types

        multiprocess.set_start_method("spawn", force=True)
        datasets.disable_progress_bars()
        datasets.Dataset.from_dict({"text": ["abc"]}).save_to_disk("data")
        settings = types.SimpleNamespace(width=2)

        @functools.lru_cache
        def shorten(text):
            return text[: settings.width]

        def cut(row):
            with open("calls", "a") as calls:
                calls.write("x")
            return {"text": shorten(row["text"])}
    """)
    cell = "print(json.dumps([datasets.load_from_disk('data').map(cut, num_proc=1)[0]['text'], open('calls').read()]))"
    assert [run_cell(cell), run_cell(cell)] == [["ab", "x"], ["ab", "x"]]
    assert run_cell(f"settings.width = 1; {cell}") == ["a", "xx"]
