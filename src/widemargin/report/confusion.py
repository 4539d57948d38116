"""The confusion matrix, split into blocks of columns that fit the page, and its largest off-diagonal entries."""

import math
import unicodedata
from typing import NamedTuple

import numpy as np

from widemargin.kernels.layout import Index
from widemargin.model.whole import REGRESSION
from widemargin.report.findings import Findings

# Widths are in digits. These many fit at a legible font size on A4 paper and on a phone.
_WIDE_CAPACITY = 94
_NARROW_CAPACITY = 60
_CELL_PADDING = 0.6
_LETTER_WIDTH = 1.2
# A longer name wraps in its column heading, which stays readable in a matrix of few classes only.
_MAX_HEADING_WIDTH = 14
_MAX_SHORT_NAME_WIDTH = 4
_MAX_CONFUSED_PAIRS = 10


class Block(NamedTuple):
    row_indices: list[int]
    column_indices: list[int]


class ConfusedPair(NamedTuple):
    actual: str
    predicted: str
    row_count: int
    class_size: int


class Confusion(NamedTuple):
    counts: list[list[int]]
    is_numbered: bool
    """Whether the columns are headed by class numbers, because the names do not fit."""
    name_width: float
    cell_width: float
    layouts: dict[str, list[Block]]
    """The blocks, by the CSS classes of the page widths that show them."""
    pairs: list[ConfusedPair]
    pair_count: int


def _estimate_width(text: str) -> float:
    return sum(
        1 if character.isdigit() else 2 if unicodedata.east_asian_width(character) in "WF" else _LETTER_WIDTH
        for character in text
    )


def _split_columns(counts: Index, max_column_count: int) -> list[Block]:
    """Split into equal blocks. Each has the rows of its own classes, and every other row with a count in it."""
    class_indices = np.arange(len(counts))
    return [
        Block(np.union1d(columns, np.flatnonzero(counts[:, columns].any(axis=1))).tolist(), columns.tolist())
        for columns in np.array_split(class_indices, math.ceil(len(counts) / max_column_count))
    ]


def _list_confused_pairs(counts: Index, classes: tuple[str, ...]) -> list[ConfusedPair]:
    class_sizes = counts.sum(axis=1)
    pairs = [
        ConfusedPair(classes[actual], classes[predicted], int(counts[actual, predicted]), int(class_sizes[actual]))
        for actual, predicted in np.argwhere(counts)
        if actual != predicted
    ]
    return sorted(pairs, key=lambda pair: (-pair.row_count, pair.class_size))


def build_confusion(findings: Findings) -> Confusion | None:
    if findings.y is None or findings.task == REGRESSION:
        return None
    class_count = len(findings.classes)
    counts = np.zeros((class_count, class_count), np.intp)
    np.add.at(counts, (findings.y, findings.answers.predictions), 1)
    name_width = max(map(_estimate_width, findings.classes))
    heading_width = min(name_width, _MAX_HEADING_WIDTH)
    is_numbered = (
        name_width > _MAX_SHORT_NAME_WIDTH and class_count * (heading_width + _CELL_PADDING) > _NARROW_CAPACITY
    )
    if is_numbered:
        heading_width = len(str(class_count))
    cell_width = max(heading_width, len(str(counts.max()))) + _CELL_PADDING
    wide, narrow = (
        _split_columns(counts, int(capacity / cell_width)) for capacity in (_WIDE_CAPACITY, _NARROW_CAPACITY)
    )
    layouts = {"wide narrow": wide} if wide == narrow else {"wide": wide, "narrow": narrow}
    pairs = _list_confused_pairs(counts, findings.classes) if class_count > 2 else []
    return Confusion(
        counts.tolist(), is_numbered, name_width, cell_width, layouts, pairs[:_MAX_CONFUSED_PAIRS], len(pairs)
    )
