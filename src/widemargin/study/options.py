"""What a user can say about a study, and what the study says back."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from widemargin.estimators.parameters import RULES, Rule, is_among, is_flag, is_number, is_whole
from widemargin.machine.warning import warn_caller
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION, TASKS
from widemargin.study.keywords import format_for_caller
from widemargin.tables.dialect import parse_delimiter
from widemargin.tables.table import Reading, Table

KERNELS = ("linear", "rbf", "poly", "sigmoid")
METRICS = dict.fromkeys(("accuracy", "balanced_accuracy", "f1", "auc", "average_precision"), CLASSIFICATION)
METRICS |= dict.fromkeys(("r2", "rmse", "mae"), REGRESSION)
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ",", None: None}
_RULES = {name: RULES[name] for name in ("nu", "gamma", "degree", "coef0", "epsilon", "multi_class")} | {
    "C": Rule("a finite number above 0", lambda v: is_number(v) and 0 < v < math.inf, ""),
    "task": Rule(" or ".join(TASKS), lambda v: is_among(v, *TASKS), ""),
    "kernel": Rule(" or ".join(KERNELS), lambda v: is_among(v, *KERNELS), ""),
    "sensitivity": Rule("between 0 and 1, such as 0.95", lambda v: is_number(v) and 0 < v < 1, ""),
    "metric": Rule(" or ".join(METRICS), lambda v: is_among(v, *METRICS), ""),
    "holdout": Rule("True or False", is_flag, ""),
    "seed": Rule("a whole number from 0 to 2**32 - 1", lambda v: is_whole(v) and 0 <= v < 2**32, ""),
    "approximate": Rule("a number of landmarks above 0", lambda v: is_flag(v) or (is_whole(v) and v > 0), ""),
}
_ONLY_FOR = {
    "positive": (CLASSIFICATION, NOVELTY),
    "class_weight": (CLASSIFICATION,),
    "sensitivity": (CLASSIFICATION,),
    "multi_class": (CLASSIFICATION,),
    "epsilon": (REGRESSION,),
    "C": (CLASSIFICATION, REGRESSION),
    "approximate": (CLASSIFICATION, REGRESSION),
}
_NEEDS_KERNEL = {"degree": ("poly",), "coef0": ("poly", "sigmoid"), "gamma": (None, "rbf", "poly", "sigmoid")}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def reading_of(
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    transpose: bool = False,
    labels: Any = None,
    test_labels: Any = None,
) -> Reading:
    if decimal not in _MARKS:
        raise ValueError(f"--decimal must be point or comma, not {decimal!r}.")
    delimiter = None if delimiter is None else parse_delimiter(delimiter)
    return Reading(
        encoding,
        sheet,
        header,
        _MARKS[decimal],
        delimiter=delimiter,
        transpose=transpose,
        labels=labels,
        test_labels=test_labels,
    )


@dataclass(frozen=True)
class Options:
    """None means that the study decides. `widemargin.train` describes each option."""

    target: str | int | Sequence[str | int] | None = None
    task: str | None = None
    drop: Sequence[str | int] | str | int = ()
    group: str | int | None = None
    time: str | int | None = None
    test: Any = None
    positive: Any = None
    class_weight: str | Mapping[Any, float] | None = None
    missing: Mapping[str | int, Any] | str | None = None
    categorical: Sequence[str | int] | str | int = ()
    text: Sequence[str | int] | str | int = ()
    keep: Sequence[str | int] | str | int = ()
    sensitivity: float | None = None
    kernel: str | None = None
    C: float | None = None
    nu: float | None = None
    gamma: float | str | None = None
    degree: int | None = None
    coef0: float | None = None
    epsilon: float | None = None
    multi_class: str | None = None
    approximate: bool | int | None = None
    seed: int = 0
    metric: str | None = None
    holdout: bool | None = None

    def __post_init__(self) -> None:
        for name, rule in _RULES.items():
            if self.has(name) and not rule.accepts(getattr(self, name)):
                raise ValueError(f"{flag(name)} must be {rule.allowed}, not {getattr(self, name)!r}.")
        for name in ("C", "epsilon", "approximate"):
            if self.has("nu") and self.has(name):
                raise ValueError(f"--nu and {flag(name)} belong to different models. Give one of them.")
        for name, kernels in _NEEDS_KERNEL.items():
            if self.has(name) and self.kernel not in kernels:
                raise ValueError(f"{flag(name)} needs --kernel {' or '.join(filter(None, kernels))}.")

    def has(self, name: str) -> bool:
        return getattr(self, name) is not None and getattr(self, name) is not False

    def check_for(self, task: str) -> None:
        for name, tasks in _ONLY_FOR.items():
            if self.has(name) and task not in tasks:
                raise ValueError(f"{flag(name)} is for {' and '.join(tasks)}, and the task here is {task}.")
        if task == NOVELTY and self.kernel not in (None, "rbf"):
            raise ValueError("Novelty detection needs --kernel rbf, since no other kernel encloses the normal rows.")

    @property
    def dropped(self) -> list[str | int]:
        return [self.drop] if isinstance(self.drop, str | int) else list(self.drop or ())

    def gaps_in(self, table: Table) -> dict[str, tuple[str, ...]]:
        """For each column, the values that mean missing."""
        found: dict[str, tuple[str, ...]] = {}
        if isinstance(self.missing, str):
            if self.missing != "none":
                raise ValueError(f"{flag('missing')} must be 'none' or map columns to values, not {self.missing!r}.")
            return dict.fromkeys(table.names, ())
        for wanted, given in (self.missing or {}).items():
            values = given if isinstance(given, list | tuple | set) else [given]
            for name in columns_meant(table, wanted, "--missing"):
                found[name] = (*found.get(name, ()), *(str(value).strip() for value in values))
        return found


def columns_meant(table: Table, wanted: str | int, option: str) -> list[str]:
    """One column, or several with commas between them."""
    whole = not isinstance(wanted, str) or table.match(wanted)
    parts: Sequence[str | int] = [wanted] if whole else [part.strip() for part in str(wanted).split(",")]
    return [table.find(part, option) for part in parts]


@dataclass
class Journal:
    """What a study decided and what it doubts, kept for the report and passed on as it happens."""

    on_note: Callable[[str], None] | None = None
    on_warning: Callable[[str], None] | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def show(self, text: str) -> None:
        """For what the report says in its own way."""
        if self.on_note:
            self.on_note(text)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.show(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            if self.on_warning:
                self.on_warning(text)


def warning_journal(verbose: bool = False) -> Journal:
    """For callers in Python."""
    on_note = (lambda text: print(format_for_caller(text))) if verbose else None
    return Journal(on_note, lambda text: warn_caller(format_for_caller(text)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
