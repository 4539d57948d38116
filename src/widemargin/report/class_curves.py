"""Each class's ROC and precision-recall curves against the rest, as points for the page's own small plots.

Matplotlib would take seconds, and megabytes, to draw hundreds of them.
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from widemargin.kernels.layout import Floats
from widemargin.plots.diagnostics import compute_precision_recall_points, compute_roc_points
from widemargin.report.findings import Findings

# The plots in class_curves.html are this many SVG units wide and high.
_GRID_SIZE = 100


class ClassCurves(NamedTuple):
    label: str
    auc: float
    average_precision: float
    prevalence: float
    roc_points: str
    precision_recall_points: str


def _format_points(points: Floats) -> str:
    return " ".join(f"{x * _GRID_SIZE:.0f},{(1 - y) * _GRID_SIZE:.0f}" for x, y in points.tolist())


def compute_class_curves(findings: Findings) -> list[ClassCurves]:
    """Return the curves of every class in the test rows, lowest AUC first. Two classes need only one curve."""
    y, probabilities = findings.y, findings.answers.probabilities
    if y is None or probabilities is None or len(findings.classes) == 2 or y.min() == y.max():
        return []
    curves = []
    for class_index in np.unique(y):
        is_positive, scores = y == class_index, probabilities[:, class_index]
        curves.append(
            ClassCurves(
                findings.classes[class_index],
                roc_auc_score(is_positive, scores),
                average_precision_score(is_positive, scores),
                float(is_positive.mean()),
                _format_points(compute_roc_points(is_positive, scores, _GRID_SIZE)),
                _format_points(compute_precision_recall_points(is_positive, scores, _GRID_SIZE)),
            )
        )
    return sorted(curves, key=lambda curve: curve.auc)
