"""Code and settings that a step only reaches while it runs."""

import pytest

from ..support import needs

pytestmark = needs("datasets")


def step(expression, setup="", files=""):
    return f"import importlib, os, pickle, runpy, sys\n{setup}\nds = ds.map(lambda row: {{'x': {expression}}})\n{files}"


NAME = "chr(104)"  # h
MODULE = "--- h.py\nfrom i import K\ndef g(): return K\nclass C:\n    def m(self): return K\n--- i.py\nK = «1|2»"
LATE = {
    "import_module": step(f"importlib.import_module({NAME}).g()", files=MODULE),
    "the same in workers": step(f"importlib.import_module({NAME}).g()", files=MODULE).replace(
        "})\n", "}, num_proc=2)\n", 1
    ),
    "of a loaded module": step(f"load({NAME}).g()", "import h\nfrom importlib import import_module as load", MODULE),
    "of one that the script has set": step(f"importlib.import_module({NAME}).K", "import h\nh.K = «1|2»", "--- h.py\n"),
    "__import__": step(f"__import__({NAME}).g()", "import h", MODULE),
    "a class in a pickle": step("pickle.loads(b'ch\\nC\\n)R.').m()", "import h", MODULE),
    "run_path": step(f"runpy.run_path({NAME} + chr(46) + 'py')['g']()", files=MODULE),
    "a module that appears": "def f(row):\n    try:\n        from h import K\n    except ImportError:\n        K = 0\n    return {'x': K}\nds = ds.map(f)\n--- «-|h.py»\nK = 1",
    "an async function": "async def f(row): return {'x': open(chr(119)).read()}\nimport datasets\nds = ds.map(f if hasattr(datasets.config, 'MAX_NUM_RUNNING_ASYNC_MAP_FUNCTIONS_IN_PARALLEL') else lambda row: {'x': open('w').read()})\n--- w\n«a|b»",
}
SETTINGS = [
    (
        "absl",
        "from absl import flags\nflags.DEFINE_integer('n', 0, '')\nflags.FLAGS(['', '--n=«1|2»'])",
        "flags.FLAGS.n",
    ),
    ("absl", "from absl import flags\nN = flags.DEFINE_integer('n', 0, '')\nflags.FLAGS(['', '--n=«1|2»'])", "N.value"),
    (
        "omegaconf",
        "from omegaconf import OmegaConf\nos.environ['N'] = '«1|2»'\nC = OmegaConf.create({'a': {'n': '${b}'}, 'b': '${oc.env:N}', 'c': '???'})",
        "C.a.n",
    ),
    (
        "omegaconf",
        "from omegaconf import OmegaConf\nos.environ['N'] = '«1|2»'\nC = OmegaConf.create({'a': ['${oc.env:N}']})",
        "str(OmegaConf.to_container(C, resolve=True))",
    ),
    (
        "pydantic_settings",
        "import functools, pydantic_settings as p\nos.environ['APP_N'] = '«1|2»'\nclass S(p.BaseSettings):\n    model_config = {'env_prefix': 'app_'}\n    n: int\nget = functools.lru_cache(lambda: S())",
        "get().n",
    ),
]
LOGGERS = [
    ("loguru", "from loguru import logger\nlogger.add('«a|b».log')"),
    ("structlog", "import structlog\nlogger = structlog.get_logger().bind(run=os.getpid())"),
]


@pytest.mark.parametrize("name", LATE)
def test_a_module_that_is_imported_while_the_step_runs_is_followed(judge, name):
    judge.assert_follows(LATE[name])


@pytest.mark.parametrize(
    ("setup", "read"), [pytest.param(*case, marks=needs(name), id=name) for name, *case in SETTINGS]
)
def test_a_setting_that_is_read_late_is_followed(judge, setup, read):
    judge.assert_follows(step(read, setup))


@pytest.mark.parametrize("setup", [pytest.param(setup, marks=needs(name), id=name) for name, setup in LOGGERS])
def test_a_logger_is_a_logger(judge, setup):
    judge.assert_hits(step("bool(logger.info('row'))", setup))


@needs("transformers")
def test_a_field_that_the_user_sets_counts_whatever_the_library_calls_its_own(project):
    script = """
        import shims, transformers
        tokenizer, keys = transformers.ByT5Tokenizer(), set()
        for tokenizer.cache in ({"k": 1}, {"k": 2}):
            keys.update(map(shims.fingerprint, [lambda: tokenizer.cache["k"], lambda: getattr(tokenizer, "cache")]))
        print(len(keys))
    """
    assert project.run(script) == 4


@needs("transformers")
def test_what_a_generator_names_counts_in_its_arguments(project):
    script = """
        import json, shims.auto, datasets, transformers
        def rows(tokenizer):
            yield {"name": tokenizer.name_or_path}
        arguments = [{"tokenizer": transformers.ByT5Tokenizer(name_or_path=name)} for name in "ab"]
        print(json.dumps([datasets.Dataset.from_generator(rows, gen_kwargs=each)[0]["name"] for each in arguments]))
    """
    assert project.run(script) == ["a", "b"]


def test_a_generator_that_holds_what_cannot_be_read_is_run_with_a_warning(judge):
    text = "import mmap\nM = mmap.mmap(-1, «1|2»)\nds = Dataset.from_generator(lambda: [{'x': len(M)}])"
    runs = [judge.copy.write(text, side).run() for side in (1, 2)]
    assert [run.rows for run in runs] == ["[[{'x': 1}]]", "[[{'x': 2}]]"]
    assert "<globals>.M" in runs[0].errors


def test_a_late_module_that_is_shipped_without_its_source_is_followed(judge):
    prepare = "import py_compile\nopen('src', 'w').write('K = «1|22»')\npy_compile.compile('src', 'h.pyc')"
    function = "def f(row):\n    import h\n    return {'x': h.K}\n"
    judge.assert_follows(f"{function}ds = ds.map(f)\n--- prepare.py\n{prepare}")


def test_a_step_inside_a_map_follows_the_columns_that_it_reads_of_the_outer_row(judge):
    judge.assert_follows("""
        others = load_from_disk("data")
        def count(row):
            before = len(others.filter(lambda other: other["text"] == row["text"]))
            row["text"] = "«b|a dog»" * (row["id"] % 2)
            return {"n": [before, len(others.filter(lambda other: other["text"] == row["text"])), row["id"] * «1|2»]}
        ds = ds.map(count)
    """)


def test_quick_filters_inside_a_map_stop_being_stored_and_what_they_read_still_counts(judge):
    judge.assert_follows("""
        import sys
        if "shims" in sys.modules:
            sys.modules["shims.hashers.datasets.quick"]._QUICK_SECONDS = 60
        others = load_from_disk("data")
        def limit(n): return int(open(".".join(["limit", "txt"])).read()) if n == 30 else n % 6
        def count(row):
            found = [others.filter(lambda other: other["id"] < limit(n)) for n in range(6 * row["id"], 6 * row["id"] + 6)]
            return {"ids": [list(each.shuffle(seed=1)["id"]) for each in found]}
        ds = ds.map(count)
        --- limit.txt
        «2|3»
    """)
    assert len(judge.copy.records()) == 36 + 2  # the second computation has 20 hits, and then 16 misses of its own
