"""How well scores, probabilities and predicted values match the truth."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.calibration import CalibrationDisplay
from sklearn.metrics import precision_recall_curve, roc_curve

from widemargin.kernels.layout import Floats, Index
from widemargin.plots.number_format import format_to_resolution
from widemargin.plots.style import BLUE, REFERENCE, VERMILION, label_axes, reference_line

Point = tuple[float, float] | None
_CURVE_GRID_SIZE = 500
_SCATTER_GRID_SIZE = 100
_MAX_SAMPLED_POINTS = 1500
_MAX_HORIZONTAL_TICK_CHARACTERS = 20


def _unit_square(ax: Axes, x: str, y: str, point: Point = None) -> None:
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    label_axes(ax, x, y)
    if (legend := ax.get_legend()) is not None:
        legend.remove()
    if point is not None:
        ax.plot(*point, "o", color=VERMILION, markersize=7, zorder=3)


def _simplify_curve(x: Floats, y: Floats, grid_size: int) -> Floats:
    """Round the points to a grid on the unit square, and keep those at which the curve changes direction."""
    points = np.round(np.column_stack([x, y]) * grid_size)
    points = points[np.append(True, np.diff(points, axis=0).any(axis=1))]
    keep = np.ones(len(points), bool)
    keep[1:-1] = np.diff(points, n=2, axis=0).any(axis=1)
    return points[keep] / grid_size


def compute_roc_points(is_positive: NDArray[np.bool_], scores: Floats, grid_size: int) -> Floats:
    """Return rows of (false positive rate, sensitivity), accurate to 1 / `grid_size`."""
    false_positive_rate, sensitivity, _ = roc_curve(is_positive, scores)
    return _simplify_curve(false_positive_rate, sensitivity, grid_size)


def compute_precision_recall_points(is_positive: NDArray[np.bool_], scores: Floats, grid_size: int) -> Floats:
    """Return rows of (recall, precision) for the step curve whose area is the average precision."""
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    return _simplify_curve(recall.repeat(2)[1:-1], precision.repeat(2)[:-2], grid_size)


def roc(ax: Axes, is_positive: NDArray[np.bool_], scores: Floats, point: Point = None) -> None:
    reference_line(ax, (0, 1), (0, 1))
    ax.plot(*compute_roc_points(is_positive, scores, _CURVE_GRID_SIZE).T, color=BLUE, linewidth=2)
    _unit_square(ax, "1 − specificity", "Sensitivity", point)


def precision_recall(ax: Axes, is_positive: NDArray[np.bool_], scores: Floats, point: Point = None) -> None:
    prevalence = float(is_positive.mean())
    reference_line(ax, (0, 1), (prevalence, prevalence))
    ax.plot(*compute_precision_recall_points(is_positive, scores, _CURVE_GRID_SIZE).T, color=BLUE, linewidth=2)
    _unit_square(ax, "Sensitivity (recall)", "Precision", point)


def calibration(ax: Axes, happened: NDArray[np.bool_], probabilities: Floats) -> None:
    bins = int(np.clip(len(happened) // 20, 3, 10))
    reference_line(ax, (0, 1), (0, 1))
    style = {"color": BLUE, "marker": "o", "linewidth": 2}
    CalibrationDisplay.from_predictions(
        happened,
        probabilities.clip(0, 1),
        pos_label=True,
        n_bins=bins,
        strategy="quantile",
        ref_line=False,
        ax=ax,
        curve_kwargs=style,
    )
    _unit_square(ax, "Stated probability", "Share that came true")


def select_scatter_indices(x: Floats, y: Floats) -> Index:
    """Select a regular sample for the density, and a point in every occupied grid cell so that no outlier is lost."""
    sample_indices = np.arange(0, len(x), -(-len(x) // _MAX_SAMPLED_POINTS))
    column, row = (np.round((values - values.min()) / (np.ptp(values) or 1) * _SCATTER_GRID_SIZE) for values in (x, y))
    cells = row * (_SCATTER_GRID_SIZE + 1) + column
    occupied_cells, first_indices = np.unique(cells, return_index=True)
    return np.union1d(sample_indices, first_indices[~np.isin(occupied_cells, cells[sample_indices])])


def _set_full_ticks(axis: Axis) -> None:
    """Label each tick with its whole value, with no offset or multiplier at the end of the axis."""
    low, high = axis.get_view_interval()
    ticks = np.asarray(MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high))
    # The factor keeps a step of 0.0999... from getting the digits of 0.09.
    step = 1.01 * (ticks[1] - ticks[0])
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    labels = [format_to_resolution(tick, step, 1).replace("-", "−") for tick in ticks]
    axis.set_ticks(ticks, labels)
    if axis is axis.axes.xaxis and len(labels) * max(map(len, labels), default=0) > _MAX_HORIZONTAL_TICK_CHARACTERS:
        axis.set_tick_params(labelrotation=40, labelrotation_mode="xtick")


def _plot_errors(ax: Axes, predicted: Floats, y: Floats, y_label: str, highlighted_indices: Index) -> None:
    indices = np.setdiff1d(select_scatter_indices(predicted, y), highlighted_indices)
    ax.scatter(predicted[indices], y[indices], color=BLUE, s=12, linewidths=0, alpha=0.5)
    ax.scatter(predicted[highlighted_indices], y[highlighted_indices], color=VERMILION, s=20, linewidths=0, marker="D")
    ax.autoscale_view()
    _set_full_ticks(ax.xaxis)
    _set_full_ticks(ax.yaxis)
    label_axes(ax, "Predicted", y_label)


def agreement(ax: Axes, actual: Floats, predicted: Floats, highlighted_indices: Index) -> None:
    limits = (min(actual.min(), predicted.min()), max(actual.max(), predicted.max()))
    reference_line(ax, limits, limits)
    _plot_errors(ax, predicted, actual, "Actual", highlighted_indices)


def residuals(ax: Axes, errors: Floats, predicted: Floats, highlighted_indices: Index) -> None:
    ax.axhline(0, **REFERENCE)
    _plot_errors(ax, predicted, errors, "Actual − predicted", highlighted_indices)


def score_histogram(ax: Axes, scores: Floats) -> None:
    ax.stairs(*np.histogram(scores, bins=30), fill=True, color=BLUE)
    ax.axvline(0, color=VERMILION)
    ax.locator_params(nbins=4)
    label_axes(ax, "Score (novel from 0 up)", "Rows")
