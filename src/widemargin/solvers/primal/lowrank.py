"""Nyström's features, which are never stored: kernel values against landmarks, times the inverse of a root.

With `K[landmarks, landmarks] = root @ root.T`, the features `K[rows, landmarks] @ inv(root).T` have the kernel's
products on the landmarks, and a linear model `w` on them is the kernel expansion with coefficients `inv(root).T @ w`.
"""

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.linalg.lapack import dpstrf

from widemargin.kernels.frames import frame_of
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.offsets import subtract_offsets
from widemargin.kernels.operator import Operator, Workers
from widemargin.kernels.samples import Matrix, take_rows
from widemargin.solvers.control import Control
from widemargin.solvers.primal.design import BlockedDesign, Design, Factor, PlainDesign, cholesky

# A landmark that lies this near the span of the others, relative to its own length, adds only rounding error.
_REDUNDANT = 1e-8
# Unless its squared distance is large enough to affect scores, and is above the rounding error of the products.
_NEGLIGIBLE_RESIDUAL, _MIN_RELATIVE_RESIDUAL = 1e-6, 1e-13
_ALONE = Workers()


def independent(products: Floats) -> tuple[Index, Floats]:
    """Landmarks that span all the others, and the lower Cholesky factor of their products.

    An indefinite kernel has no such factor, so its eigenvalues are taken by their size.
    """
    kept, root, left = _pivoted(products)
    if left > 1e3 * _REDUNDANT:
        values, vectors = eigh(products)
        kept, root, _ = _pivoted(vectors * np.abs(values) @ vectors.T)
    return kept, root


def _pivoted(products: Floats) -> tuple[Index, Floats, float]:
    """Also returns the largest product that the factor misses, in units in which each tolerance is `_REDUNDANT`."""
    diagonal = np.abs(products.diagonal())
    tolerances = np.clip(_NEGLIGIBLE_RESIDUAL, _MIN_RELATIVE_RESIDUAL * diagonal, _REDUNDANT * diagonal)
    lengths = np.sqrt(tolerances / _REDUNDANT)
    lengths[lengths == 0] = 1.0
    cosines = products / lengths / lengths[:, None]
    factor, order, rank, _ = dpstrf(cosines, tol=_REDUNDANT, lower=True)
    kept, rest, below = order[:rank].astype(np.intp) - 1, order[rank:] - 1, factor[rank:, :rank]
    missed = np.abs(cosines[np.ix_(rest, rest)] - below @ below.T).max(initial=0)
    return kept, np.tril(factor[:rank, :rank]) * lengths[kept, None], float(missed)


class KernelDesign(BlockedDesign):
    """`K[rows, landmarks]` in float64, computed a block at a time from rows that may lie in a file.

    `offsets` are subtracted from the rows, and not from the landmarks.
    """

    def __init__(
        self,
        X: Matrix,
        landmarks: Matrix,
        function: KernelFunction,
        bias: float,
        control: Control,
        offsets: Floats | None = None,
    ) -> None:
        self._X, self._bias, self.control, self._offsets = X, bias, control, offsets
        self._frame, self._all = frame_of(landmarks, function), np.arange(landmarks.shape[0])
        self._landmarks = self._frame.prepare(landmarks, precise=True)
        self._packed = self._landmarks.pack(self._all)
        self.width = len(self._all) + 1
        self.value_cost = self._landmarks.cost / 60
        self.row_cost = 40 + 2 * self._landmarks.data.terms + self.width * self.value_cost

    def _prepared(self, rows: Index) -> tuple[Operator, Index]:
        X = subtract_offsets(take_rows(self._X, rows), self._offsets)
        return self._frame.prepare(X, precise=True), np.arange(len(rows))

    def _values(self, rows: Index) -> Floats:
        operator, places = self._prepared(rows)
        return operator.block(places, self._packed, _ALONE)[:, : len(self._all)]

    def values(self, rows: Index) -> Floats:
        """All the kernel values at once."""
        out = np.empty((len(rows), len(self._all)))
        parts = self._parts(len(rows), self.row_cost, longest=1024)
        self._run(parts, lambda _, block: np.copyto(out[block], self._values(rows[block])))
        return out

    def _write_scores(self, rows: Index, weights: Floats, out: Floats) -> None:
        operator, places = self._prepared(rows)
        padded = np.zeros(self._packed.width)
        padded[: len(self._all)], out[:] = weights[:-1], self._bias * weights[-1]
        operator.add_product(places, [(self._packed, padded)], out, _ALONE)

    def _add_rows(self, rows: Index, scales: Floats, out: Floats) -> None:
        operator, places = self._prepared(rows)
        self._landmarks.add_product(self._all, operator.pack_weighted(places, scales), out[:-1], _ALONE)
        out[-1] += self._bias * scales.sum()

    def _scaled_block(self, rows: Index, scales: Floats) -> Floats:
        block = np.empty((len(rows), self.width))
        for first in range(0, len(rows), 128):  # Few enough to stay in the cache.
            part = slice(first, first + 128)
            np.multiply(self._values(rows[part]), scales[part, None], out=block[part, :-1])
        block[:, -1] = self._bias * scales
        return block


class WhitenedDesign(Design):
    """Nyström's features over a design of kernel values. Gram matrices stay in its basis, which is cheaper."""

    spoilt_steps = 12  # Kernel values often spoil a factor, and seldom the result.

    def __init__(self, values: PlainDesign, root: Floats) -> None:
        self._values, self.control, self.width, self.row_cost = values, values.control, values.width, values.row_cost
        self._root = np.eye(self.width, order="F")
        self._root[:-1, :-1] = root
        self._penalty = self._root @ self._root.T

    def expansion(self, weights: Floats) -> Floats:
        """The landmarks' coefficients, followed by the constant's."""
        return solve_triangular(self._root, weights, lower=True, trans="T", check_finite=False)

    def nearest(self, landmark_scores: Floats) -> Floats:
        """The weights that give the landmarks these scores. The last entry, the constant's weight, stays as it is."""
        return solve_triangular(self._root, landmark_scores, lower=True, check_finite=False)

    def scores(self, rows: Index, weights: Floats) -> Floats:
        return self._values.scores(rows, self.expansion(weights))

    def combine(self, rows: Index, scales: Floats) -> Floats:
        return self.nearest(self._values.combine(rows, scales))

    def gram(self, rows: Index, scales: Floats) -> Floats:
        return self._values.gram(rows, scales)

    def factor(self, gram: Floats) -> Factor:
        gram += self._penalty
        return cholesky(gram)._replace(root=self._root)

    def factor_rows(self, rows: Index, scales: Floats) -> Factor:
        return self._values.factor_rows(rows, scales, self._root)._replace(root=self._root)
