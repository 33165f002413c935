"""Work that is done only once must not outlast what it was done for."""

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


def test_a_declaration_for_a_built_in_type_counts_from_the_next_fingerprint(project):
    script = """
    import shims
    keys = lambda: {shims.fingerprint(range(size)) for size in (1, 2)}
    before = len(keys())
    shims.identity(range)(lambda _: "any range")
    print([before, len(keys())])
    """
    assert project.run(script) == [2, 1]
