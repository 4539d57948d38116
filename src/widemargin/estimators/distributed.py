"""A kernel estimator's fit on rows that stay on a Dask cluster."""

import copy
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor

from widemargin.cluster.blocks import Blocks, Future
from widemargin.cluster.candidates import Candidates
from widemargin.cluster.scan import Labels, Test
from widemargin.estimators.inputs import (
    check_fits,
    checked_weights,
    distinct_labels,
    judge_weights,
    quantities,
    target_column,
)
from widemargin.estimators.prepared import Prepared
from widemargin.estimators.reporting import progress_bar
from widemargin.estimators.sources import BuiltIn
from widemargin.formulations.training import Trained, train
from widemargin.formulations.views import Task
from widemargin.kernels.layout import Floats, Reals
from widemargin.kernels.samples import Matrix
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status

if TYPE_CHECKING:
    from widemargin.estimators.base import KernelEstimator

# Early models only choose the next candidates, so they are solved to this many times `tol`.
_EASE = 30


class _Digest(NamedTuple):
    """A block's targets as a few weighted rows: one for each label, or the least and the greatest quantity."""

    y: NDArray[Any]
    weights: Floats
    counts: Floats
    live_counts: Floats
    """Of the rows whose weight is above zero."""
    n_negative: int


def _digest(X: Matrix, y: Any, sample_weight: Any, estimator: Any) -> _Digest:
    weights = checked_weights(sample_weight, X.shape[0])
    n_negative, weights = int(np.count_nonzero(weights < 0)), np.maximum(weights, 0.0)
    if is_classifier(estimator):
        values = distinct_labels(y := target_column(estimator, y, len(weights)))
        groups = values.searchsorted(y)
    else:
        y = quantities(estimator, y, len(weights)) if is_regressor(estimator) else np.zeros(len(weights))
        live = y[weights > 0] if weights.any() else y
        values = np.array([live.min(), live.max()])
        groups = (y == values[1]).astype(np.intp)
    sums = [np.bincount(groups, each, len(values)).astype(np.float64) for each in (weights, None, weights > 0)]
    return _Digest(values, sums[0], sums[1], sums[2], n_negative)


def _labels(X: Matrix, y: Any, sample_weight: Any, start: int, classes: Any, by_class: Floats) -> Labels:
    given = np.maximum(checked_weights(sample_weight, X.shape[0]), 0.0)
    numbers = np.arange(start, start + len(given))
    if classes is None:
        return Labels(numbers, np.zeros(len(given)) if y is None else np.ravel(y).astype(np.float64), given, given)
    codes = classes.searchsorted(np.ravel(y))
    return Labels(numbers, codes.astype(np.float64), given, given * by_class[codes])


def _survey(estimator: "KernelEstimator", blocks: Blocks, y: Any, weights: Any) -> tuple[list[Future], Reals, Reals]:
    """Check the targets as a fit in memory does. Return the blocks' labels, and each class's rows and weight."""
    has_targets = is_classifier(estimator) or is_regressor(estimator)
    columns = blocks.column(y if has_targets else None, "y"), blocks.column(weights, "sample_weight")
    *parts, n_negative = zip(*blocks.run(_digest, *columns, blocks.share(clone(estimator))), strict=True)
    values, totals, counts, live = map(np.concatenate, parts)
    judge_weights(totals.max(), sum(n_negative))
    targets, totals = estimator._targets(values, totals, counts)
    classes, by_class = getattr(estimator, "classes_", None), getattr(estimator, "class_weight_", np.ones(1))
    groups = np.zeros(len(targets), np.intp) if classes is None else targets.astype(np.intp)
    own = {block: (start, classes, by_class) for block, (start, _) in enumerate(blocks.spans)}
    return blocks.map(_labels, *columns, own=own), np.bincount(groups, live * (totals > 0)), np.bincount(groups, totals)


def _check_room(estimator: Any, blocks: Blocks, n_vectors: float) -> None:
    """A support vector comes with other candidates. Each is held several times, and has a variable in each problem."""
    n_problems = len(estimator.classes_) - 1 if is_classifier(estimator) else 1
    name = "ApproximateSVR" if is_regressor(estimator) else "ApproximateSVC"
    remedy = f"Use {name}, whose size is fixed." if hasattr(estimator, "score") else "Lower nu, or fit on a sample."
    what = f"The exact model is heading for {n_vectors:,.0f} support vectors, so the driver"
    check_fits(n_vectors * (10 * blocks.row_bytes + 500 + 100 * n_problems), what, remedy)


def fit_on_cluster(
    estimator: "KernelEstimator", blocks: Blocks, y: Any, sample_weight: Any, control: Control
) -> Trained:
    """Set the fitted attributes."""
    formulation, (labels, counts, weights) = estimator._formulation(), _survey(estimator, blocks, y, sample_weight)
    present = np.flatnonzero(weights)
    formulation.check(Task(present, present.astype(np.float64), weights[present], estimator._voting))
    _check_room(estimator, blocks, getattr(estimator, "nu", 0.0) * counts.sum())

    candidates, progress = Candidates(blocks, labels, counts, weights), Control()
    with progress_bar(progress, 1.0, type(estimator).__name__) if estimator.verbose else nullcontext():
        data, trained = _close_in(estimator, blocks, candidates, control, progress)
        sampled = data._replace(sample_weights=data.sample_weights * candidates.frequencies)
        if (calibrator := estimator._calibrator(sampled)) is not None:
            train(data.kernel(estimator).matrix, formulation, data.task, data.merger, control, trained, calibrator)
            estimator._calibration = calibrator.calibration
    numbers = candidates.labels.numbers
    estimator.support_ = numbers[estimator.support_].astype(np.int32 if blocks.shape[0] < 2**31 else np.int64)
    estimator.shape_fit_, estimator._trained = blocks.shape, trained.renumbered(numbers[trained.entries.rows])
    return trained


def _close_in(
    estimator: "KernelEstimator", blocks: Blocks, candidates: Candidates, control: Control, progress: Control
) -> tuple[Prepared, Trained]:
    """Fit and renew the candidates in turn. The estimator is left with the last model, numbered as they are."""
    formulation, previous, control = estimator._formulation(), None, copy.copy(control)
    max_steps, left = control.max_steps, 1.0
    while True:
        numbers, targets, given, weights = candidates.labels
        source = BuiltIn(estimator, candidates.X, blocks.variance)
        data = Prepared.of(source, targets, given, weights, estimator._voting, candidates.absent)
        kernel = data.kernel(estimator)
        start = previous and previous.renumbered(numbers.searchsorted(previous.entries.rows))
        eased = formulation if candidates.may_be_final else replace(formulation, tol=_EASE * formulation.tol)
        trained = train(kernel.matrix, eased, data.task, data.merger, control, start)
        if previous is not None:
            trained.steps += previous.steps
            trained.counts.update({name: previous.counts[name] for name in ("rounds", "newton_steps", "kernel_values")})
        previous = trained.renumbered(numbers[trained.entries.rows])
        control.max_steps = max_steps - int(trained.steps.max())
        stopped = np.isin(trained.statuses, [Status.STEP_LIMIT, Status.TIME_LIMIT]).any()
        if stopped and not candidates.are_all_rows:
            trained.gaps[:] = np.inf
        estimator._adopt(data, kernel, trained)
        test = Test(estimator._decision, formulation, estimator._voting, data.task.outputs, trained.tubes)
        if stopped or not candidates.renew(test, np.sort(estimator.support_), formulation.has_room(data.task)):
            return data, trained
        _check_room(estimator, blocks, candidates.projected_support())
        progress.report(done := left * candidates.share / 3)
        left -= done
