"""The low-rank models solve their own problem, and come close to the exact ones."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from linear.reference import objective
from reference import dense, kernel_values
from sklearn.datasets import load_iris, make_friedman1, make_moons
from sklearn.metrics.pairwise import rbf_kernel

from widemargin import SVC, SVR, ApproximateSVC, ApproximateSVR, LinearSVC
from widemargin.estimators import approximate_sources
from widemargin.model.decision import KernelExpansion


@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_with_every_row_a_landmark_the_model_is_the_exact_one(kernel):
    X, y = make_moons(200, noise=0.3, random_state=0)
    options = {"kernel": kernel, "C": 2, "coef0": 1, "tol": 1e-7}
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    ours, exact = (
        ApproximateSVC(loss="hinge", class_weight="balanced", **options),
        SVC(class_weight="balanced", **options),
    )
    scores = [model.fit(X[:190], y[:190], weights[:190]).decision_function(X) for model in (ours, exact)]
    np.testing.assert_allclose(*scores, atol=0.02)
    target = 1e4 + X[:, 0] ** 2 + y
    np.testing.assert_allclose(
        ApproximateSVR(**options).fit(X, target).predict(X), SVR(**options).fit(X, target).predict(X), atol=0.02
    )


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_it_is_a_linear_model_on_nystrom_features(loss):
    X, y = make_moons(9000, noise=0.3, random_state=0)
    model = ApproximateSVC(n_components=20, gamma=2.0, loss=loss, tol=1e-6).fit(X, y)
    root = np.linalg.cholesky(rbf_kernel(model.components_, gamma=2.0))
    features = np.linalg.solve(root, rbf_kernel(model.components_, X, gamma=2.0)).T
    twin = LinearSVC(loss=loss, intercept_scaling=30, tol=1e-9).fit(features, y)
    best = objective(twin, features, y)
    twin.coef_, twin.intercept_ = model.dual_coef_ @ root, model.intercept_
    assert objective(twin, features, y) == pytest.approx(best, rel=1.1e-6)


@pytest.mark.parametrize("form", [np.array, np.float32, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear", "sigmoid"])
def test_the_result_is_a_kernel_expansion(kernel, form):
    X, y = load_iris(return_X_y=True)
    X = form((X - X.mean(axis=0)) / X.std(axis=0))
    model = ApproximateSVC(kernel=kernel, gamma=0.2, n_components=40).fit(X, y)
    assert isinstance(model._decision, KernelExpansion)
    assert len(model.component_indices_) <= 40
    np.testing.assert_array_equal(dense(model.components_), dense(X)[model.component_indices_])
    scores = kernel_values(kernel, X, model.components_, 0.2) @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), scores, atol=1e-7)
    np.testing.assert_array_equal(model.predict(X), scores.argmax(axis=1))
    assert model.score(X, y) > 0.85


def test_few_landmarks_come_close_to_the_exact_models():
    X, y = make_moons(6000, noise=0.3, random_state=0)
    ours, exact = (
        m.fit(X[:3000], y[:3000]).score(X[3000:], y[3000:]) for m in (ApproximateSVC(n_components=50), SVC())
    )
    assert ours > exact - 0.01
    X, y = make_friedman1(4000, 5, noise=1, random_state=0)
    models = ApproximateSVR(n_components=200), SVR()
    ours, exact = (model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) for model in models)
    assert ours > exact - 0.01


def test_all_sources_of_a_kernel_give_one_model(monkeypatch):
    X, y = make_moons(300, noise=0.3, random_state=0)
    options, K = {"n_components": 15, "tol": 1e-10}, rbf_kernel(X, gamma=1.0)
    wanted = ApproximateSVC(gamma=1.0, **options).fit(X, y).decision_function(X)
    monkeypatch.setattr(approximate_sources, "_READ_COST", 0)
    monkeypatch.setattr(approximate_sources, "_CALL_ROWS", 64)
    for kernel, rows in ("rbf", X), ("precomputed", K), (lambda a, b: rbf_kernel(a, b, gamma=1.0), X):
        model = ApproximateSVC(kernel=kernel, gamma=1.0, warm_start=True, **options).fit(rows, y).fit(rows, y)
        np.testing.assert_allclose(model.decision_function(rows), wanted, atol=1e-5)


def test_an_offset_changes_no_rbf_score():
    X, y = make_moons(500, noise=0.3, random_state=0)
    X = X + 1e9 - 1e9
    near, far = (ApproximateSVC(n_components=30, gamma=1.0).fit(Z, y).decision_function(Z) for Z in (X, X + 1e9))
    np.testing.assert_allclose(near, far, atol=1e-6)


@pytest.mark.parametrize(("kernel", "value"), [("rbf", 1.0), ("linear", 0.0)])
def test_equal_rows_give_a_constant_model(kernel, value):
    X = np.full((40, 3), value)
    assert (ApproximateSVC(kernel=kernel).fit(X, np.arange(40) < 30).predict(X)).all()
    assert ApproximateSVR(kernel=kernel).fit(X, np.full(40, 7.0)).predict(X) == pytest.approx(7)


def test_landmarks_follow_the_seed_and_skip_rows_without_weight():
    X, y = make_moons(400, noise=0.3, random_state=0)
    a, b, c = (ApproximateSVC(n_components=10, random_state=s).fit(X, y, np.arange(400) % 2) for s in (1, 1, 2))
    np.testing.assert_array_equal(a.dual_coef_, b.dual_coef_)
    assert set(a.component_indices_) != set(c.component_indices_)
    assert (a.component_indices_ % 2).all()


def test_a_mapped_file_is_read_in_blocks(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.standard_normal((100_000, 100), np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y, model = X[:, :50].sum(axis=1) > 0, ApproximateSVC(n_components=150, cache_size=1, n_jobs=1)
    model.fit(X[:200], y[:200])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes
    assert model.score(X, y) > 0.9
