"""Of several processes that reach a step together, one computes and the others wait for it."""

import importlib.metadata

import pytest

from ..support import needs

pytestmark = needs("datasets")

# A rank is a fork of the script. The ranks tell each other how far they are through stderr, which they share, and which
# `until` reads by a descriptor that no watch sees. So no test depends on how fast a process is.
START = """
import glob, os, signal, sys, time, traceback
import shims
from shims._inputs import waiting
LOG = os.open("../errors", os.O_RDONLY)
def say(text): os.write(2, f"<{text}>".encode())
def count(text): return os.pread(LOG, 1 << 20, 0).count(text.encode())
def until(text, times=1):
    for _ in range(3000):
        if count(text) >= times: return
        time.sleep(0.02)
    os._exit(9)
def rank(work):
    pid = os.fork()
    if pid: return pid
    try:
        say(f"got {sum(work()['x'])}")
    except BaseException:
        traceback.print_exc()
    os._exit(0)
def ranks(work, others=2):
    pids = [rank(work)]
    until("<computes>")
    pids += [rank(work) for _ in range(others)]
    for pid in pids: os.waitpid(pid, 0)
    show(count("<computes>"), count("waiting for another"), count("<got 15>"), glob.glob("data/*.lock"))
def f(row):
    if row["id"] == 0:
        say("computes")
        first_row()
    return {"x": row["id"]}
"""


def outcome(judge, script):
    """Return how many ranks computed, waited and got the right rows."""
    run = judge.copy.write(START + script).run()
    assert run.rows is not None and "shims failed" not in run.errors, run.errors
    *counts, lock_files = eval(run.rows)
    assert not lock_files
    return counts


@pytest.mark.parametrize("options", ["", "num_proc=2"])
def test_one_computes_and_the_others_hit(judge, options):
    script = f"import shims.why\ndef first_row(): until('waiting', 2)\nranks(lambda: ds.map(f, {options}))"
    assert outcome(judge, script) == [1, 2, 3]
    errors = (judge.copy.root / "errors").read_text()
    assert (errors.count(": miss"), errors.count(": hit")) == (1, 2)


def test_one_takes_over_from_a_holder_that_was_killed_though_its_fork_lives_on(judge):
    script = """
def first_row():
    until("waiting", 2)
    if count("<computes>") == 1:
        if not os.fork():
            until("<got", 2)
            os._exit(0)
        os.kill(os.getpid(), signal.SIGKILL)
waiting.PATIENCE_SECONDS = 1000
ranks(lambda: ds.map(f))
"""
    assert outcome(judge, script) == [2, 2, 2]


def test_all_compute_at_once_after_the_holder_has_failed(judge):
    script = """
def first_row():
    until("waiting", 2)
    if os.getpgid(0) == os.getpid(): raise ValueError
    until("<computes>", 3)
def work():
    if not count("<computes>"): os.setpgid(0, 0)
    return ds.map(f)
ranks(work)
"""
    assert outcome(judge, script) == [3, 2, 2]


def test_ranks_that_need_each_other_all_compute_once_one_has_lost_patience(judge):
    script = """
def first_row(): until("<computes>", 3)
def work():
    waiting.PATIENCE_SECONDS = 0.2 if count("waiting") else 1000
    return ds.map(f)
pids = [rank(work)]
until("<computes>")
pids.append(rank(work))
until("waiting")
ranks(work, others=0)
for pid in pids: os.waitpid(pid, 0)
show(count("<computes>"), count("waiting for another"), count("<got 15>"), glob.glob("data/*.lock"))
"""
    assert outcome(judge, script) == [3, 2, 3]


def test_progress_keeps_the_others_waiting(judge):
    """The clock of the rank that waits moves by a second at each look, and the holder is seen to progress at each."""
    script = """
class Clock:
    now = 0
    def monotonic(): return Clock.now
    def sleep(seconds):
        Clock.now += 1
        time.sleep(0.01)
        if Clock.now == 20: say("long")
        for path in glob.glob("data/*.lock"): waiting.show_progress("data", path[len("data/shims-"):-len(".lock")])
waiting.time, waiting.PATIENCE_SECONDS = Clock, 5
def first_row(): until("<long>")
ranks(lambda: ds.map(f), others=1)
"""
    assert outcome(judge, script) == [1, 1, 2]


@pytest.mark.parametrize("options", ["load_from_cache_file=False", "keep_in_memory=True"])
def test_nobody_waits_where_no_hit_can_come_of_it(judge, options):
    script = f"def first_row(): until('<computes>', 3)\nranks(lambda: ds.map(f, {options}))"
    assert outcome(judge, script) == [3, 0, 3]


def test_nobody_waits_for_a_step_that_is_known_to_run_each_time(judge):
    script = """
def first_row():
    os.environ["CHANGED"] = "1"
    if count("<known>"): until("<computes>", 4)
os.waitpid(rank(lambda: ds.map(f)), 0)
say("known")
ranks(lambda: ds.map(f))
"""
    assert outcome(judge, script) == [4, 0, 4]


def test_a_dry_run_does_not_wait_and_a_run_that_must_hit_does(judge):
    script = """
def first_row(): until("dry run stops"); until("waiting")
def work(switch):
    os.environ[switch] = "1"
    return ds.map(f)
pids = [rank(lambda: ds.map(f))]
until("<computes>")
pids += [rank(lambda: work(switch)) for switch in ("SHIMS_DRY_RUN", "SHIMS_MUST_HIT")]
for pid in pids: os.waitpid(pid, 0)
show(count("<computes>"), count("waiting for another"), count("<got 15>"), glob.glob("data/*.lock"))
"""
    assert outcome(judge, script) == [1, 1, 2]


def test_the_programs_own_timeout_ends_a_wait(judge):
    script = """
def first_row(): until("TimeoutError")
def alarm(*arguments): raise TimeoutError
signal.signal(signal.SIGUSR1, alarm)
holder = rank(lambda: ds.map(f))
until("<computes>")
other = rank(lambda: ds.map(f))
until("waiting")
while not count("TimeoutError"): time.sleep(0.2); os.kill(other, signal.SIGUSR1)
for pid in (holder, other): os.waitpid(pid, 0)
show(count("<computes>"), count("waiting for another"), count("<got 15>"), glob.glob("data/*.lock"))
"""
    assert outcome(judge, script) == [1, 1, 1]


def test_a_process_never_waits_for_itself(judge):
    script = """
from concurrent.futures import ThreadPoolExecutor
def first_row():
    if count("<computes>") == 1: ds.map(f)
    elif count("<threads>"): until("<computes>", 4)
ds.map(f)
say("threads")
with ThreadPoolExecutor(2) as pool: list(pool.map(lambda _: ds.select([0]).map(f), range(2)))
show(count("<computes>"), count("waiting for another"), glob.glob("data/*.lock"))
"""
    assert outcome(judge, script) == [4, 0]


def test_all_compute_on_a_file_system_without_locks(judge):
    script = """
import errno, fcntl
def refuse(*arguments): raise OSError(errno.ENOLCK, "No locks available")
fcntl.lockf = refuse
def first_row(): until("<computes>", 3)
ranks(lambda: ds.map(f))
"""
    assert outcome(judge, script) == [3, 0, 3]


TORCHRUN = """
import shims.auto, datasets, os, time, torch, torch.distributed as dist
from shims._inputs import waiting
dist.init_process_group("gloo")
if dist.get_rank() == 0:
    datasets.Dataset.from_dict({"n": [1, 2]}).save_to_disk("data")
dist.barrier()
def alone(row):
    os.write(1, b"<alone>")
    time.sleep(0.5)
    return {"n": 10 * row["n"]}
def together(row):
    parts = [torch.zeros(1), torch.zeros(1)]
    dist.all_gather(parts, torch.tensor([float(row["n"])]))
    return {"n": int(sum(parts))}
ds = datasets.load_from_disk("data").map(alone)
dist.barrier()
waiting.PATIENCE_SECONDS = 0.5
os.write(1, str(list(ds.map(together)["n"])).encode())
dist.destroy_process_group()
"""


@needs("torch")
def test_under_torchrun_one_rank_computes_unless_the_function_gathers_from_all(project):
    if importlib.metadata.version("torch").startswith("1."):
        pytest.skip("this release of torchrun has other options")
    # The ranks meet through files, as a TCP store would listen on every address.
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint={project.root / 'meeting'}", "--rdzv-conf=store_type=file"]
    local = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    options = ["--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting]
    done = project.python("-m", "torch.distributed.run", *options, project.write("ranks.py", TORCHRUN), env=local)
    assert (done.stdout.count("<alone>"), done.stdout.count("[20, 40]")) == (2, 2)
