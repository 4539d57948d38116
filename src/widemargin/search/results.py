"""What a search has found, and its `cv_results_`."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from widemargin.kernels.layout import Floats
from widemargin.machine.warning import warn_caller
from widemargin.model.voting import Voting


@dataclass
class HeldOut:
    """A fold's scores on its held-out rows, with one row for each output."""

    scores: Floats
    classes: Any = None
    voting: Voting | None = None


@dataclass
class Cell:
    """One candidate on one fold."""

    fit_time: float = 0.0
    score_time: float = 0.0
    test: dict[str, float] = field(default_factory=dict)
    train: dict[str, float] = field(default_factory=dict)
    unfinished: str | None = None
    error: str | None = None
    held_out: HeldOut | None = None
    needs_retry: bool = False
    """The error arose in shared work, so it may belong to another candidate, or to scoring and not to the fit."""

    @classmethod
    def from_error(cls, error: Exception, needs_retry: bool = False) -> "Cell":
        return cls(error=f"{type(error).__name__}: {error}", needs_retry=needs_retry)


@dataclass
class Trial:
    params: dict[str, Any]
    cells: list[Cell]
    n_resources: int = 0
    """The most training rows that a fold had."""

    def scores(self, part: str, name: str, error_score: Any) -> list[float]:
        missing = np.nan if error_score == "raise" else error_score
        return [getattr(cell, part).get(name, missing) for cell in self.cells]

    @property
    def status(self) -> str:
        if any(cell.error for cell in self.cells):
            return "failed"
        return "unconverged" if any(cell.unfinished for cell in self.cells) else "ok"


def _column(values: dict[int, Any], size: int) -> Any:
    """Masked where a candidate lacks the parameter. Numbers keep a numeric type."""
    numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
    data = np.zeros(size, np.array(list(values.values())).dtype if numeric else object)
    mask = np.ones(size, bool)
    for index, value in values.items():
        data[index], mask[index] = value, False
    return np.ma.MaskedArray(data, mask)


def _ranks(means: Floats, resources: Any) -> Any:
    """1 is best and ties share a rank. A trial on more rows comes before any on fewer, and NaN comes last."""
    levels = np.unique(np.where(np.isnan(means), np.inf, -means), return_inverse=True)[1]
    keys = np.where(np.isnan(means), 0, -resources - 1) * len(means) + levels
    return (np.searchsorted(np.sort(keys), keys) + 1).astype(np.int32)


def tabulate(
    trials: list[Trial], names: list[str], parts: list[str], error_score: Any, simplest_first: bool
) -> dict[str, Any]:
    """If the trials come `simplest_first`, means that differ by rounding alone tie, so that the first of them wins."""
    results: dict[str, Any] = {}

    def summarise(key: str, rows: list[list[float]], by_split: bool) -> None:
        table = np.array(rows, np.float64)
        if by_split:
            results.update((f"split{number}_{key}", column) for number, column in enumerate(table.T))
        with np.errstate(invalid="ignore"):
            results[f"mean_{key}"], results[f"std_{key}"] = table.mean(axis=1), table.std(axis=1)

    for key in ("fit_time", "score_time"):
        summarise(key, [[getattr(cell, key) for cell in trial.cells] for trial in trials], by_split=False)
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        values = {index: trial.params[name] for index, trial in enumerate(trials) if name in trial.params}
        results[f"param_{name}"] = _column(values, len(trials))
    results["params"] = [trial.params for trial in trials]
    results["status"] = np.array([trial.status for trial in trials], object)
    results["n_resources"] = resources = np.array([trial.n_resources for trial in trials])
    for name in names:
        for part in parts:
            summarise(f"{part}_{name}", [trial.scores(part, name, error_score) for trial in trials], by_split=True)
            if part == "test":
                means = results[f"mean_test_{name}"]
                results[f"rank_test_{name}"] = _ranks(means.round(12) if simplest_first else means, resources)
    return results


def warn_of_non_finite_scores(results: dict[str, Any], names: list[str]) -> None:
    """Warn of mean test scores that are NaN or infinite although no fit failed."""
    for name in names:
        means = results[f"mean_test_{name}"]
        if not np.isfinite(means[results["status"] != "failed"]).all():
            warn_caller(f"One or more of the test scores are non-finite: {means}")


def report_trouble(trials: list[Trial], error_score: Any, warn: bool) -> None:
    """Raise if nothing could be fitted. Otherwise warn once of failed fits, and once of unfinished ones."""
    cells = [cell for trial in trials for cell in trial.cells]
    errors = Counter(cell.error for cell in cells if cell.error)
    causes = "\n".join(f"{count} fits: {error}" for error, count in errors.most_common(5))
    if errors.total() == len(cells):
        raise ValueError(f"All the {len(cells)} fits failed. Set error_score='raise' for a traceback.\n{causes}")
    if errors and warn:
        message = f"{errors.total()} fits failed out of a total of {len(cells)}, and score {error_score}.\n{causes}"
        warn_caller(message, FitFailedWarning)
    if warn and (unfinished := [cell.unfinished for cell in cells if cell.unfinished]):
        message = f"{len(unfinished)} of {len(cells)} fits did not converge; see cv_results_['status']. {unfinished[0]}"
        warn_caller(message, ConvergenceWarning)
