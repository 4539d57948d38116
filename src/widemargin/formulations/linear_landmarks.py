"""A kernel model as a linear one: choose landmarks, build Nyström's design, and read the weights as an expansion."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.outputs import Coefficients
from widemargin.model.packing import coefficients_of
from widemargin.solvers.primal.design import PlainDesign
from widemargin.solvers.primal.lowrank import WhitenedDesign, independent

# The constant feature is this many times as long as a landmark's, which leaves the intercept all but unpenalised.
_BIAS = 30.0


def draw_landmarks(rows: Index, weights: Floats, count: int, seed: int) -> Index:
    """Up to `count` different rows, each as likely as its weight makes it."""
    if count >= len(rows):
        return rows
    arrivals = np.random.default_rng(seed).standard_exponential(len(rows)) / weights
    return rows[np.sort(np.argpartition(arrivals, count)[:count])]


class LowRank(NamedTuple):
    landmarks: Index
    design: WhitenedDesign
    bias: float

    @classmethod
    def of(cls, drawn: Index, products: Floats, design_for: Callable[[Index, float], PlainDesign]) -> "LowRank":
        """`products` is the kernel among the `drawn` rows; `design_for(landmarks, bias)` gives all rows' values."""
        kept, root = independent(products)
        diagonal = np.abs(products.diagonal())
        # An outlier among the landmarks would dominate the mean.
        bias = _BIAS * float(np.sqrt(np.minimum(diagonal, 1e4 * np.median(diagonal) or np.inf).mean()) or 1.0)
        return cls(drawn[kept], WhitenedDesign(design_for(drawn[kept], bias), root), bias)

    def weights_like(self, landmark_sums: Floats, intercepts: Floats) -> Floats:
        """Weights that copy another model, from its intercepts and its scores on the landmarks without them."""
        wanted = np.column_stack([landmark_sums, intercepts / self.bias])
        return np.array([self.design.nearest(line) for line in wanted])

    def expansion(self, weights: Floats) -> tuple[Coefficients, Floats]:
        """The landmarks' coefficients, and the intercepts."""
        values = np.column_stack([self.design.expansion(line) for line in weights])
        return coefficients_of(values[:-1]), self.bias * values[-1]
