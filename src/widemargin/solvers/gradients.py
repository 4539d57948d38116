"""The rows' side of a large problem: gradients, shrinking, and the bookkeeping of rounding error.

A variable is *unseen*, *active* or *asleep*. Only active ones have their gradients kept up to date. Unseen ones are
admitted in random batches that double the problem, so each stage starts from the solution of a subsample. A sleeper
catches up in one product over the net change since it fell asleep. So a bounded support vector meets each row about
once, which is the least that any exact method can do.
"""

from functools import cached_property

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.operator import Workers
from widemargin.solvers.moves import list_moves, make_moves, mark, put_gradients
from widemargin.solvers.problem import Record, Variables, assess, error_weight, fill_to_totals
from widemargin.solvers.rounding import GradientErrorModel
from widemargin.solvers.selection import Marks, lot_of, rank, select, set_aside


def _middle(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


class Gradients:
    """Holds `coef` and `gradient`, which it changes in place, and the `outcome` as of the last `survey`."""

    def __init__(
        self,
        matrix: KernelMatrix,
        variables: Variables,
        terms: Record,
        coef: Floats,
        gradient: Floats,
        outcome: Record,
        workers: Workers,
    ) -> None:
        self.matrix, self.variables, self.terms, self.workers = matrix, variables, terms, workers
        self.coef, self.gradient, self.outcome = coef, gradient, outcome
        # Float32 is no use to a problem that has been tried in float64, or whose coefficients could overflow it.
        self.precise = bool(outcome["precise"]) or not (matrix.has_rough and error_weight(coef) < 1e15)
        self.active: Index = np.empty(0, np.intp)
        self.n_unseen = len(coef)
        # Sleepers, each group with the length that the journal had; the journal holds overwritten coefficients.
        self._asleep: list[tuple[Index, int]] = []
        self._journal: list[tuple[Index, Floats]] = []
        self.journal_size = 0
        # The squared error weight of all float32 products, and what it was when each gradient was last exact.
        self._drift = self._corrected_at = 0.0
        self._typical_rounding = 0.0 if self.precise else _middle(matrix.rounding(False)[variables.rows[::16]])
        self._exact_at = np.zeros(len(coef))
        self._warm = bool(coef.any())
        self._fills = not self._warm and bool(terms["totals"].any())
        self._turn = lot_of(variables.rows)
        self._admitted_below = 0.0
        self._paired = bool((variables.rows[1:] == variables.rows[:-1]).any())
        self._in_order = bool((variables.rows == np.arange(len(coef))).all())
        self._marks = Marks(variables.side, gradient, *np.zeros((3, len(coef))))
        mark(variables, coef, terms["tube"], self._marks, np.arange(len(coef)))

    @cached_property
    def error_model(self) -> GradientErrorModel:
        return GradientErrorModel(self.matrix, self.variables.rows)

    @property
    def has_sleepers(self) -> bool:
        return bool(self._asleep)

    def inherit(self, other: "Gradients", scale: float) -> None:
        """The gradients came from `other`'s, times `scale`, and so did their rounding errors."""
        self._drift, self._corrected_at = scale**2 * other._drift, scale**2 * other._corrected_at
        self._exact_at, self._warm, self._fills, self.n_unseen = scale**2 * other._exact_at, True, False, 0
        self._activate([np.arange(len(self.coef))])

    def restart(self, coef: Floats) -> None:
        """Replace all coefficients, and make every variable active with a float64 gradient. None may be unseen."""
        indices, support = np.arange(len(coef)), np.flatnonzero(coef)
        scores = self._product(indices, self.variables.rows[support], coef[support], precise=True)
        self.coef[:], self.gradient[:], self.precise = coef, self.variables.target - scores, True
        self._drift = self._corrected_at = self._exact_at[:] = 0.0
        self._asleep, self._journal, self.journal_size = [], [], 0
        mark(self.variables, self.coef, self.terms["tube"], self._marks, indices)
        self._activate([indices])

    def survey(self, memory: float = 1.0) -> None:
        """Set the `ranking` and the outcome's gap, over the active variables."""
        self.ranking = rank(self._marks, self.active, memory, self.terms, self.outcome)

    def worst(self, size: int) -> tuple[Index, Index]:
        """The `size` active variables that most need solving, and the others."""
        return select(self._marks, self.active, self.ranking, size, int(self.outcome["rounds"]))

    def free(self) -> Index:
        return self.active[self._marks.up[self.active] == self._marks.down[self.active]]

    def apply(self, members: Index, others: Index, coef: Floats, gradient: Floats) -> int:
        """Take new coefficients and gradients for `members`, and update the `others`. Return how many moved."""
        n_moved = self._move(members, coef, others)
        put_gradients(self.gradient, members, gradient)
        # Free variables take up the stiff directions. Where they are many, old violations only mislead.
        self.survey(memory=0.75 / (1 + 20 * self.ranking.n_free / len(self.active)))
        return n_moved

    def shrink(self, reach: float, least: int, most: int) -> None:
        """Put to sleep up to `most` variables that are more than `reach` from moving, if there are over `least`."""
        self.active, self.ranking, sleepers = set_aside(self.active, self.ranking, reach, least, most)
        if len(sleepers):
            self._asleep.append((sleepers, len(self._journal)))

    def wake(self) -> None:
        """Make every sleeper active."""
        before, undone, updates = self.coef.copy(), len(self._journal), []
        support = (self.coef != 0).nonzero()[0]
        for group, since in reversed(self._asleep):
            for members, old in reversed(self._journal[since:undone]):
                before[members] = old
            undone, moved = since, (before != self.coef).nonzero()[0]
            if len(moved) > len(support) and not self._exact_at[group].any():  # Starting afresh is less work.
                old, sources, weights = self.variables.target[group], support, self.coef[support]
            else:
                old, sources, weights = self.gradient[group], moved, self.coef[moved] - before[moved]
            updates.append((group, old - self._product(group, self.variables.rows[sources], weights, self.precise)))
        # Nothing changes until all products are done, since the time limit may cut one short.
        for group, gradient in updates:
            self.gradient[group] = gradient
        self._asleep, self._journal, self.journal_size = [], [], 0
        self._activate([group for group, _ in updates])

    def admit(self, count: int) -> None:
        """Make about `count` unseen variables active; all of them after a warm start."""
        n = len(self.coef)
        below = self._admitted_below + count / n
        below = 1.0 if self._warm or 1.3 * count >= self.n_unseen else below
        batch = np.flatnonzero((self._turn >= self._admitted_below) & (self._turn < below))
        self._recompute(batch, self.precise)
        self._note_drift(0.0, error_weight(self.coef))
        self._activate([batch])
        self._admitted_below, self.n_unseen = below, self.n_unseen - len(batch)
        if self._fills:
            self._give_share_of_totals(batch)
            self.survey()

    @property
    def typical_doubt(self) -> float:
        """How far float32 rounding may have put an ordinary gradient off since the last `correct`."""
        return self._typical_rounding * (self._drift - self._corrected_at) ** 0.5

    @property
    def finest_gap(self) -> float:
        """Below this, float64's own rounding may be all that is left, and only a precise solve can tell."""
        return 1e-7 * self._typical_rounding * self._drift**0.5

    def assess(self, extra_doubt: float) -> None:
        """Set the outcome's worst gap. Every variable must be active."""
        assess(self.variables, self.coef, self.gradient, self.doubt() + extra_doubt, self.terms, self.outcome)

    def doubt(self) -> Floats:
        """How far float32 rounding may have put each active gradient off."""
        if not self._drift:
            return np.zeros(len(self.active))
        rounding = self.matrix.rounding(False)[self.variables.rows[self.active]]
        return rounding * np.sqrt(self._drift - self._exact_at[self.active])

    def correct(self, places: Index) -> None:
        """Compute the gradients of `active[places]` afresh in float64."""
        self._recompute(self.active[places], precise=True)
        self._corrected_at = self._drift
        self.survey()

    def catch_up_cost(self) -> float:
        """At most the multiply-adds that it would take to make every variable active."""
        share_to_fill = self.n_unseen * self._fills
        columns = np.count_nonzero(self.coef) + min(self.journal_size, len(self.coef)) + share_to_fill
        return len(self.coef) * int(columns) * self.matrix.cost

    def _activate(self, groups: list[Index]) -> None:
        mask = np.zeros(len(self.coef), bool)
        for group in (self.active, *groups):
            mask[group] = True
        self.active = mask.nonzero()[0]
        self.survey(memory=0.0)

    def _give_share_of_totals(self, batch: Index) -> None:
        """A ν model's sums grow with the problem. The newcomers that most want to move make up the difference."""
        variables, seen = self.variables, self._turn < self._admitted_below
        room = variables.high - variables.low
        whole, part = (np.bincount(variables.side, weights, minlength=2) for weights in (room, room * seen))
        totals = self.terms["totals"] * part / np.where(whole > 0, whole, 1)
        missing = totals - np.bincount(variables.side, self.coef, minlength=2)
        outward = np.where(variables.high[batch] > 0, -1.0, 1.0)
        first = not self.coef.any()  # With no model yet to rank them, they are drawn by lot.
        priorities = self._turn[batch] if first else outward * self.gradient[batch]
        priorities[np.isin(batch, self.error_model.find_outliers())] = np.inf  # See `exclude_outliers_from_start`.
        order = batch[np.argsort(priorities)]
        coef = np.zeros(len(self.coef))
        fill_to_totals(variables, coef, missing, 2, order)
        moved = np.flatnonzero(coef)
        self._move(moved, coef[moved], self.active)

    def _move(self, members: Index, coef: Floats, others: Index) -> int:
        moves = list_moves(self.variables.rows, self.coef, members, coef)
        sums = self._product(others, moves.rows, moves.change, self.precise)
        self._note_drift(*make_moves(self.variables, self.coef, self.terms["tube"], self._marks, moves, others, sums))
        if self._asleep:
            self._journal.append((moves.members.copy(), moves.old.copy()))
            self.journal_size += len(moves.members)
        return len(moves.members)

    def _note_drift(self, of_change: float, of_all: float) -> None:
        if not self.precise:
            self._drift = max(self._drift + of_change**2 / 4, of_all**2)

    def _recompute(self, members: Index, precise: bool) -> None:
        support = (self.coef != 0).nonzero()[0]
        scores = self._product(members, self.variables.rows[support], self.coef[support], precise)
        self.gradient[members] = self.variables.target[members] - scores
        self._exact_at[members] = self._drift if precise else 0.0

    def _product(self, members: Index, columns: Index, weights: Floats, precise: bool) -> Floats:
        rows = members if self._in_order else self.variables.rows[members]
        if not len(rows) or not len(columns):
            return np.zeros(len(rows))
        spread: Index | slice = slice(None)
        if self._paired:  # Neighbours that share a row share its score.
            new = np.append(True, rows[1:] != rows[:-1])
            rows, spread = rows[new], np.cumsum(new) - 1
        self.outcome["kernel_values"] += len(rows) * len(columns)
        return self.matrix.product(rows, columns, weights, precise, self.workers)[spread]
