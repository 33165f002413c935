"""Scripts for any cache that decorates a function, and whose decorator is called `cached`."""

# Environment variables that keep the libraries from reporting their use or looking for updates.
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "MARIMO_SERVER_SKIP_UPDATE_CHECK": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "STREAMLIT_BROWSER_GATHER_USAGE_STATS": "false",
}

# Defines `tokenizer`, and `places`: for each way in which an argument can hold a thing, a function that puts it there.
THINGS = """
import collections, dataclasses, functools, json, numpy, Stemmer, tokenizers

def tokenizer(word="cat"):
    return tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, word: 1}, "a"))

class Holder:
    def __init__(self, held):
        self.held = held

@dataclasses.dataclass
class Record:
    held: object

def in_array(thing):
    array = numpy.empty(1, object)
    array[0] = thing
    return array

places = {
    "bare": lambda thing: thing,
    "containers": lambda thing: [{"a": (thing,)}],
    "object": lambda thing: Holder([Holder(thing)]),
    "dataclass": lambda thing: Record([Record(thing), Holder(1)]),
    "deque": lambda thing: collections.deque([thing]),
    "partial": lambda thing: functools.partial(in_array, thing),
    "set": lambda thing: {thing, Stemmer.Stemmer("french"), "a", "b"},
    "dict key": lambda thing: {thing: 1},
    "array": in_array,
    "method": lambda thing: getattr(thing, "encode", None) or thing.stemWord,
}
"""

# Needs THINGS and `key(argument)`. Prints a key for each thing in each place.
NESTED = """
keys = {}
for name, place in places.items():
    for make, words in [(tokenizer, ("cat", "dog")), (Stemmer.Stemmer, ("english", "german"))]:
        a, b, other = (place(make(word)) for word in (words[0], *words))
        assert key(a) == key(b), name
        keys[f"{name} {words[0]}"], keys[f"{name} {words[1]}"] = key(a), key(other)
print(json.dumps(keys))
"""

# Needs `cached`, and `same(a, b)` to compare two results. Each call is made with two models that differ only in noise.
# Prints the names of the calls that got the same result for both, which should be only the one that reads no noise.
READERS = """
import dataclasses, json, os

class Model:
    weight = 1

def load(source):
    model = Model()
    model.source = model.memo = source
    return model

shims.noise(Model, "where it was loaded from", "source")
shims.noise(Model, "filled by use", "memo", unless=())

@dataclasses.dataclass
class Holder:
    model: object
    def read(self):
        return self.model.source

@dataclasses.dataclass
class Reader:
    def read(self, model):
        return model.source

class Heir(Reader):
    pass

@cached
def weigh(model):
    return model.weight, os.urandom(8)
@cached
def by_function(model):
    return model.source
@cached
def by_memo(model):
    return model.memo
@cached
def by_holder(holder):
    return holder.read()
@cached
def by_neighbour(model, readers):
    return readers["a"][0].read(model)
@cached
def by_callback(model, _read):
    return _read(model)

def read(model):
    return model.source

calls = {
    "unread": weigh,
    "function": by_function,
    "memo": by_memo,
    "holder": lambda model: by_holder(Holder(model)),
    "neighbour": lambda model: by_neighbour(model, readers={"a": [Heir()]}),
    "callback": lambda model: by_callback(model, read),
}
print(json.dumps([name for name, call in calls.items() if same(call(load("here")), call(load("there")))]))
"""
