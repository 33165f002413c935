"""Changing one of these costs every user a recompute. Do it on purpose only, and say so in the release."""

import sys

import pytest

from shims import File, fingerprint

from ..support import needs


def cycle():
    first = {"name": "a"}
    first["next"] = [first]
    return first


DATA = {
    "scalars": ([None, True, 1, 2**70, 0.5, 1j, "é", b"b"], "8579bc23d19aeb57a05002a71dc78d7d"),
    "containers": ({"a": (1,), (2,): [{3}, frozenset("xy")]}, "58fe2a57fb8db09d93182e9cc9847709"),
    "flat": ({str(index): index for index in range(5000)}, "f9c963f64b9cb60b208ee7d929718dcc"),
    "long text": ("ab" * 99_999, "7cd4b0e2eb959bb25679e5e13a4709a6"),
    "blocks": (bytes(range(256)) * 40_000, "1a034f96025128bab7893f4902273b2c"),
    "cycle": (cycle(), "dd1a34cfe766125d618faae75fadc1ae"),
}
# Bytecode differs between minor versions.
CODE = {
    (3, 8): "a9e08c9762dc4bb72e12bcdad87c9f03",
    (3, 11): "3fa27dce0fade856ed2f858eb725315b",
    (3, 13): "73b66e31ca2a4eb21864acf3fe744694",
}


@pytest.mark.parametrize("name", DATA)
def test_plain_data_has_one_digest_on_every_python(name):
    value, digest = DATA[name]
    assert fingerprint(value) == digest


def test_a_file(tmp_path):
    (tmp_path / "a").write_bytes(b"content")
    assert fingerprint(File(tmp_path / "a")) == "56e45edbf318abc7ec4dd17cc8d96c01"


@pytest.mark.skipif(sys.version_info[:2] not in CODE, reason="no lane has this Python")
def test_code():
    namespace = {"__name__": "__main__"}
    exec("K = 2\nclass C:\n    def m(self, x=1): return [K * y for y in x if y in {1, 2}]", namespace)
    assert fingerprint(namespace["C"]().m) == CODE[sys.version_info[:2]]


@needs("torch")
def test_a_tensor(monkeypatch):
    import torch

    monkeypatch.setenv("SHIMS_VERSIONS", "0")
    if torch.__version__.startswith("2.13."):  # its class's bases and attributes count, and differ between versions
        assert fingerprint(torch.arange(4)) == "635d7faff34ec1234418bb7d66c6e49c"
    else:
        pytest.skip("pinned for the current lane's torch")
