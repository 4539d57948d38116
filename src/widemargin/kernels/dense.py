"""Dense rows. Quantised rows are packed in the same way."""

from typing import NamedTuple

import numpy as np

from widemargin.kernels import layout
from widemargin.kernels.functions import Formula
from widemargin.kernels.layout import Floats, Four, Index, Panels, Reals
from widemargin.kernels.quantised import QuantisedRows
from widemargin.machine.jit import compiled_sums, implements
from widemargin.machine.vectors import Vector, fma, item, lanes, load, splat


class DenseRows(NamedTuple):
    values: Reals
    norms: Floats

    @property
    def terms(self) -> float:
        """Multiply-adds in one dot product."""
        return int(self.values.shape[1])

    def panel_sizes(self, columns: Index) -> tuple[int, int, int]:
        """Vectors in a panel. There is no inverted index."""
        return self.values.shape[1], 0, 0


@compiled_sums
def centre_rows(X: Reals, centre: Floats, values: Reals, norms: Floats) -> None:
    """Write `X - centre` to `values`, and the squared norms of its rows."""
    for i in range(X.shape[0]):
        norm = 0.0
        for k in range(X.shape[1]):
            values[i, k] = X[i, k] - centre[k]
            norm += np.float64(values[i, k]) * values[i, k]
        norms[i] = norm


@implements(layout.panel_lines, DenseRows, QuantisedRows)
def _panel_lines(data: DenseRows) -> int:
    return data.values.shape[1]


@implements(layout.fill_panels, DenseRows, QuantisedRows)
def _fill_panels(data: DenseRows, columns: Index, panels: Panels) -> None:
    features, width = data.values.shape[1], lanes(data.values)
    for first in range(0, len(columns), width):
        # A few features at a time, so that the lines being written stay in the cache.
        for low in range(0, features, 32):
            high = min(low + 32, features)
            for lane in range(width):
                source = panels.members[first + lane] * features
                for k in range(low, high):
                    panels.values[np.uintp(first * features + k * width + lane)] = item(data.values, source + k)


@implements(layout.begin_group, DenseRows, QuantisedRows)
def _begin_group(data: DenseRows, rows: Index, panels: Panels, width: int, scratch: Reals) -> None:
    pass


@implements(layout.tile, DenseRows)
def _tile(
    data: DenseRows, formula: Formula, rows: Four, panels: Panels, column: int, scratch: Reals, place: int, width: int
) -> tuple[Vector, Vector, Vector, Vector]:
    X, features = data.values, data.values.shape[1]
    i, j, m, n = rows[0] * features, rows[1] * features, rows[2] * features, rows[3] * features
    a = b = c = d = splat(X, 0.0)
    start = column * features
    if formula.by_distance:
        for k in range(features):
            z = load(panels.values, start + k * lanes(X))
            p, q, r, s = z - item(X, i + k), z - item(X, j + k), z - item(X, m + k), z - item(X, n + k)
            a, b, c, d = fma(p, p, a), fma(q, q, b), fma(r, r, c), fma(s, s, d)
    else:
        for k in range(features):
            z = load(panels.values, start + k * lanes(X))
            a, b = fma(z, item(X, i + k), a), fma(z, item(X, j + k), b)
            c, d = fma(z, item(X, m + k), c), fma(z, item(X, n + k), d)
    return a, b, c, d


@implements(layout.self_product, DenseRows, QuantisedRows)
def _self_product(data: DenseRows, formula: Formula, row: int) -> float:
    return 0.0 if formula.by_distance else data.norms[row]
