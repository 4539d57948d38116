"""Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017): `p ** (1 / temperature)`, normalized.

It changes the confidence of a prediction, but not the order of the classes.
"""

import math

import numpy as np

from widemargin.kernels.layout import Floats

# The upper bound keeps the probability of a class with zero weight, 1e-15, negligible.
MIN_TEMPERATURE, MAX_TEMPERATURE = 1 / 64, 2.0
# The result lies on a grid, so rounding that depends on the BLAS thread count does not reach it.
_BISECTION_STEPS = 11


def apply_temperature(probabilities: Floats, temperature: float) -> Floats:
    """Scale `probabilities` of shape (n_classes, n_samples)."""
    if temperature == 1:
        return probabilities
    powers = (probabilities / probabilities.max(axis=0)) ** (1 / temperature)
    return powers / powers.sum(axis=0)


def fit_temperature(probabilities: Floats, targets: Floats, prior_temperature: float = 1.0) -> float:
    """Minimize the cross-entropy, with a standard normal prior on log(temperature / prior_temperature).

    Both arrays have shape (n_classes, n_samples), and a column of `targets` sums to its sample's weight. The prior
    keeps the result finite on separable classes, and moderate where the loss is flat, as on noise.
    """
    targets = targets / targets.sum()
    weights = targets.sum(axis=0)
    prior_strength = np.square(weights).sum()  # The reciprocal of the effective sample size.
    logits = np.log(np.maximum(probabilities / probabilities.max(axis=0), np.finfo(float).tiny))
    target_logit = (targets * logits).sum()
    lower, upper = math.log(MIN_TEMPERATURE), math.log(MAX_TEMPERATURE)
    for _ in range(_BISECTION_STEPS):
        log_temperature = (lower + upper) / 2
        exponent = math.exp(-log_temperature)
        powers = np.exp(exponent * logits)
        expected_logit = (weights * (powers * logits).sum(axis=0) / powers.sum(axis=0)).sum()
        prior_gradient = prior_strength * (log_temperature - math.log(prior_temperature))
        if exponent * (target_logit - expected_logit) + prior_gradient > 0:
            upper = log_temperature
        else:
            lower = log_temperature
    return math.exp((lower + upper) / 2)
