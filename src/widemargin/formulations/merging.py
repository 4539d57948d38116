"""Equal rows with equal targets act as one row with their summed weight."""

import numpy as np

from widemargin.formulations.views import ranges
from widemargin.kernels.layout import Floats, Index


def _sum_preceding(values: Floats, positions: Index) -> Floats:
    """Sum the values before each one in its group. `positions` counts from 0 in each group.

    A scan by doubling. Differences of one cumulative sum would lose small groups that follow large ones.
    """
    sums = np.where(positions > 0, np.roll(values, 1), 0.0)
    distance = 1
    while len(indices := np.flatnonzero(positions > distance)):
        sums[indices] += sums[indices - distance]
        distance *= 2
    return sums


class Merger:
    """`rows` are the representatives, and `weights` theirs. Rows of weight zero take no part."""

    def __init__(self, weights: Floats, first_equal: Index | None) -> None:
        self._given, self._first, self.n_rows = weights, first_equal, len(weights)
        merged = self.merged(weights)
        self.rows = merged.nonzero()[0]
        self.weights = merged[self.rows]

    def merged(self, weights: Floats) -> Floats:
        """Each row's weight moved to its representative."""
        return weights if self._first is None else np.bincount(self._first, weights, self.n_rows).astype(float)

    def representatives(self, rows: Index) -> Index:
        return rows if self._first is None else self._first[rows]

    def spread(self, rows: Index, coef: Floats, bounds: Floats) -> tuple[Index, Index, Floats]:
        """Share each coefficient among the rows that it stands for, filling one after another to `bounds * weight`.

        Returns, for each share, the position of its coefficient, its row and its value.
        """
        if self._first is None:
            return np.arange(len(rows)), rows, coef
        needed = np.zeros(self.n_rows, bool)
        needed[rows] = True
        members = np.flatnonzero(needed[self._first] & (self._given > 0))
        members = members[np.argsort(self._first[members], kind="stable")]
        counts = np.bincount(self._first[members], minlength=self.n_rows)
        group_starts = np.cumsum(counts) - counts
        starts = group_starts[rows]
        source, places = np.repeat(np.arange(len(rows)), counts[rows]), ranges(starts, counts[rows])
        weights = self._given[members]
        preceding = _sum_preceding(weights, np.arange(len(members)) - group_starts[self._first[members]])
        before, last = preceding[places], starts + counts[rows] - 1
        size = np.abs(coef)[source]
        bound = np.minimum(bounds[source], 2 * size / weights[starts[source]])  # The same shares, and finite.
        left, room = size - bound * before, bound * weights[places]
        # A coefficient at its bound puts all its rows at theirs, even those whose weight is lost in the sum.
        is_bounded = (np.abs(coef) >= (1 - 1e-13) * bounds * (preceding[last] + weights[last]))[source]
        shares = np.where(is_bounded | (left > room - 1e-13 * size), room, left)
        kept = np.flatnonzero(is_bounded | (left > 1e-13 * size))
        return source[kept], members[places[kept]], (shares * np.sign(coef)[source])[kept]
