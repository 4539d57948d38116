"""The problem behind linear and low-rank models, and its solution.

    minimise  ½ ‖w‖² + Σ cost[i] · loss(score[i]),  where score = X @ w

Each row's dual variable is kept as a *share* of its cost. The rows' *pull* is `Xᵀ (cost · share)`, and at the optimum
it equals `w`. For any `w` and any feasible shares, the duality gap is `½ ‖w - pull‖²` plus the *slack*: a sum with one
term for each row, never negative, which is zero when the row's share is the one that its score calls for. The gap
bounds the distance from the best objective, and being a sum of such terms it is free of cancellation.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.solvers.primal.design import Design
from widemargin.solvers.problem import Status

Mask = NDArray[np.bool_]


class Point(NamedTuple):
    weights: Floats
    shares: Floats | None = None
    stiffness: float = 0.0
    """How sharply the loss's corners were rounded off; 0 if they were not."""


class Solution(NamedTuple):
    point: Point
    gap: float
    """The duality gap over the objective."""
    steps: int
    status: Status


class Hessian(Protocol):
    def solve(self, curved: Mask, stiffness: float, right: Floats) -> Floats:
        """Solve with the Hessian of the smoothed objective, roughly at least."""


@dataclass(frozen=True)
class Problem(ABC):
    """`targets` and `costs` have one entry for each of the design's `rows` that takes part. Costs are above zero."""

    design: Design
    rows: Index
    targets: Floats
    costs: Floats

    @property
    def outputs(self) -> int:
        """Scores for each row. The weights of one output follow those of another."""
        return 1

    @property
    def size(self) -> int:
        return self.outputs * self.design.width

    @property
    def smooth(self) -> bool:
        return False

    @property
    def scale(self) -> float:
        """The usual size of a score's error before any fitting."""
        return 1.0

    def sample(self, positions: Index, gain: float) -> Self:
        """On some of the rows, with costs `gain` times as high."""
        costs = gain * self.costs[positions]
        return replace(self, rows=self.rows[positions], targets=self.targets[positions], costs=costs)

    @abstractmethod
    def no_shares(self) -> Floats: ...

    @abstractmethod
    def scores(self, weights: Floats) -> Floats: ...

    @abstractmethod
    def pull(self, shares: Floats) -> Floats: ...

    @abstractmethod
    def measure(self, scores: Floats, shares: Floats) -> tuple[float, float]:
        """The summed loss, and the slack."""

    @abstractmethod
    def respond(self, scores: Floats, centres: Floats, stiffness: float) -> tuple[Floats, Mask]:
        """The shares that the loss, smoothed about the shares `centres`, gives; and where that loss is curved."""

    @abstractmethod
    def along(self, scores: Floats, change: Floats, t: float, centres: Floats, stiffness: float) -> tuple[float, float]:
        """The smoothed loss's first and second derivatives in `t`, at `scores + t * change`."""

    @abstractmethod
    def hessian(self) -> Hessian: ...

    @abstractmethod
    def unsettled(self, scores: Floats, shares: Floats, margin: float) -> Mask:
        """For each row and output, whether its share could move if the score moved by `margin`."""

    @abstractmethod
    def sweep(self, order: Index, live: Mask, margin: float, shares: Floats, weights: Floats) -> tuple[float, float]:
        """Maximise the dual over each row of `order` in turn, keeping `weights` equal to the pull.

        Clears `live` where shares have settled. Returns the slack that was met, and the largest change of a score.
        """
