import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

import widemargin as wm
from widemargin.compression import selection
from widemargin.compression.fitting import Lesson
from widemargin.kernels.functions import KernelFunction

ALL, CODES = make_classification(3000, 4, n_informative=4, n_redundant=0, n_classes=4, flip_y=0.1, random_state=0)
X, NEW, y = ALL[:1500], ALL[1500:], CODES[:1500]
VALUES = np.sin(X[:, 0]) + X[:, 1] / 2 + np.random.default_rng(0).normal(0, 0.3, len(X))


def agreement(full, small, rows):
    if is_regressor(full):
        return r2_score(full.predict(rows), small.predict(rows))
    return np.mean(full.predict(rows) == small.predict(rows))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (wm.SVC(probability=True, random_state=0), y % 2),
        (wm.SVC(probability=True, random_state=0), y),
        (wm.SVC(multi_class="ovr"), y),
        (wm.NuSVC(kernel="poly", coef0=1, nu=0.7), y % 2),
        (wm.SVC(kernel="sigmoid", gamma=0.02), y),
        (wm.SVR(), VALUES),
        (wm.OneClassSVM(nu=0.3), None),
        (wm.ApproximateSVC(n_components=400, gamma=0.3), y % 2),
        (wm.ApproximateSVR(n_components=400, gamma=0.3), VALUES),
    ],
    ids=lambda value: str(value) if hasattr(value, "fit") else "",
)
def test_a_tenth_of_the_vectors_is_a_model_like_any_other(model, target, ship, tmp_path):
    full = clone(model).fit(X, target)
    before = full.predict(NEW)
    wm.save(wm.compress(full, X), tmp_path / "small.wm")
    small = pickle.loads(pickle.dumps(wm.load(tmp_path / "small.wm")))
    report, name = small.compression_, "components_" if hasattr(model, "n_components") else "support_vectors_"
    assert len(getattr(small, name)) == report.vectors == len(getattr(full, name)) // 10 == small.dual_coef_.shape[1]
    assert agreement(full, small, NEW) > 0.95
    assert report.agreement == pytest.approx(agreement(full, small, NEW), abs=0.03)
    assert report.held_out_rows == 300
    assert not hasattr(small, "support_")
    np.testing.assert_array_equal(full.predict(NEW), before)
    ship(small, NEW[:100])


def test_the_attributes_give_the_scores():
    small = wm.compress(wm.SVC(gamma=0.2).fit(X, y % 2), X, 12)
    scores = rbf_kernel(NEW, small.support_vectors_, gamma=0.2) @ small.dual_coef_[0] + small.intercept_
    np.testing.assert_allclose(scores, small.decision_function(NEW), atol=1e-9)
    assert small.n_support_.sum() == 12


def test_the_report_is_not_flattered_by_overfitting():
    """A fit to noise can copy the rows that it saw, and no others."""
    rows, more = np.random.default_rng(0).normal(size=(2, 400, 30))
    full = wm.SVC(C=10).fit(rows, np.arange(400) % 2)
    small = wm.compress(full, more, 40)
    assert small.compression_.agreement < agreement(full, small, more)
    assert small.compression_.agreement == pytest.approx(agreement(full, small, -more), abs=0.1)


def test_no_kept_vector_is_a_held_out_row():
    """In text, a vector is near no row but itself, and its coefficient could be anything."""
    rows = normalize(sp.random(500, 3000, 0.005, "csr", random_state=0))
    full = wm.SVC().fit(rows, np.arange(500) % 2)
    assert wm.compress(full, rows, 100).compression_.worst_difference < 2.5


def test_a_pipeline_on_a_data_frame():
    frame, asked = (pd.DataFrame(100 * rows, columns=list("abcd")) for rows in (X, NEW))
    for model in (make_pipeline(StandardScaler(), wm.SVC()), wm.SVC()):
        full = model.fit(frame, y % 2)
        small = wm.compress(full, frame, 40)
        assert agreement(full, small, asked) > 0.96
        assert small.feature_names_in_.tolist() == list("abcd")


def test_sparse_vectors_stay_sparse():
    rows = sp.csr_matrix(sp.hstack([X, sp.random(len(X), 500, 0.002, random_state=0)]))
    full = wm.SVC(gamma=0.1).fit(rows[:1000], y[:1000] % 2)
    small = wm.compress(full, rows[:1000], 80)
    assert small.support_vectors_.nnz < 80 * 8
    assert agreement(full, small, rows[1000:]) > 0.95


@pytest.mark.parametrize(("rows", "count"), [(None, 1), (None, 40), (X[:1], 3), (X[:60], 10**6)])
def test_few_rows_and_extreme_counts(rows, count):
    full = wm.SVC().fit(X[:60], y[:60])
    small = wm.compress(full, rows, count)
    assert small.n_support_.sum() == min(count, full.n_support_.sum())
    assert agreement(full, small, NEW) > (0.8 if count > 10 else 0)


def test_the_thread_count_does_not_matter():
    full = wm.SVC().fit(X, y % 2)
    with threadpool_limits(1):
        alone = wm.compress(full, X, 20)
    np.testing.assert_array_equal(alone.support_vectors_, wm.compress(full, X, 20).support_vectors_)


def test_a_study_keeps_no_stale_test_scores(ship, tmp_path):
    frame, asked = pd.DataFrame(X, columns=list("abcd")).assign(kind=y), pd.DataFrame(NEW, columns=list("abcd"))
    full = wm.train(frame, "kind", C=1, gamma=0.25)
    wm.save(wm.compress(full, frame, 80), tmp_path / "small.wm")
    small = wm.load(tmp_path / "small.wm")
    assert np.mean(small.predict(asked) == full.predict(asked)) > 0.95
    assert (small.summary["test"], small.summary["full_model"]["test"]) == ({}, full.summary["test"])
    assert small.compression_.vectors == 80
    ship(small, asked[:100])


@pytest.mark.parametrize("to", ["c", "onnx", "libsvm"])
@pytest.mark.parametrize("rows", [None, X], ids=["own vectors", "given rows"])
def test_max_bytes(to, rows, tmp_path):
    pytest.importorskip("onnxruntime" if to == "onnx" else "numpy")
    full = wm.SVC().fit(X, y % 2)
    exported = wm.export(full, tmp_path / "out", to, max_bytes=4000, X=rows)
    assert 3600 < exported.bytes <= 4000
    assert to == "c" or exported.bytes == (tmp_path / "out").stat().st_size
    assert agreement(full, exported.model, NEW) > 0.95
    assert "held-out" in str(exported)
    with pytest.raises(ValueError, match="at least"):
        wm.export(full, tmp_path / "less", to, max_bytes=100)


@pytest.mark.parametrize(
    ("model", "count", "message"),
    [(wm.SVC(kernel="linear"), 5, "linear"), (wm.SVC(kernel=rbf_kernel), 5, "callable"), (wm.SVC(), 0.5, "n_vectors")],
)
def test_refusals(model, count, message):
    with pytest.raises(ValueError, match=message):
        wm.compress(model.fit(X[:50], y[:50]), X, count)


def lesson_on(function):
    scores = np.column_stack([VALUES, y])
    return Lesson(function, slice(None), np.zeros(1, int), X, scores, np.full(len(X), 1 / len(X)))


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
def test_the_gradient_against_differences(name):
    lesson, vectors, step = lesson_on(KernelFunction(name, 0.2, 3, 0.5)), NEW[:5], 1e-6 * NEW[5:10]
    (ahead,), (behind,) = (lesson.loss_and_gradient(vectors + sign * step)[0] for sign in (1, -1))
    assert np.vdot(lesson.loss_and_gradient(vectors)[1], step) == pytest.approx((ahead - behind) / 2, rel=1e-3)


def test_the_choice_against_plain_least_squares(monkeypatch):
    monkeypatch.setattr(selection, "_PANEL", 4)
    lesson, kernel, picked = lesson_on(KernelFunction("rbf", 0.2)), rbf_kernel(X, NEW[:30], gamma=0.2), []

    def error(candidate):
        return np.linalg.lstsq(np.c_[kernel[:, [*picked, candidate]], np.ones(len(X))], lesson.scores)[1].sum()

    for _ in range(6):
        picked.append(min(set(range(30)) - set(picked), key=error))
    assert selection.chosen([lesson], NEW[:30], np.zeros(30, int), 6).tolist() == sorted(picked)


def test_a_class_that_is_never_chosen_does_not_disturb_the_others():
    full = wm.SVC(multi_class="ovr", class_weight={0: 0}).fit(X, y)
    small = wm.compress(full, X, 60)
    assert small.compression_.worst_difference < 1
    assert agreement(full, small, NEW) > 0.98
    scores = small.decision_function(NEW)
    np.testing.assert_allclose(scores[:, 0], scores[:, 1:].mean(axis=1) - 1, atol=1e-6)


def test_agreement_on_one_held_out_value():
    assert wm.compress(wm.SVR().fit(X, VALUES), X[:7], 20).compression_.agreement == 0
