import pickle

import pytest

import shims

from ..libraries.handles import assert_refused, copied


def test_only_a_declared_field_is_unordered():
    class Table:
        def __init__(self, stops, rules):
            self.stops, self.rules = dict.fromkeys(stops), dict.fromkeys(rules)

    shims.unordered(Table, "stops")
    key = shims.fingerprint(Table("ab", "xy"))
    assert shims.fingerprint(Table("ba", "xy")) == key
    assert key not in (shims.fingerprint(Table("ac", "xy")), shims.fingerprint(Table("ab", "yx")))


class Writer:
    is_open = False


shims.refuse(Writer, "it is open. Close it first.", when=lambda writer: writer.is_open)


def test_a_refusal_holds_only_when_its_condition_does():
    writer = Writer()
    assert type(copied(writer)) is Writer
    writer.is_open = True
    assert_refused(writer, "Close it first")
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(writer)
