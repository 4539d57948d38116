"""The kernel functions, each written as `link(slope * x·z + offset(x) + offset(z))`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.machine.elementary import decay, tanh
from widemargin.machine.jit import inlined
from widemargin.machine.vectors import Vector, splat

IDENTITY, DECAY, POWER, TANH = range(4)


class Formula(NamedTuple):
    """A kernel function as compiled code sees it. `offset(x)` is `shift + norm_slope * ‖x‖²`."""

    link: int
    slope: float = 1.0
    shift: float = 0.0
    norm_slope: float = 0.0
    degree: int = 1
    by_distance: bool = False
    """`‖x - z‖²` takes the place of `x·z`: slower on some processors, but free of cancellation."""


@dataclass(frozen=True)
class KernelFunction:
    """`name` is "linear", "poly", "rbf" or "sigmoid", with scikit-learn's meaning."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def formula(self, by_distance: bool = False) -> Formula:
        if self.name == "linear":
            return Formula(IDENTITY)
        if self.name == "rbf":
            rate = self.gamma / math.log(2)
            return Formula(DECAY, -rate, by_distance=True) if by_distance else Formula(DECAY, 2 * rate, 0.0, -rate)
        return Formula(POWER if self.name == "poly" else TANH, self.gamma, self.coef0 / 2, degree=self.degree)

    def compute_diagonal(self, norms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return `K(x, x)` for rows with these squared norms."""
        if self.name == "rbf":
            return np.ones(len(norms))
        if self.name == "linear":
            return norms
        argument = self.gamma * norms + self.coef0
        return argument**self.degree if self.name == "poly" else np.tanh(argument)

    def sensitivity(
        self, norms: NDArray[np.float64], others: float | NDArray[np.float64], growth: float
    ) -> NDArray[np.float64]:
        """Bound the rounding error of kernel values, in units of the precision's epsilon.

        `norms` are the rows' squared norms, `others` is that of the rows they meet, and `growth` is a dot
        product's error, in epsilons times the two rows' lengths.
        """
        if self.name == "rbf":
            # A row far from x has a kernel value too small for its own norm to matter.
            return 1.5 + 4 * growth * self.gamma * norms
        reach = np.sqrt(norms) * np.sqrt(others)
        if self.name == "linear":
            return 2 * growth * reach
        argument = self.gamma * reach + abs(self.coef0)
        if self.name == "sigmoid":
            return 2 + 2 * growth * argument
        with np.errstate(over="ignore"):
            return 2 * growth * max(self.degree, 1) * argument**self.degree


@inlined
def apply_link(formula: Formula, x: Vector) -> Vector:
    if formula.link == DECAY:
        return decay(x)
    if formula.link == POWER:
        remaining = formula.degree
        value = x if remaining & 1 else splat(x, 1.0)
        while remaining > 1:
            remaining >>= 1
            x = x * x
            if remaining & 1:
                value = value * x
        return value
    if formula.link == TANH:
        return tanh(x)
    return x
