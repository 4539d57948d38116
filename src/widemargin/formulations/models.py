"""The five kernel models as instances of one problem, after LIBSVM (Chang and Lin, ACM TIST 2, 2011).

A parameter is one number for all views, or an array with one for each.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.formulations.views import Task, Views
from widemargin.kernels.layout import Floats
from widemargin.solvers.problem import TERMS, Problems, Solutions, Variables

Parameter = float | Floats


class Reading(NamedTuple):
    """Solutions in the units of the decision function."""

    coef: Floats
    """One for each entry of the views."""
    intercepts: Floats
    bounds: Parameter
    """The largest coefficient that a row of weight 1 can have."""
    tubes: Parameter = 0.0
    """A regression's ε."""


@dataclass(frozen=True, kw_only=True)
class Formulation(ABC):
    tol: float

    @abstractmethod
    def pose(self, views: Views) -> Problems: ...

    @abstractmethod
    def read(self, views: Views, solutions: Solutions) -> Reading: ...

    def check(self, task: Task) -> None:  # noqa: B027
        """Raise `ValueError` if the task has no solution."""

    def ratio_to(self, other: Any) -> float:
        """What `other`'s solution is multiplied by to be feasible here; 0 if nothing does that."""
        return 0.0

    def has_room(self, task: Task) -> bool:
        """Whether the rows that are present can make up the problems' sums. If not, `pose` lowers the sums."""
        return True

    def breaches(self, targets: Floats, scores: Floats, tubes: Floats) -> Floats:
        """How far rows with these scores, and no coefficient, are from optimal beyond what `tol` allows."""
        return 1 - targets * scores - self.tol / 2

    def scores(self, views: Views, problems: Problems, solutions: Solutions) -> Floats:
        """A classifier's decision function at each entry of the views."""
        sums = problems.variables.target - solutions.gradient
        return sums / views.each(_margins(solutions)) + views.each(self.read(views, solutions).intercepts)

    def start(self, shares: Floats) -> Floats:
        """Variables, from each entry's coefficient as a share of what a row of weight 1 can have."""
        return shares

    def _problems(self, views: Views, target: Floats, low: Floats, high: Floats, sided: bool = False) -> Problems:
        terms = np.zeros(len(views.sizes), TERMS)
        terms["start"] = starts = views.starts
        terms["stop"], terms["sides"], terms["tol"] = starts + views.sizes, 1 + sided, self.tol
        side = (low < 0).view(np.uint8) if sided else np.zeros(len(low), np.uint8)
        return Problems(Variables(views.rows, target, low, high, side), terms)


def stacked(formulations: list[Formulation], times: int) -> Formulation:
    """One formulation for views that take these in turn, `times` times over."""
    names = [field.name for field in fields(formulations[0]) if field.name != "tol"]
    arrays: dict[str, Any] = {name: np.array([getattr(each, name) for each in formulations] * times) for name in names}
    return replace(formulations[0], **arrays)


def _margins(solutions: Solutions) -> Floats:
    """Without a margin there is no scale to divide by. The solver reports that, and the scores stay finite."""
    return np.where(solutions.outcomes["unit"] > 0, solutions.outcomes["unit"], 1.0)


def _share_of(nu: Parameter, views: Views) -> Floats:
    """ν of each view's weight, as far as the rows that are present can hold it."""
    return np.minimum(nu * views.whole_weights, views.sums(views.weights))


def _is_within(needed: Floats, room: Parameter) -> bool:
    return bool((needed <= room * (1 + 1e-12)).all())


def _by_sign(signs: Floats, bounds: Floats) -> tuple[Floats, Floats]:
    positive = signs > 0
    return np.where(positive, 0.0, -bounds), np.where(positive, bounds, 0.0)


@dataclass(frozen=True, kw_only=True)
class _Penalised(Formulation):
    C: Parameter

    def read(self, views: Views, solutions: Solutions) -> Reading:
        return Reading(solutions.coef, solutions.outcomes["threshold"][:, 0], self.C)

    def ratio_to(self, other: Any) -> float:
        return float(self.C / other.C) if np.isfinite(self.C + other.C) else 0.0

    def start(self, shares: Floats) -> Floats:
        return shares * np.where(np.isfinite(self.C), self.C, 0.0)


@dataclass(frozen=True, kw_only=True)
class CClassification(_Penalised):
    def pose(self, views: Views) -> Problems:
        bounds = np.where(views.weights > 0, views.each(self.C), 0.0) * views.weights
        return self._problems(views, views.targets, *_by_sign(views.targets, bounds))


@dataclass(frozen=True, kw_only=True)
class _Regression(_Penalised):
    def breaches(self, targets: Floats, scores: Floats, tubes: Floats) -> Floats:
        return np.abs(targets - scores) - tubes - self.tol / 2


@dataclass(frozen=True, kw_only=True)
class EpsilonRegression(_Regression):
    epsilon: Parameter

    def read(self, views: Views, solutions: Solutions) -> Reading:
        return super().read(views, solutions)._replace(tubes=self.epsilon)

    def pose(self, views: Views) -> Problems:
        bounds = views.each(self.C) * views.weights
        problems = self._problems(views, views.targets, -bounds, bounds)
        problems.terms["tube"] = self.epsilon
        return problems


@dataclass(frozen=True, kw_only=True)
class NuRegression(_Regression):
    """Each row has two variables, one above zero and one below, and each side sums to half of `C ν Σweights`."""

    nu: Parameter

    def check(self, task: Task) -> None:
        if not np.isfinite(self.C).all():
            raise ValueError("C must be finite for NuSVR, whose coefficients add up to C * nu * n_samples.")

    def has_room(self, task: Task) -> bool:
        return _is_within(self.nu * task.whole_weights(), task.weights.sum())

    def pose(self, views: Views) -> Problems:
        half = self.C * _share_of(self.nu, views) / 2
        doubled = Views(2 * views.sizes, views.rows.repeat(2), views.targets.repeat(2), views.weights.repeat(2))
        signs = np.tile([1.0, -1.0], len(views.rows))
        problems = self._problems(
            doubled, doubled.targets, *_by_sign(signs, doubled.each(self.C) * doubled.weights), True
        )
        problems.terms["totals"] = np.column_stack([half, -half])
        return problems

    def read(self, views: Views, solutions: Solutions) -> Reading:
        upper, lower = solutions.outcomes["threshold"].T
        return Reading(solutions.coef[::2] + solutions.coef[1::2], (upper + lower) / 2, self.C, (upper - lower) / 2)

    def ratio_to(self, other: Any) -> float:
        return super().ratio_to(other) if self.nu == other.nu else 0.0

    def start(self, shares: Floats) -> Floats:
        return np.repeat(shares * self.C, 2)  # The bounds keep one of each pair.


@dataclass(frozen=True, kw_only=True)
class NuClassification(Formulation):
    """Each class sums to half of `ν Σweights`. The solution is then divided by its margin."""

    nu: Parameter

    def check(self, task: Task) -> None:
        if not self.has_room(task):
            largest = float((2 * np.minimum(*task.side_weights()) / task.whole_weights()).min())
            places = 3 - math.floor(math.log10(largest))
            raise ValueError(
                f"The specified nu is infeasible: with classes of these sizes and weights the largest feasible nu is "
                f"{math.floor(largest * 10**places) / 10**places:g}. Lower nu, or set class_weight='balanced'."
            )

    def has_room(self, task: Task) -> bool:
        return _is_within(self.nu * task.whole_weights(), 2 * np.minimum(*task.side_weights()))

    def pose(self, views: Views) -> Problems:
        problems = self._problems(views, np.zeros(len(views.rows)), *_by_sign(views.targets, views.weights), True)
        positive, negative = (views.sums(views.weights * (views.targets == sign)) for sign in (1, -1))
        half = np.minimum(self.nu * views.whole_weights / 2, np.minimum(positive, negative))
        problems.terms["totals"], problems.terms["per_margin"] = np.column_stack([half, -half]), 1
        return problems

    def read(self, views: Views, solutions: Solutions) -> Reading:
        outcomes, margins = solutions.outcomes, _margins(solutions)
        return Reading(solutions.coef / views.each(margins), outcomes["threshold"].mean(axis=1) / margins, 1 / margins)


@dataclass(frozen=True, kw_only=True)
class OneClass(Formulation):
    nu: Parameter

    def has_room(self, task: Task) -> bool:
        return _is_within(self.nu * task.whole_weights(), task.weights.sum())

    def breaches(self, targets: Floats, scores: Floats, tubes: Floats) -> Floats:
        return -scores  # The intercept allows for the gap already.

    def pose(self, views: Views) -> Problems:
        problems = self._problems(views, np.zeros(len(views.rows)), np.zeros(len(views.rows)), views.weights)
        problems.terms["totals"][:, 0] = total = _share_of(self.nu, views)
        problems.terms["tol"] = self.tol * np.minimum(1.0, total)
        return problems

    def read(self, views: Views, solutions: Solutions) -> Reading:
        # Every row below its bound must score above zero, so that at most a share ν is flagged.
        outcomes = solutions.outcomes
        threshold = outcomes["threshold"][:, 0]
        clear = outcomes["worst_top"][:, 0] + np.minimum(1e-12 * np.abs(threshold), self.tol / 20) + 1e-300
        return Reading(solutions.coef, np.maximum(threshold, clear), 1.0)
