"""Losses that are zero inside an interval of scores and grow with the distance from it, or with its square.

A class's interval runs from its target, 1 or -1, outwards. A quantity's is its target ± epsilon.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled, compiled_sums, inlined
from widemargin.machine.vectors import item
from widemargin.solvers.primal.design import MatrixDesign
from widemargin.solvers.primal.hessian import RowsHessian
from widemargin.solvers.primal.problem import Hessian, Mask, Problem
from widemargin.solvers.primal.rows import add_row, dot


class Tube(NamedTuple):
    epsilon: float
    one_sided: bool
    squared: bool


@inlined
def _outside(tube: Tube, target: float, score: float) -> tuple[float, float]:
    """How far the score lies under the interval's low end, and over its high end. Negative inside."""
    under = -np.inf if tube.one_sided & (target < 0) else target - tube.epsilon - score
    over = -np.inf if tube.one_sided & (target > 0) else score - target - tube.epsilon
    return under, over


@inlined
def _share(tube: Tube, target: float, score: float, stiffness: float) -> tuple[float, bool]:
    """Minus the slope of the loss with its corners rounded off, and whether it is curved there."""
    under, over = _outside(tube, target, score)
    size, cap = stiffness * (under if under > over else over), np.inf if tube.squared else 1.0
    curved = (size >= 0) & (size <= cap)
    size = size if size > 0 else 0.0
    size = size if size < cap else cap
    return size if under > over else -size, curved


@inlined
def _loss_and_slack(tube: Tube, target: float, score: float, share: float) -> tuple[float, float]:
    under, over = _outside(tube, target, score)
    distance = under if under > over else over
    distance = distance if distance > 0 else 0.0
    earned = share * (target - score) - abs(share) * tube.epsilon
    loss = distance * distance if tube.squared else distance
    return loss, loss - earned + (share * share / 4 if tube.squared else 0.0)


@inlined
def _may_move(tube: Tube, target: float, score: float, share: float, margin: float) -> bool:
    under, over = _outside(tube, target, score)
    if share == 0:
        return max(under, over) > -margin
    return tube.squared or abs(share) < 1 or (under if share > 0 else over) < margin


@compiled_sums
def _measure(tube: Tube, targets: Floats, costs: Floats, scores: Floats, shares: Floats) -> tuple[float, float]:
    losses = slacks = 0.0
    for i in range(len(scores)):
        loss, slack = _loss_and_slack(tube, targets[i], scores[i], shares[i])
        losses += costs[i] * loss
        slacks += costs[i] * slack
    return losses, slacks


@compiled
def _respond(
    tube: Tube, targets: Floats, scores: Floats, centres: Floats, stiffness: float, shares: Floats, curved: Mask
) -> None:
    give = 1 / stiffness
    for i in range(len(scores)):
        shares[i], curved[i] = _share(tube, targets[i], scores[i] - give * centres[i], stiffness)


@compiled_sums
def _along(
    tube: Tube, targets: Floats, costs: Floats, scores: Floats, change: Floats, t: float, centres: Floats, stiff: float
) -> tuple[float, float]:
    first, second, give = 0.0, 0.0, 1 / stiff
    for i in range(len(scores)):
        share, curved = _share(tube, targets[i], scores[i] + t * change[i] - give * centres[i], stiff)
        weighted = costs[i] * change[i]
        first -= weighted * share
        second += weighted * change[i] * curved
    return first, second * stiff


@compiled
def _unsettled(tube: Tube, targets: Floats, scores: Floats, shares: Floats, margin: float, live: Mask) -> None:
    for i in range(len(scores)):
        live[i, 0] = _may_move(tube, targets[i], scores[i], shares[i], margin)


@compiled
def _sweep(
    tube: Tube,
    data: Any,
    norms: Floats,
    rows: Index,
    targets: Floats,
    costs: Floats,
    order: Index,
    live: Mask,
    margin: float,
    shares: Floats,
    weights: Floats,
) -> tuple[float, float]:
    slack = largest = 0.0
    for i in order:
        row, target, old = rows[i], targets[i], shares[i]
        score, reach = dot(data, row, weights), costs[i] * item(norms, row)
        slack += costs[i] * _loss_and_slack(tube, target, score, old)[1]
        new = _share(tube, target, score - old * reach, 1 / (reach + (0.5 if tube.squared else 1e-300)))[0]
        if new != old:
            shares[i], largest = new, max(largest, abs(new - old) * reach)
            add_row(data, row, costs[i] * (new - old), weights)
        else:
            live[i, 0] = _may_move(tube, target, score, old, margin)
    return slack, largest


@dataclass(frozen=True)
class TubeProblem(Problem):
    tube: Tube

    @property
    def smooth(self) -> bool:
        return self.tube.squared

    @cached_property
    def scale(self) -> float:
        return 1.0 if self.tube.one_sided else float(np.abs(self.targets).mean()) or 1.0

    def no_shares(self) -> Floats:
        return np.zeros(len(self.rows))

    def scores(self, weights: Floats) -> Floats:
        return self.design.scores(self.rows, weights)

    def pull(self, shares: Floats) -> Floats:
        used = (shares != 0).nonzero()[0]
        return self.design.combine(self.rows.take(used), (self.costs * shares).take(used))

    def measure(self, scores: Floats, shares: Floats) -> tuple[float, float]:
        return _measure(self.tube, self.targets, self.costs, scores, shares)

    def respond(self, scores: Floats, centres: Floats, stiffness: float) -> tuple[Floats, Mask]:
        shares, curved = np.empty(len(scores)), np.empty(len(scores), bool)
        _respond(self.tube, self.targets, scores, centres, stiffness, shares, curved)
        return shares, curved

    def along(self, scores: Floats, change: Floats, t: float, centres: Floats, stiffness: float) -> tuple[float, float]:
        return _along(self.tube, self.targets, self.costs, scores, change, t, centres, stiffness)

    def hessian(self) -> Hessian:
        return RowsHessian(self.design, self.rows, self.costs)

    def unsettled(self, scores: Floats, shares: Floats, margin: float) -> Mask:
        live = np.empty((len(scores), 1), bool)
        _unsettled(self.tube, self.targets, scores, shares, margin, live)
        return live

    def sweep(self, order: Index, live: Mask, margin: float, shares: Floats, weights: Floats) -> tuple[float, float]:
        assert isinstance(self.design, MatrixDesign)
        rows = self.design.data, self.design.norms, self.rows, self.targets, self.costs
        return _sweep(self.tube, *rows, order, live, margin, shares, weights)
