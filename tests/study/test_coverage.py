"""The coverage of every 95% interval, by seeded simulation of a fixed model's results."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binom

from widemargin.model.whole import Answers
from widemargin.study.measures import estimates_on, scores_on, wilson

TRIAL_COUNT, MIN_COVERAGE = 200, 0.9


class Scenario(NamedTuple):
    class_units: tuple[int, ...]
    """The number of units of each class, or of all units in regression."""
    separation: float = 1.5
    unit_size: int = 1
    correlation: float = 0.0
    """The fraction of the noise variance that a unit's rows share."""
    has_mixed_units: bool = False
    is_balanced: bool = True
    """Whether labels ignore the class priors."""


def draw_noise(rng, units, correlation, width):
    shared = rng.normal(size=(units.max() + 1, width))[units]
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=shared.shape)


def simulate_classifier(rng, scenario, scale=1):
    counts = np.array(scenario.class_units) * scale
    units = np.arange(counts.sum()).repeat(scenario.unit_size)
    y = np.arange(len(counts)).repeat(counts * scenario.unit_size)
    if scenario.has_mixed_units:
        y = rng.permutation(y)
    noise = draw_noise(rng, units, scenario.correlation, len(counts))
    evidence = scenario.separation * (scenario.separation * np.eye(len(counts))[y] + noise)
    probabilities = softmax(evidence + np.log(counts), axis=1)
    predictions = (evidence if scenario.is_balanced else probabilities).argmax(axis=1)
    return y, Answers(predictions, probabilities[:, 1], probabilities), units


def simulate_regressor(rng, scenario, scale=1):
    units = np.arange(scenario.class_units[0] * scale).repeat(scenario.unit_size)
    signal, errors, spread = draw_noise(rng, units, scenario.correlation, 3).T
    predictions = scenario.separation * signal
    return predictions + errors * np.exp(0.4 * spread), Answers(predictions, predictions), units


def measure_coverage(scenario, trial_count=TRIAL_COUNT):
    """Return each interval's coverage and mean width."""
    rng, class_count = np.random.default_rng(0), len(scenario.class_units)
    task, simulate = ("classification", simulate_classifier) if class_count > 1 else ("regression", simulate_regressor)
    class_count *= class_count > 1
    expected = scores_on(task, class_count, *simulate(rng, scenario, 100_000 // sum(scenario.class_units))[:2])
    trials, hits, widths = Counter(), Counter(), Counter()
    for seed in range(trial_count):
        for name, estimate in estimates_on(task, class_count, *simulate(rng, scenario), seed).items():
            trials[name] += 1
            hits[name] += estimate.low <= expected[name] <= estimate.high
            widths[name] += estimate.high - estimate.low
    return {name: (hits[name] / count, widths[name] / count) for name, count in trials.items()}


SCENARIOS = {
    "rare_class": Scenario((72, 8)),
    "rare_class_seldom_predicted": Scenario((72, 8), 0.8, is_balanced=False),
    "nearly_perfect": Scenario((30, 10), 3.0),
    "label_per_group": Scenario((12, 4), unit_size=4, correlation=0.8),
    "mixed_groups": Scenario((6, 2), unit_size=8, correlation=0.5, has_mixed_units=True),
    "rare_among_three": Scenario((30, 15, 4), 2.0),
    "regression": Scenario((30,)),
    "regression_groups": Scenario((10,), unit_size=6, correlation=0.7),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_interval_covers_the_true_score(name):
    results = measure_coverage(SCENARIOS[name])
    assert {score: coverage for score, (coverage, _) in results.items() if coverage < MIN_COVERAGE} == {}


def test_intervals_on_many_rows_are_not_wider_than_normal_theory():
    y, answers, units = simulate_classifier(np.random.default_rng(0), Scenario((500, 500)))
    estimate = estimates_on("classification", 2, y, answers, units, 0)["balanced_accuracy"]
    expected = 2 * 1.96 * np.sqrt(estimate.value * (1 - estimate.value) / len(y))
    assert estimate.high - estimate.low == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("row_count", [3, 8, 20])
def test_exact_coverage_of_a_proportion(row_count):
    rows, counts = np.arange(row_count), np.arange(row_count + 1)
    _, low, high = np.array([wilson(rows < count, rows) for count in counts]).T
    truth = np.linspace(0.001, 0.999, 999)[:, None]
    coverage = (binom.pmf(counts, row_count, truth) * ((low <= truth) & (truth <= high))).sum(axis=1)
    assert coverage.min() >= MIN_COVERAGE


def test_constant_predictions_have_an_interval_of_positive_width():
    y = 1 * (np.arange(200) < 8)
    answers = Answers(0 * y, np.zeros(200), np.tile([0.96, 0.04], (200, 1)))
    for estimate in estimates_on("classification", 2, y, answers, np.arange(200), 0).values():
        assert estimate.high - estimate.low > 0.01
