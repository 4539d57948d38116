"""Take a fitted model apart, and give an estimator a decision function that it did not train."""

import copy
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.common import as_sparse
from widemargin.estimators.fitted_attributes import GuardedEstimator
from widemargin.kernels.layout import Index
from widemargin.model.decision import DecisionFunction, KernelExpansion, LinearFunction
from widemargin.model.packing import folded, packed
from widemargin.model.whole import WholeModel

# The pipeline steps that a model file and the exporters can hold.
STEPS = {
    step.__name__: step
    for step in (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, Normalizer, SimpleImputer)
}


def is_study(model: Any) -> bool:
    return isinstance(getattr(model, "model", None), WholeModel)


def steps_of(model: Any) -> list[tuple[str, Any]]:
    """A pipeline's named steps, with nested ones in line, or a bare estimator with no name. Of a search, the best."""
    if hasattr(model, "refit"):
        check_is_fitted(model, "best_estimator_", msg="A search has a model only once it is fitted with refit.")
        return steps_of(model.best_estimator_)
    if type(model) is not Pipeline:
        return [("", model)]
    inside = [(name, steps_of(step)) for name, step in model.steps if step not in (None, "passthrough")]
    return [(f"{name}-{inner}" if inner else name, step) for name, steps in inside for inner, step in steps]


def joined(steps: list[tuple[str, Any]], last: Any) -> Any:
    """What `steps_of` took apart, with another estimator at its end."""
    return Pipeline([*steps[:-1], (steps[-1][0], last)]) if steps[-1][0] else last


def on_processor(estimator: Any) -> Any:
    """A shallow copy that predicts without the GPU that the estimator may have been fitted on."""
    twin = copy.copy(estimator)
    if twin.device != "cpu":
        twin.device = "cpu"
    return twin


def decision_of(estimator: Any, verb: str) -> KernelExpansion | LinearFunction:
    """`verb` is what is to be done to the estimator."""
    if not isinstance(estimator, GuardedEstimator):
        raise TypeError(
            f"{type(estimator).__name__} cannot be {verb}: it is not one of widemargin's SVMs. "
            "widemargin.from_sklearn converts scikit-learn's, and widemargin.load reads a model file."
        )
    refuse_outside_kernel(estimator, verb)
    check_is_fitted(estimator)
    estimator._check_edited_attributes()
    decision = estimator._decision
    assert isinstance(decision, KernelExpansion | LinearFunction)
    return decision


def refuse_outside_kernel(estimator: Any, verb: str) -> None:
    if callable(kernel := getattr(estimator, "kernel", None)) or kernel == "precomputed":
        raise ValueError(
            f"A model with a {'callable' if callable(kernel) else kernel} kernel cannot be {verb}, since the kernel "
            "is computed outside the model. Fit with kernel='linear', 'poly', 'rbf' or 'sigmoid'."
        )


def set_expansion(estimator: Any, expansion: KernelExpansion, owners: Index, sparse: bool) -> None:
    """Set the attributes that describe the vectors. These are sorted by `owners`, their classes."""
    voting, vectors = estimator._voting, expansion.vectors
    decision: DecisionFunction = folded(expansion)
    estimator._decision, estimator._gamma = decision, expansion.function.gamma
    estimator.intercept_, estimator.dual_coef_ = decision.intercepts, packed(expansion.coef, voting, owners).T
    shown = as_sparse(vectors) if sparse else vectors.toarray() if sp.issparse(vectors) else vectors
    if hasattr(estimator, "n_components"):
        estimator.components_ = shown
        return
    estimator.support_vectors_ = shown
    estimator.n_support_ = np.bincount(owners, minlength=voting.n_classes if voting else 1).astype(np.int32)
    if sparse:
        estimator.dual_coef_ = as_sparse(estimator.dual_coef_)
