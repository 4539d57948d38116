"""What the linear and the approximate estimators share: each fits weights on a design matrix."""

import math
import zlib
from abc import abstractmethod
from contextlib import nullcontext
from typing import Any

import numpy as np

from widemargin.cluster.alignment import in_memory
from widemargin.cluster.blocks import Blocks
from widemargin.cluster.design import DRIVER_BYTES
from widemargin.cluster.lazy import blockwise
from widemargin.estimators.common import Classifier, Regressor
from widemargin.estimators.fitted_attributes import GuardedEstimator
from widemargin.estimators.inputs import check_fits, class_weights, labels, quantities, warn_of_wide_tube
from widemargin.estimators.parameters import RULES, Rule, is_among, is_number
from widemargin.estimators.probability import ProbabilityMixin, calibration_folds
from widemargin.estimators.reporting import progress_bar
from widemargin.formulations.linear import LinearFit, LinearModel, LinearTask, Start
from widemargin.kernels.layout import Floats, Index
from widemargin.model.absent_classes import fill_absent_scores, fill_absent_weights, find_absent_outputs
from widemargin.model.calibration_fitting import fit_calibration
from widemargin.model.prediction import scores_of
from widemargin.model.voting import Voting
from widemargin.solvers.primal.blas import serial_blas
from widemargin.solvers.primal.design import Design
from widemargin.solvers.problem import Status

PRIMAL_RULES = {
    "C": RULES["C"]._replace(allowed="a finite float above 0", accepts=lambda v: is_number(v) and 0 < v < math.inf),
    "tol": RULES["tol"]._replace(meaning="Stop when the objective is proven to be within this share of the best."),
    "max_iter": RULES["max_iter"]._replace(
        meaning="The most Newton steps and rounds of coordinate sweeps for each problem; -1 for no limit."
    ),
    "random_state": RULES["random_state"]._replace(meaning="Seeds every random choice. None is a fixed seed."),
    "warm_start": RULES["warm_start"]._replace(meaning="Whether `fit` starts from the last solution."),
}
CLASS_LOSS = Rule(
    "'hinge' or 'squared_hinge'",
    lambda v: is_among(v, "hinge", "squared_hinge"),
    "Whether a margin error costs its size or its square.",
)
QUANTITY_LOSS = Rule(
    "'epsilon_insensitive' or 'squared_epsilon_insensitive'",
    lambda v: is_among(v, "epsilon_insensitive", "squared_epsilon_insensitive"),
    "Whether the part of an error beyond epsilon costs its size or its square.",
)
PRIMAL_ATTRIBUTES = """
n_iter_ : int
    The most steps that any problem took.
fit_status_ : int
    0 if the optimum was reached, and 1 after a `ConvergenceWarning`.
kkt_gap_ : float
    The duality gap, which sums the breaches of the optimality conditions, as a share of the objective.
cluster_report_ : Traffic
    After a fit on a Dask cluster: the rounds, and the bytes sent and received.
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The features' names, if X was a data frame whose columns are all named by strings.
"""
CLASSES = """
classes_ : ndarray of shape (n_classes,)
    The labels."""


class PrimalEstimator(GuardedEstimator):
    C: float
    tol: float
    loss: str
    verbose: bool | int
    random_state: Any
    warm_start: bool

    # Kept for a warm start only: the dual solution, and a digest of what it is feasible for.
    _shares: Floats | None = None
    _shares_key = 0

    @abstractmethod
    def _model(self, seed: int) -> LinearModel: ...

    def _seed(self) -> int:
        given = self.random_state
        return int(given.randint(2**31) if isinstance(given, np.random.RandomState) else given or 0)

    def _gathered(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
        """Targets and weights come to the driver, even if the rows stay on a cluster."""
        if isinstance(X, Blocks):
            check_fits(DRIVER_BYTES * X.shape[0], f"For {X.shape[0]:,} rows, the driver", "Fit on a sample of them.")
        return in_memory(y, sample_weight)

    def _folds(self, task: LinearTask, seed: int) -> tuple[Index, int] | None:
        return None

    def _calibrate(self, task: LinearTask, held_out: Floats) -> None:
        raise NotImplementedError

    def _train(self, design: Design, task: LinearTask, seed: int, last_weights: Floats | None) -> LinearFit:
        """Solve, and set the attributes that tell how it went."""
        model, folds, start, key = self._model(seed), self._folds(task, seed), None, 0
        if self.warm_start:
            key = zlib.crc32(task.targets.data, zlib.crc32(task.rows.data, model.squared + 2 * model.joint))
            if last_weights is not None and last_weights.shape == (task.n_outputs, design.width):
                start = Start(last_weights, self._shares if key == self._shares_key else None)
        problems = (1 if model.joint else task.n_outputs) * (1 if folds is None else 1 + folds[1])
        bar = progress_bar(design.control, problems, type(self).__name__) if self.verbose else nullcontext()
        try:
            with serial_blas, bar, np.errstate(all="ignore"):
                fit = model.train(design, task, start, keep_shares=bool(self.warm_start) or folds is not None)
                if folds is not None:
                    held_out, status = model.held_out(design, task, fit, *folds)
                    fit = fit._replace(status=max(fit.status, status))
                    self._calibrate(task, held_out)
        except OverflowError:
            raise ValueError("The objective is not finite: its terms overflow. Scale the data, or lower C.") from None
        self._shares, self._shares_key = fit.shares if self.warm_start else None, key
        self.n_iter_, self.kkt_gap_, self.fit_status_ = fit.steps, fit.gap, int(fit.status != Status.OPTIMAL)
        if (is_absent := find_absent_outputs(task.voting, fit.constants)).any():
            weights, constants = (
                fill_absent_weights(fit.weights, is_absent),
                fill_absent_scores(fit.constants, is_absent),
            )
            fit = fit._replace(weights=weights, constants=constants)
        return fit

    def _why_unfinished(self, fit: LinearFit) -> str | None:
        if fit.status == Status.OPTIMAL:
            return None
        if fit.status == Status.STEP_LIMIT:
            cause = f"The solver failed to converge in max_iter={self.max_iter} steps. Raise max_iter, or lower C."
        elif fit.status == Status.TIME_LIMIT:
            cause = f"Solver stopped at max_time={self.max_time:g} s. Raise max_time, or lower C."
        else:
            cause = "The solver stalled. To mend it, centre and scale the features, lower C, or raise tol."
        return f"{cause} The duality gap is {fit.gap:.2g} of the objective, against tol={self.tol:g}."

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PrimalClassifier(Classifier, ProbabilityMixin, PrimalEstimator):
    class_weight: dict[Any, float] | str | None
    _voting: Voting

    def _classes(self, y: Any, weights: Floats, balance_by: Floats | None) -> tuple[Index, Floats]:
        """Check `y`, and set the classes. Return each row's class and each class's weight."""
        self.classes_, codes = labels(self, y, len(weights))
        n_classes, self._calibration = len(self.classes_), None
        by_class = class_weights(self.class_weight, self.classes_, codes, balance_by)
        if np.count_nonzero(np.bincount(codes, weights, n_classes) * by_class) < 2:
            raise ValueError("Invalid input - all samples with positive weights belong to the same class.")
        self._voting = Voting(n_classes, n_classes > 2)
        return codes, by_class

    def _folds(self, task: LinearTask, seed: int) -> tuple[Index, int] | None:
        return (
            calibration_folds(task.targets.astype(np.intp), task.weights, seed) if self._wants_probabilities else None
        )

    def _calibrate(self, task: LinearTask, held_out: Floats) -> None:
        weights = task.weights if task.frequencies is None else task.frequencies
        classes = task.targets.astype(np.intp)
        if task.own_weights is not None:
            weights = weights * (task.own_weights[classes] > 0)
        self._calibration = fit_calibration(self._voting, held_out, classes, weights)

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Score each row, in float64.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray
            For two classes, one score a row, positive for `classes_[1]`. For more, a column for each class.
        """
        X = self._asked(X)
        scores = scores_of(self._decision, X, self.n_jobs)
        return scores.ravel() if scores.shape[1] == 1 else scores


class PrimalRegressor(Regressor, PrimalEstimator):
    epsilon: float

    def _quantities(self, y: Any, weights: Floats) -> Floats:
        targets = quantities(self, y, len(weights))
        warn_of_wide_tube(self.epsilon, targets, weights)
        return targets

    def _model(self, seed: int) -> LinearModel:
        return LinearModel(float(self.C), self.tol, seed, self.loss.startswith("squared"), float(self.epsilon))

    @blockwise
    def predict(self, X: Any) -> Floats:
        """Estimate the target of each row of `X`: an array, sparse matrix or data frame."""
        return self._single_scores(X)
