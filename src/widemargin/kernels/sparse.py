"""Sparse rows.

Features are renumbered, the common ones first. Those are packed into dense panels, where one vector operation
serves a row's entry against many columns. The rare ones go through an inverted index, which visits matches only.

For RBF in float64, features with large values are stored apart as dense columns and subtracted, because expanding
their squared differences into dot products would cancel.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels import layout
from widemargin.kernels.functions import Formula
from widemargin.kernels.layout import Floats, Four, Index, Panels, Reals
from widemargin.machine.jit import compiled, implements, inlined
from widemargin.machine.vectors import VECTOR_BYTES, Vector, fma, item, lanes, load, splat, store

UNUSED_FEATURE, LARGE_FEATURE = -1, -2


class SparseRows(NamedTuple):
    """Row `i` holds entries `starts[i]:splits[i]` in common features and `splits[i]:stops[i]` in rare ones."""

    values: Reals
    norms: Floats
    features: NDArray[np.int32]
    starts: Index
    splits: Index
    stops: Index
    n_common: int
    n_rare: int
    terms: float
    """The cost of one dot product, in dense multiply-adds."""
    large_values: Reals
    """Shape (n_rows, n_large). These features are in neither `values` nor `norms`."""

    def panel_sizes(self, columns: Index) -> tuple[int, int, int]:
        """Vectors in a panel, the length of `starts`, and the columns' entries in rare features."""
        rare_entries = int((self.stops[columns] - self.splits[columns]).sum()) if self.n_rare else 0
        return self.n_common + self.large_values.shape[1], self.n_rare, rare_entries


@compiled
def split_rows(given: Floats, numbers: NDArray[np.int32], data: SparseRows) -> None:
    """Fill `data` from entries whose features have new `numbers`. An `UNUSED_FEATURE` counts in the norms only."""
    for i in range(len(data.norms)):
        at, norm = data.starts[i], 0.0
        for k in range(data.starts[i], data.starts[i + 1]):
            if numbers[k] != LARGE_FEATURE:
                norm += given[k] * given[k]
            if 0 <= numbers[k] < data.n_common:
                data.values[at], data.features[at] = given[k], numbers[k]
                at += 1
        data.splits[i] = at
        for k in range(data.starts[i], data.starts[i + 1]):
            if numbers[k] >= data.n_common:
                data.values[at], data.features[at] = given[k], numbers[k] - data.n_common
                at += 1
        data.stops[i], data.norms[i] = at, norm


@implements(layout.panel_lines, SparseRows)
def _panel_lines(data: SparseRows) -> int:
    return data.n_common + data.large_values.shape[1]


@implements(layout.fill_panels, SparseRows)
def _fill_panels(data: SparseRows, columns: Index, panels: Panels) -> None:
    width, starts, line_count = lanes(data.values), panels.starts, layout.panel_lines(data)
    for at in range(0, (len(columns) + width - 1) // width * width * line_count, width):
        store(panels.values, at, splat(data.values, 0.0))
    for feature in range(data.n_rare + 2):
        starts[feature] = 0
    for t in range(len(columns)):
        row, lane = columns[t], t % width
        for k in range(data.starts[row], data.splits[row]):
            panels.values[(t - lane) * line_count + data.features[k] * width + lane] = data.values[k]
        for k in range(data.large_values.shape[1]):
            panels.values[(t - lane) * line_count + (data.n_common + k) * width + lane] = data.large_values[row, k]
        for k in range(data.splits[row], data.stops[row]):
            starts[data.features[k] + 2] += 1
    # A counting sort. Each start is stored one place late, and filling its list moves it into place.
    for feature in range(data.n_rare):
        starts[feature + 2] += starts[feature + 1]
    for t in range(len(columns)):
        for k in range(data.splits[columns[t]], data.stops[columns[t]]):
            at = starts[data.features[k] + 1]
            panels.rare_columns[at], panels.rare_values[at] = t, data.values[k]
            starts[data.features[k] + 1] = at + 1


@implements(layout.begin_group, SparseRows)
def _begin_group(data: SparseRows, rows: Index, panels: Panels, width: int, scratch: Reals) -> None:
    for place in range(len(rows)):
        for at in range(place * width, (place + 1) * width, lanes(scratch)):
            store(scratch, at, splat(scratch, 0.0))
        for k in range(data.splits[rows[place]], data.stops[rows[place]]):
            feature, value = item(data.features, k), item(data.values, k)
            for match in range(item(panels.starts, feature), item(panels.starts, feature + 1)):
                at = place * width + item(panels.rare_columns, match)
                scratch[np.uintp(at)] += value * item(panels.rare_values, match)


@inlined
def _add_common(data: SparseRows, row: int, panel: Reals, start: int, running: Vector) -> Vector:
    for k in range(item(data.starts, row), item(data.splits, row)):
        running = fma(load(panel, start + item(data.features, k) * lanes(panel)), item(data.values, k), running)
    if lanes(panel) == VECTOR_BYTES // 8:  # Resolved at compile time, so float32 pays nothing.
        large_count = data.large_values.shape[1]
        for k in range(large_count):
            # RBF's exponent is proportional to x·z - ‖x‖²/2 - ‖z‖²/2, to which this feature adds -(x - z)²/2.
            difference = load(panel, start + (data.n_common + k) * lanes(panel)) - item(
                data.large_values, row * large_count + k
            )
            running = fma(difference, difference * -0.5, running)
    return running


@implements(layout.tile, SparseRows)
def _tile(
    data: SparseRows, formula: Formula, rows: Four, panels: Panels, column: int, scratch: Reals, place: int, width: int
) -> tuple[Vector, Vector, Vector, Vector]:
    start, at = column * layout.panel_lines(data), place * width + column
    return (
        _add_common(data, rows[0], panels.values, start, load(scratch, at)),
        _add_common(data, rows[1], panels.values, start, load(scratch, at + width)),
        _add_common(data, rows[2], panels.values, start, load(scratch, at + 2 * width)),
        _add_common(data, rows[3], panels.values, start, load(scratch, at + 3 * width)),
    )


@implements(layout.self_product, SparseRows)
def _self_product(data: SparseRows, formula: Formula, row: int) -> float:
    return data.norms[row]
