"""Save and load estimators, pipelines of scalers and imputers, and studies."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.compression.anatomy import STEPS, steps_of
from widemargin.estimators.common import as_sparse
from widemargin.estimators.fitted_attributes import GuardedEstimator
from widemargin.estimators.reporting import SolverReport
from widemargin.model.compressed import Compression
from widemargin.modelfile.container import PathLike, Record, opened_model, require, write_model
from widemargin.modelfile.parts import CALLABLE_KERNEL, scoring_from, scoring_record
from widemargin.modelfile.studies import study_from

_ESTIMATORS = (
    "SVC",
    "NuSVC",
    "SVR",
    "NuSVR",
    "OneClassSVM",
    "LinearSVC",
    "LinearSVR",
    "ApproximateSVC",
    "ApproximateSVR",
)
# The format's fitted attributes. A model has some of them, and one that is not listed here is not saved.
_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "classes_", "class_weight_", "shape_fit_"),
    *("support_", "support_vectors_", "n_support_", "components_", "component_indices_"),
    *("dual_coef_", "coef_", "intercept_", "n_iter_", "fit_status_", "kkt_gap_"),
    *("n_samples_seen_", "mean_", "var_", "scale_", "center_", "min_", "max_abs_"),
    *("data_min_", "data_max_", "data_range_", "statistics_"),
)
_VECTORS = ("support_vectors_", "components_")


def save(model: Any, path: PathLike) -> None:
    """Write a model file, which holds no code and opens in every later release.

    Parameters
    ----------
    model : fitted estimator, pipeline, search or study
        A pipeline's earlier steps must be scikit-learn's scalers or `SimpleImputer`. Of a search,
        the best estimator is saved.
    path : path
        Replaced only once the new file is whole. The file holds the support vectors, which are rows of the data.
    """
    if type(model).__module__.startswith("widemargin.study"):  # Asking the class would load the table libraries.
        model.save(path)
        return
    *steps, (name, last) = steps_of(model)
    if name:
        scalers = [{"name": name, **_scaler_record(step)} for name, step in steps]
        write_model(path, {"kind": "pipeline", "scalers": scalers, "last": {"name": name, **_estimator_record(last)}})
    else:
        write_model(path, {"kind": "estimator", **_estimator_record(last)})


def load(path: PathLike) -> Any:
    """Read a model file, and return the estimator, pipeline or study in it. Nothing in the file is run."""
    with opened_model(path) as record:
        if record["kind"] == "estimator":
            return _estimator_from(record)
        if record["kind"] == "pipeline":
            steps = [(step["name"], _scaler_from(step)) for step in record["scalers"]]
            steps.append((record["last"]["name"], _estimator_from(record["last"])))
            for _, step in steps[1:]:  # Loaded steps hand on arrays, so a step that expected names would warn.
                vars(step).pop("feature_names_in_", None)
            return Pipeline(steps)
        require(record["kind"] == "study", "kind")
        model, summary = study_from(record)
    from widemargin.study.trained import Study  # An estimator needs no table library.

    return Study(model, summary)


def _value_record(value: Any) -> Any:
    """For the few values that JSON and plain arrays cannot hold."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        if not all(isinstance(each, str | int | float | np.number | np.bool_) for each in value):
            raise ValueError("Only labels that are text, numbers or booleans can be saved.")
        return {"objects": value.tolist()}
    if isinstance(value, np.ndarray) and isinstance(value.dtype, np.dtypes.StringDType):
        return {"strings": value.tolist()}
    if isinstance(value, dict):
        return {"pairs": list(value.items())}
    return None if isinstance(value, np.random.RandomState) else value


def _value_from(value: Any) -> Any:
    if isinstance(value, dict) and "strings" in value:
        return np.array(value["strings"], np.dtypes.StringDType())
    if isinstance(value, dict):
        return np.array(value["objects"], object) if "objects" in value else dict(value["pairs"])
    return tuple(value) if isinstance(value, list) else as_sparse(value) if hasattr(value, "indptr") else value


def _object_record(model: Any) -> Record:
    check_is_fitted(model)
    return {
        "class": type(model).__name__,
        "params": {name: _value_record(value) for name, value in model.get_params().items()},
        "attributes": {name: _value_record(vars(model)[name]) for name in _ATTRIBUTES if name in vars(model)},
    }


def _object_from(record: Record, kind: type) -> Any:
    model = kind()
    known = model.get_params()
    vars(model).update({name: _value_from(value) for name, value in record["params"].items() if name in known})
    vars(model).update(
        {name: _value_from(value) for name, value in record["attributes"].items() if name in _ATTRIBUTES}
    )
    return model


def _scaler_record(step: Any) -> Record:
    if type(step) not in STEPS.values():
        raise ValueError(
            f"A pipeline with {type(step).__name__} cannot be saved: its earlier steps must be among "
            f"{', '.join(STEPS)}. widemargin.train saves encoding too."
        )
    if type(step) is not SimpleImputer:
        return _object_record(step)
    if callable(step.strategy) or not isinstance(step.missing_values, int | float | np.number):
        raise ValueError("A SimpleImputer can be saved only with a named strategy, and NaN or a number for a gap.")
    return _object_record(step) | {"flagged": step.indicator_ and step.indicator_.features_}


def _scaler_from(record: Record) -> Any:
    step = _object_from(record, STEPS[record["class"]])
    if type(step) is not SimpleImputer:
        return step
    # An imputer has private state, which only a fit sets. These rows give the same fills and the same indicators.
    fitted, rows = vars(step).copy(), np.tile(step.statistics_.astype(float), (2, 1))
    rows[1, record["flagged"] if step.add_indicator else []] = np.nan
    rows[np.isnan(rows)] = step.missing_values
    vars(step.fit(rows)).update(fitted)
    return step


def _estimator_record(model: Any) -> Record:
    name = type(model).__name__
    if not (isinstance(model, GuardedEstimator) and name in _ESTIMATORS and type(model) is getattr(widemargin, name)):
        raise TypeError(f"Only widemargin's own estimators and studies can be saved, not {type(model)}.")
    if callable(getattr(model, "kernel", None)):
        raise ValueError(CALLABLE_KERNEL)
    record = _object_record(model)
    model._check_edited_attributes()
    record |= scoring_record(model._decision, model._voting, getattr(model, "_calibration", None))
    if "coef_" in vars(model):  # It may have been assigned, to an estimator that was never fitted too.
        weights, intercepts = record["decision"]["weights"], record["decision"]["intercepts"]
        if not (np.isfinite(weights.sum()) and np.isfinite(intercepts).all()):
            raise ValueError("coef_ and intercept_ must be finite to be saved.")
        record["attributes"].setdefault("n_features_in_", weights.shape[1])
    report = getattr(model, "solver_report_", None)
    record |= {"gamma": getattr(model, "_gamma", None), "solver_report": report and asdict(report)}
    record["epsilon"] = getattr(model, "_fitted_epsilon", None) if name == "NuSVR" else None
    record["compression"] = asdict(model.compression_) if "compression_" in vars(model) else None
    for attribute in _VECTORS:  # Most of the file, so they are stored once.
        if attribute in record["attributes"] and record["attributes"][attribute] is record["decision"].get("vectors"):
            record["attributes"][attribute] = "vectors"
    return record


def _estimator_from(record: Record) -> Any:
    require(record["class"] in _ESTIMATORS, "class")
    model = _object_from(record, getattr(widemargin, record["class"]))
    n_classes = len(model.classes_) if is_classifier(model) else 0
    decision, model._voting, model._calibration = scoring_from(record, model.n_features_in_, n_classes)
    if "coef_" not in vars(model):  # A linear estimator's decision function is its `coef_` and `intercept_`.
        model._decision, model._gamma = decision, record["gamma"]
    for attribute in _VECTORS:
        if isinstance(vars(model).get(attribute), str):
            setattr(model, attribute, _value_from(record["decision"]["vectors"]))
    if (epsilon := record.get("epsilon")) is not None:  # Versions 1 and 2 have none.
        model._fitted_epsilon = float(epsilon)
    if compression := record.get("compression"):  # Version 1 has none.
        model.compression_ = Compression(**compression)
    if (report := record["solver_report"]) is not None:
        model.solver_report_ = SolverReport(*(report.get(field.name, 0) for field in fields(SolverReport)))
    model._is_locked = True
    return model
