"""Join the folds' held-out scores into one score for each row."""

from typing import Any

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.model.absent_classes import fill_absent_scores, find_absent_outputs
from widemargin.model.voting import Voting
from widemargin.search.folds import Split
from widemargin.search.results import HeldOut, Trial


def out_of_fold(trial: Trial, splits: list[Split], n_rows: int, classes: Any, voting: Voting | None) -> Floats:
    """One row for each output. The mean where a row was held out more than once, and NaN where never."""
    sums, counts = np.zeros((1 if voting is None else len(voting.positive), n_rows)), np.zeros(n_rows)
    for cell, (_, rows) in zip(trial.cells, splits, strict=True):
        if cell.held_out is not None and _is_compatible(cell.held_out, classes, voting):
            scores = cell.held_out.scores if voting is None else _for_all_classes(cell.held_out, classes, voting)
            if (is_absent := find_absent_outputs(voting, scores[:, 0])).any():
                scores = fill_absent_scores(scores, is_absent)
            times = np.bincount(rows, minlength=n_rows)
            sums[:, rows] += scores * times[rows]
            counts += times
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def _is_compatible(held: HeldOut, classes: Any, voting: Voting | None) -> bool:
    """Return False if a subclass fitted other classes or problems than the search's."""
    if voting is None or held.voting is None:
        return voting is held.voting
    has_same_scheme = len(held.classes) == 2 or held.voting.against_rest == voting.against_rest
    return has_same_scheme and set(held.classes.tolist()) <= set(classes.tolist())


def _for_all_classes(held: HeldOut, classes: Any, voting: Voting) -> Floats:
    """A class that the fold's training rows lacked scores as one of weight zero does."""
    if len(held.classes) == len(classes):
        return held.scores
    assert held.voting is not None
    places = np.searchsorted(classes, held.classes)
    seen = np.isin(voting.positive, places)
    scores = np.repeat(np.where(seen, 1.0, voting.never)[:, None], held.scores.shape[1], axis=1)
    # With two classes left, the fold's one output speaks for the second.
    own = np.concatenate([-held.scores, held.scores]) if len(places) == 2 else held.scores
    if voting.against_rest:
        scores[places] = own
    else:
        scores[seen & np.isin(voting.negative, places)] = own[: len(held.scores)]
    return scores
