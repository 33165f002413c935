"""The fingerprint: a hash of all that decides how an object behaves, which is the same in every process.

A hash of the object's pickle wouldn't do. Many objects don't pickle, a pickle names a function without its code, and
its bytes depend on accidents such as the order of a set. So a fingerprint is made in two stages. The *walk* turns the
object into a graph, with one node for each object that it reaches. Then the graph is hashed, from the leaves up.

Code is either *installed* or *the user's*. Installed code has an *origin*, which is its package and version, and the
origin of the user's code is None; see `_base.origins`. A thing *counts* if a change to it changes the fingerprint. An
object counts *whole* if it isn't narrowed to the fields that the code reads.

In reading order:

- `graph`: nodes and their parts, which the other packages read too.
- `walk`: the loop that builds the graph, and the errors for an object that can't be read.
- `plans`: for each type, the choice between a shim, a built-in rule and the object's own pickle; and dropping noise.
- `owners`: telling a library's noise from someone else's attribute of the same name.
- `rules`: the registry of built-in rules.
- `values/`: the rules for data.
- `code/`: the rules for functions, classes and modules, and narrowing.
- `bytecode/`: what a code object names, and how it uses each variable.
- `facts`: all that the user's code names, gathered during the walk.
- `graph_hash`: the digests, with sets and cycles.
- `shared_objects`: which equal mutable objects are one object.
- `packages`: the node of an installed package.
- `dependencies`: the packages that an installed package calls in turn.
- `ignore`: the decorator `shims.ignore`.
- `endless`: refusing an object that makes up ever more state as it is read.
- `missing_lines`: telling a shim's author, from a node that fails or differs, which line the shim lacks.
"""

from __future__ import annotations

from .graph_hash import hash_graph
from .walk import Walk


def fingerprint(obj: object) -> str:
    """A hash of all that decides how ``obj`` behaves, as 32 hex digits; the same in every process.

    Raises `ShimsError`, with the path to it, if some part can't be read.
    """
    with Walk(obj) as walk:
        return hash_graph(walk).hex()
