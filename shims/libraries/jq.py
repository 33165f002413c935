"""jq: a compiled program can't be pickled, and doesn't tell the arguments that it was compiled with."""

from __future__ import annotations

import re
from typing import Any

import jq

import shims

_OUTSIDE = re.compile(r"\bENV\b|(?<!\$)\b(?:env|import|include|modulemeta)\b")


def _refuse_outside(_: Any, given: dict[str, Any]) -> None:
    """These words are harmless as a key, in a string or in a comment. There, another word would compile as well."""
    renamed, count = _OUTSIDE.subn(r"\g<0>_renamed", given["program"])
    if not count:
        return
    try:
        jq.compile(**{**given, "program": renamed})
    except ValueError:
        reason = "it reads the environment or a module. Pass values as args=, and definitions as text."
        raise shims.ShimsError(reason) from None


programs = shims.recorded(jq._Program, stand_in=False)
programs.starts("jq:compile(program, args)", "jq:jq(program)", prepare=_refuse_outside)
programs.reads("input", "input_text", "input_value", "input_values", "program_string", "transform")
shims.refuse(
    jq._ProgramWithInput, "jq doesn't tell its input. Keep the program, and give it the input when it is used."
)


def sample() -> Any:
    return jq.compile(".name")
