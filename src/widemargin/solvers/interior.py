"""A primal-dual interior point method for ν classification on a low-rank kernel `K = FᵀF` (Mehrotra, 1992).

When the margin nearly vanishes, SMO needs tens of steps per variable for each digit of the gap, and the margin is
unknown until the gap is below it. This method gains about a digit in two iterations whatever the conditioning.

With `c = low + width · a`, `z` and `s` are the multipliers of `a ≥ 0` and `1 - a ≥ 0`. The iterates follow

    gradient - threshold + z - s = 0,    a z = (1 - a) s = μ,    μ → 0.

Each Newton system has the matrix `K + D` with `D` diagonal, which Woodbury's identity reduces to the order of the rank.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.solvers.primal.design import Factor, cholesky
from widemargin.solvers.problem import Variables, fill_to_totals

_MAX_ITERATIONS = 60
_STEP_FRACTION = 0.99


class InteriorResult(NamedTuple):
    coef: Floats
    thresholds: Floats
    has_margin: bool
    """If True, `coef` is a feasible start near the optimum. If False, it is an interior point, and no better exists."""
    iteration_count: int


class _Direction(NamedTuple):
    slacks: Floats
    multipliers: Floats
    thresholds: Floats


class InteriorPointSolver:
    """For a problem with two sides, finite bounds and no tube, whose totals are strictly inside their ranges."""

    def __init__(self, factor: Floats, variables: Variables, totals: Floats) -> None:
        self._factor, self._variables, self._totals = factor, variables, totals
        self._widths = variables.high - variables.low
        self._indicators = (variables.side == np.arange(2)[:, None]).astype(np.float64)
        self._basis = np.vstack([self._indicators, factor])
        self._tail_traces = np.cumsum(np.square(factor).sum(axis=1)[::-1])[::-1]
        self._scaled_basis = np.empty_like(self._basis)
        fractions = ((totals - self._indicators @ variables.low) / (self._indicators @ self._widths))[variables.side]
        # Row 0 is for the lower bounds and row 1 for the upper bounds.
        self._slacks = np.array([fractions, 1 - fractions])
        gradient = self._compute_gradient()
        self._thresholds = self._indicators @ gradient / self._indicators.sum(axis=1)
        excess = gradient - self._thresholds[variables.side]
        self._multipliers = np.maximum([-excess, excess], 0.0) + np.abs(excess).mean()

    def solve(self, get_min_margin: Callable[[Floats], float], check: Callable[[], None]) -> InteriorResult | None:
        """Iterate until the margin is known, or is below `get_min_margin(coef)`. None if the iteration breaks down."""
        for iteration in range(_MAX_ITERATIONS):
            check()
            coef, mu = self._get_coef(), self._compute_mu(self._slacks, self._multipliers)
            margin, min_margin = (self._thresholds[1] - self._thresholds[0]) / 2, get_min_margin(coef)
            if not np.isfinite(mu + margin):
                break
            if abs(margin) + 3 * mu <= min_margin:
                return InteriorResult(coef, self._thresholds, False, iteration)
            if mu < max(1e-7 * margin, 1e-5 * min_margin):
                return InteriorResult(self._round_to_bounds(margin), self._thresholds, True, iteration)
            try:
                self._take_step(mu)
            except OverflowError:
                break
        return None

    def _get_coef(self) -> Floats:
        return self._variables.low + self._widths * self._slacks[0]

    def _compute_gradient(self) -> Floats:
        return self._variables.target - (self._factor @ self._get_coef()) @ self._factor

    def _compute_mu(self, slacks: Floats, multipliers: Floats) -> float:
        return float((slacks * multipliers).mean())

    def _take_step(self, mu: float) -> None:
        """Take one predictor-corrector step."""
        slacks, multipliers = self._slacks, self._multipliers
        inverse_diagonal = self._widths / (multipliers / slacks).sum(axis=0)
        # While μ is large, the factor's last rows are negligible beside D.
        order = 2 + np.count_nonzero(self._tail_traces * inverse_diagonal.max() > 0.1)
        scaled_basis = np.multiply(self._basis[:order], np.sqrt(inverse_diagonal), out=self._scaled_basis[:order])
        normal_matrix = scaled_basis @ scaled_basis.T
        normal_matrix[np.arange(2, order), np.arange(2, order)] += 1
        system = cholesky(normal_matrix), inverse_diagonal
        excess = self._compute_gradient() - self._thresholds[self._variables.side]

        predictor = self._compute_direction(*system, excess, np.zeros_like(slacks))
        length = self._find_max_step(predictor)
        predicted_mu = self._compute_mu(
            slacks + length * predictor.slacks, multipliers + length * predictor.multipliers
        )
        products = mu * (predicted_mu / mu) ** 3 - length * predictor.slacks * predictor.multipliers
        direction = self._compute_direction(*system, excess, products)
        length = _STEP_FRACTION * self._find_max_step(direction)
        self._slacks = slacks + length * direction.slacks
        self._multipliers = multipliers + length * direction.multipliers
        self._thresholds = self._thresholds + length * direction.thresholds

    def _compute_direction(
        self, solve: Factor, inverse_diagonal: Floats, excess: Floats, products: Floats
    ) -> _Direction:
        """Return the Newton direction toward `slacks * multipliers == products`."""
        barriers = products / self._slacks
        right = excess + barriers[0] - barriers[1]
        basis = self._basis[: len(solve.upper)]
        reduced = basis @ (inverse_diagonal * right)
        reduced[:2] -= self._totals - self._indicators @ self._get_coef()
        solution = solve(reduced)
        change = inverse_diagonal / self._widths * (right - solution @ basis)
        slacks = np.array([change, -change])
        return _Direction(slacks, barriers - self._multipliers * (1 + slacks / self._slacks), solution[:2])

    def _find_max_step(self, direction: _Direction) -> float:
        """Return the longest step, up to 1, that keeps slacks and multipliers nonnegative."""
        rates = -direction.slacks / self._slacks, -direction.multipliers / self._multipliers
        return 1 / max(1.0, *(float(rate.max()) for rate in rates))

    def _round_to_bounds(self, margin: float) -> Floats:
        """Put each variable whose multiplier dominates its slack on that bound, and restore the totals."""
        variables = self._variables
        at_low, at_high = self._multipliers > abs(margin) * self._slacks
        coef = np.where(at_low, variables.low, np.where(at_high, variables.high, self._get_coef()))
        fill_to_totals(variables, coef, self._totals, 2, np.argsort(self._multipliers.max(axis=0), kind="stable"))
        return coef
