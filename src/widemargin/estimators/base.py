"""What the five kernel estimators share."""

from abc import abstractmethod
from contextlib import nullcontext
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from widemargin.cluster.blocks import Blocks
from widemargin.estimators.common import as_sparse
from widemargin.estimators.distributed import fit_on_cluster
from widemargin.estimators.fitted_attributes import GuardedEstimator, get_readonly_view
from widemargin.estimators.inputs import sample_weights
from widemargin.estimators.prepared import Prepared
from widemargin.estimators.reporting import SolverReport, progress_bar, why_unfinished
from widemargin.estimators.sources import Kernel, KernelInput, source_for
from widemargin.formulations.folds import Calibrator
from widemargin.formulations.models import Formulation
from widemargin.formulations.training import Trained, train
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.outputs import Coefficients
from widemargin.model.absent_classes import fill_absent_coefficients, fill_absent_scores, find_absent_outputs
from widemargin.model.calibration import Calibration
from widemargin.model.decision import LinearFunction
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status

ATTRIBUTES = """
support_ : ndarray of shape (n_SV,)
    The row numbers of the support vectors.
support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
    Empty for a precomputed or callable kernel.
n_support_ : ndarray
    The number of support vectors; for a classifier, in each class.
dual_coef_ : ndarray or sparse matrix
    The support vectors' coefficients, laid out as in scikit-learn.
intercept_ : ndarray of shape (n_problems,)
    The constants in the decision function.
coef_ : ndarray or sparse matrix of shape (n_problems, n_features)
    The features' weights. Linear kernel only.
n_iter_ : int, or ndarray of shape (n_problems,) for a classifier
    The steps taken.
fit_status_ : int
    0 if the optimum was reached, and 1 after a `ConvergenceWarning`.
kkt_gap_ : float
    The worst breach of the optimality conditions, in the units of the decision function.
solver_report_ : SolverReport
    What the solver chose to do, and how much work it took.
cluster_report_ : Traffic
    After a fit on a Dask cluster: the rounds, the bytes sent and received, and the most rows that the driver held.
shape_fit_ : tuple
    The shape of the training data.
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The features' names, if X was a data frame whose columns are all named by strings.
"""


class KernelEstimator(KernelInput, GuardedEstimator):
    tol: float
    cache_size: float
    shrinking: bool
    verbose: bool | int
    warm_start: bool

    _remedy = "lower C"
    """What makes this model's problem easier."""
    _sums_to_zero = True
    _trained: Trained | None = None
    _fitted_epsilon: float | None = None
    """The tube's half-width, which `NuSVR` solves for. None if the model came without it."""

    @abstractmethod
    def _formulation(self) -> Formulation: ...

    @abstractmethod
    def _targets(self, y: Any, weights: Floats, counts: Floats | None = None) -> tuple[Floats, Floats]:
        """Check `y`, and return the targets and weights to train on. Each entry may stand for `counts` rows."""

    def _calibrator(self, data: Prepared) -> Calibrator | None:
        return None

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> Prepared:
        source = source_for(self, X)
        given = sample_weights(sample_weight, source.shape[0])
        targets, weights = self._targets(y, given)
        return Prepared.of(source, targets, given, weights, self._voting)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> str | None:
        control, old_voting = self._control(), self._voting
        if isinstance(X, Blocks):
            return why_unfinished(self, fit_on_cluster(self, X, y, sample_weight, control), self._remedy)
        data, formulation = self._prepare(X, y, sample_weight), self._formulation()
        formulation.check(data.task)
        kernel, calibrator = data.kernel(self), self._calibrator(data)
        previous = self._trained if self.warm_start and self._voting == old_voting else None
        n_problems = len(data.task.outputs) * (1 if calibrator is None else 1 + calibrator.n_folds)
        with progress_bar(control, n_problems, type(self).__name__) if self.verbose else nullcontext():
            trained = train(kernel.matrix, formulation, data.task, data.merger, control, previous, calibrator)
        if calibrator is not None:
            self._calibration: Calibration | None = calibrator.calibration
        self._adopt(data, kernel, trained)
        return why_unfinished(self, trained, self._remedy)

    def _control(self) -> Control:
        control = super()._control()
        control.cache_bytes, control.shrinking = self.cache_size * 2**20, bool(self.shrinking)
        return control

    def _adopt(self, data: Prepared, kernel: Kernel, trained: Trained) -> None:
        """Set the fitted attributes."""
        source, targets, task = data.source, data.targets, data.task
        if not (np.isfinite(trained.entries.values).all() and np.isfinite(trained.intercepts).all()):
            raise ValueError(f"The dual coefficients or intercepts are not finite. Scale the data, or {self._remedy}.")
        support, coef = trained.by_support_vector(len(targets), None if self._voting is None else targets)
        intercepts = trained.intercepts
        if (is_absent := find_absent_outputs(self._voting, intercepts)).any():
            coef, intercepts = fill_absent_coefficients(coef, is_absent), fill_absent_scores(intercepts, is_absent)
        self._decision, vectors = kernel.decision(support, coef, intercepts)
        self._trained, self._gamma = trained, kernel.gamma
        self._fitted_epsilon = float(trained.tubes[0])
        dual_coef = self._dual_coef(coef, targets[support])
        self.support_, self.shape_fit_ = support.astype(np.int32), source.shape
        if source.given_sparse:
            self.support_vectors_, self.dual_coef_ = as_sparse(vectors), as_sparse(dual_coef)
        else:
            self.support_vectors_, self.dual_coef_ = vectors.toarray() if sp.issparse(vectors) else vectors, dual_coef
        self.intercept_ = self._decision.intercepts
        self.kkt_gap_ = float(trained.gaps.max())
        self.fit_status_ = int(trained.statuses.max() != Status.OPTIMAL)
        self.solver_report_ = SolverReport.of(trained, source.storage, len(task.rows), len(task.outputs))
        self._count(targets[support], trained.steps)

    def _dual_coef(self, coef: Coefficients, targets: Floats) -> Floats:
        return coef.values[None]

    def _count(self, support_targets: Floats, steps: Index) -> None:
        self.n_support_ = np.array([len(support_targets)], np.int32)
        self.n_iter_: Any = int(steps[0])

    @property
    def coef_(self) -> Any:
        """The features' weights. Linear kernel only."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        if not isinstance(self._decision, LinearFunction):
            raise AttributeError("coef_ is only available after a fit with a linear kernel")
        weights = self._decision.weights
        if sp.issparse(self.support_vectors_):
            return get_readonly_view(as_sparse(weights))
        return get_readonly_view(weights.toarray() if sp.issparse(weights) else weights)
