"""Where the kernel values between rows and landmarks come from. The exact estimators' sources check the input."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.cluster.blocks import Blocks
from widemargin.cluster.design import ClusterDesign
from widemargin.estimators.common import as_sparse
from widemargin.estimators.inputs import check_fits
from widemargin.estimators.sources import (
    AgainstRows,
    BuiltIn,
    UserFunction,
    UserMatrix,
    kernel_function,
    source_for,
    symmetrize,
)
from widemargin.formulations.linear_basis import eliminate_dominant_columns
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.offsets import find_offsets
from widemargin.kernels.outputs import Coefficients
from widemargin.kernels.samples import slice_rows, take_rows
from widemargin.model.decision import DecisionFunction, GivenKernelExpansion, KernelExpansion
from widemargin.solvers.control import Control, OutOfTime
from widemargin.solvers.primal.design import MatrixDesign, PlainDesign
from widemargin.solvers.primal.lowrank import KernelDesign

# Reading a stored value takes about this many nanoseconds. One that is computed as fast is never stored.
_READ_COST = 1.5
_CALL_ROWS = 4096


class LandmarkSource(ABC):
    gamma = 0.0

    def __init__(self, X: Any, n_rows: int, control: Control) -> None:
        self._X, self.n_rows, self._control = X, n_rows, control
        self.row_form = f"{type(self).__name__} {getattr(X, 'shape', ())[1:]}"
        """A decision function can score the rows of any source of the same form."""

    def rows(self, index: Index) -> Any:
        """As the decision function takes them."""
        return take_rows(self._X, index)

    def first_equal(self, targets: Floats) -> Index | None:
        return None

    def set_landmarks(self, indices: Index) -> None:  # noqa: B027
        """Take the sorted row indices of which all later `landmarks` are a subset."""

    def get_landmarks(self, landmarks: Index) -> Any:
        """Return the landmarks in the form that the decision function scores."""
        return self.rows(landmarks)

    def score_origin(self, decision: DecisionFunction) -> Floats:
        """Return the scores of a row whose values in the design are all 0."""
        return decision.intercepts

    def compute_intercept_shifts(self, landmarks: Index, coef: Coefficients) -> Floats:
        """Return what the expansion with `coef` gives at the design's origin."""
        return self.score_origin(self.decision(landmarks, coef, np.zeros(coef.n_outputs))[0])

    @abstractmethod
    def products(self, landmarks: Index) -> Floats:
        """The kernel among these rows."""

    @abstractmethod
    def design(self, landmarks: Index, bias: float) -> PlainDesign:
        """The kernel between all rows and these."""

    @abstractmethod
    def decision(self, landmarks: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        """The decision function, and the landmarks as users see them."""


def landmark_source(estimator: Any, X: Any, control: Control) -> LandmarkSource:
    """Check `X`, and record its features on the estimator."""
    if isinstance(X, Blocks):
        return _Remote(X, kernel_function(estimator, X.variance, X.shape[1]), control)
    source = source_for(estimator, X)
    if isinstance(source, BuiltIn):
        return _Local(estimator, source, control)
    if isinstance(source, UserMatrix):
        return _Given(symmetrize(source.values, source.probe_rows, check_definite=False), source.shape[0], control)
    assert isinstance(source, UserFunction)
    return _Called(estimator.kernel, source, control)


class _Computed(LandmarkSource):
    def __init__(self, X: Any, function: KernelFunction, control: Control) -> None:
        super().__init__(X, X.shape[0], control)
        self._function, self.gamma = function, function.gamma
        self._offsets: Floats | None = None

    def set_landmarks(self, indices: Index) -> None:
        self._indices, self._landmarks = indices, self.rows(indices).astype(np.float64, copy=False)
        if self._function.name == "linear":  # Shifting the rows then changes only the intercept.
            self._offsets = find_offsets(self._landmarks)
            self._landmarks = eliminate_dominant_columns(self._landmarks)

    def get_landmarks(self, landmarks: Index) -> Any:
        return take_rows(self._landmarks, np.searchsorted(self._indices, landmarks))

    def score_origin(self, decision: DecisionFunction) -> Floats:
        return decision.intercepts if self._offsets is None else decision.scores(self._offsets[None])[:, 0]

    def products(self, landmarks: Index) -> Floats:
        vectors, unlimited = self.get_landmarks(landmarks), Control(threads=self._control.threads)
        products = KernelDesign(vectors, vectors, self._function, 0.0, unlimited).values(np.arange(len(landmarks)))
        if not np.abs(products).max() < 1e100:
            raise ValueError("The kernel's values overflow. Scale the features, or lower gamma or degree.")
        return products

    def decision(self, landmarks: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        vectors = self.get_landmarks(landmarks)
        return KernelExpansion(intercepts, coef, self._function, vectors), vectors


class _Remote(_Computed):
    def rows(self, index: Index) -> Any:
        return self._X.take(index)

    def design(self, landmarks: Index, bias: float) -> PlainDesign:
        vectors = self.get_landmarks(landmarks)
        each = partial(KernelDesign, landmarks=vectors, function=self._function, bias=bias, offsets=self._offsets)
        return ClusterDesign(self._X, each, len(landmarks) + 1, self._control)


class _Local(_Computed):
    def __init__(self, estimator: Any, source: BuiltIn, control: Control) -> None:
        super().__init__(source.samples.X, source.function(estimator), control)
        self._source = source

    def first_equal(self, targets: Floats) -> Index | None:
        return self._source.first_equal(targets)

    def design(self, landmarks: Index, bias: float) -> PlainDesign:
        design = KernelDesign(
            self._X, self.get_landmarks(landmarks), self._function, bias, self._control, self._offsets
        )
        if design.value_cost < _READ_COST or 8 * self.n_rows * len(landmarks) > self._control.cache_bytes:
            return design
        try:
            return MatrixDesign(design.values(np.arange(self.n_rows)), bias, self._control)
        except OutOfTime:  # The solver will find the same, and report it.
            return design

    def decision(self, landmarks: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        decision, vectors = super().decision(landmarks, coef, intercepts)
        if self._source.given_sparse:
            return decision, as_sparse(vectors)
        return decision, vectors.toarray() if sp.issparse(vectors) else vectors


class _Given(LandmarkSource):
    def products(self, landmarks: Index) -> Floats:
        return self._X[np.ix_(landmarks, landmarks)]

    def design(self, landmarks: Index, bias: float) -> PlainDesign:
        return MatrixDesign(self._X.take(landmarks, axis=1), bias, self._control)

    def decision(self, landmarks: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        return GivenKernelExpansion(intercepts, coef, landmarks), np.empty((0, 0))


class _Called(LandmarkSource):
    """A user's function may be slow and need not be thread-safe, so its values are computed once and stored."""

    def __init__(self, kernel: Any, source: UserFunction, control: Control) -> None:
        super().__init__(source.X, source.shape[0], control)
        self._kernel = kernel

    def _against(self, landmarks: Index) -> AgainstRows:
        return AgainstRows(self._kernel, self.rows(landmarks))

    def products(self, landmarks: Index) -> Floats:
        return symmetrize(self._against(landmarks)(self.rows(landmarks)), check_definite=False)

    def design(self, landmarks: Index, bias: float) -> PlainDesign:
        remedy = "Lower n_components, or use a built-in kernel."
        check_fits(8 * self.n_rows * len(landmarks), "Storing this kernel function's values", remedy)
        values, against = np.empty((self.n_rows, len(landmarks))), self._against(landmarks)
        for first in range(0, self.n_rows, _CALL_ROWS):
            values[first : first + _CALL_ROWS] = against(slice_rows(self._X, first, first + _CALL_ROWS))
        return MatrixDesign(values, bias, self._control)

    def decision(self, landmarks: Index, coef: Coefficients, intercepts: Floats) -> tuple[DecisionFunction, Any]:
        return GivenKernelExpansion(intercepts, coef, None, self._against(landmarks)), np.empty((0, 0))
