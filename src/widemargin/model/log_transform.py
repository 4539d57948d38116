"""A log-like transform for skewed inputs, defined for zero and negative values too."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats, Index, Reals


def compute_signed_log(values: Reals) -> Reals:
    """Compute `sign(values) * log(1 + |values|)`, without `log1p`, which ONNX and some C libraries lack."""
    return np.sign(values) * np.log(1 + np.abs(values))


def invert_signed_log(values: Floats) -> Floats:
    return np.sign(values) * np.expm1(np.abs(values))


class LogTransform(NamedTuple):
    """Input `indices[k]` becomes the signed log of `(value - origins[k]) * factors[k]`."""

    indices: Index
    origins: Floats
    factors: Floats

    def apply(self, raw: Floats) -> Floats:
        transformed = raw.copy()
        transformed[:, self.indices] = compute_signed_log((raw[:, self.indices] - self.origins) * self.factors)
        return transformed
