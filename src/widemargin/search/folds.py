"""The data of a search, and one split of it after the earlier steps."""

import copy
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from widemargin.kernels.layout import Index
from widemargin.kernels.samples import count_rows, take_rows
from widemargin.search.candidates import Anatomy, Candidate

Split = tuple[Index, Index]
# scikit-learn never splits these, whatever their length.
_VALIDATION_PARAMS = ("X_val", "y_val", "sample_weight_val")


class Data(NamedTuple):
    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]

    def rows_of(self, params: dict[str, Any], rows: Index) -> dict[str, Any]:
        """The parameters, with those that have a value for each row cut down to `rows`."""
        n = count_rows(self.X)

        def per_row(name: str, value: Any) -> bool:
            is_array = bool(value.shape) if hasattr(value, "shape") else isinstance(value, Sequence)
            return is_array and not isinstance(value, str) and name not in _VALIDATION_PARAMS and count_rows(value) == n

        return {
            name: take_rows(indexable(value)[0], rows) if per_row(name, value) else value
            for name, value in params.items()
        }

    def take_samples(self, rows: Index, columns: Index | None) -> tuple[Any, Any]:
        """Return X and y at `rows`. `columns` are the training rows if X is a kernel matrix, and otherwise None."""
        X = take_rows(self.X, rows) if columns is None else _kernel_block(self.X, rows, columns)
        return X, None if self.y is None else take_rows(self.y, rows)


class Part(NamedTuple):
    """The training or the held-out rows of a fold."""

    rows: Index
    raw: Any
    X: Any
    """After the earlier steps, as the last step gets it for scoring."""
    y: Any
    score_params: dict[str, Any]


class Fold(NamedTuple):
    number: int
    front: Pipeline | None
    X_fit: Any
    """The training rows as the last step gets them for fitting."""
    train: Part
    test: Part
    fit_params: dict[str, Any]
    """For the last step."""
    seconds: float

    @property
    def n_bytes(self) -> int:
        X = self.X_fit
        return 12 * X.nnz if sp.issparse(X) else 8 * int(np.prod(getattr(X, "shape", len(self.train.rows))))


def make_fold(
    anatomy: Anatomy, candidate: Candidate, data: Data, number: int, split: Split, train_scores: bool = False
) -> Fold:
    """Fit the candidate's earlier steps on the training rows alone."""
    started = time.perf_counter()
    front = anatomy.front(candidate.front)
    front_params, final_params = _divide(anatomy, front, data.rows_of(data.fit_params, split[0]))
    columns = split[0] if candidate.pairwise else None
    raw_train, y_train = data.take_samples(split[0], columns)
    raw_test, y_test = data.take_samples(split[1], columns)
    X_fit = _fit_transformers(front, raw_train, y_train, front_params)
    # `fit_transform` may differ from `transform`, as TargetEncoder's does, and scorers get the latter.
    X_train = _apply_transformers(front, raw_train) if train_scores else X_fit
    train = Part(split[0], raw_train, X_train, y_train, data.rows_of(data.score_params, split[0]))
    test = Part(
        split[1], raw_test, _apply_transformers(front, raw_test), y_test, data.rows_of(data.score_params, split[1])
    )
    return Fold(number, front, X_fit, train, test, final_params, time.perf_counter() - started)


def _fit_transformers(front: Pipeline | None, X: Any, y: Any, params: dict[str, Any]) -> Any:
    if front is None:
        return X
    # On a few hundred rows, a pipeline's own checks take longer than a fit.
    if (
        len(front) == 2
        and front.memory is None
        and not (front.verbose or params)
        and hasattr(front[0], "fit_transform")
    ):
        return front[0].fit_transform(X, y)
    return front.fit_transform(X, y, **params)


def _apply_transformers(front: Pipeline | None, X: Any) -> Any:
    """Transform as `Pipeline.predict` does. `Pipeline.transform` would reject a stateless step as unfitted."""
    if front is None:
        return X
    X = copy.deepcopy(X)  # A transformer may overwrite its input, which scorers need later.
    for _, step in front.steps:
        if step is not None and step != "passthrough":
            X = step.transform(X)
    return X


def _kernel_block(X: Any, rows: Index, columns: Index) -> Any:
    X = X if sp.issparse(X) else np.asarray(X)
    if X.ndim != 2 or X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel must be a square matrix. X has shape {X.shape}.")
    return X[np.ix_(rows, columns)]


def _divide(anatomy: Anatomy, front: Pipeline | None, params: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fit parameters for the earlier steps, and for the last."""
    if anatomy.last_name is None or not params:
        return {}, params
    if get_config()["enable_metadata_routing"]:
        wanted = set() if front is None else front.get_metadata_routing().consumes("fit_transform", list(params))
        routed = process_routing(anatomy.estimator, "fit", **params)
        return {name: params[name] for name in wanted}, dict(routed[anatomy.last_name]["fit"])
    prefix = anatomy.prefix
    final = {name.removeprefix(prefix): value for name, value in params.items() if name.startswith(prefix)}
    return {name: value for name, value in params.items() if not name.startswith(prefix)}, final
