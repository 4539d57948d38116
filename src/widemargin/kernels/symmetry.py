"""Check a whole kernel matrix for asymmetry in one sequential pass, by comparing `K @ v` with `K.T @ v`."""

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled_sums, readonly
from widemargin.machine.threads import run_ranges

_CANDIDATE_COUNT = 8


@compiled_sums
def _add_skew_product(values: Floats, start: int, stop: int, vector: Floats, out: Floats) -> None:
    """Add the part of `(values - values.T) @ vector` that comes from rows `start:stop` to `out`."""
    for i in range(start, stop):
        total, weight = 0.0, vector[i]
        for j in range(len(vector)):
            total += values[i, j] * vector[j]
            out[j] -= values[i, j] * weight
        out[i] += total


def compute_row_scales(diagonal: Floats, sample: Floats) -> Floats:
    """Return `s` such that `s[i] * s[j]` is the magnitude of `K[i, j]`. `sample` covers a diagonal of zeros."""
    return np.sqrt(np.maximum(np.abs(diagonal), np.abs(sample).mean(axis=1).min() or np.abs(sample).mean() or 1.0))


def find_worst_pair(row_indices: Index, column_indices: Index, differences: Floats, scales: Floats) -> Index:
    """Return the row and the column of the largest of `differences`, a block of `K - K.T`, relative to `scales`."""
    relative = np.abs(differences) / scales[row_indices, None] / scales[column_indices]
    row, column = np.unravel_index(relative.argmax(), relative.shape)
    return np.array([row_indices[row], column_indices[column]])


def find_least_symmetric_pair(values: Floats, scales: Floats) -> Index | None:
    """Return the two indices at which the square matrix `values` most probably differs from its transpose.

    None if an entry is not finite, or if the sums overflow.
    """
    row_count, rng = len(values), np.random.default_rng(0)
    vector, skew = np.copysign(rng.uniform(1, 2, row_count), rng.normal(size=row_count)) / scales, np.zeros(row_count)
    run_ranges(
        lambda start, stop: _add_skew_product(readonly(values), start, stop, vector, skew), row_count, row_count, 1
    )
    if not np.isfinite(skew).all():
        return None
    rows = np.argsort(np.abs(skew) / scales)[-_CANDIDATE_COUNT:]
    return find_worst_pair(rows, np.arange(row_count), values[rows] - values[:, rows].T, scales)
