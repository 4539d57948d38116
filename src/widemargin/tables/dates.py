"""Recognise dates, and put rows in order of time."""

import re
from datetime import UTC, datetime

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from widemargin.tables.cells import distinct, is_text, present
from widemargin.tables.numbers import numbers_in
from widemargin.tables.table import Cells, Table

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](?:\d\d|\d{4})"
_DATE = re.compile(
    rf"(?:{_YEAR_LAST}|\d{{4}}[-/.年]\d\d?[-/.月]\d\d?日?|\d{{4}}-[01]\d|\d\d?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} (?:\d\d?,? )?\d{{4}})(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def holds_dates(cells: Cells) -> bool:
    sample = cells.drop_null()[:200].to_pylist() if is_text(cells) else []
    return sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.8 * len(sample)


def times_in(table: Table, name: str) -> NDArray[np.float64]:
    """A number for each row, larger for a later one."""
    cells = table[name]
    if not holds_dates(cells):
        times = numbers_in(table, name).values
    else:
        texts, codes = distinct(cells)
        day_first, month_first = (
            np.array([*(parse_moment(t, first) for t in texts), np.nan]) for first in (True, False)
        )
        unread = np.isnan(day_first).sum() - np.isnan(month_first).sum()
        times = (month_first if unread > 0 else day_first)[codes]
        dotted = "." in texts[0][:3]
        if not (unread or dotted or np.array_equal(day_first.argsort(), month_first.argsort())):
            row = int(np.argmax((day_first != month_first)[codes] & present(cells)))
            raise ValueError(
                f"{table.where(row, name)}: {cells[row].as_py()!r} could have the day or the month first, and no "
                "other row settles it. Write the dates as 2024-01-31."
            )
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        found = "is empty" if cells[row].as_py() is None else f"holds {cells[row].as_py()!r}"
        raise ValueError(f"{table.where(row, name)}: --time needs a date or a number in every row, and this {found}.")
    return times


def parse_moment(text: str, day_first: bool) -> float:
    parts = _DATE.fullmatch(text)
    if not parts or (parts[1] and int(parts[2 if day_first else 1]) > 12):
        return np.nan
    text = re.sub("[年月]", "-", text).replace("日", "")
    try:
        moment = parser.parse(text, default=datetime(2000, 1, 1), dayfirst=bool(parts[1]) and day_first)
    except (ValueError, OverflowError):
        return np.nan
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
