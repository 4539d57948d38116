"""A well-conditioned basis for the span of a linear kernel's landmarks.

One column of a far larger magnitude, such as a timestamp, makes all landmarks parallel to within rounding error.
Gaussian elimination leaves that column in one landmark. The span, and hence the model, stays the same.
"""

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats
from widemargin.kernels.offsets import take_columns
from widemargin.kernels.samples import Matrix

# Relative to the narrowest column's range, or to 1 if that is more: the magnitude that calls for elimination, and the
# magnitude down to which it then goes on.
_TRIGGER_RATIO, _TARGET_RATIO = 1e4, 1e2
# Each pivot adds its entries to every other sparse landmark.
_MAX_SPARSE_PIVOTS = 32


def _subtract_outer(matrix: Matrix, multipliers: Floats, row: Matrix) -> Matrix:
    """Return `matrix` less the outer product of `multipliers` and `row`, which has shape (1, n_features)."""
    column = multipliers[:, None]
    return matrix - (sp.csr_array(column) if sp.issparse(matrix) else column) @ row


def eliminate_dominant_columns(landmarks: Matrix) -> Matrix:
    """Return linear combinations of the float64 `landmarks` with the same span, or `landmarks` if none is needed."""
    is_sparse = sp.issparse(landmarks)
    if np.abs(landmarks.data if is_sparse else landmarks).max(initial=0) <= _TRIGGER_RATIO:
        return landmarks
    highs, lows = (np.ravel(each.toarray() if is_sparse else each) for each in (landmarks.max(0), landmarks.min(0)))
    magnitudes, ranges = np.maximum(highs, -lows), highs - lows
    unit = max(1.0, ranges[ranges > 0].min(initial=np.inf))
    if not magnitudes.max() > _TRIGGER_RATIO * unit:
        return landmarks
    columns = np.flatnonzero(magnitudes > _TARGET_RATIO * unit)
    is_pending = np.ones(landmarks.shape[0], bool)
    for _ in range(min(len(columns), _MAX_SPARSE_PIVOTS) if is_sparse else len(columns)):
        block = take_columns(landmarks, columns) * is_pending[:, None]
        row, column = np.unravel_index(np.abs(block).argmax(), block.shape)
        if abs(block[row, column]) <= _TARGET_RATIO * unit:
            break
        is_pending[row] = False
        landmarks = _subtract_outer(landmarks, block[:, column] * is_pending / block[row, column], landmarks[[row]])
        # The rounding error that is left in the column would be multiplied by its large values.
        residuals = take_columns(landmarks, columns[[column]])[:, 0] * is_pending
        axis = sp.csr_array(([1.0], ([0], [columns[column]])), shape=(1, landmarks.shape[1]))
        landmarks = _subtract_outer(landmarks, residuals, axis)
    return landmarks
