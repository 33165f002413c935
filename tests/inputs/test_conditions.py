"""Steps under bad conditions, in workers of every kind, and the switches."""

import os
import subprocess
import sys

import pytest

from ..support import LANE, needs

pytestmark = needs("datasets")

READER = "def f(row): return {'x': open(chr(119)).read()}\n"
JOB = READER + "ds = ds.map(f)\n--- w\n«a|b»"


def test_a_result_that_was_cut_short_is_a_miss(judge):
    copy = judge.copy.write(JOB)
    rows = copy.run().rows
    (result,) = copy.folder.glob("data/cache-*.arrow")
    result.write_bytes(result.read_bytes()[:100])
    assert copy.run()[:2] == (rows, 1)


@pytest.mark.parametrize("workers", [None, 2])
def test_a_hit_writes_nothing_but_its_time_and_adds_no_audit_hook(judge, workers):
    """So a read-only folder hits. Permissions wouldn't show that to root."""
    text = f"""
        import os, sys
        events = []
        def hear(event, arguments):
            is_write = event == "open" and arguments[2] & (os.O_WRONLY + os.O_RDWR) and "data" in str(arguments[0])
            is_write = is_write or event in ("os.rename", "os.link", "os.remove", "os.utime")
            is_write = is_write and not (event == "os.utime" and str(arguments[0]).endswith(".use"))
            if event == "sys.addaudithook" or (is_write and "/shims/why/" not in str(arguments)):
                events.append(event)
        sys.addaudithook(hear)
        ds.map(lambda row: {{"x": open("w").read()}}, num_proc={workers})
        show(sorted(set(events)))
        --- w
        a
    """
    copy = judge.copy.write(text)
    assert copy.run().rows != "[[]]"
    assert copy.run().rows == "[[]]"


def test_everything_is_unwrapped_after_a_step_also_one_that_fails(judge):
    text = """
        import builtins, concurrent.futures as futures, importlib, os, threading
        now = lambda: (os.stat, os.getcwd, type(os.environ).__getitem__, builtins.__import__, len(os.supports_fd))
        now = lambda now=now: (now(), os.open, threading.Thread.start, futures.ThreadPoolExecutor.submit)
        before, errors = now(), []
        for function in (lambda row: {"x": __import__("os").sep}, lambda row: 1 / 0):
            try:
                ds.map(function)
            except ZeroDivisionError as error:
                errors.append(error)
        try:
            Dataset.from_generator(lambda: ({"x": x} for x in [1, "a", [2]] * 999), writer_batch_size=1)
        except Exception as error:
            errors.append(error)
        show(now() == before, len(errors))
    """
    assert judge.copy.write(text).run().rows == "[True, 2]"


CRASH = """
    import os, time
    def f(row):
        open("calls", "a").write(str(row["id"]))
        if row["id"] == 5 and os.environ.get("RANK"):
            while not any(name.endswith(".record") for name in os.listdir("/proc/self/cwd/data")):
                time.sleep(0.05)
            raise RuntimeError
        return {"x": open(f"{row['id'] // 3}").read()}
    ds = ds.map(f, num_proc=2)
    --- 0
    «a|b»
    --- 1
    c
"""


def computed_rows(copy):
    calls = copy.folder / "calls"
    found = "".join(sorted(calls.read_text())) if calls.exists() else ""
    calls.write_text("")
    return found


@pytest.mark.parametrize(("side", "computed"), [(1, "5"), (2, "0125")])
def test_a_shard_that_survived_a_crash_is_used_if_its_inputs_hold(judge, side, computed):
    copy = judge.copy.write(CRASH)
    assert copy.run(RANK="1").rows is None
    computed_rows(copy)
    assert copy.write(CRASH, side).run().rows == judge.truth(CRASH, side)
    if LANE == "2022":  # only whole shards are kept there
        computed = computed.replace("5", "345")
    assert computed_rows(copy) == computed
    assert copy.run().computed == 0


def test_also_when_the_rerun_has_no_workers_if_datasets_can_do_that(judge):
    copy = judge.copy.write(CRASH)
    assert copy.run(RANK="1").rows is None
    computed_rows(copy)
    assert copy.write(CRASH.replace("num_proc=2", "")).run().rows == judge.truth(CRASH)
    assert computed_rows(copy) == ("012345" if LANE == "2022" else "5")
    assert copy.run().computed == 0


def test_only_the_shard_whose_file_changed_is_computed_again(judge):
    copy = judge.copy.write(CRASH)
    copy.run()
    computed_rows(copy)
    assert copy.write(CRASH, 2).run().rows == judge.truth(CRASH, 2)
    assert computed_rows(copy) == "012"


def test_a_worker_that_takes_two_shards_records_what_it_read_for_both(judge):
    text = "import h\nds = ds.map(h.f, num_proc=6)\n--- h.py\nimport functools\n"
    text += "get = functools.lru_cache(lambda: open(chr(119)).read())\nf = lambda row: {'x': get()}\n--- w\n«a|b»"
    judge.assert_follows(text)


@pytest.mark.parametrize("step", ["ds.map(h.f, num_proc=2)", "Dataset.from_generator(h.g, **h.SHARDS)"])
def test_spawned_workers_record_though_they_never_import_shims_auto(judge, step):
    text = f"""
        import h, inspect, multiprocess
        if __name__ == "__main__":
            import shims.auto
            multiprocess.set_start_method("spawn", force=True)
            if "num_proc" not in inspect.signature(Dataset.from_generator).parameters:
                del h.SHARDS["num_proc"]
            show(set({step}["x"]))
        --- h.py
        SHARDS = {{"gen_kwargs": {{"parts": [0, 1]}}, "num_proc": 2}}
        def f(row): return {{"x": open(chr(119)).read()}}
        def g(parts): yield from map(f, parts)
        --- w
        «a|b»"""
    runs = [judge.copy.write(text, side).run(fresh=True) for side in (1, 1, 2)]
    assert [run[:2] for run in runs] == [("[{'a'}]", 1), ("[{'a'}]", 0), ("[{'b'}]", 1)]


def test_ranks_that_map_at_once_get_their_own_rows_and_leave_one_copy_of_each(judge):
    text = """
        import os, sys, time
        ds = load_from_disk(os.path.abspath("data"))
        os.chdir(sys.argv.pop())
        def f(row):
            time.sleep(0.1)
            return {"x": open("w").read()}
        show(set(ds.map(f)["x"]), set(Dataset.from_generator(lambda: [f(0)])["x"]))
        --- a/w
        a
        --- b/w
        b"""
    copy = judge.copy.write(text)
    variables = {**os.environ, "SHIMS_AUTO": "1", "HF_DATASETS_CACHE": str(copy.root / "datasets")}
    options = {"cwd": copy.folder, "env": variables, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([sys.executable, "main.py", folder], **options) for folder in "aab"]
    expected = [repr([{text}] * 2) for text in ("a\n", "a\n", "b")]
    assert [rank.communicate()[0].splitlines()[-1] for rank in ranks] == expected
    assert len(list(copy.folder.glob("data/cache-*"))) == 2
    assert [copy.run(folder)[:2] for folder in "ab"] == [(rows, 0) for rows in expected[1:]]


@pytest.mark.parametrize("step", ["ds.map(f)", "Dataset.from_generator(lambda: [f(0)])"])
def test_a_kill_at_any_write_leaves_nothing_wrong_behind(judge, step):
    text = f"""
        import os, sys
        left = int(sys.argv.pop())
        def hear(event, arguments):
            global left
            if event in ("os.rename", "os.remove") or (event == "open" and ".record" in str(arguments[0])):
                left -= 1
                left or os._exit(9)
        sys.addaudithook(hear)
        {READER}
        show(set({step}["x"]))
    """
    copy = judge.copy.write(text)
    for count in range(1, 100):
        for path in copy.records():
            path.unlink()
        (copy.folder / "w").write_text("old")
        if copy.run(str(count)).rows is not None:
            break
        for content in ("new", "old"):
            (copy.folder / "w").write_text(content)
            assert copy.run("-1").rows == repr([{content}])
    assert 3 < count < 99


def test_cleanup_cache_files_takes_records_with_their_files(judge):
    text = READER + "first = ds.map(f, num_proc=2)\nsecond = first.map(lambda row: {'y': 1})\n"
    copy = judge.copy.write(text + "show(second.cleanup_cache_files())\n--- w\na")
    assert copy.run().rows == "[2]"
    assert len(copy.records()) == len(list(copy.folder.glob("data/cache-*"))) == 1


def test_a_forced_recompute_is_followed_by_later_steps_and_runs(judge):
    text = "import os\nf = lambda row: {'x': dict(os.environb)[bytes([86])]}\n"
    text += "ds = ds.map(f, load_from_cache_file=«True|False»).map(lambda row: {'y': row['x']})\nshow(set(ds['y']))"
    runs = [judge.copy.write(text, side).run(V=value).rows for side, value in ((1, "a"), (2, "b"), (1, "c"))]
    assert runs == ["[{b'a'}]", "[{b'b'}]", "[{b'b'}]"]


@pytest.mark.parametrize("workers", [None, 2])
def test_forced_recomputes_leave_no_more_copies_than_are_in_use(judge, workers):
    text = f"""
        import glob, os
        augment = lambda: ds.map(lambda row: {{"x": os.urandom(4)}}, load_from_cache_file=False, num_proc={workers})
        kept = augment()
        before = kept[:]
        for epoch in range(6):
            last = augment()
        import pickle
        show(len(glob.glob("data/cache-*")), len(glob.glob("data/*.record")), pickle.loads(pickle.dumps(kept))[:] == before)
    """
    copy, count = judge.copy.write(text), 3 * (workers or 1)
    assert [copy.run().rows, copy.run().rows] == [repr([count, count, True])] * 2


def test_a_forced_recompute_also_replaces_the_result_under_the_key_of_the_unloaded_model(judge):
    text = """
        import os, re, sys
        P = None
        def f(row):
            global P
            P = P or re.compile("a")
            return {"x": os.urandom(4)}
        ds.map(f).map(lambda row: {"y": row["x"]})
        sys.argv[1:] and ds.map(f, load_from_cache_file=False)
        first = ds.map(f)
        show(first.map(lambda row: {"y": row["x"]})[0]["y"] == first[0]["x"])
    """
    copy = judge.copy.write(text)
    assert [copy.run("force").rows, copy.run().rows] == ["[True]"] * 2


def test_a_cache_that_was_moved_hits(judge):
    copy = judge.copy.write("import sys\nds = load_from_disk(sys.argv[1]).map(lambda row: {'x': 1})")
    (copy.folder / "alice").mkdir()
    (copy.folder / "data").rename(copy.folder / "alice" / "data")
    (copy.folder / "data").symlink_to(copy.folder / "alice" / "data")
    assert copy.run("alice/data").computed == 1
    (copy.folder / "alice").rename(copy.folder / "bob")
    (copy.folder / "data").unlink()
    (copy.folder / "data").symlink_to(copy.folder / "bob" / "data")
    done = copy.run("bob/data", SHIMS_MUST_HIT="1")
    assert done.rows is not None, done.errors


def test_a_worker_that_cannot_pass_on_what_it_read_voids_the_whole_record(judge):
    text = """
        import inspect, os, resource, signal, sys
        def rows(parts):
            for part in parts:
                if part and os.environ.get("RANK"):  # as on a full disk
                    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
                    [os.path.exists(os.urandom(40).hex()) for _ in range(500)]
                yield {"x": open(chr(119)).read() if part else ""}
        has_workers = "num_proc" in inspect.signature(Dataset.from_generator).parameters
        ds = Dataset.from_generator(rows, gen_kwargs={"parts": [0, 1]}, **{"num_proc": 2} if has_workers else {})
        --- w
        «a|b»"""
    judge.copy.write(text).run(RANK="1")
    assert judge.copy.write(text, 2).run().rows == judge.truth(text, 2)


def test_a_function_that_returns_nothing_runs_every_time_and_keeps_the_dataset(judge):
    copy = judge.copy.write("calls = []\nshow(ds.map(calls.append)._fingerprint == ds._fingerprint, len(calls))")
    assert [copy.run().rows, copy.run().rows] == ["[True, 6]"] * 2


UNSEEN = "import os\nserver = lambda row: dict(os.environb)[bytes([86])] if row == 5 else b''\n"


@pytest.mark.parametrize(
    "step",
    [
        "ds.map(lambda row: {'x': server(row['id'])})",
        "ds.map(lambda rows: {'x': list(map(server, rows['id']))}, batched=True)",
        "ds.select([5, 1, 2]).filter(lambda row: server(row['id']) != b'b')",
        "Dataset.from_generator(lambda: ({'x': server(n)} for n in range(6)))",
    ],
)
def test_the_check_finds_what_is_out_of_sight(judge, step):
    copy = judge.copy.write(f"{UNSEEN}ds = {step}")
    first = copy.run(V="a")
    assert copy.run(V="b")[:2] == (first.rows, 0), "it is off by default"
    assert copy.run(V="a", SHIMS_VERIFY="true") == (first.rows, 0, "")
    checked = copy.run(V="b", SHIMS_VERIFY="1")
    assert checked.rows == judge.truth(f"{UNSEEN}ds = {step}", V="b") != first.rows
    assert "differ from those that it gives now" in checked.errors


def test_the_check_disturbs_neither_draws_nor_state(judge):
    text = "import random\nrandom.seed(1)\nseen = []\n"
    text += "ds = ds.map(lambda row: {'x': seen.append(random.random()) or sum(seen)})\nshow(ds, seen, random.random())"
    copy = judge.copy.write(text)
    assert copy.run().rows == judge.truth(text)
    assert copy.run(SHIMS_VERIFY="1") == (judge.truth(text), 0, "")


def test_observation_has_an_off_switch(judge):
    first, second = (judge.copy.write(JOB, side).run(SHIMS_OBSERVE="Off") for side in (1, 2))
    assert second[:2] == (first.rows, 0)
    assert judge.copy.run().rows == judge.truth(JOB, 2), "such a result is not served once it is on again"
    assert "SHIMS_OBSERVE='maybe' is neither on nor off" in judge.copy.run(SHIMS_OBSERVE="maybe").errors


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (JOB, "file w changed"),
        (READER + "Dataset.from_generator(lambda: [f(0)])\n--- w\n«a|b»", "file w changed"),
        ("import os\nds.map(lambda row: {'x': os.listdir('d')})\n--- d/«a|b»\n", "folder d changed"),
        (
            "import random\nrandom.seed(«1|2»)\nds.map(lambda row: {'x': random.random()})",
            "random's generator has another seed",
        ),
        ("import h\nh.K = «1|2»\nds.map(h.f)\n--- h.py\ndef f(row): return {'x': K}", "f.<globals>.K: value differs"),
    ],
)
def test_why_names_the_file_the_seed_or_the_global(judge, text, reason):
    errors = [judge.copy.write("import shims.why\n" + text, side).run().errors for side in (1, 2)]
    assert f": miss\n  {reason}" in errors[1]
