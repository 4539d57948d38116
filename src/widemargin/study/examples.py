"""Data sets that need no file: the copies of three UCI sets that come with scikit-learn."""

from typing import Any

import numpy as np
from sklearn import datasets

from widemargin.study.command import ExampleColumns

_EXAMPLES = {
    "wdbc": (datasets.load_breast_cancer, "diagnosis", "the Wisconsin diagnostic breast cancer data"),
    "wine": (datasets.load_wine, "cultivar", "the UCI wine data"),
    "digits": (datasets.load_digits, "digit", "the UCI handwritten digits"),
}


def example(name: str) -> tuple[dict[str, Any], str, str]:
    """The columns, the target's name, and a title."""
    load, target, title = _EXAMPLES[name]
    bunch = load()
    columns = {str(feature): column for feature, column in zip(bunch.feature_names, bunch.data.T, strict=True)}
    columns[target] = np.asarray(bunch.target_names)[bunch.target].tolist()
    return ExampleColumns(name, columns), target, title
