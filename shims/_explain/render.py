"""An explanation as text that fits on a screen."""

from __future__ import annotations

from collections import deque
from typing import Iterable, Iterator

from .._base.printing import escaped
from .._fingerprint.code.narrowing import UNREAD_WHY
from .outline import Part, Problem

_TREE_LINES = 24
_SIBLINGS = 8
_NOTES = 8
_PROBLEMS = 20
_CONTAINERS = ("dict", "dict of objects", "list", "tuple", "set", "frozenset")
_PLUMBING = ("package", "installed class", "buffer", "statement", "descriptor")


def printable(text: str, width: int = 300) -> str:
    return escaped(text if len(text) <= width else f"{text[: width // 2]} ... {text[-width // 2 :]}")


def at_most(lines: list[str], limit: int, indent: str = "") -> list[str]:
    return lines if len(lines) <= limit else [*lines[:limit], f"{indent}... and {len(lines) - limit:,} more"]


def explanation(name: str, fingerprint: str | None, parts: list[Part], problems: list[Problem]) -> str:
    lines = [*_tree(name, parts), "", f"Fingerprint: {fingerprint or 'none'}"]
    packages = sorted({part.note for part in parts if part.kind == "package"} - {"shims"})
    variables = [step[1:] for step in parts[0].children if step.startswith("$") and step != "$"]
    for title, names in (("Packages", packages), ("Environment", variables)):
        lines += [f"{title}: {', '.join(names)}"] if names else []
    left_out = at_most(list(_left_out(name, parts)), _NOTES, "  ")
    lines += ["Left out:", *left_out] if left_out else []
    for problem in problems[:_PROBLEMS]:
        lines += ["", f"Fails in {', '.join(problem.fails_in)}: {problem.path} ({problem.type})"]
        lines += [f"  {line}" for line in problem.advice.split("\n")[:5]]
    if len(problems) > _PROBLEMS:
        lines += ["", f"... and {len(problems) - _PROBLEMS:,} more in .problems"]
    return "\n".join(map(printable, lines))


def _tree(name: str, parts: list[Part]) -> Iterator[str]:
    """Open the parts nearest the root for as long as there is room."""
    opened: dict[int, list[tuple[str, int | None]]] = {}
    room, queue, shown = _TREE_LINES - 1, deque([0]), {0}
    while queue:
        position = queue.popleft()
        rows = list(_rows(parts, position, shown))
        if len(rows) <= room:
            room -= len(rows)
            opened[position] = rows
            below = [row for _, row in rows if row is not None]
            shown.update(below)
            queue.extend(sorted(below, key=lambda row: -parts[row].size))

    def draw(position: int | None, indent: str) -> Iterator[str]:
        for text, row in opened.get(position, ()) if position is not None else ():
            yield indent + text
            yield from draw(row, indent + "  ")

    yield _describe(name, parts[0])
    yield from draw(0, "  ")


def _rows(parts: list[Part], position: int, shown: set[int]) -> Iterator[tuple[str, int | None]]:
    """A part's children, with like neighbours on one line, and the position of each that may be opened."""
    groups: list[tuple[list[str], int]] = []
    scalars = []
    children = list(parts[position].children.items())
    if parts[position].shim:  # its fields are sorted as text: put layer 10 after layer 9
        children.sort(key=lambda child: len(child[0]) if child[0][1:].isdigit() else 0)
    for step, child in children:
        while isinstance(child, int) and parts[child].kind == "global" and "" in parts[child].children:
            child = parts[child].children[""]
        name = step.lstrip(".")
        if isinstance(child, int) and _is_machinery(parts, name, child, parts[position]):
            continue
        if isinstance(child, str):
            scalars += [name] if not name.startswith(("$", "_")) and not name.endswith(">") else []
        elif parts[child].kind not in _PLUMBING and (parts[child].count or parts[child].size or parts[child].left_out):
            last = parts[groups[-1][1]] if groups else None
            is_numbered = name.strip("[]").isdigit()
            if is_numbered and last and (last.type, last.size) == (parts[child].type, parts[child].size):
                groups[-1][0].append(name)
            else:
                groups.append(([name], child))
    # In a library's object, the data is what there is to see; its settings go on one line.
    is_library = parts[position].shim is not None
    scalars += [names[0] for names, child in groups if is_library and _is_setting(parts[child]) and names[0][:1] != "_"]
    groups = [group for group in groups if not (is_library and _is_setting(parts[group[1]]))]
    for names, child in groups[:_SIBLINGS]:
        name = names[0] if len(names) == 1 else f"{names[0]} ... {names[-1]} ({len(names):,}, each)"
        yield _describe(name, parts[child]), None if child in shown else child
    if len(groups) > _SIBLINGS:
        yield f"... and {len(groups) - _SIBLINGS:,} more", None
    if scalars and not (is_library and parts[position].size):
        yield f"values: {_listed(scalars, 6)}", None


def _is_machinery(parts: list[Part], name: str, position: int, owner: Part) -> bool:
    """What Python or a decorator keeps on a class; and the class of an object, if it has nothing else to show."""
    part = parts[position]
    if name == "__class__" and part.kind == "class":
        members = ((step[1:], child) for step, child in part.children.items() if isinstance(child, int))
        return all(parts[child].kind in _PLUMBING or _is_machinery(parts, step, child, part) for step, child in members)
    is_written = part.kind == "function" and ".<package>" not in part.children and not part.note.endswith("(<string>)")
    is_written = is_written and name != "__annotate_func__"  # which Python 3.14 makes of the annotations
    return owner.kind == "class" and name.startswith("__") and not is_written


def _is_setting(part: Part) -> bool:
    return not part.size and part.kind in (*_CONTAINERS, "member") and part.count <= 64


def _describe(name: str, part: Part) -> str:
    is_container = part.kind in _CONTAINERS
    is_container = is_container and UNREAD_WHY not in part.left_out.values()
    entries = f"{part.count // (2 if part.kind == 'dict of objects' else 1):,} entries" if is_container else ""
    details = (part.type, part.note, entries, _size(part.size), f"by the {part.shim} shim" if part.shim else "")
    return f"{name or 'function'}: {', '.join(filter(None, details))}"


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.3g} {unit}" if size else ""


def _listed(names: Iterable[str], limit: int) -> str:
    return ", ".join(at_most(list(names), limit)).replace(", ... and", " and")


def _left_out(name: str, parts: list[Part]) -> Iterator[str]:
    paths = {0: name}
    reasons: dict[str, dict[str, str]] = {}  # why -> field -> the first path to it
    for position, part in enumerate(parts):
        for step, child in part.children.items():
            if isinstance(child, int):
                paths.setdefault(child, (paths[position] + step)[-200:])
        unread = [field for field, why in part.left_out.items() if why == UNREAD_WHY]
        if unread:
            yield f"  {paths[position]}: the code doesn't read {_listed(unread, 8)}"
        for field, why in (item for item in part.left_out.items() if item[1] != UNREAD_WHY):
            path = paths[position] if field == "*" else f"{paths[position]}.{field}"
            reasons.setdefault(why, {}).setdefault(path if field == "*" else field, path)
    for why, fields in reasons.items():
        yield f"  {_listed(fields.values(), 2)}: {why}"
