"""Decide which candidates take the fast path, which must give what `GridSearchCV` gives.

The fast path calls neither `Pipeline.fit` nor the last step's public methods, so it needs their exact classes.
"""

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor

import widemargin
from widemargin.estimators.common import Estimator
from widemargin.estimators.inputs import labels, quantities
from widemargin.kernels.samples import count_rows
from widemargin.search.candidates import Anatomy
from widemargin.search.folds import Data


def is_builtin_estimator(estimator: Any) -> bool:
    """Return whether the class is exactly one of widemargin's. A subclass may override any method."""
    return isinstance(estimator, Estimator) and getattr(widemargin, type(estimator).__name__, None) is type(estimator)


def has_callbacks(estimator: Any) -> bool:
    return hasattr(estimator, "_skl_callbacks")  # `set_callbacks` has no public getter.


def _is_standard_pipeline(pipeline: Any) -> bool:
    """Return whether the step names are valid, and there are no callbacks and no custom `transform_input`."""
    names = [name for name, _ in pipeline.steps]
    has_valid_names = len(names) == len(set(names)) and not any("__" in name for name in names)
    return has_valid_names and pipeline.transform_input in (None, ("X_val",)) and not has_callbacks(pipeline)


def is_eligible_candidate(anatomy: Anatomy, data: Data, params: dict[str, Any]) -> bool:
    """Return whether the candidate is a built-in estimator, alone or as the last step of a standard pipeline."""
    final = params.get(anatomy.last_name, anatomy.final) if anatomy.last_name else anatomy.final
    if not is_builtin_estimator(final):
        return False
    # Each clone gets its own copy of a generator, whereas shared fits would advance one.
    random_state = params.get(f"{anatomy.prefix}random_state", getattr(final, "random_state", None))
    if isinstance(random_state, np.random.RandomState):
        return False
    if anatomy.last_name is None:
        return True
    if final is not anatomy.final and is_classifier(final) != is_classifier(anatomy.estimator):
        return False
    step_names = {name for name, _ in anatomy.estimator.steps}
    if not _is_standard_pipeline(anatomy.estimator) or not all(
        name.partition("__")[0] in step_names for name in params
    ):
        return False
    if get_config()["enable_metadata_routing"]:  # A replaced step may request other metadata.
        replaces_step = any(name in step_names or hasattr(value, "get_params") for name, value in params.items())
        return not (replaces_step and (data.fit_params or data.score_params))
    return all("__" in name and name.partition("__")[0] in step_names for name in data.fit_params)


def is_eligible_data(estimator: Any, data: Data) -> bool:
    """Return whether targets and scoring weights are valid on all rows, so that no fold needs to check them."""
    try:
        row_count = count_rows(data.X)
        if is_classifier(estimator):
            labels(estimator, data.y, row_count)
        elif is_regressor(estimator):
            quantities(estimator, data.y, row_count)
        if (sample_weight := data.score_params.get("sample_weight")) is None:
            return True
        weights = np.asarray(sample_weight, np.float64)
    except (ValueError, TypeError):
        return False
    return weights.shape == (row_count,) and bool((np.isfinite(weights) & (weights >= 0)).all())
