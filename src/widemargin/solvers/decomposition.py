"""Solve a large problem one working set at a time.

A round solves for the free variables and some violators, with all others held still. When the active variables'
gap has shrunk enough, more are brought in: first the unseen, then the sleepers. The solve ends when every variable is
active and the gap is within the tolerance even if rounding has hidden some of it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from widemargin.kernels.factorization import factor_low_rank
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.machine.threads import LONGEST_CALL, WORTH_A_THREAD
from widemargin.solvers.control import Control, OutOfTime
from widemargin.solvers.direct import DirectSolver
from widemargin.solvers.gradients import Gradients
from widemargin.solvers.interior import InteriorPointSolver
from widemargin.solvers.moves import take_part
from widemargin.solvers.plan import Plan
from widemargin.solvers.primal.blas import serial_blas
from widemargin.solvers.problem import (
    OUTCOME,
    SLACK,
    TERMS,
    Problems,
    Solutions,
    Status,
    error_weight,
    is_margin_vanishing,
)
from widemargin.solvers.workspace import Workspace, empty_workspace

_FIRST = np.zeros(1, np.intp)
# Rounds in a row that may pass with neither a narrower gap nor a measurably better objective.
_IDLE_ROUNDS = 30
# Times that float32 may be corrected before it is given up.
_CORRECTIONS = 6


@dataclass
class Room:
    """Memory that one solve leaves to the next, since fresh pages take longer to touch than to fill."""

    work: Workspace | None = None


class Decomposition:
    def __init__(self, matrix: KernelMatrix, rows: Gradients, plan: Plan, control: Control, room: Room) -> None:
        self.matrix, self.rows, self.plan, self.control = matrix, rows, plan, control
        self.outcome, self.terms = rows.outcome, rows.terms
        self._room = room
        if room.work is not None:
            room.work.state["patience"] = 1.0
        self._solver: DirectSolver | None = None
        self._members = self._numbers = rows.active
        self._stage_goal = self._first_gap = self._best_gap = math.inf
        self._gained = self._reported = 0.0
        self._steps_per_move, self._worthwhile = 1.0, True
        self._idle = self._corrections = self._wakes = self._rechecks = 0
        self._tried_rank = 0.0 if self.terms["per_margin"] else math.inf
        self._interior_thresholds: Floats | None = None

    @property
    def _tol(self) -> float:
        return float(self.terms["tol"] * self.outcome["unit"])

    @cached_property
    def _margin_scale(self) -> float:
        variables = self.rows.variables
        return float(np.mean(np.abs(self.matrix.compute_diagonal()[variables.rows]) * (variables.high - variables.low)))

    def run(self) -> None:
        try:
            with np.errstate(all="ignore"):  # A problem with no solution overflows, and is then reported as such.
                status = self._descend()
        except OutOfTime:
            status = Status.TIME_LIMIT
        if status != Status.OPTIMAL:
            self._wind_up(status)
        if self._interior_thresholds is not None:
            self._report_no_margin(self._interior_thresholds)
        self.outcome["status"], self.outcome["precise"] = status, self.rows.precise
        self.control.report(1 - self._reported)

    def _descend(self) -> Status:
        rows, outcome = self.rows, self.outcome
        self._widen()
        while np.isfinite(gap := outcome["gap"]):
            self.control.check()
            max_rank = 0 if rows.n_unseen else self.plan.get_max_rank(len(rows.coef), outcome["steps"])
            if max_rank > self._tried_rank and is_margin_vanishing(outcome, self._margin_scale):
                self._run_interior_point(max_rank)
                if self._interior_thresholds is not None:
                    return Status.ROUNDING
                continue
            floor = self._rounding_floor()
            closed = gap <= max(self._tol, floor)
            if self._remove_doubt(thorough=closed and not rows.n_unseen):
                continue
            stage_over = closed or gap <= self._stage_goal or rows.journal_size > 4 * len(rows.coef) + 10**5
            if stage_over and (rows.n_unseen or rows.has_sleepers):
                self._widen()
            elif closed:
                if (verdict := self._verdict(floor)) is not None:
                    return verdict
            elif stage_over:
                self._stage_goal = 0.0
            elif outcome["steps"] >= self.control.max_steps:
                return Status.STEP_LIMIT
            elif self._idle > _IDLE_ROUNDS or (gap < rows.finest_gap and not rows.precise):
                if rows.precise:
                    return Status.STALLED
                self._go_precise()
            else:
                self._shrink(reach=self.plan.reach * gap)
                self._round(floor)
                self._report()
        return Status.ROUNDING

    def _run_interior_point(self, max_rank: int) -> None:
        """Restart from the interior point method's solution, if the kernel's rank is below `max_rank`."""
        rows, variables, totals = self.rows, self.rows.variables, self.terms["totals"]
        self._tried_rank = max_rank
        capacities = np.bincount(variables.side, variables.high - variables.low, 2)
        if (np.abs(totals) > (1 - 1e-9) * capacities).any() or self.outcome["steps"] >= self.control.max_steps:
            return

        def get_min_margin(coef: Floats) -> float:
            """Below this margin, rounding exceeds twice tol, and twice the default tol."""
            errors = rows.error_model.estimate(coef, np.arange(len(coef)), math.inf)
            return float(np.median(errors) / (2 * max(self.terms["tol"], 1e-3)))

        with serial_blas:
            factor, column_count = factor_low_rank(self.matrix, variables.rows, max_rank, rows.workers)
            self.outcome["kernel_values"] += column_count * len(rows.coef)
            if factor is None:
                return
            self._tried_rank = math.inf
            result = InteriorPointSolver(factor, variables, totals).solve(get_min_margin, self.control.check)
        if result is not None:
            rows.restart(result.coef)
            self.outcome["newton_steps"] += result.iteration_count
            self._interior_thresholds = None if result.has_margin else result.thresholds
            self._widen()

    def _report_no_margin(self, thresholds: Floats) -> None:
        """Take the thresholds from the multipliers: an interior point has no bounded variables to bracket them."""
        self.outcome["threshold"] = thresholds
        self.outcome["unit"] = max(0.0, (thresholds[1] - thresholds[0]) / 2)

    def _widen(self) -> None:
        """Begin a stage: admit unseen variables or, when there are none, wake the sleepers."""
        rows = self.rows
        if rows.n_unseen:
            if seen := len(rows.coef) - rows.n_unseen:
                self._shrink(reach=0.0)
            rows.admit(self.plan.admission(seen))
        elif rows.has_sleepers:
            rows.wake()
            self._wakes += 1
        gap = float(self.outcome["gap"])
        if self._first_gap == math.inf and gap > 0:
            self._first_gap = gap
        self._stage_goal = gap * self.plan.stage_ease(self._wakes)
        self._best_gap, self._idle = gap, 0

    def _shrink(self, reach: float) -> None:
        """Put to sleep the variables that are more than `reach` from moving, but for the nearest few."""
        ranking, n_active = self.rows.ranking, len(self.rows.active)
        n_idle = n_active - ranking.n_free - ranking.n_violators - self.plan.spare_rows(ranking.n_free)
        if self.control.shrinking and n_idle > (least := int(0.3 * n_active)):
            self.rows.shrink(max(reach, float(self.outcome["gap"]) * 1e-3 + self._tol), least, n_idle)

    def _round(self, floor: float) -> None:
        rows, ranking, plan = self.rows, self.rows.ranking, self.plan
        size = plan.working_set(
            len(rows.active), ranking.n_free, ranking.n_violators, self._steps_per_move, rows.precise
        )
        members, others = rows.worst(size) if size < len(rows.active) else (rows.active, rows.active[:0])
        # A set that aimed at the stage's goal itself would stop after a few steps, round after round.
        goal = 0.9 * max(self._tol, self._stage_goal / 5, floor, self.outcome["gap"] / 30 * self.terms["per_margin"])
        goal = max(goal, rows.typical_doubt / 4 if rows.typical_doubt > self._tol else 0.0)
        # A few SMO steps can narrow a stiff problem's gap while gaining very little. Then the set is solved in full.
        ease = plan.ease if len(others) and self._worthwhile else 0.0
        part, gain = self._solve_for(members, min(goal, 0.9 * self.outcome["gap"]), ease)
        if not math.isfinite(error_weight(part.gradient)):
            self._idle = _IDLE_ROUNDS + 1
            return

        outcome, inner = self.outcome, part.outcomes[0]
        n_moved = rows.apply(members, others, part.coef, part.gradient)
        self._steps_per_move = (inner["steps"] + inner["newton_steps"] * ranking.n_free * 4) / max(n_moved, 16)
        for count in ("steps", "newton_steps", "kernel_values"):
            outcome[count] += inner[count]
        outcome["rounds"] += 1
        self._gained += abs(gain)
        self._idle += 1
        self._worthwhile = (ease > 0 and inner["steps"] > 20) or gain > 1e-6 * self._gained
        if gain > 1e-11 * self._gained or outcome["gap"] < 0.9 * self._best_gap:
            self._idle, self._best_gap = 0, outcome["gap"]

    def _solve_for(self, members: Index, goal: float, ease: float) -> tuple[Solutions, float]:
        """Solve for `members` with all others held still. Also return what the objective gains."""
        rows, plan, size = self.rows, self.plan, len(members)
        variables, coef, gradient = take_part(rows.variables, rows.coef, rows.gradient, members)
        terms = np.zeros(1, TERMS)
        terms["stop"], terms["sides"], terms["tube"], terms["tol"] = size, self.terms["sides"], self.terms["tube"], goal
        part = Solutions(coef, gradient, np.zeros(1, OUTCOME))
        dtype = np.float64 if rows.precise else np.float32
        work = self._room.work
        if work is None or work.gram.dtype != dtype or len(work.slot) < size:
            work = self._room.work = self._solver = None  # Frees the old memory first.
            capacity = min(max(2 * size, 4096), len(rows.coef), plan.largest_working_set(rows.precise))
            work = self._room.work = empty_workspace(capacity, np.dtype(dtype), plan.max_free(rows.precise))
        # The kernel rows of the last round still serve if the set is the same.
        again = self._solver is not None and members is self._members
        if self._solver is None or not again:
            self._solver = None
            operator, self._numbers = self.matrix.working_set(variables.rows, rows.precise)
            self._solver, self._members = DirectSolver(operator, size, self._numbers, work), members
        solver, state = self._solver, self._solver.state
        state["again"], state["smo_effort"] = again, state["smo_effort"] * again
        state["ease"], state["fetch"], state["max_effort"] = ease, plan.fetch, plan.max_effort(size)
        state["max_steps"] = self.control.max_steps - self.outcome["steps"]
        state["lend"] = plan.fetch * size * solver.operator.cost > 2 * WORTH_A_THREAD
        # Rounding is judged outside, for the whole problem.
        solver.run(np.empty(0), Problems(variables._replace(rows=self._numbers), terms), part, _FIRST, rows.workers)
        return part, float(state["gain"])

    def _remove_doubt(self, thorough: bool) -> bool:
        """Correct in float64 the gradients whose float32 error has come to matter. Say if there were any.

        Unless `thorough`, a few rows that round worse than most are left for later.
        """
        rows, gap = self.rows, self.outcome["gap"]
        allowed = 0.0 if rows.precise else max((SLACK - 1) / 2 * self._tol, 0.0 if thorough else 1.5 * gap)
        if not (thorough or rows.precise or rows.typical_doubt > allowed):
            return False
        doubt = rows.doubt()
        near = rows.ranking.violation + 2 * doubt > -gap
        if not (near & (doubt > allowed)).any():
            if not thorough and not rows.precise:
                rows.correct(rows.active[:0])
            return False
        self._corrections += 1
        if not rows.precise and (rows.n_unseen or self._corrections > _CORRECTIONS):
            self._go_precise()
        else:
            rows.correct(np.flatnonzero(near & (doubt > allowed / 2)))
        return True

    def _go_precise(self) -> None:
        self.rows.precise, self._idle = True, 0

    def _rounding_floor(self) -> float:
        """The gap that float64 rounding alone could cause."""
        rows = self.rows
        if not rows.precise:
            return 0.0
        free = rows.free()
        deciding = free if len(free) else rows.coef.nonzero()[0]
        return float(rows.error_model.estimate(rows.coef, deciding, self._tol).max(initial=0))

    def _verdict(self, floor: float) -> Status | None:
        """How a solve ends whose gap is closed. None if a fresh look at the gradients reopens it."""
        rows = self.rows
        if not (math.isfinite(floor) and np.isfinite(rows.gradient).all()):
            return Status.ROUNDING
        if floor > self._tol / 100:
            # The errors of many rounds could have added up.
            rows.correct(np.flatnonzero(rows.ranking.violation > -100 * floor))
            self._rechecks += 1
            if self.outcome["gap"] > max(1.4 * self._tol, floor) and self._rechecks < 4:
                return None
            if self.outcome["gap"] > 1.4 * self._tol or floor > 2 * self._tol:
                return Status.ROUNDING
        rows.assess(floor)
        return Status.OPTIMAL if self._tol > 0 else Status.ROUNDING

    def _wind_up(self, status: Status) -> None:
        """Measure the gap over all variables, unless that would take long when time is up."""
        rows = self.rows
        rows.workers = rows.workers._replace(check=self.control.check_cancelled)
        affordable = status != Status.TIME_LIMIT or rows.catch_up_cost() < 2 * LONGEST_CALL
        if rows.n_unseen and (affordable or not len(rows.active)):
            rows.admit(rows.n_unseen if affordable else self.plan.admission(0))
        if affordable and rows.has_sleepers:
            rows.wake()
        rows.survey()
        self.outcome["worst_top"] = self.outcome["threshold"]
        # A gap below float64's own rounding means nothing.
        with np.errstate(all="ignore"):
            gap = np.maximum(self.outcome["gap"], self._rounding_floor())
            self.outcome["gap"] = gap if affordable and np.isfinite(gap + rows.gradient.sum()) else np.inf
            # With no bounds, a direction in which the kernel curves downward leads on for ever.
            terms = rows.coef * (rows.variables.target - rows.gradient)
            if np.isinf(rows.variables.high).any() and terms.sum() < -1e-3 * np.abs(terms).sum():
                rows.coef *= np.inf

    def _report(self) -> None:
        """A rough share of the work: the subsamples take about half, and closing the gap the rest."""
        seen = 1 - self.rows.n_unseen / len(self.rows.coef)
        gap, tol = max(self.outcome["gap"], 1e-300), max(self._tol, 1e-300)
        closed = 0.0 if seen < 1 else math.log(self._first_gap / gap) / max(math.log(self._first_gap / tol), 1.0)
        share = min(0.99, 0.6 * seen**2 + 0.4 * closed)
        if share > self._reported:
            self.control.report(share - self._reported)
            self._reported = share
