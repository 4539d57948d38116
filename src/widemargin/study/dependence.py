"""Decide which groups and which time order every split respects."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata

from widemargin.kernels.layout import Floats
from widemargin.model.whole import CLASSIFICATION
from widemargin.study.column_names import is_category_name
from widemargin.study.dataset import Dataset, dataset_of
from widemargin.study.group_detection import detect_grouping
from widemargin.study.options import Journal, Options, counted
from widemargin.study.splitting import (
    MIN_UNITS,
    Grouping,
    Ordering,
    SplitError,
    Splitter,
    assign_time_blocks,
    count_class_units,
)
from widemargin.study.time_detection import detect_ordering
from widemargin.study.units import can_split, equal_cells, link_units
from widemargin.tables.cells import without
from widemargin.tables.dates import times_in
from widemargin.tables.numbers import numbers_in
from widemargin.tables.table import Table

_MAX_FEATURES, _TIME_BLOCK_COUNT = 200, 20
_REQUESTED = "it was requested"


def is_disabled(value: str | int | None, table: Table) -> bool:
    """Return whether `group` or `time` is "none". A column with exactly that name takes precedence."""
    return isinstance(value, str) and value.casefold() == "none" and value not in table.names


def find_dependence(
    data: Dataset, options: Options, journal: Journal, excluded: Collection[str] = ()
) -> tuple[Grouping | None, Ordering | None]:
    """Return the grouping and ordering that `options` name, or else those detected outside the `excluded` columns."""
    if data.group is not None or data.time is not None:
        return _get_requested(data)
    table, target_name = data.table, data.target.name if data.target else None
    if table.matrix is not None:
        return None, None
    columns = [name for name in table.names if name != target_name and name not in excluded]
    # Both are detected even if disabled. Otherwise, with group="none", consecutive rows of one subject would look like
    # a time series.
    data = _mask_missing_codes(data)
    ranks = _rank_numeric_features(data)
    grouping = detect_grouping(data, columns, ranks)
    if grouping is not None and not _can_evaluate(data, grouping):
        if not is_disabled(options.group, table):
            journal.warn(
                f"Rows seem to be grouped by {grouping.name}, but most classes are in fewer than {MIN_UNITS} groups, "
                "so the split cannot respect them. The scores hold for these groups only, not for new ones."
            )
        return None, None
    ordering = detect_ordering(data, columns, ranks, grouping.codes if grouping else None)
    if grouping is not None and ordering is not None and grouping.column == ordering.column:
        grouping = None  # A split by time keeps the rows of one date together.
    ordering = None if is_disabled(options.time, table) else ordering
    grouping = None if is_disabled(options.group, table) else _link_repeated_ids(data, grouping, ordering, journal)
    if ordering is not None and not _can_split_by_time(data, grouping, ordering, options.seed):
        return _build_time_blocks(grouping, ordering), None
    return grouping, ordering


def describe_dependence(grouping: Grouping | None, ordering: Ordering | None) -> list[str]:
    """Return a sentence on each, with the reason and the option that overrules it."""

    def explain(reason: str, option: str) -> str:
        return "." if reason == _REQUESTED else f", because {reason} ({option} none overrules that)."

    lines = []
    if grouping is not None:
        option = "--group" if grouping.column else "--time"
        lines.append(
            f"The split is by {grouping.name}: each of the {grouping.codes.max() + 1:,} groups stays on one side"
            f"{explain(grouping.reason, option)}"
        )
    if ordering is not None:
        lines.append(
            f"The split is by time, in {ordering.name}: training rows precede test rows"
            f"{explain(ordering.reason, '--time')}"
        )
    return lines


def set_aside_split_columns(
    table: Table, data: Dataset, options: Options, grouping: Grouping | None, ordering: Ordering | None
) -> Dataset:
    """Remove the detected columns from the features of `data`, which was built from `table` and `options`."""
    group, time = grouping.column if grouping else None, ordering.column if ordering else None
    removed: dict[str, Any] = {"group": group, "time": time}
    if group is not None and (numbers_in(table, group).values % 1 > 0).any():
        del removed["group"]  # A measurement that identifies subjects, such as their height, still informs the model.
    removed = {option: name for option, name in removed.items() if name in data.inputs.names}
    if 0 < len(removed) < len(data.inputs.names):
        data = dataset_of(table, replace(options, **removed), Journal())
    return replace(data, group=group, time=time)


def _get_requested(data: Dataset) -> tuple[Grouping | None, Ordering | None]:
    grouping = ordering = None
    if data.group is not None:
        grouping = Grouping(data.group, equal_cells(data.table[data.group]), repr(data.group), _REQUESTED)
        if (count := int(grouping.codes.max()) + 1) < MIN_UNITS:
            raise ValueError(f"--group: {data.group!r} has {counted(count, 'group')}; a study needs {MIN_UNITS}.")
    if data.time is not None:
        ordering = Ordering(data.time, times_in(data.table, data.time), repr(data.time), _REQUESTED)
    return grouping, ordering


def _mask_missing_codes(data: Dataset) -> Dataset:
    """Return `data` with nulls in its table for codes such as 999, which are neither a time nor a group."""
    table, codes = data.table, {column.name: column.missing for column in data.inputs.columns}
    columns = [without(cells, codes.get(name, ())) for name, cells in zip(table.names, table.columns, strict=True)]
    return replace(data, table=replace(table, columns=columns))


def _rank_numeric_features(data: Dataset) -> Floats:
    """Return standardized ranks, which outliers and skew do not affect. A missing value gets the median rank."""
    indices = np.flatnonzero(data.inputs.levels == 0)
    values = data.raw[:, indices[:: len(indices) // _MAX_FEATURES + 1]]
    ranks = rankdata(values.toarray() if sp.issparse(values) else values, axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    return ranks / np.maximum(ranks.std(axis=0), 1e-12)


def _can_evaluate(data: Dataset, grouping: Grouping) -> bool:
    """Return False if the classes are nearly the groups, as when the task is to identify the speaker."""
    if data.task != CLASSIFICATION:
        return True
    is_scored = count_class_units(data.y, grouping.codes, len(data.classes)) >= MIN_UNITS
    return bool(is_scored[data.y].mean() > 0.5)


def _link_repeated_ids(
    data: Dataset, grouping: Grouping | None, ordering: Ordering | None, journal: Journal
) -> Grouping | None:
    row_count = len(data.y)
    for name in data.ids:
        codes = equal_cells(data.table[name])
        linked = codes if grouping is None else link_units(grouping.codes, codes)
        is_new = linked.max() + 1 < (row_count if grouping is None else grouping.codes.max() + 1)
        is_time = ordering is not None and name == ordering.column
        if is_new and can_split(linked) and not (is_time or is_category_name(name)):
            journal.warn(
                f"Ids repeat: {name!r} has {codes.max() + 1:,} values in {row_count:,} rows. Rows that share one are "
                f"kept on one side of every split, as with --group {name!r}."
            )
            grouping = replace(grouping or Grouping(name, linked, repr(name), "it is an id that repeats"), codes=linked)
    return grouping


def _can_split_by_time(data: Dataset, grouping: Grouping | None, ordering: Ordering, seed: int) -> bool:
    """Return whether the earlier rows have every class, and the later rows more than one."""
    try:
        test = Splitter(data, grouping, ordering, seed, Journal()).split_holdout().test
    except SplitError:
        return False
    return len(np.unique(data.y[test])) > 1


def _build_time_blocks(grouping: Grouping | None, ordering: Ordering) -> Grouping:
    """Consecutive periods as groups remove most of the leak where a split by time is impossible."""
    codes = assign_time_blocks(ordering.times, min(_TIME_BLOCK_COUNT, len(ordering.times) // 5))
    if grouping is not None and not can_split(codes := link_units(codes, grouping.codes)):
        return grouping
    reason = f"{ordering.reason}, and the classes are too unevenly spread to test on the latest rows"
    return Grouping(None, codes, f"consecutive blocks of {ordering.name}", reason)
