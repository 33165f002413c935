"""Libraries whose own pickle already keeps the whole contract."""

from shims.testing import check

from ..support import needs

TEXT = "the rain in the hills <|end|>"


def encoding(merge=b"th", pattern=r"\S+|\s+", special=300):
    import tiktoken

    ranks = {**{bytes([byte]): byte for byte in range(256)}, merge: 256}
    return tiktoken.Encoding("mine", pat_str=pattern, mergeable_ranks=ranks, special_tokens={"<|end|>": special})


@needs("tiktoken")
def test_a_tiktoken_encoding_needs_no_shim():
    different = [lambda: encoding(b"in"), lambda: encoding(pattern="."), lambda: encoding(special=301)]
    check(encoding, use=lambda each: each.encode(TEXT, allowed_special="all"), different=different)
