import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from widemargin.model.whole import Answers
from widemargin.study.measures import estimates_on, scores_on, wilson
from widemargin.study.sensitivity import cut_for


def test_wilson_interval():
    assert wilson(np.arange(53) < 51, np.arange(53)) == pytest.approx((0.962, 0.872, 0.990), abs=5e-4)


def test_copies_of_a_row_do_not_narrow_an_interval():
    hits = np.arange(53) < 45
    assert wilson(hits.repeat(4), np.arange(53).repeat(4)) == pytest.approx(wilson(hits, np.arange(53)))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=200)
    odds = rng.integers(1, 5, (200, n_classes)) + 2.0 * np.eye(n_classes)[y]  # With many ties.
    p = odds / odds.sum(axis=1, keepdims=True)
    chosen = p.argmax(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(y, chosen),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, chosen),
        "auc": metrics.roc_auc_score(y, p[:, 1] if n_classes == 2 else p, multi_class="ovr"),
        "log_loss": metrics.log_loss(y, p),
    }
    if n_classes == 2:
        expected |= {
            "sensitivity": metrics.recall_score(y, chosen),
            "specificity": metrics.recall_score(y, chosen, pos_label=0),
            "precision": metrics.precision_score(y, chosen),
            "average_precision": metrics.average_precision_score(y, p[:, 1]),
        }
    assert scores_on("classification", n_classes, y, Answers(chosen, p[:, 1], p)) == pytest.approx(expected)


def test_regression_scores_match_scikit_learn():
    y, noise = np.random.default_rng(0).normal(size=(2, 100))
    y += 1e6
    guess = y + noise / 2
    functions = {"r2": metrics.r2_score, "rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error}
    assert scores_on("regression", 0, y, Answers(guess, guess)) == pytest.approx(
        {n: f(y, guess) for n, f in functions.items()}
    )


def test_bootstrap_intervals_cover_the_truth():
    rng, y, covered = np.random.default_rng(0), np.arange(100) % 2, 0
    for seed in range(60):
        scores = y + rng.normal(size=100)
        auc = estimates_on("novelty", 2, y, Answers(1 * (scores > 0.5), scores), np.arange(100), seed)["auc"]
        covered += auc.low <= norm.cdf(0.5**0.5) <= auc.high
        assert auc.high - auc.low < 0.25
    assert covered >= 53


def test_a_perfect_score_still_has_doubt():
    y = np.arange(20) % 2
    assert estimates_on("novelty", 2, y, Answers(y, y - 0.5), np.arange(20), 0)["auc"].low < 0.8


@pytest.mark.parametrize("n", [100, 170, 2000])
def test_the_threshold_has_a_margin_and_no_more(n):
    rng = np.random.default_rng(0)
    rank, enough = cut_for(np.arange(n, dtype=float), 0.95, n // 4)
    cuts = np.sort(rng.random((2000, n)))[:, int(rank), None]
    reached = ((rng.random((2000, n // 4)) >= cuts).mean(axis=1) >= 0.95).mean()
    assert enough
    assert 0.88 < reached < 0.99


def test_too_few_positives():
    assert cut_for(np.arange(30.0), 0.95, 8) == (0.0, False)
