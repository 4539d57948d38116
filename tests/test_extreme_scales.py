"""The kernel estimators on extreme weights, offsets and outliers, against the float64 reference."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from reference import dense, kernel_values, kkt_gap, noisy_classes, scores
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

MODELS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
SIZES = [60, 400, 2300]  # Solved directly in float64, directly in float32, and by decomposition.
WEIGHT_GENERATORS = {
    "log_uniform": lambda rng, n: 10 ** rng.uniform(-20, 0, n),
    "log_uniform_above_one": lambda rng, n: 10 ** rng.uniform(-16, 4, n),
    "decaying": lambda rng, n: 0.9 ** np.arange(n),
    "few_tiny": lambda rng, n: np.where(np.arange(n) % 20, 1.0, 1e-15),
}


def build_case(Model, row_count, kernel, seed=0):
    """Return a model that cannot run for ever, and data that suits it."""
    X, y = noisy_classes(row_count, seed=seed)
    model = Model(kernel=kernel, gamma=0.1, coef0=1.0, max_iter=200 * row_count)
    return model, X, np.sin(X[:, 1]) + y if is_regressor(model) else y


def assert_optimal(model, X, y, weights=None):
    model.fit(X, y, sample_weight=weights)
    assert model.fit_status_ == 0
    assert kkt_gap(model, X, y, weights) <= 2 * model.tol


def compute_scores(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@pytest.mark.parametrize("row_count", SIZES)
@pytest.mark.parametrize("distribution", WEIGHT_GENERATORS)
@pytest.mark.parametrize("Model", MODELS)
def test_weights_over_twenty_orders_of_magnitude(Model, distribution, row_count):
    rng = np.random.default_rng([row_count, MODELS.index(Model), len(distribution)])
    model, X, y = build_case(Model, row_count, str(rng.choice(["rbf", "poly"])))
    weights = WEIGHT_GENERATORS[distribution](rng, row_count)
    if Model is NuSVC:  # Equal class totals keep nu feasible.
        weights *= weights.sum() / np.bincount(y, weights)[y]
    assert_optimal(model.set_params(warm_start=True), X, y, weights)
    order = rng.permutation(row_count)
    assert_optimal(model, X[order].astype(np.float32), y[order], weights[order])


@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR, OneClassSVM])
def test_duplicate_rows_with_extreme_weights(Model):
    model, X, y = build_case(Model, 100, "rbf")
    rng = np.random.default_rng(0)
    indices = rng.integers(100, size=900)
    assert_optimal(model, X[indices], y[indices], 10 ** rng.uniform(-22, 0, 900))


@pytest.mark.parametrize("row_count", SIZES)
def test_tiny_class_weight(row_count):
    assert_optimal(SVC(class_weight={1: 1e-15}), *noisy_classes(row_count, classes=3))


def test_one_class_offset_stays_within_tol_of_a_large_threshold():
    model, X, y = build_case(OneClassSVM, 400, "poly")
    assert_optimal(model, X, y, np.where(np.arange(400) == 3, 1e9, 1.0))


@pytest.mark.parametrize("row_count", SIZES)
@pytest.mark.parametrize(("kernel", "value"), [("poly", 1e4), ("linear", 1e6), ("rbf", 1e9), ("precomputed", 1e4)])
@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR, OneClassSVM])
def test_outlier_cell(Model, kernel, value, row_count):
    model, X, y = build_case(Model, row_count, kernel)
    X[7, 0] = value
    assert_optimal(model, kernel_values("poly", X, X, 0.1) if kernel == "precomputed" else X, y)


@pytest.mark.parametrize("row_count", [400, 2300])
@pytest.mark.parametrize("Model", MODELS)
def test_warm_start_when_a_support_vector_has_become_an_outlier(Model, row_count):
    model, X, y = build_case(Model, row_count, "poly")
    model.set_params(warm_start=True).fit(X, y)
    X[model.support_[np.abs(model.dual_coef_[0]).argmax()], 0] = 1e4
    assert_optimal(model, X, y)


@pytest.mark.parametrize("row_count", [400, 2300])
@pytest.mark.parametrize(("value", "outlier_count"), [(1e5, 10), (1e9, 1), (1e9, 10)])
@pytest.mark.parametrize("Model", [SVC, NuSVC, SVR])
def test_outliers_beyond_float64_leave_the_other_rows_fitted(Model, value, outlier_count, row_count):
    model, X, y = build_case(Model, row_count, "poly")
    model.set_params(max_iter=2000 * row_count)
    X[:outlier_count, 0] = value
    regular_rows = X[outlier_count:], y[outlier_count:]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert model.score(*regular_rows) > clone(model).fit(*regular_rows).score(*regular_rows) - 0.03
    assert model.fit_status_ == len(caught)
    assert "outliers" in str(caught[0].message) if caught else kkt_gap(model, X, y) <= 2 * model.tol


@pytest.mark.parametrize("row_count", SIZES)
@pytest.mark.parametrize("value", [1e7, 1e20])
@pytest.mark.parametrize("Model", [SVR, NuSVR])
def test_outlier_targets(Model, value, row_count):
    model, X, y = build_case(Model, row_count, "rbf")
    y[:3] = value, -value, value
    assert_optimal(model, X, y)


def build_mixed_columns(X, offset, missing_fraction=0.0):
    """Return one-hot columns, then two of `X` with `offset` added and some entries 0, then the rest of `X`."""
    rng = np.random.default_rng(0)
    one_hot = np.eye(300)[rng.integers(80, size=len(X))]
    return np.c_[one_hot, (X[:, :2] + offset) * (rng.random((len(X), 2)) >= missing_fraction), X[:, 2:]]


@pytest.mark.parametrize(("row_count", "convert"), [(400, np.asarray), (400, sp.csr_array), (2100, sp.csr_array)])
@pytest.mark.parametrize(("offset", "missing_fraction"), [(2e3, 0.0), (2e7, 0.0), (1e9, 0.3)])
@pytest.mark.parametrize("Model", [SVC, NuSVR])
def test_rbf_on_sparse_and_offset_columns(Model, offset, missing_fraction, row_count, convert):
    model, X, y = build_case(Model, row_count, "rbf")
    X = convert(build_mixed_columns(X, offset, missing_fraction))
    assert_optimal(model, X, y)
    assert model.solver_report_.storage == "sparse"
    expected = scores(model, X[:300], X, y)[:, 0]
    np.testing.assert_allclose(compute_scores(model, X[:300]), expected, atol=1e-10)
    np.testing.assert_allclose(compute_scores(model, dense(X[:3])), expected[:3], atol=1e-10)
    if Model is SVC:
        np.testing.assert_array_equal(model.predict(X[:300]), expected > 0)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("Model", [SVC, NuSVC, SVR])
def test_linear_kernel_on_sparse_columns_ignores_an_offset(Model, convert):
    model, X, y = build_case(Model, 400, "linear")
    centered, shifted = (convert(build_mixed_columns(X, offset)) for offset in (0.0, 1e8))
    expected, actual = (compute_scores(model.set_params(tol=1e-5).fit(each, y), each) for each in (centered, shifted))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_linear_kernel_ignores_an_outlier_of_zero_weight():
    model, X, y = build_case(SVC, 400, "linear")
    X[0] = 1e15
    expected = clone(model).fit(X[1:], y[1:]).decision_function(X[1:])
    actual = model.fit(X, y, sample_weight=np.arange(400) > 0).decision_function(X[1:])
    np.testing.assert_allclose(actual, expected, atol=0.01)


def build_noisy_plane(row_count):
    return make_classification(row_count, 2, n_redundant=0, flip_y=0.5, random_state=1)


@pytest.mark.parametrize("row_count", [2000, 4000])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_vanishing_margin_is_reported_after_few_steps(kernel, row_count):
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model = NuSVC(kernel=kernel, nu=0.4).fit(*build_noisy_plane(row_count))
    assert model.n_iter_[0] < 4 * row_count
    assert model.solver_report_.newton_steps < 100


@pytest.mark.parametrize("weighted", [False, True])
def test_tiny_margin_is_still_solved(weighted):
    X, y = build_noisy_plane(2000)
    model = NuSVC(nu=0.55)
    assert_optimal(model, X, y, np.where(np.arange(2000) % 100, 1.0, 1e-15) if weighted else None)
    assert np.abs(model.dual_coef_).max() > 1e4
    assert model.n_iter_[0] < 10 * len(y)


@pytest.mark.parametrize("row_count", [20, 300])
@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "rbf"])
def test_zero_margin_is_not_reported_as_converged(kernel, row_count):
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model = NuSVC(kernel=kernel).fit(np.zeros((row_count, 3)), np.arange(row_count) % 2)
    assert model.fit_status_ == 1


@pytest.mark.parametrize("has_outlier", [False, True])
@pytest.mark.parametrize("index", [np.s_[301, 7], np.s_[7, 301], np.s_[301], np.s_[:, 301]], ids=str)
def test_asymmetry_in_any_entry_is_detected(index, has_outlier):
    X, y = noisy_classes(500)
    X[0] *= 1e4 if has_outlier else 1
    gram = X @ X.T + 20
    gram[index] *= 1.01
    with pytest.warns(UserWarning, match="not symmetric"):
        model = SVC(kernel="precomputed").fit(gram, y)
    assert kkt_gap(model, (gram + gram.T) / 2, y) <= 2 * model.tol


@pytest.mark.parametrize("cache_size", [1, 200])
def test_asymmetry_in_one_row_of_a_callable_kernel_is_detected(cache_size):
    X, y = noisy_classes(1600)

    def compute_kernel(A, B):
        return kernel_values("rbf", A, B, 0.1) * np.where(A[:, :1] == X[301, 0], 2.0, 1.0)

    with pytest.warns(UserWarning, match="not symmetric"):
        SVC(kernel=compute_kernel, cache_size=cache_size).fit(X, y)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("index", [(301, 7), (301, 301), (0, 0)], ids=str)
def test_symmetry_check_rejects_a_value_that_is_not_finite(index, value):
    X, y = noisy_classes(500)
    gram = X @ X.T
    gram[index] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        SVC(kernel="precomputed").fit(gram, y)


@pytest.mark.filterwarnings("error")
def test_float32_rounding_is_not_reported_as_asymmetry():
    X, y = noisy_classes(1000)
    noise = 1 + 2e-7 * np.random.default_rng(0).normal(size=(1000, 1000))
    SVC(kernel="precomputed").fit(kernel_values("rbf", X, X, 0.1) * noise, y)
