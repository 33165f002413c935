"""The command line: ``python -m shims``, or ``shims``.

There are two sorts of command. A *runner* (`run`, `why`) starts the user's program with the shims on. Its arguments are
parsed by hand, because all that follows the script's name belongs to the script, even ``--help``. A *report* (`list`,
`doctor`) is parsed by argparse, and made by `_explain.status`. `cache` and `clean` belong to `_cleaning`.
"""

from __future__ import annotations

import argparse
import os
import runpy
import site
import sys

from ._base import amounts, switches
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
    """Carry out the command in `sys.argv`, and return the exit status."""
    parser, parser_of_command = _make_parsers()
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    arguments = sys.argv[2:]

    if command == "why" and not arguments:
        from ._explain.last_run import last_run

        return last_run()

    wants_help = arguments[:1] in (["-h"], ["--help"])
    if command in _RUNNERS and not wants_help:
        try:
            program = _checked_program(_take_options(arguments))
        except ShimsError as error:
            parser_of_command[command].error(str(error))
        return _run(program, why=command == "why")

    # For a request for help, or an unknown command, argparse prints its answer and exits.
    if command in ("cache", "clean"):
        return _look_after_cache(command, parser.parse_args())
    return _report(command, parser)


def _make_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the main parser, and that of each command. A runner's parser only serves to print help and errors."""
    parser = argparse.ArgumentParser(prog="python -m shims", description="Picklable, stably hashable objects.")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _RUNNERS.items():
        usage = f"python -m shims {name} [option ...] (script.py | -m module) [argument ...]"
        runner = commands.add_parser(name, help=summary, description=summary, usage=usage)
        runner.add_argument("--ignore", metavar="NAME", help="leave a variable or field out of keys: args.output_dir")
        runner.add_argument("--dry-run", action="store_true", help="stop at the first miss, and say why")
        runner.add_argument("--keep-rows", action="store_true", help="the last edit changes no row of a broken step")
        runner.add_argument("--rowwise", metavar="NAME", help="each row of this function depends on that row alone")
    for name, summary in _REPORTS.items():
        report = commands.add_parser(name, help=summary, description=summary)
        report.add_argument("names", nargs="*", help="only these shims, whose libraries must then be installed")
        report.add_argument("--json", action="store_true", help="print JSON")
    commands.choices["list"].add_argument("--changes", action="store_true", help="show what each one changes")

    summary = "list the cached results by script and step, with their sizes and their last use"
    cache = commands.add_parser("cache", help=summary, description=summary)
    cache.add_argument("--json", action="store_true", help="print JSON")
    summary = "show the results that no script's last complete run has used; with --yes, delete them"
    clean = commands.add_parser("clean", help=summary, description=summary)
    clean.add_argument("-y", "--yes", action="store_true", help="delete them")
    clean.add_argument("--older-than", type=_age, metavar="30d", help="instead, those that have been unused this long")
    clean.add_argument("--max-size", type=_size, metavar="50GB", help="instead, the least used until the rest fit this")
    return parser, commands.choices


def _age(text: str) -> float:
    seconds = amounts.parse_duration(text)
    if seconds is None:
        raise argparse.ArgumentTypeError(
            f"{text!r} is no length of time. Give a number and a unit, as in 90min, 12h, 30d, 2w, 6mo or 1y."
        )
    return seconds


def _size(text: str) -> int:
    size = amounts.parse_size(text)
    if size is None:
        raise argparse.ArgumentTypeError(f"{text!r} is no size. Give a number and a unit, as in 500MB, 1.5TB or 50GiB.")
    return size


def _look_after_cache(command: str, options: argparse.Namespace) -> int:
    from ._cleaning import commands
    from ._cleaning.choice import Limits

    if command == "cache":
        return commands.cache(as_json=options.json)
    return commands.clean(Limits(options.older_than, options.max_size), deletes=options.yes)


def _report(command: str, parser: argparse.ArgumentParser) -> int:
    """Carry out `list` or `doctor`."""
    from ._explain import status

    options = parser.parse_args()
    wanted = [name.lower() for name in options.names]
    unknown = sorted(set(wanted) - set(status.names()))
    if unknown:
        parser.error(
            f"there is no shim named {unknown[0]!r}; choose from {', '.join(status.names())}. "
            "A new shim needs its line in shims/_base/catalog.py, or an entry point in an installed package."
        )
    if command == "doctor":
        return status.doctor(wanted, as_json=options.json)
    return status.list_shims(wanted, with_changes=options.changes, as_json=options.json)


def _take_options(arguments: list[str]) -> list[str]:
    """Move a runner's leading options into their switches, which workers inherit, and return the other arguments."""
    rest = list(arguments)
    while rest:
        option, equals_sign, value = rest[0].partition("=")
        switch = "SHIMS_" + option[len("--") :].upper().replace("-", "_")
        if option in ("--dry-run", "--keep-rows"):
            del rest[0]
            os.environ[switch] = value or "1"
        elif option in ("--ignore", "--rowwise"):
            del rest[0]
            if not equals_sign and rest:
                value = rest.pop(0)
            _check_names(option, value)
            os.environ[switch] = f"{switches.text(switch)},{value}".strip(",")
        else:
            break
    return rest


def _check_names(option: str, names: str) -> None:
    if option == "--ignore" and not switches.ignored(names):
        raise ShimsError("--ignore needs a name, such as args.output_dir")
    if option == "--rowwise" and (not names.strip(", ") or names.startswith("-") or names.endswith(".py")):
        raise ShimsError("--rowwise needs the name of a function, such as encode")


def _checked_program(program: list[str]) -> list[str]:
    """Check that arguments start with a script that exists, or with -m and a module. Return them with ~ expanded."""
    if len(program) > 1 and program[0] == "-m":
        return program
    if not program or program[0].startswith("-"):
        raise ShimsError("give a script, or -m and a module")
    script = os.path.expanduser(program[0])
    if not os.path.exists(script):
        raise ShimsError(f"there is no file {script!r}")
    return [script, *program[1:]]


def _run(program: list[str], *, why: bool) -> int:
    """Run ``python *program`` with the shims on."""
    os.environ["SHIMS_AUTO"] = "1"
    if why:
        os.environ["SHIMS_WHY"] = "1"

    if os.name == "posix" and _is_start_file_installed():
        # Become a new Python that runs the script, so that its tracebacks, signals and exit status are Python's own.
        import subprocess

        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        os.execv(sys.executable, [sys.executable, *flags, *program])

    # Otherwise run the program in this process, with the `sys.argv` and `sys.path` that Python would give it.
    __import__("shims.why" if why else "shims.auto")
    if program[0] == "-m":
        sys.argv[:] = program[1:]
        sys.path[0] = os.getcwd()
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = program
        sys.path[0] = os.path.dirname(os.path.realpath(program[0]))
        runpy.run_path(program[0], run_name="__main__")
    return 0


def _is_start_file_installed() -> bool:
    """Whether a new Python will find shims-auto.pth, and so turn the shims on by itself under ``SHIMS_AUTO=1``."""
    folders = list(site.getsitepackages())
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    return any(os.path.exists(os.path.join(folder, "shims-auto.pth")) for folder in folders)


if __name__ == "__main__":
    sys.exit(main())
