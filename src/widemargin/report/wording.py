"""Scores and results in plain words, for the page and for the terminal."""

from typing import Any, NamedTuple

from widemargin.model.whole import NOVELTY, REGRESSION
from widemargin.plots.number_format import format_to_resolution
from widemargin.report.findings import Estimate, Findings


class Score(NamedTuple):
    title: str
    meaning: str
    is_share: bool = False

    @property
    def inline_title(self) -> str:
        """The title inside a sentence."""
        return self.title.lower() if self.title[1].islower() else self.title


SCORES = {
    "accuracy": Score("Accuracy", "rows labelled correctly", True),
    "balanced_accuracy": Score("Balanced accuracy", "accuracy if every class were equally common", True),
    "sensitivity": Score("Sensitivity", "positive rows that were found", True),
    "specificity": Score("Specificity", "other rows that were cleared", True),
    "precision": Score("Precision", "positive calls that were right", True),
    "f1": Score("F1", "harmonic mean of sensitivity and precision"),
    "auc": Score("AUC", "how well it ranks: 0.5 is chance, 1 is perfect"),
    "average_precision": Score("Average precision", "precision over all thresholds"),
    "log_loss": Score("Log loss", "error of the probabilities: lower is better"),
    "r2": Score("R²", "variation explained: 0 is no better than the mean"),
    "rmse": Score("RMSE", "root mean squared error"),
    "mae": Score("MAE", "mean size of an error"),
    "flagged": Score("Flagged", "rows called novel", True),
}
_RANK_PHRASES = {-1: "clearly worse", 0: "not clearly better"}


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def format_like_error(value: float, error: float) -> str:
    """Format `value` to the third significant digit of `error`, so that actual − predicted gives the error shown."""
    return format_to_resolution(value, error, 3)


def format_unitless(value: float) -> str:
    return f"{value:z.3f}" if abs(value) < 100 else amount(value)


def figure(name: str, value: float) -> str:
    if SCORES[name].is_share:
        return f"{value:.1%}" if not 0.9995 <= value < 1 else f"{min(value, 0.9999):.2%}"
    if name in ("rmse", "mae"):
        return amount(value)
    return f"{min(value, 0.9999):.4f}" if 0.9995 <= value < 1 - 1e-12 else format_unitless(value)


def span(name: str, low: float, high: float) -> str:
    return f"{figure(name, low)} to {figure(name, high)}"


def with_interval(name: str, estimate: Estimate) -> str:
    return f"{figure(name, estimate.value)} (95% interval {span(name, estimate.low, estimate.high)})"


def score_lines(scores: dict[str, Estimate]) -> list[str]:
    return [
        f"  {about.title:<18} {with_interval(name, scores[name])}" for name, about in SCORES.items() if name in scores
    ]


def settings(params: dict[str, Any]) -> str:
    parts = [f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in params.items()]
    return f"{params['model']} with {', '.join(parts[1:])}"


def verdict(findings: Findings) -> list[str]:
    """The result, most important sentence first."""
    scores, n = findings.scores, len(findings.answers.scores)
    rows = f"On {n:,} held-out rows" if findings.is_refitted else f"On {n:,} rows that it was not trained on"
    if findings.task == REGRESSION:
        lines = [f"{rows}, the model's {findings.target} was off by {with_interval('mae', scores['mae'])} on average."]
        if "r2" in scores:
            lines.append(
                f"Its R², the share of the variation that it explains, is {with_interval('r2', scores['r2'])}."
            )
        return lines + _comparison(findings, "rmse", "Always guessing the mean", -1)
    if findings.y is None:
        flagged = with_interval("flagged", scores["flagged"])
        return [f"{rows}, the model called {flagged} novel.", "With no labels, nothing shows whether those are faults."]
    found = [
        f"{verb} {with_interval(name, scores[name])} of the rows that are {label}"
        for name, verb, label in zip(
            ("sensitivity", "specificity"), ("found", "cleared"), findings.classes[::-1], strict=False
        )
        if name in scores
    ]
    if findings.task == NOVELTY:
        return [f"{rows}, the model {' and '.join(found)}.", f"The positive (novel) class is {findings.classes[1]}."]
    lines = [f"{rows}, the model was right about {findings.target} in {with_interval('accuracy', scores['accuracy'])}."]
    lines += [f"The positive class is {findings.classes[1]}. The model {' and '.join(found)}."] if found else []
    metric = "balanced_accuracy" if findings.is_balanced else "accuracy"
    return lines + _aim(findings) + _comparison(findings, metric, "Always guessing the commonest class", 1)


def _comparison(findings: Findings, name: str, constant: str, better: int) -> list[str]:
    ours, title = findings.scores[name], SCORES[name].inline_title
    plain, linear = (scores[name] for scores in findings.baselines.values())
    article = "a" if name == "balanced_accuracy" else "an"
    line = f"{constant} gives {article} {title} of {figure(name, plain)}, and a linear model {figure(name, linear)}"
    line += f", against the model's {figure(name, ours.value)}."
    constant_rank, linear_rank = (_rank_against_baseline(ours, baseline, better) for baseline in (plain, linear))
    lines = [line]
    if constant_rank <= 0:
        lines.append(f"By {title}, the model is {_RANK_PHRASES[constant_rank]} than that guess.")
    if linear_rank < 0 or linear_rank == 0 < constant_rank:
        lines.append(f"The model is {_RANK_PHRASES[linear_rank]} than the linear one.")
    return lines


def _rank_against_baseline(estimate: Estimate, baseline: float, direction: int) -> int:
    """Return 1 if the whole interval is better than `baseline`, -1 if it is worse, and 0 if it contains it."""
    return direction * (int(estimate.low > baseline) - int(estimate.high < baseline))


def _aim(findings: Findings) -> list[str]:
    aim, scores = findings.aim, findings.scores
    if aim is None:
        return []
    lines = [
        f"For a sensitivity of {100 * aim.wanted:g}%, a row is called positive from a probability of {aim.cut:.3g}."
    ]
    if not aim.enough:
        lines.append(f"There are too few positives ({aim.positives:,} in training) to promise that sensitivity.")
    if "sensitivity" in scores and "specificity" in scores:
        changes = [
            f"{name} from {figure(name, aim.usual[name])} to {figure(name, scores[name].value)}"
            for name in ("sensitivity", "specificity")
        ]
        outcome = "reached" if scores["sensitivity"].value >= aim.wanted else "missed"
        lines.append(f"The test rows {outcome} the aim. The threshold took {changes[0]}, and {changes[1]}.")
    return lines
