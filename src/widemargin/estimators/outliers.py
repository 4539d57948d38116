"""Novelty detection."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from widemargin.cluster.lazy import blockwise
from widemargin.estimators.base import ATTRIBUTES, KernelEstimator
from widemargin.estimators.fitted_attributes import get_readonly_view
from widemargin.estimators.parameters import documented
from widemargin.formulations.models import Formulation, OneClass
from widemargin.kernels.layout import Floats, Index
from widemargin.model.prediction import classes_of
from widemargin.model.voting import Voting

_INSIDE_OR_OUT = Voting(2)


@documented(f"""
offset_ : ndarray of shape (1,)
    `score_samples` less `decision_function`.{ATTRIBUTES}""")
class OneClassSVM(OutlierMixin, KernelEstimator):
    """Find a region that holds all but at most a share ν of the training rows."""

    nu: float
    _remedy = "raise nu"
    _sums_to_zero = False

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        device: str = "cpu",
    ) -> None:
        self._store(locals())

    def _targets(self, y: Any, weights: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
        return np.zeros(len(weights)), weights

    def _formulation(self) -> Formulation:
        return OneClass(nu=float(self.nu), tol=self.tol)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to the rows of `X`, optionally weighted. `y` is ignored."""
        return super().fit(X, y, sample_weight)

    @property
    def offset_(self) -> Floats:
        """`score_samples` less `decision_function`."""
        return get_readonly_view(-self.intercept_)

    @blockwise
    def decision_function(self, X: Any) -> Floats:
        """Score each row in float64: positive inside the region, negative outside."""
        return self._single_scores(X)

    @blockwise
    def score_samples(self, X: Any) -> Floats:
        """Score each row without the offset. Lower is more unusual."""
        return self.decision_function(X) + self.offset_

    @blockwise
    def predict(self, X: Any) -> Index:
        """Give 1 for each row inside the region and -1 for each outside."""
        X = self._asked(X)
        return 2 * classes_of(self._scorer, _INSIDE_OR_OUT, X, self.n_jobs) - 1
