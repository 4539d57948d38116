"""What the tile loop asks of a way to store rows.

In `K[rows, columns]` the `rows` are read where they lie, through an index. The `columns` are first packed into
panels: one vector's worth of them, feature by feature. The functions here exist in compiled code only, where the
type of `data` picks their implementation from `dense`, `sparse` or `stored`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.functions import Formula
from widemargin.machine.vectors import Vector

Index = NDArray[np.intp]
Floats = NDArray[np.float64]
Reals = NDArray[Any]
"""float32 or float64, whichever the kernel is computed in."""
Four = tuple[int, int, int, int]

GROUP = 32
"""Rows that go through all the panels together."""


class Panels(NamedTuple):
    """Packed columns. The last three are sparse data's inverted index. Stored data keeps places in `starts`."""

    values: Reals
    offsets: Reals
    members: Index
    starts: Index
    rare_columns: NDArray[np.int32]
    rare_values: Reals


def panel_lines(data: Any) -> int:
    """Vectors in one panel."""
    raise NotImplementedError


def fill_panels(data: Any, columns: Index, panels: Panels) -> None:
    """Copy the columns' features into `panels`, padded with zeros or with `panels.members`."""
    raise NotImplementedError


def begin_group(data: Any, rows: Index, panels: Panels, width: int, scratch: Reals) -> None:
    """Do whatever part of up to `GROUP` rows' work is not done tile by tile."""
    raise NotImplementedError


def tile(
    data: Any, formula: Formula, rows: Four, panels: Panels, column: int, scratch: Reals, place: int, width: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Dot products of four rows, the first at `place` in its group, with the panel that starts at `column`."""
    raise NotImplementedError


def self_product(data: Any, formula: Formula, row: int) -> float:
    """What `tile` gives for a row and itself, rounding aside."""
    raise NotImplementedError
