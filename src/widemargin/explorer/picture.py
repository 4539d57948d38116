"""Fit the page's model, and describe it as lines, shading and metrics."""

import base64
import time
import warnings
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from widemargin.explorer.request import FitRequest
from widemargin.explorer.snippet import format_data_code, format_model_code, format_model_expression
from widemargin.inspection.fitted import Fitted
from widemargin.inspection.geometry import Inspection
from widemargin.kernels.layout import Floats, Index
from widemargin.model.voting import Voting
from widemargin.plots.landscape import Landscape, own_scores
from widemargin.solvers.control import Control

TIME_LIMIT = 2.0
_CURVE_POINT_COUNT = 400
# The grid subdivides the cells of the lifted view's mesh.
_MESH_CELL_COUNTS = (32, 24)
_MAX_GRID_VALUES = 2_000_000


def _convert_to_json(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _normalize_lines(request: FitRequest, lines: list[Floats]) -> list[Any]:
    """Convert to fractions of each axis, which need few digits in any unit."""
    origin = request.bounds[:, 0]
    spans = np.ptp(request.bounds, axis=1)
    return [np.clip((line - origin) / spans, -50, 50).round(4).tolist() for line in lines]


def _compute_scores(fitted: Fitted, X: Floats) -> Floats:
    return fitted.scores(fitted.features(X)) if len(X) else np.empty((len(fitted.keys), 0))


def _describe_curve(request: FitRequest, inspection: Inspection, epsilon: float) -> dict[str, Any]:
    xs = np.linspace(request.bounds[0, 0], request.bounds[0, 1], _CURVE_POINT_COUNT)
    ys = _compute_scores(inspection.fitted, xs[:, None])[0]
    curve, *tube = _normalize_lines(request, [np.column_stack([xs, ys + shift]) for shift in (0, -epsilon, epsilon)])
    predictions = inspection.scores[0], _compute_scores(inspection.fitted, request.test[:, :1])[0]
    scores = [
        _convert_to_json(r2_score(points[:, 1], predicted)) if len(points) > 1 else None
        for points, predicted in zip((request.train, request.test), predictions, strict=True)
    ]
    return {"boundaries": [curve], "margins": [[0, tube]], "metric": "R²", "scores": scores, "epsilon": epsilon}


def _select_subdivision(request: FitRequest, fitted: Fitted) -> int:
    """Return the grid cells per mesh cell side: fewer if each grid point needs many scores or Python kernel values."""
    values_per_point = len(fitted.keys)
    if callable(request.arguments.values.get("kernel")):
        values_per_point += getattr(fitted.svm, "n_components", len(request.train))
    return int(np.clip(np.sqrt(_MAX_GRID_VALUES / values_per_point / np.prod(_MESH_CELL_COUNTS)), 2, 4))


def _compute_metrics(
    request: FitRequest, voting: Voting | None, class_indices: Index, split_scores: list[Floats]
) -> dict[str, Any]:
    if voting is None:
        is_counted = [scores[0] >= 0 for scores in split_scores]
        metrics: dict[str, Any] = {"metric": "inliers", "outliers": (~np.concatenate(is_counted)).tolist()}
    else:
        is_counted = [
            class_indices[voting.choose(np.ascontiguousarray(scores))] == points[:, 2]
            for scores, points in zip(split_scores, (request.train, request.test), strict=True)
        ]
        metrics = {"metric": "accuracy"}
    return metrics | {"scores": [mask.mean() if len(mask) else None for mask in is_counted]}


def _describe_shading(request: FitRequest, landscape: Landscape, class_indices: Index) -> dict[str, Any]:
    if request.use_vector_shading:
        bands = landscape.compute_bands(class_indices)
        return {"bands": [[color, _normalize_lines(request, polygons)] for color, polygons in bands]}
    pixels = base64.b64encode(landscape.shading(class_indices)[::-1].tobytes()).decode()
    return {"shading": [len(landscape.xs), len(landscape.ys), pixels]}


def _describe_regions(request: FitRequest, inspection: Inspection) -> dict[str, Any]:
    fitted = inspection.fitted
    voting = fitted.svm._voting
    subdivision = _select_subdivision(request, fitted)
    xs, ys = (
        np.linspace(start, stop, subdivision * cell_count + 1)
        for (start, stop), cell_count in zip(request.bounds, _MESH_CELL_COUNTS, strict=True)
    )
    grid_scores = _compute_scores(fitted, np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2))
    landscape = Landscape.of(xs, ys, voting, grid_scores)
    # A class whose points were all deleted is not in `classes_`.
    class_indices = np.array(
        [0, 1] if voting is None else [request.classes.index(label) for label in fitted.svm.classes_]
    )
    split_scores = [inspection.scores, _compute_scores(fitted, request.test[:, :2])]
    picture = {
        **_compute_metrics(request, voting, class_indices, split_scores),
        **_describe_shading(request, landscape, class_indices),
        "boundaries": _normalize_lines(request, landscape.boundaries()),
        "margins": [
            [int(class_index), _normalize_lines(request, lines)]
            for class_index, lines in zip(class_indices, landscape.margins(), strict=False)
        ],
    }
    if request.lifted_class is not None:
        row = 1 if len(class_indices) == 2 else int(np.argmax(class_indices == request.lifted_class))
        mesh, *heights = (own_scores(voting or Voting(2), scores)[row] for scores in (grid_scores, *split_scores))
        picture["lift"] = {
            "classIndex": 0 if voting is None else int(class_indices[row]),
            "mesh": mesh.reshape(len(ys), len(xs))[::subdivision, ::subdivision].tolist(),
            "boundaries": _normalize_lines(request, Landscape.of(xs, ys, None, mesh[None]).boundaries()),
            "heights": np.concatenate(heights).tolist(),
        }
    return picture


def compute_picture(request: FitRequest, control: Control) -> dict[str, Any]:
    """Fit and describe the model. Per-point lists have the training points first, then any test points.

    Raises `Cancelled` if `control` is cancelled. Not thread-safe, since it captures warnings.
    """
    model = request.build_model()
    X, y = request.split_points(request.train)
    svm = model[-1] if request.is_scaled else model
    svm._parent_control = control
    svm.max_time = TIME_LIMIT
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        start_time = time.perf_counter()
        model.fit(X, y)
        seconds = time.perf_counter() - start_time
    control.check_cancelled()
    fitted = Fitted.of(model)
    inspection = Inspection(fitted, fitted.features(X), y)
    problems = inspection.placed()
    roles = np.empty(len(X), object)
    max_violations = np.full(len(X), -1.0)
    for problem in problems:  # A point's role comes from the problem in which its margin violation is largest.
        violations = problem.hinge + problem.binding
        is_larger = violations > max_violations[problem.rows]
        roles[problem.rows[is_larger]] = problem.role[is_larger]
        max_violations[problem.rows[is_larger]] = violations[is_larger]
    notes = [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)]
    if svm.fit_status_ and seconds >= TIME_LIMIT:
        hint = (
            "The classes overlap too much: raise ν." if request.model_name == "NuSVC" else "Lower C, gamma or degree."
        )
        notes = [f"The fit was stopped after {TIME_LIMIT:g} s, so this is not the optimum. {hint}"]
    if request.is_regression:
        picture = _describe_curve(request, inspection, problems[0].epsilon or 0.0)
    else:
        picture = _describe_regions(request, inspection)
    return picture | {
        "support": getattr(svm, "support_", np.flatnonzero(max_violations > 0)).tolist(),
        "roles": roles.tolist(),
        "width": _convert_to_json(problems[0].width) if len(problems) == 1 else None,
        "problemCount": len(problems),
        "seconds": seconds,
        "notes": notes,
        "model": format_model_expression(request),
        "code": [format_data_code(request), format_model_code(request)],
    }
