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


@pytest.mark.parametrize("guard", ['if __name__ == "__main__"', "if ('__main__' == __name__) and codec"])
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_the_guards_names_differ(tmp_path, guard, encoding, newline):
    path = tmp_path / "main.py"
    path.write_bytes(BODY.format(guard=guard).replace("\n", newline).encode(encoding))
    unseen = {"re", "file", "shout", "Row"}
    assert script._read(str(path)) == (unseen | {"WIDTH", "index", "model"}, unseen)


@pytest.mark.parametrize("guard", ['if __name__ != "__main__"', 'if __name__ == "__main__" or codec', "no Python"])
def test_what_a_worker_may_run_is_taken_to_be_there(tmp_path, guard):
    path = tmp_path / "main.py"
    path.write_text(BODY.format(guard=guard))
    assert script._read(str(path)).differing <= {"model"}
