"""Small programs put together at random, with a series of edits and reruns for each."""

import random
import re
from typing import NamedTuple


class Part(NamedTuple):
    """Something that a step uses. `@` is the part's own name, and `$` its setting, which edits change."""

    definition: str
    use: str  # an integer, from `row`
    file: str = ""  # one that it needs
    shown: str = ""  # its final value, if steps change that
    reset: str = ""  # what the script may do to it between two steps


def getter(body):
    return "def get_@(row):\n    global @\n" + "".join(f"    {line}\n" for line in body.split("\n"))


# These give the same in a worker as in the driver.
STATELESS = [
    Part("@ = $", "@"),
    Part("def @(): return int(open('@.txt').read())", "@()", "@.txt"),
    Part("@ = int(open('@.txt').read())", "@", "@.txt"),
    Part("@ = {'used': $, 'other': 7}", "@['used']"),
    Part("os.environ['V@'] = '$'", "int(os.environ['V@'])"),
    Part("def @(): return len(glob.glob('@/*.txt')) + os.path.exists('@/1.txt')", "@()", "@/$.txt"),
    Part("def @():\n    from late_@ import K\n    return K", "@()", "late_@.py"),
    Part("def @(): return importlib.import_module('late' + '_@'[:]).K", "@()", "late_@.py"),
    Part("@ = functools.lru_cache(lambda: int(open('@.txt').read()))", "@()", "@.txt"),
    Part("@ = None\n" + getter("@ = @ or [open('@.txt').read()]\nreturn int(@[0])"), "get_@(row)", "@.txt"),
    Part(
        "@ = None\n" + getter("@ = @ or re.compile(open('@.txt').read())\nreturn int(@.pattern)"), "get_@(row)", "@.txt"
    ),
    Part("", "write(f'out/{row[\"id\"]}', $)"),
    Part("", "write(f'out/@-{row[\"id\"]}', $)"),
    Part("", "read(f'out/{row[\"id\"]}')"),
    Part("", "(read(f'out/@-{row[\"id\"]}') or write(f'out/@-{row[\"id\"]}', $) or $)"),
]
STATEFUL = [
    Part("@ = $\n" + getter("@ += 1\nreturn @"), "get_@(row)", shown="get_@(0)"),
    Part("@ = {}", "@.setdefault(row['text'], len(@) + $)", shown="@", reset="@.clear()"),
    Part("@ = set()", "(@.add(row['id'] % ($ + 1)) or len(@))", shown="sorted(@)", reset="@.clear()"),
    Part(
        "@ = collections.defaultdict(list)\nsame_@ = @[0]",
        "(@[row['id'] % 2].append({'id': row['id']}) or len(@[1]) + $)",
        shown="(dict(@), same_@ is @[0], same_@)",
        reset="@.pop(1, None)",
    ),
    Part(
        "@ = numpy.zeros(6, int)", "int(numpy.add.at(@, row['id'], $) or @.sum())", shown="@.tolist()", reset="@[:] = 0"
    ),
    Part(
        "class C@:\n    n = $\n    def m(self):\n        self.n += 1\n        return self.n\n@ = C@()",
        "@.m()",
        shown="vars(@)",
        reset="@.n = 0",
    ),
    Part("@ = open('out/@.log', 'w')", "@.write(str(row['id'] + $))", shown="@.flush()"),
    Part("@ = itertools.count($)", "next(@)", shown="next(@)"),
    Part("@ = random.Random($)", "@.randrange(99)", shown="@.random()", reset="@.seed(5)"),
    Part("random.seed($)", "random.randrange(99)"),
    Part("", "(os.environ.update(V@=str(row['id'] + $)) or 0)", shown="os.environ.get('V@')"),
    Part("", "(1 // (row['id'] != 4 or $ != 3))"),  # fails at the third setting
]
HELPERS = """\
import collections, functools, glob, importlib, itertools, joblib, numpy, os, random, re, sys
os.makedirs('out', exist_ok=True)
random.seed(0)
memory = joblib.Memory('../joblib' if 'shims' in sys.modules else None, verbose=0)
def read(path): return int(open(path).read()) if os.path.exists(path) else 0
def write(path, number):
    with open(path, 'w') as file:
        file.write(str(number))
    return 0
def files(): return {name: open('out/' + name).read() for name in sorted(os.listdir('out'))}
"""
# `USE` is a sum of parts. Only the steps with `WORKERS` may have some.
STEPS = [
    "ds = ds.map(lambda row: {'n': row.get('n', 0) + USE}, WORKERS)",
    "ds = ds.filter(lambda row: (USE + row['id']) % 7 or row['id'] < 3, WORKERS)",
    "ds = ds.map(lambda rows: {'n': [USE for row in [dict(zip(rows, each)) for each in zip(*rows.values())]]}, "
    "batched=True, batch_size=2, WORKERS)",
    "f = lambda row: {'m': USE}\nresults += [ds.select(split).map(f) for split in ([1, 0], [2, 0])]",
    "results.append(Dataset.from_generator(lambda: ({'g': USE} for row in [{'id': n, 'text': 'a'} for n in (0, 4)])))",
]
# A memoized call hits when it is repeated, whatever cached calls have changed. So it gets no state.
MEMOIZED = "def call_NUMBER(row): return USE\nresults += map(memory.cache(call_NUMBER), [{'id': 0}, {'id': 1}])"


class Step(NamedTuple):
    text: str
    parts: list
    workers: int = 0
    resets: bool = False


class Edit(NamedTuple):
    kind: str
    part: str  # if the kind is "setting"
    step: int  # if it is "step", "reset" or "workers"


EDITS = ("setting", "setting", "step", "reset", "workers", "delete", "spoil", "nothing")


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.parts = {f"p{index}": self.random.choice(STATELESS + STATEFUL) for index in range(3)}
        self.settings = dict.fromkeys(self.parts, 1)
        self.is_imported = self.random.random() < 0.6
        self.steps = [self._step() for _ in range(3)]

    def _step(self):
        names = self.random.sample(list(self.parts), self.random.randint(1, 2))
        is_stateless = all(self.parts[name] in STATELESS for name in names)
        text = self.random.choice(STEPS + [MEMOIZED] * is_stateless)
        return Step(text, names, 2 if is_stateless and self.random.random() < 0.3 else 0)

    def edit(self):
        """Changes the program or not, and returns what to do to its outputs: nothing, "delete" or "spoil"."""
        kind, index = self.random.randrange(8), self.random.randrange(len(self.steps))
        name, step = self.random.choice(list(self.parts)), self.steps[index]
        self.last_edit = Edit(EDITS[kind], name, index)
        if kind < 2:
            self.settings[name] = self.random.choice([each for each in (1, 2, 3) if each != self.settings[name]])
        elif kind == 2:
            self.steps[index] = self._step()
        elif kind == 3:
            self.steps[index] = step._replace(resets=not step.resets)
        elif kind == 4 and all(self.parts[name] in STATELESS for name in step.parts):
            self.steps[index] = step._replace(workers=2 - step.workers)
        return {5: "delete", 6: "spoil"}.get(kind, "")

    def text(self):
        """As `Copy.write` takes it."""
        code = HELPERS + "".join(self._filled(name, part.definition) + "\n" for name, part in self.parts.items())
        lines = [self._start()]
        for number, step in enumerate(self.steps):
            lines += [self._filled(name, self.parts[name].reset) for name in step.parts if step.resets]
            use = " + ".join(self._filled(name, self.parts[name].use) for name in step.parts)
            text = (
                self._code_of(step)
                .replace("WORKERS", f"num_proc={step.workers or None}")
                .replace("NUMBER", str(number))
            )
            lines.append(text.replace("USE", use))
        shown = "".join(f"{self._filled(name, part.shown)}, " for name, part in self.parts.items() if part.shown)
        script = "\n".join([*lines, f"show(ds, *results, {shown}random.random(), files())\n"])
        files = "".join(
            self._filled(name, f"--- {part.file}\n{'K = ' if part.file.endswith('.py') else ''}$\n")
            for name, part in self.parts.items()
            if part.file
        )
        return f"from h import *\n{script}--- h.py\n{code}{files}" if self.is_imported else code + script + files

    def _start(self):
        return "results = []"

    def _code_of(self, step):
        return step.text

    def _filled(self, name, text):
        return text.replace("@", name).replace("$", str(self.settings[name]))


# The run breaks off where AT says, as in "kill 1 4": in step 1, at the row with id 4. Every row gets a checkpoint.
ROUGH_START = """\
import os, shims, signal, sys
os.setpgid(0, 0)
AT = os.environ.get('AT', '').split()
if 'shims.auto' in sys.modules:
    from shims.hashers.datasets.pieces import keeper
    keeper.TICK_SECONDS = keeper.PAUSE_PER_COST = 0
@shims.ignore('AT')
def may_break(step, row):
    if AT[1:] == [str(step), str(row['id'])]:
        os.killpg(0, signal.SIGKILL) if AT[0] == 'kill' else [][0]
    return 0
ds = Dataset.from_list(ROWS)
ds.save_to_disk(ds._fingerprint) if not os.path.exists(ds._fingerprint) else None
ds = load_from_disk(ds._fingerprint)
results = []"""


class RoughHistory(History):
    """A history whose runs also break off, whose data is edited, and whose stateless steps may be rowwise."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rows = [{"id": number, "text": "ab"[number % 2]} for number in range(5)]
        self.is_rowwise = self.random.random() < 0.5

    def _step(self):
        return super()._step()._replace(text=self.random.choice(STEPS[:3]))

    def where_to_break(self):
        return f"{self.random.choice(['kill', 'raise'])} {self.random.randrange(3)} {self.random.randrange(1, 5)}"

    def edit(self):
        kind = self.random.randrange(8)
        if kind == 0:
            self.random.choice(self.rows)["text"] += "c"
        elif kind == 1:
            self.random.shuffle(self.rows)
        elif kind == 2:  # A row comes or goes.
            number = self.random.randrange(3, 6)
            others = [row for row in self.rows if row["id"] != number]
            self.rows = others if others != self.rows else [*others, {"id": number, "text": "d"}]
        elif kind < 6:
            return super().edit()
        return ""

    def _start(self):
        return ROUGH_START.replace("ROWS", repr(self.rows))

    def _code_of(self, step):
        code = step.text.replace("USE", "USE + may_break(NUMBER, row)")
        if self.is_rowwise and all(self.parts[name] in STATELESS for name in step.parts):
            return re.sub(r"(lambda .*?)(, batched.*|, WORKERS\))$", r"shims.rowwise(\1)\2", code)
        return code
