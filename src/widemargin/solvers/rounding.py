"""Estimate the float64 rounding error of each variable's gradient.

A polynomial kernel can make one outlier's values 1e25 times the others'. Its coefficient is then as much smaller, so
a bound from the largest kernel value and the largest coefficient would be far too high for every row.
"""

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import EPSILON64, KernelMatrix
from widemargin.kernels.operator import Workers
from widemargin.solvers.problem import error_weight

_MIN_OUTLIER_RATIO = 100.0
_MAX_MEASURED_ROWS = 64
_KERNEL_VALUE_ERROR = 4 * EPSILON64


class GradientErrorModel:
    """For the variables of one problem, which point at `rows` of `matrix`."""

    def __init__(self, matrix: KernelMatrix, rows: Index) -> None:
        self._matrix, self._rows = matrix, rows
        factors = matrix.compute_error_factors()
        self._factors = None if factors is None else factors[rows]

    def find_outliers(self) -> Index:
        """Return the variables whose norm in feature space is far above the median."""
        if self._factors is None or not self._factors.any():
            return np.empty(0, np.intp)
        return np.flatnonzero(self._factors > _MIN_OUTLIER_RATIO * np.median(self._factors[self._factors > 0]))

    def estimate(self, coef: Floats, indices: Index, tol: float) -> Floats:
        """Return the error at `indices`. Outliers whose bound exceeds `tol` get a tighter one from kernel values."""
        if self._factors is None:
            return self._matrix.rounding(True)[self._rows[indices]] * error_weight(coef)
        errors = self._factors[indices] * error_weight(coef * self._factors)
        if errors.max(initial=0) > tol:
            support = np.flatnonzero(coef)
            candidates = np.flatnonzero((errors > tol) & np.isin(indices, self.find_outliers()))
            for k in candidates[np.argsort(-errors[candidates])[:_MAX_MEASURED_ROWS]]:
                row = self._rows[indices[k : k + 1]]
                values = self._matrix.product(self._rows[support], row, np.ones(1), True, Workers())
                errors[k] = _KERNEL_VALUE_ERROR * error_weight(coef[support] * values)
        return errors
