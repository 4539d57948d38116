"""Where a fit's kernel values come from: a built-in function, the caller's matrix, or the caller's function."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.estimators.common import Estimator
from widemargin.estimators.inputs import asked_rows, check_finite, check_fits, surely_finite, training_rows
from widemargin.kernels.accelerated import MAX_SPARSE_FEATURES, DeviceMatrix
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.gpu import device_named
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import BlockwiseMatrix, ComputedMatrix, KernelMatrix, LinearMatrix, PrecomputedMatrix
from widemargin.kernels.offsets import compute_robust_center, find_offsets, subtract_offsets
from widemargin.kernels.operator import Workers
from widemargin.kernels.outputs import Coefficients
from widemargin.kernels.products import DotProducts
from widemargin.kernels.samples import Samples, count_rows, plain, take_rows
from widemargin.kernels.symmetry import compute_row_scales, find_least_symmetric_pair, find_worst_pair
from widemargin.machine.warning import warn_caller
from widemargin.model.decision import DecisionFunction, GivenKernelExpansion, KernelExpansion, LinearFunction
from widemargin.solvers.plan import suits_coarse_rows

_SAMPLE = 64
# On up to this many rows, a user's kernel is always called with all of them as its second argument.
_WHOLE_ROWS = 1500


class Kernel(NamedTuple):
    """One kernel on a source's rows."""

    matrix: KernelMatrix
    decision: Callable[[Index, Coefficients, Floats], tuple[DecisionFunction, Any]]
    """From support rows, coefficients and intercepts, the decision function and its support vectors."""
    gamma: float = 0.0


class Source(ABC):
    shape: tuple[int, ...]
    storage: str
    given_sparse = False
    product_terms = 0.0
    """The multiply-adds in a dot product that `keep_products` would save."""

    @abstractmethod
    def kernel(self, estimator: Any, problem_rows: int) -> Kernel:
        """The estimator's kernel, for problems of up to `problem_rows` rows."""

    def first_equal(self, targets: Floats) -> Index | None:
        return None

    def keep_products(self, targets: Floats, workers: Workers) -> None:  # noqa: B027
        """Let later kernels share what does not depend on gamma, in 4 bytes for each pair of rows."""


def source_for(estimator: Any, X: Any) -> Source:
    """Check `X`, and record its features on the estimator."""
    if estimator.device != "cpu" and (callable(estimator.kernel) or estimator.kernel == "precomputed"):
        raise ValueError(f"device={estimator.device!r} needs a built-in kernel, not a precomputed or callable one.")
    if callable(estimator.kernel):
        return UserFunction(estimator, X)
    return UserMatrix(estimator, X) if estimator.kernel == "precomputed" else BuiltIn(estimator, X)


class KernelInput(Estimator):
    """An estimator whose `kernel` decides what X may be."""

    kernel: Any

    def _not_for_cluster(self) -> str | None:
        if callable(self.kernel):
            return "a callable kernel"
        return "kernel='precomputed'" if self.kernel == "precomputed" else None

    def _rows_to_score(self, X: Any) -> Any:
        if callable(self.kernel):
            return _indexable(X)
        X = asked_rows(self, X)
        return X.toarray() if self.kernel == "precomputed" and sp.issparse(X) else X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags


def kernel_function(estimator: Any, variance: float, n_features: int) -> KernelFunction:
    """`variance` is that of all the entries of X together."""
    if not np.isfinite(variance):
        raise ValueError(
            "The dual coefficients or intercepts are not finite for values this large: their squares overflow. "
            "Scale the features."
        )
    named = {"scale": 1 / (n_features * variance) if variance > 1e-300 else 1.0, "auto": 1 / n_features}
    gamma = float(named.get(estimator.gamma, estimator.gamma))
    return KernelFunction(estimator.kernel, gamma, int(estimator.degree), float(estimator.coef0))


class BuiltIn(Source):
    def __init__(self, estimator: Any, X: Any, variance: float | None = None) -> None:
        """`variance` is for `gamma="scale"`, if `X` is only a part of the data."""
        X = training_rows(estimator, X)
        self.shape, self.given_sparse = X.shape, sp.issparse(X)
        self.samples = Samples.of(X)
        if estimator.kernel != "linear" and estimator.device == "cpu":
            self.product_terms = (
                X.shape[1] if self.samples.mean is not None else 8 + 2 * self.samples.X.nnz / X.shape[0]
            )
        self._products: DotProducts | None = None
        self.storage = "sparse" if self.samples.mean is None else "dense"
        self._variance = self.samples.variance if variance is None else variance
        if not np.isfinite(self.samples.variance):
            check_finite(estimator, self.samples.X)

    def first_equal(self, targets: Floats) -> Index | None:
        return self.samples.first_equal(targets)

    def keep_products(self, targets: Floats, workers: Workers) -> None:
        self._products = DotProducts(targets.argsort(kind="stable"), workers)

    def function(self, estimator: Any) -> KernelFunction:
        return kernel_function(estimator, self._variance, self.shape[1])

    def kernel(self, estimator: Any, problem_rows: int) -> Kernel:
        X, mean, function = self.samples.X, self.samples.mean, self.function(estimator)
        gamma, device = function.gamma, device_named(estimator.device)
        if estimator.kernel == "linear":
            # Coefficients that add up to zero make a shift of the data harmless, and centred data rounds far less.
            centre = None
            if estimator._sums_to_zero:
                centre = find_offsets(X) if mean is None else compute_robust_center(X, mean)
            matrix: ComputedMatrix = LinearMatrix(subtract_offsets(X, centre), function)
            return Kernel(matrix, partial(self._decision, function, centre), gamma)
        if device is None:
            coarse = suits_coarse_rows(problem_rows) and self._products is None
            matrix = ComputedMatrix(X, function, mean, coarse, self._products)
        elif self.given_sparse and X.shape[1] > MAX_SPARSE_FEATURES:
            raise ValueError(
                f"device={estimator.device!r} makes sparse rows dense, and takes up to {MAX_SPARSE_FEATURES:,} "
                f"features. X has {X.shape[1]:,}: use device='cpu'."
            )
        else:
            matrix = DeviceMatrix(X, function, mean, device)
        if not matrix.has_rough and not matrix.rounding(True).max() < 1e250:
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or degree.")
        return Kernel(matrix, partial(self._decision, function, None), gamma)

    def _decision(
        self, function: KernelFunction, centre: Floats | None, support: Index, coef: Coefficients, intercepts: Floats
    ) -> tuple[DecisionFunction, Any]:
        vectors = take_rows(self.samples.X, support).astype(np.float64, copy=False)
        if function.name != "linear" and len(support):
            return KernelExpansion(intercepts, coef, function, vectors), vectors
        if centre is None:
            return LinearFunction(intercepts, coef.matrix().T @ vectors), vectors
        weights = coef.matrix().T @ subtract_offsets(vectors, centre)
        shifts = weights @ centre if sp.issparse(weights) else np.einsum("ij,j->i", weights, centre)
        return LinearFunction(intercepts - shifts, weights), vectors


def _is_symmetric(sample: Floats, check_definite: bool = True) -> bool:
    """Warn if a sample of a kernel matrix could not come from a true kernel."""
    size, scales = np.abs(sample).max(), compute_row_scales(sample.diagonal(), sample)
    if (np.abs(sample - sample.T) > 1e-5 * np.maximum(np.outer(scales, scales), np.abs(sample))).any():
        message = "The kernel is not symmetric: K[i, j] differs from K[j, i]. The fit uses the mean of the two."
        warn_caller(message)
        return False
    if not check_definite:
        return True
    # Adding a constant to a kernel changes no model, so only directions that sum to zero count.
    centred = sample - sample.mean(axis=0)
    eigenvalues = np.linalg.eigvalsh(centred - centred.mean(axis=1, keepdims=True))
    if eigenvalues[0] < -0.01 * eigenvalues[-1] - 1e-5 * size:
        message = (
            "The kernel is not positive semi-definite, so the fit ends at a stationary point that may not be the best. "
            "If these are distances, turn them into similarities."
        )
        warn_caller(message)
    return True


def _sample_rows(n_rows: int) -> Index:
    return np.arange(0, n_rows, -(-n_rows // _SAMPLE))


def _select_probe_rows(values: Floats) -> Index | None:
    """Return a sample of rows that includes the least symmetric pair. None if some value may not be finite."""
    rows = _sample_rows(len(values))
    with np.errstate(all="ignore"):
        pair = find_least_symmetric_pair(values, compute_row_scales(values.diagonal(), values[np.ix_(rows, rows)]))
    return None if pair is None else np.union1d(rows, pair)


def symmetrize(values: Floats, probe_rows: Index | None = None, check_definite: bool = True) -> Floats:
    """Return a kernel matrix, or with a warning its mean with its transpose if it is not symmetric."""
    rows = _select_probe_rows(values) if probe_rows is None else probe_rows
    rows = _sample_rows(len(values)) if rows is None else rows
    return values if _is_symmetric(values[np.ix_(rows, rows)], check_definite) else (values + values.T) / 2


class UserMatrix(Source):
    storage = "precomputed"

    def __init__(self, estimator: Any, X: Any) -> None:
        if sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass X.toarray().")
        X = training_rows(estimator, X)
        if X.shape[0] != X.shape[1]:
            check_finite(estimator, X)
            raise ValueError(
                f"Precomputed matrix must be a square matrix. Input is a {X.shape[0]}x{X.shape[1]} matrix."
            )
        # A symmetric matrix in Fortran order is its own transpose, which needs no copy.
        self.shape, self.values = X.shape, plain(X.T if X.flags.f_contiguous else X)
        self.probe_rows = _select_probe_rows(self.values)
        if self.probe_rows is None:
            check_finite(estimator, self.values)

    def kernel(self, estimator: Any, problem_rows: int) -> Kernel:
        return Kernel(PrecomputedMatrix(symmetrize(self.values, self.probe_rows)), self._decision)

    def _decision(self, support: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        return GivenKernelExpansion(intercepts, coef, support), np.empty((0, 0))


def _indexable(X: Any) -> Any:
    if not count_rows(X):
        raise ValueError("X has 0 samples, and at least 1 is required.")
    return X.tocsr() if sp.issparse(X) else X


@dataclass(frozen=True)
class AgainstRows:
    """A user's kernel with its second argument fixed, and its result checked."""

    kernel: Callable[[Any, Any], Any]
    rows: Any

    def __call__(self, X: Any) -> Floats:
        result = self.kernel(X, self.rows)
        values: Floats = plain(result.toarray() if sp.issparse(result) else result)
        if values.shape != (expected := (count_rows(X), count_rows(self.rows))):
            raise ValueError(f"The kernel function returned shape {values.shape}; these rows call for {expected}.")
        if not (surely_finite(values) or np.isfinite(values).all()):
            raise ValueError("The kernel function returned NaN or infinity. Check X for missing values.")
        return values


class UserFunction(Source):
    storage = "callable"

    def __init__(self, estimator: Any, X: Any) -> None:
        self.X, self._kernel = _indexable(X), estimator.kernel
        self.shape = X.shape if hasattr(X, "shape") else (len(X),)
        self._blockwise = False
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)

    def _block(self, rows: Index, columns: Index) -> Floats:
        # Given one object twice, BLAS computes half of the product.
        against = take_rows(self.X, columns)
        return AgainstRows(self._kernel, against)(against if rows is columns else take_rows(self.X, rows))

    def _compute_diagonal(self) -> Floats:
        batches = np.array_split(np.arange(self.shape[0]), -(-self.shape[0] // _SAMPLE))
        return np.concatenate([self._block(rows, rows).diagonal().copy() for rows in batches])

    def kernel(self, estimator: Any, problem_rows: int) -> Kernel:
        n, against_all = self.shape[0], AgainstRows(self._kernel, self.X)
        if n > _WHOLE_ROWS:
            # Some functions take a scale from their arguments. Only one that does not can be called in blocks.
            rows = _sample_rows(n)
            sample, wide = self._block(rows, rows), against_all(take_rows(self.X, rows[::4]))
            self._blockwise = np.allclose(sample[::4], wide[:, rows], rtol=0, atol=1e-6 * np.abs(sample).max())
            if self._blockwise and 8 * n * n > estimator.cache_size * 2**20:
                # Every row is compared with the probe rows, in both orders.
                all_rows, diagonal = np.arange(n), self._compute_diagonal()
                differences = wide - self._block(all_rows, rows[::4]).T
                pair = find_worst_pair(rows[::4], all_rows, differences, compute_row_scales(diagonal, sample))
                rows = np.union1d(rows, pair)
                if _is_symmetric(self._block(rows, rows)):
                    return Kernel(BlockwiseMatrix(self._block, diagonal), self._decision)
        check_fits(8 * n * n, "This kernel function's matrix", "Make each value depend on its two rows alone.")
        return Kernel(PrecomputedMatrix(symmetrize(against_all(self.X))), self._decision)

    def _decision(self, support: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        few = self._blockwise and len(support)
        rows = take_rows(self.X, support) if few else copy.copy(self.X)
        kernel = AgainstRows(self._kernel, rows)
        return GivenKernelExpansion(intercepts, coef, None if few else support, kernel), np.empty((0, 0))
