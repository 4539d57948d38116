"""scikit-learn's conventions, the forms that data comes in, and bad input."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import parametrize_with_checks

from widemargin import ApproximateSVC, ApproximateSVR, LinearSVC, LinearSVR

X, y = load_iris(return_X_y=True)
each_model = pytest.mark.parametrize("model", [LinearSVC(), LinearSVR(), ApproximateSVC(), ApproximateSVR()], ids=repr)


def expected_failures(model):
    if isinstance(model, LinearSVC):
        return {}
    reason = "gamma='scale' ignores weights, as in scikit-learn."
    if isinstance(model, LinearSVR):
        reason = "Weights equal repeats to within tol; the check asks for seven digits."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@parametrize_with_checks(
    [
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC(penalty="l1"),
        LinearSVC(multi_class="crammer_singer"),
        LinearSVR(),
        ApproximateSVC(),
        ApproximateSVR(),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, the array API check skips itself.
    check(estimator)


@pytest.mark.parametrize("model", [LinearSVC, LinearSVR])
def test_defaults_are_those_of_scikit_learn(model):
    assert getattr(svm, model.__name__)().get_params().items() <= model().get_params().items()


@each_model
@pytest.mark.parametrize("form", [np.asfortranarray, np.ndarray.tolist, sp.csc_array, pd.DataFrame, pl.DataFrame])
def test_every_form_gives_the_same_model(model, form):
    model = clone(model).set_params(tol=1e-10)
    wanted = clone(model).fit(X, y).predict(X)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model.fit(form(X), y))).predict(form(X)), wanted, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}])
def test_untidy_sparse_input_is_read_right_and_left_alone(options):
    indices = np.tile(np.array([3, 1, 0, 2, 0, 1, 2, 3]), 150)
    values = (X / 2)[np.arange(150).repeat(8), indices]
    untidy = sp.csr_array((values.copy(), indices.copy(), 8 * np.arange(151)))
    model = LinearSVC(tol=1e-11, **options)
    np.testing.assert_allclose(clone(model).fit(untidy, y).coef_, model.fit(X, y).coef_, atol=1e-4)
    np.testing.assert_array_equal(untidy.indices, indices)
    np.testing.assert_array_equal(untidy.data, values)


@pytest.mark.parametrize("form", [np.float32, np.float64, lambda X: sp.csr_array(np.float32(X))])
def test_the_data_is_not_copied(form):
    rows = np.random.default_rng(0).normal(size=(40000, 120))
    labels, rows = rows[:, 0] + rows[:, 1] > 0, form(rows)
    model = LinearSVC(n_jobs=1).fit(rows[:500], labels[:500])
    tracemalloc.start()
    model.fit(rows, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 40000 * 120


def test_coefficients_can_be_edited_replaced_and_made_sparse():
    model = LinearSVC(penalty="l1").fit(X, y)
    before = model.decision_function(X)
    assert sp.issparse(model.sparsify().coef_)
    np.testing.assert_allclose(model.decision_function(X), before)
    model.densify().coef_[0] = 0
    np.testing.assert_array_equal(model.decision_function(X)[:, 0], model.intercept_[0])
    by_hand = LinearSVC()
    by_hand.coef_, by_hand.intercept_, by_hand.classes_ = np.array([[0, 0, 1, 0]]), -2.5, np.array(["a", "b"])
    np.testing.assert_array_equal(by_hand.predict(X) == "b", y > 0)


def test_a_score_of_zero_goes_to_the_first_class_as_in_scikit_learn():
    model = LinearSVC(fit_intercept=False).fit([[-1.0], [1.0]], ["a", "b"])
    assert model.predict([[0.0]]) == "a"


@pytest.mark.parametrize(
    "model", [LinearSVC(), LinearSVC(fit_intercept=False, multi_class="crammer_singer"), ApproximateSVC()], ids=repr
)
def test_a_class_weighted_zero_is_never_predicted(model):
    asked = np.vstack([X, 100 * np.random.default_rng(0).normal(size=(200, 4))])
    model = clone(model).set_params(warm_start=True)
    for fitted in clone(model).set_params(class_weight={1: 0}).fit(X, y), model.fit(X, y, y != 1):
        assert set(fitted.predict(asked)) == {0, 2}
        assert fitted.decision_function(X).shape == (150, 3)
    assert model.fit(X, y).score(X, y) > 0.9


@each_model
@pytest.mark.parametrize(
    ("rows", "targets", "weights", "message"),
    [
        (np.where(X > 7, np.nan, X), y, None, "NaN"),
        (sp.csr_array(np.where(X > 7, np.inf, X)), y, None, "infinity"),
        (X * 1e200, y, None, "overflow"),
        (X, np.where(y == 2, np.nan, y), None, "NaN"),
        (X, y[1:], None, "inconsistent numbers"),
        (X[:0], y[:0], None, "0 sample"),
        (X, y, np.full(150, np.inf), "infinity"),
        (X, y, np.zeros(150), "zero"),
        (sp.csr_array((150, 10**13)), y, None, None),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(model, rows, targets, weights, message):
    if message is None and not isinstance(model, LinearSVC | LinearSVR):
        rows = np.broadcast_to(0.0, (150, 10**12))
    model = clone(model).fit(X, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message or "memory"):
        model.fit(rows, targets, weights)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(C=np.inf), "'C' parameter"),
        (LinearSVC(loss="log"), "'loss' parameter"),
        (LinearSVC(intercept_scaling=0), "'intercept_scaling' parameter"),
        (LinearSVC("l1", "hinge"), "Unsupported set of arguments"),
        (LinearSVC("l1", dual=True), "dual=True"),
        (LinearSVC(loss="hinge", dual=False), "dual=False"),
        (LinearSVC(class_weight={0: -1}), "not negative"),
        (LinearSVC(class_weight={0: 0, 1: 0}), "same class"),
        (LinearSVR(dual=False), "dual=False"),
        (LinearSVR(epsilon=-1), "'epsilon' parameter"),
        (ApproximateSVC(n_components=0), "'n_components' parameter"),
        (ApproximateSVR(kernel="poly", degree=200, gamma=10), "overflow"),
    ],
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_sizes_that_cannot_fit_are_refused():
    rows = np.arange(10.0**6)[:, None]
    with pytest.raises(ValueError, match="Lower n_components"):
        ApproximateSVR(n_components=10**6).fit(rows, rows[:, 0])
    with pytest.raises(ValueError, match="regression"):
        LinearSVC().fit(rows[:50000], np.arange(50000))


@each_model
def test_negative_weights_are_dropped_with_a_warning(model):
    weights = np.where(np.arange(150) % 5, 1.0, -1.0)
    with pytest.warns(UserWarning, match="Dropped 30 rows"):
        dropped = clone(model).fit(X, y, weights)
    np.testing.assert_array_equal(dropped.predict(X), clone(model).fit(X, y, weights > 0).predict(X))


@pytest.mark.parametrize("model", [LinearSVR, ApproximateSVR])
def test_a_tube_wider_than_the_targets_warns(model):
    with pytest.warns(UserWarning, match="constant"):
        fitted = model(epsilon=5).fit(X, y)
    assert np.ptp(fitted.predict(X)) == 0
