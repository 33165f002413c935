"""Rich: a Console holds locks and thread-local state, and a Style carries a hash that is valid in only one process."""

from __future__ import annotations

import copyreg
import importlib
import io
import sys
import threading
from typing import Any

import shims
from shims import kit

_CONSOLE, _STYLE = "rich.console:Console", "rich.style:Style"
_PROGRESS = "rich.progress:Progress"
_LOCKS = ("_lock", "_record_buffer_lock")
_RUNNING = ("_live", "_live_stack", "_render_hooks", "_is_alt_screen", "_thread_locals", "_file", *_LOCKS)
_EXPORTS = [f"{verb}_{form}" for verb in ("export", "save") for form in ("text", "html", "svg")]
# What gives back something that depends on the terminal.
_READERS = ["capture", "begin_capture", "render", "render_lines", "measure", "options", "size", "width", "height"]
_READERS += ["is_terminal", "is_dumb_terminal", "is_interactive", "is_jupyter", "color_system", "encoding"]


def _stream_name(console: Any) -> str | None:
    file = getattr(console._file, "rich_proxied_file", console._file)
    names = ("stdout", "stderr", "__stdout__", "__stderr__")
    return None if file is None else next((name for name in names if file is getattr(sys, name)), None)


def _attributes(console: Any) -> dict[str, Any]:
    """Without a live display, such as a progress bar. That stays with the process that draws it."""
    live = getattr(sys.modules.get("rich.live"), "Live", ())
    hooks = [hook for hook in console._render_hooks if not isinstance(hook, live)]
    file = None if _stream_name(console) else console._file
    return {**kit.attributes(console, _RUNNING), "_render_hooks": hooks, "_file": file}


@shims.recipe(_CONSOLE, unless_getstate=True)
def _reduce(console: Any) -> Any:
    attributes = _attributes(console)
    if console._buffer_index:
        raise shims.ShimsError("it is capturing or paging its output. Pickle it outside that block.")
    if isinstance(attributes["_file"], io.IOBase) and not isinstance(attributes["_file"], io.StringIO):
        raise shims.ShimsError("it writes to an open file, which a copy can't share. Create it inside the function.")
    name = _stream_name(console)
    if name:
        del attributes["_file"]
    return _console, (type(console), console._theme_stack._entries, name), attributes


def _console(cls: Any, themes: list[dict[str, Any]], stream: str | None) -> Any:
    module, console = importlib.import_module("rich.console"), cls.__new__(cls)
    stack = module.ThemeStack(module.Theme(themes[0], inherit=False))
    for styles in themes[1:]:
        stack.push_theme(module.Theme(styles, inherit=False), inherit=False)
    vars(console).update({name: threading.RLock() for name in _LOCKS}, _file=stream and getattr(sys, stream))
    vars(console).update(_live=None, _live_stack=[], _is_alt_screen=False)
    console._thread_locals = module.ConsoleThreadLocals(theme_stack=stack)
    return console


@shims.identity(_CONSOLE)
def _identity(console: Any) -> Any:
    fields = {**_attributes(console), "<themes>": console._theme_stack._entries, "<pending>": console._buffer}
    terminal = {"size": tuple(console.size), "is_terminal": console.is_terminal, "encoding": console.encoding}
    if console._color_system == console._detect_color_system():
        terminal["colors"] = fields.pop("_color_system")
    if console.is_interactive == (console.is_terminal and not console.is_dumb_terminal):
        terminal["is_interactive"] = fields.pop("is_interactive")
    is_read_back = console.record or fields["_file"] is not None
    return {**fields, "<output>" if is_read_back else "<terminal>": terminal}


shims.noise(_CONSOLE, "where it prints, not what the code returns", "<terminal>", unless=_READERS)
shims.noise(_CONSOLE, "what it has printed", "_record_buffer", unless=_EXPORTS)
shims.noise("rich._log_render:LogRender", "when it last logged", "_last_time", unless=())
shims.noise(_STYLE, "worked out on first use", "_hash", "_ansi", "_style_definition", unless=())
shims.noise(_STYLE, "a random name for its link", "_link_id", unless="link_id")
shims.noise("rich.syntax:SyntaxTheme", "worked out on first use", "_style_cache", unless=())


@shims.identity(_PROGRESS)
def _progress(progress: Any) -> dict[str, Any]:
    """Like any progress bar, it holds clocks and changes no result, unless code reads its fields."""
    fields = kit.attributes(progress, ("live", "print", "log"))  # where it draws, and its console's methods
    return {f"<shown>.{name}": value for name, value in fields.items()}


shims.noise(_PROGRESS, "what it shows", "<shown>.*", unless=("tasks", "task_ids", "finished"))


@shims.identity(_STYLE)
def _style(style: Any) -> dict[str, Any]:
    return {**kit.attributes(style), **kit.slots(style)}


@shims.recipe(_STYLE, unless_getstate=True)
def _reduce_style(style: Any) -> Any:
    if sys.modules["rich.style"].Style()._hash is not None:
        return NotImplemented  # older versions hash at once, and don't compare by it
    state = kit.attributes(style) or None, {**kit.slots(style), "_hash": None}
    return kit.Direct(copyreg.__newobj__, (type(style),), state)  # type: ignore[attr-defined]


def sample() -> Any:
    return importlib.import_module("rich.console").Console(width=40)
