"""docs/guide.md, followed as a reader would: each script is saved, and each command prints what the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from .support import needs

GUIDE = Path(__file__).parents[1] / "docs" / "guide.md"


def shell(command, folder):
    variables = {
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "HF_DATASETS_CACHE": str(folder / "datasets_cache"),
        "SHIMS_CACHE": str(folder / "shims_cache"),
        "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
        "PYTHONUNBUFFERED": "1",
    }
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8", "timeout": 600}
    output = subprocess.run(command, shell=True, cwd=folder, env={**os.environ, **variables}, **options).stdout
    output = output.replace(str(folder), "/data/project")
    return re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d", "2026-03-02 09:14", output)


def without_measurements(blocks):
    """Times and the sizes of records vary, and with them the widths of a table's columns."""
    text = re.sub(r"(under )?\d+\.\d s\b", "TIME", "\n".join(blocks))
    return re.sub(r"(?<=\S) +", " ", re.sub(r"[\d.]+ kB", "SIZE", text))


@needs("datasets", "Stemmer", "torch")
def test_each_command_prints_what_the_guide_shows(project):
    shown, printed = [], []
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", GUIDE.read_text(encoding="utf-8")):
        if language == "python":
            project.write(block.split()[1], block)  # its first line is "# name.py"
        else:
            commands = re.findall(r"(?m)^\$ (.*)", block)
            shown.append(block)
            printed.append("".join(f"$ {command}\n{shell(command, project.root)}" for command in commands))
    assert len(shown) >= 6
    assert without_measurements(printed) == without_measurements(shown)
