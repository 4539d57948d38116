"""A model and its rows, in one form whether they come from an estimator or from a study."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.cluster.alignment import in_memory
from widemargin.estimators.base import KernelEstimator
from widemargin.inspection.fitted import Fitted, is_study, problems_of
from widemargin.inspection.geometry import Inspection
from widemargin.kernels.layout import Floats, Index
from widemargin.model.prediction import scores_of
from widemargin.model.voting import Voting
from widemargin.model.whole import NOVELTY, REGRESSION
from widemargin.plot.slices import Slicer


@dataclass(frozen=True)
class Scene:
    slicer: Slicer
    score: Callable[[Any], Floats]
    """From rows to one line of scores for each problem."""
    scores: Floats
    y: NDArray[Any]
    """Class numbers, or quantities. For a one-class model, 0 for an inlier and 1 for an outlier."""
    ringed: Index
    classes: list[str]
    """Empty for regression."""
    voting: Voting | None
    problems: list[Any]
    merits: Callable[[Floats], Floats] | None = None
    """Where labels do not follow the vote: from scores to a line for each class, of which the highest wins."""
    epsilon: float | None = None
    target: str = "y"
    fitted: Fitted | None = None
    ring_name: str = "support vector"


def scene_of(model: Any, X: Any, y: Any) -> Scene:
    X, y = in_memory(X, y)
    return _study_scene(model, X) if is_study(model) else _estimator_scene(Fitted.of(model), X, y)


def _estimator_scene(fitted: Fitted, X: Any, y: Any) -> Scene:
    svm, voting = fitted.svm, fitted.svm._voting
    if getattr(svm, "kernel", "") == "precomputed" and not fitted.steps:
        raise ValueError("A precomputed kernel cannot score new points to draw. Give the kernel as a function.")
    inspection = Inspection(fitted, fitted.features(X), y)
    placed, scores, codes = inspection.placed(), inspection.scores, inspection.y
    if isinstance(svm, KernelEstimator):
        ringed: Any = svm.support_ if inspection.on_training_rows else np.empty(0, np.intp)
    else:  # It does not know its training rows. Among those, these are its support vectors.
        ringed = np.unique(np.concatenate([each.rows[each.binding] for each in placed]))
    classes = [str(label) for label in getattr(svm, "classes_", [])]
    if inspection.novelty:
        classes, codes = ["inlier", "outlier"], (scores[0] < 0).astype(np.intp)
    return Scene(
        Slicer(X),
        lambda rows: fitted.scores(fitted.features(rows)),
        scores,
        codes,
        ringed,
        classes,
        voting,
        fitted.keys,
        merits=voting.class_scores if getattr(svm, "break_ties", False) and voting.by_pairs else None,
        epsilon=placed[0].epsilon,
        target=str(getattr(y, "name", None) or "y"),
        fitted=fitted,
        ring_name="support vector" if isinstance(svm, KernelEstimator) else "on or past margin",
    )


def _rows_among(rows: Any, others: Any) -> Index:
    probe = np.random.default_rng(0).uniform(1, 2, rows.shape[1])  # Equal rows have equal projections.
    return np.flatnonzero(np.isin(*(np.round(sp.csr_array(each) @ probe, 10) for each in (rows, others))))


def _study_scene(study: Any, data: Any) -> Scene:
    from widemargin.study.documents import attach_documents, get_documents
    from widemargin.study.encoding import raw_rows
    from widemargin.study.options import reading_of, warning_journal
    from widemargin.study.target import targets_in
    from widemargin.tables.table import joined

    model, head, journal = study.model, study.model.head, warning_journal()
    table = joined([block.table for block in study.blocks(data, reading_of(), journal)])
    if model.task != NOVELTY:
        table, y = targets_in(table, model.target, journal)
    raw, sign = raw_rows(table, model.inputs), -1 if model.task == NOVELTY else 1

    def score(rows: Any) -> Floats:
        rows = attach_documents(rows, get_documents(raw))
        return sign * (scores_of(model.decision, model.preprocessing.features(rows), None).T * head.scale + head.shift)

    def merits(scores: Floats) -> Floats:
        cut, weights = head.threshold.cut, head.threshold.weights
        weights = np.array([cut, 1 - cut]) if len(weights) == 2 else weights
        return head.calibration.probabilities(head.voting, scores) * weights[:, None]

    scores, vectors = score(raw), getattr(model.decision, "vectors", None)
    if vectors is None and study.search is not None:  # A linear kernel, whose model file holds weights only.
        vectors = getattr(study.search.best_estimator_[-1], "support_vectors_", None)
    exact = vectors is not None and "n_components" not in study.summary["params"]
    categories = {k: column.categories for k, column in enumerate(model.inputs.columns) if column.categories}
    categories |= {index: each.texts.to_pylist() for index, each in get_documents(raw).items()}
    return Scene(
        Slicer(raw, model.inputs.names, categories),
        score,
        scores,
        (scores[0] <= 0).astype(np.intp) if model.task == NOVELTY else y,
        _rows_among(model.preprocessing.features(raw), vectors) if exact else np.empty(0, np.intp),
        [] if model.task == REGRESSION else list(model.classes),
        None if model.task == NOVELTY else head.voting,
        problems_of(head.voting, study.classes_.tolist() if model.classes else []),
        merits=None if head.threshold is None else merits,
        epsilon=study.summary["params"].get("epsilon"),
        target=model.target.name if model.target else "y",
    )
