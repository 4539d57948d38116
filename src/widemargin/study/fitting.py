"""Fit everything that is learned from one training set, and predict its test rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from widemargin.estimators.inputs import check_fits
from widemargin.kernels.layout import Index
from widemargin.model.threshold import Threshold
from widemargin.model.whole import NOVELTY, REGRESSION, Answers, WholeModel
from widemargin.study.conformal import compute_half_width
from widemargin.study.dataset import Dataset
from widemargin.study.metric import Objective, find_f1_threshold
from widemargin.study.options import Journal, Options
from widemargin.study.sensitivity import cut_for
from widemargin.study.splitting import PARTS, Split
from widemargin.study.tuning import Training, Tuned, fit_novelty, linear_baseline, tune, with_cut

# From these sizes on, the work is long enough to show progress, and to suggest a low-rank kernel.
_LONG_ROWS, _LONG_CELLS, _HUGE_ROWS = 2000, 500_000, 200_000


@dataclass(frozen=True, eq=False)
class Fit:
    data: Dataset
    """With the categories and ranges of the training rows."""
    training: Training
    tuned: Tuned
    model: WholeModel
    reference_threshold: Threshold | None
    """The threshold against which the cost of the chosen one is measured."""
    has_enough_positives: bool
    """Whether the threshold can promise `options.sensitivity`."""

    @property
    def half_width(self) -> float:
        """The half-width of a regression model's prediction intervals."""
        rows = get_validated_rows(self.tuned)
        return compute_half_width(self.tuned.held_answers(rows).predictions - self.training.y[rows])


class Predictions(NamedTuple):
    """The results on test rows, from a model and the baseline that were fitted without them."""

    answers: Answers
    reference: Answers
    """With the reference threshold."""
    linear: Answers | None
    half_widths: Any


def get_validated_rows(tuned: Tuned) -> Index:
    """Return the training rows that have out-of-fold scores."""
    return np.flatnonzero(~np.isnan(tuned.held_out).all(axis=0))


@contextmanager
def _record_warnings(journal: Journal) -> Iterator[None]:
    """Pass warnings to `journal`, so that the report shows them too."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    for warning in caught:
        if issubclass(warning.category, UserWarning):
            journal.warn(" ".join(str(warning.message).split()))


@dataclass(frozen=True, eq=False)
class Fitter:
    """The procedure that is evaluated. It sees only the training rows of each split."""

    options: Options
    objective: Objective
    show_progress: bool

    def fit_split(self, data: Dataset, split: Split, journal: Journal) -> Fit:
        options, data = self.options, data.as_seen_in(split.train)
        y = data.y[split.train]
        weights = self.objective.compute_class_weights(options, data.classes, y)
        training = Training(data.task, data.raw[split.train], y, data.inputs.levels, split.folds, weights)
        training = replace(training, metric=self.objective.metric)
        if len(y) > _HUGE_ROWS and data.task != NOVELTY and not options.approximate:
            journal.note("An exact model of this many rows can take hours. --approximate is far quicker.")
        check_fits(
            16 * len(weights) ** 2 * len(y), f"Scoring every pair of {len(weights):,} classes", "Use fewer classes."
        )
        with _record_warnings(journal):
            is_novelty = data.task == NOVELTY
            tuned = fit_novelty(training, options) if is_novelty else tune(training, options, self._is_long(training))
        reference = tuned.head.threshold
        if self.objective.is_balanced and options.sensitivity is None:
            reference = Threshold.weighted(np.ones(len(weights)))
        tuned, has_enough_positives = self._select_threshold(tuned, training)
        return Fit(data, training, tuned, _build_model(data, tuned), reference, has_enough_positives)

    def predict_test_rows(self, fit: Fit, raw: Any) -> Predictions:
        answers = reference = fit.model.answers(raw)
        if fit.reference_threshold is not None and answers.probabilities is not None:
            reference = answers._replace(predictions=fit.reference_threshold.choose(answers.probabilities))
        linear = None
        if fit.data.task != NOVELTY:
            with warnings.catch_warnings(action="ignore"):  # They would be about a model that the user does not get.
                baseline = linear_baseline(fit.training, self._is_long(fit.training))
            linear = _build_model(fit.data, self._select_threshold(baseline, fit.training)[0]).answers(raw)
        half_widths = np.full(len(answers.scores), fit.half_width if fit.data.task == REGRESSION else np.nan)
        return Predictions(answers, reference, linear, half_widths)

    def _is_long(self, training: Training) -> bool:
        return self.show_progress and (len(training.y) > _LONG_ROWS or training.raw.size > _LONG_CELLS)

    def _select_threshold(self, tuned: Tuned, training: Training) -> tuple[Tuned, bool]:
        """Set a threshold for a sensitivity or for F1. Also return whether the sensitivity can be promised."""
        sensitivity = self.options.sensitivity
        if sensitivity is None and self.objective.metric != "f1":
            return tuned, True
        rows = get_validated_rows(tuned)
        y, probabilities = training.y[rows], tuned.held_answers(rows).probabilities
        if probabilities is None or not y.any():
            option = "--metric f1" if sensitivity is None else "--sensitivity"
            raise ValueError(f"{option}: no positive row was held out in training, so no threshold can be set.")
        if sensitivity is None:
            return with_cut(tuned, find_f1_threshold(y, probabilities[:, 1])), True
        sample_size = round(np.count_nonzero(training.y) / (PARTS - 1))
        cut, has_enough_positives = cut_for(probabilities[y == 1, 1], sensitivity, sample_size)
        return with_cut(tuned, cut), has_enough_positives


def _build_model(data: Dataset, tuned: Tuned) -> WholeModel:
    preprocessing, decision, table = tuned.pipeline[0].preprocessing_, tuned.pipeline[-1]._decision, data.table
    about = (data.classes, data.target, tuple(data.copied), tuple(table.names), table.named, table.encoding)
    return WholeModel(data.task, data.inputs, preprocessing, decision, tuned.head, *about)


def pool_predictions(parts: list[Predictions], order: Index) -> Predictions:
    """Concatenate the outer folds' predictions, and put the rows in `order`."""

    def pool(answers: list[Answers]) -> Answers:
        pooled = Answers.joined(answers).take(order)
        if len(parts) > 1 and pooled.probabilities is not None and pooled.probabilities.shape[1] == 2:
            # Each fold's decision function has its own scale, and only the calibrated log-odds are comparable.
            return pooled._replace(scores=logit(np.clip(pooled.probabilities[:, 1], 1e-300, 1 - 1e-16)))
        return pooled

    answers, reference, linear, half_widths = map(list, zip(*parts, strict=True))
    pooled_linear = None if linear[0] is None else pool(linear)
    return Predictions(pool(answers), pool(reference), pooled_linear, np.concatenate(half_widths)[order])
