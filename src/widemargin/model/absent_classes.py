"""Scores for a one-vs-rest class that had zero weight in training.

Such a class must never be predicted. A constant score does that only if it is huge, and then it dominates any average
over an ensemble. So the class gets the mean of the other classes' decision functions minus 1, which is below their
maximum for every input, has their scale, and is a model of the same form as theirs.
"""

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats
from widemargin.kernels.outputs import Coefficients
from widemargin.model.packing import coefficients_of
from widemargin.model.voting import Voting


def find_absent_outputs(voting: Voting | None, intercepts: Floats) -> NDArray[np.bool_]:
    """Find the outputs that hold the placeholder `voting.never`."""
    if voting is None or not voting.against_rest:
        return np.zeros(len(intercepts), bool)
    return intercepts == voting.never


def find_filled_outputs(scores: Floats) -> NDArray[np.bool_]:
    """Find the rows of `scores`, of shape (n_outputs, n_samples), that equal the mean of the remaining rows minus 1."""
    # With m such rows among k, each lies (k - m) / k below the mean of all rows.
    offsets = (scores.mean(axis=0) - scores) * len(scores)
    tolerance = 1e-9 * len(scores) * (1 + np.abs(scores).max())
    is_filled = (np.ptp(offsets, axis=1) < tolerance) & (offsets[:, 0] > 1)
    return is_filled & (np.abs(offsets[:, 0] - np.count_nonzero(~is_filled)) < tolerance)


def fill_absent_weights(weights: Floats, is_absent: NDArray[np.bool_]) -> Floats:
    """Replace the absent outputs' rows of `weights` by the mean of the other rows."""
    return np.where(is_absent, weights[~is_absent].mean(axis=0)[..., None], weights.T).T


def fill_absent_scores(scores: Floats, is_absent: NDArray[np.bool_]) -> Floats:
    """Replace the absent outputs' scores or intercepts. The first axis of `scores` runs over outputs."""
    return (fill_absent_weights(scores, is_absent).T - is_absent).T


def fill_absent_coefficients(coef: Coefficients, is_absent: NDArray[np.bool_]) -> Coefficients:
    """As `fill_absent_weights`, for the coefficients of a kernel expansion."""
    return coefficients_of(sp.csr_array(fill_absent_weights(coef.matrix().toarray().T, is_absent).T))
