"""Crammer and Singer's loss, which trains all classes together: `max_k ([k ≠ y] + score[k] - score[y])`.

A row's shares add up to zero. Its own class's is at most 1, and the others are at most 0. Targets are class numbers.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled, internal
from widemargin.solvers.primal.design import MatrixDesign, Solve
from widemargin.solvers.primal.hessian import Iterative, conjugate_gradients, diagonal_preconditioner, factor_cost
from widemargin.solvers.primal.problem import Hessian, Mask, Problem
from widemargin.solvers.primal.rows import add_row, dot


@internal
def _project(own: int, scores: Floats, centres: Floats, stiffness: float, shares: Floats, free: Mask) -> int:
    """Write the feasible shares nearest to a gradient step from `centres` (Michelot, 1986). Count the `free` ones."""
    for k in range(len(shares)):
        shares[k], free[k] = centres[k] - stiffness * (scores[k] - scores[own] + (k != own)), scores[k] > -np.inf
    count, level, dropped = 0, 0.0, True
    while dropped:
        count, total, dropped = 0, 0.0 if free[own] else 1.0, False
        for k in range(len(shares)):
            if free[k]:
                count, total = count + 1, total + shares[k]
        level = total / count
        for k in range(len(shares)):
            if count > 1 and free[k] and shares[k] - level > (k == own):
                free[k], dropped = False, True
    for k in range(len(shares)):
        lone = 0.0 if k == own else -1.0
        shares[k] = (shares[k] - level if count > 1 else lone) if free[k] else 1.0 * (k == own)
    return count


@internal
def _loss_and_slack(own: int, scores: Floats, shares: Floats) -> tuple[float, float]:
    loss = earned = 0.0
    for k in range(len(shares)):
        if k != own and scores[k] > -np.inf:
            error = 1 + scores[k] - scores[own]
            loss, earned = max(loss, error), earned - shares[k] * error
    return loss, loss - earned


@internal
def _mark(own: int, scores: Floats, shares: Floats, margin: float, live: Mask) -> None:
    """A class is live if it has some of the row's weight, or nearly deserves some. One alone cannot move."""
    loss, count = _loss_and_slack(own, scores, shares)[0], 0
    for k in range(len(shares)):
        live[k] = shares[k] < (k == own) or scores[k] - scores[own] + (k != own) > loss - margin
        count += live[k]
    for k in range(len(shares)):
        live[k] = count > 1 and (live[k] or k == own)


@compiled
def _measure(targets: Floats, costs: Floats, scores: Floats, shares: Floats) -> tuple[float, float]:
    losses = slacks = 0.0
    for i in range(len(scores)):
        loss, slack = _loss_and_slack(int(targets[i]), scores[i], shares[i])
        losses, slacks = losses + costs[i] * loss, slacks + costs[i] * slack
    return losses, slacks


@compiled
def _respond(targets: Floats, scores: Floats, centres: Floats, stiffness: float, shares: Floats, free: Mask) -> None:
    for i in range(len(scores)):
        if _project(int(targets[i]), scores[i], centres[i], stiffness, shares[i], free[i]) == 1:
            free[i] = False


@compiled
def _along(costs: Floats, change: Floats, shares: Floats, free: Mask) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(change)):
        count, total, squares = 0, 0.0, 0.0
        for k in range(change.shape[1]):
            first -= costs[i] * shares[i, k] * change[i, k]
            if free[i, k]:
                count, total, squares = count + 1, total + change[i, k], squares + change[i, k] * change[i, k]
        second += costs[i] * (squares - total * total / max(count, 1))
    return first, second


@compiled
def _unsettled(targets: Floats, scores: Floats, shares: Floats, margin: float, live: Mask) -> None:
    for i in range(len(scores)):
        _mark(int(targets[i]), scores[i], shares[i], margin, live[i])


@compiled
def _sweep(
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
    scratch: tuple[Floats, Floats, Mask],
) -> tuple[float, float]:
    (scores, new, free), slack, largest = scratch, 0.0, 0.0
    for i in order:
        row, own, reach = rows[i], int(targets[i]), costs[i] * norms[rows[i]]
        for k in range(len(scores)):
            scores[k] = dot(data, row, weights[k]) if live[i, k] else -np.inf
        slack += costs[i] * _loss_and_slack(own, scores, shares[i])[1]
        _project(own, scores, shares[i], 1 / max(reach, 1e-6), new, free)
        for k in range(len(scores)):
            if new[k] != shares[i, k]:
                add_row(data, row, costs[i] * (new[k] - shares[i, k]), weights[k])
                shares[i, k], largest = new[k], max(largest, abs(new[k] - shares[i, k]) * reach)
        _mark(own, scores, shares[i], margin, live[i])
    return slack, largest


@dataclass(frozen=True)
class JointProblem(Problem):
    design: MatrixDesign
    n_classes: int

    @property
    def outputs(self) -> int:
        return self.n_classes

    def no_shares(self) -> Floats:
        return np.zeros((len(self.rows), self.n_classes))

    def scores(self, weights: Floats) -> Floats:
        return np.column_stack([self.design.scores(self.rows, line) for line in weights.reshape(self.n_classes, -1)])

    def pull(self, shares: Floats) -> Floats:
        parts = ((used, column[used]) for column in shares.T for used in (column != 0).nonzero())
        pulls = np.concatenate([self.design.combine(self.rows[used], self.costs[used] * part) for used, part in parts])
        return center_over_classes(pulls, self.n_classes)

    def measure(self, scores: Floats, shares: Floats) -> tuple[float, float]:
        return _measure(self.targets, self.costs, scores, shares)

    def respond(self, scores: Floats, centres: Floats, stiffness: float) -> tuple[Floats, Mask]:
        shares, free = np.empty(scores.shape), np.empty(scores.shape, bool)
        _respond(self.targets, scores, centres, stiffness, shares, free)
        return shares, free

    def along(self, scores: Floats, change: Floats, t: float, centres: Floats, stiffness: float) -> tuple[float, float]:
        first, second = _along(self.costs, change, *self.respond(scores + t * change, centres, stiffness))
        return first, stiffness * second

    def hessian(self) -> Hessian:
        return _JointHessian(self)

    def unsettled(self, scores: Floats, shares: Floats, margin: float) -> Mask:
        live = np.empty(scores.shape, bool)
        _unsettled(self.targets, scores, shares, margin, live)
        return live

    def sweep(self, order: Index, live: Mask, margin: float, shares: Floats, weights: Floats) -> tuple[float, float]:
        rows, count = (self.design.data, self.design.norms, self.rows, self.targets, self.costs), self.n_classes
        scratch = np.empty(count), np.empty(count), np.empty(count, bool)
        return _sweep(*rows, order, live, margin, shares, weights.reshape(count, -1), scratch)


class _JointHessian:
    """A row resists any difference between the scores of its free classes."""

    def __init__(self, problem: JointProblem) -> None:
        self._problem, self._design, self._iterative = problem, problem.design, Iterative()

    def solve(self, curved: Mask, stiffness: float, right: Floats) -> Floats:
        problem, design = self._problem, self._design
        used = np.flatnonzero(curved.any(axis=1))
        rows, scales, free = problem.rows[used], stiffness * problem.costs[used], np.ascontiguousarray(curved[used].T)
        counts = free.sum(axis=0)
        step = self._iterative.attempt(
            lambda limit: self._iterate(rows, scales, free, right, limit),
            counts.sum() * (2 * design.row_cost + 20) + 5 * problem.size + 4e4 * problem.n_classes,
            factor_cost(problem.size) + float(counts @ (counts - 1)) / 2 * design.gram_cost,
        )
        if step is not None:
            return step
        blocks = np.zeros((problem.n_classes, design.width) * 2)
        for a, b in combinations(range(problem.n_classes), 2):
            if len(both := (free[a] & free[b]).nonzero()[0]):
                gram = design.gram(rows[both], scales[both] / counts[both])
                blocks[a, :, b] = blocks[b, :, a] = -gram
                blocks[a, :, a] += gram
                blocks[b, :, b] += gram
        # A move that all classes share has only the penalty's curvature, which large features would round away.
        # `center_over_classes` removes that part of the step, so any curvature can be given to it.
        features = np.arange(design.width)
        blocks[:, features, :, features] += np.einsum("ajaj->j", blocks)[:, None, None] / problem.n_classes**2
        return center_over_classes(design.factor(blocks.reshape(problem.size, problem.size))(right), problem.n_classes)

    def _iterate(self, rows: Index, scales: Floats, free: Mask, right: Floats, limit: int) -> tuple[Floats, bool]:
        design, counts, n_classes = self._design, free.sum(axis=0), len(free)
        members = [line.nonzero()[0] for line in free]
        own = scales * (1 - 1 / counts)

        def multiply(v: Floats) -> Floats:
            scores = [design.scores(rows[m], line) for m, line in zip(members, v.reshape(n_classes, -1), strict=True)]
            means = np.bincount(np.concatenate(members), np.concatenate(scores), len(rows)) / counts
            pulls = [design.combine(rows[m], scales[m] * (s - means[m])) for m, s in zip(members, scores, strict=True)]
            return v + np.concatenate(pulls)

        def block(m: Index) -> Solve:
            if n_classes * factor_cost(design.width) < 3e8:
                return design.factor(design.gram(rows[m], own[m])).__call__
            return diagonal_preconditioner(design, rows[m], own[m])

        blocks = [block(m) for m in members]

        def precondition(v: Floats) -> Floats:
            lines = zip(blocks, v.reshape(n_classes, -1), strict=True)
            return np.concatenate([solve(line) for solve, line in lines])

        # Each class's block alone would hide that moving all classes together costs only the penalty.
        level = center_over_classes(right, n_classes)
        step, converged = conjugate_gradients(
            multiply, lambda v: center_over_classes(precondition(v), n_classes), level, limit
        )
        return center_over_classes(step, n_classes), converged


def center_over_classes(weights: Floats, n_classes: int) -> Floats:
    """Remove the part that all classes share. It changes no loss, so it is 0 at the optimum and must be in a start."""
    by_class = weights.reshape(n_classes, -1)
    return (by_class - by_class.mean(axis=0)).ravel()
