"""Which column is to be predicted, what kind of task that makes, and which class is the positive one."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats
from widemargin.model.preprocessing import Column
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION
from widemargin.study.options import Journal, Options, counted
from widemargin.study.roles import is_id_name
from widemargin.tables.cells import categories_of, cleaned, codes_of, distinct, loose_spelling, without
from widemargin.tables.numbers import numbers_in, refuse_faulty
from widemargin.tables.table import Table, listed, name_key

MAX_CLASSES = 1000
_ALWAYS_TARGETS = {"target", "label", "labels", "标签", "標籤", "目标", "目標"}
_TARGETS_AT_AN_END = {"class", "y", "outcome", "diagnosis", "response", "类别", "類別", "诊断", "診斷"}
_YES = {"1", "true", "yes", "y", "positive", "pos", "+", "malignant", "是", "阳性", "陽性", "恶性", "惡性"}


def find_label_columns(table: Table) -> list[str]:
    """Return the binary attributes that end an ARFF file, if there are several and none is named as its target."""
    if table.target is None or table.matrix is not None or name_key(table.target) in {"class", *_ALWAYS_TARGETS}:
        return []
    names = list(takewhile(lambda name: len(table[name].drop_null().unique()) <= 2, reversed(table.names)))
    return names[::-1] if len(names) > 1 and table.target == names[0] else []


def find_target(table: Table, options: Options) -> str | None:
    if options.target is not None:
        return table.find(cast(str | int, options.target), "--target")  # `list_targets` has resolved a sequence.
    if options.task == NOVELTY:
        return None
    if labels := find_label_columns(table):
        raise ValueError(
            f"{table.source} ends in {len(labels):,} binary attributes, {listed(labels)}, so it may be multilabel. "
            "Name the target with --target, or all of them with commas."
        )
    if table.target is not None:
        return table.target
    names = [name for name in table.names if not is_id_name(name) and table[name].null_count < len(table)]
    ends = list(dict.fromkeys(names[-1:] + names[:1]))
    plain = [name for name in names if name_key(name) in _ALWAYS_TARGETS]
    plain += [name for name in ends if name_key(name) in _TARGETS_AT_AN_END]
    if len(plain) == 1:
        return plain[0]
    sizes = {name: len(table[name].drop_null().unique()) for name in names}
    few = sorted((name for name in names if 2 <= sizes[name] <= 20), key=lambda name: (name not in ends, sizes[name]))
    candidates = [
        f"{name!r} ({sizes[name]:,} values)"
        if table.named
        else f"{table.names.index(name) + 1} ({sizes[name]:,} values)"
        for name in list(dict.fromkeys(plain + few[:8] + ends[:1]))
    ]
    raise ValueError(f"Say which column to predict, with --target. The candidates are {', '.join(candidates)}.")


def describe_target(table: Table, name: str, options: Options, journal: Journal) -> tuple[str, Column]:
    """The task, and how to read the target. Of two classes, the positive one comes second."""
    missing = options.gaps_in(table).get(name, ())
    cells = without(table[name], missing)
    if cells.null_count == len(cells):
        raise ValueError(f"The target {name!r} is empty in every row of {table.source}.")
    numbers = numbers_in(table, name, missing)
    values = numbers.values[~np.isnan(numbers.values)]
    numeric = len(values) > numbers.faulty.sum() and name not in table.categorical
    task = options.task or (_task_for_numbers(name, values, journal) if numeric else CLASSIFICATION)
    if task == REGRESSION:
        refuse_faulty(table, name, numbers, "Regression needs a number. Correct it, or empty the cell.")
        if not len(values) or values.min() == values.max():
            raise ValueError(f"The target {name!r} has the same value in every row, so there is nothing to predict.")
        return task, Column(name, None, missing, numbers.unit, numbers.decimal)
    classes, merged = categories_of(cells)
    for spelling, usual in merged.items():
        journal.note(f"In {name!r}, {spelling!r} is taken to mean {usual!r}.")
    if len(classes) < 2:
        raise ValueError(f"The target {name!r} is {classes[0]!r} in every row, so there is nothing to tell apart.")
    if len(classes) > min(MAX_CLASSES, max(10, len(cells) / 3)):
        remedy = "If it is a quantity, use --task regression." if numeric else "Is it the right column?"
        raise ValueError(f"The target {name!r} has {len(classes):,} classes in {len(cells):,} rows: too many. {remedy}")
    if len(classes) == 2:
        positive = _positive(classes, codes_of(cells, classes), options.positive)
        classes = [classes[1 - positive], classes[positive]]
    elif wanting := "--task novelty" if task == NOVELTY else next(iter(_two_class_options(options)), None):
        raise ValueError(f"{wanting} needs a target with two classes, and {name!r} has {listed(classes)}.")
    return task, Column(name, tuple(classes), missing)


def _two_class_options(options: Options) -> list[str]:
    return [f"--{name}" for name in ("positive", "sensitivity") if getattr(options, name) is not None]


def _task_for_numbers(name: str, values: Floats, journal: Journal) -> str:
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) <= 2:
        return CLASSIFICATION
    if (levels != levels.round()).any() or len(levels) > min(100, len(values) / 3):
        return REGRESSION
    like_codes = levels[0] in (0, 1) and levels[-1] - levels[0] == len(levels) - 1 and 3 * counts.min() > counts.mean()
    named_so = re.search("class|label|categor|type|digit", name, re.IGNORECASE)
    task = CLASSIFICATION if len(levels) <= 10 or like_codes or named_so else REGRESSION
    other = REGRESSION if task == CLASSIFICATION else CLASSIFICATION
    journal.note(
        f"{name!r} holds {len(levels)} whole numbers from {levels[0]:g} to {levels[-1]:g}, which could be classes or "
        f"a quantity. For the other reading, use --task {other}."
    )
    return task


def _class_number(classes: list[str], label: Any, option: str) -> int:
    code = classes.index(label) if label in classes else codes_of(cleaned([str(label)]), classes)[0]
    if not code >= 0:
        raise ValueError(f"{option}: there is no class {label!r}. The classes are {listed(classes)}.")
    return int(code)


def _positive(classes: list[str], codes: Floats, wanted: Any) -> int:
    """The class that the user named, or that says yes, or else the rarer."""
    if wanted is not None:
        return _class_number(classes, wanted, "--positive")
    says_yes = [loose_spelling(label) in _YES for label in classes]
    if sum(says_yes) == 1 and classes != ["1", "2"]:
        return says_yes.index(True)
    return int((codes == 1).sum() <= (codes == 0).sum())


def targets_in(table: Table, column: Column, journal: Journal) -> tuple[Table, NDArray[Any]]:
    """The rows that have a target, and their values or class numbers."""
    name = table.match(column.name)
    if name is None:
        raise ValueError(f"{table.source} has no column {column.name!r}, which holds the right answers.")
    if column.categories is None:
        numbers = numbers_in(table, name, column.missing, column.decimal)
        refuse_faulty(table, name, numbers)
        y = numbers.values
    else:
        y = codes_of(without(table[name], column.missing), column.categories)
        if (y < 0).any():
            row = int(np.argmax(y < 0))
            label = distinct(table[name][row : row + 1])[0][0]
            known = listed(column.categories)
            raise ValueError(f"{table.where(row, name)}: {label!r} is none of the training classes, {known}.")
    gaps = np.isnan(y)
    if gaps.any():
        first = table.where(int(gaps.argmax()))
        journal.warn(f"Left out {counted(int(gaps.sum()), 'row')} with no {name!r}; the first is {first}.")
        table, y = table.take(np.flatnonzero(~gaps)), y[~gaps]
    return table, y if column.categories is None else y.astype(np.intp)


def class_weights(given: str | Mapping[Any, float] | None, classes: tuple[str, ...], y: NDArray[Any]) -> Floats:
    weights = np.ones(len(classes))
    if isinstance(given, Mapping):
        for label, weight in given.items():
            weights[_class_number(list(classes), label, "--class-weight")] = weight
        if not (np.isfinite(weights) & (weights > 0)).all():
            raise ValueError("--class-weight: each weight must be a finite number above 0.")
    elif given == "balanced":
        weights = len(y) / (len(classes) * np.bincount(y, minlength=len(classes)))
    elif given is not None:
        raise ValueError(f"--class-weight must be 'balanced' or like yes=5,no=1, not {given!r}.")
    return weights
