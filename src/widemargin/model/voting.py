"""How scores become a class. A score above zero always speaks for its output's positive class."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled


@compiled
def _count_votes(
    scores: Floats, doubt: Floats, weights: Floats, positive: Index, negative: Index, votes: NDArray[np.int32]
) -> None:
    """Count the votes that stand even if each score is off by `doubt[row] * weights[output]`, and those that may."""
    for output in range(len(positive)):
        first, second, weight = positive[output], negative[output], weights[output]
        for row in range(scores.shape[1]):
            won, lost = scores[output, row] > doubt[row] * weight, scores[output, row] <= -doubt[row] * weight
            votes[0, first, row] += won
            votes[0, second, row] += lost
            votes[1, first, row] += not lost
            votes[1, second, row] += not won


@compiled
def _add_confidence(scores: Floats, positive: Index, negative: Index, votes: Floats, sums: Floats) -> None:
    for output in range(len(positive)):
        first, second = positive[output], negative[output]
        for row in range(scores.shape[1]):
            votes[first, row] += scores[output, row] >= 0
            votes[second, row] += scores[output, row] < 0
            sums[first, row] += scores[output, row]
            sums[second, row] -= scores[output, row]


@dataclass(frozen=True)
class Voting:
    """Two classes have one output, for the second. More have one for each pair, or for each class against the rest.

    Scores are laid out with one row for each output.
    """

    n_classes: int
    against_rest: bool = False
    tie_order: tuple[int, ...] = ()
    """Who wins a tie of two classes, or of pairs' votes: the earliest here. Empty for the usual order."""

    def __getstate__(self) -> dict[str, Any]:
        """What is cached is left out, so that predicting does not change a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def ranks(self) -> Index:
        """Each class's place in the order of ties. Usually the second of two classes wins, and the first of more."""
        return np.argsort(self.tie_order or ((1, 0) if self.n_classes == 2 else range(self.n_classes)))

    @cached_property
    def _sides(self) -> tuple[Index, Index]:
        if self.n_classes == 2:
            return np.ones(1, np.intp), np.zeros(1, np.intp)
        if self.against_rest:
            return np.arange(self.n_classes), np.empty(0, np.intp)
        first, second = np.triu_indices(self.n_classes, 1)
        return np.ascontiguousarray(first), np.ascontiguousarray(second)

    @property
    def positive(self) -> Index:
        return self._sides[0]

    @property
    def negative(self) -> Index:
        return self._sides[1]

    @property
    def by_pairs(self) -> bool:
        return self.n_classes > 2 and not self.against_rest

    @property
    def never(self) -> float:
        """A constant score that keeps its positive class from being chosen.

        For one-vs-rest it is a placeholder that `absent_classes` replaces. Files before version 3 still hold it.
        """
        return -1e30 if self.against_rest else -1.0

    @cached_property
    def duels(self) -> Index:
        """For pairs: each class's outputs, against the other classes in their order."""
        outputs = np.empty((self.n_classes, self.n_classes - 1), np.intp)
        outputs[self.positive, self.negative - 1] = outputs[self.negative, self.positive] = range(len(self.positive))
        return outputs

    def side_totals(self, by_class: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Sum a quantity over each output's positive classes, and over its negative ones."""
        positive = by_class[self.positive]
        return positive, by_class[self.negative] if len(self.negative) else by_class.sum() - positive

    def choose(self, scores: Floats) -> Index:
        """The winning classes. Ties fall as in LIBSVM."""
        if self.n_classes == 2:
            return (scores[0] > 0 if self.ranks[1] else scores[0] >= 0).astype(np.intp)
        if self.against_rest:
            return scores.argmax(axis=0)
        return self._votes(scores, np.zeros(scores.shape[1]), np.zeros(len(scores)))[0].argmax(axis=0)

    def screen(self, scores: Floats, doubt: Floats, weights: Floats) -> tuple[Index, NDArray[np.bool_]]:
        """The winners, and whether each is sure when a score may be off by `doubt[row] * weights[output]`."""
        if self.n_classes == 2:
            return self.choose(scores), np.abs(scores[0]) > doubt * weights[0]
        if self.against_rest:
            error = weights[:, None] * doubt
            least, most = scores - error, scores + error
        else:
            least, most = self._votes(scores, doubt, weights)
        winners = least.argmax(axis=0)
        return winners, (most >= least.max(axis=0)).sum(axis=0) == 1

    def class_scores(self, scores: Floats) -> Floats:
        """scikit-learn's score for each class: its votes, and its summed pair scores squeezed to under a third."""
        votes, sums = np.zeros((2, self.n_classes, scores.shape[1]))
        _add_confidence(scores, self.positive, self.negative, votes, sums)
        return votes + sums / (3 * (np.abs(sums) + 1))

    def _votes(self, scores: Floats, doubt: Floats, weights: Floats) -> NDArray[np.int32]:
        """Scaled, so that the classes' ranks break ties."""
        votes = np.zeros((2, self.n_classes, scores.shape[1]), np.int32)
        _count_votes(scores, doubt, weights, self.positive, self.negative, votes)
        votes *= self.n_classes
        votes -= self.ranks.astype(np.int32)[:, None]
        return votes
