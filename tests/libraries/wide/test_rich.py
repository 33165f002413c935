import io
import pickle
import sys

import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_subclass_travels, copied
from . import needs

pytestmark = needs("rich")
active = activated("rich")
STORED = {"console": ("console(inherit=False, legacy_windows=False)", "x.width, str(x.get_style('note'))")}


def console(note="bold", inherit=True, pushed=None, **options):
    from rich.console import Console
    from rich.theme import Theme

    made = Console(theme=Theme({"note": note}, inherit=inherit), **{"width": 20, **options})
    if pushed:
        made.push_theme(Theme({"note": pushed}))
    return made


def render(made):
    from rich.style import Style

    with made.capture() as capture:
        made.print("[note]one[/] 2 :smiley: three four five six")
    with made.capture():
        made.log("now")
    return capture.get(), made.get_style("note") == Style(bold=True)


def test_without_shims_a_console_does_not_pickle(project):
    code = "import pickle, rich.console; pickle.dumps(rich.console.Console())"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_the_options_and_themes_count_and_travel():
    different = [
        lambda: console(width=21),
        lambda: console(force_terminal=True, color_system="standard"),
        lambda: console("link https://example.org"),
        lambda: console(pushed="red"),
        lambda: console(emoji=False),
        lambda: console(highlighter=None),
        lambda: console(stderr=True),
        lambda: console(file=io.StringIO()),
        lambda: console(record=True),
    ]
    check(console, use=render, different=different)


def test_a_copy_prints_to_the_same_standard_stream_without_the_live_display(active, capsys):
    made = console(file=sys.stderr)
    key = shims.fingerprint(made)
    with made.status("working"):
        assert shims.fingerprint(made) == key
        copy = copied(made)
    copy.print("hello")
    assert capsys.readouterr().err.endswith("hello\n")


def test_the_terminal_and_past_output_count_only_for_code_that_can_read_them(active, monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    plain, recording = console(width=None), console(record=True)

    def keys():
        printing = shims.fingerprint(lambda: (plain.print(1), recording.print(1)))
        return printing, shims.fingerprint(lambda: plain.capture()), shims.fingerprint(lambda: recording.export_text())

    before = keys()
    recording.print("a")
    monkeypatch.setenv("COLUMNS", "33")
    assert [a == b for a, b in zip(before, keys())] == [True, False, False]


def test_an_open_file_or_capture_is_not_copied(active):
    with open("out.txt", "w") as file:
        assert shims.fingerprint(console(file=file))
        with pytest.raises(shims.ShimsError, match="open file"):
            pickle.dumps(console(file=file))
    made = console()
    with made.capture(), pytest.raises(shims.ShimsError, match="capturing"):
        pickle.dumps(made)


def test_a_subclass_keeps_its_type_and_attributes(active):
    from rich.console import Console

    class Tagged(Console):
        def __init__(self, tag):
            super().__init__(width=9)
            self.tag = tag

    assert_subclass_travels(Tagged, lambda made: made.width)


def test_a_progress_display_counts_only_for_code_that_reads_its_tasks(active):
    from rich.progress import Progress

    progress = Progress(console=console())
    task = progress.add_task("rows", total=2)

    def keys():
        return shims.fingerprint(lambda: progress.advance(task)), shims.fingerprint(lambda: progress.tasks[0].completed)

    before = keys()
    progress.advance(task)
    assert [a == b for a, b in zip(before, keys())] == [True, False]


def test_printing_code_leaves_its_key_alone(active):
    from rich.syntax import Syntax

    code = Syntax("a = 1", "python")
    before = shims.fingerprint(code)
    console(file=io.StringIO()).print(code)
    assert code._theme._style_cache and shims.fingerprint(code) == before
