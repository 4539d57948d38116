"""Kernel classifiers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from widemargin.cluster.lazy import blockwise
from widemargin.estimators.base import ATTRIBUTES, KernelEstimator
from widemargin.estimators.common import Classifier
from widemargin.estimators.fitted_attributes import get_readonly_view
from widemargin.estimators.inputs import check_fits, class_weights, labels
from widemargin.estimators.parameters import documented
from widemargin.estimators.prepared import Prepared
from widemargin.estimators.probability import ProbabilityMixin, calibration_folds
from widemargin.formulations.folds import Calibrator
from widemargin.formulations.models import CClassification, Formulation, NuClassification
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.outputs import Coefficients
from widemargin.model.packing import packed
from widemargin.model.prediction import classes_of, scores_of
from widemargin.model.voting import Voting

_ATTRIBUTES = f"""
classes_ : ndarray of shape (n_classes,)
    The labels.
class_weight_ : ndarray of shape (n_classes,)
    The weight of each class's rows.{ATTRIBUTES}"""


class KernelClassifier(Classifier, ProbabilityMixin, KernelEstimator):
    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    multi_class: str
    random_state: Any
    _voting: Voting

    def _targets(self, y: Any, weights: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
        self.classes_, codes = labels(self, y, len(weights))
        n_classes = len(self.classes_)
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError("multi_class='ovr' trains no pairs, so decision_function_shape cannot be 'ovo'.")
        check_fits(8 * n_classes * len(codes), f"dual_coef_ for {n_classes:,} classes", "Use fewer classes or rows.")
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes, counts)
        weights = weights if self.class_weight is None else weights * self.class_weight_[codes]
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise ValueError(
                "Invalid input - all samples with positive weights belong to the same class. "
                "Check sample_weight and class_weight."
            )
        self._voting = Voting(n_classes, self.multi_class == "ovr" and n_classes > 2)
        return codes.astype(np.float64), weights

    def _calibrator(self, data: Prepared) -> Calibrator | None:
        self._calibration = None
        if not self._wants_probabilities:
            return None
        judged, classes = data.sample_weights > 0, data.targets.astype(np.intp)
        folds, n_folds = calibration_folds(classes, data.weights * judged, self.random_state, self._voting.by_pairs)
        folds[~judged] = -1
        return Calibrator(data.task, data.merger, data.weights, data.sample_weights, folds, n_folds)

    def _dual_coef(self, coef: Coefficients, targets: Floats) -> Floats:
        if self._voting.n_classes == 2:
            return super()._dual_coef(coef, targets)
        return np.ascontiguousarray(packed(coef, self._voting, targets.astype(np.intp)).T)

    def _count(self, support_targets: Floats, steps: Index) -> None:
        self.n_support_ = np.bincount(support_targets.astype(np.intp), minlength=len(self.classes_)).astype(np.int32)
        self.n_iter_ = steps

    @property
    def probA_(self) -> Floats:
        """LIBSVM's `A` in `1 / (1 + exp(A * score + B))`, for each problem. Empty without `probability=True`."""
        check_is_fitted(self)
        return np.empty(0) if self._calibration is None else get_readonly_view(-self._calibration.slopes)

    @property
    def probB_(self) -> Floats:
        """LIBSVM's `B`. For two classes, its score and probability are both the first class's."""
        check_is_fitted(self)
        if self._calibration is None:
            return np.empty(0)
        return get_readonly_view(self._calibration.offsets * (1 if len(self.classes_) == 2 else -1))

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Score each row, in float64.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The rows or, for a precomputed kernel, their kernel values against the training rows.

        Returns
        -------
        scores : ndarray
            For two classes, one score a row, positive for `classes_[1]`. For more, a column for each class or, with
            `decision_function_shape="ovo"`, for each pair, positive for its first class.
        """
        X = self._asked(X)
        by_class = self._voting.by_pairs and self.decision_function_shape == "ovr"
        scores = scores_of(self._scorer, X, self.n_jobs, self._voting.class_scores if by_class else None)
        return scores.ravel() if len(self.classes_) == 2 else scores

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """Label each row of `X`, which is as for `decision_function`."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        X = self._asked(X)
        if self.break_ties and self._voting.by_pairs:
            return self.classes_.take(scores_of(self._scorer, X, self.n_jobs, self._voting.class_scores).argmax(axis=1))
        return self.classes_.take(classes_of(self._scorer, self._voting, X, self.n_jobs))


@documented(_ATTRIBUTES)
class SVC(KernelClassifier):
    """Support vector classification, with C as the price of a margin error."""

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return CClassification(C=float(self.C), tol=self.tol)


@documented(_ATTRIBUTES)
class NuSVC(KernelClassifier):
    """Support vector classification, with ν as the share of margin errors to allow."""

    nu: float
    _remedy = "raise nu (the margin vanishes when nu is too small for the classes' overlap)"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        multi_class: str = "ovo",
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def _formulation(self) -> Formulation:
        return NuClassification(nu=float(self.nu), tol=self.tol)
