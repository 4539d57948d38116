"""Scores, and their 95% intervals.

Every score is written for many weightings of the rows at once, so the bootstrap is a few matrix products.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import NOVELTY, REGRESSION, Answers
from widemargin.report.findings import Estimate
from widemargin.study.intervals import Z_SCORE, Measure, PseudoRows, bootstrap_intervals, compute_effective_size, wilson

_RANGES = {"r2": (-np.inf, 1.0), "rmse": (0.0, np.inf), "mae": (0.0, np.inf), "log_loss": (0.0, np.inf)}


def _mean(values: Floats) -> Measure:
    return lambda weights: weights @ values / weights.sum(axis=1)


def _average(measures: list[Measure]) -> Measure:
    """Of those that a weighting leaves defined."""

    def average(weights: Floats) -> Floats:
        scores = np.array([measure(weights) for measure in measures])
        return np.nansum(scores, axis=0) / np.isfinite(scores).sum(axis=0)

    return average


def _ranking(positive: NDArray[np.bool_], scores: Floats) -> tuple[Measure, Measure]:
    """The area under the ROC curve, and average precision."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    sides = [sp.csr_array((side * 1.0, (ranks, np.arange(len(ranks))))) for side in (positive, ~positive)]

    def auc(weights: Floats) -> Floats:
        hits, misses = (side @ weights.T for side in sides)
        return (misses * (hits.cumsum(axis=0) - hits / 2)).sum(axis=0) / (hits.sum(axis=0) * misses.sum(axis=0))

    def average_precision(weights: Floats) -> Floats:
        hits, misses = (side @ weights.T for side in sides)
        precision = hits.cumsum(axis=0) / np.maximum((hits + misses).cumsum(axis=0), 1e-300)
        return (hits * precision).sum(axis=0) / hits.sum(axis=0)

    return auc, average_precision


def log_losses(y: Index, probabilities: Floats) -> Floats:
    return -np.log(np.maximum(probabilities[np.arange(len(y)), y], 1e-15))


def _recall(y: Index, predictions: Index, label: int) -> Measure:
    own, found = 1.0 * (y == label), 1.0 * ((y == label) & (predictions == label))
    return lambda weights: weights @ found / (weights @ own)


def _measures(task: str, n_classes: int, y: NDArray[Any], answers: Answers) -> dict[str, Measure]:
    if task == REGRESSION:
        errors, centred = answers.predictions - y, y - y.mean()
        squared, mean, second = _mean(errors**2), _mean(centred), _mean(centred**2)
        return {
            "r2": lambda weights: 1 - squared(weights) / (second(weights) - mean(weights) ** 2),
            "rmse": lambda weights: np.sqrt(squared(weights)),
            "mae": _mean(np.abs(errors)),
        }
    measures = {"balanced_accuracy": _average([_recall(y, answers.predictions, k) for k in np.unique(y)])}
    if n_classes == 2:
        measures["auc"], average_precision = _ranking(y == 1, answers.scores)
        if task != NOVELTY:
            measures["average_precision"] = average_precision
    if (probabilities := answers.probabilities) is not None:
        if n_classes > 2:
            measures["auc"] = _average([_ranking(y == k, probabilities[:, k])[0] for k in np.unique(y)])
        measures["log_loss"] = _mean(log_losses(y, probabilities))
    return measures


def _shares(task: str, n_classes: int, y: NDArray[Any], predictions: Any) -> dict[str, NDArray[np.bool_]]:
    """The scores that are a share of right answers, and the rows that each is a share of."""
    shares = {} if task in (REGRESSION, NOVELTY) else {"accuracy": np.ones(len(y), bool)}
    if n_classes == 2:
        shares |= {"sensitivity": y == 1, "specificity": y == 0}
        if task != NOVELTY:
            shares["precision"] = predictions == 1
    return {name: rows for name, rows in shares.items() if rows.any()}


def _estimate_f1(y: Index, predictions: Index, units: Index) -> Estimate:
    """F1 increases with the Jaccard index, which is a proportion and so has a Wilson interval."""
    rows = (y == 1) | (predictions == 1)
    return Estimate(*(2 * jaccard / (1 + jaccard) for jaccard in wilson((y == predictions)[rows], units[rows])))


def scores_on(
    task: str, n_classes: int, y: NDArray[Any] | None, answers: Answers, include_f1: bool = False
) -> dict[str, float]:
    """Those that these rows leave undefined are left out. `y` is None for novelty detection without labels."""
    if y is None:
        return {"flagged": float(answers.predictions.mean())}
    right = answers.predictions == y
    scores = {name: right[rows].mean() for name, rows in _shares(task, n_classes, y, answers.predictions).items()}
    if include_f1 and y.any():
        scores["f1"] = _estimate_f1(y, answers.predictions, np.arange(len(y))).value
    with np.errstate(all="ignore"):
        scores |= {name: f(np.ones((1, len(y))))[0] for name, f in _measures(task, n_classes, y, answers).items()}
    return {name: float(value) for name, value in scores.items() if np.isfinite(value)}


def estimates_on(
    task: str,
    n_classes: int,
    y: NDArray[Any] | None,
    answers: Answers,
    units: Index,
    seed: int,
    include_f1: bool = False,
) -> dict[str, Estimate]:
    """The scores with their intervals: Wilson's for a share, and for the rest a bootstrap over whole units."""
    units = np.unique(units, return_inverse=True)[1]
    if y is None:
        return {"flagged": wilson(answers.predictions == 1, units)}
    right, scores = answers.predictions == y, scores_on(task, n_classes, y, answers)
    shares = _shares(task, n_classes, y, answers.predictions)
    estimates = {name: wilson(right[rows], units[rows]) for name, rows in shares.items()}
    if include_f1 and y.any():
        estimates["f1"] = _estimate_f1(y, answers.predictions, units)
    all_y, all_answers, prior = _append_pseudo_rows(task, y, answers, units)
    with np.errstate(all="ignore"):
        measures = {name: f for name, f in _measures(task, n_classes, all_y, all_answers).items() if name in scores}
        for name, interval in bootstrap_intervals(measures, scores, units, prior, seed).items():
            estimates[name] = _clip_estimate(name, scores[name], *interval)
    return estimates


def _clip_estimate(name: str, value: float, low: float, high: float) -> Estimate:
    return Estimate(value, *np.clip([low, high], *_RANGES.get(name, (0.0, 1.0))).tolist())


def widen_estimate(name: str, estimate: Estimate, deviation: float) -> Estimate:
    """Add an independent error with this standard `deviation` to the interval."""
    value, low, high = estimate
    below, above = np.hypot([value - low, high - value], Z_SCORE * deviation)
    return _clip_estimate(name, value, value - below, value + above)


def _append_pseudo_rows(
    task: str, y: NDArray[Any], answers: Answers, units: Index
) -> tuple[NDArray[Any], Answers, PseudoRows]:
    """Append a wrong and a right row for each class in `y`, or a large and a zero error in regression."""
    if task == REGRESSION:
        errors, extreme = np.abs(answers.predictions - y), y[np.abs(y - y.mean()).argmax()]
        # A small sample seldom shows the tail of the errors, which dominates their mean square.
        predictions = np.array([y.mean() + 4 * np.sqrt(np.square(errors).mean()), extreme])
        prior = PseudoRows(0.5, np.sqrt([len(y) / compute_effective_size(errors, units)]))
        return np.append(y, [y.mean(), extreme]), Answers.joined([answers, Answers(predictions, predictions)]), prior
    labels, hits = np.unique(y), 1.0 * (answers.predictions == y)
    sizes = [np.count_nonzero(y == k) / compute_effective_size(hits[y == k], units[y == k]) for k in labels]
    pseudo_y, is_right = np.tile(labels, 2), np.repeat([False, True], len(labels))
    scores = np.where((pseudo_y == 1) == is_right, np.inf, -np.inf)
    probabilities = None
    if answers.probabilities is not None:
        class_count = answers.probabilities.shape[1]
        lowest = min(answers.probabilities[np.arange(len(y)), y].min(), 1 / (len(y) + class_count))
        true_class = np.where(is_right, 1.0, lowest)[:, None]
        is_true_class = pseudo_y[:, None] == np.arange(class_count)
        probabilities = np.where(is_true_class, true_class, (1 - true_class) / (class_count - 1))
    pseudo_answers = Answers(np.where(is_right, pseudo_y, -1), scores, probabilities)
    prior = PseudoRows(0.6 / max(len(labels), 2), np.array(sizes))
    return np.append(y, pseudo_y), Answers.joined([answers, pseudo_answers]), prior
