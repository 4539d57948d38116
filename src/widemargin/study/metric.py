"""Which score a study optimizes, and the class weights and threshold that follow from it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import precision_recall_curve

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import CLASSIFICATION, REGRESSION
from widemargin.study.dataset import Dataset
from widemargin.study.options import METRICS, Journal, Options
from widemargin.study.target import class_weights

_RARE_FRACTION = 0.2
_BINARY_METRICS = ("f1", "auc", "average_precision")


class Objective(NamedTuple):
    metric: str | None
    """None for novelty detection."""
    is_balanced: bool = False
    """Whether each class has the same total weight, in the fit and in the threshold."""
    scored_classes: Index = np.empty(0, np.intp)

    def compute_class_weights(self, options: Options, classes: tuple[str, ...], y: NDArray[Any]) -> Floats:
        if not self.is_balanced:
            return class_weights(options.class_weight, classes, y)
        # A class that is too small to evaluate gets no extra weight, since nothing would show the cost.
        counts = np.bincount(y, minlength=len(classes))
        counts = np.where(np.isin(np.arange(len(classes)), self.scored_classes), counts, counts.max())
        return len(y) / (len(self.scored_classes) * counts)


def select_objective(data: Dataset, is_scored: NDArray[np.bool_], options: Options, journal: Journal) -> Objective:
    metric = options.metric
    if metric is not None and METRICS[metric] != data.task:
        raise ValueError(f"--metric {metric} is for {METRICS[metric]}, and the task here is {data.task}.")
    if data.task != CLASSIFICATION:
        return Objective(metric or ("r2" if data.task == REGRESSION else None))
    if metric in _BINARY_METRICS and len(data.classes) > 2:
        raise ValueError(f"--metric {metric} needs a target with two classes, and this one has {len(data.classes)}.")
    labels, counts = np.unique(data.y[is_scored], return_counts=True)
    if options.class_weight is not None or len(labels) < 2:
        return Objective(metric or "accuracy")
    # Of ten equally common classes, each is under a fifth of the rows and none is rare.
    is_rare = counts.min() < min(_RARE_FRACTION * counts.sum(), counts.max() / 2)
    if is_rare and metric not in ("accuracy", "balanced_accuracy"):
        rule = (
            "The classes are weighted equally"
            if _has_own_threshold(options)
            else "Labels are chosen for balanced accuracy"
        )
        journal.note(
            f"Class {data.classes[labels[counts.argmin()]]!r} is only {counts.min() / counts.sum():.1%} of the rows. "
            f"{rule} (--metric accuracy changes that)."
        )
    metric = metric or ("balanced_accuracy" if is_rare else "accuracy")
    return Objective(metric, metric == "balanced_accuracy" or bool(is_rare and metric != "accuracy"), labels)


def _has_own_threshold(options: Options) -> bool:
    return options.sensitivity is not None or options.metric == "f1"


def find_f1_threshold(y: Index, probabilities: Floats) -> float:
    """Return the probability threshold with the highest F1 on these out-of-fold rows."""
    precision, recall, thresholds = precision_recall_curve(y, probabilities)
    best = int((precision * recall / np.maximum(precision + recall, 1e-12))[:-1].argmax())
    return float(thresholds[max(best - 1, 0) : best + 1].mean())
