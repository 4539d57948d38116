"""A date column that the user keeps, as a number of days."""

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.tables.cells import distinct, without
from widemargin.tables.dates import parse_moment
from widemargin.tables.table import Cells, Table

_SECONDS_PER_DAY = 86_400


def infer_day_first(cells: Cells) -> bool:
    """Return whether more dates parse with the day first. Dots between the numbers break a tie."""
    texts = distinct(cells)[0]
    day_first, month_first = (sum(np.isfinite(parse_moment(text, order)) for text in texts) for order in (True, False))
    return bool(day_first > month_first or (day_first == month_first and "." in texts[0][:3]))


def compute_days(table: Table, name: str, missing: tuple[str, ...], day_first: bool) -> Floats:
    """Return the days since 1970, and NaN for a missing date."""
    texts, codes = distinct(without(table[name], missing))
    days = np.array([*(parse_moment(text, day_first) for text in texts), np.nan])[codes] / _SECONDS_PER_DAY
    if len(invalid_rows := np.flatnonzero(np.isnan(days) & (codes >= 0))):
        row = int(invalid_rows[0])
        raise ValueError(f"{table.where(row, name)}: {texts[codes[row]][:60]!r} is not a date like the others.")
    return days
