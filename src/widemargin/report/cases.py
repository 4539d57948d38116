"""Which test rows the report lists, in what order, and under what headings."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import NOVELTY, REGRESSION
from widemargin.report.findings import Case, CaseKind, Findings

_MAX_RANKED_ROWS = 10
_MAX_ROWS_TO_CHECK = 25


class CaseTable(NamedTuple):
    title: str
    description: str
    cases: list[Case]
    shows_labels: bool = True
    """False if every row has the same actual and predicted class."""


def compute_errors(actual: Floats, predicted: Floats) -> Floats:
    """Return the signed errors for every table and figure."""
    return actual - predicted


def select_largest_errors(errors: Floats) -> Index:
    return np.argsort(-np.abs(errors), kind="stable")[:_MAX_RANKED_ROWS]


def _find_mistakes(class_count: int, y: Index, predictions: Index) -> dict[CaseKind, Index]:
    if class_count > 2:
        return {CaseKind.MISCLASSIFIED: np.flatnonzero(y != predictions)}
    return {
        CaseKind.FALSE_NEGATIVE: np.flatnonzero(y > predictions),
        CaseKind.FALSE_POSITIVE: np.flatnonzero(y < predictions),
    }


def select_cases(
    task: str,
    class_count: int,
    y: NDArray[Any] | None,
    predictions: NDArray[Any],
    measures: Floats,
    boundary_distances: Floats,
) -> dict[CaseKind, Index]:
    """Return the row indices of each table, in display order. `measures` holds each row's `Case.measure`."""
    if task == REGRESSION:
        return {CaseKind.LARGEST_ERROR: select_largest_errors(measures)}
    selection = {}
    if task == NOVELTY:
        row_count = np.clip(np.count_nonzero(predictions), _MAX_RANKED_ROWS, _MAX_ROWS_TO_CHECK)
        selection[CaseKind.MOST_NOVEL] = np.argsort(-measures, kind="stable")[:row_count]
    if y is not None:
        for kind, indices in _find_mistakes(class_count, y, predictions).items():
            # Of two classes, the measure is that of the positive one, so a confident miss has a low value.
            confidences = -measures[indices] if kind is CaseKind.FALSE_NEGATIVE else measures[indices]
            selection[kind] = indices[np.argsort(-confidences, kind="stable")[:_MAX_ROWS_TO_CHECK]]
    if task != NOVELTY:
        selection[CaseKind.BORDERLINE] = np.argsort(boundary_distances, kind="stable")[:_MAX_RANKED_ROWS]
    return selection


def _describe_mistakes(findings: Findings, y: Index, kind: CaseKind, mistake_count: int) -> tuple[str, str]:
    if kind is CaseKind.MISCLASSIFIED:
        return "Misclassified rows", f"The model was wrong about {mistake_count:,} of {len(y):,} test rows."
    actual_index = int(kind is CaseKind.FALSE_NEGATIVE)
    description = (
        f"The model was wrong about {mistake_count:,} of the {np.count_nonzero(y == actual_index):,} test rows "
        f"that are {findings.classes[actual_index]}."
    )
    return "Missed cases" if actual_index else "False alarms", description


def build_case_tables(findings: Findings) -> list[CaseTable]:
    y, predictions = findings.y, findings.answers.predictions
    cases = {kind: [case for case in findings.cases if case.kind is kind] for kind in CaseKind}
    if findings.task == REGRESSION:
        description = "Check these test rows for mistakes in the data."
        return [CaseTable("Largest errors", description, cases[CaseKind.LARGEST_ERROR])]
    tables = []
    if findings.task == NOVELTY:
        description = (
            f"The model called {np.count_nonzero(predictions):,} of {len(predictions):,} test rows novel. "
            f"These {len(cases[CaseKind.MOST_NOVEL])} have the highest scores; a row is novel from 0 up. "
            "Far from all training rows, the score levels off."
        )
        tables.append(CaseTable("Most novel rows", description, cases[CaseKind.MOST_NOVEL]))
    if y is not None:
        for kind, indices in _find_mistakes(len(findings.classes), y, predictions).items():
            title, description = _describe_mistakes(findings, y, kind, len(indices))
            if len(indices) > len(cases[kind]):
                description += f" These are the {len(cases[kind])} most confident, in order."
            elif len(indices) > 1:
                description += " The most confident come first."
            shows_labels = kind is CaseKind.MISCLASSIFIED
            tables.append(CaseTable(f"{title} ({len(indices):,})", description, cases[kind], shows_labels))
    if findings.task != NOVELTY:
        description = "The test rows on which the model was least decided."
        tables.append(CaseTable("Cases nearest the boundary", description, cases[CaseKind.BORDERLINE]))
    return tables
