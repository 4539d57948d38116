"""Keep rows with a huge norm in feature space from spoiling the solution for the other rows."""

from collections.abc import Callable

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.solvers.problem import SLACK, Problems, Record, Solutions, Status, assess
from widemargin.solvers.rounding import GradientErrorModel

Solver = Callable[[Problems, Floats | None], Solutions]
"""Takes problems and optional starting coefficients."""

# In multiples of tol. A solution this close, with the outliers, is better than an exact one without them.
_MAX_USABLE_GAP = 100.0


def exclude_outliers_from_start(matrix: KernelMatrix, problems: Problems, coef: Floats) -> Index:
    """Set the outliers' `coef` to zero, and return an order for `fill_each` that has them last in each problem.

    Undoing a large coefficient of an outlier would leave rounding errors far above `tol` in the gradients.
    """
    outliers = GradientErrorModel(matrix, problems.variables.rows).find_outliers()
    if not len(outliers):
        return np.arange(len(coef))
    keys = 2 * np.searchsorted(problems.terms["stop"], np.arange(len(coef)), side="right")
    keys[outliers] += 1
    coef[outliers] = 0.0
    return np.argsort(keys, kind="stable")


def retry_without_outliers(matrix: KernelMatrix, problems: Problems, solutions: Solutions, solve: Solver) -> None:
    """Replace the solutions that failed because float64 cannot resolve the scores of outliers."""
    for p in np.flatnonzero(solutions.outcomes["status"] >= Status.ROUNDING.value):
        terms, outcome = problems.terms[p : p + 1].copy(), solutions.outcomes[p]
        span = slice(terms["start"][0], terms["stop"][0])
        terms["start"], terms["stop"], terms["carry"] = 0, span.stop - span.start, 0.0
        problem = Problems(problems.variables.take(span), terms)
        if not _is_usable(outcome, terms[0]) and (retry := _solve_again(matrix, problem, outcome, solve)):
            _add_counts(retry.outcomes[0], outcome)
            solutions.coef[span], solutions.gradient[span] = retry.coef, retry.gradient
            solutions.outcomes[p] = retry.outcomes[0]


def _solve_again(matrix: KernelMatrix, problem: Problems, failure: Record, solve: Solver) -> Solutions | None:
    """Solve with the outliers' coefficients fixed at zero. None if that is no better than `failure`."""
    variables, terms = problem
    error_model = GradientErrorModel(matrix, variables.rows)
    outliers = error_model.find_outliers()
    reduced = _fix_at_zero(problem, outliers)
    capacities = np.bincount(variables.side, reduced.variables.high - reduced.variables.low, 2)
    if not len(outliers) or (np.abs(terms["totals"][0]) > capacities).any():
        return None
    retry = solve(reduced, None)
    outcome = retry.outcomes[0]
    if outcome["status"] != Status.OPTIMAL.value and not outcome["gap"] < failure["gap"]:
        return None
    _assess_full_problem(problem, retry, error_model)
    if outcome["status"] == Status.ROUNDING.value and len(np.unique(variables.rows[outliers])) < len(outliers):
        # ν regression has two variables a row, whose difference cancels. Release only the one that has to move.
        excess = retry.gradient[outliers] - outcome["threshold"][variables.side[outliers]]
        is_satisfied = (excess > 0) != (variables.high[outliers] > 0)
        refined = solve(_fix_at_zero(problem, outliers[is_satisfied]), retry.coef)
        _assess_full_problem(problem, refined, error_model)
        if _is_usable(refined.outcomes[0], terms[0]):
            _add_counts(refined.outcomes[0], outcome)
            return refined
    return retry


def _fix_at_zero(problem: Problems, indices: Index) -> Problems:
    low, high = problem.variables.low.copy(), problem.variables.high.copy()
    low[indices] = high[indices] = 0.0
    return Problems(problem.variables._replace(low=low, high=high), problem.terms)


def _assess_full_problem(problem: Problems, solution: Solutions, error_model: GradientErrorModel) -> None:
    """Withdraw the status `OPTIMAL` from the solution of a reduced problem if a fixed outlier is a violator."""
    outcome, full_outcome = solution.outcomes[0], solution.outcomes.copy()[0]
    tol, errors = problem.terms["tol"][0] * outcome["unit"], np.zeros(len(solution.coef))
    outliers = error_model.find_outliers()
    errors[outliers] = error_model.estimate(solution.coef, outliers, tol)
    assess(problem.variables, solution.coef, solution.gradient, errors, problem.terms[0], full_outcome)
    if not full_outcome["worst_gap"] <= SLACK * tol:
        outcome["gap"] = max(outcome["gap"], full_outcome["worst_gap"])
        if outcome["status"] == Status.OPTIMAL.value:
            outcome["status"] = Status.ROUNDING


def _is_usable(outcome: Record, terms: Record) -> bool:
    return bool(outcome["gap"] < _MAX_USABLE_GAP * terms["tol"] * outcome["unit"])


def _add_counts(outcome: Record, earlier: Record) -> None:
    for name in ("steps", "newton_steps", "kernel_values", "rounds"):
        outcome[name] += earlier[name]
