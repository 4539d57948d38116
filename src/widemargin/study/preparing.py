"""Learn the preprocessing from training rows. As a pipeline step, it is learned again inside each fold."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from widemargin.kernels.layout import Index
from widemargin.kernels.samples import Matrix
from widemargin.model.preprocessing import Preprocessing, collapse_texts, widths_of
from widemargin.model.tfidf import Tfidf
from widemargin.study.documents import TextRows, get_documents
from widemargin.study.skew import fit_log_transform

_MAX_TERMS = 200_000


def learn_preprocessing(raw: Any, levels: Index) -> Preprocessing:
    if sp.issparse(raw):
        return _for_sparse(raw, levels)
    fill, gaps = levels.astype(np.float64), np.isnan(raw)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column may be all gaps here.
        numbers = raw[:, levels == 0]
        fill[levels == 0] = np.nan_to_num((np.nanmedian if gaps.any() else np.median)(numbers, axis=0))
    values = np.where(gaps, fill, raw)
    low, high = values.min(axis=0), values.max(axis=0)
    # Standardising a rare yes-or-no column would make outliers of its few rows.
    spread = np.where(((values == low) | (values == high)).all(axis=0), high - low, values.std(axis=0))
    widths = widths_of(levels)
    centre = np.where(levels > 0, 0.0, values.mean(axis=0)).repeat(widths)
    factor = np.divide(1, spread, out=np.zeros(len(levels)), where=spread > 1e-150).repeat(widths)
    preprocessing = Preprocessing(levels, fill, centre, factor)
    for place in np.flatnonzero(levels):
        codes, start = values[:, place].astype(np.intp), preprocessing.starts[place]
        factor[start : start + widths[place]] = np.bincount(codes[codes >= 0], minlength=widths[place]) > 0
    return preprocessing


def _for_sparse(raw: Any, levels: Index) -> Preprocessing:
    """Centring would fill the zeros in. Rows of length 1, as text is often given, are scaled already."""
    largest, zeros = np.zeros((2, len(levels)))
    np.maximum.at(largest, raw.indices, np.abs(raw.data))
    lengths = (raw * raw).sum(axis=1)
    if np.allclose(lengths[lengths > 0], 1, atol=0.01):
        largest = np.sign(largest)
    return Preprocessing(levels, zeros, zeros, np.divide(1, largest, out=zeros.copy(), where=largest > 1e-150))


def fit_tfidf(raw: TextRows, input_index: int, use_bigrams: bool) -> Tfidf:
    """Learn the vocabulary and the smoothed IDF from these rows only. A bigram must occur in two of them."""
    terms, counts = raw.get_term_counts(input_index)
    frequencies = np.bincount(counts.indices, minlength=len(terms))
    is_bigram = pc.match_substring(terms, " ").to_numpy(zero_copy_only=False)
    selected = np.flatnonzero(np.where(is_bigram, use_bigrams & (frequencies >= 2), frequencies >= 1))
    selected = np.sort(selected[np.argsort(-frequencies[selected], kind="stable")[:_MAX_TERMS]])
    idf = 1 + np.log((1 + len(raw)) / (1 + frequencies[selected]))
    return Tfidf(input_index, tuple(terms.take(selected).to_pylist()), idf)


class Preparer(TransformerMixin, BaseEstimator):
    """Impute, encode and scale raw rows. `levels` is each input's number of categories.

    `study.selection` chooses the other parameters: the inputs that get a log transform or a missing-value indicator,
    whether text has bigrams, and the weight of the other inputs beside text.
    """

    def __init__(
        self,
        levels: Index,
        log_indices: tuple[int, ...] = (),
        indicator_indices: tuple[int, ...] = (),
        use_bigrams: bool = False,
        tabular_weight: float = 1.0,
    ) -> None:
        self.levels = levels
        self.log_indices = log_indices
        self.indicator_indices = indicator_indices
        self.use_bigrams = use_bigrams
        self.tabular_weight = tabular_weight

    def fit(self, X: Any, y: Any = None) -> Self:
        text_indices = list(get_documents(X))
        values = collapse_texts(X, text_indices)
        log_transform = fit_log_transform(values, np.array(self.log_indices)) if self.log_indices else None
        preprocessing = learn_preprocessing(log_transform.apply(values) if log_transform else values, self.levels)
        self.preprocessing_ = replace(
            preprocessing,
            factor=preprocessing.factor * self.tabular_weight,
            log_transform=log_transform,
            indicator_indices=self.indicator_indices,
            vectorizers=tuple(fit_tfidf(X, index, self.use_bigrams) for index in text_indices),
        )
        return self

    def transform(self, X: Any) -> Matrix:
        return self.preprocessing_.features(X)
