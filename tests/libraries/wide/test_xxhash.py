import pickle

import pytest
import xxhash

import shims

from ..handles import activated, copied
from . import needs
from .servers import assert_all_differ

pytestmark = needs("xxhash")
active = activated("xxhash")
STORED = {"seeded": ("xxhash.xxh64(seed=7)", "x.hexdigest(), x.seed")}
KINDS = (xxhash.xxh32, xxhash.xxh64, xxhash.xxh3_64, xxhash.xxh3_128)


def test_a_hash_counts_by_its_kind_its_seed_and_its_data(active):
    assert_all_differ(*(kind(data, seed) for kind in KINDS for data in (b"", b"a") for seed in (0, 1)))


def test_two_states_with_one_digest_have_two_keys(active):
    seen = {}
    for number in range(10**6):
        data = xxhash.xxh3_128_digest(str(number).encode())
        twin = seen.setdefault(xxhash.xxh32_intdigest(data), data)
        if twin != data:
            break
    assert twin != data
    assert_all_differ(xxhash.xxh32(data), xxhash.xxh32(twin))


@pytest.mark.parametrize("kind", KINDS)
def test_it_pickles_while_it_has_no_data(active, kind):
    running = kind(b"fox", seed=7)
    with pytest.raises(shims.ShimsError, match="given data"):
        pickle.dumps(running)
    running.reset()
    copy = copied(running)
    copy.update(b"hen")
    assert copy.digest() == kind(b"hen", seed=7).digest()
