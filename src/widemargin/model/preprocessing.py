"""From a table's columns to a model's features.

A raw row has one number for each input: its value, or its category's place, or -1 for a category that training never
saw, or NaN for a gap. `Preprocessing` turns raw rows into features. A text input counts as one category, and its
number is the index of its text: see `study.documents`.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.samples import Matrix
from widemargin.model.log_transform import LogTransform
from widemargin.model.tfidf import Tfidf


@dataclass(frozen=True)
class Column:
    """How to read one column's cells."""

    name: str
    categories: tuple[str, ...] | None = None
    """None for numbers and text."""
    missing: tuple[str, ...] = ()
    """Values that stand for a gap."""
    unit: str = ""
    decimal: str = ""
    is_text: bool = False
    day_first: bool | None = None
    """For dates, which are read as days since 1970: whether 01/02/2024 is in February. Otherwise None."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """Where a raw row's numbers come from: named columns, or the indices of a LIBSVM file."""

    columns: tuple[Column, ...]
    indices: Index | None
    sparse: bool
    """Whether raw rows are kept as a CSR array. Such rows have no gaps and no categories."""
    low: Floats
    high: Floats
    """Each input's range in training."""

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns] if self.indices is None else list(map(str, self.indices))

    @cached_property
    def levels(self) -> Index:
        """Each input's number of categories; 0 for a number, and 1 for text."""
        if self.indices is not None:
            return np.zeros(len(self.indices), np.intp)
        return np.array([len(column.categories or ()) + column.is_text for column in self.columns], np.intp)


def widths_of(levels: Index) -> Index:
    """A number is one feature. A category is one for each level, and a last one for a gap."""
    return levels + 1


def stays_sparse(levels: Index) -> bool:
    """Whether so many features are indicators that a dense array would be mostly zeros."""
    return bool(widths_of(levels).sum() > 10 * len(levels) + 200)


def collapse_texts(raw: Any, text_indices: list[int]) -> Any:
    """Replace each text by category 0, so that the indicators of its input only tell whether it is missing."""
    if not text_indices:
        return raw
    values = np.array(raw)
    values[:, text_indices] *= 0
    return values


@dataclass(frozen=True, eq=False)
class Preprocessing:
    """Feature k is `(value - centre[k]) * factor[k]`, where an indicator's value is 0 or 1 and its centre 0.

    The `log_transform` comes before that. The features of `indicator_indices` and then of `vectorizers` are appended.
    """

    levels: Index
    fill: Floats
    """What takes the place of a gap in each input."""
    centre: Floats
    factor: Floats
    """Zero for a feature that never varied in training."""
    log_transform: LogTransform | None = None
    indicator_indices: tuple[int, ...] = ()
    """The numeric inputs that get a feature which is 1 where they are missing."""
    vectorizers: tuple[Tfidf, ...] = ()

    @property
    def feature_count(self) -> int:
        return len(self.factor) + len(self.indicator_indices) + sum(len(each.terms) for each in self.vectorizers)

    @cached_property
    def starts(self) -> Index:
        """Each input's first feature."""
        return np.cumsum(widths_of(self.levels)) - widths_of(self.levels)

    def features(self, raw: Any) -> Matrix:
        if sp.issparse(raw):
            return sp.csr_array((raw.data * self.factor[raw.indices], raw.indices, raw.indptr), raw.shape)
        values = collapse_texts(raw, [each.input_index for each in self.vectorizers])
        blocks = [self._encode_inputs(self.log_transform.apply(values) if self.log_transform else values)]
        if self.indicator_indices:
            blocks.append(np.isnan(values[:, self.indicator_indices]).astype(np.float64))
        blocks += [each.compute_features(raw) for each in self.vectorizers]
        if len(blocks) == 1:
            return blocks[0]
        return sp.hstack([*map(sp.csr_array, blocks)], "csr") if any(map(sp.issparse, blocks)) else np.hstack(blocks)

    def _encode_inputs(self, raw: Floats) -> Matrix:
        values = np.where(np.isnan(raw), self.fill, raw)
        if not self.levels.any():
            return np.ascontiguousarray((values - self.centre) * self.factor)
        is_category = self.levels > 0
        places = self.starts + np.where(is_category, np.maximum(values, 0), 0).astype(np.intp)
        values = (np.where(is_category, values >= 0, values) - self.centre[places]) * self.factor[places]
        n, d = values.shape
        features = sp.csr_array((values.ravel(), places.ravel(), np.arange(n + 1) * d), (n, len(self.factor)))
        return features if stays_sparse(self.levels) else features.toarray()
