"""Choose how a study is evaluated, and produce the saved model and its held-out predictions."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from widemargin.model.whole import NOVELTY
from widemargin.report.evaluation import Method
from widemargin.report.findings import ClassResult, Estimate, Importance
from widemargin.report.wording import settings
from widemargin.study.dataset import Dataset
from widemargin.study.fitting import Fit, Fitter, Predictions, get_validated_rows, pool_predictions
from widemargin.study.importance import MOST_COLUMNS, average_importances, importances
from widemargin.study.judging import TestPart
from widemargin.study.leaks import most_related
from widemargin.study.measures import scores_on, widen_estimate
from widemargin.study.options import Journal, Options
from widemargin.study.splitting import Split, Splitter

# Nested cross-validation tunes six times. It is used where a fifth of the rows would be too few to score.
_MAX_SMALL_ROWS, _MAX_SMALL_CELLS = 2000, 2_000_000
_MAX_IMBALANCED_ROWS, _MIN_CLASS_ROWS = 5000, 150


@dataclass(frozen=True, eq=False)
class Plan:
    method: Method
    final: Split
    """The saved model's split."""
    outer: list[Split]
    """The splits whose test rows are scored. Empty if the saved model is scored itself."""

    @property
    def test_rows(self) -> Any:
        return np.sort(np.concatenate([split.test for split in self.outer or [self.final]]))


@dataclass(frozen=True, eq=False)
class Evaluation:
    fit: Fit
    """The saved model's."""
    predictions: Predictions
    importances: list[Importance]
    instability: dict[Any, float] = field(default_factory=dict)
    """For each key of `_score_inner_folds`, the RMS difference between the saved model and the outer folds' models."""

    def widen_scores(self, scores: dict[str, Estimate]) -> dict[str, Estimate]:
        """Return intervals for the saved model, which is not one of the models that were scored."""
        return {name: self._widen(name, name, estimate) for name, estimate in scores.items()}

    def widen_class_results(self, results: list[ClassResult]) -> list[ClassResult]:
        return [
            result._replace(
                sensitivity=result.sensitivity and self._widen("sensitivity", (index, True), result.sensitivity),
                specificity=result.specificity and self._widen("specificity", (index, False), result.specificity),
            )
            for index, result in enumerate(results)
        ]

    def _widen(self, name: str, key: Any, estimate: Estimate) -> Estimate:
        return widen_estimate(name, estimate, self.instability[key]) if key in self.instability else estimate


def _is_small(data: Dataset) -> bool:
    has_rare_class = len(data.classes) == 2 and np.bincount(data.y).min() < _MIN_CLASS_ROWS
    max_rows = _MAX_IMBALANCED_ROWS if has_rare_class else _MAX_SMALL_ROWS
    return len(data.y) <= max_rows and data.raw.size <= _MAX_SMALL_CELLS


def plan_evaluation(data: Dataset, splitter: Splitter, options: Options) -> Plan:
    if options.test is not None:
        return Plan(Method.TEST_FILE, splitter.split_for_refit(), [])
    if options.holdout or data.task == NOVELTY or not _is_small(data):
        return Plan(Method.HOLDOUT, splitter.split_holdout(), [])
    if splitter.ordering is not None:  # The earliest rows have nothing before them to train on.
        outer = [splitter.split_holdout()]
        return Plan(Method.HOLDOUT, splitter.split_for_refit(), outer)
    outer = splitter.split_nested()
    return Plan(Method.NESTED, splitter.split_for_refit(), outer)


def run_evaluation(data: Dataset, plan: Plan, test: TestPart, fitter: Fitter, journal: Journal) -> Evaluation:
    """`test` holds the test file's rows or `plan.test_rows`."""
    final = fitter.fit_split(data, plan.final, journal)
    journal.show(f"Chose {settings(final.tuned.params)}.")
    indices, seed = most_related(data, plan.final.train, MOST_COLUMNS), fitter.options.seed
    if not plan.outer:
        predictions = fitter.predict_test_rows(final, test.raw)
        return Evaluation(final, predictions, importances(final.model, test.raw, test.y, indices, seed))
    parts, fold_importances, inner_scores = [], [], []
    for split in plan.outer:
        fit = fitter.fit_split(data, split, Journal())  # Only the saved model's warnings concern the user.
        raw = fit.data.raw[split.test]
        inner_scores.append(_score_inner_folds(fit))
        parts.append(fitter.predict_test_rows(fit, raw))
        fold_importances.append(importances(fit.model, raw, data.y[split.test], indices, seed))
    order = np.argsort(np.concatenate([split.test for split in plan.outer]))
    # Inner scores share most of their rows, so their differences show the instability of the fit and little else.
    instability = {
        key: float(np.sqrt(np.mean([(scores.get(key, value) - value) ** 2 for scores in inner_scores])))
        for key, value in (_score_inner_folds(final) if plan.method == Method.NESTED else {}).items()
    }
    return Evaluation(final, pool_predictions(parts, order), average_importances(fold_importances), instability)


def _score_inner_folds(fit: Fit) -> dict[Any, float]:
    """Return the out-of-fold scores by name, and each class's accuracy by (index, whether on its own rows)."""
    rows, class_count = get_validated_rows(fit.tuned), len(fit.data.classes)
    y, answers = fit.training.y[rows], fit.tuned.held_answers(rows)
    scores: dict[Any, float] = {}
    scores.update(scores_on(fit.data.task, class_count, y, answers, fit.training.metric == "f1"))
    for index, is_member in product(range(class_count), (True, False)):
        if (selected := (y == index) == is_member).any():
            scores[index, is_member] = float(np.mean((answers.predictions[selected] == index) == is_member))
    return scores


def score_random_split(data: Dataset, fitter: Fitter) -> dict[str, float]:
    """Return the cross-validated scores when groups and time are ignored."""
    split = Splitter(data, None, None, fitter.options.seed, Journal()).split_for_refit()
    scores = _score_inner_folds(fitter.fit_split(data, split, Journal()))
    return {name: value for name, value in scores.items() if isinstance(name, str)}
