"""A threshold that reaches a sensitivity on new cases, not only on the ones that set it.

Cut at the k-th lowest of n positives' held-out scores. The share of all positives that fall below the cut is then
Beta(k, n + 1 - k), whatever the scores' distribution, and the number
that a sample of m misses is beta-binomial.
"""

import math

import numpy as np
from scipy.stats import beta, betabinom

from widemargin.kernels.layout import Floats

CONFIDENCE = 0.9


def _chance(rank: int, n: int, wanted: float, sample: int) -> float:
    """The lower of the chances that all new positives, and that a sample of them, reach the sensitivity."""
    allowed = math.floor(sample * (1 - wanted) + 1e-9)
    in_sample = betabinom.pmf(np.arange(allowed + 1), sample, rank, n + 1 - rank).sum()
    return float(min(beta.cdf(1 - wanted, rank, n + 1 - rank), in_sample))


def cut_for(positives: Floats, wanted: float, sample: int) -> tuple[float, bool]:
    """The highest cut that is safe for a test of `sample` positives, and whether there is one.

    If there is none, the cut is the lowest score, which comes closest.
    """
    ordered, safe, unsafe = np.sort(positives), 0, len(positives) + 1
    while unsafe - safe > 1:
        rank = (safe + unsafe) // 2
        safe, unsafe = (rank, unsafe) if _chance(rank, len(ordered), wanted, sample) >= CONFIDENCE else (safe, rank)
    return float(ordered[max(safe, 1) - 1]), safe > 0
