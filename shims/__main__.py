"""The command line: ``python -m shims``, or ``shims``."""

from __future__ import annotations

import argparse
import os
import runpy
import site
import sys

from ._base import switches
from ._base.errors import ShimsError

_RUNNERS = {
    "run": "run an unedited script with the shims on, in its workers too",
    "why": "run it, and say why each step hit or missed the cache; with no script, say that of the last run",
}
_REPORTS = {
    "list": "show each shim, its library's version, and whether it is on",
    "doctor": "try each installed shim, and print what a bug report needs",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m shims", description="Picklable, stably hashable objects.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _RUNNERS.items():
        usage = f"python -m shims {name} [--ignore NAME[,NAME]] [--dry-run] (script.py | -m module) [argument ...]"
        runner = commands.add_parser(name, help=summary, description=summary, usage=usage)
        runner.add_argument("--ignore", metavar="NAME", help="leave a variable or field out of keys: args.output_dir")
        runner.add_argument("--dry-run", action="store_true", help="stop at the first miss, and say why")
    for name, summary in _REPORTS.items():
        report = commands.add_parser(name, help=summary, description=summary)
        report.add_argument("names", nargs="*", help="only these shims, whose libraries must then be installed")
        report.add_argument("--json", action="store_true", help="print JSON")
    commands.choices["list"].add_argument("--changes", action="store_true", help="show what each one changes")

    command, *program = sys.argv[1:] or [""]
    if command == "why" and not program:
        from ._explain.why import last_run

        return last_run()
    if command in _RUNNERS and program[:1] not in (["-h"], ["--help"]):  # the arguments are the script's, not ours
        try:
            program = _take_options(program)
        except ShimsError as error:
            commands.choices[command].error(str(error))
        if not program or program == ["-m"] or (program[0].startswith("-") and program[0] != "-m"):
            commands.choices[command].error("give a script, or -m and a module")
        program[0] = os.path.expanduser(program[0])
        if program[0] != "-m" and not os.path.exists(program[0]):
            commands.choices[command].error(f"there is no file {program[0]!r}")
        return _run(program, why=command == "why")

    from ._explain import status

    options = parser.parse_args()
    unknown = sorted(set(map(str.lower, options.names)) - set(status.names()))
    if unknown:
        parser.error(f"there is no shim named {unknown[0]!r}; choose from {', '.join(status.names())}")
    wanted = list(map(str.lower, options.names))
    if command == "doctor":
        return status.doctor(wanted, as_json=options.json)
    return status.list_shims(wanted, with_changes=options.changes, as_json=options.json)


def _take_options(program: list[str]) -> list[str]:
    """Move each leading option to its switch, which workers inherit."""
    while program and program[0].partition("=")[0] in ("--ignore", "--dry-run"):
        option, *program = program
        if option.startswith("--dry-run"):
            os.environ["SHIMS_DRY_RUN"] = option.partition("=")[2] or "1"
            continue
        names, *program = [option.partition("=")[2], *program] if "=" in option else program or [""]
        if not switches.ignored(names):
            raise ShimsError("--ignore needs a name, such as args.output_dir")
        os.environ["SHIMS_IGNORE"] = f"{switches.text('SHIMS_IGNORE')},{names}".strip(",")
    return program


def _run(program: list[str], *, why: bool) -> int:
    os.environ.update({"SHIMS_AUTO": "1", **({"SHIMS_WHY": "1"} if why else {})})
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    if os.name == "posix" and any(os.path.exists(os.path.join(folder, "shims-auto.pth")) for folder in folders):
        # Become the script, so that its tracebacks, signals and exit status are Python's own.
        import subprocess

        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        os.execv(sys.executable, [sys.executable, *flags, *program])

    __import__("shims.why" if why else "shims.auto")

    if program[0] == "-m":
        sys.argv[:], sys.path[0] = program[1:], os.getcwd()
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:], sys.path[0] = program, os.path.dirname(os.path.realpath(program[0]))
        runpy.run_path(program[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main())
