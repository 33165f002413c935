import hashlib
import hmac
import pickle

import pytest

import shims

from ..handles import activated, copied
from . import needs
from .servers import assert_all_differ

pytestmark = needs("hashlib")
active = activated("hashlib")
STORED = {"new": ("hashlib.sha256()", "digest(x)"), "short": ("hashlib.blake2b(digest_size=8)", "digest(x)")}


def digest(running):
    copy = running.copy()
    copy.update(b"fox")
    return copy.hexdigest() if copy.digest_size else copy.hexdigest(9)


def test_a_hash_counts_by_its_algorithm_its_key_and_its_data(active):
    new = [hashlib.md5(), hashlib.sha256(), hashlib.sha3_256(), hashlib.shake_128(), hashlib.blake2b(digest_size=8)]
    given = [hashlib.md5(b"a"), hashlib.shake_128(b"a"), hashlib.blake2b(key=b"a"), hashlib.blake2b(salt=b"a")]
    assert_all_differ(*new, *given, hmac.new(b"a", None, "md5"), hmac.new(b"b", None, "md5"))
    in_pieces = hashlib.md5(b"f")
    in_pieces.update(b"ox")
    assert shims.fingerprint(in_pieces) == shims.fingerprint(hashlib.md5(b"fox"))
    assert in_pieces.digest() == hashlib.md5(b"fox").digest()
    assert [digest(copied(each)) for each in new] == list(map(digest, new))


def test_a_hash_whose_state_cannot_be_made_again_does_not_pickle(active):
    for running in (hashlib.sha1(b"a"), hashlib.blake2s(key=b"a"), hmac.new(b"a", None, "md5")):
        with pytest.raises(shims.ShimsError, match="can't be read back") as refusal:
            pickle.dumps(running)
        assert isinstance(refusal.value, TypeError)


def test_importing_hashlib_loads_no_recipe_and_uninstall_takes_the_pickle_back(project):
    script = """
        import json, pickle, sys
        import shims.auto, hashlib, xxhash

        def pickles():
            try:
                return bool(pickle.dumps([hashlib.md5(), xxhash.xxh32()]))
            except TypeError:
                return False

        seen = ["shims._loader" in sys.modules, pickles()]
        shims.uninstall()
        seen.append(pickles())
        import shims.auto
        print(json.dumps([*seen, pickles()]))
    """
    assert project.run(script, env={"SHIMS_STRICT": "1"}) == [False, True, False, True]
