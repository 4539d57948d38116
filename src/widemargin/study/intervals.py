"""95% confidence intervals that keep their coverage with rare classes and with correlated rows.

A unit is a set of rows that are not independent of each other, such as one subject's.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from widemargin.kernels.layout import Floats, Index
from widemargin.report.findings import Estimate

Z_SCORE = 1.959963984540054
Measure = Callable[[Floats], Floats]
"""Maps weights of shape (n_draws, n_rows) to one score for each draw."""


class PseudoRows(NamedTuple):
    """The bootstrap's prior: rows with the worst possible result, followed by as many with the best."""

    concentration: float
    """The mean weight of each, in independent observations."""
    sizes: Floats
    """For each of the worst rows, how many real rows count as one independent observation."""


def _count_effective_units(units: Index) -> float:
    """Return Kish's effective number of units, which is lower than their count if their sizes differ."""
    return float(len(units) ** 2 / np.square(np.bincount(units), dtype=np.float64).sum())


def _compute_small_sample_factor(unit_count: float) -> float:
    """Return the factor by which an interval widens when its variance is estimated from `unit_count` units."""
    degrees = max(unit_count - 1, 1.0)
    return float(stdtrit(degrees, 0.975) / Z_SCORE * math.sqrt((degrees + 1) / degrees))


def compute_effective_size(values: Floats, units: Index) -> float:
    """Return the number of independent rows whose mean is as precise as that of `values` (Korn and Graubard)."""
    row_count, unit_count = len(values), _count_effective_units(units)
    variance = np.square(np.bincount(units, values - values.mean())).sum() / row_count**2
    if variance <= 1e-12 * values.var() / row_count:
        return unit_count
    size = values.var() / variance / _compute_small_sample_factor(unit_count) ** 2
    return float(np.clip(size, unit_count, row_count))


def wilson(hits: NDArray[np.bool_], units: Index) -> Estimate:
    """Return the fraction of `hits` with its Wilson interval on the effective number of rows."""
    fraction, size = float(hits.mean()), compute_effective_size(hits.astype(np.float64), units)
    return Estimate(fraction, _compute_lower_bound(fraction, size), 1 - _compute_lower_bound(1 - fraction, size))


def _compute_lower_bound(fraction: float, size: float) -> float:
    half_width = Z_SCORE * math.sqrt(fraction * (1 - fraction) / size + (Z_SCORE / (2 * size)) ** 2)
    bound = (fraction + Z_SCORE**2 / (2 * size) - half_width) / (1 + Z_SCORE**2 / size)
    if 0 < (count := fraction * size) < (2.9 if size < 50 else 1.9):
        # Wilson's bound for such counts covers as little as 84%, so Clopper and Pearson's replaces it.
        bound = min(bound, float(betaincinv(count, size - count + 1, 0.025)))
    return max(0.0, min(bound, fraction))


def bootstrap_intervals(
    measures: Mapping[str, Measure], scores: Mapping[str, float], units: Index, prior: PseudoRows, seed: int
) -> dict[str, tuple[float, float]]:
    """Return each measure's interval from a Bayesian bootstrap over `units`. The measures include the pseudo-rows.

    Resampling alone cannot produce an error that the sample lacks, so 8 positives that were all missed would give an
    interval of no width. One bound therefore adds the worst pseudo-rows and the other the best, as the Clopper-Pearson
    interval does for a proportion.
    """
    rng, row_count, prior_count = np.random.default_rng(seed), len(units), len(prior.sizes)
    draw_count = int(np.clip(1e7 / (row_count * prior_count), 200, 1000))
    batch_size = min(draw_count, max(1, 2**19 // row_count))
    draws: dict[str, list[Floats]] = {name: [] for name in measures}
    for _ in range(-(-draw_count // batch_size)):
        weights = np.zeros((2, batch_size, row_count + 2 * prior_count))
        weights[..., :row_count] = rng.standard_exponential((batch_size, units.max() + 1))[:, units]
        prior_weights = rng.standard_gamma(prior.concentration, (batch_size, prior_count)) * prior.sizes
        weights[0, :, row_count:-prior_count] = prior_weights
        weights[1, :, -prior_count:] = prior_weights
        for name, measure in measures.items():
            draws[name].append(measure(weights.reshape(2 * batch_size, -1)).reshape(2, batch_size))
    factor, intervals = _compute_small_sample_factor(_count_effective_units(units)), {}
    for name, batches in draws.items():
        offsets = np.nanquantile(np.hstack(batches), [0.025, 0.975], axis=1) - scores[name]
        intervals[name] = (scores[name] + factor * min(offsets.min(), 0), scores[name] + factor * max(offsets.max(), 0))
    return intervals
