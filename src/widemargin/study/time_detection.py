"""Find an order of the rows in which both the target and the features are autocorrelated.

A random split leaks only then: the features locate a test row in time, and its neighbors there reveal its target.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray
from scipy.stats import rankdata

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import REGRESSION
from widemargin.study.column_names import is_birth_date_name, is_time_name, split_words
from widemargin.study.dataset import Dataset
from widemargin.study.group_detection import compute_group_means
from widemargin.study.splitting import Ordering
from widemargin.study.units import equal_cells
from widemargin.tables.cells import present
from widemargin.tables.dates import holds_dates, times_in
from widemargin.tables.numbers import numbers_in
from widemargin.tables.table import Table

_MIN_ROWS, _MIN_DATES, _MIN_TIMES, _MIN_PAIRS = 30, 8, 20, 9
_MAX_SERIES, _MAX_SERIES_COLUMNS, _MAX_CLASSES, _MAX_LAG = 50, 10, 10, 5
_CALENDAR_UNITS = ("year", "quarter", "month", "week", "day", "hour")


class _Autocorrelations(NamedTuple):
    target: float
    """0 unless it is significant."""
    features: Floats
    """Each is 0 unless it is significant."""


def detect_ordering(data: Dataset, columns: list[str], ranks: Floats, groups: Index | None) -> Ordering | None:
    """Return the first order with serial dependence that `groups` do not explain: a time column's, or the rows'.

    `ranks` holds the standardized ranks of the numeric features.
    """
    table, row_count = data.table, len(data.y)
    if row_count < _MIN_ROWS or not ranks.shape[1] or data.target is None:
        return None
    if data.task == REGRESSION:
        target = rankdata(data.y)[:, None] / row_count
    else:
        target = 1.0 * (data.y[:, None] == np.argsort(-np.bincount(data.y))[:_MAX_CLASSES])
    # Ties are broken at random, or a file that is sorted by its target would look dependent.
    shuffled = np.random.default_rng(0).permutation(row_count)
    for column, name, times in _list_time_columns(table, columns):
        order = shuffled[np.argsort(times[shuffled], kind="stable")]
        features = ranks[:, ~_is_monotonic(ranks[order], 1.0)]
        for series in [None] if groups is not None else _list_series(table, columns):
            result = _measure_autocorrelations(target, features, order, groups, series)
            # A time column that is a feature locates a row by itself, unless it is as coarse as the hour of the day.
            is_located = column in data.inputs.names and result.target >= 0.5 and len(np.unique(times)) > 60
            if is_located or (result.target and result.features.max(initial=0) >= 0.35):
                return Ordering(column, times, name, _format_reason(result))
    for column, name, times in _list_counters(data, columns):
        order = np.argsort(times, kind="stable")
        if _is_time_series(result := _measure_autocorrelations(target, ranks, order, groups), ranks[order]):
            return Ordering(column, times, name, _format_reason(result))
    return None


def _format_reason(result: _Autocorrelations) -> str:
    features = f" and up to {result.features.max():.2f} in the features" if result.features.any() else ""
    return f"rows are serially dependent, with an autocorrelation of {result.target:.2f} in the target{features}"


def _is_monotonic(values: Floats, min_fraction: float) -> NDArray[np.bool_]:
    """Return for each column whether `min_fraction` of its changes have the same sign."""
    steps = np.diff(values, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (np.maximum(rises, falls) >= min_fraction * (rises + falls)) & (rises + falls >= _MIN_DATES - 1)


def _is_time_series(result: _Autocorrelations, features: Floats) -> bool:
    """With no time column, the evidence must rule out a sorted table and a factorial design."""
    steps = np.diff(features, axis=0)
    fluctuates = np.minimum((steps > 0).mean(axis=0), (steps < 0).mean(axis=0)) >= 0.15
    min_count = max(min(features.shape[1] / 3, 4), 3 if _is_monotonic(features, 0.9).any() else 1)
    return bool(result.target >= 0.5 and np.count_nonzero(fluctuates & (result.features >= 0.7)) >= min_count)


def _list_time_columns(table: Table, columns: list[str]) -> Iterator[tuple[str | None, str, Floats]]:
    """Yield the column, description and times of each candidate, with the finest resolution first."""
    candidates: list[tuple[str | None, str, Floats]] = []
    for name in columns:
        cells = table[name]
        has_dates = holds_dates(cells)
        if is_birth_date_name(name) or cells.null_count > len(cells) / 5 or not (has_dates or is_time_name(name)):
            continue
        if len(cells.unique()) >= (_MIN_DATES if has_dates else _MIN_TIMES):
            with suppress(ValueError):  # Unreadable or ambiguous dates leave the row order as a candidate.
                candidates.append((name, repr(name), _read_times(table, name)))
    parts = [name for unit in _CALENDAR_UNITS for name in columns if split_words(name) == [unit]]
    if len(parts) > 1 and np.isfinite(values := np.column_stack([numbers_in(table, n).values for n in parts])).all():
        times = np.unique(values, axis=0, return_inverse=True)[1].astype(np.float64)
        if times.max() + 1 >= _MIN_TIMES:
            candidates.append((None, " and ".join(map(repr, parts)), times))
    yield from sorted(candidates, key=lambda candidate: -len(np.unique(candidate[2])))


def _read_times(table: Table, name: str) -> Floats:
    """A row with no time counts as the earliest, so it is never scored."""
    rows = np.flatnonzero(present(table[name]))
    cells = table[name].take(rows)
    if holds_dates(cells):
        try:  # Arrow parses ISO dates far faster than dateutil.
            known = cells.cast(pa.timestamp("us")).cast(pa.int64()).to_numpy()
        except pa.ArrowInvalid:
            known = times_in(table.take(rows), name)
    elif not np.isfinite(known := numbers_in(table, name).values[rows]).all():
        known = pc.rank(cells, tiebreaker="dense").to_numpy()  # Such as "2020Q1" and "08:15:00".
    times = np.full(len(table), known.min(), np.float64)
    times[rows] = known
    return times


def _list_counters(data: Dataset, columns: list[str]) -> Iterator[tuple[str | None, str, Floats]]:
    """Yield the row order, then each numeric id, which keeps the original order of a shuffled table."""
    yield None, "the row order", np.arange(len(data.y), dtype=np.float64)
    for name in data.ids:
        values = numbers_in(data.table, name).values
        if name in columns and np.isfinite(values).all() and len(np.unique(values)) == len(values):
            yield name, repr(name), values


def _list_series(table: Table, columns: list[str]) -> list[Index | None]:
    """Return None for a single series, then the codes of each column that might tell interleaved series apart."""
    max_count = min(_MAX_SERIES, len(table) / 10)
    names = [name for name in columns if not table[name].null_count and 2 <= len(table[name].unique()) <= max_count]
    return [None, *(equal_cells(table[name]) for name in names[:_MAX_SERIES_COLUMNS])]


def _measure_autocorrelations(
    target: Floats, features: Floats, order: Index, groups: Index | None, series: Index | None = None
) -> _Autocorrelations:
    """Correlate rows that are adjacent in `order`, within one of `series` and across different `groups`.

    A smooth trend is removed first, since a sort key such as an age has one too. The features are also adjusted for the
    target, so that a table that is sorted by class has no autocorrelation in them.
    """
    trend = legvander(np.linspace(-1, 1, len(order)), 3)[np.argsort(order)].astype(np.float64)
    offsets = series
    if series is not None:
        order = order[np.argsort(series[order], kind="stable")]
    elif groups is not None and np.count_nonzero(np.diff(groups[order])) > 3 * (groups.max() + 1):
        offsets = groups  # The same two groups are adjacent many times, so their means would count many times.
    covariates: Any = legvander(2 * target[:, 0] - 1, 3) if target.shape[1] == 1 else target
    features = _remove_effects(features, np.hstack([trend, covariates]), offsets)
    target = _remove_effects(target, trend, offsets)

    def correlate(values: Floats, max_lag: int) -> tuple[Floats, int]:
        first, second = np.hstack([(order[:-lag], order[lag:]) for lag in range(1, max_lag + 1)])
        is_valid = np.ones(len(first), bool) if series is None else series[first] == series[second]
        is_valid &= True if groups is None else groups[first] != groups[second]
        left, right = values[first[is_valid]], values[second[is_valid]]
        scale = np.sqrt(np.square(left).sum(axis=0) * np.square(right).sum(axis=0))
        return (left * right).sum(axis=0) / np.maximum(scale, 1e-9 * len(first)), max(len(left), 1)

    feature_correlations, pair_count = correlate(features, 1)
    feature_correlations[feature_correlations < np.sqrt(_MIN_PAIRS / pair_count)] = 0
    # Several lags detect a slow component under much noise.
    by_lag = [correlate(target, max_lag) for max_lag in (1, _MAX_LAG)]
    significant = [values.max() for values, count in by_lag if values.max() > max(0.1, 2.5 / np.sqrt(count))]
    return _Autocorrelations(float(max(significant, default=0.0)), feature_correlations)


def _remove_effects(values: Floats, covariates: Floats, codes: Index | None) -> Floats:
    """Return the least-squares residuals of `values` on `covariates` and on an offset for each of `codes`."""
    if codes is not None:
        values, covariates = (each - compute_group_means(each, codes)[codes] for each in (values, covariates))
    return values - covariates @ np.linalg.lstsq(covariates, values)[0]
