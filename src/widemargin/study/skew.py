"""Find heavily skewed inputs, and fit their log transform."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from widemargin.kernels.layout import Floats, Index
from widemargin.model.log_transform import LogTransform, compute_signed_log

# An exponential distribution has skewness 2 and kurtosis 9. Kurtosis finds a heavy tail on both sides.
_MAX_SKEWNESS, _MAX_KURTOSIS = 2.0, 12.0
_MIN_DISTINCT_VALUES = 5
_PROBABILITIES = (np.arange(100) + 0.5) / 100
_SCALE_QUANTILES = np.array([0.01, 0.1, 0.5])


def find_skewed_inputs(raw: Any, levels: Index) -> Index:
    """Return the indices of the heavily skewed numeric inputs. Sparse rows have none, since zeros must stay zero."""
    if sp.issparse(raw):
        return np.empty(0, np.intp)
    indices = np.flatnonzero(levels == 0)
    values = np.sort(np.asarray(raw)[:, indices], axis=0)
    is_varied = (np.diff(values, axis=0) > 0).sum(axis=0) + 1 >= _MIN_DISTINCT_VALUES
    indices, values = indices[is_varied], values[:, is_varied]
    values /= np.nanmax(np.abs(values), axis=0)  # Squares of the raw values could underflow.
    z = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
    skewness, kurtosis = np.nanmean(z * z * z, axis=0), np.nanmean(np.square(z * z), axis=0)
    return indices[(np.abs(skewness) > _MAX_SKEWNESS) | (kurtosis > _MAX_KURTOSIS)]


def fit_log_transform(raw: Floats, indices: Index) -> LogTransform:
    origins, factors = np.array([_fit_origin_and_factor(values) for values in np.asarray(raw)[:, indices].T]).T
    return LogTransform(indices, origins, factors)


def _fit_origin_and_factor(values: Floats) -> tuple[float, float]:
    """Select the candidate whose output correlates best with normal quantiles. A plain log has origin 0."""
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return 0.0, 1.0
    quantiles = values[(_PROBABILITIES * len(values)).astype(np.intp)]
    candidates = []
    for origin in (0.0, values[0], values[-1], values[len(values) // 2]):
        distances = np.sort(np.abs(values - origin))
        if len(distances := distances[distances > 1e-150]):
            candidates += [(origin, 1 / scale) for scale in distances[(_SCALE_QUANTILES * len(distances)).astype(int)]]
    if not candidates or quantiles[0] == quantiles[-1]:
        return candidates[0] if candidates else (0.0, 1.0)
    origins, factors = np.array(candidates).T
    outputs = compute_signed_log((quantiles[:, None] - origins) * factors)
    correlations = ndtri(_PROBABILITIES) @ outputs / np.maximum(outputs.std(axis=0), 1e-6)
    return candidates[correlations.argmax()]
