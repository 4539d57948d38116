"""The linear and approximate estimators on extreme weights, offset columns and outlier targets."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import dense, kernel_values, noisy_classes
from sklearn.base import clone, is_regressor

from widemargin import SVR, ApproximateSVC, ApproximateSVR, LinearSVC, LinearSVR

ROW_COUNT = 400
X, LABELS = noisy_classes(ROW_COUNT, classes=3)
TARGETS = X @ np.linspace(-1, 1, 8) + 0.3 * np.random.default_rng(0).normal(size=ROW_COUNT)
ONE_HOT = np.eye(300)[np.random.default_rng(1).integers(40, size=ROW_COUNT)]
NOISE = np.random.default_rng(2).normal(size=(ROW_COUNT, 2))
LINEAR_MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVC(fit_intercept=False),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive"),
]
APPROXIMATE_MODELS = [ApproximateSVC(kernel="linear"), ApproximateSVR(kernel="linear")]


def get_targets(model):
    return TARGETS if is_regressor(model) else LABELS


def compute_scores(model, rows):
    return model.predict(rows) if is_regressor(model) else model.decision_function(rows)


def fit_and_score(model, rows, **params):
    """Return the training scores of a tightly converged clone."""
    return compute_scores(clone(model).set_params(tol=1e-7, **params).fit(rows, get_targets(model)), rows)


def add_one_hot(rows):
    return sp.csr_array(np.c_[ONE_HOT, rows])


@pytest.mark.parametrize("convert", [np.asarray, add_one_hot])
@pytest.mark.parametrize("offset", [1e7, 1e9])
@pytest.mark.parametrize("model", LINEAR_MODELS, ids=str)
def test_linear_models_converge_on_large_offsets(model, offset, convert):
    # The optimum has a limit as the offset grows. An offset of 3e4 is close to it, and is solved without rotation.
    expected, actual = (fit_and_score(model, convert(X + each)) for each in (3e4, offset))
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("convert", [np.asarray, add_one_hot])
@pytest.mark.parametrize("offset", [1e4, 1e9])
@pytest.mark.parametrize("model", APPROXIMATE_MODELS, ids=str)
def test_approximate_linear_kernel_ignores_offsets(model, offset, convert):
    expected, actual = (fit_and_score(model, convert(X + each)) for each in (0.0, offset))
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.mark.parametrize("convert", [np.asarray, add_one_hot])
@pytest.mark.parametrize(("offset", "spread"), [(1e6, 1e3), (1.7e9, 3e7), (1.7e12, 3e10)])
@pytest.mark.parametrize("model", APPROXIMATE_MODELS, ids=str)
def test_approximate_linear_kernel_beside_timestamp_columns(model, offset, spread, convert):
    # A spread of 100 already leaves the columns' weights all but unpenalized.
    expected = fit_and_score(model, convert(np.c_[X, 100 * NOISE]))
    rows = convert(np.c_[X, offset + spread * NOISE])
    model = clone(model).fit(rows, get_targets(model))
    actual = compute_scores(model, rows)
    assert np.abs(actual - expected).mean() < 0.02
    expansion = kernel_values("linear", rows, model.components_) @ model.dual_coef_.T + model.intercept_
    np.testing.assert_allclose(expansion.reshape(actual.shape), actual, atol=1e-6)


def test_precomputed_kernel_with_an_offset_keeps_its_rank():
    rows = np.c_[X, 1e4 + NOISE[:, 0]]
    model = ApproximateSVC(kernel="precomputed").fit(rows @ rows.T, LABELS)
    assert len(model.component_indices_) == rows.shape[1]


def test_approximate_model_reports_an_asymmetric_kernel():
    def compute_kernel(A, B):
        return kernel_values("rbf", A, B, 0.1) * np.where(A[:, :1] == X[301, 0], 2.0, 1.0)

    for kernel, rows in (compute_kernel, X), ("precomputed", compute_kernel(X, X)):
        with pytest.warns(UserWarning, match="not symmetric"):
            ApproximateSVC(kernel=kernel).fit(rows, LABELS)


@pytest.mark.parametrize("model", [LinearSVC(), LinearSVR(), *APPROXIMATE_MODELS], ids=str)
def test_warm_start_with_offset_columns(model):
    rows, model = np.c_[X, 1e8 + NOISE], clone(model).set_params(warm_start=True)
    expected, cold_steps = compute_scores(model.fit(rows, get_targets(model)), rows), model.n_iter_
    np.testing.assert_allclose(compute_scores(model.fit(rows, get_targets(model)), rows), expected, atol=0.1)
    assert model.n_iter_ <= cold_steps / 2
    assert model.fit(rows[:, 1:], get_targets(model)).fit_status_ == 0


@pytest.mark.parametrize("outlier_count", [1, 20])
@pytest.mark.parametrize("value", [1e7, -1e15, 1e38])
@pytest.mark.parametrize("model", [LinearSVR(tol=1e-6), ApproximateSVR(tol=1e-6)], ids=str)
def test_absolute_loss_ignores_the_size_of_outlier_targets(model, value, outlier_count):
    is_outlier = np.arange(ROW_COUNT) < outlier_count
    expected = clone(model).fit(X, np.where(is_outlier, np.copysign(20, value), TARGETS)).predict(X)
    np.testing.assert_allclose(
        clone(model).fit(X, np.where(is_outlier, value, TARGETS)).predict(X), expected, atol=0.02
    )


def test_approximate_svr_matches_svr_with_an_outlier_target():
    targets = np.where(np.arange(ROW_COUNT) == 0, 1e7, TARGETS)
    approximate, exact = (model.fit(X, targets).score(X[1:], targets[1:]) for model in (ApproximateSVR(), SVR()))
    assert approximate == pytest.approx(exact, abs=0.005)


def test_large_targets_that_the_model_can_reach_are_not_clipped():
    rows = X.copy()
    rows[:5] *= 1e6
    targets = rows @ np.linspace(-1, 1, 8)
    np.testing.assert_allclose(LinearSVR(C=10).fit(rows, targets).predict(rows[:5]), targets[:5], rtol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, add_one_hot])
@pytest.mark.parametrize(
    "model", [*LINEAR_MODELS, LinearSVC(penalty="l1"), ApproximateSVC(gamma=0.1), ApproximateSVR(gamma=0.1)], ids=str
)
def test_negligible_weights_equal_dropped_rows(model, convert):
    rows, targets = convert(X), get_targets(model)
    weights = 10 ** np.random.default_rng(3).uniform(-18, 2, ROW_COUNT)
    model, indices = clone(model).set_params(tol=1e-7), np.flatnonzero(weights > 1e-9)
    expected = compute_scores(model.fit(rows[indices], targets[indices], weights[indices]), dense(rows))
    np.testing.assert_allclose(compute_scores(model.fit(rows, targets, weights), rows), expected, atol=0.05)
