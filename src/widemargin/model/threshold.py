"""How probabilities become a label."""

from dataclasses import dataclass

import numpy as np

from widemargin.kernels.layout import Floats, Index


@dataclass(frozen=True, eq=False)
class Threshold:
    """Of two classes, the second wins when its probability reaches `cut`.

    Of more, the one with the highest probability times weight wins, and the first on a tie.
    """

    cut: float
    weights: Floats

    @classmethod
    def weighted(cls, weights: Floats) -> "Threshold":
        """The rule with the least expected loss, when missing a row of class k costs `weights[k]`."""
        return cls(float(weights[0] / weights.sum()), weights)

    def choose(self, probabilities: Floats) -> Index:
        """`probabilities` has a column for each class."""
        if len(self.weights) == 2:
            return (probabilities[:, 1] >= self.cut).astype(np.intp)
        return (probabilities * self.weights).argmax(axis=1)
