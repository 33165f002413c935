"""Tensors, models and steps on a GPU. These skip where there is none."""

import shutil

import pytest

from ..support import needs

pytestmark = [needs("torch", "datasets"), pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a GPU")]

KEYS = """
    import shims.auto, copy, io, json, pickle, shims, torch

    def seeded(make):
        torch.manual_seed(0)
        return make()

    def grid():
        return torch.arange(12.0, device="cuda").reshape(3, 4)

    def run(obj):
        if isinstance(obj, torch.Generator):
            return obj.get_state().tolist()
        if isinstance(obj, torch.nn.Module):
            output = obj(grid()[None])
            return (output[0] if isinstance(output, tuple) else output).tolist()
        return str((obj.device, obj.dtype, obj.to_dense().resolve_conj().to(torch.complex64).tolist()))

    MAKERS = {
        "plain": grid,
        "other values": lambda: grid() + 1,
        "on the cpu": lambda: grid().cpu(),
        "transposed": lambda: grid().t(),
        "expanded": lambda: grid()[0].expand(3, 4),
        "bfloat16": lambda: grid().bfloat16(),
        "float8": lambda: grid().to(torch.float8_e4m3fn),
        "conjugate": lambda: (grid() * 1j).conj(),
        "sparse": lambda: grid().to_sparse(),
        "compressed": lambda: grid().to_sparse_csr(),
        "generator": lambda: torch.Generator("cuda").manual_seed(1),
        "other generator": lambda: torch.Generator("cuda").manual_seed(2),
        "linear": lambda: torch.nn.Linear(4, 2).cuda(),
        "lstm": lambda: torch.nn.LSTM(4, 2).cuda(),
        "encoder": lambda: torch.nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).cuda().eval(),
        "scripted": lambda: torch.jit.script(torch.nn.Linear(4, 3).cuda()),
        "compiled": lambda: torch.compile(torch.nn.Linear(4, 5).cuda(), backend="eager"),
    }
    report = {}
    for name, make in MAKERS.items():
        obj = seeded(make)
        key = shims.fingerprint(obj)
        result = run(obj)
        twins = [pickle.loads(pickle.dumps(obj)), copy.deepcopy(obj)]
        are_same = [run(twin) == result and shims.fingerprint(twin) == key for twin in twins]
        report[name] = [key, shims.fingerprint(obj) == key, *are_same]
    print(json.dumps(report))
"""


def test_tensors_and_models_keep_their_key_and_travel(project):
    report = project.run(KEYS)
    assert report == project.run(KEYS)
    assert {name: verdicts for name, (_, *verdicts) in report.items() if not all(verdicts)} == {}
    assert len({key for key, *_ in report.values()}) == len(report)


STEP = """
    import shims.auto, datasets, json, os, sys, torch

    if not os.path.exists("data"):
        datasets.Dataset.from_dict({"n": [1, 2]}).save_to_disk("data")
    exec(sys.argv[1])
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Conv1d(64, 64, 3), torch.nn.Linear(254, 256), torch.nn.Dropout()).cuda()

    def score(row):
        with open("calls", "a") as calls, torch.no_grad():
            calls.write("x")
            return {"score": model(torch.rand(8, 64, 256).cuda() * row["n"]).double().sum().item()}

    open("calls", "w").close()
    rows = datasets.load_from_disk("data").map(score, load_from_cache_file=len(sys.argv) == 2)
    print(json.dumps([list(rows["score"]), torch.rand(1, device="cuda").item(), os.path.getsize("calls")]))
"""


def test_a_step_hits_and_leaves_the_generator_as_a_run_does(project):
    *first, calls = project.run(STEP, "")
    assert (calls, project.run(STEP, "")) == (2, [*first, 0])


@pytest.mark.parametrize(
    "setting",
    [
        "torch.set_float32_matmul_precision('high')",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.backends.cudnn.allow_tf32 = False",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.set_default_device('cuda')",
    ],
)
def test_a_setting_that_changes_the_rows_is_a_miss(project, setting):
    before = project.run(STEP, "")
    after = project.run(STEP, setting)
    assert before[0] != project.run(STEP, setting, "afresh")[0] == after[0]


WORKERS = """
    import shims.auto, datasets, json, multiprocess, torch

    weights = torch.arange(3.0, device="cuda")

    class Overflow(Exception):
        def __init__(self, *, values):
            super().__init__("too large")
            self.values = values

    def overflow():
        raise Overflow(values=weights * 2)

    def caught(pool, function):
        try:
            pool.apply(function)
        except Exception as error:
            return [type(error).__name__, error.values.tolist() if hasattr(error, "values") else None]

    loader = torch.utils.data.DataLoader(
        [1, 2], num_workers=1, collate_fn=lambda rows: (weights.sum() * rows[0]).item(), multiprocessing_context="spawn"
    )
    report = [list(loader)]
    with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
        report.append(pool.apply(lambda: [weights.device.type, weights.sum().item()]))
        weights += 1
        report.append(pool.apply(lambda: weights.sum().item()))
        report += [caught(pool, overflow), caught(pool, lambda: torch.empty(1 << 42, device="cuda"))]
    multiprocess.set_start_method("spawn", force=True)
    rows = datasets.Dataset.from_dict({"n": [1, 2]}).map(lambda row: {"n": weights[row["n"]].item()}, num_proc=2)
    print(json.dumps([*report, list(rows["n"])]))
"""


def test_a_notebooks_tensor_reaches_spawned_workers_and_their_errors_come_back(project):
    project.write("cell.py", WORKERS)
    report = project.report("-c", "exec(open('cell.py').read())")
    assert report == [[3, 6], ["cuda", 3], 6, ["Overflow", [2, 4, 6]], ["OutOfMemoryError", None], [2, 3]]


def test_a_step_on_the_cpu_leaves_cuda_free_for_forked_workers(project):
    script = """
        import shims.auto, datasets, json, torch

        torch.manual_seed(0)
        model = torch.nn.Linear(2, 1)
        rows = datasets.Dataset.from_dict({"n": [1, 2]}).map(lambda row: {"m": model(torch.ones(2)).item()})
        rows = rows.map(lambda row: {"on": model.cuda()(torch.ones(2).cuda()).device.type}, num_proc=2)
        print(json.dumps([torch.cuda.is_initialized(), list(rows["on"])]))
    """
    assert project.run(script) == [False, ["cuda", "cuda"]]
