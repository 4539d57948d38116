"""Split rows into a test part and folds, so that nothing on the held-out side is known from the other."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION
from widemargin.study.dataset import Dataset
from widemargin.study.options import Journal, counted
from widemargin.study.units import can_split, equal_rows, link_units
from widemargin.tables.table import Cells

PARTS = 5
"""The test part is one in this many, and the rest is cut into as many folds."""
MIN_UNITS = 3
Fold = tuple[Index, Index]


@dataclass(frozen=True)
class Split:
    train: Index
    test: Index
    """Empty if the test rows come from a file of their own."""
    folds: list[Fold]
    """Places within `train`."""


@dataclass(frozen=True, eq=False)
class Grouping:
    """Rows with the same code stay on one side of every split."""

    column: str | None
    codes: Index
    name: str
    """What identifies a group, for messages."""
    reason: str
    extract_key: Callable[[Cells], Cells] | None = None
    """Maps the column's cells to group keys, if the key is only a part of each cell."""


@dataclass(frozen=True, eq=False)
class Ordering:
    """Every split trains on earlier rows and scores later ones."""

    column: str | None
    """None for the row order."""
    times: Floats
    name: str
    reason: str


def _compute_units(data: Dataset, grouping: Grouping | None, journal: Journal) -> Index:
    n = len(data.y)
    units = np.arange(n) if grouping is None else grouping.codes
    same = equal_rows(data.raw)
    if repeats := n - int(same.max()) - 1:
        linked, subject = link_units(units, same), f"The features of {counted(repeats, 'row')} repeat an earlier row's"
        if not can_split(linked) and grouping is not None:
            # Short rows match by chance across groups, and that chains the groups together.
            journal.note(f"{subject}. The groups decide their side, since joining the two would leave too few.")
        elif can_split(linked) or same.max() + 1 >= 20:
            units = linked
            journal.note(f"{subject}. Such rows stay on one side of every split.")
        else:
            journal.note(f"The features take only {same.max() + 1} forms, so equal rows are taken as separate cases.")
    return units


def _deal(units: Index, strata: Index, parts: int, rng: np.random.Generator) -> Index:
    """Give each row a part. Units stay whole, and each stratum is shared out as evenly as they allow."""
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    # A unit counts for its rarest stratum, which has the most to lose.
    rarity = np.argsort(np.argsort(np.bincount(strata), kind="stable"))
    stratum_of = np.full(len(sizes), len(rarity))
    np.minimum.at(stratum_of, units, rarity[strata])
    order = rng.permutation(len(sizes))
    # Only units that are large enough to unbalance the parts go first; the rest come in random order.
    order = order[np.lexsort((-np.where(sizes > len(units) / (10 * parts), sizes, 0)[order], stratum_of[order]))]
    part_of, totals, loads, current = np.empty(len(sizes), np.intp), [0] * parts, [0] * parts, -1
    for unit, stratum, size in zip(order.tolist(), stratum_of[order].tolist(), sizes[order].tolist(), strict=True):
        if stratum != current:
            loads, current = [0] * parts, stratum
        part = min(zip(loads, totals, range(parts), strict=True))[2]
        part_of[unit] = part
        loads[part] += size
        totals[part] += size
    return rng.permutation(part_of.max() + 1)[part_of][units]


def _strata(data: Dataset) -> Index:
    if data.task != REGRESSION:
        return data.y
    return np.searchsorted(np.quantile(data.y, np.linspace(0, 1, min(10, len(data.y) // 10) + 1)[1:-1]), data.y)


def _unknown(units: Index, known: Index, held: Index) -> Index:
    return held[~np.isin(units[held], units[known])]


def count_class_units(y: Index, units: Index, class_count: int) -> Index:
    """Return the number of units that contain each class."""
    return np.bincount(np.unique(units * class_count + y) % class_count, minlength=class_count)


def assign_time_blocks(times: Floats, block_count: int) -> Index:
    """Return each row's index among about `block_count` consecutive periods with equally many rows."""
    edges = np.quantile(times, np.linspace(0, 1, block_count + 1)[1:-1])
    return np.unique(np.searchsorted(edges, times), return_inverse=True)[1]


class SplitError(ValueError):
    """The groups or times leave no valid split."""


class Splitter:
    """Builds the splits of one data set. Each has inner folds for tuning."""

    def __init__(
        self, data: Dataset, grouping: Grouping | None, ordering: Ordering | None, seed: int, journal: Journal
    ) -> None:
        self.grouping, self.ordering = grouping, ordering
        self._data, self._journal = data, journal
        self._rng = np.random.default_rng(seed)
        self._strata = _strata(data)
        self.units = _compute_units(data, grouping, journal)
        """For each row, a number shared by the rows that are not independent of it."""
        self.is_scored = self._find_scored_rows()
        """False for the rows of a class that is too small to evaluate. They are in every training set."""

    def _find_scored_rows(self) -> NDArray[np.bool_]:
        data = self._data
        if data.task != CLASSIFICATION:
            return np.ones(len(data.y), bool)
        counts = count_class_units(data.y, self.units, len(data.classes))
        noun, rare_classes = "group" if self.grouping else "distinct row", np.flatnonzero(counts < MIN_UNITS)
        if len(rare_classes) == len(counts):
            raise SplitError(f"No class has {MIN_UNITS} {noun}s, which an evaluation needs. Check the target column.")
        if len(rare_classes):
            details = [
                f"{data.table.where(int(np.argmax(data.y == k)))}: class {data.classes[k]!r} has only "
                f"{counted(counts[k], noun)}"
                for k in rare_classes[:5]
            ]
            more = f"; and {len(rare_classes) - 5:,} more" * (len(rare_classes) > 5)
            self._journal.warn(
                f"{'; '.join(details)}{more}. An evaluation needs {MIN_UNITS}, so such a class is trained on, "
                f"but the scores omit it ({counted(int(np.sum(counts[data.y] < MIN_UNITS)), 'row')})."
            )
        return counts[data.y] >= MIN_UNITS

    def split_for_refit(self) -> Split:
        """Return the split that trains on all rows."""
        return self._build_split(np.arange(len(self.units)), np.empty(0, np.intp))

    def split_holdout(self) -> Split:
        """Return the split that tests on a fifth of the rows: the latest, if there is an ordering."""
        rows, units = np.arange(len(self.units)), self.units
        if self.ordering is not None:
            if not (folds := self._build_time_folds(self.ordering, rows, np.array([1 - 1 / PARTS]))):
                raise SplitError(f"{self.ordering.name} has too few different times to test on later rows.")
            if unused_count := len(rows) - sum(map(len, folds[0])):
                self._journal.note(
                    f"Neither side of the split has the {counted(unused_count, 'row')} whose group or duplicate is "
                    "on the other side."
                )
            return self._build_split(*folds[0])
        parts = _deal(units, self._strata, PARTS, self._rng)
        sizes = np.bincount(parts)
        # One very large unit would make most of a test part, which would then show little.
        held = parts == np.argmax(sizes <= 1.2 * np.median(sizes))
        if self._data.task == NOVELTY:  # Novel rows are of no use in training.
            held |= np.isin(units, units[self._data.y == 1])
        return self._build_split(rows[~held], rows[held])

    def split_nested(self) -> list[Split]:
        """Return outer splits whose test sets partition the scored rows."""
        parts = _deal(self.units, self._strata, PARTS, self._rng)
        splits = []
        for part in np.unique(parts[self.is_scored]):
            with suppress(SplitError):  # One part may hold nearly all the groups of a class.
                splits.append(self._build_split(np.flatnonzero(parts != part), np.flatnonzero(parts == part)))
        return splits or [self.split_holdout()]

    def get_interval_units(self, rows: Index) -> Index:
        """Return the units that confidence intervals resample. Neighbors in time are not independent either."""
        if self.ordering is None or self.grouping is not None:
            return self.units[rows]
        return assign_time_blocks(self.ordering.times[rows], round(2 * len(rows) ** (1 / 3)))

    def _build_split(self, train: Index, test: Index) -> Split:
        data = self._data
        train, test = _move_unscored_rows((train, test), self.is_scored)
        if data.task == NOVELTY:
            train = train[data.y[train] == 0]
        if len(np.unique(self.units[train])) < 2:
            raise SplitError("Too few independent rows are left to train on. Give more rows, or more groups.")
        if self.ordering is None:
            parts = _deal(self.units[train], self._strata[train], self._count_inner_folds(train), self._rng)
            folds = [(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in np.unique(parts)]
        elif not (folds := self._build_time_folds(self.ordering, train, np.linspace(0.5, 1, PARTS + 1)[:-1])):
            raise SplitError(f"{self.ordering.name} has too few different times to tune on earlier and later rows.")
        if data.task == CLASSIFICATION:
            folds = self._select_complete_folds(train, folds)
        return Split(train, test, folds)

    def _count_inner_folds(self, train: Index) -> int:
        """Of two classes, every fold needs both to score the probabilities."""
        if self._data.task != CLASSIFICATION or len(self._data.classes) > 2 or not self.is_scored.all():
            return PARTS
        return int(np.clip(count_class_units(self._data.y[train], self.units[train], 2).min(), 2, PARTS))

    def _build_time_folds(self, ordering: Ordering, rows: Index, fractions: Floats) -> list[Fold]:
        """Train on the rows before each quantile of time, and hold out those up to the next. Indexes `rows`."""
        times, units = ordering.times[rows], self.units[rows]
        bounds, folds = [*np.unique(np.quantile(times, fractions, method="higher")), np.inf], []
        for number, (start, stop) in enumerate(pairwise(bounds)):
            earlier, later = np.flatnonzero(times < start), np.flatnonzero((times >= start) & (times < stop))
            held = _unknown(units, earlier, later)
            if self.grouping is not None and len(held) < len(later) / 10:
                # The groups span the whole period, so some of them are held out at all times.
                parts = _deal(units[later], self._strata[rows[later]], PARTS, self._rng)
                held = later[parts == number % (parts.max() + 1)]
                earlier = _unknown(units, held, earlier)
            folds.append((earlier, held))
        return [(earlier, held) for earlier, held in folds if len(earlier) and len(held)]

    def _select_complete_folds(self, train: Index, folds: list[Fold]) -> list[Fold]:
        """Return the folds that train on every class."""
        y, classes = self._data.y[train], self._data.classes
        folds = [_move_unscored_rows(fold, self.is_scored[train]) for fold in folds]
        complete = [fold for fold in folds if len(fold[1]) and np.bincount(y[fold[0]], minlength=len(classes)).all()]
        if not complete:
            label = classes[int(np.bincount(y[folds[-1][0]], minlength=len(classes)).argmin())]
            cause = f"comes too late in {self.ordering.name}" if self.ordering else "is in too few groups"
            raise SplitError(f"Class {label!r} {cause} to be both learned and checked.")
        return complete


def _move_unscored_rows(fold: Fold, is_scored: NDArray[np.bool_]) -> Fold:
    train, test = fold
    return np.union1d(train, np.flatnonzero(~is_scored)), test[is_scored[test]]
