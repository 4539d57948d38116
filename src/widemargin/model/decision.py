"""Decision functions: from rows to scores, with one row of scores for each output."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.frames import Frame, frame_of
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.kernels.matrix import EPSILON32, fits_float32
from widemargin.kernels.operator import Operator, Packed, Workers, mixed
from widemargin.kernels.outputs import Coefficients, output_products
from widemargin.kernels.samples import Matrix

_ALONE = Workers()
# Quantised kernel values are taken to err at least this many times more than the float32 sums that they go into.
_COARSER = 20


@dataclass(frozen=True, eq=False)
class DecisionFunction(ABC):
    intercepts: Floats

    @abstractmethod
    def scores(self, X: Any) -> Floats:
        """Accurate to float64."""

    @property
    @abstractmethod
    def row_cost(self) -> float:
        """The time that one row takes, in float32 multiply-adds."""

    @property
    def block_rows(self) -> int:
        """How many rows are best scored together."""
        return max(64, min(8192, 2**21 // len(self.intercepts)))

    def rough_scores(self, X: Any) -> tuple[Floats, Floats, Floats] | None:
        """Quicker scores, off by at most `doubt[row] * weights[output]`: (scores, doubt, weights). None if no use."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        """What is cached depends on the processor, so it is left out."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@dataclass(frozen=True, eq=False)
class LinearFunction(DecisionFunction):
    weights: Any
    """Dense or sparse, with one row for each output."""

    @property
    def row_cost(self) -> float:
        return 0.0  # BLAS has its own threads.

    @cached_property
    def _by_feature(self) -> Any:
        if sp.issparse(self.weights) and math.prod(self.weights.shape) > 8 * self.weights.nnz + 2**22:
            return sp.csr_array(self.weights.T)
        return np.ascontiguousarray((self.weights.toarray() if sp.issparse(self.weights) else self.weights).T)

    def scores(self, X: Matrix) -> Floats:
        product = X @ self._by_feature
        return np.add((product.toarray() if sp.issparse(product) else product).T, self.intercepts[:, None], order="C")


@dataclass(frozen=True, eq=False)
class GivenKernelExpansion(DecisionFunction):
    """Over kernel values from outside: the input itself, or what `kernel` makes of it."""

    coef: Coefficients
    columns: Index | None
    """Where the support vectors are among the kernel values' columns. None if they are all there is."""
    kernel: Callable[[Any], Floats] | None = None

    @property
    def row_cost(self) -> float:
        return 0.0  # A user's function need not be thread-safe.

    @property
    def block_rows(self) -> int:
        return min(super().block_rows, max(64, 2**21 // len(self.coef.starts)))

    def scores(self, X: Any) -> Floats:
        values = X if self.kernel is None else self.kernel(X)
        values = values if self.columns is None else values.take(self.columns, axis=1)
        if self.coef.n_outputs == 1:
            return (values @ self.coef.values + self.intercepts)[None]
        return np.add(self.coef.matrix().T @ values.T, self.intercepts[:, None], order="C")


class _Prepared:
    """Support vectors in one precision, packed the first time that is needed."""

    def __init__(self, operator: Operator, coef: Coefficients) -> None:
        self.operator, self.coef, self.rows = operator, coef, np.arange(len(coef.starts) - 1)

    @cached_property
    def weighted(self) -> list[tuple[Packed, Reals]]:
        return self.operator.pack_weighted(*mixed(self.rows, self.coef.values))

    @cached_property
    def packed(self) -> tuple[Packed, Any]:
        return self.operator.pack(self.rows), self.coef.matrix().T


@dataclass(frozen=True, eq=False)
class KernelExpansion(DecisionFunction):
    """`K(X, vectors) @ coef + intercepts`."""

    coef: Coefficients
    function: KernelFunction
    vectors: Matrix

    @cached_property
    def _frame(self) -> Frame:
        return frame_of(self.vectors, self.function, coarse=True)

    @cached_property
    def _precise(self) -> _Prepared:
        return _Prepared(self._frame.prepare(self.vectors, precise=True), self.coef)

    @cached_property
    def _rough(self) -> _Prepared:
        return _Prepared(self._frame.prepare(self.vectors, precise=False), self.coef)

    @cached_property
    def row_cost(self) -> float:
        terms = self.vectors.shape[1] if isinstance(self.vectors, np.ndarray) else self._precise.operator.data.terms
        return float(self.vectors.shape[0] * (terms + 12) + len(self.coef.values))

    @property
    def block_rows(self) -> int:
        if not isinstance(self.vectors, np.ndarray):
            return min(super().block_rows, 1024)
        return min(super().block_rows, max(64, 2**17 // max(self.vectors.shape[1], self.coef.n_outputs)))

    @cached_property
    def _error_weights(self) -> Floats | None:
        """Far above the likely error: many kernel values err the same way, and a running sum errs at each addition."""
        norms, n = self._rough.operator.data.norms, self.coef.n_outputs
        values = np.abs(self.coef.values)
        counts, sizes, squares = (np.bincount(self.coef.outputs, w, n) for w in (None, values, values**2))
        adding = np.sqrt(counts if n > 1 else 9) / 6 / (_COARSER if self._frame.quantised else 1)
        weights = 2 * np.sqrt(squares) + sizes * (1 / 8 + adding)
        usable = fits_float32(self.function, norms.max()) and np.median(self._rounding(norms)) * np.median(weights) < 1
        return weights if usable and 1e-20 < weights.max() < 1e20 else None

    def _rounding(self, norms: Floats) -> Floats:
        others = self._rough.operator.data.norms.max()
        sensitivity = self.function.sensitivity(norms, others, self._frame.growth(precise=False))
        if self._frame.quantised:
            sensitivity = np.maximum(sensitivity, _COARSER * self.function.sensitivity(norms, others, 1))
        return EPSILON32 * sensitivity

    def scores(self, X: Matrix) -> Floats:
        return self._evaluate(self._frame.prepare(X, precise=True), self._precise)

    def rough_scores(self, X: Matrix) -> tuple[Floats, Floats, Floats] | None:
        if X.shape[0] * self.row_cost < 1e6 or self._error_weights is None:
            return None
        asked = self._frame.prepare(X, precise=False)
        norms = asked.data.norms
        doubt = np.where(norms < 1e12, self._rounding(norms), np.inf)
        scores = self._evaluate(asked, self._rough)
        doubt[~np.isfinite(scores[0])] = np.inf
        return scores, doubt, self._error_weights

    def _evaluate(self, asked: Operator, vectors: _Prepared) -> Floats:
        rows = np.arange(len(asked.data.norms))
        if self.coef.n_outputs == 1:
            sums = self.intercepts.repeat(len(rows))
            asked.add_product(rows, vectors.weighted, sums, _ALONE)
            return sums[None]
        if len(rows) <= 8:  # Too few to fill a vector's lanes.
            packed, by_output = vectors.packed
            block = asked.block(rows, packed, _ALONE)[:, : len(vectors.rows)]
            return np.add(by_output @ block.T, self.intercepts[:, None], order="C")
        return output_products(vectors.operator, vectors.rows, self.coef, asked.pack(rows), len(rows), self.intercepts)
