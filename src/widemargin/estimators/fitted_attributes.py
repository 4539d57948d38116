"""An edit to a fitted attribute either takes effect everywhere or raises.

Predictions come from an internal decision function that most public attributes only describe. Once a model is locked,
those attributes reject assignment and are returned as read-only views.
"""

import copy
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.common import Estimator, all_or_nothing
from widemargin.machine.jit import readonly


def get_readonly_view(value: Any) -> Any:
    """Return a dense or sparse array as a view that rejects writes, and any other value unchanged."""
    if isinstance(value, np.ndarray):
        return readonly(value)
    if not sp.issparse(value):
        return value
    # Some SciPy operations first sort the indices in place.
    view = copy.copy(value) if value.has_canonical_format else value.sorted_indices()
    view.data, view.indices, view.indptr = map(readonly, (view.data, view.indices, view.indptr))
    return view


class _FittedAttribute:
    """Stores its value in the instance's `__dict__` under the same name, where scikit-learn and pickle look for it."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def _is_readonly(self, estimator: "GuardedEstimator") -> bool:
        return estimator._is_locked and self.name not in estimator._editable_attributes

    def _get_value(self, estimator: "GuardedEstimator") -> Any:
        try:
            return estimator.__dict__[self.name]
        except KeyError:
            raise AttributeError(f"{type(estimator).__name__!r} object has no attribute {self.name!r}") from None

    def _check_writable(self, estimator: "GuardedEstimator") -> None:
        if self._is_readonly(estimator):
            raise AttributeError(
                f"{self.name} of a fitted {type(estimator).__name__} is read-only, because changing it would not "
                f"change the model. Call fit again, or edit one of: {', '.join(estimator._editable_attributes)}."
            )

    def __get__(self, estimator: "GuardedEstimator | None", owner: type | None = None) -> Any:
        if estimator is None:
            return self
        value = self._get_value(estimator)
        return get_readonly_view(value) if self._is_readonly(estimator) else value

    def __set__(self, estimator: "GuardedEstimator", value: Any) -> None:
        self._check_writable(estimator)
        estimator.__dict__[self.name] = value

    def __delete__(self, estimator: "GuardedEstimator") -> None:
        self._check_writable(estimator)
        self._get_value(estimator)
        del estimator.__dict__[self.name]


class _LabelsAttribute(_FittedAttribute):
    """The classes may be renamed, but their number is that of the decision function."""

    def __set__(self, estimator: "GuardedEstimator", value: Any) -> None:
        labels, voting = np.asarray(value), estimator._voting
        is_fixed = estimator._is_locked and "coef_" not in estimator._editable_attributes
        if is_fixed and voting is not None and labels.shape != (voting.n_classes,):
            raise ValueError(f"{self.name} must have shape ({voting.n_classes},). Got shape {labels.shape} instead.")
        super().__set__(estimator, labels)


class _FeatureNamesAttribute(_FittedAttribute):
    def __set__(self, estimator: "GuardedEstimator", value: Any) -> None:
        names = np.asarray(value, object)
        # Where n_features_in_ is editable, it may be assigned next.
        is_fixed = estimator._is_locked and "n_features_in_" not in estimator._editable_attributes
        if is_fixed and names.shape != (expected := (getattr(estimator, "n_features_in_", names.size),)):
            raise ValueError(f"{self.name} must have shape {expected}. Got shape {names.shape} instead.")
        super().__set__(estimator, names)


class GuardedEstimator(Estimator):
    """Locked at the end of `fit`. Code that builds a fitted model in another way sets `_is_locked` itself."""

    _is_locked = False
    _editable_attributes: ClassVar[tuple[str, ...]] = ("classes_", "feature_names_in_")

    classes_ = _LabelsAttribute()
    feature_names_in_ = _FeatureNamesAttribute()
    n_features_in_ = _FittedAttribute()
    shape_fit_ = _FittedAttribute()
    class_weight_ = _FittedAttribute()
    support_ = _FittedAttribute()
    support_vectors_ = _FittedAttribute()
    n_support_ = _FittedAttribute()
    components_ = _FittedAttribute()
    component_indices_ = _FittedAttribute()
    dual_coef_ = _FittedAttribute()
    coef_ = _FittedAttribute()
    intercept_ = _FittedAttribute()
    n_iter_ = _FittedAttribute()
    fit_status_ = _FittedAttribute()
    kkt_gap_ = _FittedAttribute()
    solver_report_ = _FittedAttribute()
    cluster_report_ = _FittedAttribute()
    compression_ = _FittedAttribute()

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "fit" in vars(cls) and not cls.__module__.startswith("widemargin."):
            # scikit-learn's `validate_data` assigns it, and a user's own `fit` may call that.
            cls._editable_attributes = tuple(dict.fromkeys((*cls._editable_attributes, "n_features_in_")))

    def _check_edited_attributes(self) -> None:
        """Raise `ValueError` if attributes that are assigned one at a time disagree."""

    def _fit_quietly(self, X: Any, y: Any, sample_weight: Any = None) -> str | None:
        with all_or_nothing(self):
            self._is_locked = False
            warning = super()._fit_quietly(X, y, sample_weight)
            self._is_locked = True
        return warning
