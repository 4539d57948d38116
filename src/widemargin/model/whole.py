"""A study's whole model, from a table's raw rows to its answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from widemargin.kernels.layout import Floats, Index
from widemargin.model.calibration import Calibration
from widemargin.model.decision import DecisionFunction
from widemargin.model.prediction import get_max_block_rows, scores_of
from widemargin.model.preprocessing import Column, Inputs, Preprocessing
from widemargin.model.threshold import Threshold
from widemargin.model.voting import Voting

CLASSIFICATION, REGRESSION, NOVELTY = TASKS = ("classification", "regression", "novelty")


class Answers(NamedTuple):
    predictions: NDArray[Any]
    """Class numbers, or values."""
    scores: Floats
    """For two classes, higher for the second. For more, the predicted class's score against its closest rival."""
    probabilities: Floats | None = None

    def take(self, rows: Any) -> "Answers":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Answers(self.predictions[rows], self.scores[rows], probabilities)

    @classmethod
    def joined(cls, parts: list["Answers"]) -> "Answers":
        fields: Any = (None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))
        return cls(*fields)


@dataclass(frozen=True, eq=False)
class Head:
    """What follows the decision function. Its scores first become `score * scale + shift`.

    Regression stops there. Novelty detection has a voting only, and calls a row novel from a score of 0 up.
    Classification has all three parts, and its labels follow the probabilities.
    """

    scale: float = 1.0
    shift: float = 0.0
    voting: Voting | None = None
    calibration: Calibration | None = None
    threshold: Threshold | None = None

    @property
    def boundary(self) -> float:
        """Of two classes, the score from which the second is chosen. 0 for any other model."""
        if self.calibration is None or self.threshold is None or len(self.threshold.weights) != 2:
            return 0.0
        slope, offset, cut = self.calibration.slopes[0], self.calibration.offsets[0], self.threshold.cut
        if not slope:
            return -1e30 if expit(offset) >= cut else 1e30
        return float(np.clip((logit(min(cut, 1 - 1e-16)) - offset) / slope, -1e30, 1e30))

    def answers(self, scores: Floats) -> Answers:
        """`scores` has one row for each output."""
        scores = scores * self.scale + self.shift
        if self.voting is None:
            return Answers(scores[0], scores[0])
        if self.calibration is None or self.threshold is None:
            return Answers(self.voting.choose(scores), scores[0])
        probabilities = np.ascontiguousarray(self.calibration.probabilities(self.voting, scores).T)
        chosen = self.threshold.choose(probabilities)
        return Answers(chosen, _own_scores(self.voting, scores, chosen), probabilities)


def _own_scores(voting: Voting, scores: Floats, chosen: Index) -> Floats:
    if not voting.by_pairs:
        return scores[0] if voting.n_classes == 2 else scores[chosen, np.arange(len(chosen))]
    against = np.where(voting.negative[:, None] == chosen, -scores, np.inf)
    return np.where(voting.positive[:, None] == chosen, scores, against).min(axis=0)


@dataclass(frozen=True, eq=False)
class WholeModel:
    task: str
    inputs: Inputs
    preprocessing: Preprocessing
    decision: DecisionFunction
    head: Head
    classes: tuple[str, ...]
    """Of two, the second is the positive one. Empty for regression."""
    target: Column | None
    ids: tuple[str, ...]
    """Columns that are copied beside the predictions."""
    header: tuple[str, ...]
    """All of the training table's columns, which place those of a table that has no header."""
    named: bool
    """Whether the training table had a header."""
    encoding: str
    """The training file's. Empty if it was not text."""

    def answers(self, raw: Any) -> Answers:
        step = max(256, 2**22 // (1 if self.inputs.sparse else raw.shape[1]))
        step = min(step, 2 * get_max_block_rows(len(self.decision.intercepts)))
        blocks = (self.preprocessing.features(raw[start : start + step]) for start in range(0, raw.shape[0], step))
        return Answers.joined([self.head.answers(scores_of(self.decision, X, None).T) for X in blocks])
