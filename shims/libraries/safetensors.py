"""safetensors opens a file in Rust, where a step's record wouldn't see it."""

from .._openers import opens


def install() -> None:
    opens("safetensors:safe_open.__init__", "filename", 1)
