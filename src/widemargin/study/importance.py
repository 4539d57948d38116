"""Permutation importance: how much worse the model does when one column is shuffled."""

from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import NOVELTY, REGRESSION, WholeModel
from widemargin.report.findings import Importance
from widemargin.study.measures import log_losses

MOST_COLUMNS = 100
_REPEATS = 5
# In multiply-adds, which keeps this to a few seconds whatever the model's size.
_BUDGET = 2e10


def _losses(model: WholeModel, raw: Any, y: NDArray[Any]) -> Floats:
    answers = model.answers(raw)
    if model.task == REGRESSION:
        return (answers.predictions - y) ** 2 / (y.var() or 1.0)
    if answers.probabilities is None:
        return answers.predictions.astype(np.float64)
    return log_losses(y, answers.probabilities)


def _shuffled(raw: Any, place: int, order: Index) -> Any:
    if sp.issparse(raw):
        column = raw[:, [place]].toarray().ravel()
        where = (np.arange(len(order)), np.full(len(order), place))
        return raw + sp.csr_array((column[order] - column, where), raw.shape)
    raw = raw.copy()
    raw[:, place] = raw[order, place]
    return raw


def importances(model: WholeModel, raw: Any, y: NDArray[Any], places: Index, seed: int) -> list[Importance]:
    """For the inputs in `places`, on a sample of these held-out rows, largest first."""
    rng = np.random.default_rng(seed)
    row_cost = model.decision.row_cost + 200 * (len(model.classes) ** 2 + (1 if model.inputs.sparse else raw.shape[1]))
    size = int(np.clip(_BUDGET / (row_cost * len(places) * _REPEATS), 100, 2000))
    usable = np.flatnonzero(y == 0) if model.task == NOVELTY else np.arange(len(y))
    rows = rng.permutation(usable)[:size]
    if len(rows) < 2:
        return []
    stack = (lambda parts: sp.vstack(parts, format="csr")) if sp.issparse(raw) else np.vstack
    raw, y = raw[rows], y[rows]
    usual, found = _losses(model, raw, y).mean(), []
    for place in places.tolist():
        copies = stack([_shuffled(raw, place, rng.permutation(len(y))) for _ in range(_REPEATS)])
        rises = _losses(model, copies, np.tile(y, _REPEATS)).reshape(_REPEATS, -1).mean(axis=1) - usual
        found.append(Importance(model.inputs.names[place], float(rises.mean()), float(rises.std(ddof=1))))
    return sorted(found, key=lambda importance: -importance.mean)


def average_importances(folds: list[list[Importance]]) -> list[Importance]:
    """Average the outer folds' importances, largest first. The deviation is that of the mean over the folds."""
    by_name: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    for name, mean, deviation in chain.from_iterable(folds):
        by_name[name].append((mean, deviation))
    averages = []
    for name, results in by_name.items():
        means, deviations = np.transpose(results)
        averages.append(Importance(name, float(means.mean()), float(np.linalg.norm(deviations)) / len(results)))
    return sorted(averages, key=lambda importance: -importance.mean)
