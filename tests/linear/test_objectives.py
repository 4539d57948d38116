"""The linear models reach the optimum of scikit-learn's objectives, by every method."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear.reference import dual_optimum, objective, weights_of
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, load_wine, make_classification

from widemargin import SVC, LinearSVC, LinearSVR, l1_min_c
from widemargin.solvers.primal import auto, hessian

CLASSIFIERS = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
REGRESSORS = [{}, {"epsilon": 0.3}, {"loss": "squared_epsilon_insensitive", "epsilon": 0.3}]


@pytest.fixture(params=["chosen", "newton", "sweeps", "conjugate gradients"])
def method(request, monkeypatch):
    if request.param == "sweeps":
        monkeypatch.setattr(auto, "_newton_passes", lambda problem: 1e9)
        monkeypatch.setattr(auto, "_LONGEST_WAIT", 1e9)
    elif request.param != "chosen":
        monkeypatch.setattr(auto, "_newton_passes", lambda problem: 0)
    if request.param == "conjugate gradients":
        monkeypatch.setattr(hessian, "LARGEST_FACTOR", 0)


def random_rows(rng, seed):
    """Tall or wide, dense or sparse, in either precision."""
    shape = (150, 6) if seed % 2 else (60, 200)
    X = rng.normal(size=shape) * (rng.random(shape) < 0.4) / np.sqrt(shape[1] / 4)
    X[3] = 0
    X = X.astype(np.float32 if seed % 3 == 0 else np.float64)
    return X, sp.csr_array(X) if seed % 4 < 2 else X


@pytest.mark.parametrize("options", CLASSIFIERS)
@pytest.mark.parametrize("seed", range(6))
def test_classifier_matches_liblinear(method, options, seed):
    rng = np.random.default_rng(seed)
    plain, X = random_rows(rng, seed)
    y = (plain[:, : 2 + seed % 3] + 0.2 * rng.normal(size=(len(plain), 2 + seed % 3))).argmax(axis=1)
    weights = rng.uniform(0.2, 3, len(y)) if "multi_class" not in options else None
    options = options | {"C": 10 ** rng.uniform(-1, 0.5), "fit_intercept": seed != 1, "intercept_scaling": 1 + seed % 2}
    options |= {"class_weight": {0: 2.5} if "multi_class" not in options else None}
    ours = LinearSVC(**options).fit(X, y, weights)
    theirs = svm.LinearSVC(**options, tol=1e-8, max_iter=10**6, random_state=0).fit(plain, y, weights)
    reached, best = objective(ours, X, y, weights), objective(theirs, X, y, weights)
    assert ours.kkt_gap_ <= ours.tol
    assert best * (1 - 1e-6) <= reached <= best / (1 - ours.kkt_gap_) + 1e-9
    assert ours.coef_.shape == theirs.coef_.shape
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)


@pytest.mark.parametrize("options", REGRESSORS)
@pytest.mark.parametrize("seed", range(4))
def test_regressor_meets_the_dual_optimum(method, options, seed):
    rng = np.random.default_rng(seed)
    plain, X = random_rows(rng, seed)
    y, weights = plain[:, 0] + rng.normal(1, 0.5, len(plain)), rng.uniform(0.2, 3, len(plain))
    model = LinearSVR(C=0.5, **options).fit(X, y, weights)
    squared, costs = "loss" in options, 0.5 * weights
    bound, plain = costs + (np.inf if squared else 0), plain.astype(float)
    best = dual_optimum(plain @ plain.T + 1, y, -bound, bound, model.epsilon, squared / (2 * costs))
    assert best <= objective(model, X, y, weights) * (1 + 1e-12) <= best * (1 + 1.1e-4)
    assert model.coef_.shape == (X.shape[1],)
    np.testing.assert_allclose(model.predict(X), plain @ model.coef_ + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("options", CLASSIFIERS)
@pytest.mark.parametrize("C", [1, 1000])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
def test_unscaled_data_converges_by_default(load, C, options):
    X, y = load(return_X_y=True)
    X, y = X[y % 3 == 0 if load is load_digits else ...], y[y % 3 == 0 if load is load_digits else ...]
    model, closer = LinearSVC(C=C, **options).fit(X, y), LinearSVC(C=C, tol=1e-6, **options).fit(X, y)
    assert model.n_iter_ < 200
    assert objective(model, X, y) <= objective(closer, X, y) * (1 + 1.01e-4)


def test_unscaled_fit_beats_a_liblinear_that_gave_up():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    with pytest.warns(UserWarning, match="failed to converge"):
        theirs = svm.LinearSVR(random_state=0).fit(X, y)
    assert objective(LinearSVR().fit(X, y), X, y) < 0.99 * objective(theirs, X, y)


@pytest.mark.parametrize("options", CLASSIFIERS[:3])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda X: X + 1e5,
        lambda X: X * 1e8,
        lambda X: np.hstack([X, X]) * 1e3,
        lambda X: np.column_stack([X, 1.7e9 + 1e6 * np.sin(np.arange(len(X)))]),
        lambda X: X * np.logspace(-6, 6, X.shape[1]),
    ],
)
def test_ill_conditioned_data_is_as_learnable_as_the_plain(options, spoil):
    X, y = make_classification(2000, 8, n_redundant=0, flip_y=0.1, random_state=0)
    spoilt = spoil(X)
    model = LinearSVC(**options).fit(spoilt, y)
    assert model.fit_status_ == 0
    assert model.score(spoilt, y) > 0.75


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_text_beside_huge_columns_converges(loss):
    rng = np.random.default_rng(0)
    words = sp.csr_array((np.full(30000, 0.2), (np.arange(30000) // 20, rng.zipf(1.2, 30000) % 40000)), (1500, 40000))
    y = words @ rng.normal(size=40000) + 0.1 * rng.normal(size=1500) > 0
    X = sp.hstack([words, rng.lognormal(7, 1, (1500, 2))], format="csr")
    model, without = LinearSVC(loss=loss).fit(X, y), LinearSVC(loss=loss).fit(words, y)
    assert model.n_iter_ < 100
    assert abs(model.score(X, y) - without.score(words, y)) < 0.02


@pytest.mark.parametrize("options", CLASSIFIERS)
def test_weights_equal_repeats(options):
    X, y = load_iris(return_X_y=True)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    options = options | {"tol": 1e-12, "class_weight": "balanced"}
    weighted, repeated = LinearSVC(**options).fit(X, y, counts), LinearSVC(**options)
    repeated.fit(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weights_of(weighted), weights_of(repeated), atol=1e-4)


def test_crammer_singer_weights_each_row_by_its_class():
    X, y = load_iris(return_X_y=True)
    options = {"multi_class": "crammer_singer", "tol": 1e-10}
    by_class, by_row = LinearSVC(class_weight={2: 5}, **options), LinearSVC(**options)
    np.testing.assert_allclose(by_class.fit(X, y).coef_, by_row.fit(X, y, np.where(y == 2, 5, 1)).coef_, atol=1e-4)


@pytest.mark.parametrize("options", CLASSIFIERS[:2])
def test_a_start_from_a_sample_changes_nothing(options, monkeypatch):
    X, y = make_classification(40000, 6, weights=[0.9], random_state=0)
    sampled = LinearSVC(**options).fit(X, y)
    monkeypatch.setattr(auto, "_THINNING", 10**6)
    assert objective(sampled, X, y) == pytest.approx(objective(LinearSVC(**options).fit(X, y), X, y), rel=1e-4)


def test_the_intercept_is_penalised_unlike_svc():
    X, y = np.array([[8.0], [9], [11], [12]]), np.array([0, 0, 1, 1])
    free = SVC(kernel="linear", tol=1e-8).fit(X, y).intercept_[0]
    assert free == pytest.approx(-10)
    assert abs(LinearSVC(loss="hinge").fit(X, y).intercept_[0]) < 1
    assert LinearSVC(loss="hinge", intercept_scaling=1e4, tol=1e-9).fit(X, y).intercept_[0] == pytest.approx(free, 1e-3)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_l1_min_c_is_where_the_first_weight_appears(container, fit_intercept):
    X, y = load_iris(return_X_y=True)
    X, options = container(X), {"fit_intercept": fit_intercept, "intercept_scaling": 10}
    bound = l1_min_c(X, y, **options)
    assert bound == pytest.approx(svm.l1_min_c(X, y, **options))
    assert l1_min_c(X, y, loss="log", **options) == pytest.approx(svm.l1_min_c(X, y, loss="log", **options))
    assert not weights_of(LinearSVC("l1", C=bound, **options).fit(X, y)).any()
    assert np.count_nonzero(weights_of(LinearSVC("l1", C=1.001 * bound, **options).fit(X, y)), axis=1).max() == 1


def test_l1_min_c_refuses_bad_input():
    with pytest.raises(ValueError, match="Ill-posed"):
        l1_min_c([[0.0], [0.0]], [0, 1])
    with pytest.raises(ValueError, match="'loss' parameter"):
        l1_min_c([[0.0], [1.0]], [0, 1], loss="hinge")


@pytest.mark.parametrize("options", CLASSIFIERS[:2])
def test_a_tiny_c_still_finds_the_direction_between_the_classes(method, options):
    X, y = make_classification(200, 5, random_state=0)
    direction = (2 * y - 1) @ X * (1 if options else 2)
    np.testing.assert_allclose(LinearSVC(C=1e-9, **options).fit(X, y).coef_[0], 1e-9 * direction, rtol=1e-3)


@pytest.mark.parametrize("options", CLASSIFIERS)
def test_zero_weights_are_found_where_they_are_best(options):
    X, y = np.tile([[1.0, 2], [3, -1]], (3, 1)), np.arange(6) // 2
    model = LinearSVC(**options).fit(X[:4], y[:4])
    np.testing.assert_allclose(weights_of(model), 0, atol=1e-5)
    assert np.ptp(LinearSVC(**options).fit(X, y).decision_function(X), axis=1).max() < 1e-3
