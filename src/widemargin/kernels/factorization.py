"""Pivoted Cholesky factorization of a kernel matrix that is numerically of low rank."""

from collections.abc import Callable

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.operator import Workers

_RESIDUAL_TOL = 1e-11


def _build_row_reader(matrix: KernelMatrix, columns: Index, workers: Workers) -> Callable[[Index], Floats]:
    """Return a function from an array of one index to that row of `K[:, columns]`."""
    if not matrix.in_memory:
        return lambda row: matrix.product(columns, row, np.ones(1), True, workers)
    operator, _ = matrix.gather(columns, precise=True)
    packed = operator.pack(columns)
    return lambda row: operator.block(row, packed, workers)[0, : len(columns)]


def factor_low_rank(matrix: KernelMatrix, rows: Index, max_rank: int, workers: Workers) -> tuple[Floats | None, int]:
    """Return `F` with `F.T @ F` equal to `K[rows, rows]`, and the number of kernel columns computed.

    `F` is None if the rank exceeds `max_rank`, or if the kernel is indefinite.
    """
    residuals = matrix.compute_diagonal()[rows]
    # An outlier's residual cannot fall below the rounding error of its own diagonal entry.
    tolerances = _RESIDUAL_TOL * np.maximum(np.median(np.abs(residuals)), np.abs(residuals) / 100) + 1e-300
    read_row = _build_row_reader(matrix, rows, workers)
    factor = np.empty((max_rank, len(rows)))
    for rank in range(max_rank):
        if workers.check is not None:
            workers.check()
        ratios = residuals / tolerances
        pivot = int(ratios.argmax())
        if not ratios.min() > -100:
            return None, rank
        if ratios[pivot] <= 1:
            return factor[:rank], rank
        column = read_row(rows[pivot : pivot + 1])
        factor[rank] = (column - factor[:rank, pivot] @ factor[:rank]) / np.sqrt(residuals[pivot])
        residuals -= np.square(factor[rank])
    return None, max_rank
