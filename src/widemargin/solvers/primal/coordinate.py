"""Dual coordinate ascent (Hsieh and others, 2008): one row's share at a time, in random order.

It is the fastest method where rows are nearly orthogonal, as in text, and can be hopeless elsewhere. A round measures
the gap on all the rows, then sweeps those whose shares could still move.
"""

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.solvers.primal.monitor import Monitor
from widemargin.solvers.primal.problem import Point, Problem

_ROUND_GAIN, _ROUND_PASSES = 0.03, 6
_WIDEST_MARGIN = 0.1
_LONGEST_CALL, _SWEEP_COST = 3e7, 3e4


def _best_multiple(problem: Problem, shares: Floats) -> tuple[Floats, Floats]:
    """Shrink shares from another problem as far as suits this one. Return them and their pull."""
    pull, zeros = problem.pull(shares), problem.no_shares()
    # At zero scores, the loss less the slack is the dual objective but for the pull. It is a parabola in the multiple.
    whole, half = (np.subtract(*problem.measure(zeros, t * shares)) - t * t * pull @ pull / 2 for t in (1.0, 0.5))
    slope, bend = 4 * half - whole, 8 * half - 4 * whole
    multiple = min(max(slope / bend, 0.0), 1.0) if bend > 0 else 1.0
    return multiple * shares, multiple * pull


def ascend(problem: Problem, monitor: Monitor, start: Point, patience: float, rng: np.random.Generator) -> None:
    """Give up, leaving the monitor unfinished, once the end looks more than `patience` passes over the rows away."""
    if start.shares is None:
        shares, weights, scores = problem.no_shares(), np.zeros(problem.size), problem.no_shares()
    else:
        shares, weights = _best_multiple(problem, start.shares)
        scores = problem.scores(weights)
    row_cost = problem.design.row_cost
    chunk = 1 + int(_LONGEST_CALL / (row_cost * problem.outputs))
    passes, margin = 0.0, _WIDEST_MARGIN * problem.scale
    while True:
        loss, slack = problem.measure(scores, shares)
        objective = loss + float(weights @ weights) / 2
        if monitor.record(Point(weights.copy(), shares.copy()), objective, slack):
            return
        if passes > patience * (0.1 + monitor.progress) or not monitor.may_step():
            return
        live = problem.unsettled(scores, shares, margin)
        order, last = np.arange(len(live)), passes + _ROUND_PASSES
        goal = max(_ROUND_GAIN * min(slack, objective), 0.6 * monitor.allowed(objective))
        while slack > goal and passes < last:
            order = order[live.take(order, axis=0).any(axis=1)]
            rng.shuffle(order)
            passes += (np.count_nonzero(live) + _SWEEP_COST / row_cost) / live.size
            slack = largest = 0.0
            for first in range(0, len(order), chunk):
                monitor.control.check()
                met, moved = problem.sweep(order[first : first + chunk], live, margin, shares, weights)
                slack, largest = slack + met, max(largest, moved)
            margin = min(_WIDEST_MARGIN * problem.scale, 2 * largest)
        scores = problem.scores(weights)
        passes += 0.5
