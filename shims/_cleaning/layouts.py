"""Which files belong to a result of each kind.

Marks and records may lie in a shared folder, and so are untrusted. A file is claimed only if it has a name that a step
would give it, and no path that one of those files spells is followed to anything that could be deleted.
"""

from __future__ import annotations

import collections
import os
import re
from typing import Any

from .._inputs import piece_names, record
from .._usage import marks
from .inventory import FINISHED, LEFTOVER, UNFINISHED, Entry, Files

_RECORD = re.compile(r"shims-([0-9a-f]+)-[0-9a-f]+\.record")
_OF_KEY = re.compile(r"shims-([0-9a-f]+)(?:\.lock|-[0-9a-f]+\.record\.[0-9a-f]+)")  # a lock, or half a record
_OF_NAME = re.compile(
    r"cache-([0-9a-f]{16})(?:-new)?(?:_\d+_of_\d+)?\.arrow|shims-([0-9a-f]{16})-\d+\.rows(?:\.partial)?"
)
_TEMPORARY = re.compile(r"tmp\w+")  # datasets writes a result under such a name first
_OF_JOBLIB = re.compile(r"(output\.pkl|metadata\.json).*|shims-[0-9a-f]+\.record\.reserved")
_OF_BUILDER = re.compile(r"generator-.*\.arrow|dataset_info\.json|.*\.lock|shims-[0-9a-f]+\.digest")
_BUILDER_FOLDER = re.compile(r".*[/\\]generator[/\\]default-[0-9a-f]+(?:-new)?(?=[/\\]|$)")


class Folder:
    """The files of one folder, sorted by the result or key that their names give."""

    def __init__(self, path: str, statuses: dict[str, os.stat_result], builders: dict[str, Files]) -> None:
        """``statuses`` are by name. ``builders`` is what `builders_in` gives."""
        self.path = path
        self._statuses = statuses
        self._builders = builders
        self.records: dict[str, dict[str, dict[str, Any]]] = collections.defaultdict(dict)  # by result and file name
        self.pieces: dict[str, list[piece_names.Name]] = collections.defaultdict(list)  # by job, and by key
        self._by_name: dict[str, list[str]] = collections.defaultdict(list)
        self._by_key: dict[str, list[str]] = collections.defaultdict(list)
        for name in statuses:
            self._sort(name)

    def _sort(self, name: str) -> None:
        if _RECORD.fullmatch(name):
            fields = record.read_json(os.path.join(self.path, name))
            fields.pop("inputs", None)  # which may list a million files
            self.records[str(fields.get("result"))][name] = fields
        elif match := _OF_NAME.fullmatch(name):
            self._by_name[match[1] or match[2]].append(name)
        elif match := _OF_KEY.fullmatch(name):
            self._by_key[match[1]].append(name)
        elif isinstance(found := piece_names.parse(self.path, name), piece_names.Marker):
            self._by_key[found.key].append(name)
        elif found is not None:
            for part in {found.job, found.key, found.loaded_key} - {""}:
                self.pieces[part].append(found)

    def files(self, file_names: list[str]) -> Files:
        """Those of these files that the folder has."""
        return {self.path + os.sep + name: self._statuses[name] for name in file_names if name in self._statuses}

    def fill(self, entry: Entry, temporary_names: list[str]) -> None:
        """Find the files of an entry that has only its marks, and read what its records say."""
        records = self.records.get(entry.name, {})
        entry.records = self.files(list(records))
        entry.keys |= {name.split("-")[1] for name in records}
        finished = [fields for fields in records.values() if fields.get("rows")]
        for fields in finished:
            if type(fields.get("count")) is int and fields["count"] >= 0:
                entry.rows = fields["count"]
            if type(fields.get("seconds")) is float and 0 <= fields["seconds"] < float("inf"):
                entry.seconds = fields["seconds"]

        entry.data = self.data_of(entry.kind, entry.name)
        if finished and entry.data:
            entry.state = FINISHED
            return
        pieces = self.pieces.get(entry.name, [])
        entry.data.update(self.files_of_pieces(pieces))
        entry.data.update(self.files([name for name in temporary_names if _TEMPORARY.fullmatch(name)]))
        for key in entry.keys:
            entry.others.update(self.files(self._by_key.get(key, [])))
            if entry.kind == marks.GENERATOR:
                entry.data.update(self._builders.get(os.path.join(self.path, f"default-{key}-new"), {}))
        if entry.kind == marks.ROWWISE:
            # After a lazy load a step has another key. A hit loads nothing, and so marks only one of the two.
            entry.needs |= {key for piece in pieces for key in (piece.key, piece.loaded_key) if key}
            entry.state = FINISHED if pieces else LEFTOVER
        elif pieces or (records and entry.data and not finished):
            entry.state = UNFINISHED

    def data_of(self, kind: str, name: str) -> Files:
        """The files with the rows of the result of this name."""
        if kind == marks.JOBLIB:
            is_its_folder = os.path.basename(self.path) == name
            return self.files([file for file in self._statuses if is_its_folder and _OF_JOBLIB.fullmatch(file)])
        if kind == marks.GENERATOR:
            return dict(self._builders.get(os.path.join(self.path, f"default-{name}"), {}))
        recorded = [str(fields.get("file")) for fields in self.records.get(name, {}).values()]
        if kind == marks.NAMED:  # which is never deleted
            found = self.files(recorded)
            for file in recorded:
                found.update(self._builders.get(os.path.join(self.path, file.partition(os.sep)[0]), {}))
            return found
        # With its own `suffix_template`, only a result's records tell the names of its shards.
        shards = [file for file in recorded if file.startswith(f"cache-{name}") and file.endswith(".arrow")]
        return self.files([*self._by_name.get(name, ()), *shards])

    def files_of_pieces(self, pieces: list[piece_names.Name]) -> Files:
        return self.files([os.path.basename(path) for piece in pieces for path in (piece.path, piece.rows_path)])


def builders_in(tree: dict[str, dict[str, os.stat_result]]) -> dict[str, Files]:
    """The files that `from_generator` has written, by the folder of their result. Later steps put theirs there too."""
    builders: dict[str, Files] = {}
    for folder, statuses in tree.items():
        match = _BUILDER_FOLDER.match(folder) if "generator" in folder else None
        if match:
            own = {os.path.join(folder, name): each for name, each in statuses.items() if _OF_BUILDER.fullmatch(name)}
            builders.setdefault(match[0], {}).update(own)
    return builders
