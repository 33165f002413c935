"""Each case runs a job, changes something, and runs it again. `run.done` lists what the last run computed."""

import shutil

import pytest

from ..support import needs

pytestmark = needs("joblib", "numpy")

START = """
import shims.auto, asyncio, functools, importlib, joblib, json, os, pathlib, sys, warnings
memory = joblib.Memory("store", verbose=0)
def note(what): print("computed", what)
"""


@pytest.fixture
def run(project):
    def run(script=None, *args, **files):
        for name, text in files.items():
            project.write(name.replace("_", "."), text)
        if script:
            project.write("main.py", START + project.write("body", script).read_text())
        done = project.python("main.py", *args)
        lines, run.errors = done.stdout.splitlines(), done.stderr
        run.done = [line.partition(" ")[2] for line in lines if line.startswith("computed ")]
        return lines[-1]

    return run


@pytest.mark.parametrize("call", ["helper.clean(text)", "importlib.import_module('hel' + 'per').clean(text)"])
def test_a_helper_in_another_module_is_followed(run, call):
    script = f"""
        {"import helper" * call.startswith("helper")}
        @memory.cache
        def work(text):
            note(text)
            return {call}
        print(work("a"), work("b"), work("a"))
    """
    assert (run(script, helper_py="def clean(t): return t.upper()"), run.done) == ("A B A", ["a", "b"])
    assert (run(helper_py="def clean(t): return t.upper()  # loud"), run.done) == ("A B A", [])
    assert run(helper_py="def clean(t): return t + '!'") == "a! b! a!"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_file_is_followed_also_through_an_inner_hit_and_may_be_deleted(project, run, asynchronous):
    script = f"""
        @memory.cache
        {"async " * asynchronous}def read(name):
            note("read")
            return open(name + ".txt").read()
        @memory.cache
        def shout(name):
            note("shout")
            return ({"asyncio.run" * asynchronous}(read(name))).upper()
        print({"asyncio.run" * asynchronous}(read("a")), shout("a"))
    """
    assert (run(script, a_txt="one"), run.done) == ("one ONE", ["read", "shout"])
    assert (run(a_txt="one"), run.done) == ("one ONE", [])
    assert run(a_txt="two") == "two TWO"
    (project.root / "a.txt").unlink()
    assert run() == "two TWO" and "a.txt is gone" in run.errors


def test_a_lazy_model_and_a_counter_cost_no_miss_and_the_models_file_still_counts(run):
    script = """
        model, calls = None, []
        @memory.cache
        def work(x):
            global model
            note(x), calls.append(x)
            model = model or open("model" + ".txt").read()
            return model + x
        @memory.cache
        def other(x):
            note("other"), calls.append(x)
        print(*[(work(x), other(1))[0] for x in sys.argv[1]])
    """
    assert (run(script, "abab", model_txt="1"), run.done) == ("1a 1b 1a 1b", ["a", "other", "b"])
    assert run(None, "b") == "1b" and "b" not in run.done
    assert run(None, "b", model_txt="2") == "2b"


def test_what_other_code_changes_counts(run):
    script = """
        table = {"size": 1}
        @memory.cache
        def size(): return table["size"]
        @memory.cache
        def grow(by):
            table["size"] += by
            return table["size"]
        seen = [size(), grow(1), size()]
        table["size"] = 10
        print(*seen, size(), grow(1))
    """
    assert run(script) == "1 2 2 10 11"


def test_namesakes_partials_and_lambdas_keep_their_own_results(run):
    script = """
        def step(x): return note(1) or "old"
        old = memory.cache(step)
        def step(x): return note(2) or "new"
        new = memory.cache(step)
        def add(x, y): return note(y) or x + y
        three, four = (memory.cache(functools.partial(add, y=y)) for y in (3, 4))
        @memory.cache
        def apply(function): return note("apply") or function(0)
        print(*[each for _ in "12" for each in (old(0), new(0), three(0), four(0), apply(lambda x: 5), apply(lambda x: 6))])
    """
    assert (run(script), run.done) == ("old new 3 4 5 6 old new 3 4 5 6", ["1", "2", "3", "4", "apply", "apply"])
    assert run() == "old new 3 4 5 6 old new 3 4 5 6" and run.done == []


def test_a_result_stored_without_shims_is_dropped_when_its_source_changes(project):
    script = "import joblib\nm = joblib.Memory('store', verbose=0)\n@m.cache\ndef work(): return {}\nprint(work())"
    runs = [(1, "0"), (2, "1"), (2, "0")]
    project.write("sitecustomize.py", "import os\nif os.environ['ON'] == '1': import shims.auto")
    assert [project.run(script.format(n), env={"ON": on, "PYTHONPATH": "."}) for n, on in runs] == [1, 2, 2]


@needs("sklearn")
def test_a_pipeline_follows_the_code_of_its_transformers(run):
    script = """
        from sklearn.base import BaseEstimator, TransformerMixin
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import FunctionTransformer
        import helper
        class Scale(BaseEstimator, TransformerMixin):
            def fit(self, X, y=None): return note("fit") or self
            def transform(self, X): return [[helper.scale(x)] for x, in X]
        print(make_pipeline(Scale(), FunctionTransformer(), memory="store").fit_transform([[1]]))
    """
    assert (run(script, helper_py="def scale(x): return x * 2"), run(), run.done) == ("[[2]]", "[[2]]", [])
    assert run(helper_py="def scale(x): return x * 3") == "[[3]]"


@needs("pandas")
def test_equal_frames_get_one_key(run):
    script = """
        import pandas
        direct, grown = pandas.DataFrame({"a": [3, 4], "b": [5, 6]}), pandas.DataFrame({"a": [3, 4]})
        grown["b"] = [5, 6]
        frames = [direct, grown, direct.iloc[::-1].sort_index().reset_index(drop=True), direct + 1]
        total = memory.cache(lambda frame: note(1) or int(frame.sum().sum()))
        print(len(set(map(joblib.hash, frames))), *map(total, frames))
    """
    assert (run(script), len(run.done)) == ("2 18 18 18 22", 2)


def test_noise_counts_when_a_method_of_an_argument_names_it(run):
    script = """
        class Model:
            def __init__(self, folder): self.folder = folder
        shims.noise(Model, "where it lies", "folder")
        class Encoder:
            def __init__(self, folder): self.model = Model(folder)
            def prompt(self): return self.model.folder
        cached = memory.cache(lambda encoder: encoder.prompt())
        print(cached(Encoder("a")), cached(Encoder("b")))
    """
    assert run(script) == "a b"


def test_recursion_threads_workers_and_an_unreadable_global_still_hit(run):
    script = """
        import socket
        client = socket.socket()
        @memory.cache
        def fib(n):
            note(n)
            return n if n < 2 or not client else fib(n - 1) + fib(n - 2)
        @memory.cache
        def square(n): return note(n) or n * n
        if __name__ == "__main__":
            jobs = [joblib.Parallel(2, prefer=kind)(joblib.delayed(square)(n) for n in range(4)) for kind in ("processes", "threads")]
            print(fib(10), *map(sum, jobs))
    """
    assert run(script) == "55 14 14" and "socket" in run.errors
    assert (run(), run.done) == ("55 14 14", [])


def test_a_file_in_the_folder_of_the_store_is_followed(run):
    script = """
        here = joblib.Memory(pathlib.Path("."), verbose=0)
        @here.cache
        def work():
            note("work")
            return open("words.txt").read()
        print(work())
    """
    assert [(run(script, words_txt=text), run.done) for text in "aab"] == [("a", ["work"]), ("a", []), ("b", ["work"])]


def test_a_file_that_a_call_wrote_must_still_be_there(project, run):
    script = """
        @memory.cache
        def prepare(size):
            note(size), pathlib.Path("train.txt").write_text("x" * size)
        print(*[prepare(int(size)) or os.path.getsize("train.txt") for size in sys.argv[1]])
    """
    assert (run(script, "1121"), run.done) == ("1 1 2 1", ["1", "2", "1"])
    (project.root / "train.txt").unlink()
    assert (run(None, "1"), run.done) == ("1", ["1"])


def test_what_calls_changed_and_drew_is_put_back_and_a_repeated_call_still_hits(run):
    script = """
        import random
        random.seed(int(sys.argv[1]))
        vocabulary = {}
        @memory.cache
        def encode(word):
            note(word)
            return vocabulary.setdefault(word, random.randrange(1000))
        print(encode.check_call_in_cache("z"), *list(map(encode, "aba")), vocabulary, random.random())
    """
    first = run(script, 1)
    assert run.done == ["a", "b"]
    assert (run(None, 1), run.done) == (first, [])
    assert run(None, 2) != first and run.done == ["a", "b"]


def test_a_change_that_cannot_be_put_back_makes_it_run(run):
    script = """
        import itertools
        ids = itertools.count()
        @memory.cache
        def number(word): return note(word) or next(ids)
        print(*list(map(number, "aba")), next(ids))
    """
    assert [(run(script), run.done) for _ in range(2)] == [("0 1 0 2", ["a", "b"])] * 2
    assert 'put @shims.ignore("ids") on number' in run.errors


def test_no_model_is_kept_alive(run):
    script = """
        import gc, weakref
        gc.disable()
        class Model:
            weights = None
        def use(number):
            model = Model()
            def predict(x):
                model.weights = model.weights or [number]
            memory.cache(predict)(number)
            return weakref.ref(model)
        models = [use(number) for number in range(3)]
        print([model() for model in models])
    """
    assert [run(script), run()] == ["[None, None, None]"] * 2


def test_calls_on_threads_follow_their_own_files_and_a_table_that_another_loaded(run):
    script = """
        import time
        table = None
        @memory.cache
        def own(number):
            time.sleep(0.2), note(number)
            return open(f"{number}.txt").read() + (time.sleep(0.2) or "")
        @memory.cache
        def shared(number):
            global table
            time.sleep(0.2 + 0.2 * number)
            table = table or open("table" + ".txt"[:]).read()
            return table
        both = lambda f: joblib.Parallel(2, prefer="threads")(joblib.delayed(f)(n) for n in range(2))
        print(*both(own), *(both(shared) if sys.argv[1:] else [shared(1)]))
    """
    files = {"0_txt": "a", "1_txt": "b", "table_txt": "t"}
    assert run(script, "together", **files) == "a b t t"
    assert (run(**{"0_txt": "c", "table_txt": "u"}), run.done) == ("c b u", ["0"])


def test_a_function_that_only_parallels_workers_call_follows_its_helper(run):
    script = """
        import features
        print(*joblib.Parallel(2)(joblib.delayed(features.work)(text) for text in "aB"))
    """
    module = "import joblib\nm = joblib.Memory('store', verbose=0)\n@m.cache\ndef cached(text): return clean(text)\n"
    module += "def work(text): return cached(text)\ndef clean(text): return text.%s()"
    assert [run(script, features_py=module % name) for name in ("lower", "upper")] == ["a b", "A B"]


def test_an_edit_by_hand_to_an_installed_function_is_seen_as_it_is_without_shims(project, run):
    project.write("site-packages/tool-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tool\nVersion: 1.0\n")
    project.write("site-packages/tool-1.0.dist-info/RECORD", "tool.py,,\n")
    script = "sys.path.append(os.path.abspath('site-packages'))\nimport tool\nprint(memory.cache(tool.f)(10))"
    for body, result in (("n + 1", "11"), ("n * 100", "1000")):
        project.write("site-packages/tool.py", f"def f(n):\n    return {body}\n")
        assert run(script) == result


def test_two_processes_that_store_at_once_never_leave_a_record_beside_the_others_result(project, run):
    script = """
        import time
        class Slow(str):
            def __reduce__(self):  # the first to start storing is the last to finish
                open(f"../{self} stores", "a").close()
                while self == "a" and not os.path.exists("../b is done"):
                    time.sleep(0.01)
                return str, (str(self),)
        shared = joblib.Memory(os.path.abspath("shared"), verbose=0)
        @shared.cache
        def setting(): return Slow(open("config").read())
        def start(folder):
            pid = os.fork()
            if not pid:
                os.chdir(folder)
                os._exit(setting() != folder)
            return pid
        setting.check_call_in_cache()
        first = start("a")
        while not os.path.exists("a stores"):
            time.sleep(0.01)
        os.waitpid(start("b"), 0), open("b is done", "w").close(), os.waitpid(first, 0)
        print(*[os.waitpid(start(folder), 0)[1] for folder in "bab"])
    """
    project.write("a/config", "a"), project.write("b/config", "b")
    assert run(script) == "0 0 0"


# A project that is copied or moved


def computed_by(project, folder, *args, script="main.py", **options):
    """Run a script in a folder. Returns what it computed, and the last line that it printed."""
    lines = project.python(script, *args, cwd=project.root / folder, **options).stdout.splitlines()
    return [line.partition(" ")[2] for line in lines if line.startswith("computed ")], lines[-1]


def write_script(project, path, body):
    project.write(path, START + project.write("body", body).read_text())


def test_a_copied_project_hits_and_reads_its_own_files(project):
    script = """
        import socket, helper
        client = socket.socket()
        @memory.cache
        def relative(): return note("relative") or helper.clean(open("words.txt").read())
        @memory.cache
        def given(path): return note("given") or open(path).read()
        @memory.cache
        def beside(): return note("beside") or open("/".join([sys.path[0], "other" + ".txt"[:]])).read()
        @memory.cache
        def unreadable(): return note("unreadable") or bool(client)
        class Model:
            def fit(self): return note("method") or "m"
        print(relative(), given(sys.argv[1]), beside(), memory.cache(Model().fit)(), unreadable())
    """
    write_script(project, "one/main.py", script)
    for name, text in {"helper.py": "def clean(t): return t", "words.txt": "a", "other.txt": "b"}.items():
        project.write(f"one/{name}", text)
    shared = project.write("shared.txt", "s")
    assert computed_by(project, "one", shared) == (
        ["relative", "given", "beside", "method", "unreadable"],
        "a s b m True",
    )

    shutil.copytree(project.root / "one", project.root / "deeper/two.0")
    project.write("deeper/two.0/other.txt", "c")
    assert computed_by(project, "deeper/two.0", shared) == (["beside", "unreadable"], "a s c m True")
    project.write("deeper/two.0/words.txt", "d")
    assert computed_by(project, "deeper/two.0", shared) == (["relative"], "d s c m True")


CLEARS = """
    given = joblib.Memory(sys.argv[1], verbose=0)
    @given.cache
    def fit(): return note("fit") or "done"
    if sys.argv[2:]:
        fit.clear()
    print(fit())
"""


def test_a_store_that_moves_without_its_script_still_hits(project):
    write_script(project, "main.py", CLEARS)
    computed_by(project, ".", "first")
    shutil.copytree(project.root / "first", project.root / "elsewhere/second")
    assert computed_by(project, ".", "elsewhere/second")[0] == []


def test_equal_scripts_that_share_a_store_neither_get_nor_clear_each_others_results(project):
    (project.root / "shared").mkdir()
    for folder in ("one", "two"):
        write_script(project, f"{folder}/main.py", CLEARS)
        (project.root / folder / "link").symlink_to(project.root / "shared")
    runs = [("one", "link"), ("two", "link"), ("two", "link", "clear"), ("one", "link")]
    assert [computed_by(project, *run)[0] for run in runs] == [["fit"], ["fit"], ["fit"], []]


def test_clear_also_drops_what_a_run_without_shims_stored(project):
    write_script(project, "main.py", CLEARS)
    with_shims = (project.root / "main.py").read_text()
    for text, args in [(with_shims.replace("shims.auto, ", ""), []), (with_shims, ["clear"])] * 2:
        project.write("main.py", text)
        assert computed_by(project, ".", "store", *args)[0] == ["fit"]


LISTED = """
    import ctypes
    def native(path):  # a read that no event shows
        buffer, libc = ctypes.create_string_buffer(9), ctypes.CDLL(None)
        libc.read(libc.open(os.fsencode(path), 0), buffer, 8)
        return buffer.value.decode()
    FILES = COLLECTION
    def other(index): return FILES[index + 1]
    @memory.cache
    def load(index):
        note(index)
        BODY
    print(load(0), load(1))
"""
NAMES = "[f'{n}.txt' for n in range(100)]"


def runs_after_edits(run, project, collection, body):
    """What a job prints and computes after an edit of file 1, and then of file 2."""
    for number in range(100):
        project.write(f"{number}.txt", "old")
    run(LISTED.replace("COLLECTION", collection).replace("BODY", body))
    return [(run(**{f"{number}_txt": "new"}), run.done) for number in (1, 2)]


@pytest.mark.parametrize("collection", [NAMES, f"tuple(map(pathlib.Path, {NAMES}))", f"dict(enumerate({NAMES}))"])
def test_a_call_that_takes_one_of_many_files_depends_on_that_one(run, project, collection):
    outcomes = runs_after_edits(run, project, collection, "return native(FILES[index])")
    assert outcomes == [("old new", ["1"]), ("old new", [])]


@pytest.mark.parametrize(
    "body",
    [
        "index += 1; return native(FILES[index])",
        "FILES[index]; return native(FILES[index + 1])",
        "FILES[index]; return native(other(index))",
        "FILES[index]; return [native(FILES[n]) for n in [index + 1]][0]",
        "FILES[index]; return native(globals()['FILES'][index + 1])",
    ],
)
def test_but_on_all_of_them_if_it_may_take_another(run, project, body):
    outcomes = runs_after_edits(run, project, NAMES, body)
    assert [printed for printed, _ in outcomes] == ["new old", "new new"]
