"""The keys of diskcache's `memoize`."""

import pytest

from ..support import needs
from .calls import NESTED, READERS, THINGS
from .keys import SETS

pytestmark = needs("diskcache", "Stemmer", "tokenizers", wide=True)

START = "import shims.auto, diskcache\ncache = diskcache.Cache('cache')\n"
KEY = """
@cache.memoize()
def work(*args, **kwargs):
    pass
def key(argument):
    return bytes(cache.disk.put(work.__cache_key__(argument, named=argument))[0]).hex()
"""


def test_without_shims_a_stemmer_is_no_argument(project):
    script = project.write("main.py", START.replace("shims.auto, ", "") + THINGS + KEY + "work(Stemmer.Stemmer('en'))")
    assert project.python(script, status=1).stderr.splitlines()[-1].startswith("TypeError")


def test_shimmed_objects_are_keyed_alike_in_every_run_wherever_they_are(project):
    first, second = (project.run(START + THINGS + KEY + NESTED) for _ in range(2))
    assert first == second and len(set(first.values())) == len(first)


def test_sets_have_one_key_in_every_process(project):
    first, second = (project.run(START + KEY + SETS) for _ in range(2))
    assert first == second and len(set(first)) == len(first)


def test_every_kind_of_memoize_hits_in_the_next_run(project):
    script = """
import sys
decorators = [
    cache.memoize(),
    cache.memoize(name="typed", typed=True),
    diskcache.FanoutCache("fanout").memoize(),
    diskcache.Index("index").memoize(),
    diskcache.Cache("json", disk=diskcache.JSONDisk).memoize(),
    diskcache.memoize_stampede(cache, 10**6, name="stampede"),
    diskcache.recipes.memoize_stampede(cache, 10**6, name="recipe"),
]
def stem(stemmer, again):
    return f"{stemmer.stemWord('running')} {sys.argv[1]}"
english, german = Stemmer.Stemmer("english"), Stemmer.Stemmer(sys.argv[2])
again = english if sys.argv[1] == "first" else Stemmer.Stemmer("english")
print(json.dumps([[decorate(stem)(each, again=again) for each in (english, german)] for decorate in decorators]))
"""
    assert project.run(START + THINGS + script, "first", "german") == [["run first", "running first"]] * 7
    assert project.run(START + THINGS + script, "second", "french") == [["run first", "running second"]] * 7


def test_keys_of_other_arguments_do_not_move(project):
    script = """
class Forgetful(Holder):
    def __getstate__(self):
        return {}
values = [None, 1.5, "a", b"a", [{"a": (1,)}], Holder(1), Record(2), numpy.arange(3), len, Forgetful(tokenizer())]
ignoring = cache.memoize(ignore={0, "named"})(print)
print(json.dumps([*map(key, values), repr(ignoring.__cache_key__(tokenizer(), 1, named=tokenizer()))]))
"""
    script = START + THINGS + KEY + script
    assert project.run(script) == project.run(script.replace("shims.auto, ", ""))


def test_noise_counts_when_the_code_of_the_call_names_it(project):
    script = START + "from operator import eq as same\ncached = cache.memoize()" + READERS
    assert project.run(script) == ["unread"]


@pytest.mark.parametrize(("strict", "said"), [("0", "The library goes on by itself"), ("1", "ShimsError")])
def test_what_cannot_be_fingerprinted_warns_or_raises(project, strict, said):
    script = START + THINGS + KEY + "shims.identity(Holder)(lambda _: 1 / 0)\nassert key(Holder(1)) != key(Holder(2))"
    assert (
        said
        in project.python(project.write("main.py", script), env={"SHIMS_STRICT": strict}, status=int(strict)).stderr
    )


def test_a_memoized_function_travels_to_a_worker_with_or_without_shims(project):
    script = """
import cloudpickle
open("pickle", "wb").write(cloudpickle.dumps(work))
print(json.dumps(work.__cache_key__(shims.File("pickle"))))
"""
    load = "import json, pickle, sys\n{}\nprint(json.dumps(pickle.load(open('pickle', 'rb')).__cache_key__({})))"
    assert project.run(START + "import json" + KEY + script) == project.run(
        load.format("import shims", "shims.File('pickle')")
    )
    assert project.run(load.format("sys.modules['shims'] = None", [1])) == ["__main__.work", [1], None]


def test_plain_arguments_load_nothing_more(project):
    script = START + KEY + "import sys; work(1, a='b'); print('shims.hashers._common' in sys.modules)"
    assert project.run(script) == "False"
