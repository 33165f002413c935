"""Conditions: values that count for a step only if the step turns out to need them.

A key is taken before the step runs, but some things are known to matter only afterwards. Take
``ds.map(sample, fn_kwargs={"config": config})``, where `sample` reads only ``config.size``, so that the key has only
that field. If `sample` then draws from an unseeded generator, the user may have changed ``config.run`` just to get
another sample. So the whole of ``config`` must count after all.

The digest of each condition is taken before the step runs. The record keeps the digests that proved necessary, and a
look-up compares only those.
"""

from __future__ import annotations

import functools
from typing import Callable, Mapping

from .._base import switches
from .._fingerprint.bytecode.summaries import summarize
from .._fingerprint.code import source
from .._fingerprint.facts import RANK_VARIABLES
from .._fingerprint.graph import Node
from .._fingerprint.walk import Walk
from .questions import conceal, environment
from .walks import digest_of

# The names of the conditions. Records store them, and `why` shows them after "something changed in".
ARGUMENTS = "its arguments, which count whole as it draws from an unseeded generator"
ENVIRONMENT = "the environment variables that the script sets, which the programs that it starts inherit"
KEY = "its code, its values or its input"  # only for a result that the user has named: see `search`

# For each condition's name, a function that returns its digest. A look-up often needs none of them.
Conditions = Mapping[str, Callable[[], str]]


def of_walk(walk: Walk) -> Conditions:
    """Return the conditions of the step that was walked.

    Each digest is taken at most once, on first use. That use must come before the step runs.
    """
    arguments = [node.obj for node in walk.nodes if node.parts.is_narrowed and _is_argument(node)]
    digest_of_arguments = functools.partial(digest_of, arguments, walk.facts.ignored) if arguments else str
    return {ARGUMENTS: _Once(digest_of_arguments), ENVIRONMENT: _Once(_digest_of_script_variables)}


class _Once:
    def __init__(self, take_digest: Callable[[], str]) -> None:
        self._take_digest = take_digest
        self._digest: str | None = None

    def __call__(self) -> str:
        if self._digest is None:
            self._digest = self._take_digest()
        return self._digest


def needed(digests: Mapping[str, str], *, is_random: bool, starts_programs: bool) -> dict[str, str]:
    """Return those of the conditions' ``digests`` that the record must keep, given what the step did."""
    kept = dict(digests)
    if not is_random:
        kept.pop(ARGUMENTS, None)
    if not starts_programs:
        kept.pop(ENVIRONMENT, None)
    return kept


def _is_argument(node: Node) -> bool:
    """Whether the step is given this node's object directly: in `fn_kwargs`, or by a partial of its function."""
    holder = node.parent
    if holder is None or holder.parts.kind not in ("named", "partial"):
        return False
    is_the_function = holder.parts.label(node.index) in ("", "func")
    return not is_the_function and holder.depth <= 1


def _digest_of_script_variables() -> str:
    """Return the digest of the environment variables that have been set since the start and that the script names.

    The script must name them, because libraries set some variables that differ in every run.
    """
    changed = {name: value for name, value in environment().items() if switches.AT_IMPORT.get(name) != value}
    script = source.running_script() if changed else None
    named = summarize(script).strings if script else ()
    counted = [(name, value) for name, value in changed.items() if name in named and name not in RANK_VARIABLES]
    return conceal(sorted(counted))
