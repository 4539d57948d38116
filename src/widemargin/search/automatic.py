"""A search with no grid.

Candidates lie on a lattice of half decades, centred by the data. A coarse block comes first; then the neighbours of
the best cell are tried until it is surrounded by worse ones, which also widens the range past any edge. Large data
is explored on a subsample, and only the leaders and their neighbours go on to more rows.
"""

import math
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import check_array

from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.common import Estimator
from widemargin.kernels.layout import Index
from widemargin.kernels.samples import take_rows
from widemargin.search.folds import Split, make_fold
from widemargin.search.results import Trial
from widemargin.search.runner import Runner

_FIRST_STAGE_ROWS = 2500
_GROWTH = 4
_LEADERS = 3
# In half decades from the centre.
_REACH = 10


class Point(NamedTuple):
    """Points sort from the simplest model to the most complex."""

    curved: bool
    """False for a linear model, or a kernel with no gamma."""
    freedom: int
    """Steps up in C, or down in ν."""
    gamma: int = 0


def _half_decade(step: int) -> float:
    return float(f"{3 if step % 2 else 1}e{step // 2}")


def _nearest_step(value: float) -> int:
    return round(2 * math.log10(value)) if 1e-150 < value < 1e150 else 0


class Lattice:
    """The parameters at each point. Its centre comes from the first fold's training rows."""

    def __init__(self, runner: Runner, split: Split) -> None:
        anatomy, final = runner.anatomy, runner.anatomy.final
        if not isinstance(final, Estimator):
            raise ValueError(
                "Without a param_grid, the estimator or a Pipeline's last step must be one of widemargin's."
            )
        self._prefix, self._fixed = anatomy.prefix, {}
        kernel = getattr(final, "kernel", "linear")
        self._baseline = isinstance(final, KernelEstimator) and kernel == "rbf" and hasattr(final, "score")
        self.curves = [False] * (self._baseline or kernel not in ("rbf", "poly", "sigmoid"))
        self.curves += [True] * (kernel in ("rbf", "poly", "sigmoid"))
        self.has_freedom = hasattr(final, "score")  # A one-class model's ν is a choice, not a setting to tune.
        train = make_fold(anatomy, anatomy.candidates({0: {}})[0], runner.data, 0, split).train
        self._gamma = self._flat = self._target = 0
        if isinstance(kernel, str) and kernel != "precomputed":
            self._gamma = -_nearest_step(_typical_square(train.X, of_distance=kernel in ("rbf", "linear")))
            self._flat = self._gamma + 1
        if is_regressor(final):
            self._target = _nearest_step(float(np.std(np.asarray(train.y, float))))
            if getattr(final, "epsilon", None) == 0.1:  # The default suits a target of deviation 1.
                self._fixed["epsilon"] = _half_decade(self._target - 2)
        self._largest_nu = None
        if self.has_freedom and not hasattr(final, "C"):
            counts = np.unique(np.asarray(train.y), return_counts=True)[1]
            others = counts.sum() - counts.min() if getattr(final, "multi_class", "") == "ovr" else counts.max()
            self._largest_nu = 1.0 if final.class_weight == "balanced" else 2 * counts.min() / (counts.min() + others)

    def start(self) -> list[Point]:
        freedoms = (0, 2, 4) if self.has_freedom else (0,)
        flat = [Point(False, freedom - 2) for freedom in freedoms if False in self.curves]
        return flat + [Point(True, f, gamma) for f, gamma in product(freedoms, (-2, 0, 2)) if True in self.curves]

    def around(self, point: Point, step: int, corners: bool) -> list[Point]:
        moves = product((-step, 0, step) if self.has_freedom else (0,), (-step, 0, step) if point.curved else (0,))
        near = [Point(point.curved, point.freedom + f, point.gamma + g) for f, g in moves if corners or not (f and g)]
        lowest = -_REACH if self._largest_nu is None else -2
        return [each for each in near if lowest <= each.freedom <= _REACH and abs(each.gamma) <= _REACH]

    def params(self, point: Point) -> dict[str, Any]:
        params: dict[str, Any] = dict(self._fixed)
        if self._largest_nu is not None:
            params["nu"] = float(f"{self._largest_nu * 0.9 * 0.65 ** (point.freedom + 2):.2g}")
        elif self.has_freedom:
            params["C"] = _half_decade(point.freedom + self._target + (0 if point.curved else self._flat))
        if point.curved:
            params["gamma"] = _half_decade(point.gamma + self._gamma)
        if self._baseline:
            params["kernel"] = "rbf" if point.curved else "linear"
        return {self._prefix + name: value for name, value in params.items()}


def _typical_square(X: Any, of_distance: bool) -> float:
    """The median squared distance between rows, or squared length, which outliers do not sway."""
    X = check_array(X, accept_sparse="csr")
    sample = take_rows(X, np.random.default_rng(0).permutation(X.shape[0])[:200]).astype(np.float64)
    if of_distance:
        squares = euclidean_distances(
            sample if sp.issparse(sample) else sample - np.median(sample, axis=0), squared=True
        )
    else:
        squares = euclidean_distances(sample, np.zeros((1, X.shape[1])), squared=True)
    squares = squares[squares > 1e-12 * np.median(squares)]
    return float(np.median(squares)) if len(squares) else 1.0


class Stage:
    """The trials on one size of data."""

    def __init__(self, runner: Runner, lattice: Lattice, splits: list[Split], metric: str | None, last: bool) -> None:
        self._runner, self._lattice, self._splits, self._metric, self._last = runner, lattice, splits, metric, last
        self.trials: dict[Point, Trial] = {}
        self._means: dict[Point, float] = {}
        self._spreads: dict[Point, float] = {}

    def visit(self, points: Iterable[Point]) -> bool:
        """Try those that are new, and say whether there were any."""
        new = sorted(set(points) - self.trials.keys())
        settings = [self._lattice.params(point) for point in new]
        trials = self._runner.evaluate(settings, self._splits, None if self._last else False) if new else []
        for point, trial in zip(new, trials, strict=True):
            name = self._metric or next((name for cell in trial.cells for name in cell.test), "score")
            scores = trial.scores("test", name, np.nan)
            mean, self._spreads[point] = np.mean(scores), float(np.nan_to_num(np.std(scores)))
            self.trials[point], self._means[point] = trial, -math.inf if np.isnan(mean) else round(float(mean), 12)
        return bool(new)

    def ranked(self, curves: Iterable[bool]) -> list[Point]:
        """Best first, and the simpler of two that tie."""
        return sorted((point for point in self.trials if point.curved in curves), key=lambda p: (-self._means[p], p))

    def climb(self, curves: list[bool], step: int, corners: bool) -> None:
        """Surround the best point of each kind. A gain too small to tell from noise is not followed."""
        reached = dict.fromkeys(curves, -math.inf)
        while True:
            points = []
            for curved in curves:
                ranked = self.ranked([curved])
                top, noise = self._means[ranked[0]], self._spreads[ranked[0]] / 10
                if top > reached[curved] + noise:
                    tied = [point for point in ranked if self._means[point] >= top - noise]
                    # A linear model's score levels off as C grows, while its fits get ever slower.
                    centres = {ranked[0] if curved else min(tied)}
                    # Where each model is as poor as the next, as on rare classes, the way out is more freedom.
                    centres |= {max(tied)} if len(tied) == len(ranked) and curved else set()
                    points += [near for centre in centres for near in self._lattice.around(centre, step, corners)]
                reached[curved] = top
            if not self.visit(points):
                return


def subsample_rows(rows: Index, size: int, y: Any, stratify: bool) -> Index:
    """Nested samples, in which every class keeps its share and at least its first 20 rows."""
    if len(rows) <= size:
        return rows
    rows = np.random.default_rng(0).permutation(rows)
    labels = np.unique(np.asarray(take_rows(y, rows)), return_inverse=True)[1].ravel() if stratify else 0 * rows
    counts, order = np.bincount(labels), np.argsort(labels, kind="stable")
    place = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(rows[order[place < np.repeat(np.maximum(counts * size / len(rows), 20), counts)]])


def search_automatically(runner: Runner, splits: list[Split], metric: str | None) -> list[Trial]:
    """Trials from the smallest subsample to all rows; within each, from the simplest model to the most complex."""
    lattice, n_rows = Lattice(runner, splits[0]), max(len(train) for train, _ in splits)
    sizes = [n_rows]
    while sizes[0] > 2 * _FIRST_STAGE_ROWS:
        sizes.insert(0, max(sizes[0] // _GROWTH, _FIRST_STAGE_ROWS))
    y, stratify, stages = runner.data.y, is_classifier(runner.anatomy.final), list[Stage]()
    for size in sizes:
        cut = [
            (subsample_rows(train, size, y, stratify), subsample_rows(test, size, y, stratify))
            for train, test in splits
        ]
        stage = Stage(runner, lattice, splits if size == n_rows else cut, metric, last=size == n_rows)
        if not stages:
            stage.visit(lattice.start())
            stage.climb(lattice.curves, step=2, corners=True)
            stage.climb([stage.ranked(lattice.curves)[0].curved], step=1, corners=True)
        else:
            leaders = stages[-1].ranked(lattice.curves)[:_LEADERS]
            stage.visit(leaders + [stages[-1].ranked([curved])[0] for curved in lattice.curves])
            stage.climb([stage.ranked(lattice.curves)[0].curved], step=1, corners=False)
        stages.append(stage)
    return [stage.trials[point] for stage in stages for point in sorted(stage.trials)]
