"""The keys of `st.cache_data` and `st.cache_resource`."""

import pytest

from ..support import needs
from .calls import NESTED, OFFLINE, READERS, THINGS

pytestmark = needs("streamlit", "Stemmer", "tokenizers", wide=True)

START = "import shims.auto, streamlit as st\n"
KEY = """
from streamlit.runtime.caching import cache_errors, cache_type, cache_utils
def work(argument):
    pass
def key(argument, rules=None):
    try:
        return cache_utils._make_value_key(cache_type.CacheType.DATA, work, (argument,), {}, rules)
    except cache_errors.UnhashableParamError:
        return "refused"
"""


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    for name, value in OFFLINE.items():
        monkeypatch.setenv(name, value)


def test_shimmed_objects_are_keyed_alike_in_every_run_wherever_they_are(project):
    first, second = (project.run(START + THINGS + KEY + NESTED) for _ in range(2))
    assert first == second and len(set(first.values()) - {"refused"}) == len(first)


def test_only_what_is_shimmed_gets_another_key(project):
    script = """
import datetime, re
class Named(Holder):
    def __reduce__(self):
        return Named, ("name",)
values = [None, 1.5, "a", b"a", [{"a": (1,)}], {1, 2}, Record([Record(1)]), len, "a".upper, json]
values += [collections.deque([1]), datetime.date(2020, 1, 1), re.compile("a")]
values += [Named(tokenizer()), Holder(1), work]
print(json.dumps([list(map(key, values)), [key(tokenizer()), key(Stemmer.Stemmer("english"))]]))
"""
    script = START + THINGS + KEY + script
    (others, shimmed), (before, refused) = project.run(script), project.run(script.replace("shims.auto, ", ""))
    assert others == before and others[-2:] == ["refused"] * 2 and others[-3] != "refused"
    assert refused == ["refused"] * 2 and "refused" not in shimmed


def test_one_changed_cell_of_a_large_frame_or_array_is_seen(project):
    script = """
import pandas
kinds = [lambda a: a, lambda a: [a], pandas.Series, lambda a: pandas.DataFrame({"a": a})]
arrays = [numpy.zeros(1_000_000) for _ in range(8)]
for index, array in enumerate(arrays[2:]):
    array[500_000 + index] = 1
print(json.dumps([len({key(make(array)) for array in arrays}) for make in kinds]))
"""
    script = START + THINGS + KEY + script
    assert max(project.run(script.replace("shims.auto, ", ""))) < 7
    assert project.run(script) == [7] * 4


def test_the_users_rules_and_underscores_come_first(project):
    script = """
import threading
class Service:
    def __init__(self, version):
        self.version, self.thread = version, threading.Thread()
by_version = {Service: lambda service: service.version}
def differ(make, rules):
    a, b = (key(make(word), rules) for word in ("english", "german"))
    assert "refused" not in (a, b)
    return a != b

assert not differ(tokenizer, {tokenizers.Tokenizer: lambda _: None})
assert not differ(Stemmer.Stemmer, {Stemmer.Stemmer: lambda _: None})
assert not differ(Stemmer.Stemmer, {"Stemmer.Stemmer": lambda _: None})
assert not differ(lambda word: Holder([tokenizer(word)]), {tokenizers.Tokenizer: lambda _: None})
assert not differ(lambda word: Record(tokenizer(word)), {Record: lambda _: None})
assert not differ(lambda word: Holder([tokenizer(), Service(1)]), by_version)
assert differ(lambda word: Holder([tokenizer(), Service(word)]), by_version)
assert differ(lambda word: Holder([tokenizer(word), Service(1)]), by_version)
assert differ(lambda word: Holder({"a": tokenizer(word)}), {dict: lambda _: None})

@st.cache_data
def first_word(_tokenizer):
    return _tokenizer.id_to_token(1)
assert first_word(tokenizer("cat")) == first_word(tokenizer("dog"))
"""
    project.run(START + THINGS + KEY + script, env={"SHIMS_STRICT": "1"})


def test_noise_counts_when_the_code_of_the_call_names_it(project):
    assert project.run(START + "from operator import eq as same\ncached = st.cache_data" + READERS) == ["unread"]


def test_a_resource_that_is_passed_on_hits_in_each_rerun_until_it_changes(project):
    app = """
@st.cache_resource
def load(word):
    return tokenizer(word)

class Counter:
    def __init__(self, tokenizer):
        self.tokenizer = tokenizer

    @st.cache_data
    def size(self):
        print("size")
        st.text("replayed")
        return self.tokenizer.get_vocab_size()

@st.cache_resource
def make_counter(tokenizer):
    print("counter")
    return Counter(tokenizer)

@st.cache_data
def encode(tokenizer, text):
    print("encode")
    return tokenizer.encode(text).ids

resource = load(st.text_input("word", "cat"))
if st.button("add"):
    resource.add_tokens(["bird"])
if st.button("clear"):
    encode.clear(resource, "dog")
st.text(f"{encode(resource, 'dog')} {make_counter(resource).size()}")
"""
    project.write("app.py", START + THINGS + app)
    script = """
        import contextlib, io, json
        from streamlit.testing.v1 import AppTest
        app, seen = AppTest.from_file("app.py", default_timeout=300), []
        type_in, click = lambda word: app.text_input[0].input(word), lambda index: app.button[index].click()
        for act, *args in [(list,), (list,), (type_in, "dog"), (type_in, "cat"), (click, 1), (click, 0), (list,)]:
            act(*args)
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                assert not app.run().exception, app.exception
            seen.append([app.text[-1].value, len(printed.getvalue().split())])
        print(json.dumps(seen))
    """
    expected = [["[0] 2", 3], ["[0] 2", 0], ["[1] 2", 3], ["[0] 2", 0], ["[0] 2", 1], ["[0] 3", 3], ["[0] 3", 0]]
    assert project.run(script, env={"SHIMS_STRICT": "1"}) == expected


def test_what_cannot_be_fingerprinted_is_refused_with_the_cause(project):
    script = "shims.identity(Holder)(lambda _: 1 / 0)\nassert key([Holder(1)]) == 'refused'"
    assert "ZeroDivisionError" in project.python(project.write("main.py", START + THINGS + KEY + script)).stderr


def test_plain_arguments_load_nothing_more(project):
    script = START + KEY + "import sys; key('a'); print('shims.hashers._common' in sys.modules)"
    assert project.run(script) == "False"


def test_a_streamlit_that_makes_keys_in_another_way_is_left_alone(project):
    script = """
        import streamlit.runtime.caching.cache_utils as utilities
        own = utilities._make_value_key = lambda call: ""
        import shims.auto
        assert utilities._make_value_key is own
    """
    assert "the streamlit shim" in project.python(project.write("main.py", script)).stderr


def test_a_set_of_words_has_one_key_in_every_process(project):
    script = "print(json.dumps([key(cls(letters)) for cls in (set, frozenset) for letters in ('abcdef', 'abcdeg')]))"
    first, second = (project.run("import shims.auto, json\n" + KEY + script) for _ in range(2))
    assert first == second and len(set(first)) == len(first)
