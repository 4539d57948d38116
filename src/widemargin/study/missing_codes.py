"""Detect sentinel values, such as -999, that stand for a missing number."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from widemargin.kernels.layout import Floats, Index
from widemargin.study.options import Journal, counted
from widemargin.tables.numbers import numbers_in
from widemargin.tables.table import Table

# Runs of nines and their survey variants, round negatives, and the limits of integer and float types.
_CONVENTIONAL_CODE = re.compile(
    r"-?9+9(\.9+)?|-?9+[678]|-9(\.9+)?|-[78]|-?(888+|777+)|-(88|77|[25]00|[125]000+)|-999+\.25"
    r"|-?(3276[78]|65535|214748364[78]|4294967295|[\d.]+e\+(20|3\d))"
)
# How far a code must be from the other values. A conventional code is compared with the width of their outer tenth,
# so a cap or a heavy tail is not far. Any other value is compared with their whole range.
_MIN_TAIL_WIDTHS, _MIN_RANGES = 3.0, 20.0
# A negative code below non-negative values needs less: a multiple of their spacing, or of their range.
_MIN_SPACINGS_BELOW_ZERO, _MIN_RANGES_BELOW_ZERO = 5.0, 3.0
_MIN_DISTINCT_VALUES = 10


def format_code(value: float) -> str:
    """Format `value` as it was written, before any rounding to float32."""
    is_float32 = abs(value) < 1e39 and not (value.is_integer() and abs(value) < 1e15)
    with np.errstate(over="ignore"):
        text = str(np.float32(value)) if is_float32 and float(np.float32(value)) == value else repr(value)
    return text.removesuffix(".0")


def detect_missing_codes(table: Table, names: list[str], journal: Journal) -> dict[str, list[str]]:
    """Return the codes of each column in `names` that has any, and log them."""
    histograms = {}
    for name in names:
        with suppress(ValueError):  # Assigning the column's role reports the error.
            numbers = numbers_in(table, name)
            values = numbers.values[~np.isnan(numbers.values)]
            if len(values) > numbers.faulty.sum() and np.abs(values).max() <= 1e150:
                histograms[name] = np.unique(values, return_counts=True)
    codes = {name: _find_codes(*histogram, set()) for name, histogram in histograms.items()}
    # A table uses one convention, so a code that is evident in one column needs less evidence in the others.
    if table_codes := set().union(*codes.values()):
        codes = {name: codes[name] | _find_codes(*histogram, table_codes) for name, histogram in histograms.items()}
    for name, (values, counts) in histograms.items():
        for code in sorted(codes[name]):
            journal.note(
                f"In {name!r}, {format_code(code)} ({counted(int(counts[values == code][0]), 'row')}) is far outside "
                f"the other values, and is taken as missing. To keep it, use --missing {f'{name}=none'!r}."
            )
    return {name: [format_code(code) for code in sorted(values)] for name, values in codes.items() if values}


def _is_conventional(value: float) -> bool:
    return bool(_CONVENTIONAL_CODE.fullmatch(format_code(value)))


def _find_codes(values: Floats, counts: Index, table_codes: set[float]) -> set[float]:
    """`values` are a column's distinct values in ascending order."""

    def is_candidate(index: int) -> bool:
        value = float(values[index])
        if value in table_codes or (counts[index] >= 2 and _is_conventional(value)):
            return True
        is_extreme = index in (0, len(values) - 1) and len(values) > _MIN_DISTINCT_VALUES
        return bool(is_extreme and counts[index] >= 3 and value != 0)

    def is_code(value: float, others: Floats) -> bool:
        return _is_far(value, others, value in table_codes)

    start, stop = 0, len(values)
    while stop - start > 2 and is_candidate(start):
        start += 1
    while stop - start > 2 and is_candidate(stop - 1):
        stop -= 1
    return _select_codes(values, start, stop, is_code) if stop - start >= 2 else set()


def _select_codes(values: Floats, start: int, stop: int, is_code: Callable[[float, Floats], bool]) -> set[float]:
    """Extend `values[start:stop]` on each side until a code is reached. The values left outside are the codes."""
    while start > 0 and not is_code(float(values[start - 1]), values[start:stop]):
        start -= 1
    while stop < len(values) and not is_code(float(values[stop]), values[start:stop]):
        stop += 1
    return {*values[:start].tolist(), *values[stop:].tolist()}


def _is_far(value: float, others: Floats, is_table_code: bool) -> bool:
    """Return whether `value` is too far outside `others`, which are distinct and ascending, to be one of them."""
    is_below_zero = value < 0 <= others[0]
    nearest_first = others if value < others[0] else others[::-1]
    distance, value_range = abs(value - nearest_first[0]), others[-1] - others[0]
    tail_width = abs(nearest_first[-(-len(others) // 10)] - nearest_first[0])
    if is_table_code or _is_conventional(value):
        if is_below_zero:
            return bool(distance > _MIN_SPACINGS_BELOW_ZERO * np.median(np.diff(others[:_MIN_DISTINCT_VALUES])))
        if is_table_code:
            return bool(distance > 2 * tail_width)
        return bool(distance > max(_MIN_TAIL_WIDTHS * tail_width, value_range / 2))
    if is_below_zero:
        return bool(distance > _MIN_RANGES_BELOW_ZERO * value_range)
    has_heavy_tail = tail_width > 0.75 * value_range
    return bool(distance > _MIN_RANGES * value_range and not has_heavy_tail)
