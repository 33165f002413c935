"""sacreBLEU: a metric notes how it was last used, for its signature to report."""

import shims

shims.noise(
    "sacrebleu.metrics.base:Metric",
    "scoring sets it, and only the signature reads it",
    *("num_refs", "n_bootstrap", "seed"),
    unless=["get_signature", "_SIGNATURE_TYPE", "PairedTest"],
)
