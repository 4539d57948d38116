"""TF-IDF features of one text input."""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats


class Tfidf(NamedTuple):
    """A term's feature is `(1 + log(count)) * idf`, and each row is then scaled to unit length."""

    input_index: int
    terms: tuple[str, ...]
    idf: Floats

    def compute_features(self, raw: Any) -> Any:
        """Return a CSR array. `raw` is a `study.documents.TextRows`."""
        features = raw.count_terms(self.input_index, self.terms)
        features.data = (1 + np.log(features.data)) * self.idf[features.indices]
        features.data /= np.sqrt((features * features).sum(axis=1)).repeat(np.diff(features.indptr))
        return features
