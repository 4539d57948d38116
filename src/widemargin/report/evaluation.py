"""Sentences on how the scores were obtained: the split, the threshold and the prediction intervals."""

from enum import StrEnum
from typing import Any

from widemargin.report.findings import Estimate
from widemargin.report.wording import SCORES, amount, figure, with_interval


class Method(StrEnum):
    NESTED = "nested_cross_validation"
    HOLDOUT = "holdout"
    TEST_FILE = "test_file"


def describe_evaluation(summary: dict[str, Any]) -> list[str]:
    """Return the sentences for a study's `summary`."""
    return [*_describe_split(summary), *_describe_threshold(summary), *_describe_prediction_interval(summary)]


def _describe_split(summary: dict[str, Any]) -> list[str]:
    split, scores = summary["split"], summary["test"]
    lines = list(split["reasons"])
    if (random_scores := split["random_split"]) is not None:
        names = dict.fromkeys([summary["metric"], "rmse" if summary["task"] == "regression" else "auc"])
        comparisons = [
            f"{SCORES[name].inline_title} {figure(name, random_scores[name])} in place of {figure(name, scores[name])}"
            for name in names
            if name in scores and name in random_scores
        ]
        lines.append(f"A random split, which ignores that, would report {' and '.join(comparisons)}.")
    if split["refitted"]:
        source = "nested cross-validation" if split["method"] == Method.NESTED else "a model of the earlier rows"
        lines.append(f"The scores come from {source}. The saved model is fitted on all {summary['train_rows']:,} rows.")
    return lines


def _describe_threshold(summary: dict[str, Any]) -> list[str]:
    reference, scores = summary["default_threshold"], summary["test"]
    if reference is None:
        return []
    is_binary = len(summary["classes"]) == 2
    goal = "F1" if summary["metric"] == "f1" else "balanced accuracy"
    rule = (
        f"a row is called {summary['positive']} from a probability of {summary['threshold']:.3g}, not 0.5"
        if is_binary
        else "each class's probability is divided by its frequency before the label is chosen"
    )
    changes = [
        f"{SCORES[name].inline_title} from {figure(name, reference[name])} to {figure(name, scores[name])}"
        for name in (("sensitivity", "specificity", "accuracy") if is_binary else ("balanced_accuracy", "accuracy"))
        if name in scores and name in reference
    ]
    return [f"For {goal}, {rule}. That takes {', '.join(changes[:-1])}, and {changes[-1]}."]


def _describe_prediction_interval(summary: dict[str, Any]) -> list[str]:
    return [format_prediction_interval(interval)] if (interval := summary["prediction_interval"]) else []


def format_prediction_interval(interval: dict[str, Any]) -> str:
    coverage = with_interval("accuracy", Estimate(interval["coverage"], *interval["coverage_interval"]))
    return (
        f"The {interval['level']:.0%} prediction interval, from lower to upper, is the prediction ± "
        f"{amount(interval['half_width'])}. Its coverage of the test rows is {coverage}."
    )
