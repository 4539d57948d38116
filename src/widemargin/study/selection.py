"""Select the optional preprocessing, and the model family for text, by a small cross-validation on the training rows.

Each candidate is scored with untuned models on a subsample of the folds, so the cost is bounded.
"""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline

from widemargin.estimators.classifiers import SVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.regressors import SVR
from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import REGRESSION
from widemargin.search.automatic import subsample_rows
from widemargin.search.grid import SVMSearchCV
from widemargin.study.documents import get_documents
from widemargin.study.options import Options
from widemargin.study.preparing import Preparer
from widemargin.study.skew import find_skewed_inputs, fit_log_transform

if TYPE_CHECKING:
    from widemargin.study.tuning import Training

# Rows in each side of a fold. Linear models get more, since bigrams pay off only on enough rows.
_MAX_KERNEL_ROWS, _MAX_LINEAR_ROWS = 1500, 10_000
_MIN_MISSING_FRACTION = 0.02
Params = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    preparer_params: Params
    use_linear_solver: bool
    """Whether to train `LinearSVC` or `LinearSVR`, whose time is linear in the row count, on text."""


def select_preprocessing(training: "Training", options: Options) -> Selection:
    text_count, params = len(get_documents(training.raw)), Params()
    needs_kernel = (
        options.kernel not in (None, "linear")
        or options.multi_class == "ovo"
        or any(options.has(name) for name in ("nu", "gamma", "approximate"))
    )
    allows_kernel = needs_kernel or (options.kernel is None and text_count < len(training.levels))
    kernels = ["linear"] * (not needs_kernel) + ["rbf"] * allows_kernel

    def select(name: str, values: list[Any], kernels: list[str]) -> None:
        """The first of `values` is the default."""
        if len(values) > 1:
            candidates = [params | {name: value} for value in values]
            params.update(candidates[_select_best(_score_candidates(training, candidates, kernels))])

    select("log_indices", _list_log_candidates(training), kernels)
    select("indicator_indices", _list_indicator_candidates(training), kernels)
    if not text_count:
        return Selection(params, False)
    if tabular_count := len(training.levels) - text_count:
        # Each standardized input is as long as a whole text, so uninformative ones would dominate it.
        select("tabular_weight", [1.0, tabular_count**-0.5 / 2, tabular_count**-0.5 / 10], kernels)
    select("use_bigrams", [False, True], ["linear"])
    if len(kernels) == 2:
        scores = [_score_candidates(training, [params], [kernel], _MAX_KERNEL_ROWS)[0] for kernel in kernels]
        kernels = [kernels[_select_best(np.array(scores))]]
    return Selection(params, kernels == ["linear"])


def _list_log_candidates(training: "Training") -> list[tuple[int, ...]]:
    """No input, every skewed input, and those that the transform correlates more with the target."""
    indices = find_skewed_inputs(training.raw, training.levels)
    if not len(indices):
        return []
    transformed = fit_log_transform(training.raw, indices).apply(training.raw)
    before, after = (_compute_association(np.asarray(raw)[:, indices], training) for raw in (training.raw, transformed))
    return list(dict.fromkeys([(), tuple(indices.tolist()), tuple(indices[after > before].tolist())]))


def _compute_association(values: Floats, training: "Training") -> Floats:
    """For each column, a multiple of the fraction of its variance that the target explains linearly."""
    centered, y = np.nan_to_num(values - np.nanmean(values, axis=0)), training.y
    centered /= np.maximum(np.linalg.norm(centered, axis=0), 1e-150)
    if training.task == REGRESSION:
        return np.abs(y @ centered)
    membership = sp.csr_array((np.bincount(y)[y] ** -0.5, (y, np.arange(len(y)))))
    return np.square(membership @ centered).sum(axis=0)


def _list_indicator_candidates(training: "Training") -> list[tuple[int, ...]]:
    """A missing-value code may be informative, such as 999 for never. The median alone would erase that."""
    if sp.issparse(training.raw):
        return []
    is_often_missing = np.isnan(training.raw).mean(axis=0) >= _MIN_MISSING_FRACTION
    return list(dict.fromkeys([(), tuple(np.flatnonzero(is_often_missing & (training.levels == 0)).tolist())]))


def _score_candidates(
    training: "Training", candidates: list[Params], kernels: list[str], max_rows: int | None = None
) -> Floats:
    """Return the scores of each candidate's best model, with shape (candidates, folds)."""
    y, is_regression = training.y, training.task == REGRESSION
    max_rows = max_rows or (_MAX_KERNEL_ROWS if "rbf" in kernels else _MAX_LINEAR_ROWS)
    folds = [tuple(subsample_rows(rows, max_rows, y, not is_regression) for rows in fold) for fold in training.folds]
    if is_regression:
        y = (y - y.mean()) / (y.std() or 1.0)
        models = {"linear": LinearSVR(loss="squared_epsilon_insensitive", tol=1e-3), "rbf": SVR(C=3.0)}
    else:
        models = {"linear": LinearSVC(tol=1e-3), "rbf": SVC(C=3.0)}
    grid: dict[str, list[Any]] = {
        "prepare": [Preparer(training.levels, **params) for params in candidates],
        "svm": [*map(models.get, kernels)],
    }
    pipeline = Pipeline([(name, steps[0]) for name, steps in grid.items()])
    search = SVMSearchCV(pipeline, grid, scoring=_select_scoring(y, is_regression, folds), cv=folds, refit=False)
    with warnings.catch_warnings(action="ignore"):  # They would be about models that the user does not get.
        results = search.fit(training.raw, y).cv_results_
    scores = np.column_stack([results[f"split{fold}_test_score"] for fold in range(len(folds))])
    scores = np.nan_to_num(scores, nan=-1e100).reshape(len(candidates), len(kernels), len(folds))
    return scores[np.arange(len(candidates)), scores.mean(axis=2).argmax(axis=1)]


def _select_scoring(y: Any, is_regression: bool, folds: list[tuple[Index, ...]]) -> str:
    if is_regression:
        return "neg_mean_squared_error"
    # Accuracy ties on a rare class.
    return "roc_auc" if y.max() == 1 and all(np.ptp(y[held_out]) for _, held_out in folds) else "accuracy"


def _select_best(scores: Floats) -> int:
    """Return the index of the best candidate, or 0 unless it beats that one by half a standard error."""
    best = int(scores.mean(axis=1).argmax())
    gains = scores[best] - scores[0]
    return best if gains.mean() > gains.std() / np.sqrt(max(len(gains) - 1, 1)) / 2 else 0
