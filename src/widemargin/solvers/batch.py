"""Solve a batch of problems over one kernel matrix, each by the method that suits it.

Small problems are solved whole in float32, and again in float64 if rounding leaves the answer in doubt. Large ones,
and small ones that prove hard, go to the decomposition.
"""

import threading

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix, PrecomputedMatrix
from widemargin.kernels.operator import Workers
from widemargin.machine.threads import LONGEST_CALL, run_all
from widemargin.solvers.control import Control
from widemargin.solvers.decomposition import Decomposition, Room
from widemargin.solvers.direct import DirectSolver
from widemargin.solvers.gradients import Gradients
from widemargin.solvers.outliers import exclude_outliers_from_start, retry_without_outliers
from widemargin.solvers.plan import Plan
from widemargin.solvers.problem import OUTCOME, Problems, Solutions, Status, carry_over, fill_each
from widemargin.solvers.workspace import empty_workspace, newton_bytes


def solve(
    matrix: KernelMatrix, problems: Problems, control: Control, plan: Plan, start: Floats | None = None
) -> Solutions:
    """`start` need not be feasible."""
    method = _solve if matrix.in_memory else _solve_one_by_one
    solutions = method(matrix, problems, control, plan, start)
    retry_without_outliers(matrix, problems, solutions, lambda part, coef: method(matrix, part, control, plan, coef))
    return solutions


def _solve(matrix: KernelMatrix, problems: Problems, control: Control, plan: Plan, start: Floats | None) -> Solutions:
    variables, terms = problems
    sizes = terms["stop"] - terms["start"]
    coef = np.zeros(len(variables.rows)) if start is None else np.clip(start, variables.low, variables.high)
    solutions = Solutions(coef, variables.target.copy(), np.zeros(len(terms), OUTCOME))
    small = np.flatnonzero(sizes <= plan.direct_limit)
    # A cold decomposition fills its own sums, a subsample at a time.
    unfilled = np.arange(len(terms)) if start is not None else small[terms["totals"][small, 0] != 0]
    if len(unfilled):
        fill_each(problems, coef, unfilled, exclude_outliers_from_start(matrix, problems, coef))

    carry = start is None
    status = solutions.outcomes["status"]
    for precise in (False, True) if matrix.has_rough and plan.suits_float32(int(sizes.max())) else (True,):
        if len(small):
            _solve_directly(matrix, problems, solutions, small, precise, carry, control, plan)
            carry = False
            small = small[status[small] == Status.ROUNDING.value]
    rest = np.flatnonzero(status != Status.OPTIMAL.value)
    if len(rest):
        _decompose(matrix, problems, solutions, rest, control, plan)
    return solutions


def _solve_one_by_one(
    matrix: KernelMatrix, problems: Problems, control: Control, plan: Plan, start: Floats | None
) -> Solutions:
    """For a kernel too large to store whole: store each problem's own part of it, where that is small."""
    parts = []
    firsts = np.flatnonzero(problems.terms["carry"] == 0)
    for terms in np.split(problems.terms.copy(), firsts[1:]):  # Those that carry over have the same rows.
        control.check_cancelled()
        own, size = slice(terms["start"][0], terms["stop"][-1]), terms["stop"][0] - terms["start"][0]
        variables, part, own_plan = problems.variables.take(own), matrix, plan
        terms["start"], terms["stop"] = terms["start"] - own.start, terms["stop"] - own.start
        if plan.suits_storing(size) and not control.out_of_time:
            part = PrecomputedMatrix(matrix.gather(variables.rows[:size], precise=True)[0].data.values)
            variables = variables._replace(rows=np.tile(np.arange(size), len(terms)))
            own_plan = Plan.choose(part, 1, plan.problem_bytes)
        parts.append(_solve(part, Problems(variables, terms), control, own_plan, None if start is None else start[own]))
    return Solutions._make(map(np.concatenate, zip(*parts, strict=True)))


def _solve_directly(
    matrix: KernelMatrix,
    problems: Problems,
    solutions: Solutions,
    chosen: Index,
    precise: bool,
    carry: bool,
    control: Control,
    plan: Plan,
) -> None:
    terms, outcomes = problems.terms[chosen], solutions.outcomes
    sizes = terms["stop"] - terms["start"]
    capacity = int(sizes.max())
    operator, rows = matrix.gather(problems.variables.rows, precise)
    rounding = matrix.rounding(precise)
    stale = bool(solutions.coef.any())
    max_effort = plan.max_effort(capacity) / 3
    outcomes["status"][chosen], outcomes["precise"][chosen] = Status.UNFINISHED, precise
    local = threading.local()

    def run(group: Index) -> None:
        control.check_cancelled()
        if control.out_of_time:
            return
        if not hasattr(local, "work"):
            local.work = empty_workspace(capacity, operator.dtype, plan.max_free(precise))
        own = rows[problems.terms["start"][group[0]] : problems.terms["stop"][group[-1]]]
        solver = DirectSolver(operator, capacity, own, local.work)
        state = solver.state
        state["stale"], state["carry"], state["fetch"] = stale, carry, plan.fetch
        state["max_steps"], state["max_effort"] = control.max_steps, max_effort
        state["patience"], state["smo_effort"], state["newton_scale"] = 1.0, 0.0, 0.0
        solver.run(rounding, problems, solutions, group, Workers())
        control.report(outcomes["status"][group].tolist().count(Status.OPTIMAL))

    if len(chosen) == 1:
        run(chosen)
        return
    # Calls are cut by size alone, and never between a problem and one that it carries over to.
    call = np.cumsum(sizes * (sizes + 200.0) * (operator.cost + 100)) // (LONGEST_CALL / 2)
    call = np.maximum.accumulate(np.where(terms["carry"] > 0, 0, call))
    groups = np.split(chosen, np.flatnonzero(np.diff(call)) + 1)
    each = capacity**2 * operator.dtype.itemsize + newton_bytes(
        min(capacity, plan.max_free(precise)), operator.dtype.itemsize
    )
    run_all(run, groups, max(1, min(control.threads, int(control.cache_bytes // each))), control.cancel)


def _decompose(
    matrix: KernelMatrix, problems: Problems, solutions: Solutions, chosen: Index, control: Control, plan: Plan
) -> None:
    sizes = problems.terms["stop"] - problems.terms["start"]
    each = min(plan.problem_bytes, 10.0 * float(sizes[chosen].max()) ** 2)
    at_once = max(1, min(control.threads, int(control.cache_bytes // each))) if matrix.in_memory else 1
    chains: list[list[int]] = []
    for p in chosen.tolist():
        terms = problems.terms[p]
        untouched = not solutions.coef[terms["start"] : terms["stop"]].any()
        if chains and chains[-1][-1] == p - 1 and terms["carry"] > 0 and untouched:
            chains[-1].append(p)
        else:
            chains.append([p])

    def run(chain: list[int]) -> None:
        previous, room = None, Room()
        for p in chain:
            previous = _decompose_one(matrix, problems, solutions, p, previous, control, plan, room)

    run_all(run, sorted(chains, key=lambda chain: -sizes[chain[0]]), at_once, control.cancel)


def _decompose_one(
    matrix: KernelMatrix,
    problems: Problems,
    solutions: Solutions,
    p: int,
    previous: Gradients | None,
    control: Control,
    plan: Plan,
    room: Room,
) -> Gradients | None:
    """Return the rows, if the next problem can carry on from them."""
    terms, outcome = problems.terms[p], solutions.outcomes[p]
    own = slice(terms["start"], terms["stop"])
    variables, coef, gradient = problems.variables.take(own), solutions.coef[own], solutions.gradient[own]
    scale = 0.0 if previous is None else carry_over(problems, solutions, p)
    # Variables that are fixed at zero only want their gradient, at the end.
    fixed = variables.low == variables.high
    live = (~fixed).nonzero()[0] if fixed.any() else slice(None)
    # Threads that no problem occupies, early or late, help with the running ones' products.
    workers = Workers(control.threads, control.check)
    rows = Gradients(matrix, variables.take(live), terms, coef[live], gradient[live], outcome, workers)
    if previous is not None:
        rows.inherit(previous, scale)
    Decomposition(matrix, rows, plan, control, room).run()
    if not fixed.any():
        return rows if outcome["status"] == Status.OPTIMAL.value and not rows.precise else None
    coef[live], gradient[live] = rows.coef, rows.gradient
    used, unhurried = coef.nonzero()[0], workers._replace(check=control.check_cancelled)
    sums = matrix.product(variables.rows[fixed], variables.rows[used], coef[used], rows.precise, unhurried)
    gradient[fixed] = variables.target[fixed] - sums
    return None
