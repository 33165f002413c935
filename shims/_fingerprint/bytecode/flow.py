"""What code does with each variable: which fields and keys it takes, and where the result goes.

This runs the bytecode on a stack of names. Only the top of the real stack is modelled: at a jump, and at any
instruction that isn't known here, all that is on it *escapes*, which means that anything may be done with it.
"""

from __future__ import annotations

from collections import defaultdict
from types import CodeType
from typing import Any, NamedTuple, Tuple

from .instructions import Instruction, instructions, once_for_each_code

Root = Tuple[str, Any]  # ("global", name), ("local", name), ("import", (module, level, from_top)) or ("code", id)
Steps = Tuple[Any, ...]  # each is an attribute's name, a Key, a Call, or SUPER

SUPER = "<super>"
ESCAPES, UNREAD, STORED = "escapes", "unread", "stored"  # how a use ends, if not by being Passed
_LONGEST, _MOST = 12, 500  # steps in a use, and uses of a variable; beyond these it escapes
_ONE_RESULT = ("BINARY_", "BUILD_", "COMPARE_OP", "CONVERT_VALUE", "FORMAT_", "GET_ITER", "INPLACE_", "UNARY_")
_NO_RESULT = ("DICT_MERGE", "DICT_UPDATE", "LIST_EXTEND", "SET_UPDATE")
_ROTATIONS = {"ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}
_NULL = object()


class Key(NamedTuple):
    key: Any


class Call(NamedTuple):
    keywords: tuple[str, ...] | None  # None if they aren't known
    first: Key | None = None  # for `get`, its constant key


class Chain(NamedTuple):
    root: Root
    steps: Steps = ()

    def then(self, step: Any) -> Chain:
        return Chain(self.root, (*self.steps, step))


class Passed(NamedTuple):
    callee: Chain
    position: int | str
    second: str | None  # a constant second argument, as getattr takes


class Use(NamedTuple):
    steps: Steps
    end: Any
    scope: Any = None  # in which the callee is to be found; see `narrowing`


class Flow(NamedTuple):
    """Of a code object and all code nested in it."""

    uses: dict[Root, frozenset[Use]]  # of globals, imports, parameters and closure variables
    only_called: frozenset[int]  # the ids of the nested functions that are called, by position, and no more
    reads_names: bool  # whether it may reach its variables by their names


class _Constant(NamedTuple):
    value: Any


class _Alias(NamedTuple):
    name: str


def parameters(code: CodeType) -> tuple[str, ...]:
    count = code.co_argcount + code.co_kwonlyargcount + bool(code.co_flags & 4) + bool(code.co_flags & 8)
    return code.co_varnames[:count]


class _Machine:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.uses: dict[Root, set[Use]] = defaultdict(set)
        self.stores: dict[str, list[Any]] = defaultdict(list)  # what each local is assigned
        self.reads_names = False
        self._stack: list[Any] = []
        self._keywords: tuple[str, ...] = ()
        for step in instructions(code):
            if step.is_target:
                self._escape(len(self._stack))
            getattr(self, step.op.lower(), self._other)(step)
        self._escape(len(self._stack))

    def _pop(self, count: int) -> list[Any]:
        taken = self._stack[len(self._stack) - min(count, len(self._stack)) :]
        del self._stack[len(self._stack) - len(taken) :]
        return [None] * (count - len(taken)) + taken

    def _end(self, value: Any, end: Any = ESCAPES) -> None:
        if type(value) is Chain:
            self.uses[value.root].add(Use(value.steps, end))

    def _escape(self, count: int) -> None:
        for value in self._pop(count):
            self._end(value)

    def _other(self, step: Instruction) -> None:
        if step.kind == "variable":
            for name in step.value if type(step.value) is tuple else [step.value]:
                self._end(Chain(("local", name)))
                self.stores[name].append(None)
        elif step.kind == "name" and "GLOBAL" in step.op:
            self._end(Chain(("global", step.value)), ESCAPES if step.op.startswith("LOAD") else STORED)
        if step.op.startswith(_ONE_RESULT):
            self._escape(1 - step.effect)
            self._stack.append(None)
        else:
            self._escape(-step.effect if step.op in _NO_RESULT else len(self._stack))

    def load_const(self, step: Instruction) -> None:
        is_code = type(step.value) is CodeType
        self._stack.append(Chain(("code", id(step.value))) if is_code else _Constant(step.value))

    def load_fast(self, step: Instruction) -> None:
        self._stack.append(Chain(("local", step.value)))

    load_deref = load_fast

    def load_closure(self, step: Instruction) -> None:
        self._stack.append(None)  # the nested code's own uses are added

    def load_global(self, step: Instruction) -> None:
        self._stack += [_NULL] * (step.effect - 1)
        self._stack.append(Chain(("global", step.value)))

    def load_name(self, step: Instruction) -> None:
        self._stack.append(Chain(("name", step.value)))  # a global, unless a class's body has set it

    def push_null(self, step: Instruction) -> None:
        self._stack.append(_NULL)

    def load_attr(self, step: Instruction) -> None:
        (owner,) = self._pop(1)
        self._stack += [owner.then(step.value) if type(owner) is Chain else None, *[_NULL] * step.effect]

    load_method = load_attr

    def load_super_attr(self, step: Instruction) -> None:
        function, cls, instance = self._pop(3)
        is_plain = function == Chain(("global", "super")) and cls == Chain(("local", "__class__"))
        for value in (function, cls, instance) if not is_plain else ():
            self._end(value)
        found = instance.then(SUPER).then(step.value) if is_plain and type(instance) is Chain else None
        self._stack += [found, *[_NULL] * (step.effect + 2)]

    def store_attr(self, step: Instruction) -> None:
        (owner,) = self._pop(1)
        self._end(owner.then(step.value) if type(owner) is Chain else None, STORED)
        self._escape(1)

    def _item(self, container: Any, key: Any) -> Chain | None:
        if type(container) is Chain and type(key) is _Constant and type(key.value) in (str, int):
            return container.then(Key(key.value))
        self._end(container)
        self._end(key)
        return None

    def binary_subscr(self, step: Instruction) -> None:
        self._stack.append(self._item(*self._pop(2)))

    def store_subscr(self, step: Instruction) -> None:
        self._end(self._item(*self._pop(2)), STORED)
        self._escape(1)

    def contains_op(self, step: Instruction) -> None:
        self._end(self._item(*reversed(self._pop(2))), UNREAD)
        self._stack.append(None)

    def is_op(self, step: Instruction) -> None:
        value, other = self._pop(2)
        self._end(value, UNREAD if type(other) is _Constant and other.value is None else ESCAPES)
        self._end(other)
        self._stack.append(None)

    def pop_top(self, step: Instruction) -> None:
        self._end(self._pop(1)[0], UNREAD)

    def pop_jump_if_none(self, step: Instruction) -> None:
        self.pop_top(step)
        self._escape(len(self._stack))

    pop_jump_if_not_none = pop_jump_forward_if_none = pop_jump_forward_if_not_none = pop_jump_if_none

    def store_fast(self, step: Instruction) -> None:
        (value,) = self._pop(1)
        # A comprehension's variable may share its name with a cell, and is then another variable.
        is_own = step.value not in self.code.co_freevars + (self.code.co_cellvars if step.op == "STORE_FAST" else ())
        self._end(value, _Alias(step.value) if is_own else ESCAPES)
        self.stores[step.value].append(value if is_own else None)
        self._end(None if is_own else Chain(("local", step.value)), STORED)

    store_deref = store_fast

    def copy(self, step: Instruction) -> None:
        count = {"DUP_TOP": 1, "DUP_TOP_TWO": 2}.get(step.op) or step.value
        values = self._pop(count)
        self._stack += values + (values if step.op == "DUP_TOP_TWO" else values[:1])

    dup_top = dup_top_two = copy

    def swap(self, step: Instruction) -> None:
        values = self._pop(step.value)
        self._stack += [values[-1], *values[1:-1], values[0]]

    def rot_two(self, step: Instruction) -> None:
        values = self._pop(_ROTATIONS[step.op])
        self._stack += [values[-1], *values[:-1]]

    rot_three = rot_four = rot_two

    def import_name(self, step: Instruction) -> None:
        level, members = self._pop(2)
        module = Chain(("import", (step.value, level.value, not members.value)))
        self._end(module, UNREAD)
        self._stack.append(module)

    def import_from(self, step: Instruction) -> None:
        (module,) = self._pop(1)
        self._stack += [module, module.then(step.value) if type(module) is Chain else None]

    def make_function(self, step: Instruction) -> None:
        values = self._pop(1 - step.effect)
        if type(values[-1]) is _Constant:  # before 3.11, its qualified name
            values.pop()
        self._stack.append(values.pop())
        for value in values:
            self._end(value)

    set_function_attribute = make_function

    def kw_names(self, step: Instruction) -> None:
        self._keywords = step.value

    def call_kw(self, step: Instruction) -> None:
        self._keywords = self._pop(1)[0].value
        self.call(step)

    call_function_kw = call_kw

    def call(self, step: Instruction) -> None:
        keywords, self._keywords = self._keywords, ()
        arguments = self._pop(step.value)
        callee = self._callee(1 if step.op.startswith("CALL_FUNCTION") else 2)
        constants = [
            each.value if type(each) is _Constant else None for each in arguments[: step.value - len(keywords)]
        ]
        second = constants[1] if constants[1:] and type(constants[1]) is str else None
        for position, value in zip([*range(len(constants)), *keywords], arguments):
            self._end(value, Passed(callee, position, second) if callee else ESCAPES)
        if callee in (Chain(("global", "vars")), Chain(("global", "dir"))) and not arguments:
            self.reads_names = True
        if callee == Chain(("global", "super")) and not arguments and self.code.co_argcount:
            self._stack.append(Chain(("local", self.code.co_varnames[0]), (SUPER,)))
            return
        has_key = callee and callee.steps[-1:] == ("get",) and constants and type(constants[0]) in (str, int)
        self._stack.append(callee and callee.then(Call(keywords, Key(constants[0]) if has_key else None)))

    call_function = call_method = call

    def call_function_ex(self, step: Instruction) -> None:
        slots = 2 if _HAS_NULL else 1
        self._escape(1 - step.effect - slots)
        callee = self._callee(slots)
        self._stack.append(callee and callee.then(Call(None)))

    def _callee(self, slots: int) -> Chain | None:
        values = self._pop(slots)
        found = [value for value in values if value is not _NULL]
        if len(found) == 1 and type(found[0]) is Chain:
            return found[0]
        for value in found:
            self._end(value)
        return None


_HAS_NULL = any(step.op == "PUSH_NULL" for step in instructions((lambda function: function()).__code__))


@once_for_each_code
def flow(code: CodeType) -> Flow:
    machine = _Machine(code)
    uses, stores = machine.uses, machine.stores
    outer = {*parameters(code), *code.co_freevars}
    nested = [constant for constant in code.co_consts if type(constant) is CodeType]
    reads_names = machine.reads_names or any(("global", name) in uses for name in ("eval", "exec", "locals"))
    # pandas reads "@name" in a query from its caller's frame.
    texts = " ".join(text for text in code.co_consts if type(text) is str and "@" in text)
    names = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
    reads_names = reads_names or any(f"@{name}" in texts for name in names if texts)
    for name in names if reads_names else code.co_varnames[:1] if ("global", "super") in uses else ():
        uses["local", name].add(Use((), ESCAPES))
    for inner in nested:
        for root, found in flow(inner).uses.items():
            if root[0] != "local" or root[1] in inner.co_freevars:
                uses[root].update(_outside(use, inner) for use in found)
                if root[0] == "local" and Use((), STORED) in found:
                    stores[root[1]].append(None)

    def callee(chain: Chain, depth: int = 5) -> Chain | None:
        """With a local that is assigned once replaced by what it was given."""
        kind, name = chain.root
        if kind != "local":
            return None if kind in ("code", "name") else chain
        if name in outer:
            return None if stores.get(name) else chain
        given = stores.get(name, [])
        is_fixed = depth and len(given) == 1 and type(given[0]) is Chain
        return callee(Chain(given[0].root, given[0].steps + chain.steps), depth - 1) if is_fixed else None

    followed: dict[Root, frozenset[Use]] = {}

    def follow(root: Root, depth: int = 30) -> frozenset[Use]:
        if root not in followed:
            followed[root] = frozenset({Use((), ESCAPES)})  # for a loop such as `node = node.next`
            found: set[Use] = set()
            for steps, end, _ in sorted(uses.get(root, ()), key=repr) if depth else followed[root]:
                if type(end) is _Alias:
                    rest = follow(("local", end.name), depth - 1) - {Use((), STORED)}
                    found.update([Use(steps + use.steps, use.end) for use in rest] or [Use(steps, UNREAD)])
                elif type(end) is Passed:
                    target = callee(end.callee)
                    found.add(Use(steps, end._replace(callee=target) if target else ESCAPES))
                else:
                    found.add(Use(steps, end))
            longest = _LONGEST if len(found) <= _MOST else 1
            followed[root] = frozenset(
                use if len(use.steps) <= longest else Use(use.steps[:longest], ESCAPES) for use in found
            )
        return followed[root]

    result: dict[Root, frozenset[Use]] = defaultdict(frozenset)
    for kind, name in sorted(uses, key=lambda root: "" if root[0] == "code" else repr(root)):
        if kind != "code" and (kind != "local" or name in outer):
            result["global" if kind == "name" else kind, name] |= follow((kind, name))
    called = (id(each) for each in nested if all(use.steps[:1] == (Call(()),) for use in follow(("code", id(each)))))
    return Flow(dict(result), frozenset(called), reads_names or any(flow(inner).reads_names for inner in nested))


def _outside(use: Use, inner: CodeType) -> Use:
    """A nested function's use, for the code around it, which doesn't know its parameters."""
    root = use.end.callee.root if type(use.end) is Passed else ("", "")
    return Use(use.steps, ESCAPES) if root[0] == "local" and root[1] not in inner.co_freevars else use
