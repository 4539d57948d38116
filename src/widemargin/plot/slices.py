"""Rows that vary in one or two features, with the others held still."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats

_BLOCK_VALUES, _MOST_CANDIDATES = 2**22, 200


def _as_numbers(column: Any) -> Floats | None:
    values = np.asarray(column)
    if values.dtype.kind not in "fiuO" or str(getattr(column, "dtype", "")) == "category":
        return None
    with suppress(TypeError, ValueError):
        return None if isinstance(values[0], str) else values.astype(np.float64)
    return None


def _commonest(column: Any) -> Any:
    values = np.asarray(column)
    _, first, counts = np.unique(values.astype(str), return_index=True, return_counts=True)
    return values[first[counts.argmax()]]


class Slicer:
    """A table's columns, and one typical row: the median of a number, and the commonest of a category."""

    def __init__(self, X: Any, names: list[str] | None = None, categories: Mapping[int, Any] | None = None) -> None:
        """`categories` gives the labels for each column of X that holds their numbers."""
        self._frame = type(X) if hasattr(X, "columns") else None
        X = X if self._frame else sp.csc_array(X) if sp.issparse(X) else np.asarray(X)
        self._X: Any = X
        if len(X.shape) != 2:
            raise ValueError("A plot needs X as a table, with a column for each feature.")
        self.width, self._categories = X.shape[1], categories or {}
        self._names = list(X.columns) if self._frame else names
        self._held: Any = np.zeros(self.width) if sp.issparse(X) else [None] * self.width
        # A sparse column's median is 0 unless half of it is filled.
        filled = np.flatnonzero(2 * np.diff(X.indptr) >= X.shape[0]).tolist() if sp.issparse(X) else range(self.width)
        for place in filled:
            values = self.numbers(place)
            known = values is not None and not np.isnan(values).all()
            self._held[place] = np.nanmedian(np.asarray(values)) if known else _commonest(self._column(place))

    def _column(self, place: int) -> Any:
        if self._frame:
            return self._X[self._X.columns[place]]
        return self._X[:, [place]].toarray().ravel() if sp.issparse(self._X) else self._X[:, place]

    def numbers(self, place: int) -> Floats | None:
        """None for a column of categories."""
        return None if place in self._categories else _as_numbers(self._column(place))

    def key(self, place: int) -> Any:
        return place if self._names is None else self._names[place]

    def name(self, place: int) -> str:
        return f"feature {place}" if self._names is None else str(self._names[place])

    def find(self, feature: Any) -> int:
        if self._names is not None and feature in self._names:
            return self._names.index(feature)
        if isinstance(feature, Integral) and 0 <= int(feature) < self.width:
            return int(feature)
        raise ValueError(f"X has no feature {feature!r}. Give a column's name, or a number from 0 to {self.width - 1}.")

    def hold(self, values: Mapping[Any, Any]) -> None:
        for feature, value in values.items():
            labels = self._categories.get(place := self.find(feature))
            if labels is not None and value not in labels:
                raise ValueError(f"{feature!r} has no category {value!r}. It has {labels[:12]}.")
            self._held[place] = value if labels is None else labels.index(value)

    def _rows(self, varied: dict[int, Floats]) -> Any:
        n = len(next(iter(varied.values())))
        if self._frame:
            return self._frame({name: varied.get(k, [self._held[k]] * n) for k, name in enumerate(self._X.columns)})
        if sp.issparse(self._X):
            places = np.union1d(np.flatnonzero(self._held), list(varied))
            values = np.column_stack([varied.get(k, np.full(n, self._held[k])) for k in places.tolist()])
            return sp.csr_array((values.ravel(), np.tile(places, n), np.arange(n + 1) * len(places)), (n, self.width))
        rows = np.tile(np.array(self._held, np.float64 if self._X.dtype.kind in "fiub" else object), (n, 1))
        rows[:, list(varied)] = np.column_stack(list(varied.values()))
        return rows

    def scores(self, score: Callable[[Any], Floats], varied: dict[int, Floats]) -> Floats:
        """`score` on the typical row with these columns changed, a block at a time."""
        width = np.count_nonzero(self._held) + 2 if sp.issparse(self._X) else self.width
        n, step = len(next(iter(varied.values()))), max(1, _BLOCK_VALUES // width)
        blocks = (
            {place: values[start : start + step] for place, values in varied.items()} for start in range(0, n, step)
        )
        return np.hstack([score(self._rows(block)) for block in blocks])

    def strongest(self, score: Callable[[Any], Floats], count: int) -> list[int]:
        """The numeric features along which the scores change most. Of very many, the most varied are tried."""
        if sp.issparse(self._X):
            spreads = np.diff(self._X.indptr)
        else:
            columns = map(self.numbers, range(self.width))
            spreads = np.array(
                [-1 if values is None or np.isnan(values).all() else np.nanstd(values) for values in columns]
            )
        varied = np.argsort(-spreads, kind="stable")[:_MOST_CANDIDATES].tolist()
        places = sorted(place for place in varied if spreads[place] >= 0)
        if len(places) <= count:
            return places
        reach = {}
        for place in places:
            levels = np.unique(np.asarray(self.numbers(place)))
            tried = np.nanquantile(levels, np.linspace(0.05, 0.95, 9))
            # A feature with a handful of values makes a poor axis.
            reach[place] = (len(levels) > 10, np.ptp(self.scores(score, {place: tried}), axis=1).sum())
        return sorted(sorted(places, key=lambda place: reach[place], reverse=True)[:count])
