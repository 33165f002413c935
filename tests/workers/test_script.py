"""Which of a script's globals a spawned worker lacks."""

import pytest

from shims._workers import script

BODY = """
import os.path, json as codec
WIDTH, names = 1, [name for name in "ab"]
def load():
    global model, WIDTH
    local = model = 1
{guard}:
    import re
    WIDTH = 2
    for index in range(3):
        with open(index) as file:
            def shout(): pass
    class Row: field = 1
else:
    index = 0
"""


GUARDS = ['if __name__ == "__main__"', "if ('__main__' == __name__) and codec", "if __name__ in ('__main__', 'job')"]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_guards_names_differ(tmp_path, guard, encoding, newline):
    path = tmp_path / "main.py"
    path.write_bytes(BODY.format(guard=guard).replace("\n", newline).encode(encoding))
    unseen = {"re", "file", "shout", "Row"}
    assert script._read(str(path)) == (unseen | {"WIDTH", "index", "model"}, unseen)


@pytest.mark.parametrize("guard", ["if codec", 'if __name__ == "__main__" or codec', "no Python"])
def test_what_a_worker_may_run_is_taken_to_be_there(tmp_path, guard):
    path = tmp_path / "main.py"
    path.write_text(BODY.format(guard=guard))
    assert script._read(str(path)).differing <= {"model"}


def test_a_guard_may_be_nested_or_turned_round(tmp_path):
    path = tmp_path / "main.py"
    path.write_text("try:\n if __name__ != '__main__':\n  there = 1\n else:\n  lacking = 1\nfinally:\n pass")
    assert script._read(str(path)) == ({"lacking"}, {"lacking"})


MAIN = """
def parse():
    global args
def load():
    global model
def warm():
    global cache
def work():
    warm()
def main():
    parse(), load(), warm()
    Pool(initializer=load).map(work)
if __name__ == "__main__":
    main()
"""


def test_a_global_is_unseen_if_only_the_guard_can_call_the_function_that_assigns_it(tmp_path):
    path = tmp_path / "main.py"
    path.write_text(MAIN)
    assert script._read(str(path)) == ({"args", "model", "cache"}, {"args"})
