"""scikit-learn: a text vectorizer stores the address of its stop words."""

import shims

shims.noise("sklearn.feature_extraction.text:_VectorizerMixin", "an address, to check them once", "_stop_words_id")
