"""Scripts that print keys, for any cache whose hash function is called `key`."""

# Prints the keys of objects that no shim describes, which must be the same with and without shims.
OTHERS = """
import collections, datetime, fractions, functools, json, pathlib, numpy
shared = [1]
values = [
    None, 1.5, "a", b"a", {"b": 1, "a": [2]}, {1, 2}, frozenset([3]), [shared, shared], collections.OrderedDict(a=1),
    {"a", "b"}, frozenset("a"), frozenset([1, (2, 3.5)]), {frozenset([1]), frozenset([2])},
    collections.Counter("aab"), numpy.arange(4), numpy.array([{}, None]), numpy.dtype("f4"), numpy.float32(1), len,
    json.dumps, functools.partial(int, base=2), datetime.date(2020, 1, 1), fractions.Fraction(1, 3), "a".upper,
    pathlib.PurePosixPath("a"), fractions.Fraction, range(3),
]
print(json.dumps([key(value) for value in values]))
"""

# Puts tensors into each kind of holder, checks that equal ones get one key, and prints the keys of unequal ones.
NESTED = """
import collections, functools, json, numpy, torch

class Holder:
    def __init__(self, held):
        self.held = held

with open("records.py", "w") as file:  # Dask's key for a class in __main__ differs by process
    file.write("import dataclasses\\n@dataclasses.dataclass\\nclass Record: held: object")
from records import Record

def model(tensor):
    layer = torch.nn.Linear(2, 1, bias=False)
    layer.weight.data = tensor[None]
    return layer

def in_array(tensor):
    array = numpy.empty(1, object)
    array[0] = tensor
    return array

places = {
    "bare": lambda tensor: tensor,
    "containers": lambda tensor: [{"a": (tensor,)}],
    "object": lambda tensor: Holder([Holder(tensor)]),
    "dataclass": Record,
    "deque": lambda tensor: collections.deque([tensor]),
    "partial": lambda tensor: functools.partial(max, tensor),
    "set": lambda tensor: {tensor, tensor + 5},
    "frozenset": lambda tensor: frozenset([tensor, tensor + 5]),
    "dict key": lambda tensor: {tensor: 1, tensor + 5: 2},
    "array": in_array,
    "model": model,
    "method": lambda tensor: model(tensor).forward,
}
keys = {}
for name, place in places.items():
    a, b, other = (place(torch.tensor([1.0, last])) for last in (2.0, 2.0, 2.0000002))
    assert key(a) == key(b), name
    keys[name], keys[f"other {name}"] = key(a), key(other)
tensor = torch.ones(2)
assert key([tensor, tensor]) == key([tensor, tensor.clone()])
before = key(tensor)
tensor.data[0] = 2
assert key(tensor) != before
print(json.dumps(keys))
"""

# Prints the keys of files and taggers that all differ. The files have other names in each run.
TAGGERS = """
import fugashi, json, os
files = []
for content in ("one", "two"):
    name = f"{os.getpid()} {content}"
    with open(name, "w") as file:
        file.write(content)
    files.append(shims.File(name))
taggers = [fugashi.Tagger(), fugashi.Tagger("-Owakati")]
before = key(taggers)
taggers[0]("日本")
assert key(taggers) == before
print(json.dumps([key(value) for value in (*files, *taggers, set(taggers), taggers[0].parse, taggers[1].parse)]))
"""

# Prints the keys of sets that all differ, in each place where a cache fails to sort them.
SETS = """
import json, sys
with open("kinds.py", "w") as file:
    file.write('''
import enum
Colour = enum.Enum("Colour", "RED GREEN BLUE GREY PINK")
class Tags(set): pass
class Frozen(frozenset): __slots__ = ("language",)
class Holder:
    def __init__(self, held): self.held = held
''')
sys.path.insert(0, ".")
from kinds import Colour, Frozen, Holder, Tags

def in_language(letters, language):
    frozen = Frozen(letters)
    frozen.language = language
    return frozen

def in_cycle(letters):
    holder = Holder(None)
    holder.held = frozenset([holder, *letters])
    return holder

places = [
    set,
    frozenset,
    lambda letters: Tags(letters.upper()),
    in_cycle,
    lambda letters: in_language(letters, "en"),
    lambda letters: in_language(letters, "de"),
    lambda letters: [{"a": (frozenset(letters),)}],
    lambda letters: Holder([set(letters), frozenset(letters)]),
    lambda letters: {frozenset([letter, "x", "y"]) for letter in letters},
    lambda letters: {(1, frozenset([letter, "x", "y"])) for letter in letters},
    lambda letters: {frozenset([letter, "x", "y"]): letter for letter in letters},
    lambda letters: frozenset([None, 1, b"a", ("a", 2), *Colour, *letters]),
]
print(json.dumps([key(place(letters)) for place in places for letters in ("abcdefg", "abcdefh")]))
"""
