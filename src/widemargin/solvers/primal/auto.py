"""Choose the methods for a problem from its shape, and run them."""

import numpy as np

from widemargin.solvers.control import OutOfTime
from widemargin.solvers.primal.coordinate import ascend
from widemargin.solvers.primal.design import MatrixDesign
from widemargin.solvers.primal.hessian import factor_cost
from widemargin.solvers.primal.lasso import ProximalNewton
from widemargin.solvers.primal.monitor import Monitor
from widemargin.solvers.primal.newton import Newton
from widemargin.solvers.primal.problem import Point, Problem, Solution
from widemargin.solvers.problem import Status

# In passes over the rows: Newton's method runs at once if it costs less than the first, and else waits up to the last.
_CHEAP_NEWTON, _LONGEST_WAIT = 150, 600
_THINNING, _SAMPLE_TOL = 6, 1e-2


def solve(problem: Problem, l1: bool, tol: float, seed: int, start: Point | None = None) -> Solution:
    """With `l1`, the penalty is `‖w‖₁` and the loss must be smooth. Raises OverflowError if the numbers do."""
    cold = Point(np.zeros(problem.size))
    monitor = Monitor(problem, tol, start or cold)
    try:
        with np.errstate(all="ignore"):
            if l1:
                ProximalNewton(problem, monitor, start or cold).run()
                return monitor.solution()
            if (passes := _newton_passes(problem)) > _CHEAP_NEWTON:
                ascend(problem, monitor, start or cold, min(passes, _LONGEST_WAIT), np.random.default_rng(seed))
                start = monitor.best if monitor.gap < 0.5 else start
            if monitor.status == Status.UNFINISHED:
                _newton(problem, monitor, start, seed)
    except OutOfTime:
        monitor.status = Status.TIME_LIMIT
    return monitor.solution()


def _newton_passes(problem: Problem) -> float:
    """What Newton's method would cost, or 0 if there is no other."""
    design, n, steps = problem.design, len(problem.rows), 12 if problem.smooth else 30
    if not isinstance(design, MatrixDesign):
        return 0.0
    one_pass = n * design.row_cost * problem.outputs
    systems = steps * factor_cost(problem.size) + 1.5 * n * design.gram_cost * problem.outputs
    if problem.outputs == 1:
        systems = min(systems, steps * (factor_cost(n) + n * n * design.product_cost) / 2)
    return 2 * steps + systems / (one_pass + 3e4)


def _newton(problem: Problem, monitor: Monitor, start: Point | None, seed: int) -> None:
    """Without a start, take one from a sample of the rows: the first steps are the dearest, and need the least."""
    n = len(problem.rows)
    if start is None and n > _THINNING * max(1000, 2 * problem.design.width):
        positions = np.arange(0, n - _THINNING + 1, _THINNING)
        positions += np.random.default_rng(seed).integers(_THINNING, size=len(positions))
        sample = problem.sample(positions, _THINNING**0.5)
        rough = Monitor(sample, max(monitor.tol, _SAMPLE_TOL), monitor.best, reports=False)
        try:
            _newton(sample, rough, None, seed)
        finally:  # It is the best so far, should time run out.
            start = monitor.best = Point(rough.best.weights, None, rough.best.stiffness)
    Newton(problem, monitor, start or Point(np.zeros(problem.size))).run()
