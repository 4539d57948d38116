"""Rotate the columns of a linear model so that all their offsets lie in one column.

Columns with large offsets are nearly collinear with each other and with the intercept's constant column. Centering
them would change the model, because the intercept is penalized. An orthogonal map of the weights preserves `‖w‖₂`
and hence the objective, and leaves one column that is merely of a large scale.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.offsets import find_offsets, take_columns
from widemargin.kernels.samples import Matrix

# Newton's method converges below this ratio of offset to spread, and X is then not copied.
_MIN_OFFSET_RATIO = 1e5


@dataclass(frozen=True)
class OffsetRotation:
    """A Householder reflection of the offset columns and the constant column. They follow the other columns."""

    offset_columns: Index
    other_columns: Index
    offsets: Floats
    """Of `offset_columns`, followed by the constant column's value."""

    @classmethod
    def from_data(cls, X: Matrix, bias: float) -> Self | None:
        """Return the rotation for `X` with a constant column of `bias`, or None if no column has a large offset."""
        offsets = find_offsets(X, _MIN_OFFSET_RATIO)
        if offsets is None:
            return None
        columns = np.flatnonzero(offsets)
        return cls(columns, np.flatnonzero(offsets == 0), np.append(offsets[columns], bias))

    def _reflect(self, rows: Floats) -> Floats:
        """Apply the reflection, which is its own inverse and maps `offsets` onto the first axis."""
        normal = self.offsets.copy()
        normal[0] -= self._get_reflected_offset()
        normal /= np.sqrt(np.square(normal).sum())
        return rows - 2 * np.einsum("ij,j->i", rows, normal)[:, None] * normal

    def _get_reflected_offset(self) -> float:
        return -float(np.copysign(np.sqrt(np.square(self.offsets).sum()), self.offsets[0]))

    def rotate_data(self, X: Matrix) -> Matrix:
        """Return a copy of `X` with the constant column included, for a design whose own `bias` is 0."""
        deviations = take_columns(X, self.offset_columns) - self.offsets[:-1]
        block = self._reflect(np.pad(deviations, ((0, 0), (0, 1))))
        block[:, 0] += self._get_reflected_offset()
        if sp.issparse(X):
            return sp.hstack([X[:, self.other_columns], sp.csr_array(block)], format="csr")
        return np.ascontiguousarray(np.hstack([X[:, self.other_columns], block]))

    def rotate_weights(self, weights: Floats) -> Floats:
        """Map weights on `X` and its constant column, one row an output, to weights on the rotated design."""
        block = self._reflect(weights[:, np.append(self.offset_columns, -1)])
        return np.hstack([weights[:, self.other_columns], block, np.zeros((len(weights), 1))])

    def restore_weights(self, rotated: Floats) -> Floats:
        """Invert `rotate_weights`."""
        split, weights = len(self.other_columns), np.empty((len(rotated), rotated.shape[1] - 1))
        weights[:, self.other_columns] = rotated[:, :split]
        weights[:, np.append(self.offset_columns, -1)] = self._reflect(rotated[:, split:-1])
        return weights
