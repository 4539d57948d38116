"""From a task to the coefficients of its decision function."""

import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from widemargin.formulations.folds import Calibrator
from widemargin.formulations.merging import Merger
from widemargin.formulations.models import Formulation, stacked
from widemargin.formulations.views import Task, Views
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.outputs import Coefficients
from widemargin.solvers.batch import solve
from widemargin.solvers.control import Control
from widemargin.solvers.plan import Plan
from widemargin.solvers.problem import Solutions, Status

BATCH_ENTRIES = 2**19


class Entries(NamedTuple):
    """The coefficients that are not zero, in order of output."""

    rows: Index
    outputs: Index
    values: Floats


@dataclass
class Trained:
    """Each array has one element for each output."""

    entries: Entries
    intercepts: Floats
    bounds: Floats
    tubes: Floats
    gaps: Floats
    steps: Index
    statuses: Index
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def constant(cls, scores: Floats) -> "Trained":
        n, none = len(scores), np.empty(0, np.intp)
        optimal = np.full(n, Status.OPTIMAL, np.intp)
        entries = Entries(none, none, np.empty(0))
        return cls(entries, scores.copy(), np.ones(n), np.zeros(n), np.zeros(n), np.zeros(n, np.intp), optimal)

    def record(self, outputs: Index, formulation: Formulation, views: Views, solutions: Solutions) -> Entries:
        """Note how these outputs' problems ended, and return their coefficients."""
        reading, outcomes = formulation.read(views, solutions), solutions.outcomes
        self.intercepts[outputs], self.bounds[outputs], self.tubes[outputs] = reading[1:]
        units = outcomes["unit"]
        self.gaps[outputs] = np.divide(outcomes["gap"], units, out=np.full(len(units), np.inf), where=units > 0)
        self.steps[outputs], self.statuses[outputs] = outcomes["steps"], outcomes["status"]
        for name in ("kernel_values", "newton_steps", "rounds", "precise"):
            self.counts[name] += int(outcomes[name].sum())
        self.counts["decomposed"] += int(np.count_nonzero(outcomes["rounds"]))
        used = (reading.coef != 0).nonzero()[0]
        return Entries(views.rows.take(used), outputs.repeat(views.sizes).take(used), reading.coef.take(used))

    def spread(self, merger: Merger) -> None:
        """Turn the entries of merged rows into those of the rows that they stand for."""
        rows, outputs, values = self.entries
        source, rows, values = merger.spread(rows, values, self.bounds[outputs])
        self.entries = Entries(rows, outputs[source], values)

    def every(self, first: int, step: int) -> "Trained":
        """Outputs `first`, `first + step` and so on."""
        rows, outputs, values = self.entries
        kept, own = (outputs % step == first).nonzero()[0], slice(first, None, step)
        entries = Entries(rows[kept], outputs[kept] // step, values[kept])
        reading = self.intercepts[own].copy(), self.bounds[own], self.tubes[own]
        return Trained(entries, *reading, self.gaps[own], self.steps[own], self.statuses[own])

    def renumbered(self, rows: Index) -> "Trained":
        """With these in place of its entries' rows."""
        return replace(self, entries=self.entries._replace(rows=rows))

    def by_support_vector(self, n_rows: int, classes: Floats | None = None) -> tuple[Index, Coefficients]:
        """The support vectors' rows, in order of class if `classes` are given, and their coefficients."""
        rows, outputs, values = self.entries
        counts = np.bincount(rows, minlength=n_rows)
        support = np.flatnonzero(counts)
        if classes is not None:
            support = support[np.argsort(classes[support], kind="stable")]
        starts = np.zeros(len(support) + 1, np.intp)
        np.cumsum(counts[support], out=starts[1:])
        counts[support] = np.arange(len(support))
        # The entries are in order of output already, and NumPy sorts 16-bit keys by counting.
        order = counts.astype(np.uint16 if len(support) < 2**16 else np.intp).take(rows).argsort(kind="stable")
        return support, Coefficients(starts, outputs.take(order), values.take(order), len(self.intercepts))


def joined(parts: list[Entries]) -> Entries:
    return parts[0] if len(parts) == 1 else Entries(*map(np.concatenate, zip(*parts, strict=True)))


def train(
    matrix: KernelMatrix,
    formulation: Formulation,
    task: Task,
    merger: Merger,
    control: Control,
    previous: Trained | None = None,
    calibrator: Calibrator | None = None,
) -> Trained:
    """Solve the task's problems, starting from `previous` if it is given."""
    plan = Plan.choose(matrix, len(task.outputs), control.cache_bytes)
    trained, parts = Trained.constant(task.constants), []
    for outputs, views in task.batches(BATCH_ENTRIES):
        problems = formulation.pose(views)
        start = None
        if previous is not None:
            start = formulation.start(_shares(previous, outputs, views, merger))
        solutions = solve(matrix, problems, control, plan, start)
        parts.append(trained.record(outputs, formulation, views, solutions))
        if calibrator is not None:
            calibrator.add(matrix, formulation, outputs, views, solutions.coef, control)
    if calibrator is not None:
        calibrator.finish(matrix, control)
        if time.monotonic() > control.deadline:  # The folds or the temperature may be incomplete.
            trained.statuses[trained.statuses == Status.OPTIMAL] = Status.TIME_LIMIT
    trained.entries = joined(parts)
    trained.spread(merger)
    return trained


def train_path(
    matrix: KernelMatrix, formulations: list[Formulation], task: Task, control: Control, plan: Plan
) -> Trained:
    """Solve the task for formulations that differ in their numbers only, each starting from the one before.

    The result has all their outputs: output `o` of formulation `f` is number `o * len(formulations) + f`. Its
    entries are those of merged rows.
    """
    n = len(formulations)
    trained, parts = Trained.constant(task.constants.repeat(n)), []
    for outputs, views in task.batches(BATCH_ENTRIES // n):
        formulation, views = stacked(formulations, len(outputs)), views.repeat(n)
        problems = formulation.pose(views)
        problems.terms["carry"] = np.tile([0.0, *(b.ratio_to(a) for a, b in pairwise(formulations))], len(outputs))
        outputs = (outputs[:, None] * n + np.arange(n)).ravel()
        parts.append(trained.record(outputs, formulation, views, solve(matrix, problems, control, plan)))
    trained.entries = joined(parts)
    return trained


def _shares(previous: Trained, outputs: Index, views: Views, merger: Merger) -> Floats:
    """The previous coefficient of each entry of the views, over its bound. Rows may have been added or dropped."""
    rows, old_outputs, values = previous.entries
    n = merger.n_rows
    known = (rows < n) & (old_outputs >= outputs[0]) & (old_outputs <= outputs[-1])
    old = old_outputs[known] * n + merger.representatives(rows[known])
    new = np.repeat(outputs, views.sizes) * n + views.rows
    order = np.argsort(new, kind="stable")
    places = order[np.minimum(np.searchsorted(new, old, sorter=order), len(new) - 1)]
    shares = (values / previous.bounds[old_outputs])[known] * (new[places] == old)
    return np.bincount(places, shares, len(new)).astype(np.float64)
