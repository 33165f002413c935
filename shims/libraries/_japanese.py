"""spaCy's and transformers' Japanese tokenizers hold a MeCab or Sudachi tokenizer, which their pickle makes anew.

Their shims compare fingerprints to see whether the new one would be the same.
"""

from __future__ import annotations

import shims


def fingerprint_if_known(word_tokenizer: object) -> str | None:
    """None if the tokenizer is from before activation, or its shim is off. Its owner then pickles as without shims."""
    try:
        return shims.fingerprint(word_tokenizer)
    except shims.ShimsError as error:
        if type(error.__cause__) is shims.ShimsError:  # a shim knows the tokenizer, and refuses it
            raise
        return None
