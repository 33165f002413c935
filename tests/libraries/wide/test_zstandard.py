import pytest

import shims
from shims.testing import check

from ..handles import activated, assert_refused, copied
from . import needs

pytestmark = needs("zstandard")
active = activated("zstandard")
STORED = {"compressor": ("compressor(5, dictionary(level=1), write_checksum=True)", "len(x.compress(TEXT)) > 9")}

TEXT = b" ".join(b"the fox %d runs" % (number * number % 97) for number in range(300))


def compressor(*args, **options):
    import zstandard

    return zstandard.ZstdCompressor(*args, **options)


def dictionary(data=TEXT[:99], level=None):
    import zstandard

    made = zstandard.ZstdCompressionDict(data, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    if level:
        made.precompute_compress(level=level)
    return made


def trained():
    import zstandard

    return zstandard.train_dictionary(1024, [TEXT[start : start + 99] for start in range(300)], k=50, d=8)


def tuned(level, **options):
    import zstandard

    return compressor(compression_params=zstandard.ZstdCompressionParameters.from_level(level, **options))


def test_without_shims_a_compressor_does_not_pickle(project):
    code = "import zstandard, pickle; pickle.dumps(zstandard.ZstdCompressor())"
    assert "TypeError" in project.python("-c", code, status=1).stderr


def test_a_compressor_counts_by_its_options_and_dictionary_and_travels():
    others = [
        lambda: compressor(19),
        lambda: compressor(write_checksum=True),
        lambda: compressor(3, dictionary()),
        lambda: compressor(3, dictionary(TEXT[99:200])),
        lambda: compressor(3, dictionary(level=19)),
        lambda: compressor(dict_data=trained()),
        lambda: tuned(1),
        lambda: tuned(19, write_content_size=False, enable_ldm=True, threads=2),
    ]
    check(compressor, use=lambda each: each.compress(TEXT), different=others)


def test_a_decompressor_keeps_its_dictionary_and_limit(active):
    from zstandard import ZstdDecompressor

    each = [ZstdDecompressor(), ZstdDecompressor(max_window_size=2048), ZstdDecompressor(dictionary())]
    assert len(set(map(shims.fingerprint, each))) == 3
    assert copied(each[2].decompress)(compressor(3, dictionary()).compress(TEXT)) == TEXT


def test_a_dictionary_that_was_precomputed_too_late_is_refused(active):
    shared = dictionary()
    early = compressor(3, shared)
    shared.precompute_compress(level=19)
    assert_refused(early, "precomputed after")


def test_a_stream_in_mid_flow_still_does_not_pickle(active):
    with pytest.raises(TypeError):
        copied(compressor().compressobj())
