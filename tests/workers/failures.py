"""Exceptions that don't survive their own pickle, and what a driver sees of each. Workers import this module."""

import errno
import threading


class Rejected(Exception):
    def __init__(self, row, why):
        super().__init__(f"row {row}: {why}")
        self.row = row


class Garbled(Exception):
    def __init__(self, row):
        super().__init__(f"row {row} is empty")


class Busy(Exception):
    """Like an API client's error: keywords only, and a live connection."""

    __slots__ = ("status",)

    def __init__(self, *, status):
        super().__init__("try later")
        self.status = status
        self.connection = threading.Lock()


class Described(Exception):
    def __init__(self):
        self.connection = threading.Lock()

    def __str__(self):
        return f"locked: {self.connection.locked()}"


class Missing(FileNotFoundError):
    def __init__(self, path, *, tried):
        super().__init__(errno.ENOENT, "no such model", path)


def fail(kind):
    raise {
        "constructor": Rejected(7, "empty"),
        "garbled": Garbled(7),
        "attribute": Busy(status=429),
        "message": Described(),
        "native fields": Missing("a.bin", tried=2),
        "argument": ValueError("bad", (n for n in "")),
        "ordinary": KeyError("key"),
    }[kind]


def caught(call, kind):
    """What ``call(fail, kind)`` raises, as a list of its class, its message, a field, and its notes."""
    try:
        call(fail, kind)
    except Exception as error:
        error = getattr(error, "cause", error)  # Ray wraps it
        field = next((getattr(error, name) for name in ("row", "status", "filename") if hasattr(error, name)), None)
        cls = next(cls for cls in type(error).__mro__ if cls in (*Exception.__subclasses__(), *KNOWN))
        notes = [note.partition(",")[0] for note in getattr(error, "__notes__", ())]
        return [cls.__name__, str(error).partition(" at 0x")[0], field, notes]


def report(call):
    return {kind: caught(call, kind) for kind in EXPECTED}


KNOWN = (Missing, KeyError)
LEFT_OUT = ["shims left out the attribute connection"]
EXPECTED = {
    "constructor": ["Rejected", "row 7: empty", 7, []],
    "garbled": ["Garbled", "row 7 is empty", None, []],
    "attribute": ["Busy", "try later", 429, LEFT_OUT],
    "message": ["Described", "locked: False", None, LEFT_OUT],
    "native fields": ["Missing", "[Errno 2] no such model: 'a.bin'", "a.bin", []],
    "argument": ["ValueError", "('bad', <generator object fail.<locals>.<genexpr>", None, ["shims left out args[1]"]],
    "ordinary": ["KeyError", "'key'", None, []],
}
