"""Jobs for a pool, in a script and in a notebook. Each runs under each start method, and reports a value or an error.

A test copies this file, and runs it either as a script, or as a notebook's cell, which has no file for workers to run.
"""

import shims.auto  # noqa: F401, I001

import concurrent.futures
import dataclasses
import enum
import functools
import json
import multiprocessing
import threading
import typing
import xml.dom.minidom

WIDTH = 1
OPTIONS = {"suffix": "?"}
STATE = {}
MISSING = object()
model = None
lock = threading.Lock()


def load_model():
    global model
    model = str.upper
    STATE["model"] = str.title


def cut(text):
    return text[:WIDTH]


def with_model(text):
    return model(text)


def with_limit(number):
    return min(number, limit)


def echo(value):
    return value


def put(queue, value):
    queue.put(value)


def lambdas(pool):
    factor = 3

    def factorial(n, *, start=1):
        return start if n == 0 else n * factorial(n - 1)

    return [pool.map(lambda n: n * factor, [1, 2]), pool.map(factorial, [4])]


def shared_variables(pool):
    count = 0

    def add():
        nonlocal count
        count += 1

    def get():
        return count

    items = []
    return pool.apply(lambda same: [add(), add(), get(), same is items][2:], (items,))


def local_classes(pool):
    class Color(enum.Enum):
        RED = 1

    class Point(typing.NamedTuple):
        x: int

    class Base:
        made = []

        def __init_subclass__(cls):
            Base.made.append(cls.__name__)

        def __private(self):
            return "private"

        def private(self):
            return self.__private

    @dataclasses.dataclass
    class Row(Base):
        color: Color
        point: Point

        @property
        def x(self):
            return self.point.x

        @functools.cached_property
        def twice(self):
            return self.double(self.x)

        @staticmethod
        def double(n):
            return 2 * n

        def private(self):
            return super().private()

    row = Row(Color.RED, Point(2))
    before = dict(vars(Row))
    back, twice = pool.apply(lambda row: (row, row.twice), (row,))
    is_untouched = all(vars(Row)[name] is member for name, member in before.items())
    is_own = back == row and type(back) is Row and back.color is Color.RED
    return [is_own, twice, pool.apply(row.private()), is_untouched, Base.made]


def slots(pool):
    class Pair:
        __slots__ = ("__right", "left")

        def __init__(self, left):
            self.left = self.__right = left

        def both(self):
            return [self.left, self.__right, hasattr(self, "__dict__")]

    there, back = pool.apply(lambda pair: (pair.both(), Pair(2)), (Pair(1),))
    return [there, back.both()]


def class_state(pool):
    class Model:
        scale = 1
        calls = 0

        def __call__(self):
            Model.calls += 1
            return [Model.scale, Model.calls]

    results = [pool.apply(Model()), pool.apply(Model())]
    Model.scale = 2
    return [*results, pool.apply(Model())]


def globals_as_they_are(pool):
    global WIDTH
    results = [pool.apply(lambda: cut("abcdef") + OPTIONS["suffix"])]
    WIDTH, OPTIONS["suffix"] = 4, "."
    results.append(pool.apply(lambda: cut("abcdef") + OPTIONS["suffix"]))
    WIDTH, OPTIONS["suffix"] = 2, "!"
    return results


def initializers_globals(pool):
    return [pool.map(lambda text: model(text) + STATE["model"](text), ["ab", "cd"], 1), pool.map(with_model, ["ef"])]


def submodules(pool):
    return pool.apply(lambda: xml.dom.minidom.parseString("<a/>").documentElement.tagName)


def guarded_definitions(pool):
    back = pool.apply(echo, (Word("a"),))
    return [pool.map(shout, ["a"]), type(back) is Word, pool.map(count_loads, [0, 0], 1), pool.map(with_limit, [9])]


def later_definitions(pool):
    global later
    results = []
    for number in (1, 2, 3):

        def later(number=number):
            return number

        results.append(pool.apply(later))
    return results


def sentinels(pool):
    return [pool.apply(lambda key=MISSING: key is MISSING) for _ in "ab"]


def typed_functions(pool):
    @functools.singledispatch
    def kind(value: Number):
        return "other"

    kind.register(int, lambda value: Number(value + 1))
    return pool.map(kind, [1, "a"])


def unpicklable_global(pool):
    return pool.apply(lambda: lock.locked())


def unpicklable_field(pool):
    word = Word({"rows": [(n for n in range(3))]})
    return pool.apply(echo, (word,))


def executor(context):
    global after_start
    with concurrent.futures.ProcessPoolExecutor(1, context, initializer=load_model) as pool:
        first = list(pool.map(lambda text: shout(model(text)), ["a"]))

        def after_start():
            return 5

        return [first, pool.submit(after_start).result()]


def process(context):
    class Result:
        pass

    queue, number = context.Queue(), context.Value("i", 1)

    def work():
        number.value += 1
        put(queue, Result())

    worker = context.Process(target=work)
    worker.start()
    result = queue.get(timeout=120)
    worker.join()
    return [type(result) is Result, number.value]


def outcome(scenario, argument):
    try:
        return scenario(argument)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    WIDTH, OPTIONS["suffix"], limit = 2, "!", 5
    Number = typing.NewType("Number", int)
    loads = []

    @dataclasses.dataclass
    class Word:
        text: object

    def shout(text):
        return f"{text}!"

    @functools.lru_cache(None)
    def load():
        loads.append(1)

    def count_loads(_):
        load()
        return len(loads)

    IN_A_POOL = [lambdas, shared_variables, local_classes, class_state, globals_as_they_are, initializers_globals]
    IN_A_POOL += [submodules, guarded_definitions, later_definitions, unpicklable_global, unpicklable_field]
    IN_A_POOL += [sentinels, typed_functions, slots]
    report = {}
    for method in sorted(multiprocessing.get_all_start_methods()):
        context = multiprocessing.get_context(method)
        with context.Pool(1, initializer=load_model) as one_worker:
            report[method] = {scenario.__name__: outcome(scenario, one_worker) for scenario in IN_A_POOL}
        report[method].update({scenario.__name__: outcome(scenario, context) for scenario in (executor, process)})
    print(json.dumps(report))
