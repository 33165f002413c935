"""Running two variants of a user's project, and comparing fingerprints with behaviour.

A project is text: `main.py` first, then other files, each after a line `--- name`. It binds `f`, and the behaviour is
`f(3)`. `«a|b»` is `a` in one variant and `b` in the other.
"""

import re
import textwrap

_REPORT = """
import json as _json, shims as _shims
_before = _shims.fingerprint(f)
_result = repr(f(3))
print(_json.dumps({"before": _before, "result": _result, "after": _shims.fingerprint(f)}))
"""


def write(project, text, side, name="variant", end=""):
    """Returns the path of its script."""
    text = re.sub(r"(?s)«(.*?)\|(.*?)»", lambda match: match[side], textwrap.dedent(text))
    main, *rest = re.split(r"(?m)^--- (.+)\n", text)
    for path, content in zip(rest[::2], rest[1::2]):
        project.write(f"{name} {side}/{path}", content)
    return project.write(f"{name} {side}/run_{side}.py", main + end)


def run(project, text, side, env=None):
    script = write(project, text, side, end=_REPORT)
    return project.report(script, cwd=script.parent, env=env)


def assert_apart(project, text):
    a, b = run(project, text, 1), run(project, text, 2)
    assert a["result"] != b["result"], "the two variants behave alike, so this case tests nothing"
    assert a["before"] != b["before"]


def assert_alike(project, text, after_use=True):
    """Across the edit, two processes and folders, and use."""
    a, b = run(project, text, 1), run(project, text, 2)
    assert a["result"] == b["result"]
    assert a["before"] == b["before"]
    assert not after_use or a["before"] == a["after"] == b["after"]
