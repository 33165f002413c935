"""`kit.once`: work that the identities in one fingerprint share."""

import shims
from shims import kit


class Row:
    def __init__(self, sheet):
        self.sheet = sheet


def test_a_result_is_shared_within_one_fingerprint_and_no_longer():
    calls = []

    def total(sheet):
        calls.append(sheet)
        return sum(sheet)

    shims.identity(Row)(lambda row: kit.once(total, row.sheet))
    first, second = [1, 2], [1, 2]
    rows = [Row(first), Row(first), Row(second)]
    before = shims.fingerprint(rows)
    assert len(calls) == 2
    first.append(3)
    assert kit.once(total, first) == 6
    assert shims.fingerprint(rows) != before
