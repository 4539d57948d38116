"""Evaluate a candidate as `GridSearchCV` does: clone it, fit it through its public methods, and call the scorers."""

import os
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from widemargin.estimators.common import Estimator
from widemargin.kernels.samples import count_rows
from widemargin.machine.warning import call_collecting_warnings, reissue_warnings
from widemargin.search.candidates import get_final_estimator
from widemargin.search.folds import Data, Split
from widemargin.search.results import Cell, HeldOut
from widemargin.search.scoring import Scoring


class Fallback(NamedTuple):
    estimator: Any
    scoring: Scoring
    data: Data
    train_scores: bool
    keep_scores: bool

    def evaluate_cells(
        self, tasks: list[tuple[dict[str, Any], Split]], n_jobs: int | None, pre_dispatch: int | str
    ) -> Iterator[Cell]:
        """Evaluate each pair of parameters and split on joblib's current backend, and yield the results in order."""
        caller = _get_thread_key()
        return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
        parallel = Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as=return_as)
        for cell, collected in parallel(delayed(self._run)(caller, *task) for task in tasks):
            reissue_warnings(collected)
            yield cell

    def _run(self, caller: tuple[int, int], params: dict[str, Any], split: Split) -> tuple[Cell, list[Warning]]:
        if caller == _get_thread_key():
            return self._fit_and_score(params, split), []
        return call_collecting_warnings(self._fit_and_score, params, split)

    def _fit_and_score(self, params: dict[str, Any], split: Split) -> Cell:
        data = self.data
        train, test = split
        model = clone(self.estimator).set_params(**clone(params, safe=False))
        start_time = time.perf_counter()
        columns = train if get_tags(model).input_tags.pairwise else None
        X_train, y_train = data.take_samples(train, columns)
        X_test, y_test = data.take_samples(test, columns)
        try:
            model.fit(*((X_train,) if y_train is None else (X_train, y_train)), **data.rows_of(data.fit_params, train))
        except Exception as error:
            if self.scoring.error_score == "raise":
                raise
            return Cell.from_error(error)
        fitted_time = time.perf_counter()
        cell = Cell(fit_time=fitted_time - start_time)
        final = get_final_estimator(model)
        if isinstance(final, Estimator) and getattr(final, "fit_status_", False):
            cell.unfinished = f"{type(final).__name__} ended with fit_status_=1."
        if self.keep_scores:  # From a copy of its own, since a transformer may overwrite its input.
            cell.held_out = _compute_held_out(model, final, data.take_samples(test, columns)[0])
        start_time = time.perf_counter()
        cell.test = self.scoring.score_model(model, X_test, y_test, data.rows_of(data.score_params, test))
        cell.score_time = time.perf_counter() - start_time
        if self.train_scores:
            cell.train = self.scoring.score_model(model, X_train, y_train, data.rows_of(data.score_params, train))
        return cell


def _get_thread_key() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


def _compute_held_out(model: Any, final: Any, X: Any) -> HeldOut | None:
    """Return the scores of each problem, or None if the model's public methods do not give them."""
    if not isinstance(final, Estimator):
        return None
    voting, attributes = final._voting, final.__dict__.copy()
    if voting is not None and voting.by_pairs:
        final.__dict__["decision_function_shape"] = "ovo"
    try:
        scores = np.asarray(
            (model.decision_function if hasattr(model, "decision_function") else model.predict)(X), float
        )
        scores = scores.reshape(count_rows(X), 1 if voting is None else len(voting.positive))
    except Exception:  # The scorers report the error, if it concerns them.
        return None
    finally:
        final.__dict__.update(attributes)
    return HeldOut(scores.T, getattr(final, "classes_", None), voting)
