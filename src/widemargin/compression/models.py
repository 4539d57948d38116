"""`compress`: which rows teach the small model, which judge it, and how it takes the full one's place."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor

from widemargin.compression.anatomy import decision_of, is_study, joined, on_processor, set_expansion, steps_of
from widemargin.compression.reduction import reduced
from widemargin.compression.sampling import some_rows
from widemargin.estimators.parameters import is_whole
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.samples import Matrix, Samples, take_rows
from widemargin.model.compressed import Compression
from widemargin.model.decision import KernelExpansion, LinearFunction
from widemargin.model.packing import folded, owners_of
from widemargin.model.prediction import scores_of
from widemargin.model.temperature import fit_temperature
from widemargin.model.voting import Voting
from widemargin.model.whole import Head

# These describe the full model's training, and would be untrue of the small one.
_STALE = ("support_", "component_indices_", "kkt_gap_", "solver_report_", "_trained", "_shares")
_MOST_ROWS, _MOST_VECTOR_ROWS, _FEWEST_ROWS_A_VECTOR = 15_000, 6000, 5


def compress(model: Any, X: Any = None, n_vectors: int | None = None) -> Any:
    """Copy a kernel model with fewer vectors, which makes it smaller and quicker.

    Parameters
    ----------
    model : fitted estimator, pipeline, search or study
        It is left as it is.
    X : array, sparse matrix, data frame, Dask collection or, for a study, path, default=None
        Rows like those that the model will meet, as its `predict` takes them. No labels are needed. A fifth of them
        are held out to judge the result. By default the model's own vectors serve, which are its hardest rows.
    n_vectors : int, default=None
        How many vectors to keep. The default is a tenth.

    Returns
    -------
    small : estimator, pipeline or study
        The estimator's or study's `compression_` tells how well it agrees with `model` on the held-out rows.
    """
    if n_vectors is not None and not (is_whole(n_vectors) and n_vectors >= 1):
        raise ValueError(f"n_vectors must be an int, 1 or more. Got {n_vectors!r} instead.")
    return (_study if is_study(model) else _estimator)(model, X, n_vectors)


def _expansion(decision: KernelExpansion | LinearFunction) -> KernelExpansion:
    if not isinstance(decision := folded(decision), KernelExpansion):
        raise ValueError(
            "A linear model cannot be compressed, nor one with no vectors: "
            "it is already one vector of weights for each output."
        )
    return decision


def _study(study: Any, data: Any, n_vectors: int | None) -> Any:
    whole, head = study.model, study.model.head
    full, voting = _expansion(whole.decision), head.voting
    X = None if data is None else whole.preprocessing.features(some_rows(study.raw_rows(data), _MOST_ROWS))
    owners = owners_of(full.coef, voting) if voting and voting.by_pairs else np.zeros(full.vectors.shape[0], np.intp)

    def labels(decision: KernelExpansion, head: Head, rows: Matrix) -> Any:
        return head.answers(scores_of(decision, rows, None).T).predictions

    small, head, _, report = _compressed(full, head, owners, X, n_vectors, labels)
    return study.compressed_to(small, head, report)


def _estimator(model: Any, X: Any, n_vectors: int | None) -> Any:
    steps = steps_of(model)
    last = steps[-1][1]
    full, voting = _expansion(decision_of(last, "compressed")), last._voting
    if X is not None:
        X = some_rows(X, _MOST_ROWS)
        for _, step in steps[:-1]:
            X = step.transform(X)
        X = last._asked(X)
    counts = getattr(last, "n_support_", [full.vectors.shape[0]])
    result, judge = copy.copy(last), on_processor(last)
    vars(judge).pop("feature_names_in_", None)  # The rows that are compared have none.

    def labels(decision: KernelExpansion, head: Head, rows: Matrix) -> Any:
        judge._decision = decision
        return judge.predict(rows)

    head = Head(
        voting=None if is_regressor(last) else voting or Voting(2), calibration=getattr(last, "_calibration", None)
    )
    small, head, owners, report = _compressed(full, head, np.arange(len(counts)).repeat(counts), X, n_vectors, labels)
    for name in _STALE:
        vars(result).pop(name, None)
    result._is_locked = False
    set_expansion(result, small, owners, sp.issparse(getattr(last, "support_vectors_", None)))
    result.compression_ = report
    result._calibration = head.calibration
    result._is_locked = True
    return copy.deepcopy(joined(steps, result))


def _like(vectors: Matrix, X: Matrix) -> Matrix:
    if sp.issparse(vectors):
        return sp.csr_array(X, dtype=np.float64)
    return np.ascontiguousarray(X.toarray() if sp.issparse(X) else X, np.float64)


def _stacked(*blocks: Matrix) -> Matrix:
    return sp.csr_array(sp.vstack(blocks)) if sp.issparse(blocks[0]) else np.vstack(blocks)


def _split(vectors: Matrix, X: Matrix | None, count: int) -> tuple[Matrix, Matrix, Index]:
    """Rows to fit on, rows to hold out, and the places of vectors that may be kept, in a random order.

    The vectors are rows too, and mark out the boundary best. One that is held out is kept only if others run out,
    since nothing would restrain the scores around it.
    """
    order = np.random.default_rng(0).permutation(vectors.shape[0])
    own = take_rows(vectors, order[: _MOST_ROWS if X is None else _MOST_VECTOR_ROWS])
    rows = own if X is None else _stacked(_like(vectors, X), own)
    n, n_held = rows.shape[0], max(1, (own if X is None else X).shape[0] // 5)
    first = Samples.of(rows).first_equal(np.zeros(n))
    fresh = (np.arange(n) if first is None else first) >= n_held
    free = np.append(fresh[n - own.shape[0] :], np.ones(len(order) - own.shape[0], bool))
    eligible = order[np.argsort(~free, kind="stable")[: max(count, free.sum())]]
    held, rows = rows[:n_held], take_rows(rows, np.flatnonzero(fresh)) if fresh.any() else vectors
    if (lacking := _FEWEST_ROWS_A_VECTOR * count - rows.shape[0]) > 0:  # The full model can score any point between.
        rng = np.random.default_rng(0)
        near, far = (take_rows(rows, each) for each in rng.integers(rows.shape[0], size=(2, lacking)))
        rows = _stacked(rows, _like(vectors, near + sp.diags(rng.uniform(-0.3, 0.3, lacking)) @ (far - near)))
    return rows, held, eligible


def _refit_temperature(head: Head, full: KernelExpansion, small: KernelExpansion, X: Matrix) -> Head:
    """Fit the temperature to the full model's probabilities, since a less accurate copy must be less confident."""
    if head.voting is None or head.calibration is None or head.calibration.temperature == 1:
        return head
    unscaled = replace(head.calibration, temperature=1.0)
    targets = scores_of(full, X, None, partial(head.calibration.probabilities, head.voting))
    probabilities = scores_of(small, X, None, partial(unscaled.probabilities, head.voting))
    temperature = fit_temperature(probabilities.T, targets.T, prior_temperature=head.calibration.temperature)
    return replace(head, calibration=replace(unscaled, temperature=temperature))


def _compressed(
    full: KernelExpansion,
    head: Head,
    owners: Index,
    X: Matrix | None,
    n_vectors: int | None,
    labels: Callable[[KernelExpansion, Head, Matrix], Floats],
) -> tuple[KernelExpansion, Head, Index, Compression]:
    total = len(owners)
    count = min(total, int(n_vectors or max(1, total // 10)))
    rows, held, eligible = _split(full.vectors, X, count)
    small, small_head = replace(full), head
    if count < total:
        boundary = (head.boundary - head.shift) / head.scale if head.voting else None
        small, owners = reduced(full, head.voting, owners, rows, eligible, count, boundary)
        small_head = _refit_temperature(head, full, small, held)
    errors = head.scale * (scores_of(small, held, None) - scores_of(full, held, None))
    wanted, got = labels(full, head, held), labels(small, small_head, held)
    # R² is not defined where the full model's values are all the same.
    agreement = np.mean(wanted == got) if head.voting or not np.ptp(wanted) else 1 - np.mean(errors**2) / wanted.var()
    sizes = float(np.sqrt(np.mean(errors**2))), float(np.abs(errors).max())
    return small, small_head, owners, Compression(total, count, len(wanted), float(agreement), *sizes)
