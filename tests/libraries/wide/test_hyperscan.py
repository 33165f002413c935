import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("hyperscan")
active = activated("hyperscan")
STORED = {"database": ("database()", "scan(x)")}

TEXT = b"Cats and cats, 12 km"


def database(pattern=b"cats", mode="BLOCK", **options):
    import hyperscan

    made = hyperscan.Database(mode=getattr(hyperscan, f"HS_MODE_{mode}"))
    made.compile([pattern, rb"\d+ km"], **options)
    return made


def scan(database):
    import hyperscan

    hits = []
    if database.mode == hyperscan.HS_MODE_STREAM:
        note = lambda *hit: hits.append(hit)  # noqa: E731  # a stream doesn't keep it alive
        with database.stream(note) as stream:
            stream.scan(TEXT)
    else:
        database.scan([TEXT] if database.mode == hyperscan.HS_MODE_VECTORED else TEXT, lambda *hit: hits.append(hit))
    return hits


def test_without_shims_a_database_does_not_pickle(project):
    done = project.python("-c", "import hyperscan, pickle; pickle.dumps(hyperscan.Database())", status=1)
    assert "TypeError" in done.stderr


def test_patterns_numbers_flags_and_mode_count_and_travel():
    different = [
        lambda: database(b"and"),
        lambda: database(ids=[7, 8]),
        lambda: database(flags=1),
        lambda: database(literal=True),
        lambda: database(mode="STREAM"),
        lambda: database(mode="VECTORED"),
    ]
    check(database, use=scan, different=different)


def test_one_that_is_empty_loaded_or_compiled_again_is_what_it_now_holds(active):
    import hyperscan

    expected = database()
    changed, loaded = copied(hyperscan.Database()), hyperscan.loadb(hyperscan.dumpb(expected), expected.mode)
    for pattern in (b"and", b"cats"):
        changed.compile([pattern, rb"\d+ km"])
    for each in (changed, loaded):
        assert shims.fingerprint(each) == shims.fingerprint(expected) and scan(copied(each)) == scan(expected)


def test_what_can_not_be_read_is_refused(active):
    import hyperscan

    made = database(mode="STREAM")
    assert_refused(hyperscan.Scratch(made), "working memory")
    assert_refused(made.stream(print), "matched so far")
    assert_refused(hyperscan.Database(chimera=True), "Chimera")
