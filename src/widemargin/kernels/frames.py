"""Frames of reference. Two sets of rows can meet in a kernel once both are prepared in the same frame."""

import math
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels import quantised
from widemargin.kernels.dense import DenseRows, centre_rows
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.offsets import take_columns
from widemargin.kernels.operator import Operator
from widemargin.kernels.samples import Matrix
from widemargin.kernels.sparse import LARGE_FEATURE, UNUSED_FEATURE, SparseRows, split_rows
from widemargin.machine.integers import HAS_FAST_PAIRS
from widemargin.machine.jit import readonly

# A feature is common if one row in this many has it: a vector operation then beats visiting the matches.
_COMMON = 24
# Visiting one match, and one entry against a panel, in dense multiply-adds.
_MATCH_COST, _ENTRY_COST = 40, 2
# Above this value of gamma * ‖x‖², RBF distances are computed from differences in float64.
_MAX_EXPANDED_EXPONENT = 256


def dot_growth(terms: int) -> float:
    """The error of a floating-point dot product, in epsilons times the two rows' lengths."""
    return 1 + math.sqrt(terms) / 8


def _squared_norms(X: Floats) -> Floats:
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


class DenseFrame:
    """For RBF, which depends on differences alone, float32 rows are centred and float64 rows may be subtracted."""

    def __init__(self, X: Matrix, function: KernelFunction, mean: Floats | None, coarse: bool) -> None:
        self._X, self.function = X, function
        self.quantised = coarse and HAS_FAST_PAIRS and quantised.MIN_FEATURES <= X.shape[1] <= quantised.MAX_FEATURES
        if function.name != "rbf":
            self._centre = np.zeros(X.shape[1])
        else:
            self._centre = X.mean(axis=0, dtype=np.float64) if mean is None else mean

    @cached_property
    def _norms(self) -> Floats:
        return _squared_norms(self._X)

    @cached_property
    def _by_distance(self) -> bool:
        """Expanding `‖x - z‖²` into dot products is faster, but loses digits as the rows grow long."""
        return (
            self.function.name == "rbf"
            and not self.function.gamma * self._norms.max(initial=0) < _MAX_EXPANDED_EXPONENT
        )

    def growth(self, precise: bool) -> float:
        return quantised.GROWTH if self.quantised and not precise else dot_growth(self._X.shape[1])

    def prepare(self, X: Matrix, precise: bool) -> Operator:
        X = X if isinstance(X, np.ndarray) else X.toarray()
        if self.quantised and not precise:
            return Operator(quantised.quantise(X, self._centre), self.function.formula())
        if precise:
            values = X.astype(np.float64, copy=False)
            norms = np.zeros(len(X)) if self._by_distance else self._norms if X is self._X else _squared_norms(values)
        else:
            values, norms = np.empty(X.shape, np.float32), np.empty(len(X))
            centre_rows(readonly(X), self._centre, values, norms)
        return Operator(DenseRows(readonly(values), norms), self.function.formula(precise and self._by_distance))


class SparseFrame:
    """Numbers the features that `X` uses, the common ones first. Any other can only add to a row's norm."""

    def __init__(self, X: Matrix, function: KernelFunction) -> None:
        self._X, self.function, self.quantised = X, function, False
        self._longest = np.diff(X.indptr).max(initial=0)
        n, d = X.shape
        # Hashed features can be far more than the entries, too many for a table.
        self._used = np.unique(X.indices) if d > 4 * X.nnz + 2**16 else None
        counts = np.bincount(self._places(X.indices), minlength=d if self._used is None else len(self._used) + 1)
        common = (counts * _COMMON >= n) & (counts > 0)
        rare = (counts > 0) & ~common
        self._n_common, self._n_rare = int(common.sum()), int(rare.sum())
        self._numbers = np.full(len(counts), UNUSED_FEATURE, np.int32)
        self._numbers[common] = np.arange(self._n_common)
        self._numbers[rare] = np.arange(self._n_common, self._n_common + self._n_rare)
        matches = np.square(counts[rare] / max(n, 1)).sum()
        self._terms = float(8 + _ENTRY_COST * counts[common].sum() / max(n, 1) + _MATCH_COST * matches)

    @cached_property
    def _large_features(self) -> Index:
        """The features to subtract for RBF: those that cancel the most, as many as leave the storage sparse."""
        X = self._X
        if self.function.name != "rbf":
            return np.empty(0, np.intp)
        with np.errstate(over="ignore"):
            exponents = self.function.gamma * np.square(X.data)
        entries = np.flatnonzero(exponents >= _MAX_EXPANDED_EXPONENT)
        features, inverse = np.unique(X.indices[entries], return_inverse=True)
        order = np.argsort(-np.bincount(inverse, exponents[entries]), kind="stable")
        return np.sort(features[order[: 32 + 2 * X.nnz // max(X.shape[0], 1)]]).astype(np.intp)

    def growth(self, precise: bool) -> float:
        return dot_growth(self._longest)

    def _places(self, features: NDArray[np.integer]) -> NDArray[np.integer]:
        if self._used is None:
            return features
        places = np.searchsorted(self._used, features)
        return np.where(np.append(self._used, -1)[places] == features, places, len(self._used))

    def prepare(self, X: Matrix, precise: bool) -> Operator:
        X = sp.csr_array(X, dtype=np.float64) if isinstance(X, np.ndarray) else X
        n, entries = X.shape[0], len(X.data)
        dtype = np.float64 if precise else np.float32
        large_features = self._large_features if precise else np.empty(0, np.intp)
        numbers = self._numbers.take(self._places(X.indices))
        if len(large_features):
            numbers[np.isin(X.indices, large_features)] = LARGE_FEATURE
        data = SparseRows(
            values=np.empty(entries, dtype),
            norms=np.empty(n),
            features=np.empty(entries, np.int32),
            starts=X.indptr.astype(np.intp),
            splits=np.empty(n, np.intp),
            stops=np.empty(n, np.intp),
            n_common=self._n_common,
            n_rare=self._n_rare,
            terms=self._terms + _ENTRY_COST * len(large_features),
            large_values=take_columns(X, large_features).astype(dtype, copy=False),
        )
        split_rows(readonly(np.ascontiguousarray(X.data)), numbers, data)
        return Operator(data, self.function.formula())


Frame = DenseFrame | SparseFrame


def frame_of(X: Matrix, function: KernelFunction, mean: Floats | None = None, coarse: bool = False) -> Frame:
    """If `coarse`, rows that are not precise may be rougher than float32, where that is faster."""
    return DenseFrame(X, function, mean, coarse) if isinstance(X, np.ndarray) else SparseFrame(X, function)
