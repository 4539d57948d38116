"""The terms that support vectors add to one score."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.cluster.alignment import in_memory
from widemargin.inspection.duals import Objective
from widemargin.inspection.fitted import Fitted, dense, output_of
from widemargin.inspection.geometry import Inspection
from widemargin.inspection.gram import support_kernel
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.samples import count_rows


@dataclass(frozen=True, eq=False)
class Influences:
    """A score's largest terms: `score = contribution.sum() + others + intercept`.

    Attributes
    ----------
    rows : ndarray
        The support vectors' row numbers in the training data, the weightiest first. For a compressed or LIBSVM model,
        their places in `support_vectors_` or `components_`.
    dual_coef, kernel, contribution : ndarray
        Each one's coefficient, its kernel value with x, and their product.
    others, intercept, score : float
        The sum of the terms that are not listed, the constant, and the decision function.
    problem : tuple, label or None
        The classes that a positive and a negative score speak for, or the class that is set against the rest.
    """

    rows: Index
    dual_coef: Floats
    kernel: Floats
    contribution: Floats
    others: float
    intercept: float
    score: float
    problem: Any

    @property
    def table(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("rows", "dual_coef", "kernel", "contribution")}


def _as_one_row(x: Any) -> Any:
    if hasattr(x, "to_frame") and hasattr(x, "index"):  # A row of a pandas frame, whose index names the features.
        return x.to_frame().T.infer_objects()
    if np.ndim(x) == 1 and not isinstance(x[0], str):
        return x.reshape(1, -1) if sp.issparse(x) else np.reshape(x, (1, -1))
    return [x] if isinstance(x, str) else x


def _linear_terms(fitted: Fitted, features: Any, output: int, train: Any) -> tuple[Index, Floats, Floats]:
    objective = Objective.of(fitted.svm)
    if objective.l1 or (objective.joint and len(fitted.keys) > 1):
        raise ValueError("Influences need penalty='l2' and multi_class='ovr'. This score's terms are `coef_ * x`.")
    if train is None:
        raise ValueError(f"{type(fitted.svm).__name__} keeps no rows. Pass train=(X, y) or (X, y, sample_weight).")
    train = in_memory(*train)
    inspection = Inspection(fitted, fitted.features(train[0]), *train[1:])
    if (coef := inspection.completed(inspection.placed()[output], output).dual_coef) is None:
        raise ValueError("The model is not the solution for `train`. Pass the rows and weights that it was fitted on.")
    rows = np.flatnonzero(coef)
    return rows, coef[rows], dense(inspection.features[rows] @ features.T).ravel()


def influences(model: Any, x: Any, n: int | None = 5, *, problem: Any = None, train: Any = None) -> Influences:
    """Find the support vectors that weigh most on one prediction.

    Parameters
    ----------
    model : fitted estimator, pipeline or search
        An approximate model's terms are its landmarks'.
    x : one row
        As an array, a sparse matrix, a data frame or a pandas series.
    n : int or None, default=5
        How many to list. None is all.
    problem : tuple or label, default=None
        With more than two classes, a key of `margins`' result. None is the winning class's closest contest.
    train : (X, y) or (X, y, sample_weight), default=None
        The training data, for `LinearSVC` and `LinearSVR`, which keep none of it.

    Returns
    -------
    influences : Influences
        `pandas.DataFrame(result.table)` holds the rows.
    """
    fitted = Fitted.of(model)
    features = fitted.features(_as_one_row(*in_memory(x)))
    if count_rows(features) != 1:
        raise ValueError(f"x must be one row, and it has {count_rows(features):,}.")
    if n is not None and n < 0:
        raise ValueError(f"n must be None or at least 0, not {n}.")
    scores, voting, output = fitted.scores(features), fitted.svm._voting, 0
    if problem is not None:
        output = output_of(fitted.keys, problem)
    elif len(scores) > 1:
        output = int(voting.choose(scores)[0])
        if voting.by_pairs:
            sides = (voting.positive == output).astype(int) - (voting.negative == output)
            output = int(np.where(sides != 0, sides * scores[:, 0], np.inf).argmin())
    if fitted.support is None:
        rows, coef, values = _linear_terms(fitted, features, output, train)
    else:
        own = fitted.coef[[output]]
        rows, coef, values = fitted.support[own.indices], own.data, support_kernel(fitted, features)[0, own.indices]
    terms, intercept, score = coef * values, float(fitted.svm._decision.intercepts[output]), float(scores[output, 0])
    top = np.argsort(-np.abs(terms), kind="stable")[:n]
    others = score - intercept - float(terms[top].sum())
    return Influences(rows[top], coef[top], values[top], terms[top], others, intercept, score, fitted.keys[output])
