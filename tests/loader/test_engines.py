"""Every engine, as a real local cluster. Each is started once, by job.py, which runs all the cases on it."""

import functools
import json
import re
import shutil
from pathlib import Path

import pytest

from ..support import Project, needs
from ..workers import failures
from .clusters import METHODS, WORKERS

HERE = Path(__file__).parent
MANUAL = (HERE.parent.parent / "docs/workers.md").read_text(encoding="utf-8")
PREAMBLE, *EXAMPLES = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
PRINTED = re.search(r"prints `(.*?)`", MANUAL)[1]

# The cluster in clusters.py: the libraries that it needs, its engines, and the imports of the manual's examples for it.
CLUSTERS = {
    "pools": ([], [f"{pool}-{method}" for pool in ("multiprocessing", "futures") for method in METHODS], "concurrent"),
    "datasets": (["datasets"], ["datasets"], "datasets"),
    "dataloader": (["torch"], [f"dataloader-{method}" for method in METHODS], "torch"),
    "loky": (["joblib"], ["joblib"], "joblib"),
    "dask": (["distributed"], ["dask", "dask-scatter"], "distributed"),
    "ray": (["ray"], ["ray-tasks", "ray-closure", "ray-actor"], "ray"),
    "spark": (["pyspark"], ["spark-rdd", "spark-udf"], "pyspark"),
}
ROWS = [2, 0, 1, 0]

pytestmark = needs("fugashi", "unidic_lite", "transformers", "pycrfsuite")


def marks(cluster):
    return [needs(*CLUSTERS[cluster][0])]


def examples(cluster):
    return [example for example in EXAMPLES if example.split()[1].startswith(CLUSTERS[cluster][2])]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def run(cluster):
        project = Project(tmp_path_factory.mktemp(cluster))
        for name in ("job", "clusters", "streams", "lexicon"):
            shutil.copy(HERE / f"{name}.py", project.root)
        shutil.copy(failures.__file__, project.root)
        project.write("texts.txt", "日本の菓子\n外国人参政権\n")
        scripts = [f"example{number}.py" for number, _ in enumerate(examples(cluster))]
        for script, example in zip(scripts, examples(cluster)):
            project.write(script, PREAMBLE + example)
        folders = {"PYTHONPATH": "", "LOADS": "loads", "SHIMS_PATH": "elsewhere", "SHIMS_CACHE": "cache"}
        environment = {name: str(project.root / folder) for name, folder in folders.items()}
        project.python("job.py", cluster, *scripts, env={**environment, "HF_DATASETS_OFFLINE": "1"})
        return json.loads((project.root / "report.json").read_text())

    return run


@pytest.fixture(
    params=[
        pytest.param((cluster, name), id=name, marks=marks(cluster))
        for cluster, (_, names, _) in CLUSTERS.items()
        for name in names
    ]
)
def engine(request, reports):
    cluster, name = request.param
    report = reports(cluster)
    return {**report[name], "name": name, "loop": report["loop"], "driver": report["driver"]}


def test_a_tagger_a_tokenizer_and_a_model_give_the_rows_of_a_plain_loop(engine):
    assert engine["rows"] == engine["loop"]
    assert engine["loop"][0][1:] == [[2, 5, 6, 7, 3], ["place", "particle", "food"]]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("missing", r"cannot rebuild lexicon.Native: \S+ is missing"),
        ("method", r"cannot rebuild lexicon.Native: \S+ is missing"),
        ("changed", r"cannot rebuild lexicon.Native: \S+ changed since it was loaded"),
        ("absent", r"cannot rebuild rare_\w+.Native: ModuleNotFoundError"),
    ],
)
def test_the_driver_hears_why_a_worker_cannot_rebuild(engine, case, message):
    # Workers that are forked for each job inherit the library; and the DataLoader's, the object itself.
    if engine["name"] == "dataloader-fork" or (engine["name"], case) == ("datasets", "absent"):
        assert engine[case] == ROWS
    else:
        assert re.search(message, engine[case])


@pytest.mark.parametrize("case", ["moved", "embedded"])
def test_workers_find_a_file_that_is_not_at_the_drivers_path(engine, case):
    assert engine[case] == ROWS


def test_an_exception_that_would_not_load_comes_back_with_its_class_message_and_fields(engine):
    if "errors" not in engine:
        pytest.skip("tests/workers has datasets and DataLoaders, and Spark sends only the text")
    assert engine["errors"] == failures.EXPECTED


def test_many_tasks_load_the_model_once_per_worker(engine):
    loads = [process for process in engine["loads"] if process != engine["driver"]]
    if engine["name"] == "dask":  # it keeps each task's own copy alive, and those must not share
        assert WORKERS <= len(loads) <= 10
    else:
        assert len(loads) == len(set(loads)) < 10
        assert loads or engine["name"] == "dataloader-fork"


@pytest.mark.parametrize("cluster", [pytest.param(cluster, marks=marks(cluster)) for cluster in CLUSTERS])
def test_the_manuals_examples_run(reports, cluster):
    printed = [output for name, output in reports(cluster).items() if name.startswith("example")]
    assert printed and printed == [PRINTED + "\n"] * len(examples(cluster))


def test_every_example_belongs_to_a_cluster():
    assert sorted(example for cluster in CLUSTERS for example in examples(cluster)) == sorted(EXAMPLES)


RANKS = """
    import shims.auto
    import datasets, fugashi, json, os, torch, torch.distributed as ranks

    rank = int(os.environ["RANK"])
    ranks.init_process_group("gloo", f"file://{os.path.abspath('group')}", rank=rank, world_size=2)
    tagger, weights = fugashi.Tagger("-Owakati"), torch.arange(3)

    def encode(row):
        with open("calls", "a") as calls:
            calls.write(os.environ["LOCAL_RANK"])
        return {"words": tagger.parse(row["text"]), "weight": int(weights.sum())}

    if rank == 0:
        datasets.Dataset.from_dict({"text": ["日本の菓子", "菓子"]}).save_to_disk("data")
    else:
        tagger("a tagger that was used keeps its key")
        ranks.barrier()
    mapped = datasets.load_from_disk("data").map(encode)
    if rank == 0:
        ranks.barrier()
    with open(f"rows{rank}", "w") as rows:
        json.dump(list(mapped["words"]), rows)
    ranks.barrier()
    ranks.destroy_process_group()
"""


@needs("torch", "datasets")
def test_under_torchrun_rank_one_hits_the_cache_of_rank_zero(project):
    # The ranks meet through files, as a TCP store would listen on every address.
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={project.root / 'meeting'}", "--rdzv-conf=store_type=file"]
    local = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "PYTHONHASHSEED": "random"}
    options = ["--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting]
    project.python("-m", "torch.distributed.run", *options, project.write("ranks.py", RANKS), env=local)
    assert (project.root / "calls").read_text() == "00"
    assert [json.loads((project.root / f"rows{rank}").read_text()) for rank in (0, 1)] == [["日本 の 菓子", "菓子"]] * 2
