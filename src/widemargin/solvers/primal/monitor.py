"""Follow one problem's solve: its best point, its limits and its progress."""

import math

from widemargin.solvers.primal.problem import Point, Problem, Solution
from widemargin.solvers.problem import Status

# Steps allowed without the gap narrowing. One that promised no more than rounding error counts as ten.
_PATIENCE = 200


class Monitor:
    def __init__(self, problem: Problem, tol: float, start: Point, reports: bool = True) -> None:
        self.control, self.tol, self._reports = problem.design.control, tol, reports
        self.best, self._objective, self._floor = start, math.inf, 0.0
        self.gap, self.steps, self.progress, self.status = 1.0, 0, 0.0, Status.UNFINISHED
        self._mark, self._waited, self._peak = math.inf, 0, 0.0
        self._unfitted = problem.measure(problem.no_shares(), problem.no_shares())[0]

    def allowed(self, objective: float) -> float:
        """The gap to stop at. At a tiny C even zero weights are within `tol`, so the gain over them counts too."""
        return self.tol * min(objective, max(10 * (self._unfitted - objective), 1e-8 * objective))

    def has_dropped_far(self, objective: float) -> bool:
        """Whether to compute scores afresh: updated from far larger ones, they would carry those ones' rounding."""
        dropped = 0 <= objective < 1e-4 * self._peak
        self._peak = objective if dropped else max(self._peak, objective)
        return dropped

    def record(self, point: Point, objective: float, gap: float) -> bool:
        """Take note of a point, whose arrays must not change later. Return whether it is good enough."""
        if not math.isfinite(objective + gap):
            raise OverflowError
        done = gap <= self.allowed(objective)
        if done:
            self.best, self.gap, self.status = point, max(gap, 0.0) / (objective or 1.0), Status.OPTIMAL
        else:
            if gap < objective:
                self._floor = max(self._floor, objective - gap)
            if objective < self._objective:
                self.best, self._objective = point, objective
            width = min(self._objective - self._floor, gap)
            if width < 0.98 * self._mark:
                self._mark, self._waited = width, 0
            self.gap = max(1 - self._floor / (self._objective or 1.0), 1e-15)
        progress = 1.0 if done or self.gap <= self.tol else math.log(self.gap) / math.log(self.tol)
        if self._reports:
            self.control.report(progress - self.progress)
        self.progress = progress
        return done

    def may_step(self, last_promise: float = math.inf) -> bool:
        """Count a step, if one more is allowed and may help."""
        self.control.check()
        self._waited += 10 if last_promise < 1e-17 * self._objective else 1
        if self._waited > _PATIENCE:
            self.status = Status.STALLED
        elif self.steps >= self.control.max_steps:
            self.status = Status.STEP_LIMIT
        else:
            self.steps += 1
        return self.status == Status.UNFINISHED

    def solution(self) -> Solution:
        stalled_within_tol = self.status == Status.STALLED and self.gap <= self.tol
        return Solution(self.best, self.gap, self.steps, Status.OPTIMAL if stalled_within_tol else self.status)
