"""What every estimator shares: a fit that succeeds or changes nothing, limits, and scoring."""

import time
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from widemargin.cluster.alignment import in_memory, together
from widemargin.cluster.blocks import Blocks, current_client, example_row, is_dask
from widemargin.estimators.inputs import asked_rows, convert_string_labels
from widemargin.estimators.parameters import check_parameters
from widemargin.kernels.gpu import device_named
from widemargin.kernels.layout import Floats
from widemargin.machine.threads import thread_count
from widemargin.machine.warning import warn_caller
from widemargin.model.accelerated import on_device
from widemargin.model.decision import DecisionFunction
from widemargin.model.prediction import scores_of
from widemargin.model.voting import Voting
from widemargin.solvers.control import Control


def as_sparse(values: Any) -> Any:
    """In the sparse type that scikit-learn is set to return."""
    return (sp.csr_array if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix)(values)


@contextmanager
def all_or_nothing(estimator: Any) -> Iterator[None]:
    """Put the estimator's attributes back if anything is raised, Ctrl-C included."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise


def _judged(metric: Callable[..., float], model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Of Dask's collections, only the targets, weights and answers are gathered."""
    y, predicted, sample_weight = in_memory(y, model.predict(X), sample_weight)
    return metric(convert_string_labels(y), convert_string_labels(predicted), sample_weight=sample_weight)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the accuracy of `predict(X)` on the labels `y`."""
        from sklearn.metrics import accuracy_score  # Slow to import.

        return _judged(accuracy_score, self, X, y, sample_weight)


class Regressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give the R² of `predict(X)` on the targets `y`."""
        from sklearn.metrics import r2_score

        return _judged(r2_score, self, X, y, sample_weight)


class Estimator(AutoRequestMixin, BaseEstimator, metaclass=ABCMeta):
    max_iter: int
    n_jobs: int | None
    max_time: float | None
    device = "cpu"

    _decision: DecisionFunction
    _voting: Voting | None = None
    _parent_control: Control | None = None
    """Set by a search, so that Ctrl-C reaches a fit on one of its threads."""

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep the constructor's arguments as they are, as scikit-learn requires."""
        self.__dict__.update(arguments)
        del self.__dict__["self"]

    @abstractmethod
    def _fit(self, X: Any, y: Any, sample_weight: Any) -> str | None:
        """Set the fitted attributes. Return a warning if the optimum was not reached."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this raises, the estimator is as it was before.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows or, for a precomputed kernel, their (n_samples, n_samples) matrix. A Dask array or data
            frame stays on the current `distributed.Client`'s workers.
        y : array of shape (n_samples,)
            The labels or target values.
        sample_weight : array of shape (n_samples,), default=None
            A row of weight 2 counts as two rows.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        unfinished = self._fit_quietly(X, y, sample_weight)
        if unfinished:
            warn_caller(unfinished, ConvergenceWarning)
        return self

    def _fit_quietly(self, X: Any, y: Any, sample_weight: Any = None) -> str | None:
        """`fit`, but a warning is returned and not given."""
        check_parameters(self)
        with all_or_nothing(self):
            for stale in ("cluster_report_", "compression_"):
                self.__dict__.pop(stale, None)
            if not is_dask(X) or (client := current_client()) is None:
                return self._fit(*in_memory(X, y, sample_weight))
            if refused := self._not_for_cluster():
                raise ValueError(f"A fit with {refused} cannot run on a Dask cluster. Pass X.compute() instead.")
            X, y, sample_weight = together(X, y, sample_weight)
            blocks, X = Blocks(X, client), example_row(X)  # Releases the workers' copy of X that was not converted.
            unfinished, self.cluster_report_ = self._fit(blocks, y, sample_weight), blocks.traffic
            blocks.check_unchanged()
            validate_data(self, X, skip_check_array=True)  # Records the features' number and names.
            return unfinished

    def _not_for_cluster(self) -> str | None:
        """A setting that needs all the rows on one machine."""
        return None

    def _control(self) -> Control:
        """The clock of `max_time` starts here."""
        control = Control(threads=thread_count(self.n_jobs), parent=self._parent_control)
        if self.max_iter >= 0:
            control.max_steps = min(control.max_steps, int(self.max_iter))
        if self.max_time is not None:
            control.deadline = time.monotonic() + self.max_time
        return control

    def _rows_to_score(self, X: Any) -> Any:
        return asked_rows(self, X)

    def _asked(self, X: Any) -> Any:
        """`X`, checked and in the form that the decision function takes."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self._rows_to_score(X)

    def _placed(self, decision: DecisionFunction) -> DecisionFunction:
        return decision if self.device == "cpu" else on_device(decision, device_named(self.device))

    @property
    def _scorer(self) -> DecisionFunction:
        """`_decision`, on the estimator's device."""
        return self._placed(self._decision)

    def _single_scores(self, X: Any) -> Floats:
        X = self._asked(X)
        return scores_of(self._scorer, X, self.n_jobs).ravel()

    def __sklearn_is_fitted__(self) -> bool:
        return "_decision" in self.__dict__
