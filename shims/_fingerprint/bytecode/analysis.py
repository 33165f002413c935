"""The second pass of the flow analysis: from the machine's findings to the uses of the values that come from outside.

The machine sees one expression at a time. This pass follows values through local variables, and adds the uses that
nested functions make. In the example from `flow`,

    def cut(row):
        limits = args.limits
        return shorten(row["text"], limits)

the machine finds that the local `limits` is an alias of `args.limits`, and that `limits` is passed to `shorten`.
Joined, those are one use of `args`: its attribute `limits` is passed to `shorten`.

The order of statements is ignored. If a local is assigned twice, every use of the local counts for both values.
"""

from __future__ import annotations

from types import CodeType

from . import machine
from .flow import (
    ESCAPES,
    ITSELF_ESCAPES,
    ITSELF_STORED,
    UNREAD,
    CallAccess,
    Chain,
    Flow,
    Import,
    NestedCode,
    Passed,
    Root,
    Use,
    Variable,
)
from .instructions import nested_codes, once_for_each_code, parameters
from .machine import Alias, Findings

# Limits on the work. What lies beyond one of them escapes.
_MAX_ACCESSES = 12  # in one use
_MAX_USES = 500  # of one variable; if there are more, each keeps only its first access
_MAX_ALIASES = 30  # in a row, as in `b = a; c = b; d = c`
_MAX_CALLEE_ALIASES = 5  # the same, on the way back from a local that is called

_READS_LOCALS_BY_NAME = frozenset(Variable("global", name) for name in ("eval", "exec", "locals"))
_SUPER_BUILTIN = Variable("global", "super")
_CALL_BY_POSITION = CallAccess(keywords=())


@once_for_each_code
def flow_of(code: CodeType) -> Flow:
    """What the code, with all code nested in it, does with its globals, parameters, closure variables and imports."""
    findings = machine.run(code)
    reads_names = _reads_locals_by_name(code, findings)
    for name in _implicitly_used_locals(code, findings, reads_names):
        findings.uses[Variable("local", name)].add(ITSELF_ESCAPES)

    nested = nested_codes(code)
    for inner in nested:
        _add_nested(findings, inner)
        reads_names = reads_names or flow_of(inner).reads_names

    # Where aliases form a loop, the result depends on which root is followed first. So the order is fixed.
    resolver = _Resolver(code, findings)
    roots = findings.roots()
    variables = sorted(root for root in roots if isinstance(root, Variable))
    imports = sorted(root for root in roots if isinstance(root, Import))

    global_uses = {root.name: resolver.uses_of(root) for root in variables if root.kind == "global"}
    import_uses = {root: resolver.uses_of(root) for root in imports}
    variable_uses = {root.name: resolver.uses_of(root) for root in variables if resolver.comes_from_outside(root)}
    for root in variables:
        if root.kind == "name":
            global_uses[root.name] = global_uses.get(root.name, frozenset()) | resolver.uses_of(root)

    only_called = frozenset(id(inner) for inner in nested if resolver.is_only_called(inner))
    return Flow(global_uses, variable_uses, import_uses, only_called, reads_names)


def _all_locals(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames + code.co_cellvars + code.co_freevars


def _reads_locals_by_name(code: CodeType, findings: Findings) -> bool:
    """Whether this code itself may get at a local without an instruction that loads it."""
    if findings.lists_locals or not _READS_LOCALS_BY_NAME.isdisjoint(findings.roots()):
        return True
    # pandas reads "@name" in a query from its caller's frame.
    queries = " ".join(text for text in code.co_consts if type(text) is str and "@" in text)
    return bool(queries) and any(f"@{name}" in queries for name in _all_locals(code))


def _implicitly_used_locals(code: CodeType, findings: Findings, reads_names: bool) -> tuple[str, ...]:
    """The locals that may be used in ways which the instructions don't show."""
    if reads_names:
        return _all_locals(code)
    # The machine turns a plain `super()` into an access of `self`. Any other `super` may take `self` from the frame.
    if _SUPER_BUILTIN in findings.roots():
        return code.co_varnames[:1]
    return ()


def _add_nested(findings: Findings, inner: CodeType) -> None:
    """Add a nested function's uses of what it shares with the code around it."""

    def add(root: Root, uses: frozenset[Use]) -> None:
        findings.uses[root].update(_seen_from_outside(use, inner) for use in uses)

    flow = flow_of(inner)
    for name, uses in flow.globals.items():
        add(Variable("global", name), uses)
    for module, uses in flow.imports.items():
        add(module, uses)
    for name, uses in flow.variables.items():
        if name in inner.co_freevars:
            add(Variable("local", name), uses)
            if ITSELF_STORED in uses:  # with `nonlocal`
                findings.assigned[name].append(None)


def _seen_from_outside(use: Use, inner: CodeType) -> Use:
    """A value that a nested function passes to one of its own parameters escapes, as that callee may be anything."""
    if isinstance(use.end, Passed):
        callee = use.end.callee.root
        if isinstance(callee, Variable) and callee.kind == "local" and callee.name not in inner.co_freevars:
            return Use(use.accesses, ESCAPES)
    return use


class _Resolver:
    """Rewrites the findings so that they mention no locals but parameters and closure variables."""

    def __init__(self, code: CodeType, findings: Findings) -> None:
        self._findings = findings
        self._from_outside = {*parameters(code), *code.co_freevars}
        self._resolved: dict[Root, frozenset[Use]] = {}

    def comes_from_outside(self, variable: Variable) -> bool:
        """Whether the variable is a parameter or a closure variable."""
        return variable.kind == "local" and variable.name in self._from_outside

    def is_only_called(self, inner: CodeType) -> bool:
        """Whether nothing is done with a nested function but to call it, with no keywords."""
        return all(use.first == _CALL_BY_POSITION for use in self.uses_of(NestedCode(id(inner))))

    def uses_of(self, root: Root, aliases_left: int = _MAX_ALIASES) -> frozenset[Use]:
        """All uses of a root: the direct ones, and those through the locals that it is assigned to."""
        if root in self._resolved:
            return self._resolved[root]

        # A loop such as `node = node.next` comes back to this root, and gets this answer.
        self._resolved[root] = frozenset({ITSELF_ESCAPES})
        if aliases_left:
            uses = {self._with_resolved_callee(use) for use in self._findings.uses.get(root, ())}
            # The order must be fixed, as in `flow_of`. Accesses of different types can only be sorted by their repr.
            for alias in sorted(self._findings.aliases.get(root, ()), key=repr):
                uses.update(self._uses_through(alias, aliases_left - 1))
            self._resolved[root] = _within_limits(uses)
        return self._resolved[root]

    def _uses_through(self, alias: Alias, aliases_left: int) -> list[Use]:
        # To assign something else to the local does nothing to the value that it held.
        local_uses = self.uses_of(Variable("local", alias.local), aliases_left) - {ITSELF_STORED}
        if not local_uses:
            return [Use(alias.accesses, UNREAD)]
        return [Use(alias.accesses + use.accesses, use.end) for use in local_uses]

    def _with_resolved_callee(self, use: Use) -> Use:
        if not isinstance(use.end, Passed):
            return use
        callee = self._resolve_callee(use.end.callee)
        if callee is None:
            return Use(use.accesses, ESCAPES)
        return Use(use.accesses, use.end._replace(callee=callee))

    def _resolve_callee(self, callee: Chain) -> Chain | None:
        """Spell a callee so that it can be looked up before the code runs. None if that can't be done.

        After ``clean = helpers.clean``, the callee ``clean`` is ``helpers.clean``, if nothing else assigns the local.
        """
        for _ in range(_MAX_CALLEE_ALIASES + 1):
            root = callee.root
            if isinstance(root, NestedCode):
                return None
            if isinstance(root, Import) or root.kind == "global":
                return callee
            if root.kind == "name":
                return None

            assigned = self._findings.assigned.get(root.name, [])
            if self.comes_from_outside(root):
                return None if assigned else callee
            if len(assigned) != 1 or assigned[0] is None:
                return None
            callee = Chain(assigned[0].root, assigned[0].accesses + callee.accesses)
        return None


def _within_limits(uses: set[Use]) -> frozenset[Use]:
    """Cut the uses that are too long. The value at the cut escapes, so it counts whole."""
    longest = _MAX_ACCESSES if len(uses) <= _MAX_USES else 1
    return frozenset(use if len(use.accesses) <= longest else Use(use.accesses[:longest], ESCAPES) for use in uses)
