"""jq: a compiled program can't be pickled, and doesn't tell the arguments that it was compiled with."""

from __future__ import annotations

import re
from typing import Any

import jq

import shims

# Not `.env`, `$env`, `"env"` or `{env: 1}`, which are the program's own names.
_OUTSIDE = re.compile(r"""\$ENV\b|(?<![\w.$"])env\b(?!\s*:|")|(?:^|;)\s*(?:import|include)\s*["]""", re.MULTILINE)


def _refuse_outside(_: Any, given: dict[str, Any]) -> None:
    if _OUTSIDE.search(given["program"]):
        raise shims.ShimsError("it reads the environment or a module. Pass values as args=, and definitions as text.")


programs = shims.recorded(jq._Program, stand_in=False)
programs.starts("jq:compile(program, args)", "jq:jq(program)", prepare=_refuse_outside)
programs.reads("input", "input_text", "input_value", "input_values", "program_string", "transform")
shims.refuse(
    jq._ProgramWithInput, "jq doesn't tell its input. Keep the program, and give it the input when it is used."
)


def sample() -> Any:
    return jq.compile(".name")
