import numpy as np
import pytest
from reference import noisy_classes
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, NuSVC
from widemargin.estimators.probability import calibration_folds
from widemargin.model.calibration import Calibration
from widemargin.model.calibration_fitting import fit_calibration
from widemargin.model.voting import Voting


@pytest.mark.parametrize("probability", [False, "deprecated"])
def test_off_by_default(probability):
    assert not hasattr(SVC(probability=probability), "predict_proba")
    assert not hasattr(SVC(probability=probability), "predict_log_proba")


@pytest.mark.parametrize("load", [load_breast_cancer, load_digits])
@pytest.mark.parametrize("model", [SVC(), SVC(multi_class="ovr"), NuSVC(nu=0.2)])
def test_log_loss_on_real_data(model, load):
    X, y = load(return_X_y=True)
    A, B, a, b = train_test_split(StandardScaler().fit_transform(X), y, test_size=0.4, stratify=y, random_state=0)
    theirs = CalibratedClassifierCV(model.set_params(probability=False), ensemble=False).fit(A, a).predict_proba(B)
    labels = model.fit(A, a).predict(B)
    ours = model.set_params(probability=True, random_state=0).fit(A, a).predict_proba(B)
    assert log_loss(b, ours) < log_loss(b, theirs) + 0.01
    assert ours.sum(axis=1) == pytest.approx(1)
    assert model.predict_log_proba(B) == pytest.approx(np.log(ours))
    assert model.predict(B).tolist() == labels.tolist()


@pytest.mark.parametrize("n", [200, 900, 4200])
@pytest.mark.parametrize("Model", [SVC, NuSVC])
def test_the_folds_equal_separate_fits(Model, n):
    X, y = noisy_classes(n)
    X, y = X[np.arange(n) % (n - 40)], y[np.arange(n) % (n - 40)]
    weights = np.random.default_rng(0).choice([0.5, 2.0], n)
    options = {"gamma": 0.1, "tol": 1e-5, "class_weight": {1: 1.5}}
    folds, n_folds = calibration_folds(y, weights, 7)
    held = np.full(n, np.nan)
    for rows in folds == np.arange(n_folds)[:, None]:
        held[rows] = Model(**options).fit(X[~rows], y[~rows], weights[~rows]).decision_function(X[rows])
    model = Model(probability=True, random_state=7, **options).fit(X, y, weights)
    expected = fit_calibration(Voting(2), held[None], y, weights).probabilities(
        Voting(2), model.decision_function(X)[None]
    )
    assert model.predict_proba(X) == pytest.approx(expected.T, abs=2e-3)


def test_the_sigmoid_is_the_likeliest():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=500) * 3 + 1
    y = (rng.random(500) < expit(0.8 * scores - 1)).astype(int)
    target = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / (500 - y.sum() + 2))
    best = minimize(lambda p: (np.logaddexp(0, p[0] * scores + p[1]) - target * (p[0] * scores + p[1])).sum(), [0, 0]).x
    fitted = fit_calibration(Voting(2), scores[None], y, np.ones(500))
    assert [fitted.slopes[0], fitted.offsets[0]] == pytest.approx(best, abs=1e-3)


def test_consistent_pairs_couple_to_the_probabilities_they_came_from():
    voting, truth = Voting(5), np.random.default_rng(0).dirichlet(np.ones(5), 20).T
    scores = np.log(truth[voting.positive] / truth[voting.negative])
    assert Calibration(np.ones(10), np.zeros(10)).probabilities(voting, scores) == pytest.approx(truth)


@pytest.mark.parametrize("seed", range(8))
def test_on_pure_noise_probability_never_falls_as_the_score_rises(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(120, 5)), rng.integers(2, size=120)
    model = SVC(probability=True, random_state=seed).fit(X, y)
    chances = model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]
    assert (np.diff(chances) >= 0).all()
    assert np.abs(chances - 0.5).mean() < 0.2


@pytest.mark.parametrize("rare", [1, 2])
@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("model", [SVC(C=np.inf), SVC(), NuSVC(nu=0.03)])
def test_a_rare_class(model, classes, rare):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.where(np.arange(60) < rare, 5, np.arange(60) % classes)
    X += 4 * y[:, None]
    chances = model.set_params(probability=True, random_state=0).fit(X, y).predict_proba(X)
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (chances[rare:].argmax(axis=1) == y[rare:]).all()
    assert chances[0, -1] >= np.median(chances[rare:, -1])


def test_columns_follow_classes():
    X, y = noisy_classes(300, classes=3)
    names = np.array(["zebra", "ant", "moth"])[np.sort(y)]
    X = X + 3 * np.sort(y)[:, None]
    model = SVC(probability=True).fit(X, names)
    assert model.classes_.tolist() == ["ant", "moth", "zebra"]
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == names).mean() > 0.95


def test_libsvms_sigmoid_parameters():
    X, y = noisy_classes(200)
    model = SVC(probability=True).fit(X, y)
    first = 1 / (1 + np.exp(model.probA_ * -model.decision_function(X) + model.probB_))
    assert first == pytest.approx(model.predict_proba(X)[:, 0])


def test_the_seed_alone_decides():
    X, y = noisy_classes(200)
    first, again, other = (SVC(probability=True, random_state=s).fit(X, y).predict_proba(X).tolist() for s in (0, 0, 1))
    assert first == again != other
