"""Reading what a code object does, without running it.

Everything here depends on the code object alone, so each answer is computed once and cached. The package `..code`
combines the answers with live values, such as the function's globals.

In reading order:

- `instructions`: a code object's instructions, with most differences between versions of Python evened out.
- `summaries`: a digest of the code with all its names, and the globals, attributes and strings that it mentions.
- `flow`: the types that say what code does with a variable, such as "takes the field `size`, and returns that".
- `machine`: the first pass of the flow analysis, which runs the instructions on a stack of symbolic values.
- `analysis`: the second pass, which follows local variables and nested functions, and returns a `Flow`.
- `shapes`: a digest of the code without its names and docstring, for a function that is only ever called.

The digests are part of cache keys, and the flow decides what else is. A change to either makes users recompute.
"""
