"""The records of what estimators and studies share: a decision function, a voting and a calibration."""

from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.model.calibration import Calibration
from widemargin.model.decision import DecisionFunction, GivenKernelExpansion, KernelExpansion, LinearFunction
from widemargin.model.packing import coefficients_of
from widemargin.model.voting import Voting
from widemargin.modelfile.container import Record, require

CALLABLE_KERNEL = (
    "A model with a callable kernel cannot be saved, since a model file holds no code. "
    "Fit with kernel='precomputed' instead."
)


def floats(values: Any, size: int, what: str) -> Floats:
    require(values.shape == (size,) and values.dtype.kind == "f" and np.isfinite(values).all(), what)
    return np.ascontiguousarray(values, np.float64)


def places(values: Any, limit: float, what: str) -> Index:
    require(values.ndim == 1 and values.dtype.kind == "i" and ((values >= 0) & (values < limit)).all(), what)
    return np.ascontiguousarray(values, np.intp)


def decision_record(decision: DecisionFunction) -> Record:
    record = {"intercepts": decision.intercepts}
    if isinstance(decision, LinearFunction):
        return {"kind": "linear", **record, "weights": decision.weights}
    if isinstance(decision, KernelExpansion):
        f = decision.function
        kernel = {"name": f.name, "gamma": f.gamma, "degree": f.degree, "coef0": f.coef0}
        return {
            "kind": "kernel",
            **record,
            "kernel": kernel,
            "vectors": decision.vectors,
            "coef": decision.coef.matrix(),
        }
    if not isinstance(decision, GivenKernelExpansion) or decision.kernel is not None:
        raise ValueError(CALLABLE_KERNEL)
    return {"kind": "precomputed", **record, "columns": decision.columns, "coef": decision.coef.matrix()}


def _matrix(values: Any, shape: tuple[int, int], what: str) -> Any:
    entries = values.data if sp.issparse(values) else values
    require(values.shape == shape and values.dtype in (np.float32, np.float64) and np.isfinite(entries).all(), what)
    return values


def decision_from(record: Record, n_features: int, voting: Voting | None) -> DecisionFunction:
    n_outputs = 1 if voting is None else len(voting.positive)
    intercepts = floats(record["intercepts"], n_outputs, "intercepts")
    if record["kind"] == "linear":
        return LinearFunction(intercepts, _matrix(record["weights"], (n_outputs, n_features), "weights"))
    n_vectors = record["coef"].shape[0]
    coef = coefficients_of(_matrix(record["coef"], (n_vectors, n_outputs), "coef"))
    if record["kind"] == "precomputed":
        columns = None if record["columns"] is None else places(record["columns"], n_features, "columns")
        require(n_vectors == (n_features if columns is None else len(columns)), "columns")
        return GivenKernelExpansion(intercepts, coef, columns)
    kernel = record["kernel"]
    require(record["kind"] == "kernel" and kernel["name"] in ("linear", "poly", "rbf", "sigmoid"), "kernel")
    function = KernelFunction(kernel["name"], float(kernel["gamma"]), int(kernel["degree"]), float(kernel["coef0"]))
    require(
        n_vectors and 0 <= function.degree < 2**31 and np.isfinite([function.gamma, function.coef0]).all(), "kernel"
    )
    vectors = _matrix(record["vectors"], (n_vectors, n_features), "vectors")
    return KernelExpansion(
        intercepts, coef, function, vectors if sp.issparse(vectors) else np.ascontiguousarray(vectors)
    )


def scoring_record(decision: DecisionFunction, voting: Voting | None, calibration: Calibration | None) -> Record:
    return {
        "decision": decision_record(decision),
        "voting": voting and asdict(voting),
        "calibration": calibration and {key: getattr(calibration, key) for key in ("slopes", "offsets", "temperature")},
    }


def scoring_from(
    record: Record, n_features: int, n_classes: int
) -> tuple[DecisionFunction, Voting | None, Calibration | None]:
    """`n_classes` is 0 for a model that has none."""
    voting = calibration = None
    if n_classes:
        require(record["voting"]["n_classes"] == n_classes >= 2, "voting")
        tie_order = tuple(record["voting"].get("tie_order", ()))  # Version 1 has none.
        require(not tie_order or sorted(tie_order) == list(range(n_classes)), "tie_order")
        voting = Voting(n_classes, bool(record["voting"]["against_rest"]), tie_order)
    decision = decision_from(record["decision"], n_features, voting)
    if (sigmoids := record["calibration"]) is not None:
        slopes, offsets = (floats(sigmoids[key], len(decision.intercepts), key) for key in ("slopes", "offsets"))
        temperature = float(sigmoids.get("temperature", 1.0))  # Versions 1 and 2 have none.
        require(0 < temperature < np.inf, "temperature")
        calibration = Calibration(slopes, offsets, temperature)
    return decision, voting, calibration
