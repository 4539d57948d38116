"""Proximal Newton for the penalty `‖w‖₁` (Yuan, Ho and Lin, 2012), with a squared loss.

Each step minimises the penalty plus the loss's quadratic model, over the features in use and those most wanted. Sweeps
over single weights find which are zero; where the features are correlated, exact solves on the others finish the job.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled
from widemargin.solvers.control import Control
from widemargin.solvers.primal.design import MatrixDesign, cholesky
from widemargin.solvers.primal.hessian import factor_cost
from widemargin.solvers.primal.monitor import Monitor
from widemargin.solvers.primal.newton import SHORT_STEP, SOFTEN, line_search
from widemargin.solvers.primal.problem import Point, Problem
from widemargin.solvers.primal.rows import add_row, dot, rows_of

_FEWEST_NEW, _ROUNDS, _MOST_PINS = 64, 12, 200
_LONGEST_CALL = 3e7


@compiled
def _sweeps(
    columns: Any, is_gram: bool, diagonal: Floats, gradient: Floats, weights: Floats, moved: Floats, goal: float, n: int
) -> bool:
    """`moved` is the change of `weights` times `columns`: the Hessian, or a square root of it with a line a feature.

    Return whether, within `n` sweeps, no weight breached its optimality condition by more than `goal`.
    """
    for sweep in range(n):
        # One fixed order can be very slow. A prime stride visits every weight, unless it divides their number.
        worst, stride = 0.0, (1, 7919, 104729, 1299709)[sweep % 4]
        stride = stride if len(weights) % stride else 1
        for k in range(len(weights)):
            j = k * stride % len(weights)
            slope, old = gradient[j] + (moved[j] if is_gram else dot(columns, j, moved)), weights[j]
            worst = max(worst, abs(slope + np.sign(old)) if old else abs(slope) - 1)
            aim = old * diagonal[j] - slope
            weights[j] = (aim - np.sign(aim)) / diagonal[j] if abs(aim) > 1 and diagonal[j] > 0 else 0.0
            if weights[j] != old:
                add_row(columns, j, weights[j] - old, moved)
        if worst <= goal:
            return True
    return False


class _Model:
    """The quadratic model on some features. `lines` has one for each: of the Hessian, or of its sparse square root."""

    def __init__(self, lines: Any, gradient: Floats, start: Floats, control: Control) -> None:
        self._lines, self._gradient, self._start, self._control = lines, gradient, start, control
        self._is_gram = not sp.issparse(lines)
        self._diagonal = lines.diagonal().copy() if self._is_gram else np.asarray(lines.power(2).sum(axis=1)).ravel()

    def minimise(self, goal: float, wasted: float) -> tuple[Floats, float]:
        """Also returns `wasted`: the cost of sweeps that fell short, which exact solves may in turn spend."""
        weights, columns = self._start.copy(), rows_of(self._lines, 0.0)
        sweep_cost = 20 * len(weights) + self._lines.size * (0.25 if self._is_gram else 2)
        sweeps = int(np.clip(_LONGEST_CALL / sweep_cost, 4, 32))
        for _ in range(_ROUNDS):
            self._control.check()
            moved = np.append(self._lines.T @ (weights - self._start), 0.0)
            if _sweeps(columns, self._is_gram, self._diagonal, self._gradient, weights, moved, goal, sweeps):
                break
            used, wasted = np.flatnonzero(weights), wasted + sweeps * sweep_cost + 1e5
            if len(used) and factor_cost(len(used)) < wasted:
                wasted -= factor_cost(len(used))
                self._solve_on(used, weights, moved[:-1])
        return weights, wasted

    def _solve_on(self, used: Index, weights: Floats, moved: Floats) -> None:
        """Head for the minimum with these weights' signs fixed, pinning each weight that reaches zero on the way."""
        lines, values = self._lines[used], weights[used]
        hessian = lines[:, used] if self._is_gram else (lines @ lines.T).toarray()
        slopes = self._gradient[used] + np.sign(values) + (moved[used] if self._is_gram else lines @ moved)
        solve = cholesky(hessian + np.diag(1e-14 * hessian.diagonal()))
        # Pinning a weight takes the outer product of one more of these from the inverse Hessian.
        step, pins = -solve(slopes), np.empty((min(len(used), _MOST_PINS), len(used)))
        for count in range(len(pins)):
            self._control.check()
            step[values == 0], bent = 0.0, hessian @ np.where(values == 0, 0.0, step)
            room = np.where(step * values < 0, -values / step, np.inf)
            first, best = int(room.argmin()), -(slopes @ step) / max(step @ bent, 1e-300)
            length = min(room[first], best, 1.0)
            if not length > 0:
                break
            values = np.where(room <= length, 0.0, values + length * step)
            if length < room[first]:
                break
            column = solve(np.eye(1, len(used), first)[0]) - pins[:count, first] @ pins[:count]
            if not column[first] > 0:
                break
            slopes += length * bent
            step = (1 - length) * (step - column * (step[first] / column[first]))
            pins[count] = column / np.sqrt(column[first])
        weights[used] = values


class ProximalNewton:
    """Where steps keep running into new rows, the loss is softened, as by a lower C, and then stiffened by stages."""

    def __init__(self, problem: Problem, monitor: Monitor, start: Point) -> None:
        assert isinstance(problem.design, MatrixDesign)
        self._problem, self._design, self._monitor = problem, problem.design, monitor
        self._weights, self._scores, self._zeros = start.weights, problem.scores(start.weights), problem.no_shares()
        self._stiffness = 2.0

    def run(self) -> None:
        problem, monitor = self._problem, self._monitor
        promised, length, wasted, stiffened = np.inf, 1.0, 0.0, False
        while True:
            weights = self._weights
            shares, curved = problem.respond(self._scores, self._zeros, self._stiffness)
            pull = problem.pull(shares)
            # Shares are feasible for the dual when no feature's pull is above 1.
            shrink, penalty = 1 / max(1.0, (np.abs(pull) - self._rounding(shares)).max()), np.abs(weights).sum()
            loss, slack = problem.measure(self._scores, shrink * shares)
            if monitor.has_dropped_far(loss + penalty):
                self._scores = problem.scores(weights)
                continue
            gap = slack + penalty - shrink * pull @ weights
            if monitor.record(Point(weights), loss + penalty, gap) or not monitor.may_step(promised):
                return
            factor = 1.0
            if self._stiffness < 2 and ((shrink > 0.5 and length == 1) or promised < 1e-3 * penalty):
                factor, stiffened = min(4.0, 2 / self._stiffness), True
            elif not stiffened and length < SHORT_STEP and np.count_nonzero(curved) < 3 * np.count_nonzero(weights):
                factor = 1 / SOFTEN
            self._stiffness, pull = factor * self._stiffness, factor * pull
            breach = np.where(weights != 0, np.abs(np.sign(weights) - pull), np.abs(pull) - 1)
            used, wanted = np.flatnonzero(weights), np.flatnonzero((weights == 0) & (breach > 0))
            wanted = wanted[np.argsort(-breach[wanted], kind="stable")[: max(_FEWEST_NEW, len(used))]]
            features, aim = np.union1d(used, wanted), np.zeros(len(weights))
            if len(features):
                lines = self._lines(curved.nonzero()[0], features)
                model = _Model(lines, -pull[features], weights[features], monitor.control)
                aim[features], wasted = model.minimise(max(0.1 * min(breach.max(), 3), monitor.tol / 4), wasted)
            promised, length = self._move_towards(aim, pull)

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(self._design.gram_diagonal(self._problem.rows, np.ones(len(self._zeros))))

    def _rounding(self, shares: Floats) -> Floats:
        """How far each feature's pull could be moved by the last bits of its values."""
        return 1e-15 * np.linalg.norm(self._problem.costs * shares) * self._lengths

    def _lines(self, curved: Index, features: Index) -> Any:
        """What `_Model` takes."""
        X, bias = self._design.X, self._design.bias
        rows, scales = self._problem.rows[curved], self._stiffness * self._problem.costs[curved]
        plain = features[features < X.shape[1]]
        if not sp.issparse(X) and len(features) <= max(len(rows), 2048):
            gram, step = np.zeros((len(plain) + 1, len(plain) + 1)), max(1024, 2**22 // X.shape[1])
            for first in range(0, len(rows), step):
                block = X.take(rows[first : first + step], axis=0).take(plain, axis=1)
                part = MatrixDesign(block, bias, self._design.control)
                gram += part.gram(np.arange(len(block)), scales[first : first + step])
            return np.ascontiguousarray(gram[: len(features), : len(features)])
        lines = sp.csr_array((X[rows][:, plain] if sp.issparse(X) else X[np.ix_(rows, plain)]).T, dtype=np.float64)
        lines.sum_duplicates()
        if len(plain) < len(features):
            lines = sp.vstack([lines, sp.csr_array(np.full((1, len(rows)), bias))], format="csr")
        lines.data *= np.sqrt(scales)[lines.indices]
        return (lines @ lines.T).toarray() if len(features) ** 2 < lines.nnz / 4 else lines

    def _move_towards(self, aim: Floats, pull: Floats) -> tuple[float, float]:
        """Return the gain that the slope promised, or 0 if rounding leaves no way down, and the step's length."""
        step = aim - self._weights
        moving = np.flatnonzero(step)
        old, move = self._weights[moving], step[moving]
        slope = float((np.abs(aim[moving]) - np.abs(old) - pull[moving] * move).sum())
        if not slope < 0:
            return 0.0, 1.0
        change = self._problem.scores(step)

        def derivatives(t: float) -> tuple[float, float]:
            first, second = self._problem.along(self._scores, change, t, self._zeros, self._stiffness)
            at = old + t * move
            return first + float(np.where(at != 0, np.sign(at), np.sign(old)) @ move), second

        # The whole step keeps its exact zeros, so it is taken whenever it gains a fair part of its promise.
        ends = self._scores, self._scores + change
        before, after = (self._stiffness / 2 * self._problem.measure(end, self._zeros)[0] for end in ends)
        whole = after - before + (np.abs(aim[moving]) - np.abs(old)).sum() < 0.1 * slope + 1e-15 * before
        length = 1.0 if whole else line_search(derivatives, slope, longest=1.0)
        self._weights = aim if length == 1 else self._weights + length * step
        self._scores += length * change
        return (-slope, length) if length else (0.0, 1.0)
