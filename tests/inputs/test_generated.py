"""Projects put together at random, changed at random, and judged against a run with no cache."""

import random

import pytest

from ..support import needs

pytestmark = needs("datasets")

# What a module defines, how a step reads it, and a file that it needs. `@` is the part's own name, `$` its setting.
PARTS = [
    ("@ = $", "@", None),
    ("def @(): return $", "@()", None),
    ("def @(): return int(open('@.txt').read())", "@()", "@.txt"),
    ("@ = int(open('@.txt').read())", "@", "@.txt"),
    ("@ = functools.lru_cache(lambda: int(open('@.txt').read()))", "@()", "@.txt"),
    (
        "@ = None\ndef get_@():\n    global @\n    @ = @ or [open('@.txt').read()]\n    return int(@[0])",
        "get_@()",
        "@.txt",
    ),
    ("@ = {}\ndef get_@(k): return @.setdefault(k, len(@) + $)", "get_@(row['text'])", None),
    ("@ = $\ndef next_@():\n    global @\n    @ += 1\n    return @", "next_@()", None),
    ("@ = itertools.count($)", "next(@)", None),
    ("@ = random.Random($)", "@.randrange(99)", None),
    ("random.seed($)", "random.randrange(99)", None),
    ("os.environ['V@'] = '$'", "int(os.environ['V@'])", None),
    ("class C@:\n    n = $\n    def m(self):\n        self.n += 1\n        return self.n\n@ = C@()", "@.m()", None),
    ("def @():\n    from late_@ import K\n    return K", "@()", "late_@.py"),
    ("def @(): return importlib.import_module('late' + '_@'[:]).K", "@()", "late_@.py"),
    ("def @(): return len(glob.glob('@/*.txt')) + os.path.exists('@/1.txt')", "@()", "@/$.txt"),
    ("@ = {'used': $, 'other': 7}", "@['used']", None),
]
IMPORTS = "import functools, glob, importlib, itertools, os, random\n"
STEPS = [
    "ds = ds.map(lambda row: {{'n': row.get('n', 0) + {}}})",
    "ds = ds.filter(lambda row: ({} + row['id']) % 7 or row['id'] < 2)",
    "ds = ds.map(lambda rows: {{'n': [{} for row in [dict(text=text) for text in rows['text']]]}}, batched=True, batch_size=4)",
    "results.append(ds.select([1, 0]).map(lambda row: {{'m': {}}}))",
]


class Generated:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.parts = {f"p{index}": self.random.choice(PARTS) for index in range(3)}
        self.settings = dict.fromkeys(self.parts, 1)
        self.is_imported = self.random.random() < 0.7
        self.steps = [self.step() for _ in range(3)]
        self.warmed = []

    def step(self):
        names = self.random.sample(list(self.parts), self.random.randint(1, 2))
        return self.random.choice(STEPS).format(" + ".join(self.parts[name][1].replace("@", name) for name in names))

    def change(self):
        kind, name = self.random.randrange(4), self.random.choice(list(self.parts))
        if kind == 0:
            self.steps[self.random.randrange(3)] = self.step()
        elif kind == 1:
            self.warmed = [] if self.warmed else [f"row = ds[0]\n{self.parts[name][1].replace('@', name)}"]
        else:
            self.settings[name] = self.settings[name] % 3 + 1

    def text(self):
        code, files = IMPORTS + "random.seed(0)\n", ""
        for name, (definition, _, file) in self.parts.items():
            fill = lambda text: text.replace("@", name).replace("$", str(self.settings[name]))  # noqa: B023, E731
            code += fill(definition) + "\n"
            files += fill(f"--- {file}\n{'K = ' if file.endswith('.py') else ''}$\n") if file else ""
        steps = "\n".join(["results = []", *self.warmed, *self.steps, "show(ds, *results, random.random())\n"])
        return f"from h import *\n{steps}--- h.py\n{code}{files}" if self.is_imported else code + steps + files


@pytest.mark.parametrize("seed", range(30))
def test_no_change_gives_stale_rows_and_a_second_run_hits(judge, seed):
    project = Generated(seed)
    for _ in range(4):
        judge.runs(project.text(), (1,))
        project.change()
    assert judge.runs(project.text(), (1, 1))[1][1] == 0, project.text()
