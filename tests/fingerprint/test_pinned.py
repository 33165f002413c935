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
    "scalars": ([None, True, 1, 2**70, 0.5, 1j, "é", b"b"], "@scalars"),
    "containers": ({"a": (1,), (2,): [{3}, frozenset("xy")]}, "@containers"),
    "flat": ({str(index): index for index in range(5000)}, "@flat"),
    "long text": ("ab" * 99_999, "@long text"),
    "blocks": (bytes(range(256)) * 40_000, "@blocks"),
    "cycle": (cycle(), "@cycle"),
}
# Bytecode differs between minor versions.
CODE = {(3, 8): "@38", (3, 11): "@311", (3, 13): "@313"}


@pytest.mark.parametrize("name", DATA)
def test_plain_data_has_one_digest_on_every_python(name):
    value, digest = DATA[name]
    assert fingerprint(value) == digest


def test_a_file(tmp_path):
    (tmp_path / "a").write_bytes(b"content")
    assert fingerprint(File(tmp_path / "a")) == "@file"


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
        assert fingerprint(torch.arange(4)) == "@tensor"
    else:
        pytest.skip("pinned for the current lane's torch")
