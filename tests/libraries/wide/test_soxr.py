import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("soxr")
active = activated("soxr")
STORED = {"stream": ("stream(12000, quality='LQ')", "len(resample(x))")}


def stream(rate=16000, **options):
    import soxr

    return soxr.ResampleStream(8000, rate, 1, **options)


def resample(stream, last=True):
    import numpy

    samples = stream.resample_chunk(numpy.sin(numpy.arange(400)).astype(stream._type), last=last)
    if last and hasattr(stream, "clear"):
        stream.clear()
    return samples.tolist()


def test_a_stream_counts_by_its_options_and_travels():
    others = [lambda: stream(4000), lambda: stream(quality="QQ"), lambda: stream(dtype="float64")]
    check(stream, use=resample, different=others)


def test_a_stream_is_refused_until_it_is_cleared(active):
    used = stream()
    resample(used, last=False)
    assert_refused(used, "clear")
    used.clear()
    assert shims.fingerprint(used) == shims.fingerprint(stream())
    assert resample(copied(used)) == resample(used) == resample(stream())


def test_a_changed_ratio_counts_and_travels(active):
    changed = stream(vr=True)
    changed.set_io_ratio(8000, 32000)
    assert shims.fingerprint(changed) != shims.fingerprint(stream(vr=True))
    assert resample(copied(changed)) == resample(changed)
    assert resample(copied(changed)) == resample(changed)  # after `clear`
