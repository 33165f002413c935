"""An explanation as text that fits on a screen.

An outline may have 50,000 parts, so the work here is choosing what to show. The text has a tree of the parts nearest
the root, then the fingerprint with its packages and environment variables, then what was left out, then any problems::

    clean: function, clean (job.py)
      <globals>.STOP: list, 2 entries
        values: [0], [1]
      <globals>.config: types.SimpleNamespace
        values: length

    Fingerprint: cd93...
    Packages: python 3.13
    Left out:
      clean.<globals>.config: the code doesn't read rate

The tree leaves out what tells a user nothing, such as Python's own attributes of a class. It lists scalars by name on
one line, and numbered neighbours that are alike, such as a model's layers, as one.
"""

from __future__ import annotations

from collections import deque
from typing import Dict, Iterable, Iterator, List, NamedTuple

from .._base.amounts import as_size
from .._base.printing import escaped
from .._fingerprint.code.narrowing import UNREAD_WHY
from .outline import ENVIRONMENT_PREFIX, SHARING_SEGMENT, Child, Part, Problem

_MAX_TREE_LINES = 24
_MAX_SIBLINGS = 8
_MAX_VALUE_NAMES = 6
_MAX_SETTING_ENTRIES = 64
_MAX_LEFT_OUT_LINES = 8
_MAX_UNREAD_FIELDS = 8
_MAX_PATHS_PER_REASON = 2
_MAX_PATH_LENGTH = 200
_MAX_PROBLEMS = 20
_MAX_ADVICE_LINES = 5
_INDENT = "  "

# Kinds of parts.
_CONTAINERS = ("dict", "dict of objects", "list", "tuple", "set", "frozenset")
_NEVER_SHOWN = ("package", "installed class", "buffer", "statement", "descriptor")


class _TreeLine(NamedTuple):
    text: str
    position: int | None = None  # of the part whose children may be listed beneath this line


class _Siblings(NamedTuple):
    """Children that share a line of the tree: a single one, or numbered neighbours of the same type and size."""

    names: list[str]
    position: int  # of the first


_LinesBeneath = Dict[int, List[_TreeLine]]  # by the position of each part whose children are shown


def printable(text: str, width: int = 300) -> str:
    """A line that is safe for a terminal: control characters are escaped, and a long line loses its middle."""
    if len(text) > width:
        text = f"{text[: width // 2]} ... {text[-width // 2 :]}"
    return escaped(text)


def at_most(lines: list[str], limit: int, indent: str = "") -> list[str]:
    """The first ``limit`` lines, and then one that says how many more there are."""
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], f"{indent}... and {len(lines) - limit:,} more"]


def explanation(name: str, fingerprint: str | None, parts: list[Part], problems: list[Problem]) -> str:
    """The text of an `Explanation` with these fields."""
    lines = [*_tree(name, parts), "", f"Fingerprint: {fingerprint or 'none'}"]
    packages = sorted({part.note for part in parts if part.kind == "package"} - {"shims"})
    if packages:
        lines.append(f"Packages: {', '.join(packages)}")
    variables = _environment_variables(parts[0])
    if variables:
        lines.append(f"Environment: {', '.join(variables)}")
    left_out = _left_out_lines(name, parts)
    if left_out:
        lines += ["Left out:", *at_most(left_out, _MAX_LEFT_OUT_LINES, _INDENT)]
    lines += _problem_lines(problems)
    return "\n".join(map(printable, lines))


def _environment_variables(root: Part) -> list[str]:
    return [
        segment[len(ENVIRONMENT_PREFIX) :]
        for segment in root.children
        if segment.startswith(ENVIRONMENT_PREFIX) and segment != SHARING_SEGMENT
    ]


def _problem_lines(problems: list[Problem]) -> Iterator[str]:
    for problem in problems[:_MAX_PROBLEMS]:
        yield ""
        yield f"Fails in {', '.join(problem.fails_in)}: {problem.path} ({problem.type})"
        for line in problem.advice.split("\n")[:_MAX_ADVICE_LINES]:
            yield _INDENT + line
    if len(problems) > _MAX_PROBLEMS:
        yield ""
        yield f"... and {len(problems) - _MAX_PROBLEMS:,} more in .problems"


def _tree(name: str, parts: list[Part]) -> list[str]:
    return [_describe(name, parts[0]), *_draw(_choose_lines(parts), 0, _INDENT)]


def _choose_lines(parts: list[Part]) -> _LinesBeneath:
    """Choose the parts that show their children while there is room: nearest the root first, then largest sibling."""
    beneath: _LinesBeneath = {}
    room = _MAX_TREE_LINES - 1  # the root has a line
    shown = {0}
    queue = deque([0])
    while queue:
        position = queue.popleft()
        lines = _lines_for_children(parts, parts[position], shown)
        if len(lines) > room:
            continue
        room -= len(lines)
        beneath[position] = lines
        children = [line.position for line in lines if line.position is not None]
        shown.update(children)
        queue.extend(sorted(children, key=lambda child: -parts[child].size))
    return beneath


def _draw(beneath: _LinesBeneath, position: int, indent: str) -> Iterator[str]:
    for line in beneath.get(position, ()):
        yield indent + line.text
        if line.position is not None:
            yield from _draw(beneath, line.position, indent + _INDENT)


def _lines_for_children(parts: list[Part], parent: Part, shown: set[int]) -> list[_TreeLine]:
    """The lines directly beneath a part. A child that is ``shown`` elsewhere gets a line, but nothing beneath it."""
    value_names = []
    groups: list[_Siblings] = []
    for name, child in _named_children(parts, parent):
        if isinstance(child, str):
            if not name.startswith((ENVIRONMENT_PREFIX, "_")) and not name.endswith(">"):  # such as `<code>`
                value_names.append(name)
        elif not _is_machinery(parts, parent, name, parts[child]) and _is_worth_a_line(parts[child]):
            _add_to_groups(groups, parts, name, child)

    # In a library's object, the data is what there is to see. Its settings go on the line of values, and that line is
    # dropped if the object has data.
    if parent.shim is not None:
        settings = [group.names[0] for group in groups if _is_setting(parts[group.position])]
        groups = [group for group in groups if not _is_setting(parts[group.position])]
        value_names += [name for name in settings if not name.startswith("_")]
        if parent.size:
            value_names = []

    lines = [_line_for_group(parts, group, shown) for group in groups[:_MAX_SIBLINGS]]
    if len(groups) > _MAX_SIBLINGS:
        lines.append(_TreeLine(f"... and {len(groups) - _MAX_SIBLINGS:,} more"))
    if value_names:
        lines.append(_TreeLine(f"values: {_listed(value_names, _MAX_VALUE_NAMES)}"))
    return lines


def _named_children(parts: list[Part], parent: Part) -> Iterator[tuple[str, Child]]:
    """A part's children by the names that the tree shows. A global variable is replaced by its value."""
    segments = list(parent.children)
    if parent.shim:  # a shimmed object's fields are sorted as text: put layer 10 after layer 9
        segments.sort(key=_length_if_numbered)
    for segment in segments:
        child = parent.children[segment]
        while isinstance(child, int) and parts[child].kind == "global" and "" in parts[child].children:
            child = parts[child].children[""]
        yield segment.lstrip("."), child


def _length_if_numbered(segment: str) -> int:
    return len(segment) if segment[1:].isdigit() else 0


def _is_worth_a_line(part: Part) -> bool:
    return part.kind not in _NEVER_SHOWN and bool(part.count or part.size or part.left_out)


def _add_to_groups(groups: list[_Siblings], parts: list[Part], name: str, position: int) -> None:
    """Add a child to the last group if the child is numbered and is like that group's first; else start a new group."""
    if groups and name.strip("[]").isdigit():
        first = parts[groups[-1].position]
        if first.type == parts[position].type and first.size == parts[position].size:
            groups[-1].names.append(name)
            return
    groups.append(_Siblings([name], position))


def _line_for_group(parts: list[Part], group: _Siblings, shown: set[int]) -> _TreeLine:
    name = group.names[0]
    if len(group.names) > 1:
        name = f"{name} ... {group.names[-1]} ({len(group.names):,}, each)"
    text = _describe(name, parts[group.position])
    if group.position in shown:
        return _TreeLine(text)
    return _TreeLine(text, group.position)


def _is_machinery(parts: list[Part], parent: Part, name: str, part: Part) -> bool:
    """Whether a child is what Python or a decorator keeps on a class, or a ``__class__`` with only such members."""
    if name == "__class__" and part.kind == "class":
        return _has_only_machinery(parts, part)
    return parent.kind == "class" and name.startswith("__") and not _is_users_method(name, part)


def _has_only_machinery(parts: list[Part], cls: Part) -> bool:
    for segment, child in cls.children.items():
        if isinstance(child, str) or parts[child].kind in _NEVER_SHOWN:
            continue
        if not _is_machinery(parts, cls, segment[1:], parts[child]):
            return False
    return True


def _is_users_method(name: str, part: Part) -> bool:
    """Whether a member of a class is a function that the user wrote."""
    return (
        part.kind == "function"
        and ".<package>" not in part.children  # a library's function
        and not part.note.endswith("(<string>)")  # generated, as a dataclass's `__init__` is
        and name != "__annotate_func__"  # which Python 3.14 makes of the annotations
    )


def _is_setting(part: Part) -> bool:
    """Whether a part is a small container without buffer data, or a member of an enum."""
    return not part.size and part.kind in (*_CONTAINERS, "member") and part.count <= _MAX_SETTING_ENTRIES


def _describe(name: str, part: Part) -> str:
    """A part's line in the tree, such as ``weight: torch.Tensor, 4.1 kB, by the torch shim``."""
    details = [part.type, part.note]
    # Of a narrowed container, `count` has only the entries that the code reads.
    if part.kind in _CONTAINERS and UNREAD_WHY not in part.left_out.values():
        entries = part.count
        if part.kind == "dict of objects":  # whose keys and values are all children
            entries //= 2
        details.append(f"{entries:,} entries")
    if part.size:
        details.append(as_size(part.size))
    if part.shim:
        details.append(f"by the {part.shim} shim")
    return f"{name or 'function'}: {', '.join(filter(None, details))}"  # a step's function is its child with no name


def _listed(names: Iterable[str], limit: int) -> str:
    """As in ``a, b and 3 more``."""
    return ", ".join(at_most(list(names), limit)).replace(", ... and", " and")


def _left_out_lines(name: str, parts: list[Part]) -> list[str]:
    """A line for each object with fields that the code doesn't read, and then a line for each other reason."""
    paths = _paths(name, parts)
    lines = []
    # For each reason, the first path to each field. So a field that every layer of a model has is listed once.
    examples: dict[str, dict[str, str]] = {}
    for position, part in enumerate(parts):
        unread = []
        for field, why in part.left_out.items():
            if why == UNREAD_WHY:
                unread.append(field)
            elif field == "*":  # the whole object
                examples.setdefault(why, {}).setdefault(paths[position], paths[position])
            else:
                examples.setdefault(why, {}).setdefault(field, f"{paths[position]}.{field}")
        if unread:
            lines.append(f"{_INDENT}{paths[position]}: the code doesn't read {_listed(unread, _MAX_UNREAD_FIELDS)}")
    for why, path_by_field in examples.items():
        lines.append(f"{_INDENT}{_listed(path_by_field.values(), _MAX_PATHS_PER_REASON)}: {why}")
    return lines


def _paths(name: str, parts: list[Part]) -> dict[int, str]:
    """The first path to each part, by position. Of a long path, only the end is kept."""
    paths = {0: name}
    for position, part in enumerate(parts):
        for segment, child in part.children.items():
            if isinstance(child, int):
                paths.setdefault(child, (paths[position] + segment)[-_MAX_PATH_LENGTH:])
    return paths
