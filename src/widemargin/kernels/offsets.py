"""Find and remove column offsets, which cost digits in every dot product."""

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats
from widemargin.kernels.samples import Matrix

_SAMPLE_ROWS = 15
_MIN_OFFSET_RATIO = 100.0


def _compute_median_and_spread(sample: Floats) -> tuple[Floats, Floats]:
    """Return each column's median, and its range without the extreme quarter of the rows."""
    ordered, trim = np.sort(sample.astype(np.float64), axis=0), len(sample) // 7
    return ordered[len(sample) // 2], ordered[-1 - trim] - ordered[trim]


def _sample_rows(X: Matrix) -> Matrix:
    return X[np.linspace(0, X.shape[0] - 1, min(X.shape[0], _SAMPLE_ROWS)).astype(np.intp)]


def compute_robust_center(X: Floats, mean: Floats) -> Floats:
    """Return `mean`, with a sample's median in each column whose mean is dominated by outliers."""
    median, spread = _compute_median_and_spread(_sample_rows(X))
    return np.where(np.abs(mean - median) > _MIN_OFFSET_RATIO * spread, median, mean)


def find_offsets(X: Matrix, min_ratio: float = _MIN_OFFSET_RATIO) -> Floats | None:
    """Return the median of each column where it exceeds `min_ratio` times the spread, and 0 for the other columns.

    None if there is no such column. Only a sample of rows is read. Columns of magnitude below `min_ratio`, such as
    indicators that are nearly always 1, are ignored.
    """
    sample = _sample_rows(X)
    if sp.issparse(X):
        columns = np.unique(sample.indices[np.abs(sample.data) > min_ratio])
    else:
        columns = np.flatnonzero(np.abs(sample).max(axis=0) > min_ratio)
    if not len(columns):
        return None
    median, spread = _compute_median_and_spread(take_columns(sample, columns))
    is_offset = np.abs(median) > min_ratio * spread
    if not is_offset.any():
        return None
    offsets = np.zeros(X.shape[1])
    offsets[columns[is_offset]] = median[is_offset]
    return offsets


def take_columns(X: Matrix, columns: np.ndarray) -> Floats:
    """Return `X[:, columns]` as a dense float64 array. `columns` is sorted; time and memory ignore `X.shape[1]`."""
    if not sp.issparse(X):
        return np.asarray(X[:, columns], np.float64)
    block = np.zeros((X.shape[0], len(columns)))
    if len(columns):
        entries = np.flatnonzero(np.isin(X.indices, columns))
        rows = np.searchsorted(X.indptr, entries, side="right") - 1
        np.add.at(block, (rows, np.searchsorted(columns, X.indices[entries])), X.data[entries])
    return block


def subtract_offsets(X: Matrix, offsets: Floats | None) -> Matrix:
    """Return `X - offsets`. A sparse `X` stays sparse, and gains entries only where `offsets` is not 0."""
    if offsets is None:
        return X
    if not sp.issparse(X):
        return X - offsets
    return sp.csr_array(X) - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(offsets[None])
