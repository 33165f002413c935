"""A worker hands a loaded model to its next task, but only where no task could tell."""

import textwrap

import pytest

from ..support import needs

IN_WORKER = """
import copy, gc, json, multiprocessing, os, pickle, threading, weakref
import lexicon, shims.auto

def loads():
    return open(os.environ["LOADS"]).read().split().count(str(os.getpid()))

def fresh():
    return pickle.loads(data)

data = pickle.dumps(lexicon.Lexicon("driver/words.txt"))
{setup}

def task():
{body}

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(json.dumps(pool.apply_async(task).get(120)))
"""


@pytest.fixture
def in_worker(project):
    def run(body, setup=""):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return project.run(IN_WORKER.format(body=body, setup=textwrap.dedent(setup)))

    return run


def test_a_driver_keeps_nothing_alive(project):
    script = """
        import lexicon, multiprocessing, pickle, weakref
        original = lexicon.Lexicon("driver/words.txt")
        loaded = weakref.ref(pickle.loads(pickle.dumps(original)))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            returned = weakref.ref(pool.apply(lexicon.Lexicon, ["driver/words.txt"]))
        del pool
        print(loaded(), returned())
    """
    assert project.run(script) == "None None"


def test_a_dropped_object_is_reused_and_a_held_one_is_not(in_worker):
    body = """
        for _ in range(50):
            first, second = fresh(), fresh()
            assert first.handle is not second.handle is not copy.deepcopy(second).handle
            del first, second
        return loads()
    """
    assert in_worker(body) == 3


@pytest.mark.parametrize("part", ["handle", "handle.words", "look_up", "__dict__"])
def test_an_object_is_not_reused_while_a_part_of_it_is_held(in_worker, part):
    assert in_worker(f"held = fresh().{part}; fresh(); fresh(); return loads()") == 2


@pytest.mark.parametrize(
    "change",
    [
        "used.offset = 10",
        "used.load('other.txt')",
        "used.handle = lexicon.Handle('other.txt')",
        "del used.handle",
        "seen = weakref.WeakSet([used])",
    ],
)
def test_a_changed_object_is_not_reused(project, in_worker, change):
    project.write("other.txt", "c b a")
    body = f"""
        used = fresh()
        {change}
        before = loads()
        del used
        return fresh().look_up("c"), loads() - before
    """
    assert in_worker(body) == [2, 1]


def test_attributes_patches_and_subclasses_do_not_reach_the_next_task(in_worker):
    setup = """
        class Mine(lexicon.Lexicon):
            pass
        mine = Mine("driver/words.txt")
        mine.note = "mine"
        special = pickle.dumps(mine)
    """
    body = """
        seen = []
        for each in (special, data, special, data):
            model = pickle.loads(each)
            seen.append([type(model).__name__, getattr(model, "note", None), model.look_up("c")])
            model.note, model.look_up = "left behind", len
            del model
        return seen, loads()
    """
    assert in_worker(body, setup) == [[["Mine", "mine", 2], ["Lexicon", None, 2]] * 2, 1]


def test_a_subclass_with_a_finalizer_is_finalized(in_worker):
    setup = """
        ended = []
        class Mine(lexicon.Lexicon):
            def __del__(self):
                ended.append(os.getpid())
        data = pickle.dumps(Mine("driver/words.txt"))
    """
    assert in_worker("fresh(); fresh(); return ended.count(os.getpid())", setup) == 2


def test_other_arguments_or_content_get_another_object(project, in_worker):
    project.write("other/words.txt", "c b a")
    setup = """
        others = [lexicon.Lexicon("driver/words.txt", offset) for offset in (1, 1.0)]
        pickles = [data, *map(pickle.dumps, [*others, lexicon.Lexicon("other/words.txt")])]
    """
    body = "return [repr(pickle.loads(each).look_up('c')) for each in pickles * 2], loads()"
    assert in_worker(body, setup) == [["2", "3", "3.0", "0"] * 2, 4]


def test_a_file_that_changes_between_tasks_is_noticed(in_worker):
    body = """
        fresh()
        open("driver/words.txt", "w").write("c b a")
        try:
            fresh()
        except shims.ShimsError as error:
            return str(error)
    """
    assert "changed since it was loaded" in in_worker(body)


def test_an_object_left_in_a_cycle_is_reused(in_worker):
    body = """
        for _ in range(20):
            cycle = [fresh()]
            cycle.append(cycle)
            del cycle
        return loads()
    """
    assert in_worker(body) <= 2


def test_the_number_of_objects_kept_is_bounded(in_worker):
    setup = "pickles = [pickle.dumps(lexicon.Lexicon('driver/words.txt', offset)) for offset in range(30)]"
    body = """
        for each in pickles:
            pickle.loads(each)
        return sum(type(obj) is lexicon.Handle for obj in gc.get_objects())
    """
    assert in_worker(body, setup) == 8


def test_a_forked_child_builds_its_own(in_worker):
    body = """
        fresh()
        child = os.fork()
        if not child:
            fresh(), os._exit(loads())
        return os.WEXITSTATUS(os.waitpid(child, 0)[1])
    """
    assert in_worker(body) == 1


def test_threads_never_hold_one_object_at_once(in_worker):
    body = """
        import sys, time
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        def use(number):
            model = fresh()
            is_new = not hasattr(model, "user")
            model.user = number
            time.sleep(0.0005)
            return is_new and model.user == number
        with ThreadPoolExecutor(4) as threads:
            return all(threads.map(use, range(600))), loads() < 30
    """
    assert in_worker(body) == [True, True]


@needs("h5py")
def test_an_idle_worker_does_not_keep_a_database_locked(project):
    script = """
        import shims.auto, h5py, multiprocessing
        with multiprocessing.get_context("fork").Pool(1) as pool:
            with h5py.File("data.h5", "w") as file:
                file["numbers"] = [1, 2]
            with h5py.File("data.h5", "r") as file:
                length = pool.apply(len, [file["numbers"]])
            pool.apply(int)  # by now the worker has dropped the last task
            with h5py.File("data.h5", "a") as file:
                print(length)
    """
    assert project.run(script) == 2


TAGGER = "import fugashi; data = pickle.dumps(fugashi.Tagger())"


@needs("fugashi", "unidic_lite")
@pytest.mark.parametrize("ageing", ["pass", "gc.collect(0)", "gc.collect(1)", "gc.collect()"])
def test_nodes_that_outlive_their_tagger_are_not_rewritten(in_worker, ageing):
    body = f"""
        seen = []
        for text in ["日本", "菓子", "外国"] * 2:
            nodes = fresh()(text)
            {ageing}
            fresh()("材料")
            seen.append(nodes[0].feature.lemma)
        return seen
    """
    assert in_worker(body, TAGGER) == ["日本", "菓子", "外国"] * 2


@needs("fugashi", "unidic_lite")
def test_memory_stays_flat_though_fugashi_never_frees_a_tagger(in_worker):
    body = """
        def mappings():
            return open("/proc/self/maps").read().count("sys.dic")
        before = mappings()
        features = [fresh()("日本")[0].feature for _ in range(200)]
        return mappings() - before, features[-1].lemma
    """
    assert in_worker(body, TAGGER) == [1, "日本"]


def test_reuse_has_an_off_switch(in_worker):
    body = """
        for _ in range(5):
            fresh()
        return loads()
    """
    assert in_worker(body) == 1
    assert in_worker(body, setup="os.environ['SHIMS_REUSE'] = 'off'") == 5


@needs("MeCab", "unidic_lite")
def test_an_object_whose_dict_is_held_is_not_reused(in_worker):
    body = """
        kept = vars(pickle.loads(tagger))
        second = pickle.loads(tagger)
        kept["note"] = 1
        return hasattr(second, "note")
    """
    assert in_worker(body, setup="import MeCab; tagger = pickle.dumps(MeCab.Tagger())") is False
