"""What must a cache hit do to the user's objects, so that the program goes on as if the step had run?

`comparison` finds each change that a step made to the values that it reaches. A change is of one of three kinds:

- An *edit* of the user's own data. A hit replays it, or *puts it back*.
- A *lazy load*: a variable, a field or a dict's entry was None, False, empty or missing; the first call set it; and
  later calls left it. A hit leaves it unset, and the code loads it when it needs it. But see `Changes.settle`.
- Any other change, which can't be replayed. The step then runs each time.

For example:

    CALLS = 0
    MODEL = None
    NUMBERS = itertools.count()

    def f(row):
        global CALLS, MODEL
        CALLS += 1
        MODEL = MODEL or Model()
        return {"id": next(NUMBERS), "label": MODEL(row)}

Over three rows, the snapshots show:

              Before     After the first call   After the last call   Kind
    CALLS     0          1                      3                     an edit: a hit sets CALLS to 3
    MODEL     None       a Model                the same, unchanged   a lazy load: a hit leaves None
    NUMBERS   count(0)   count(1)               count(3)              can't be replayed, as it is a library's object

So this step runs each time. Without NUMBERS it would hit, and `Changes.settle` would give the pickle of this list:

    [(the variable CALLS, Edit(removed=[], changed={"": 3}))]

The pickle has the variable's address (see `snapshot`), and `private` stores it. In the next run, `private.load` turns
the address into that run's variable, and `put_back` applies the edit. An edit sets the final value and doesn't add to
the old one. That is right because the old value is in the step's key.
"""

from __future__ import annotations

import functools
from typing import Container, Hashable, List, Tuple, Union

from .._base import origins
from .._registry import declared
from . import editables, private, streams
from .comparison import Comparison, ObjectChange, Unreplayable
from .editables import Edit
from .snapshot import Snapshot

# What a hit puts back: each object with its edit, or an open file with the bytes that were written to it.
# This is pickled into SHIMS_CACHE, so the items must stay plain tuples.
Replay = List[Tuple[object, Union[Edit, bytes]]]

_MAX_NAMED = 8  # changes in one warning
_MAX_TRIED = 100  # changes that are pickled one by one, to find those that can't be
_SMALL_BYTES = 16 << 20  # to load more than this lazily is no slower than to put it back
_DATA_PACKAGES = ("builtins", "collections", "datetime", "decimal", "numpy", "pathlib")  # their types only hold data


class Changes:
    """All that one run of a step changed in the values that it reaches. Call `settle` before you read the results."""

    def __init__(
        self,
        before: Snapshot,
        first: Snapshot | None,
        after: Snapshot,
        *,
        is_single_call: bool = False,
        uncompared: Container[Hashable] = (),
    ) -> None:
        """Compare the snapshots from before a step, from after its first call, and from after its last.

        Without ``first``, nothing is taken for a lazy load. ``is_single_call`` says that the first call was also the
        last. ``uncompared`` has the places of the parts that aren't compared.
        """
        comparison = Comparison(before, first, after, is_single_call=is_single_call, uncompared=uncompared)
        self.unreplayable = comparison.unreplayable  # if there is any, the step runs each time
        self.unset = comparison.library_loads  # the paths of the lazy loads that a hit leaves unset; `settle` adds more
        self.has_ignored_changes = comparison.has_ignored_changes  # see `Role.IGNORED`; a hit leaves those alone too
        self._edits = comparison.edits
        self._loads = comparison.loads
        self._replayed_loads: list[ObjectChange] = []  # those of the loads that `settle` has found to be plain data
        self._before = before
        self._is_single_call = is_single_call

    def edited(self) -> list[str]:
        """The paths of the first few edits, for a warning."""
        return [change.path() for change in self._edits[:_MAX_NAMED]]

    def moves_a_generator(self) -> bool:
        """Whether the step drew from a random generator among its own values."""
        return any(declared.generator_kind(type(change.obj)) for change in self._edits)

    def can_be_rewound(self) -> bool:
        return all(is_rewindable(change.edit) for change in self._edits)

    def only_loads(self) -> bool:
        """Whether the step only loaded things, so that it would give the same rows again now that they are there.

        What looks like a lazy load may be a mark by which the code tells the first row from the others, as with
        ``if not started: started = True``. If that is possible, the answer is False.
        """
        if self._edits or self.unreplayable:
            return False
        # Plain data may be such a mark: in a dict's entry, and in a variable if there was no second call.
        if any(self._is_single_call or load.is_in_dict for load in self._replayed_loads):
            return False
        # So may a flag that was set with nothing else.
        values = [value for load in self._loads for value in load.new_entries().values()]
        are_only_flags = bool(values) and all(value is True for value in values)
        return not are_only_flags

    def settle(self, *, reaches_out: bool) -> bytes:
        """Decide which lazy loads stay unset, and return the pickle of the `Replay`.

        A lazy load of plain data is put back after all, since it may as well be a statistic of the first rows. But if
        the step ``reaches_out``, a variable stays unset: its value may have come from a server, as a token that expires
        does.

        The result is empty if a hit has nothing to put back, or if some change can't be replayed. Whatever can't be
        pickled is added to `unreplayable`.
        """
        in_dicts = [load for load in self._loads if load.is_in_dict]
        in_variables = [load for load in self._loads if not load.is_in_dict]
        self._replayed_loads = [load for load in in_dicts if self._are_plain_data([load], in_dicts=True)]
        # All variables or none: with `vocab` put back, `if vocab is None:` would never load the model beside it.
        are_all_dicts_replayed = len(self._replayed_loads) == len(in_dicts)
        if are_all_dicts_replayed and not reaches_out and self._are_plain_data(in_variables, in_dicts=False):
            self._replayed_loads += in_variables

        replayed_ids = set(map(id, self._replayed_loads))  # by id, as `==` would compare the user's objects
        self.unset += [load.path() for load in self._loads if id(load) not in replayed_ids]

        replayed = self._replayed_loads + self._edits
        if not replayed or self.unreplayable:
            return b""
        return self._pickle(replayed)

    def _are_plain_data(self, loads: list[ObjectChange], *, in_dicts: bool) -> bool:
        """Whether these lazy loads are small, set no flag, and hold nothing but data.

        In a dict, the user's own objects are data too. In a variable, such an object is taken for a model.
        """

        def is_data(cls: type) -> bool:
            if origins.of_module(cls.__module__) is None:
                return in_dicts
            package, _, _ = cls.__module__.partition(".")
            return package in _DATA_PACKAGES

        if not loads:
            return True
        if any(map(_sets_a_flag, loads)):
            return False
        try:
            private.dump([load.new_entries() for load in loads], self._addresses, limit=_SMALL_BYTES, allows=is_data)
        except private.Refused:
            return False
        return True

    def _pickle(self, replayed: list[ObjectChange]) -> bytes:
        """The pickle of these changes. If there can be none, the result is empty, and `unreplayable` says why."""
        if any(id(change.obj) not in self._addresses for change in replayed):
            why = "it is one of several equal members of a set"
        else:
            replay: Replay = [(change.obj, change.edit) for change in replayed]
            try:
                return private.dump(replay, self._addresses)
            except private.Refused as refusal:
                why = str(refusal)
        culprits = [change for change in replayed[:_MAX_TRIED] if not self._has_small_pickle(change)]
        if not culprits:  # no single change is to blame
            culprits = replayed
        self.unreplayable += [Unreplayable(change.path(), why) for change in culprits[:_MAX_NAMED]]
        return b""

    def _has_small_pickle(self, change: ObjectChange) -> bool:
        try:
            private.dump(change.edit, self._addresses, limit=_SMALL_BYTES)
        except private.Refused:
            return False
        return True

    @functools.cached_property
    def _addresses(self) -> dict[int, Hashable]:
        """The address of each object that was there before the step, by the object's id."""
        return {id(obj): address for address, obj in self._before.addresses().items() if obj is not None}


def is_rewindable(edit: Edit | bytes) -> bool:
    """Whether `Snapshot.rewind` undoes a change. It can't for a file, or for what is stored whole, as an array is."""
    return isinstance(edit, Edit) and edit.removed is not None


def _sets_a_flag(load: ObjectChange) -> bool:
    """Whether a lazy load sets something to True.

    Such a flag may announce a set-up that is out of sight, and that would never be done if a hit put the flag back.
    A dict's new entry, as in ``seen[text] = True``, is no flag.
    """
    for label, value in load.new_entries().items():
        if value is True and (not load.is_in_dict or label in load.part.entries):
            return True
    return False


# On a cache hit. Each function takes a `Replay` as `private.load` gives it, with the objects of this run.


def fit(replay: Replay) -> bool:
    """Whether every edit can be applied to its object."""
    return all(editables.fits(obj, edit) for obj, edit in replay if isinstance(edit, Edit))


def put_back(replay: Replay) -> None:
    """Apply the edits. What was written to open files comes last, as that can't be undone if an edit fails."""
    for obj, edit in replay:
        if isinstance(edit, Edit):
            editables.apply(obj, edit)
    for stream, written in replay:
        if not isinstance(written, Edit):
            streams.write_again(stream, written)


def inverse(replay: Replay) -> Replay:
    """The edits that would undo these, except for writes to open files. Call this before `put_back`."""
    return [(obj, editables.restoring(obj)) for obj, edit in replay if isinstance(edit, Edit)]
