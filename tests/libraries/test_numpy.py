import io

import shims
from shims.testing import check

from ..support import needs
from .handles import activated, assert_refused, copied

pytestmark = needs("numpy")
active = activated("numpy")
STORED = {"npz": ("archive()", "x['a'].tolist()")}


def archive(value=1, file="a.npz", **options):
    import numpy

    numpy.savez(file, a=[value])
    return numpy.load(io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else file, **options)


def test_an_npz_counts_by_its_content_and_options_and_travels():
    different = [lambda: archive(2), lambda: archive(allow_pickle=True), lambda: archive(3, io.BytesIO())]
    check(archive, use=lambda made: (made["a"].tolist(), made.f.a.tolist(), made.allow_pickle), different=different)


def test_a_copy_outlives_the_original_which_is_refused_once_closed(active):
    with archive() as made:
        copy, key = copied(made), shims.fingerprint(made)
    with copy:
        assert (copy["a"].tolist(), shims.fingerprint(copy)) == ([1], key)
    assert_refused(made, "closed")


def test_a_vectorized_function_travels_after_use(active):
    import numpy

    function = numpy.vectorize(abs, otypes=[float])
    assert function([-1]).tolist() == copied(function)([-1]).tolist() == [1.0]
    assert shims.fingerprint(copied(function)) == shims.fingerprint(numpy.vectorize(abs, otypes=[float]))
