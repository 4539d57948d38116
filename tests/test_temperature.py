"""Probabilities of more than two classes are calibrated."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import widemargin as wm
from widemargin.estimators.probability import calibration_folds
from widemargin.model.calibration_fitting import compute_fold_weights, fit_calibration
from widemargin.model.temperature import fit_temperature

CLASSIFIERS = [
    wm.SVC(),
    wm.SVC(C=0.01),
    wm.SVC(multi_class="ovr"),
    wm.NuSVC(),
    wm.LinearSVC(C=0.1),
    wm.LinearSVC(C=0.1, multi_class="crammer_singer"),
    wm.ApproximateSVC(n_components=60),
]
each_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)


def make_classes(n_classes, class_size, separation):
    """Return a training set with `class_size` samples in each class, and a test set with the same priors."""
    rng = np.random.default_rng(0)
    centers = separation * rng.normal(size=(n_classes, 10))
    y_train = rng.permutation(np.arange(n_classes).repeat(class_size))
    y_test = rng.choice(y_train, 1000)
    X_train, X_test = (centers[y] + rng.normal(size=(len(y), 10)) for y in (y_train, y_test))
    return X_train, y_train, X_test, y_test


def fit_with_probability(model, X, y, sample_weight=None):
    return clone(model).set_params(probability=True, random_state=0).fit(X, y, sample_weight)


def assert_calibrated(probabilities, y, tolerance=0.06):
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.max(axis=1).mean() == pytest.approx(np.mean(probabilities.argmax(axis=1) == y), abs=tolerance)


@each_classifier
@pytest.mark.parametrize("separation", [1, 2])
def test_temperature_is_near_the_best_for_new_samples(model, separation):
    X, y, X_test, y_test = make_classes(30, 20, separation)
    probabilities = fit_with_probability(model, X, y).predict_proba(X_test)
    losses = [log_loss(y_test, softmax(np.log(probabilities) * factor, axis=1)) for factor in np.geomspace(0.3, 3, 21)]
    assert log_loss(y_test, probabilities) < min(losses) + 0.03


@each_classifier
def test_confidence_matches_accuracy(model):
    X, y, X_test, y_test = make_classes(30, 20, separation=2)
    assert_calibrated(fit_with_probability(model, X, y).predict_proba(X_test), y_test)


@each_classifier
@pytest.mark.parametrize("class_size", [2, 5, 30])
def test_pure_noise_gives_no_confidence(model, class_size):
    X, y, X_test, y_test = make_classes(20, class_size, separation=0)
    probabilities = fit_with_probability(model, X, y).predict_proba(X_test)
    assert probabilities.max(axis=1).mean() < 0.15
    assert log_loss(y_test, probabilities) < np.log(20) + (0.15 if class_size == 2 else 0.1)


@each_classifier
@pytest.mark.parametrize("class_size", [2, 10])
def test_separable_classes_give_high_but_finite_confidence(model, class_size):
    X, y, X_test, y_test = make_classes(8, class_size, separation=30)
    model = fit_with_probability(model, X / 30, y)
    assert log_loss(y_test, model.predict_proba(X_test / 30)) < 0.5 / class_size
    assert model.predict_proba(X_test).min() > 0


@pytest.mark.parametrize("C", [0.01, 1, 10])
@pytest.mark.parametrize("class_size", [2, 4])
def test_small_classes_keep_the_accuracy_of_predict(C, class_size):
    X, y, X_test, y_test = make_classes(60, class_size, separation=2)
    model = fit_with_probability(wm.SVC(C=C), X, y)
    probabilities = model.predict_proba(X_test)
    assert np.mean(probabilities.argmax(axis=1) == y_test) > model.score(X_test, y_test) - 0.05
    assert_calibrated(probabilities, y_test, tolerance=0.1)


@pytest.mark.parametrize("model", [wm.SVC(), wm.SVC(multi_class="ovr"), wm.LinearSVC()], ids=repr)
def test_single_sample_classes_are_ranked_by_score(model):
    X, y, X_test, y_test = make_classes(8, 1, separation=10)
    assert np.mean(fit_with_probability(model, X / 10, y).predict_proba(X_test / 10).argmax(axis=1) == y_test) > 0.95


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC(C=0.1), wm.ApproximateSVC(n_components=60)], ids=repr)
@pytest.mark.parametrize("class_size", [40, 500])
def test_temperature_follows_sample_weight(model, class_size):
    X, y, X_test, y_test = make_classes(12, class_size, separation=1.5)
    is_corrupted = np.arange(len(y)) % 2 == 0
    y = np.where(is_corrupted, np.roll(y, 1), y)
    model = fit_with_probability(model, X, y, np.where(is_corrupted, 1e-9, 1.0))
    assert_calibrated(model.predict_proba(X_test), y_test)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("Model", [wm.SVC, wm.NuSVC])
def test_temperature_equals_that_of_separate_fold_fits(Model, multi_class):
    X, y, X_test, _ = make_classes(5, 50, separation=1)
    options = {"gamma": 0.05, "tol": 1e-6, "multi_class": multi_class} | ({"nu": 0.3} if Model is wm.NuSVC else {})
    model, weights = fit_with_probability(Model(**options), X, y), np.ones(len(y))
    folds, n_folds = calibration_folds(y, weights, 0)
    scores = np.empty((len(model.intercept_), len(y)))
    for is_held_out in folds == np.arange(n_folds)[:, None]:
        fold_model = Model(decision_function_shape=multi_class, **options)
        fold_model.fit(X, y, compute_fold_weights(weights, y, is_held_out, len(scores)))
        scores[:, is_held_out] = fold_model.decision_function(X[is_held_out]).T
    order = folds.argsort(kind="stable")
    expected = fit_calibration(model._voting, scores[:, order], y[order], weights)
    np.testing.assert_allclose(model._calibration.slopes, expected.slopes, rtol=0.01)
    assert model._calibration.temperature == pytest.approx(expected.temperature, rel=0.01)
    assert model.predict_proba(X_test).shape == (1000, 5)


def test_kernel_storage_does_not_change_probabilities():
    X, y, X_test, _ = make_classes(8, 200, separation=1)
    X, X_test = (np.pad(rows, ((0, 0), (0, 90))) for rows in (X, X_test[:50]))
    expected = fit_with_probability(wm.SVC(gamma=0.01), sp.csr_array(X), y).predict_proba(X_test)
    for model, train, test in (
        (wm.SVC(gamma=0.01), X[:, :10], X_test[:, :10]),
        (wm.SVC(kernel="precomputed"), rbf_kernel(X), rbf_kernel(X_test, X)),
        (wm.SVC(kernel=rbf_kernel, cache_size=5), X, X_test),
    ):
        np.testing.assert_allclose(fit_with_probability(model, train, y).predict_proba(test), expected, atol=5e-3)


def test_fit_temperature_recovers_a_known_value():
    logits = np.random.default_rng(0).normal(size=(6, 2000))
    assert fit_temperature(softmax(logits, axis=0), softmax(logits / 0.3, axis=0)) == pytest.approx(0.3, rel=0.01)


def test_search_and_study_are_calibrated():
    X, y, X_test, y_test = make_classes(30, 20, separation=2)
    search = wm.SVMSearchCV(wm.SVC(probability=True), {"C": [1, 3]}).fit(X, y)
    assert_calibrated(search.predict_proba(X_test), y_test)
    frame, test_frame = (pd.DataFrame(rows).add_prefix("x") for rows in (X, X_test.clip(X.min(0), X.max(0))))
    study = wm.train(frame.assign(label=y), "label", task="classification", C=1, gamma=0.1)
    assert_calibrated(study.predict_proba(test_frame), study.classes_.argsort()[y_test])


@pytest.mark.parametrize("model", [wm.SVC(), wm.LinearSVC(C=0.1)], ids=repr)
def test_cluster_fit_is_calibrated(model):
    da, distributed = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    X, y, X_test, y_test = make_classes(15, 30, separation=2)
    with distributed.Client(processes=False, protocol="inproc://", dashboard_address=None):
        model = fit_with_probability(model, da.from_array(X, (150, 10)), y)
    assert_calibrated(model.predict_proba(X_test), y_test)


def test_compression_refits_the_temperature():
    X, y, X_test, y_test = make_classes(12, 60, separation=1.5)
    full = fit_with_probability(wm.SVC(multi_class="ovr"), X, y)
    small = wm.compress(full, X, n_vectors=5)
    refitted_loss = log_loss(y_test, small.predict_proba(X_test))
    assert_calibrated(small.predict_proba(X_test), y_test, tolerance=0.1)
    small._calibration = replace(small._calibration, temperature=full._calibration.temperature)
    assert refitted_loss < log_loss(y_test, small.predict_proba(X_test))


def measure_peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_is_bounded_with_many_classes():
    X, y, X_test, _ = make_classes(300, 2, separation=2)
    model = wm.SVC(probability=True, random_state=0, n_jobs=2)
    fit_with_probability(model, X[y < 5], y[y < 5]).predict(X_test)  # Compiles outside the measurement.
    assert measure_peak_bytes(model.fit, X, y) < 250 * 2**20
    # All pair scores of these rows would take 215 MB.
    for method in (model.predict, model.decision_function, model.predict_proba):
        assert measure_peak_bytes(method, X_test[:600]) < 120 * 2**20
