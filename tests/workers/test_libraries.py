"""The workers of datasets and of torch's DataLoader."""

from ..support import needs

STRICT = {"SHIMS_STRICT": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}
OUTCOME = """
    def outcome(function):
        try:
            return function()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
"""


def as_notebook(project, cell, **variables):
    project.write("cell.py", OUTCOME + cell)
    return project.report("-c", "exec(open('cell.py').read())", env={**STRICT, **variables})


@needs("torch")
def test_a_notebooks_dataset_and_lambda_reach_a_loader_and_its_failures_are_explained(project):
    cell = """
    import shims.auto, json, os, signal, torch
    from torch.utils.data import DataLoader, Dataset, IterableDataset

    POWER = 2

    class Squares(Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.tensor(index**POWER)

    class Stream(IterableDataset):
        def __init__(self):
            self.episodes = (n for n in range(3))
        def __iter__(self):
            return self.episodes

    def load(data, collate, method):
        options = {"num_workers": 1, "multiprocessing_context": method, "worker_init_fn": lambda worker: None}
        return outcome(lambda: list(DataLoader(data, 2, collate_fn=collate, **options)))

    print(json.dumps([
        load(Squares(), lambda rows: sum(rows).item(), "spawn"),
        load(Stream(), list, "spawn"),
        load([1], lambda rows: {"rows": (row for row in rows)}, "fork"),
        load([1], lambda rows: os.kill(os.getpid(), signal.SIGKILL), "fork"),
    ]))
    """
    batches, held, returned, killed = as_notebook(project, cell)
    assert batches == [1, 13]
    assert held.startswith("TypeError: cannot pickle 'generator' object, at Stream.episodes\nCreate it in the worker")
    assert returned.startswith("TypeError") and "cannot pickle 'generator' object, at ['rows']" in returned
    assert killed.startswith("RuntimeError") and "(SIGKILL). The system does that when memory runs out" in killed


@needs("torch", "datasets")
def test_map_gets_its_rows_or_its_error_where_it_would_hang(project):
    project.write(
        "corpus.py",
        """
        import datasets

        def double(n):
            return 2 * n

        rows = datasets.Dataset.from_dict({"n": [1, 2]}).map(lambda row: {"n": double(row["n"])}, num_proc=2)
        """,
    )
    cell = """
    import shims.auto, corpus, json, os, signal, torch

    class Rejected(Exception):
        def __init__(self, row, why):
            super().__init__(f"row {row}: {why}")

    def reject(row):
        raise Rejected(2, "empty")

    def score(row):
        return {"n": (torch.ones(256, 512) * row["n"]).relu().sum().item() / 256 / 512}

    def mapped(function):
        return list(corpus.rows.map(function, num_proc=2)["n"])

    try:
        mapped(reject)
    except Rejected as error:
        caught = str(error)
    score({"n": 1})  # starts torch's threads
    scores = mapped(score)
    killed = outcome(lambda: mapped(lambda row: os.kill(os.getpid(), signal.SIGKILL)))
    print(json.dumps([list(corpus.rows["n"]), caught, scores, torch.get_num_threads(), killed]))
    """
    *results, killed = as_notebook(project, cell, OMP_NUM_THREADS="2")
    assert results == [[2, 4], "row 2: empty", [2, 4], 2]
    assert "killed by signal 9 (SIGKILL). The system does that when memory runs out" in killed
