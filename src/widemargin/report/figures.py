"""The report's drawings, as SVG. They hold none of the user's text, which the page sets in the reader's own fonts."""

import io
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import NOVELTY, REGRESSION
from widemargin.plots import diagnostics
from widemargin.plots.search import heat_map
from widemargin.report.cases import compute_errors, select_largest_errors
from widemargin.report.findings import Findings

_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "widemargin", "font.size": 11, "text.usetex": False}


class Drawing(NamedTuple):
    title: str
    caption: str
    svg: str


def _drawing(title: str, caption: str, draw: Callable[[Axes], None], wide: bool = False) -> Drawing:
    colours = {name: value for name, value in rcParamsDefault.items() if "color" in name}
    with rc_context(colours | _STYLE):
        figure = Figure((4.8, 3.9) if wide else (3.5, 3.2), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(
            text := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = text.getvalue()
    # Group ids would repeat across the page, and the style sheet would reach all of it.
    svg = re.sub(
        r'(?<=<g) id="[^"]*"|<style.*?</style>| xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], flags=re.S
    )
    svg = re.sub(r"font-family: [^;\"]*;?", "", svg)
    return Drawing(title, caption, svg.replace("<svg", f'<svg role="img" aria-label="{title}"', 1))


def _draw_errors(actual: Floats, predicted: Floats) -> list[Drawing]:
    errors = compute_errors(actual, predicted)
    points: Any = {"predicted": predicted, "highlighted_indices": select_largest_errors(errors)}
    return [
        _drawing(
            "Agreement",
            "A perfect model follows the dashed line. Diamonds are the largest errors.",
            partial(diagnostics.agreement, actual=actual, **points),
        ),
        _drawing(
            "Residuals",
            "Above the line, the prediction was too low. A bend or a funnel shows a pattern missed.",
            partial(diagnostics.residuals, errors=errors, **points),
        ),
    ]


def _draw_binary_curves(findings: Findings, is_positive: NDArray[np.bool_]) -> list[Drawing]:
    value = {name: estimate.value for name, estimate in findings.scores.items()}
    ranking: Any = {"is_positive": is_positive, "scores": findings.answers.scores}
    caption = "The dot is the threshold in use; the dashed line is chance."
    roc = partial(diagnostics.roc, **ranking, point=(1 - value["specificity"], value["sensitivity"]))
    drawings = [_drawing("ROC curve", caption, roc)]
    if findings.task != NOVELTY:
        point = (value["sensitivity"], value["precision"]) if "precision" in value else None
        precision_recall = partial(diagnostics.precision_recall, **ranking, point=point)
        drawings.append(_drawing("Precision and recall", caption, precision_recall))
    return drawings


def _draw_calibration(y: Index, probabilities: Floats) -> Drawing:
    is_binary = probabilities.shape[1] == 2
    outcomes = y == 1 if is_binary else y == probabilities.argmax(axis=1)
    confidences = probabilities[:, 1] if is_binary else probabilities.max(axis=1)
    caption = f"For the {'positive' if is_binary else 'likeliest'} class. Honest probabilities follow the dashed line."
    return _drawing("Calibration", caption, lambda ax: diagnostics.calibration(ax, outcomes, confidences))


def curves(findings: Findings) -> list[Drawing]:
    """Draw the figures of the whole model. `class_curves` has those of each class."""
    y, (predictions, scores, probabilities) = findings.y, findings.answers
    drawings = []
    if findings.task == NOVELTY:
        histogram = partial(diagnostics.score_histogram, scores=scores)
        drawings.append(_drawing("Scores", "Rows right of the line are called novel.", histogram))
    if y is None:
        return drawings
    if findings.task == REGRESSION:
        return _draw_errors(y, predictions)
    if y.min() == y.max():
        return drawings
    if len(findings.classes) == 2:
        drawings += _draw_binary_curves(findings, y == 1)
    if probabilities is not None:
        drawings.append(_draw_calibration(y, probabilities))
    return drawings


def heat_maps(findings: Findings) -> list[Drawing]:
    """One for all training rows, and one for the subsample that a large search began on."""
    tried = [trial for trial in findings.tried if np.isfinite(trial["score"])]
    if len(tried) < 2:
        return []
    firmness = "C" if "C" in findings.params else "nu"

    def cell(params: dict[str, Any]) -> tuple[Any, Any]:
        params = findings.params | params
        return "linear" if params["kernel"] == "linear" else params["gamma"], params[firmness]

    sizes, drawings = sorted({trial["rows"] for trial in tried}), []
    for rows in dict.fromkeys([sizes[0], sizes[-1]]):
        scores = {cell(trial): trial["score"] for trial in tried if trial["rows"] == rows}
        last = rows == sizes[-1]
        caption = f"Mean {findings.scoring} on folds of {rows:,} training rows. Blank cells were not tried."
        draw = partial(heat_map, scores=scores, x="gamma", y=firmness, chosen=cell({}) if last else None)
        title = "Settings tried" if last else "First round, on a sample"
        drawings.append(_drawing(title, caption + " The frame marks the choice." * last, draw, wide=True))
    return drawings
