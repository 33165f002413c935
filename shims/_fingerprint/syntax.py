"""Finding writes, and values that differ in every run, in a syntax tree."""

from __future__ import annotations

import ast
from typing import Any, Iterable, Iterator, NamedTuple, Tuple

from .facts import RANK_VARIABLES

ANY: Any = ...  # a step to an entry that can't be told from the source; as a field, the whole value

# `STATS["n"] += 1` is ("STATS", ("n",)); `MEMO[key] = x` and `MEMO.clear()` are ("MEMO", (ANY,)); `N = 1` is ("N", ()).
Write = Tuple[str, Tuple[Any, ...]]

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "extendleft", "insert", "move_to_end", "pop"}
    | {"popitem", "popleft", "remove", "setdefault", "subtract", "update"}
)
_CLOCKS = frozenset(
    {"time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns", "process_time", "ctime"}
    | {"asctime", "localtime", "gmtime", "strftime", "now", "utcnow", "today", "getpid", "gethostname", "mkdtemp"}
    | {"uuid1", "uuid4", "urandom", "token_hex", "token_bytes", "token_urlsafe", "TemporaryDirectory"}
)
_DRAWS = frozenset(
    {"random", "randint", "randrange", "getrandbits", "uniform", "choice", "choices", "rand", "integers"}
)
_GENERATORS = frozenset({"Random", "RandomState", "default_rng"})
_EMPTY = _GENERATORS | {"Counter", "OrderedDict", "deque", "dict", "list", "set"}  # when called with no arguments


class Writer(NamedTuple):
    """What one function writes, through any name."""

    name: str
    line: int
    first_parameter: str | None
    writes: frozenset[Write]
    settings: frozenset[Write]  # the writes that look like a caller configuring something
    volatile: frozenset[Write]  # the writes of a value from a clock or a random source
    loads: frozenset[Write]  # the named places that it fills, or seeds, from its arguments


def is_main_guard(statement: ast.stmt) -> bool:
    test = statement.test if isinstance(statement, ast.If) and not statement.orelse else None
    if not isinstance(test, ast.Compare) or not isinstance(test.ops[0], ast.Eq):
        return False
    return getattr(test.left, "id", None) == "__name__" and getattr(test.comparators[0], "value", None) == "__main__"


def writers(body: list[ast.stmt]) -> Iterator[Writer]:
    for function in (node for statement in body for node in ast.walk(statement) if isinstance(node, _FUNCTIONS)):
        arguments = function.args
        parameters = [a.arg for a in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        given = {*parameters, *(a.arg for a in (arguments.vararg, arguments.kwarg) if a)} - {"self", "cls"}
        nodes = list(ast.walk(function))
        outer = {name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names}
        returns = isinstance(function, ast.Lambda) or any(map(_gives_a_result, nodes))
        writes, settings, volatile = set(), set(), set()
        for node in nodes:
            found = {write for write in _writes(node) if write[1] or write[0] in outer}
            writes |= found
            if found and not isinstance(node, ast.AugAssign):
                # A map function returns its row, and a memo its answer; a setter just stores what it is given.
                is_given = not given.isdisjoint(_names(node))
                settings |= {w for w in found if given and (not returns or (is_given and ANY not in w[1]))}
                volatile |= found if _is_volatile(node, set(), _CLOCKS) else set()
        name = getattr(function, "name", "<lambda>")
        line = min(node.lineno for node in (function, *getattr(function, "decorator_list", ())))
        loads = {write for write in _loads(nodes, given) if write[1] or write[0] in outer}
        yield Writer(name, line, next(iter(parameters), None), *map(frozenset, (writes, settings, volatile, loads)))


def _loads(nodes: list[ast.AST], given: set[str]) -> Iterator[Write]:
    derived = set(given)
    steps = (node for node in nodes if isinstance(node, (ast.Assign, ast.AnnAssign, ast.Call)))
    for node in sorted(steps, key=lambda node: node.lineno) if given else ():
        found = [write for write in settings_of(node) if ANY not in write[1] or _is_seeding(node)]
        if found and not derived.isdisjoint(_names(node)):
            derived.update(root for root, steps in found if not steps)
            yield from found


def settings_of(node: ast.AST) -> Iterator[Write]:
    """The writes of this very statement or call, unless it only counts, empties, or notes the time."""
    if isinstance(node, ast.Call):
        if _is_seeding(node):
            yield from _place(node.func.value, (ANY,))  # type: ignore[attr-defined]
        elif node.args or node.keywords:
            yield from _writes(node)
    elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and not _is_empty(node.value):
        # `n = n + 1` and `n = max(n, x)` count; `model = model or load(name)` doesn't.
        read = () if isinstance(node.value, (ast.BoolOp, ast.IfExp)) else ast.walk(node.value)
        updated = {place for child in read for place in _place(child, ())}
        if not _is_volatile(node.value, set(), _CLOCKS):
            yield from (write for write in _writes(node) if write not in updated)


def _is_seeding(node: ast.AST) -> bool:
    is_method = isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and bool(node.args)
    return is_method and callee(node) in ("seed", "manual_seed")  # type: ignore[arg-type]


def _is_empty(value: ast.expr) -> bool:
    if isinstance(value, ast.Call):
        return callee(value) in _EMPTY and not (value.args or value.keywords)
    return any(not getattr(value, part) for part in ("value", "elts", "keys") if hasattr(value, part))


def _gives_a_result(node: ast.AST) -> bool:
    if isinstance(node, ast.Return):
        return node.value is not None and getattr(node.value, "id", None) != "self"
    return isinstance(node, (ast.Yield, ast.YieldFrom))


def _writes(node: ast.AST) -> Iterator[Write]:
    """The writes of this very statement or call."""
    if isinstance(node, (ast.Import, ast.ImportFrom)):
        yield from ((alias.asname or alias.name.partition(".")[0], ()) for alias in node.names)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr in _MUTATORS:
        key = node.args[0] if node.args and node.func.attr in ("setdefault", "pop") else None
        yield from _place(node.func.value, (_step(key),))
    elif isinstance(node, (ast.Assign, ast.Delete)):
        for target in node.targets:
            yield from _place(target, ())
    elif isinstance(node, (ast.AugAssign, ast.NamedExpr)) or (isinstance(node, ast.AnnAssign) and node.value):
        yield from _place(node.target, ())


def _place(node: ast.AST, steps: tuple[Any, ...]) -> Iterator[Write]:
    if isinstance(node, ast.Name):
        yield node.id, steps
    elif isinstance(node, ast.Attribute):
        is_class = node.attr == "__class__"
        yield from [("cls", steps)] if is_class else _place(node.value, (node.attr, *steps))
    elif isinstance(node, ast.Subscript):
        yield from _place(node.value, (_step(node.slice), *steps))
    elif isinstance(node, (ast.Tuple, ast.List)):
        for element in node.elts:
            yield from _place(element, steps)
    elif isinstance(node, ast.Call) and getattr(node.func, "id", None) == "type" and node.args:
        yield "cls", steps


def _step(key: Any) -> Any:
    key = key.value if type(key).__name__ == "Index" else key  # Python 3.8
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else ANY


def _names(node: ast.AST) -> set[str]:
    return {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}


def run_at_once(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes that run when this one does: not the bodies of the functions and classes that it defines."""
    yield node
    has_body = isinstance(node, (*_FUNCTIONS, ast.ClassDef))
    for child in getattr(node, "decorator_list", ()) if has_body else ast.iter_child_nodes(node):
        yield from run_at_once(child)


def set_at_once(statement: ast.stmt) -> set[str]:
    """The globals that a top-level statement binds, writes into, or calls a method of for its effect."""
    names: set[str] = set()
    for node in run_at_once(statement):
        names.update(root for root, _ in _writes(node))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            names.add(node.name)
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            names.update(root for root, steps in _place(node.value.func, ()) if steps)
    return names


def called_at_once(statement: ast.stmt) -> set[str]:
    return {node.id for node in run_at_once(statement) if isinstance(node, ast.Name)}


def assigned_names(statement: ast.stmt) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    return [target.id for target in targets if isinstance(target, ast.Name)]


def volatile_names(body: list[ast.stmt]) -> dict[str, set[Any]]:
    nodes = [node for statement in body for node in run_at_once(statement)]
    calls = [(callee(node), node) for node in nodes if isinstance(node, ast.Call)]
    # A draw from a seeded generator is the same in every run, and its value tells one seed from another.
    is_seeded = any("seed" in name or (name in _GENERATORS and c.args) for name, c in calls)
    sources = _CLOCKS if is_seeded else _CLOCKS | _DRAWS
    found: dict[str, set[Any]] = {}
    for node in nodes:
        whole = {name for name, fields in found.items() if ANY in fields}
        if isinstance(node, ast.ClassDef):
            members = (s for s in node.body if isinstance(s, (ast.Assign, ast.AnnAssign)))
            fields = {name for s in members if _is_volatile(s, whole, sources) for name in assigned_names(s)}
            found.update({node.name: fields} if fields else {})
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and _is_volatile(node.value, whole, sources):
            fields = {key for key, value in _entries(node.value) if _is_volatile(value, whole, sources)}
            found.update({name: fields or {ANY} for name in assigned_names(node)})
    return found


def _entries(node: ast.expr) -> Iterable[tuple[Any, ast.expr]]:
    if isinstance(node, ast.Dict):
        return zip(map(_step, node.keys), node.values)
    return [(keyword.arg or ANY, keyword.value) for keyword in node.keywords] if isinstance(node, ast.Call) else ()


def callee(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _is_volatile(tree: ast.AST, names: set[str], sources: frozenset[str]) -> bool:
    return any(
        (isinstance(node, ast.Call) and callee(node) in sources)
        or (isinstance(node, ast.Name) and node.id in names)
        or (isinstance(node, ast.Constant) and node.value in RANK_VARIABLES)
        for node in run_at_once(tree)
    )
