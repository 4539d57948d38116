"""Turn a linear model over any design into primal problems, and their solutions into weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.machine.threads import run_all
from widemargin.model.calibration_fitting import compute_fold_weights
from widemargin.model.voting import Voting
from widemargin.solvers.primal.auto import solve
from widemargin.solvers.primal.design import Design, MatrixDesign
from widemargin.solvers.primal.joint import JointProblem, center_over_classes
from widemargin.solvers.primal.problem import Mask, Point, Solution
from widemargin.solvers.primal.tube import Tube, TubeProblem
from widemargin.solvers.problem import Status

# Problems that run side by side each hold about a dozen numbers a row, and three square matrices.
_SIDE_BY_SIDE_NUMBERS = 2**27
# A target beyond this many times the median magnitude is clipped, where that leaves the solution as it is.
_MAX_TARGET_RATIO = 100.0


@dataclass(frozen=True)
class LinearTask:
    """The design's `rows` that take part, with their targets (class numbers, if `voting`) and positive weights."""

    rows: Index
    targets: Floats
    weights: Floats
    voting: Voting | None = None
    own_weights: Floats | None = None
    """For each class, a factor on its rows in its own problem alone, as LIBLINEAR weights one against the rest."""
    frequencies: Floats | None = None
    """The rows' weights without their classes', which probabilities should follow."""

    @classmethod
    def of(
        cls,
        targets: Reals,
        weights: Floats,
        voting: Voting | None = None,
        own_weights: Floats | None = None,
        frequencies: Floats | None = None,
    ) -> "LinearTask":
        """From one entry for each row of the design. Rows of weight zero take no part."""
        rows, targets = np.arange(len(weights)), targets.astype(np.float64, copy=False)
        if not weights.min() > 0:
            rows = np.flatnonzero(weights)
            targets, weights, frequencies = (
                targets[rows],
                weights[rows],
                None if frequencies is None else frequencies[rows],
            )
        return cls(rows, targets, weights, voting, own_weights, frequencies)

    def take(self, chosen: Mask) -> "LinearTask":
        return LinearTask(self.rows[chosen], self.targets[chosen], self.weights[chosen], self.voting, self.own_weights)

    @property
    def n_outputs(self) -> int:
        return 1 if self.voting is None else len(self.voting.positive)

    def constants(self) -> Floats:
        """The score of each output that lacks rows on one side and so needs no problem; 0 for the others."""
        if self.voting is None:
            return np.zeros(1)
        counts = np.bincount(self.targets.astype(np.intp), minlength=self.voting.n_classes)
        positive, negative = self.voting.side_totals(counts)
        if self.own_weights is not None:
            positive = positive * self.own_weights
        return np.where(positive > 0, np.where(negative > 0, 0.0, 1.0), self.voting.never)


class Start(NamedTuple):
    """One row for each output. `shares` must come from the same loss on the same rows and targets."""

    weights: Floats
    shares: Floats | None = None

    def take(self, chosen: Mask) -> "Start":
        return Start(self.weights, None if self.shares is None else self.shares[:, chosen])


class LinearFit(NamedTuple):
    """An output's score is `design @ weights + constants`. The gap, steps and status are the worst problem's."""

    weights: Floats
    shares: Floats | None
    constants: Floats
    gap: float
    steps: int
    status: Status


@dataclass(frozen=True)
class LinearModel:
    C: float
    tol: float
    seed: int
    squared: bool
    epsilon: float = 0.0
    l1: bool = False
    joint: bool = False
    """Crammer and Singer's objective, which overrides `squared` and `l1`."""

    def train(self, design: Design, task: LinearTask, start: Start | None, keep_shares: bool) -> LinearFit:
        constants = task.constants()
        outputs = np.flatnonzero(constants == 0)
        weights = np.zeros((task.n_outputs, design.width))
        shares = np.zeros((task.n_outputs, len(task.rows))) if keep_shares else None
        outcomes = [(0.0, 0, Status.OPTIMAL)]

        def keep(own: Index, solution: Solution) -> None:
            weights[own] = solution.point.weights.reshape(len(own), -1)
            if shares is not None and solution.point.shares is not None:
                shares[own] = solution.point.shares.T
            outcomes.append(solution[1:])

        if self.joint and len(outputs) > 1:
            keep(outputs, self._solve_jointly(design, task, outputs, start))
        else:
            each = 12 * len(task.rows) + 3 * min(design.width, len(task.rows), 4096) ** 2
            run_all(
                lambda own: keep(own, self._solve_one(design, task, own[0], start)),
                outputs[:, None],
                max(1, min(design.control.threads, _SIDE_BY_SIDE_NUMBERS // each)),
                design.control.cancel,
            )
        gap, steps, status = map(max, zip(*outcomes, strict=True))
        return LinearFit(weights, shares, constants, float(gap), steps, status)

    def held_out(
        self, design: Design, task: LinearTask, fit: LinearFit, folds: Index, n_folds: int
    ) -> tuple[Floats, Status]:
        """Each output's scores on the first `n_folds` folds, from fits without them, and those fits' worst status."""
        scores, status = np.full((task.n_outputs, len(task.rows)), np.nan), Status.OPTIMAL
        for fold in range(n_folds):
            out = folds == fold
            if out.any() and not out.all():
                weights = compute_fold_weights(task.weights, task.targets.astype(np.intp), out, task.n_outputs)
                fold_task = replace(task, weights=weights).take(~out)
                part = self.train(design, fold_task, Start(fit.weights, fit.shares).take(~out), False)
                deadline, design.control.deadline = design.control.deadline, np.inf  # Scoring has no stopping point.
                for output in np.flatnonzero(part.constants == 0):
                    scores[output, out] = design.scores(task.rows[out], part.weights[output])
                design.control.deadline, status = deadline, max(status, part.status)
        return scores, status

    def _solve_one(self, design: Design, task: LinearTask, output: int, start: Start | None) -> Solution:
        # With two classes, Crammer and Singer's objective is the hinge's at twice the C.
        targets, costs = task.targets, self.C * (1 + self.joint) * task.weights
        if task.voting is not None:
            targets = 2.0 * (targets == task.voting.positive[output]) - 1
            if task.own_weights is not None:
                costs[targets > 0] *= task.own_weights[output]
        tube = Tube(self.epsilon, task.voting is not None, self.squared and not self.joint)
        point = start and Point(start.weights[output].copy(), None if start.shares is None else start.shares[output])
        problem = TubeProblem(design, task.rows, targets, costs, tube)
        if task.voting is None and not self.squared:
            return self._solve_with_clipped_targets(problem, point)
        return solve(problem, self.l1 and not self.joint, self.tol, self.seed, point)

    def _solve_with_clipped_targets(self, problem: TubeProblem, start: Point | None) -> Solution:
        """Solve a regression under the absolute loss, with outlier targets clipped.

        An outlier adds a constant to the objective, beside which `tol` would accept any weights. If its dual variable
        ends at its bound, the clipping changes neither the solution nor the duality gap. If not, it is relaxed.
        """
        targets, magnitudes, step_count = problem.targets, np.abs(problem.targets), 0
        limit = _MAX_TARGET_RATIO * (
            float(np.median(magnitudes[magnitudes > 0])) + self.epsilon if targets.any() else 1.0
        )
        while True:
            solution = solve(replace(problem, targets=targets.clip(-limit, limit)), False, self.tol, self.seed, start)
            start, step_count, is_clipped = solution.point, step_count + solution.steps, magnitudes > limit
            if (
                solution.status != Status.OPTIMAL
                or start.shares is None
                or (start.shares[is_clipped] == np.sign(targets[is_clipped])).all()
            ):
                return solution._replace(steps=step_count)
            limit *= _MAX_TARGET_RATIO

    def _solve_jointly(self, design: Design, task: LinearTask, classes: Index, start: Start | None) -> Solution:
        assert isinstance(design, MatrixDesign)
        targets = np.searchsorted(classes, task.targets).astype(np.float64)
        problem = JointProblem(design, task.rows, targets, self.C * task.weights, len(classes))
        point = start and Point(center_over_classes(start.weights[classes], len(classes)))
        # Shares that lean on a class which has since lost its rows would not add up to zero.
        if start and point and start.shares is not None and not np.delete(start.shares, classes, axis=0).any():
            point = Point(point.weights, np.ascontiguousarray(start.shares[classes].T))
        return solve(problem, False, self.tol, self.seed, point)
