"""The first pass of the flow analysis: running one code object's instructions on a stack of symbolic values.

Where Python would push the value of `args.limits`, the machine pushes a `Chain` that spells the expression. When an
instruction consumes a chain, the chain ends, and becomes a use of its root. Here is the example from `flow`, on 3.11:

    def cut(row):
        limits = args.limits
        return shorten(row["text"], limits)

    Instruction            Stack afterwards                      What is found
    LOAD_GLOBAL args       args
    LOAD_ATTR limits       args.limits
    STORE_FAST limits                                            the local `limits` is an alias of args.limits
    LOAD_GLOBAL shorten    NULL, shorten
    LOAD_FAST row          NULL, shorten, row
    LOAD_CONST "text"      NULL, shorten, row, "text"
    BINARY_SUBSCR          NULL, shorten, row["text"]
    LOAD_FAST limits       NULL, shorten, row["text"], limits
    CALL 2                 shorten()                             row["text"] and limits are passed to shorten
    RETURN_VALUE                                                 shorten() escapes

The machine reads the instructions once, from top to bottom, and follows no jumps. It models only the top of the real
stack. At a jump, at a jump's target and at any instruction that it doesn't know, everything on its stack escapes and
the stack is emptied. What is later popped from below is UNKNOWN. So a new instruction in a new Python makes more count
in a key, and not less.

A handler must keep this rule: each chain that it pops is either pushed again, perhaps longer, or ended. A chain that
is dropped is a use that nobody sees, and so a field that is missing from the key.
"""

from __future__ import annotations

from collections import defaultdict
from enum import Enum
from types import CodeType
from typing import Callable, NamedTuple, Union

from .flow import (
    ESCAPES,
    STORED,
    SUPER,
    UNREAD,
    Accesses,
    CallAccess,
    Chain,
    End,
    Import,
    Item,
    NestedCode,
    Passed,
    Root,
    Use,
    Variable,
)
from .instructions import Instruction, Operand, instructions


class Alias(NamedTuple):
    """An assignment to a local. ``limits = args.limits`` gives the root `args` the alias (("limits",), "limits")."""

    accesses: Accesses
    local: str


class Findings:
    """What the machine finds in one code object, with locals not yet followed and nested code not yet added."""

    def __init__(self) -> None:
        self.uses: dict[Root, set[Use]] = defaultdict(set)
        self.aliases: dict[Root, set[Alias]] = defaultdict(set)
        # For each local, what each assignment gives it. None is a value that the machine doesn't follow.
        self.assigned: dict[str, list[Chain | None]] = defaultdict(list)
        self.lists_locals = False  # whether the code calls `vars()` or `dir()` with no argument

    def roots(self) -> set[Root]:
        return self.uses.keys() | self.aliases.keys()


def run(code: CodeType) -> Findings:
    """Run the machine over this code alone, and not over the code nested in it."""
    return _Machine(code).run()


class _Constant(NamedTuple):
    """A literal on the stack. It may turn out to be a dict key, or the keywords of a call."""

    value: Operand


class _Opaque(Enum):
    UNKNOWN = "a value that the machine doesn't follow, such as a sum"
    NULL = "the slot that Python keeps beside a callee, for a method's self"


_UNKNOWN = _Opaque.UNKNOWN
_NULL = _Opaque.NULL

_Value = Union[Chain, _Constant, _Opaque]  # an entry of the machine's stack
_Handler = Callable[["_Machine", Instruction], None]

_SUPER_BUILTIN = Chain(Variable("global", "super"))
_CLASS_CELL = Chain(Variable("local", "__class__"))
_LISTS_LOCALS = (Chain(Variable("global", "vars")), Chain(Variable("global", "dir")))

# These instructions have no handler, but touch only their own operands, so the rest of the stack needn't escape.
# In `helper(args, n + 1)`, `args` waits on the stack during the addition, and is still followed into `helper`.
_ONE_RESULT = ("BINARY_", "BUILD_", "COMPARE_OP", "CONVERT_VALUE", "FORMAT_", "GET_ITER", "INPLACE_", "UNARY_")
_NO_RESULT = ("DICT_MERGE", "DICT_UPDATE", "LIST_EXTEND", "SET_UPDATE")

_ROTATED = {"ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}
# From 3.11, every callee takes two slots of the stack. Before that, only a method does.
_EVERY_CALLEE_HAS_NULL = any(
    instruction.op == "PUSH_NULL" for instruction in instructions((lambda function: function()).__code__)
)

_HANDLERS: dict[str, _Handler] = {}


def _handles(*ops: str) -> Callable[[_Handler], _Handler]:
    """Decorator: make a method of the machine the handler of these instructions."""

    def register(handler: _Handler) -> _Handler:
        _HANDLERS.update(dict.fromkeys(ops, handler))
        return handler

    return register


def _local(name: str) -> Chain:
    return Chain(Variable("local", name))


def _attribute(owner: _Value, name: str) -> _Value:
    return owner.then(name) if isinstance(owner, Chain) else _UNKNOWN


def _constant_key(value: _Value) -> str | int | None:
    """The value as a dict key or an index, if it is a constant string or int."""
    if isinstance(value, _Constant) and type(value.value) in (str, int):
        key: str | int = value.value
        return key
    return None


class _Machine:
    def __init__(self, code: CodeType) -> None:
        self._code = code
        self._findings = Findings()
        self._stack: list[_Value] = []
        self._next_keywords: tuple[str, ...] = ()

    def run(self) -> Findings:
        for instruction in instructions(self._code):
            if instruction.is_target:
                self._escape_all()
            handler = _HANDLERS.get(instruction.op, _Machine._any_other)
            handler(self, instruction)
        self._escape_all()
        return self._findings

    # The stack

    def _pop(self) -> _Value:
        return self._stack.pop() if self._stack else _UNKNOWN

    def _pop_many(self, count: int) -> list[_Value]:
        """Pop ``count`` values, and return them with the deepest first."""
        values = [self._pop() for _ in range(count)]
        values.reverse()
        return values

    def _pop_constant(self) -> Operand:
        """Pop a value that the compiler always loads as a constant, just before the instruction that takes it."""
        constant = self._pop()
        assert isinstance(constant, _Constant)
        return constant.value

    def _end(self, value: _Value, end: End) -> None:
        """Turn a chain into a use of its root. Other values come from no variable, and need nothing."""
        if isinstance(value, Chain):
            self._findings.uses[value.root].add(Use(value.accesses, end))

    def _escape(self, *values: _Value) -> None:
        for value in values:
            self._end(value, ESCAPES)

    def _escape_all(self) -> None:
        self._escape(*self._stack)
        self._stack.clear()

    def _any_other(self, instruction: Instruction) -> None:
        """Assume the worst of an instruction that has no handler: of the variable that it names, and of its inputs."""
        if instruction.kind == "variable":
            # A fused instruction that `instructions` doesn't know names several variables.
            names = instruction.value if type(instruction.value) is tuple else [instruction.value]
            for name in names:
                self._escape(_local(name))
                self._findings.assigned[name].append(None)
        elif instruction.kind == "name" and "GLOBAL" in instruction.op:
            end: End = ESCAPES if instruction.op.startswith("LOAD") else STORED
            self._end(Chain(Variable("global", instruction.value)), end)

        if instruction.op.startswith(_ONE_RESULT):
            self._escape(*self._pop_many(1 - instruction.effect))
            self._stack.append(_UNKNOWN)
        elif instruction.op in _NO_RESULT:
            self._escape(*self._pop_many(-instruction.effect))
        else:
            self._escape_all()

    # Constants and variables

    @_handles("LOAD_CONST")
    def _load_constant(self, instruction: Instruction) -> None:
        if type(instruction.value) is CodeType:
            self._stack.append(Chain(NestedCode(id(instruction.value))))
        else:
            self._stack.append(_Constant(instruction.value))

    @_handles("LOAD_FAST", "LOAD_DEREF")
    def _load_local(self, instruction: Instruction) -> None:
        self._stack.append(_local(instruction.value))

    @_handles("LOAD_CLOSURE")
    def _load_cell(self, instruction: Instruction) -> None:
        # Handing a variable to a nested function is no use in itself. `analysis` adds that function's own uses.
        self._stack.append(_UNKNOWN)

    @_handles("LOAD_GLOBAL")
    def _load_global(self, instruction: Instruction) -> None:
        if instruction.effect == 2:  # from 3.11, a global that is about to be called brings its NULL along
            self._stack.append(_NULL)
        self._stack.append(Chain(Variable("global", instruction.value)))

    @_handles("LOAD_NAME")
    def _load_name(self, instruction: Instruction) -> None:
        self._stack.append(Chain(Variable("name", instruction.value)))

    @_handles("STORE_FAST", "STORE_DEREF")
    def _store_local(self, instruction: Instruction) -> None:
        name = instruction.value
        value = self._pop()
        is_nonlocal = name in self._code.co_freevars
        # From 3.12, an inlined comprehension's variable may share its name with a cell, and is then another variable.
        shadows_cell = instruction.op == "STORE_FAST" and name in self._code.co_cellvars
        if is_nonlocal or shadows_cell:
            self._escape(value)
            self._end(_local(name), STORED)
            self._findings.assigned[name].append(None)
        elif isinstance(value, Chain):
            self._findings.aliases[value.root].add(Alias(value.accesses, name))
            self._findings.assigned[name].append(value)
        else:
            self._findings.assigned[name].append(None)

    # Attributes and items

    @_handles("LOAD_ATTR", "LOAD_METHOD")
    def _load_attribute(self, instruction: Instruction) -> None:
        self._stack.append(_attribute(self._pop(), instruction.value))
        if instruction.effect == 1:  # a method that is about to be called: LOAD_METHOD, or from 3.12 LOAD_ATTR
            self._stack.append(_NULL)

    @_handles("LOAD_SUPER_ATTR")
    def _load_super_attribute(self, instruction: Instruction) -> None:
        """From 3.12, ``super().name`` is one instruction. Before that, `_call` sees the call of ``super``."""
        function, cls, instance = self._pop_many(3)
        if function == _SUPER_BUILTIN and cls == _CLASS_CELL:
            self._stack.append(_attribute(_attribute(instance, SUPER), instruction.value))
        else:
            self._escape(function, cls, instance)
            self._stack.append(_UNKNOWN)
        if instruction.effect == -1:  # three values are replaced by two, for a method that is about to be called
            self._stack.append(_NULL)

    @_handles("STORE_ATTR")
    def _store_attribute(self, instruction: Instruction) -> None:
        value, owner = self._pop_many(2)
        self._end(_attribute(owner, instruction.value), STORED)
        self._escape(value)

    @_handles("BINARY_SUBSCR")
    def _load_item(self, instruction: Instruction) -> None:
        container, key = self._pop_many(2)
        self._stack.append(self._item(container, key))

    @_handles("STORE_SUBSCR")
    def _store_item(self, instruction: Instruction) -> None:
        value, container, key = self._pop_many(3)
        self._end(self._item(container, key), STORED)
        self._escape(value)

    def _item(self, container: _Value, key: _Value) -> _Value:
        """The value of ``container[key]``. Unless the dict key is a constant, any item may be meant."""
        constant = _constant_key(key)
        if isinstance(container, Chain) and constant is not None:
            return container.then(Item(constant))
        self._escape(container, key)
        return _UNKNOWN

    # Tests that don't look into a value

    @_handles("CONTAINS_OP")
    def _contains(self, instruction: Instruction) -> None:
        key, container = self._pop_many(2)
        self._end(self._item(container, key), UNREAD)
        self._stack.append(_UNKNOWN)

    @_handles("IS_OP")
    def _is(self, instruction: Instruction) -> None:
        left, right = self._pop_many(2)
        if isinstance(right, _Constant) and right.value is None:
            self._end(left, UNREAD)
        else:
            self._escape(left, right)
        self._stack.append(_UNKNOWN)

    @_handles("POP_JUMP_FORWARD_IF_NONE", "POP_JUMP_FORWARD_IF_NOT_NONE")  # only 3.11
    @_handles("POP_JUMP_IF_NONE", "POP_JUMP_IF_NOT_NONE")  # from 3.12
    def _jump_on_none(self, instruction: Instruction) -> None:
        self._end(self._pop(), UNREAD)
        self._escape_all()

    # Shuffling the stack. In 3.11, COPY and SWAP replaced the DUP and ROT instructions.

    @_handles("POP_TOP")
    def _discard(self, instruction: Instruction) -> None:
        self._end(self._pop(), UNREAD)

    @_handles("COPY", "DUP_TOP")
    def _copy(self, instruction: Instruction) -> None:
        depth = instruction.value if instruction.op == "COPY" else 1
        values = self._pop_many(depth)
        self._stack += [*values, values[0]]

    @_handles("DUP_TOP_TWO")
    def _copy_two(self, instruction: Instruction) -> None:
        values = self._pop_many(2)
        self._stack += [*values, *values]

    @_handles("SWAP")
    def _swap(self, instruction: Instruction) -> None:
        values = self._pop_many(instruction.value)
        self._stack += [values[-1], *values[1:-1], values[0]]

    @_handles(*_ROTATED)
    def _rotate(self, instruction: Instruction) -> None:
        *below, top = self._pop_many(_ROTATED[instruction.op])
        self._stack += [top, *below]

    # Imports and nested functions

    @_handles("IMPORT_NAME")
    def _import_module(self, instruction: Instruction) -> None:
        from_list = self._pop_constant()
        level = self._pop_constant()
        module = Chain(Import(instruction.value, level, from_top=not from_list))
        self._end(module, UNREAD)  # the import runs the module, even if nothing of it is used
        self._stack.append(module)

    @_handles("IMPORT_FROM")
    def _import_member(self, instruction: Instruction) -> None:
        module = self._pop()
        self._stack += [module, _attribute(module, instruction.value)]

    @_handles("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE")
    def _make_function(self, instruction: Instruction) -> None:
        """The code's chain goes on as the function. Its defaults and annotations escape.

        Up to 3.12, MAKE_FUNCTION takes all of those. From 3.13, one SET_FUNCTION_ATTRIBUTE follows for each.
        """
        values = self._pop_many(1 - instruction.effect)
        if isinstance(values[-1], _Constant):  # up to 3.10, the qualified name lies on top of the code
            values.pop()
        self._stack.append(values.pop())
        self._escape(*values)

    # Calls
    #
    #   Python        f(a)             f(a, k=b)           x.m(a)
    #   up to 3.10    CALL_FUNCTION    CALL_FUNCTION_KW    CALL_METHOD
    #   3.11, 3.12    CALL             KW_NAMES, CALL      CALL
    #   from 3.13     CALL             CALL_KW             CALL

    @_handles("PUSH_NULL")
    def _push_null(self, instruction: Instruction) -> None:
        self._stack.append(_NULL)

    @_handles("KW_NAMES")
    def _name_keywords(self, instruction: Instruction) -> None:
        self._next_keywords = instruction.value

    @_handles("CALL_KW", "CALL_FUNCTION_KW")
    def _call_with_keywords(self, instruction: Instruction) -> None:
        self._next_keywords = self._pop_constant()
        self._call(instruction)

    @_handles("CALL", "CALL_FUNCTION", "CALL_METHOD")
    def _call(self, instruction: Instruction) -> None:
        keywords = self._next_keywords
        self._next_keywords = ()
        arguments = self._pop_many(instruction.value)
        callee = self._pop_callee(slots=1 if instruction.op.startswith("CALL_FUNCTION") else 2)
        if callee is None:
            self._escape(*arguments)
            self._stack.append(_UNKNOWN)
            return

        positional = arguments[: len(arguments) - len(keywords)]
        second = _constant_key(positional[1]) if len(positional) > 1 else None
        attribute = second if isinstance(second, str) else None
        positions: list[int | str] = [*range(len(positional)), *keywords]
        for position, argument in zip(positions, arguments):
            self._end(argument, Passed(callee, position, attribute))

        if not arguments and callee in _LISTS_LOCALS:
            self._findings.lists_locals = True
        if not arguments and callee == _SUPER_BUILTIN and self._code.co_argcount:
            self._stack.append(_local(self._code.co_varnames[0]).then(SUPER))
        elif positional and callee.accesses[-1:] == ("get",):
            self._stack.append(callee.then(CallAccess(keywords, get_key=_constant_key(positional[0]))))
        else:
            self._stack.append(callee.then(CallAccess(keywords)))

    @_handles("CALL_FUNCTION_EX")
    def _call_with_stars(self, instruction: Instruction) -> None:
        """In ``f(*args, **kwargs)``, nothing tells which parameter gets which value, so the arguments escape."""
        slots = 2 if _EVERY_CALLEE_HAS_NULL else 1
        self._escape(*self._pop_many(1 - instruction.effect - slots))
        callee = self._pop_callee(slots)
        self._stack.append(_UNKNOWN if callee is None else callee.then(CallAccess(None)))

    def _pop_callee(self, slots: int) -> Chain | None:
        """Pop what is called. None if it isn't a chain.

        The NULL lies below a function in 3.11 and 3.12, and above it from 3.13. If neither slot is NULL, the second
        holds a hidden first argument, as when a decorator is applied, and both values escape.
        """
        values = [value for value in self._pop_many(slots) if value is not _NULL]
        if len(values) == 1 and isinstance(values[0], Chain):
            return values[0]
        self._escape(*values)
        return None
