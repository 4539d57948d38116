"""The kernel matrix of a training set, as the solvers see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.frames import frame_of
from widemargin.kernels.functions import IDENTITY, Formula, KernelFunction
from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.kernels.operator import Operator, Workers
from widemargin.kernels.products import DotProducts
from widemargin.kernels.samples import Matrix, take_rows
from widemargin.kernels.stored import StoredRows, add_weighted_rows
from widemargin.machine.jit import readonly
from widemargin.machine.threads import run_ranges

EPSILON32, EPSILON64 = 2.0**-23, 2.0**-52
_BLOCK = 2**20


class KernelMatrix(ABC):
    """`K` in two precisions: `precise` is float64; otherwise float32, where `has_rough` allows it."""

    has_rough = False
    in_memory = True
    """Whether `gather` is free: it hands over the same operator every time."""
    cost: float
    """The time one value takes in the fastest precision, in float32 multiply-adds."""

    @abstractmethod
    def gather(self, rows: Index, precise: bool) -> tuple[Operator, Index]:
        """An operator in this machine's memory that holds `K[rows, rows]`, and the rows' numbers in it."""

    def working_set(self, rows: Index, precise: bool) -> tuple[Operator, Index]:
        """As `gather`, for rows few enough that their whole block may be stored."""
        return self.gather(rows, precise)

    @abstractmethod
    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        """`K[rows, columns] @ weights`."""

    @abstractmethod
    def rounding(self, precise: bool) -> Floats:
        """For each row, the error to expect at worst in one of its kernel values."""

    @abstractmethod
    def compute_diagonal(self) -> Floats:
        """Return `K[i, i]` for each row. The caller must not modify it."""

    def compute_error_factors(self) -> Floats | None:
        """Return `f` such that the float64 error of `K[i, j]` is at most `f[i] * f[j]`.

        None if the error does not grow with the column's norm, so that `rounding` is as tight.
        """
        return None


class _InMemory(KernelMatrix):
    @abstractmethod
    def operator(self, precise: bool) -> Operator: ...

    def gather(self, rows: Index, precise: bool) -> tuple[Operator, Index]:
        return self.operator(precise), rows

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        return self.operator(precise).product(rows, columns, weights, workers)


def fits_float32(function: KernelFunction, largest_norm: float) -> bool:
    """Whether norms and kernel values are far from overflow and underflow in float32."""
    scale = function.sensitivity(np.array([largest_norm]), largest_norm, 1)[0]
    return bool(1e-12 < largest_norm < 1e12 and 1e-9 < scale < 1e12 and function.gamma < 1e18)


class ComputedMatrix(_InMemory):
    """A built-in kernel function on dense or sparse rows."""

    def __init__(
        self,
        X: Matrix,
        function: KernelFunction,
        mean: Floats | None = None,
        coarse: bool = False,
        products: DotProducts | None = None,
    ) -> None:
        self.X, self.function, self._mean = X, function, mean
        self._wide_float32 = X.dtype == np.float32 and X.shape[1] > 64
        self._frame = frame_of(X, function, mean, coarse)
        self._operators = {False: self._frame.prepare(X, precise=False)}
        self._roundings: dict[bool, Floats] = {}
        self.has_rough = fits_float32(function, self._operators[False].data.norms.max())
        if products is not None and self.has_rough:
            self._operators[False] = products.stored(self._operators[False])
        self.cost = self._operators[False].cost

    def operator(self, precise: bool) -> Operator:
        if precise not in self._operators:
            self._operators[precise] = self._frame.prepare(self.X, precise)
        return self._operators[precise]

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        if precise and self._wide_float32 and 3 * (len(rows) + len(columns)) < len(self.X):
            # Preparing every row in float64 would take longer than this product.
            X, split = take_rows(self.X, np.concatenate([columns, rows])).astype(np.float64, copy=False), len(columns)
            operator = frame_of(X, self.function, self._mean).prepare(X, precise)
            return operator.product(np.arange(split, len(X)), np.arange(split), weights, workers)
        return super().product(rows, columns, weights, precise, workers)

    def rounding(self, precise: bool) -> Floats:
        if precise not in self._roundings:
            norms = self.operator(precise).data.norms
            typical = np.sqrt(np.square(norms).mean()) if self.function.name != "rbf" else 0.0
            self._roundings[precise] = self._compute_error_bounds(norms, typical, precise)
        return self._roundings[precise]

    def compute_diagonal(self) -> Floats:
        return self.function.compute_diagonal(self.operator(self.function.name != "rbf").data.norms)

    def compute_error_factors(self) -> Floats | None:
        if self.function.name == "rbf":
            return None
        norms = self.operator(precise=not self.has_rough).data.norms
        return np.sqrt(self._compute_error_bounds(norms, norms, precise=True))

    def _compute_error_bounds(self, norms: Floats, other_norms: Floats | float, precise: bool) -> Floats:
        sensitivity = self.function.sensitivity(norms, other_norms, self._frame.growth(precise))
        if precise and self.function.name in ("rbf", "sigmoid"):
            sensitivity *= 16  # Values of one sign, added up in any order, as whoever checks a model may do.
        return sensitivity * (EPSILON64 if precise else EPSILON32)


class LinearMatrix(ComputedMatrix):
    """The linear kernel, whose products go through the weight vector and need no kernel values."""

    def __init__(self, X: Matrix, function: KernelFunction) -> None:
        if not isinstance(X, np.ndarray) and X.shape[1] > X.nnz:  # Most features are unused, as after hashing.
            used, features = np.unique(X.indices, return_inverse=True)
            X = sp.csr_array((X.data, features, X.indptr), (X.shape[0], len(used) + 1))
        super().__init__(X, function)
        # Few features make the kernel singular and its values cheap: float32 would hinder Newton steps and save little.
        self.has_rough &= X.shape[1] > 64

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        return project(self.X, rows, combine(self.X, columns, weights))


def combine(X: Matrix, rows: Index, weights: Floats) -> Floats:
    """`weights @ X[rows]`. BLAS is avoided, since its sums depend on its thread count."""
    if not isinstance(X, np.ndarray):
        return X[rows].T @ weights
    step, result = max(1, _BLOCK // X.shape[1]), np.zeros(X.shape[1])
    for start in range(0, len(rows), step):
        result += np.einsum("i,ij->j", weights[start : start + step], take_rows(X, rows[start : start + step]))
    return result


def project(X: Matrix, rows: Index, direction: Floats) -> Floats:
    """`X[rows] @ direction`."""
    if not isinstance(X, np.ndarray):
        return (X @ direction)[rows] if 4 * len(rows) > X.shape[0] else X[rows] @ direction
    step, result = max(1, _BLOCK // X.shape[1]), np.empty(len(rows))
    for start in range(0, len(rows), step):
        result[start : start + step] = np.einsum("ij,j->i", take_rows(X, rows[start : start + step]), direction)
    return result


def stored_operator(values: Reals) -> Operator:
    return Operator(
        StoredRows(readonly(values), values.diagonal().astype(np.float64), np.arange(len(values))), Formula(IDENTITY)
    )


class _SuppliedMatrix(KernelMatrix):
    """Kernel values from the caller, whose magnitudes are inferred from the diagonal."""

    def __init__(self, diagonal: Floats) -> None:
        magnitudes = np.abs(diagonal)
        self._diagonal, self._rounding = diagonal, 2 * EPSILON64 * np.sqrt(magnitudes * magnitudes.mean())

    def compute_diagonal(self) -> Floats:
        return self._diagonal

    def rounding(self, precise: bool) -> Floats:
        return self._rounding

    def compute_error_factors(self) -> Floats:
        return np.sqrt(2 * EPSILON64 * np.abs(self._diagonal))


class PrecomputedMatrix(_SuppliedMatrix, _InMemory):
    """A symmetric float64 matrix that the caller supplies."""

    def __init__(self, values: Floats) -> None:
        self._operator = stored_operator(values)
        super().__init__(self._operator.data.norms)
        self.cost = self._operator.cost

    def operator(self, precise: bool) -> Operator:
        return self._operator

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        if len(rows) <= len(columns):
            return super().product(rows, columns, weights, precise, workers)
        # Reading scattered entries costs nearly as much as reading their whole row, so the fewer rows are read.
        sums, values = np.zeros(len(rows)), self._operator.data.values

        def part(start: int, stop: int) -> None:
            add_weighted_rows(values, columns, weights, rows[start:stop], sums[start:stop])

        run_ranges(part, len(rows), self.cost * len(columns), *workers, parts_per_thread=1)
        return sums


class BlockwiseMatrix(_SuppliedMatrix):
    """A symmetric kernel that is known only through `block(rows, columns)`, and is too large to store."""

    in_memory = False
    cost = 200.0

    def __init__(self, block: Callable[[Index, Index], Any], diagonal: Floats) -> None:
        super().__init__(diagonal)
        self._block = block

    def gather(self, rows: Index, precise: bool) -> tuple[Operator, Index]:
        return stored_operator(self._block(rows, rows)), np.arange(len(rows))

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        sums = np.zeros(len(rows))
        for first in range(0, len(columns), 2048):
            piece = slice(first, first + 2048)
            step = _BLOCK // len(columns[piece])
            for start in range(0, len(rows), step):
                if workers.check is not None:
                    workers.check()
                block = self._block(rows[start : start + step], columns[piece])
                sums[start : start + step] += np.einsum("ij,j->i", block, weights[piece])
        return sums
