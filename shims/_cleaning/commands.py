"""``python -m shims cache`` and ``python -m shims clean``. Each returns its exit status."""

from __future__ import annotations

import collections
import json
import sys

from .._base.amounts import as_size
from .._base.printing import escaped
from . import deletion, display, survey
from .choice import Judge, Limits, choose
from .inventory import Entry, Sum, size_freed_by, size_of_entries


def cache(*, as_json: bool) -> int:
    inventory = survey.take()
    judge = Judge()
    uses = display.uses_of(inventory.entries)
    size = size_of_entries(inventory.entries)
    if as_json:
        described = {
            "results": [display.as_json(use, judge) for use in uses],
            "size": size,
            "of_earlier_releases": inventory.of_earlier_releases._asdict(),
            "not_made_by_shims": inventory.not_ours._asdict(),
            "folders": inventory.folders,
        }
        print(json.dumps(described))
        return 0
    lines = [*display.table(uses, judge), f"Made by shims: {as_size(size)} in {_results(inventory.entries)}"]
    if inventory.of_earlier_releases.files:
        lines.append(f"Made by an earlier release of shims: {_sum(inventory.of_earlier_releases)}")
    lines.append(f"Not made by shims, such as sources and downloads: {_sum(inventory.not_ours)}")
    print("\n".join(lines))
    return 0


def clean(limits: Limits, *, deletes: bool) -> int:
    judge = Judge()
    choice = choose(survey.take().entries, limits, judge)
    print("".join(f"{line}\n" for line in display.table(display.uses_of(choice.deleted), judge)), end="", flush=True)
    errors: list[OSError] = []
    if deletes:
        deleted, files, errors = deletion.carry_out(choice)
        print(f"Deleted {_results(deleted)}, which freed {as_size(size_freed_by(files))}.")
    elif any(entry.data for entry in choice.deleted):
        freed = as_size(size_freed_by(choice.files))
        print(f"This would delete {_results(choice.deleted)}, and free {freed}. To do that, add --yes.")
    else:
        print("There is nothing to delete." + ("" if limits != Limits() else " Try --older-than 30d or --max-size."))

    if choice.kept:
        print(f"Kept: {_results(choice.kept)}, {as_size(size_of_entries(choice.kept))}.")
    if limits != Limits():
        by_protection = collections.defaultdict(list)
        for entry in choice.kept:
            by_protection[judge.protection(entry)].append(entry)
        for protection, entries in by_protection.items():
            if protection:
                print(f"  {as_size(size_of_entries(entries))} can't be deleted, as {protection}.")
    if errors:
        first = errors[0]
        print(
            escaped(f"{len(errors):,} could not be deleted, such as {first.filename}: {first.strerror}."),
            file=sys.stderr,
        )
    return 1 if errors else 0


def _results(entries: list[Entry]) -> str:
    return _counted(sum(bool(entry.data) for entry in entries), "result")


def _sum(total: Sum) -> str:
    return f"{as_size(total.size)} in {_counted(total.files, 'file')}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
