"""safetensors opens a file in Rust, where a step's record wouldn't see it."""

import shims

shims.opens("safetensors:safe_open.__init__", "filename", 1)
