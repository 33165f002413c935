"""``python -m shims why`` with no script: printing the reports of the last run, from its notes."""

from __future__ import annotations

import os
import sys
import time

from . import notes
from .notes import Note
from .render import printable


def last_run() -> int:
    """Print the reports of the newest run in this folder, or else of the newest anywhere. Return an exit status."""
    run = _newest_run()
    if not run:
        print("No run has left notes. Run a script with `import shims.auto`, or give one here.", file=sys.stderr)
        return 1
    first = run[0]
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(float(first["run"])))
    print(printable(f"{first['script'] or 'A notebook'}, run in {first['folder']} at {when}:"))
    print("\n".join(printable(line) for note in run for line in note["said"]))
    return 0


def _newest_run() -> list[Note]:
    """The notes of the run that `last_run` prints. Empty if there is none."""
    newest_anywhere: list[Note] = []
    for log in notes.logs():
        run = _last_run_in(log)
        if run and run[0]["folder"] == os.getcwd():
            return run
        if not newest_anywhere:
            newest_anywhere = run
    return newest_anywhere


def _last_run_in(log: str) -> list[Note]:
    usable = [note for note in notes.read(log) if {"run", "folder", "script", "said"} <= note.keys()]
    return [note for note in usable if note["run"] == usable[-1]["run"]]
