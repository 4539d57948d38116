"""Probabilities from scores.

Each output gets a rising sigmoid (Platt, 1999, fitted by Newton's method as in Lin, Lin and Weng, 2007). The
probabilities of pairs of classes are then coupled by the second method of Wu, Lin and Weng (JMLR 5, 2004).
Coupling is underconfident with many classes, so one temperature follows it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from widemargin.kernels.layout import Floats, Index
from widemargin.machine.jit import compiled, internal
from widemargin.model.temperature import apply_temperature
from widemargin.model.voting import Voting

# The slope for an output that saw one side only, and whose score is therefore a constant 1 or -1.
CERTAIN = 30.0
# Below this logit a sigmoid equals exp(logit), so raising all logits alike prevents underflow and keeps their ratios.
MIN_TOP_LOGIT = -40.0


@internal
def _fit_sigmoid(scores: Floats, signs: Floats, weights: Floats, count: int) -> tuple[float, float]:
    positives = negatives = centre = spread = 0.0
    for k in range(len(scores)):
        positives += weights[k] * (signs[k] > 0)
        negatives += weights[k] * (signs[k] < 0)
        centre += weights[k] * scores[k]
    mass = positives + negatives
    if count == 0:
        return 0.0, 0.0
    centre /= mass
    for k in range(len(scores)):
        spread += weights[k] * (scores[k] - centre) ** 2
    spread = np.sqrt(spread / mass)
    # Targets short of 0 and 1 keep the slope finite when the scores separate the classes. They go by the number of
    # rows, so that the scale of the weights does not matter.
    row = mass / count
    yes, no = (positives + row) / (positives + 2 * row), row / (negatives + 2 * row)
    flat = np.log((positives + row) / (negatives + row))
    if not spread > 1e-12 * abs(centre):
        return 0.0, flat

    # Scores of 1 and -1 lie on the margins, so a slope of 2 is a fair first guess.
    slope, offset, best = min(2 * spread, 4.0), min(max(2 * centre, -4.0), 4.0), np.inf
    step_slope = step_offset = 0.0
    for _ in range(100):
        loss = by_slope = by_offset = xx = x1 = ones = 0.0
        for k in range(len(scores)):
            if weights[k] > 0:
                x, target, weight = (scores[k] - centre) / spread, yes if signs[k] > 0 else no, weights[k] / mass
                z = (slope + step_slope) * x + offset + step_offset
                small = np.exp(-abs(z))
                error, curve = (1.0 if z > 0 else small) / (1 + small) - target, small / (1 + small) ** 2
                loss += weight * (max(z, 0.0) - target * z + np.log(1 + small))
                by_slope, by_offset = by_slope + weight * error * x, by_offset + weight * error
                xx, x1, ones = xx + weight * curve * x * x, x1 + weight * curve * x, ones + weight * curve
        if loss > best:
            step_slope, step_offset = step_slope / 2, step_offset / 2
            continue
        slope, offset, best = slope + step_slope, offset + step_offset, loss
        determinant = (xx + 1e-12) * (ones + 1e-12) - x1 * x1
        step_slope = (x1 * by_offset - (ones + 1e-12) * by_slope) / determinant
        step_offset = (x1 * by_slope - (xx + 1e-12) * by_offset) / determinant
        if -(step_slope * by_slope + step_offset * by_offset) < 1e-4 * loss:
            slope, offset = slope + step_slope, offset + step_offset
            break
    # Scores that do not help, as on pure noise, give the base rate rather than a falling curve.
    return (slope / spread, offset - slope * centre / spread) if slope > 0 else (0.0, flat)


@compiled
def _fit_each(
    sizes: Index, scores: Floats, signs: Floats, weights: Floats, counts: Index, slopes: Floats, offsets: Floats
) -> None:
    start = 0
    for p in range(len(sizes)):
        own = slice(start, start + sizes[p])
        slopes[p], offsets[p] = _fit_sigmoid(scores[own], signs[own], weights[own], counts[p])
        start += sizes[p]


def fit_sigmoids(sizes: Index, scores: Floats, signs: Floats, weights: Floats, counts: Index) -> tuple[Floats, Floats]:
    """A slope, never negative, and an offset for each run of `sizes[p]` held-out scores.

    `counts[p]` is the number of samples that the run's weights stand for.
    """
    slopes, offsets = np.empty((2, len(sizes)))
    _fit_each(sizes, scores, signs, weights, counts, slopes, offsets)
    return slopes, offsets


@dataclass(frozen=True, eq=False)
class Calibration:
    """An output's positive side has probability `expit(slope * score + offset)`."""

    slopes: Floats
    offsets: Floats
    temperature: float = 1.0
    """Applied last, if there are more than two classes."""

    def probabilities(self, voting: Voting, scores: Floats) -> Floats:
        """One row for each class."""
        logits = self.slopes[:, None] * scores + self.offsets[:, None]
        if voting.n_classes == 2:
            return expit(np.concatenate([-logits, logits]))
        if voting.against_rest:
            logits -= np.minimum(logits.max(axis=0) - MIN_TOP_LOGIT, 0)
            chances = np.maximum(expit(logits), 1e-300)
            return apply_temperature(chances / chances.sum(axis=0), self.temperature)
        step, absent = max(1, 2**20 // voting.n_classes**2), self.absent(voting)
        blocks = (logits[:, at : at + step] for at in range(0, scores.shape[1], step))
        return apply_temperature(np.hstack([_couple(voting, block, absent) for block in blocks]), self.temperature)

    def absent(self, pairs: Voting) -> NDArray[np.bool_]:
        """Which classes had no weight in training."""
        return np.asarray((self.slopes[pairs.duels] == CERTAIN).all(axis=1))


def _couple(voting: Voting, logits: Floats, absent: NDArray[np.bool_]) -> Floats:
    """Minimise `Σ (r[j, i] p[i] - r[i, j] p[j])²` over `p` that sums to 1, where `r[i, j]` is how likely i beats j."""
    k, first, second = voting.n_classes, voting.positive, voting.negative
    chance = np.clip(expit(logits.T), 1e-7, 1 - 1e-7)
    beats = np.zeros((len(chance), k, k))
    beats[:, first, second], beats[:, second, first] = chance, 1 - chance
    # Adding 1 to every entry changes nothing where p sums to 1, and makes the matrix regular.
    system = 1 - beats * beats.transpose(0, 2, 1)
    system[:, np.arange(k), np.arange(k)] += np.einsum("nij,nij->nj", beats, beats) + 1e15 * absent
    p = np.maximum(np.linalg.solve(system, np.ones((1, k, 1)))[:, :, 0].T, 1e-15)
    return p / p.sum(axis=0)
