"""Number the rows so that those which are not independent of each other share a number."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Index
from widemargin.tables.cells import distinct, loose_spelling


def equal_rows(raw: Any) -> Index:
    """A number for each row, shared by the rows with the same features."""
    if sp.issparse(raw):
        bounds = zip(raw.indptr[:-1].tolist(), raw.indptr[1:].tolist(), strict=True)
        keys = (raw.indices[a:b].astype(np.int64).tobytes() + raw.data[a:b].tobytes() for a, b in bounds)
    else:
        keys = (row.tobytes() for row in np.where(np.isnan(raw), np.inf, raw + 0.0))  # Adding 0 turns -0 into 0.
    seen: dict[bytes, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys], np.intp)


def equal_cells(cells: Any) -> Index:
    """A number for each cell, shared by those that say the same. Each gap stands alone."""
    texts, codes = distinct(cells)
    seen: dict[str, int] = {}
    numbers = np.array([*(seen.setdefault(loose_spelling(text), len(seen)) for text in texts), 0], np.intp)
    return np.where(codes < 0, len(seen) + np.cumsum(codes < 0) - 1, numbers[codes])


def link_units(first: Index, second: Index) -> Index:
    """Rows that are joined by a chain of shared numbers of either kind get one number."""
    from scipy.sparse.csgraph import connected_components  # Slow to import, and predicting does not need it.

    size = first.max() + second.max() + 2
    graph = sp.coo_array((np.ones(len(first), bool), (first, first.max() + 1 + second)), (size, size))
    return np.unique(connected_components(graph, directed=False)[1][first], return_inverse=True)[1]


def can_split(units: Index) -> bool:
    sizes = np.bincount(units)
    return bool(len(sizes) >= min(20, len(units) / 2) and sizes.max() <= len(units) / 2)
