"""Loops over the caller's rows where they lie, dense or sparse, with float64 sums.

Each row ends in one more feature, the constant `bias`, whose weight is the last.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.machine.jit import compiled, implements, internal_sums, readonly
from widemargin.machine.vectors import item


class Dense(NamedTuple):
    values: Reals
    bias: float


class Sparse(NamedTuple):
    """A row's entries may come in any order, and may repeat."""

    values: Reals
    features: NDArray[np.unsignedinteger]
    starts: Index
    bias: float


def rows_of(X: Any, bias: float) -> Dense | Sparse:
    """`X` is a C-ordered array or a CSR matrix."""
    if not sp.issparse(X):
        return Dense(readonly(X), bias)
    values, features = (readonly(np.ascontiguousarray(part)) for part in (X.data, X.indices))
    return Sparse(values, features.view(f"u{features.itemsize}"), X.indptr.astype(np.intp), bias)


def dot(data: Any, row: int, weights: Floats) -> float:
    """`data[row] @ weights`. Exists in compiled code only."""
    raise NotImplementedError


def add_row(data: Any, row: int, scale: float, weights: Floats) -> None:
    """`weights += scale * data[row]`. Exists in compiled code only."""
    raise NotImplementedError


@internal_sums
def _dense_sum(values: Reals, start: int, count: int, weights: Floats) -> float:
    total = 0.0
    for k in range(count):
        total += item(values, start + k) * item(weights, k)
    return total


@implements(dot, Dense)
def _dense_dot(data: Dense, row: int, weights: Floats) -> float:
    count = data.values.shape[1]
    return _dense_sum(data.values, row * count, count, weights) + data.bias * item(weights, count)


@implements(add_row, Dense)
def _dense_add(data: Dense, row: int, scale: float, weights: Floats) -> None:
    count = data.values.shape[1]
    for k in range(count):
        weights[k] += scale * item(data.values, row * count + k)
    weights[count] += scale * data.bias


@implements(dot, Sparse)
def _sparse_dot(data: Sparse, row: int, weights: Floats) -> float:
    # Two sums, since one would wait on its own additions; vector gathers are no faster.
    k, stop = item(data.starts, row), item(data.starts, row + 1)
    even, odd = data.bias * item(weights, len(weights) - 1), 0.0
    while k + 1 < stop:
        even += item(data.values, k) * weights[item(data.features, k)]
        odd += item(data.values, k + 1) * weights[item(data.features, k + 1)]
        k += 2
    if k < stop:
        even += item(data.values, k) * weights[item(data.features, k)]
    return even + odd


@implements(add_row, Sparse)
def _sparse_add(data: Sparse, row: int, scale: float, weights: Floats) -> None:
    for k in range(item(data.starts, row), item(data.starts, row + 1)):
        weights[item(data.features, k)] += scale * item(data.values, k)
    weights[len(weights) - 1] += scale * data.bias


@compiled
def write_scores(data: Any, rows: Index, weights: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        out[i] = dot(data, rows[i], weights)


@compiled
def add_rows(data: Any, rows: Index, scales: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        add_row(data, rows[i], scales[i], out)


@compiled
def add_each_row(data: Any, rows: Index, scales: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        add_row(data, rows[i], scales[i], out[i])


@compiled
def write_norms(data: Any, rows: Index, zeros: Floats, out: Floats) -> None:
    """Squared lengths. Spreading each row out first adds up its repeated entries."""
    for i in range(len(rows)):
        add_row(data, rows[i], 1.0, zeros)
        out[i] = max(dot(data, rows[i], zeros), 0.0)
        add_row(data, rows[i], -1.0, zeros)


@compiled
def add_sparse_squares(data: Sparse, rows: Index, scales: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        for k in range(data.starts[rows[i]], data.starts[rows[i] + 1]):
            out[item(data.features, k)] += scales[i] * item(data.values, k) * item(data.values, k)
        out[len(out) - 1] += scales[i] * data.bias * data.bias


@compiled
def add_sparse_pairs(data: Sparse, rows: Index, scales: Floats, half: Floats) -> None:
    """Add to a matrix which, with its transpose, makes up the rows' scaled outer products."""
    last = len(half) - 1
    for i in range(len(rows)):
        stop = data.starts[rows[i] + 1]
        for k in range(data.starts[rows[i]], stop):
            feature, scaled = item(data.features, k), scales[i] * item(data.values, k)
            half[feature, feature] += 0.5 * scaled * item(data.values, k)
            half[feature, last] += scaled * data.bias
            for other in range(k + 1, stop):
                half[feature, item(data.features, other)] += scaled * item(data.values, other)
        half[last, last] += 0.5 * scales[i] * data.bias * data.bias
