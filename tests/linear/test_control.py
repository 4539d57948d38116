"""Threads, limits, Ctrl-C, progress, warm starts and probabilities."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from linear.reference import objective
from sklearn.base import clone
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info

from widemargin import ApproximateSVC, ApproximateSVR, LinearSVC, LinearSVR, SVMSearchCV
from widemargin.formulations import linear
from widemargin.solvers.control import Control

MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge"),
    LinearSVC(penalty="l1"),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(),
    ApproximateSVC(n_components=60),
    ApproximateSVR(n_components=60),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


def tall(n=400, d=10, classes=3):
    return make_classification(n, d, n_informative=6, n_classes=classes, random_state=0)


def wide():
    rng = np.random.default_rng(0)
    X = sp.csr_array((np.full(40000, 0.15), (np.arange(40000) // 40, rng.integers(9000, size=40000))), (1000, 9000))
    return X, (X @ rng.normal(size=(9000, 3))).argmax(axis=1)


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


@each_model
@pytest.mark.parametrize("data", [lambda: tall(20000, 100, 2), tall, wide])
def test_fits_repeat_on_any_threads(model, data):
    X, y = data()
    alone = clone(model).set_params(n_jobs=1).fit(X, y)
    before = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        for other in pool.map(lambda _: clone(model).set_params(n_jobs=-1).fit(X, y), range(2)):
            np.testing.assert_array_equal(scores(other, X[:200]), scores(alone, X[:200]))
    assert blas_threads() == before


def test_a_fit_leaves_the_global_seed_alone():
    X, y = wide()
    state = np.random.get_state()[1:3]  # noqa: NPY002
    first, second = (LinearSVC(random_state=seed).fit(X, y) for seed in (None, np.random.RandomState(1)))
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002
    assert not np.array_equal(first.coef_, second.coef_)
    assert objective(first, X, y) == pytest.approx(objective(second, X, y), rel=1e-4)


@each_model
def test_limits_warn_and_leave_a_usable_model(model):
    X, y = tall()
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        cut = clone(model).set_params(max_iter=1).fit(X, y)
    assert (cut.n_iter_, cut.fit_status_) == (1, 1)
    assert cut.tol <= cut.kkt_gap_ <= 1
    with pytest.warns(ConvergenceWarning, match="max_time"):
        late = clone(model).set_params(max_time=1e-9).fit(X, y)
    assert np.isfinite(scores(late, X)).all()


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_the_gap_of_an_unfinished_fit_is_still_a_bound(max_iter):
    X, y = tall(classes=2)
    with pytest.warns(ConvergenceWarning):
        cut = LinearSVC(loss="hinge", max_iter=max_iter).fit(X, y)
    assert objective(cut, X, y) * (1 - cut.kkt_gap_) <= objective(LinearSVC(loss="hinge").fit(X, y), X, y)


@pytest.mark.parametrize("options", [{}, {"loss": "hinge"}, {"penalty": "l1"}])
def test_an_unreachable_tolerance_ends(options):
    X, y = tall(classes=2)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = LinearSVC(tol=1e-300, max_iter=-1, **options).fit(X + 1e12, y)
    assert np.isfinite(model.coef_).all()


@each_model
def test_ctrl_c_leaves_the_last_model(model, monkeypatch):
    X, y = tall(3000)
    model = clone(model).fit(X[:100], y[:100])
    before, threads, calls, check = scores(model, X), blas_threads(), [], Control.check

    def interrupt(control):
        check(control)
        calls.append(None)
        if len(calls) > 5 and threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Control, "check", interrupt)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    np.testing.assert_array_equal(scores(model, X), before)
    assert blas_threads() == threads
    assert model.fit(X, y).fit_status_ == 0


@each_model
def test_verbose_shows_progress(model, capsys):
    clone(model).fit(*tall())
    assert capsys.readouterr() == ("", "")
    clone(model).set_params(verbose=True).fit(*tall())
    assert "100%" in capsys.readouterr().err


@each_model
@pytest.mark.parametrize("data", [tall, wide])
def test_warm_start_saves_steps_and_survives_new_data(model, data):
    X, y = data()
    model = clone(model).set_params(C=2, tol=1e-7)
    cold, warm = clone(model).fit(X, y), clone(model).set_params(warm_start=True).fit(X, y)
    assert warm.fit(X, y).n_iter_ < cold.n_iter_
    for rows, labels in (X, (y + 1) % 3), (X[:300], y[:300] % 2), (X[:, :-1], y):
        warm.fit(rows, labels)
        if hasattr(warm, "coef_"):
            best = objective(clone(model).fit(rows, labels), rows, labels)
            assert objective(warm, rows, labels) == pytest.approx(best, rel=2e-7)
        else:
            np.testing.assert_allclose(scores(warm, rows), scores(clone(model).fit(rows, labels), rows), atol=0.02)


@pytest.mark.parametrize("model", MODELS[:5], ids=repr)
def test_a_wild_start_leaves_no_trace(model):
    X, y = tall()
    warm = clone(model).set_params(warm_start=True).fit(X, y)
    warm.coef_ = 1e15 * warm.coef_
    assert objective(warm.fit(X, y), X, y) == pytest.approx(objective(clone(model).fit(X, y), X, y), rel=2e-4)


@each_model
def test_search_walks_c_upward_from_warm_starts(model, monkeypatch):
    X, y = tall()
    grid, seen, train = {"C": [1, 0.01, 0.1]}, [], linear.LinearModel.train
    plain = GridSearchCV(model, grid, cv=2).fit(X, y)

    def spy(self, design, task, start, **options):
        seen.append((self.C, start is not None))
        return train(self, design, task, start, **options)

    monkeypatch.setattr(linear.LinearModel, "train", spy)
    search = SVMSearchCV(model, grid, cv=2, n_jobs=1).fit(X, y)
    assert seen[:6] == [(0.01, False), (0.1, True), (1, True)] * 2
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"], atol=0.015)


@pytest.mark.parametrize("model", [m for m in MODELS if hasattr(m, "probability")], ids=repr)
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_calibrated(model, classes):
    X, y = tall(3000, classes=classes)
    assert not hasattr(model, "predict_proba")
    calibrated = clone(model).set_params(probability=True).fit(X[:1500], y[:1500])
    chances = calibrated.predict_proba(X[1500:])
    np.testing.assert_array_equal(scores(calibrated, X), scores(clone(model).fit(X[:1500], y[:1500]), X))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert log_loss(y[1500:], chances) < 0.9 * np.log(classes)
    assert chances.max(axis=1).mean() == pytest.approx((chances.argmax(axis=1) == y[1500:]).mean(), abs=0.1)


def test_probabilities_come_from_held_out_scores():
    X, y = wide()
    y = np.random.default_rng(1).integers(2, size=len(y))
    model = LinearSVC(probability=True).fit(X, y)
    assert model.score(X, y) == 1
    assert abs(model.predict_proba(X) - 0.5).max() < 0.35


@pytest.mark.parametrize("model", [LinearSVC(), MODELS[3], ApproximateSVC()], ids=repr)
@pytest.mark.parametrize("rare", [1, 2])
def test_probabilities_with_a_rare_class_and_class_weights(model, rare):
    X, y = load_iris(return_X_y=True)
    model = clone(model).set_params(probability=True, class_weight="balanced").fit(X[: 100 + rare], y[: 100 + rare])
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (chances[:50].argmax(axis=1) == 0).all()
