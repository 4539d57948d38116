"""Newton's method on a piecewise quadratic, with an exact line search.

A squared loss is such a function already, and the method ends at its exact minimum (Keerthi and DeCoste, 2005). A
loss with corners is put inside an augmented Lagrangian: the corners are rounded off about the current shares, and each
time the rounded problem is nearly solved the shares are renewed and the rounding is tightened. Nearly separable data
gets the same treatment under either loss. Nothing here depends on the features' scales.
"""

from collections.abc import Callable

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.solvers.primal.monitor import Monitor
from widemargin.solvers.primal.problem import Point, Problem

SHORT_STEP, SOFTEN, _STIFFEST = 0.2, 20.0, 1e7


def line_search(derivatives: Callable[[float], tuple[float, float]], slope: float, longest: float = np.inf) -> float:
    """Where a convex function, which leaves 0 with this negative `slope`, is least."""
    low, high, t = 0.0, longest, 1.0
    for _ in range(60):
        first, second = derivatives(t)
        if abs(first) <= -1e-3 * slope or (first < 0 and t == longest):
            return t
        low, high = (t, high) if first < 0 else (low, t)
        guess = t - first / second if second > 0 else -1.0
        t = guess if low < guess < high else 2 * t if high == np.inf else (low + high) / 2 if low else high / 8
        if high - low < 1e-9 * low:
            break
    return low


class Newton:
    def __init__(self, problem: Problem, monitor: Monitor, start: Point) -> None:
        self._problem, self._monitor, self._hessian = problem, monitor, problem.hessian()
        self._weights, self._scores = start.weights, problem.scores(start.weights)
        self._stiffest = 2.0 if problem.smooth else _STIFFEST / problem.scale
        self._anchor = problem.no_shares() if start.shares is None else start.shares
        self._stiffen(2.0 if problem.smooth else start.stiffness / 3 or 1 / problem.scale)
        self._shares, self._pull = problem.no_shares(), np.zeros(problem.size)

    def run(self) -> None:
        problem, monitor = self._problem, self._monitor
        promised, length, steps, renewed = np.inf, 1.0, 0, False
        while True:
            gradient = self._gradient()
            loss, slack = problem.measure(self._scores, self._shares)
            objective, residual = loss + float(self._weights @ self._weights) / 2, float(gradient @ gradient) / 2
            if monitor.has_dropped_far(objective):
                self._scores, self._pull = problem.scores(self._weights), problem.pull(self._shares)
                continue
            point = Point(self._weights, self._shares, self._stiffness)
            if monitor.record(point, objective, slack + residual) or not monitor.may_step(promised):
                return
            if slack > monitor.allowed(objective) / 2 and self._is_nearly_solved(min(residual, promised)):
                self._anchor = self._shares
                self._stiffen(self._stiffness * (5 if steps <= 2 else 2 if steps <= 6 else 1))
                gradient, steps, renewed = self._gradient(), 0, True
            elif not renewed and length < SHORT_STEP and np.count_nonzero(self._curved) < 2 * problem.size:
                # Too few rows hold the weights, so each step runs into another. A softer loss lets many act at once.
                self._stiffen(self._stiffness / SOFTEN)
                gradient, steps = self._gradient(), 0
            promised, length = self._step(gradient)
            steps += 1

    def _stiffen(self, stiffness: float) -> None:
        self._stiffness = min(stiffness, self._stiffest)
        # A squared loss has a give of its own, so at its own stiffness it is not rounded at all.
        self._centres = self._anchor * (1 - self._stiffness / 2) if self._problem.smooth else self._anchor

    def _is_nearly_solved(self, error: float) -> bool:
        """Rockafellar's test: the error left in the rounded problem is small beside the shares' move."""
        moves = np.square(self._shares - self._anchor)
        return bool(error <= (self._problem.costs @ moves).sum() / (20 * self._stiffness))

    def _gradient(self) -> Floats:
        """Renew the shares and their pull. Rows far from a corner keep their shares, and need not be read again."""
        shares, self._curved = self._problem.respond(self._scores, self._centres, self._stiffness)
        if not self._problem.smooth and 2 * np.count_nonzero(shares != self._shares) < np.count_nonzero(shares != 0):
            self._pull = self._pull + self._problem.pull(shares - self._shares)
        else:
            self._pull = self._problem.pull(shares)
        self._shares = shares
        return self._weights - self._pull

    def _step(self, gradient: Floats) -> tuple[float, float]:
        """Return the gain that the model promised, or 0 if rounding leaves no way down, and the step's length."""
        step = self._hessian.solve(self._curved, self._stiffness, -gradient)
        slope, outward, square = (float(step @ other) for other in (gradient, self._weights, step))
        change = self._problem.scores(step)

        def derivatives(t: float) -> tuple[float, float]:
            first, second = self._problem.along(self._scores, change, t, self._centres, self._stiffness)
            return first + outward + t * square, second + square

        length = line_search(derivatives, slope) if slope < 0 else 0.0
        if not length:
            self._try_full_step(step, change)
            return 0.0, 1.0
        self._weights = self._weights + length * step
        change *= length
        self._scores += change
        return -slope / 2, length

    def _try_full_step(self, step: Floats, change: Floats) -> None:
        """Take a step whose gain is below rounding error, if it does no harm. It still reduces the gradient."""
        points = (self._weights, self._scores), (self._weights + step, self._scores + change)
        before, after = (self._problem.measure(scores, self._shares)[0] + float(w @ w) / 2 for w, scores in points)
        if after <= before + self._monitor.allowed(before) / 10:
            self._weights, self._scores = points[1]
