"""Kernel models restricted to a sample of landmark rows (Nyström's method), for data too large for an exact fit."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from widemargin.cluster.lazy import blockwise
from widemargin.estimators.approximate_sources import LandmarkSource, landmark_source
from widemargin.estimators.inputs import check_fits, sample_weights
from widemargin.estimators.linear_base import (
    CLASS_LOSS,
    CLASSES,
    PRIMAL_ATTRIBUTES,
    PRIMAL_RULES,
    QUANTITY_LOSS,
    PrimalClassifier,
    PrimalEstimator,
    PrimalRegressor,
)
from widemargin.estimators.parameters import RULES, Rule, documented, is_whole
from widemargin.estimators.sources import KernelInput
from widemargin.formulations.linear import LinearModel, LinearTask
from widemargin.formulations.linear_landmarks import LowRank, draw_landmarks
from widemargin.formulations.merging import Merger
from widemargin.kernels.layout import Floats
from widemargin.model.prediction import classes_of
from widemargin.solvers.primal.blas import serial_blas

_RULES = PRIMAL_RULES | {
    "n_components": Rule(
        "an int, 1 or more",
        lambda v: is_whole(v) and v >= 1,
        "How many rows to draw as landmarks. More come closer to the exact model, and take longer.",
    ),
    "cache_size": RULES["cache_size"]._replace(
        meaning="Costly kernel values are stored if they all fit in this many MB, and recomputed otherwise."
    ),
}
_ATTRIBUTES = f"""
component_indices_ : ndarray of shape (n_landmarks,)
    The landmarks' row numbers. A drawn row that adds nothing to the others is left out.
components_ : ndarray or sparse matrix of shape (n_landmarks, n_features)
    The landmarks. Empty for a precomputed or callable kernel. With the linear kernel and columns whose magnitudes
    differ by more than 1e4, linear combinations of the drawn rows.
dual_coef_ : ndarray of shape (n_outputs, n_landmarks)
    The scores are `K(X, components_) @ dual_coef_.T + intercept_`.
intercept_ : ndarray of shape (n_outputs,)
    The constants in the decision function.{PRIMAL_ATTRIBUTES}"""


def _fit_constant(task: LinearTask, squared: bool) -> float:
    """Return the best constant prediction: the mean under the squared loss, and else the median."""
    if squared:
        return float(np.average(task.targets, weights=task.weights))
    return float(np.quantile(task.targets, 0.5, weights=task.weights, method="inverted_cdf"))


class ApproximateEstimator(KernelInput, PrimalEstimator):
    n_components: int
    cache_size: float
    _row_form = ""

    @abstractmethod
    def _targets(self, y: Any, weights: Floats) -> tuple[Floats, Floats]:
        """Check `y`, and return the targets and weights to train on."""

    def _task(self, source: LandmarkSource, y: Any, sample_weight: Any) -> LinearTask:
        """With equal rows merged."""
        given = sample_weights(sample_weight, source.n_rows)
        targets, weights = self._targets(y, given)
        first_equal = source.first_equal(targets)
        merger = Merger(weights, first_equal)
        frequencies: Any = given if first_equal is None else np.bincount(first_equal, given)
        rows = merger.rows
        return LinearTask(rows, targets[rows], merger.weights, self._voting, frequencies=frequencies[rows])

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> str | None:
        control, seed = self._control(), self._seed()
        control.cache_bytes = self.cache_size * 2**20
        source, (y, sample_weight) = landmark_source(self, X, control), self._gathered(X, y, sample_weight)
        task, level = self._task(source, y, sample_weight), 0.0
        if task.voting is None:  # The intercept's slight penalty then does not depend on where the targets lie.
            level = _fit_constant(task, self._model(seed).squared)
            task = replace(task, targets=task.targets - level)
        count = min(self.n_components, len(task.rows))
        check_fits(64 * count**2, f"A fit with {count:,} landmarks", "Lower n_components.")
        drawn = draw_landmarks(task.rows, task.weights, count, seed)
        with serial_blas:
            source.set_landmarks(drawn)
            low_rank, start = LowRank.of(drawn, source.products(drawn), source.design), None
            if self.warm_start and self._row_form == source.row_form:
                previous = self._decision
                sums = previous.scores(source.get_landmarks(low_rank.landmarks)) - previous.intercepts[:, None]
                usable = np.abs(previous.intercepts) < 1e29  # Not a class that was never to be predicted.
                start = low_rank.weights_like(sums, source.score_origin(previous) - level) * usable[:, None]
            fit = self._train(low_rank.design, task, seed, start)
            coef, intercepts = low_rank.expansion(fit.weights)
        shifts = source.compute_intercept_shifts(low_rank.landmarks, coef)
        self.intercept_ = intercepts - shifts + fit.constants + level
        self._decision, self.components_ = source.decision(low_rank.landmarks, coef, self.intercept_)
        self.component_indices_, self.dual_coef_ = low_rank.landmarks, coef.values.reshape(-1, coef.n_outputs).T
        self._gamma, self._row_form = source.gamma, source.row_form
        return self._why_unfinished(fit)


@documented(CLASSES + _ATTRIBUTES)
class ApproximateSVC(PrimalClassifier, ApproximateEstimator):
    """Support vector classification on a low-rank kernel, with each class against the rest.

    Every row is trained on, but only the landmarks have coefficients. Time grows in step with the rows.
    """

    _own_rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": CLASS_LOSS}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        loss: str = "squared_hinge",
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 1000,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _model(self, seed: int) -> LinearModel:
        return LinearModel(float(self.C), self.tol, seed, self.loss == "squared_hinge")

    def _targets(self, y: Any, weights: Floats) -> tuple[Floats, Floats]:
        codes, by_class = self._classes(y, weights, balance_by=None)
        return codes.astype(np.float64), weights * by_class[codes]

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """Label each row of `X`, which is as for `decision_function`."""
        X = self._asked(X)
        return self.classes_.take(classes_of(self._decision, self._voting, X, self.n_jobs))


@documented(_ATTRIBUTES)
class ApproximateSVR(PrimalRegressor, ApproximateEstimator):
    """Support vector regression on a low-rank kernel.

    Every row is trained on, but only the landmarks have coefficients. Time grows in step with the rows.
    """

    _own_rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": QUANTITY_LOSS}

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        loss: str = "epsilon_insensitive",
        tol: float = 1e-3,
        cache_size: float = 1000,
        verbose: bool | int = False,
        max_iter: int = -1,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _targets(self, y: Any, weights: Floats) -> tuple[Floats, Floats]:
        return self._quantities(y, weights), weights
