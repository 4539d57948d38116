"""Conformal prediction intervals for regression, from out-of-fold residuals."""

import math
from typing import Any

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.study.intervals import wilson

LEVEL = 0.95
SUMMARY_KEY = "prediction_interval"


def compute_half_width(residuals: Floats) -> float:
    """Return the ⌈(n + 1) · LEVEL⌉-th smallest absolute residual, or the largest if there are too few."""
    rank = min(math.ceil((len(residuals) + 1) * LEVEL - 1e-9), len(residuals))
    return float(np.sort(np.abs(residuals))[rank - 1])


def summarize_coverage(half_width: float, is_covered: Any, units: Index) -> dict[str, Any]:
    """Return the summary's entry. `is_covered` tells for each test row whether its interval contains its target."""
    coverage, low, high = wilson(is_covered, units)
    return {"level": LEVEL, "half_width": half_width, "coverage": coverage, "coverage_interval": [low, high]}
