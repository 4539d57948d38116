"""Linear support vector machines, with LIBLINEAR's objectives."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from widemargin.cluster.blocks import Blocks
from widemargin.cluster.design import ClusterDesign
from widemargin.cluster.lazy import blockwise
from widemargin.estimators.common import as_sparse
from widemargin.estimators.inputs import check_finite, check_fits, sample_weights, training_rows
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
from widemargin.estimators.parameters import RULES, Rule, documented, is_among, is_flag, is_number
from widemargin.formulations.linear import LinearModel, LinearTask
from widemargin.formulations.linear_rotation import OffsetRotation
from widemargin.kernels.layout import Floats
from widemargin.kernels.samples import canonical
from widemargin.model.decision import DecisionFunction, LinearFunction
from widemargin.model.voting import Voting
from widemargin.solvers.primal.design import Design, MatrixDesign

_RULES = PRIMAL_RULES | {
    "dual": Rule(
        "a bool or 'auto'",
        lambda v: is_flag(v) or is_among(v, "auto"),
        "Checked against the loss and penalty as in scikit-learn. The data's shape picks the method, whatever this is.",
    ),
    "fit_intercept": Rule("a bool", is_flag, "Whether to add a constant feature, whose weight is penalised too."),
    "intercept_scaling": Rule(
        "a finite float above 0",
        lambda v: is_number(v) and 0 < v < math.inf,
        "The constant feature's value. A larger one penalises the intercept less.",
    ),
}
_ATTRIBUTES = f"""
intercept_ : ndarray of shape (n_outputs,)
    The constants in the decision function; the number 0.0 if `fit_intercept` is False.{PRIMAL_ATTRIBUTES.rstrip()}"""


class LinearEstimator(PrimalEstimator):
    """The model is `coef_` and `intercept_`, which users may edit or replace."""

    dual: bool | str
    fit_intercept: bool
    intercept_scaling: float
    coef_: Any
    intercept_: Any
    _editable_attributes = ("coef_", "intercept_", "classes_", "n_features_in_", "feature_names_in_")

    @abstractmethod
    def _task(self, y: Any, weights: Floats) -> LinearTask:
        """Check `y`."""

    def _check_dual(self, penalty: str) -> None:
        squared = self.loss.startswith("squared")
        if penalty == "l1" and not squared:
            fault = "is not supported"
        elif self.dual != "auto" and (penalty == "l1" if self.dual else not squared):
            fault = f"are not supported when dual={self.dual}"
        else:
            return
        raise ValueError(
            f"Unsupported set of arguments: The combination of penalty={penalty!r} and loss={self.loss!r} {fault}, "
            f"Parameters: penalty={penalty!r}, loss={self.loss!r}, dual={self.dual!r}"
        )

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> str | None:
        control, (y, sample_weight) = self._control(), self._gathered(X, y, sample_weight)
        bias = float(self.intercept_scaling) if self.fit_intercept else 0.0
        rotation = None
        if isinstance(X, Blocks):
            design: Design = ClusterDesign(X, partial(MatrixDesign, bias=bias), X.shape[1] + 1, control)
        else:
            X = training_rows(self, X)
            X = X if sp.issparse(X) else canonical(X)
            check_finite(self, X)
            model = self._model(0)
            if model.joint or not model.l1:  # A rotation changes ‖w‖₁.
                rotation = OffsetRotation.from_data(X, bias)
            design = MatrixDesign(rotation.rotate_data(X), 0.0, control) if rotation else MatrixDesign(X, bias, control)
        task = self._task(y, sample_weights(sample_weight, X.shape[0]))
        needed = 8 * X.shape[1] * (2 * task.n_outputs + 8)
        check_fits(needed, f"coef_ for {X.shape[1]:,} features", "Use fewer features or classes.")
        start = self._last_weights(bias)
        if rotation and start is not None:
            start = rotation.rotate_weights(start) if start.shape[1] == X.shape[1] + 1 else None
        fit = self._train(design, task, self._seed(), start)
        if rotation:
            fit = fit._replace(weights=rotation.restore_weights(fit.weights))
        # In Fortran order, prediction reads the weights where they lie.
        self.coef_ = np.asfortranarray(fit.weights[:, :-1]) if task.voting else fit.weights[0, :-1]
        intercepts = bias * fit.weights[:, -1] + fit.constants
        self.intercept_ = intercepts if self.fit_intercept or fit.constants.any() else 0.0
        return self._why_unfinished(fit)

    def _last_weights(self, bias: float) -> Floats | None:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = np.atleast_2d(self.coef_.toarray() if sp.issparse(self.coef_) else self.coef_)
        intercepts = self._decision.intercepts
        weights = np.column_stack([coef, intercepts / bias if bias else 0 * intercepts])
        return np.where(coef.any(axis=1, keepdims=True), weights, 0.0) if np.isfinite(weights).all() else None

    @property
    def _decision(self) -> DecisionFunction:
        if sp.issparse(coef := self.coef_):
            weights = coef.reshape(-1, coef.shape[-1]).astype(np.float64, copy=False)
        else:
            weights = np.atleast_2d(np.asarray(coef, np.float64))
        return LinearFunction(np.zeros(weights.shape[0]) + self.intercept_, weights)

    @_decision.setter
    def _decision(self, decision: DecisionFunction) -> None:
        assert isinstance(decision, LinearFunction)
        self.coef_ = decision.weights if self._voting else decision.weights[0]
        self.intercept_ = decision.intercepts

    def _check_edited_attributes(self) -> None:
        shape, voting = np.shape(self.coef_), self._voting
        n_outputs = 1 if len(shape) == 1 else shape[0]
        sizes = {
            "coef_.ndim": (len(shape), (1, 2)),
            "intercept_.shape": (np.shape(self.intercept_), ((), (1,), (n_outputs,))),
            "n_features_in_": (getattr(self, "n_features_in_", shape[-1]), (shape[-1],)),
        }
        if hasattr(self, "feature_names_in_"):
            sizes["feature_names_in_.shape"] = self.feature_names_in_.shape, (shape[-1:],)
        if voting is not None:
            sizes["classes_.shape"] = self.classes_.shape, ((max(n_outputs, 2),),)
        if (calibration := getattr(self, "_calibration", None)) is not None:
            sizes["the calibration's output count"] = len(calibration.slopes), (n_outputs,)
        for name, (actual, allowed) in sizes.items():
            if actual not in allowed:
                raise ValueError(f"coef_ has shape {shape}, so {name} must be {allowed[-1]}. Got {actual} instead.")

    def _rows_to_score(self, X: Any) -> Any:
        self._check_edited_attributes()
        if "n_features_in_" in self.__dict__:
            return super()._rows_to_score(X)
        return canonical(check_array(X, accept_sparse="csr"))  # The coefficients were set by hand.

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in self.__dict__


@documented(f"""
coef_ : ndarray of shape (n_outputs, n_features)
    The features' weights. There is one output for two classes, else one a class.{_ATTRIBUTES}{CLASSES}
""")
class LinearSVC(PrimalClassifier, LinearEstimator):
    """Linear support vector classification.

    Unlike `SVC(kernel="linear")`, it penalises the intercept, squares the hinge by default, and sets each class against
    the rest.
    """

    penalty: str
    multi_class: str
    _own_rules: ClassVar[dict[str, Rule]] = _RULES | {
        "loss": CLASS_LOSS,
        "penalty": Rule("'l1' or 'l2'", lambda v: is_among(v, "l1", "l2"), "'l1' sets many weights to exactly zero."),
        "multi_class": Rule(
            "'ovr' or 'crammer_singer'",
            lambda v: is_among(v, "ovr", "crammer_singer"),
            "Each class against the rest, or one joint objective, which ignores `loss`, `penalty` and `dual`.",
        ),
        "class_weight": RULES["class_weight"]._replace(
            meaning="A weight for each class's rows; against the rest, in that class's own problem only. 'balanced' "
            "gives every class the same total weight."
        ),
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        probability: bool = False,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    @property
    def _voting(self) -> Any:
        """Follows `classes_`, which users may assign."""
        labels = vars(self).get("classes_")
        return None if labels is None else Voting(labels.size, labels.size > 2)

    @_voting.setter
    def _voting(self, voting: Voting | None) -> None:
        assert voting is not None
        assert voting.n_classes == len(self.classes_)

    def _not_for_cluster(self) -> str | None:
        if self.multi_class == "crammer_singer":
            return "multi_class='crammer_singer'"
        return "penalty='l1'" if self.penalty == "l1" else None

    def _model(self, seed: int) -> LinearModel:
        squared, joint = self.loss == "squared_hinge", self.multi_class == "crammer_singer"
        return LinearModel(float(self.C), self.tol, seed, squared, l1=self.penalty == "l1", joint=joint)

    def _task(self, y: Any, weights: Floats) -> LinearTask:
        if self.multi_class == "ovr":
            self._check_dual(self.penalty)
        codes, by_class = self._classes(y, weights, balance_by=weights)
        own = by_class if self.multi_class == "ovr" and len(by_class) > 2 else None
        costs = weights if own is not None or self.class_weight is None else weights * by_class[codes]
        return LinearTask.of(codes, costs, self._voting, own, weights)

    @blockwise
    def predict(self, X: Any) -> NDArray[Any]:
        """Label each row of `X`, which is as for `decision_function`. A tie goes to the first class."""
        scores = self.decision_function(X)
        return self.classes_.take(scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory when most weights are zero."""
        check_is_fitted(self)
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self


@documented(f"""
coef_ : ndarray of shape (n_features,)
    The features' weights.{_ATTRIBUTES}
""")
class LinearSVR(PrimalRegressor, LinearEstimator):
    """Linear support vector regression. Unlike `SVR(kernel="linear")`, it penalises the intercept."""

    _own_rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": QUANTITY_LOSS}

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _task(self, y: Any, weights: Floats) -> LinearTask:
        self._check_dual("l2")
        return LinearTask.of(self._quantities(y, weights), weights)


def l1_min_c(
    X: Any, y: Any, *, loss: str = "squared_hinge", fit_intercept: bool = True, intercept_scaling: float = 1.0
) -> float:
    """Find the C up to which an l1-penalised classifier's weights are all zero.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        The training rows.
    y : array of shape (n_samples,)
        The labels.
    loss : 'squared_hinge' or 'log', default='squared_hinge'
        `LinearSVC`'s loss, or logistic regression's.
    fit_intercept : bool, default=True
        As for `LinearSVC`.
    intercept_scaling : float, default=1.0
        As for `LinearSVC`.

    Returns
    -------
    l1_min_c : float
        The bound, for a fit without class or sample weights.
    """
    slopes = {"squared_hinge": 2.0, "log": 0.5}  # Of each loss, at a score of zero.
    rules = _RULES | {"loss": Rule("'squared_hinge' or 'log'", lambda v: is_among(v, *slopes), "")}
    for name, value in {"loss": loss, "fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}.items():
        if not rules[name].accepts(value):
            raise ValueError(
                f"The {name!r} parameter of l1_min_c must be {rules[name].allowed}. Got {value!r} instead."
            )
    X = check_array(X, accept_sparse=["csr", "csc"])
    check_consistent_length(X, y)
    signs = LabelBinarizer(neg_label=-1).fit_transform(y).astype(np.float64)
    pull = max(np.abs(X.T @ signs).max(), fit_intercept * intercept_scaling * np.abs(signs.sum(axis=0)).max())
    if pull == 0:
        raise ValueError("Ill-posed l1_min_c calculation: no C gives this data a weight other than zero.")
    return float(1 / (slopes[loss] * pull))
