"""Long dense rows, each rounded to 16-bit integers times a scale of its own.

Their kernel is a true kernel, of data moved by about two parts in 100,000, and costs half as much as float32's.
Like float32, it only guides the search: whatever its error could change is settled in float64.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels import layout
from widemargin.kernels.functions import Formula
from widemargin.kernels.layout import Floats, Four, Index, Panels, Reals
from widemargin.machine.integers import add_pair_products, sums_to_floats
from widemargin.machine.jit import compiled_sums, implements, readonly
from widemargin.machine.vectors import Vector, item, lanes, load, splat

MIN_FEATURES, MAX_FEATURES = 128, 2**18
GROWTH = 120.0
"""A dot product's error, in float32 epsilons times the two rows' lengths."""
# No row is longer than this, rounding included, so no dot product overflows 32 bits.
_LONGEST = 46_000.0


class QuantisedRows(NamedTuple):
    values: Reals
    """Pairs of integers, and last the row's scale."""
    norms: Floats

    @property
    def terms(self) -> float:
        """The cost of one dot product, in float32 multiply-adds."""
        return int(self.values.shape[1])

    def panel_sizes(self, columns: Index) -> tuple[int, int, int]:
        """Vectors in a panel. There is no inverted index."""
        return self.values.shape[1], 0, 0


@compiled_sums
def _round_rows(X: Reals, centre: Floats, values: Reals, integers: NDArray[np.int16], norms: Floats) -> None:
    for i in range(X.shape[0]):
        squares = fourths = 0.0
        for k in range(X.shape[1]):
            square = (X[i, k] - centre[k]) ** 2
            squares += square
            fourths += square * square
        # The fourth root of `fourths` is at least the largest entry.
        values[i, -1] = max(np.sqrt(squares) / _LONGEST, np.sqrt(np.sqrt(fourths)) / 32_700, 1e-30)
        scale, squares = np.float64(values[i, -1]), 0.0
        inverse = 1 / scale
        integers[i, -3] = 0  # Pads an odd number of features.
        for k in range(X.shape[1]):
            rounded = np.rint((X[i, k] - centre[k]) * inverse)
            integers[i, k] = np.int32(rounded)
            squares += rounded * rounded
        norms[i] = squares * scale * scale


def quantise(X: Reals, centre: Floats) -> QuantisedRows:
    values, norms = np.empty((len(X), (X.shape[1] + 1) // 2 + 1), np.float32), np.empty(len(X))
    _round_rows(readonly(X), centre, values, values.view(np.int16), norms)
    return QuantisedRows(readonly(values), norms)


@implements(layout.tile, QuantisedRows)
def _tile(
    data: QuantisedRows,
    formula: Formula,
    rows: Four,
    panels: Panels,
    column: int,
    scratch: Reals,
    place: int,
    width: int,
) -> tuple[Vector, Vector, Vector, Vector]:
    X, lines = data.values, data.values.shape[1]
    i, j, m, n = rows[0] * lines, rows[1] * lines, rows[2] * lines, rows[3] * lines
    a = b = c = d = splat(X, 0.0)
    start, last = column * lines, lines - 1
    for k in range(last):
        z = load(panels.values, start + k * lanes(X))
        a, b = add_pair_products(z, item(X, i + k), a), add_pair_products(z, item(X, j + k), b)
        c, d = add_pair_products(z, item(X, m + k), c), add_pair_products(z, item(X, n + k), d)
    scales = load(panels.values, start + last * lanes(X))
    return (
        sums_to_floats(a) * (scales * item(X, i + last)),
        sums_to_floats(b) * (scales * item(X, j + last)),
        sums_to_floats(c) * (scales * item(X, m + last)),
        sums_to_floats(d) * (scales * item(X, n + last)),
    )
