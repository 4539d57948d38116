import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import kernel_values, noisy_classes
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_circles
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, fbeta_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedStratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SVMSearchCV
from widemargin.search import automatic, runner

X, y = noisy_classes(240)
X4, y4 = noisy_classes(240, classes=4)
GRID = {"C": [10, 0.1, 1], "gamma": ["scale", 0.02]}
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 3.0], 240)
TIGHT = {"tol": 1e-7}


def piped(final, **steps):
    return Pipeline([*(steps or {"scale": StandardScaler()}).items(), ("svm", final)])


def prefixed(grid):
    return {f"svm__{name}": values for name, values in grid.items()}


def assert_same_as_grid_search(estimator, grid, data, fit_params=None, close=1e-4, **options):
    ours, theirs = (Search(estimator, grid, **options) for Search in (SVMSearchCV, GridSearchCV))
    ours.fit(*data, **(fit_params or {}))
    theirs.fit(*data, **(fit_params or {}))
    assert ours.cv_results_.keys() == theirs.cv_results_.keys() | {"status", "n_resources"}
    for key, expected in theirs.cv_results_.items():
        mine = ours.cv_results_[key]
        if key.startswith("param_"):
            assert (mine.dtype, mine.mask.tolist()) == (expected.dtype, expected.mask.tolist())
        elif key == "params":
            assert mine == expected
        elif not key.endswith("_time") and not (key.startswith("rank") and close > 1e-4):
            assert mine == pytest.approx(expected, abs=close), key
    for name in "best_index_", "best_params_", "n_splits_", "multimetric_":
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    if theirs.refit:
        assert ours.predict(data[0]).tolist() == theirs.predict(data[0]).tolist()
    return ours


def count_support(pipeline, X, y):
    return {"accuracy": pipeline.score(X, y), "vectors": len(pipeline[-1].support_)}


@pytest.mark.parametrize(
    ("estimator", "grid", "data", "options"),
    [
        (SVC(**TIGHT), GRID, (X, y), {"return_train_score": True}),
        (SVC(class_weight="balanced", **TIGHT), GRID | {"multi_class": ["ovo", "ovr"]}, (X4, y4), {}),
        (SVC(break_ties=True, **TIGHT), GRID, (X4, np.array(list("wxyz"))[y4]), {}),
        (SVC(**TIGHT), [{"kernel": ["linear"], "C": [1, 5]}, {"kernel": ["poly"], "degree": [2, 3]}], (X, y), {}),
        (
            SVC(**TIGHT),
            GRID,
            (X.repeat(2, axis=0).tolist(), y.repeat(2).tolist()),
            {"cv": KFold(7), "scoring": "roc_auc"},
        ),
        (NuSVC(**TIGHT), {"nu": [0.3, 0.6]}, (X4, y4), {"scoring": "f1_macro"}),
        (SVR(**TIGHT), GRID | {"epsilon": [0.01, 0.3]}, (X, X[:, 0] + y), {"cv": TimeSeriesSplit(3)}),
        (NuSVR(**TIGHT), {"nu": [0.2, 0.6], "C": [1, 5]}, (X, X[:, 0] + y), {"scoring": "neg_mean_absolute_error"}),
        (OneClassSVM(**TIGHT), {"nu": [0.1, 0.3]}, (X, 2 * y - 1), {"scoring": "roc_auc"}),
        (SVC(kernel="precomputed", **TIGHT), {"C": [1, 10]}, (kernel_values("rbf", X, X, 0.1), y), {}),
        (SVC(kernel=lambda A, B: A @ B.T, **TIGHT), {"C": [0.01, 1]}, (X, y), {}),
        (SVC(probability=True, random_state=0, **TIGHT), GRID, (X4, y4), {"scoring": "neg_log_loss"}),
        (SVC(**TIGHT), GRID, (X, y), {"scoring": ["recall", "roc_auc"], "refit": "roc_auc"}),
        (SVC(**TIGHT), GRID, (X, y), {"scoring": {"f2": make_scorer(fbeta_score, beta=2)}, "refit": False}),
        (SVC(**TIGHT), GRID, (X, y), {"refit": lambda results: 3}),
        (piped(SVC(**TIGHT)), prefixed(GRID), (pd.DataFrame(X * 9, columns=list("abcdefgh")), pd.Series(y)), {}),
        (piped(SVC(**TIGHT)), prefixed(GRID), (X, y), {"scoring": count_support, "refit": "accuracy"}),
        (piped(SVC(**TIGHT), scale=MaxAbsScaler()), prefixed(GRID), (sp.coo_matrix(X), y), {}),
        (piped(SVC(**TIGHT), pca=PCA()), {"pca__n_components": [2, 5], "svm__C": [1, 5]}, (X, y), {}),
        (
            piped(SVC()),
            {"scale": ["passthrough", MaxAbsScaler()], "svm": [NuSVC(**TIGHT), LogisticRegression()]},
            (X, y),
            {},
        ),
    ],
)
def test_same_results_as_grid_search(estimator, grid, data, options):
    assert_same_as_grid_search(estimator, grid, data, **options)


def test_stored_dot_products():
    data = load_digits(n_class=4, return_X_y=True)
    assert_same_as_grid_search(SVC(tol=1e-5), {"C": [0.05, 1], "gamma": [1e-4, 3e-3]}, data, cv=3)


@pytest.mark.parametrize("Model", [SVC, SVR, NuSVR])
def test_large_folds_carry_their_solution_along_c(Model):
    grid = {"C": [0.01, 0.3, 3, 30], "gamma": [0.1]}
    assert_same_as_grid_search(Model(), grid, noisy_classes(4400), close=2e-3, cv=2)


def test_groups_and_weights():
    params = {"groups": np.arange(240) // 10, "svm__sample_weight": WEIGHTS, "scale__sample_weight": WEIGHTS}
    assert_same_as_grid_search(piped(SVC(**TIGHT)), prefixed(GRID), (X, y), params, cv=GroupKFold(3))


@pytest.mark.parametrize("scoring", [None, make_scorer(accuracy_score)])
def test_sample_weight_trains_and_scores(scoring):
    search = SVMSearchCV(
        piped(SVC(**TIGHT)), {"svm__C": [2]}, cv=[(np.arange(160), np.arange(160, 240))], scoring=scoring
    )
    model = piped(SVC(C=2, **TIGHT)).fit(X[:160], y[:160], svm__sample_weight=WEIGHTS[:160])
    expected = accuracy_score(y[160:], model.predict(X[160:]), sample_weight=WEIGHTS[160:])
    assert search.fit(X, y, sample_weight=WEIGHTS).best_score_ == pytest.approx(expected)


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        final = SVC(**TIGHT).set_fit_request(sample_weight=True)
        model = piped(final, scale=StandardScaler().set_fit_request(sample_weight=True))
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="importance")
        params = {"groups": np.arange(240) // 10, "sample_weight": WEIGHTS, "importance": WEIGHTS[::-1]}
        assert_same_as_grid_search(model, prefixed(GRID), (X, y), params, cv=GroupKFold(3), scoring=scorer)


def test_feature_selection_on_pure_noise_scores_at_chance():
    noise, labels = np.random.default_rng(0).normal(size=(200, 3000)), np.arange(200) % 2
    honest = SVMSearchCV(piped(SVC(), select=SelectKBest(k=30)), prefixed(GRID)).fit(noise, labels)
    leaky = SVMSearchCV(SVC(), GRID).fit(SelectKBest(k=30).fit_transform(noise, labels), labels)
    assert honest.best_score_ < 0.6 < 0.75 < leaky.best_score_


class Spy(StandardScaler):
    sizes: ClassVar[list] = []

    def fit(self, X, y=None):
        self.sizes.append(len(X))
        return super().fit(X)


def test_earlier_steps_are_fitted_once_for_each_fold_and_setting():
    grid = prefixed(GRID) | {"scale__with_mean": [True, False]}
    SVMSearchCV(piped(SVC(), scale=Spy()), grid, cv=4).fit(X, y)
    assert Spy.sizes == [180] * 8 + [240]


def test_failures_are_marked_and_the_search_goes_on():
    search = SVMSearchCV(NuSVC(), {"nu": [0.3, 0.99, -1]}, error_score=-5)
    with pytest.warns(FitFailedWarning, match=r"(?s)10 fits failed.*infeasible"):
        search.fit(X4, y4 > 0)
    assert search.cv_results_["status"].tolist() == ["ok", "failed", "failed"]
    assert search.cv_results_["mean_test_score"][1:].tolist() == [-5, -5]
    with pytest.raises(ValueError, match="'nu' parameter"):
        search.set_params(error_score="raise").fit(X4, y4 > 0)
    assert search.best_params_ == {"nu": 0.3}
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*NaN"):
        SVMSearchCV(SVC(), {"C": [1]}).fit(X * np.nan, y)
    with pytest.raises(ValueError, match="Invalid parameter"):
        SVMSearchCV(piped(SVC()), {"C": [1]}).fit(X, y)


def test_a_stall_is_marked():
    with pytest.warns(ConvergenceWarning, match="5 of 10 fits did not converge"):
        search = SVMSearchCV(SVC(kernel="linear"), {"C": [1, np.inf]}, refit=False).fit(X, y)
    assert search.cv_results_["status"].tolist() == ["ok", "unconverged"]


@pytest.mark.parametrize("room", [0, 2**27])
@pytest.mark.parametrize(
    ("model", "labels", "method"),
    [
        (SVC(**TIGHT), y, "decision_function"),
        (SVC(decision_function_shape="ovo", **TIGHT), y4, "decision_function"),
        (SVC(multi_class="ovr", **TIGHT), y4, "decision_function"),
        (SVR(**TIGHT), y, "predict"),
    ],
)
def test_out_of_fold_scores(model, labels, method, room, monkeypatch):
    monkeypatch.setattr(runner, "_SCORE_BYTES", room)
    search = SVMSearchCV(model, GRID, cv=KFold(4)).fit(X, labels)
    expected = np.concatenate(
        [getattr(clone(search.best_estimator_).fit(X[a], labels[a]), method)(X[b]) for a, b in KFold(4).split(X)]
    )
    assert search.oof_scores_ == pytest.approx(expected, abs=1e-3)


def test_out_of_fold_scores_are_averaged_or_missing():
    repeated = RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0)
    splits = list(repeated.split(X, y))
    rounds = [
        cross_val_predict(SVC(**TIGHT), X, y, cv=cv, method="decision_function") for cv in (splits[:3], splits[3:])
    ]
    assert SVMSearchCV(SVC(**TIGHT), {}, cv=repeated).fit(X, y).oof_scores_ == pytest.approx(
        np.mean(rounds, 0), abs=1e-4
    )
    assert (
        np.isnan(SVMSearchCV(SVC(), {}, cv=TimeSeriesSplit(3)).fit(X, y).oof_scores_).tolist() == [1] * 60 + [0] * 180
    )


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("absent", [[1], [0, 2]])
def test_a_fold_that_lacks_a_class(absent, multi_class):
    train, model = np.flatnonzero(~np.isin(y4, absent)), SVC(gamma=0.1, multi_class=multi_class, **TIGHT)
    search = SVMSearchCV(model, {}, cv=[(train, np.arange(240))]).fit(X4, y4)
    model.fit(X4, y4, sample_weight=~np.isin(y4, absent)).decision_function_shape = "ovo"
    assert search.oof_scores_ == pytest.approx(model.decision_function(X4), abs=1e-3)


def test_the_search_calibrates_its_own_best_model():
    search = SVMSearchCV(piped(SVC(probability=True)), prefixed(GRID)).fit(X4, y4)
    chances = pickle.loads(pickle.dumps(search)).predict_proba(X4)
    assert search.best_estimator_[-1].probability is True
    assert chances == pytest.approx(clone(search).fit(X4, y4).predict_proba(X4))
    assert (chances.argmax(axis=1) == search.predict(X4)).mean() > 0.85


def test_threads_change_nothing_and_progress_shows(capsys):
    one, every = (SVMSearchCV(SVC(), GRID, n_jobs=n_jobs, verbose=1).fit(X4, y4) for n_jobs in (1, -1))
    assert one.oof_scores_.tolist() == every.oof_scores_.tolist()
    assert "6 candidates, 5 folds of 192 rows: 100%" in capsys.readouterr().err


@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_no_grid_matches_a_dense_grid_at_any_scale(scale):
    A, b = make_circles(300, factor=0.6, noise=0.15, random_state=0)
    grid = {"C": np.logspace(-2, 3, 11), "gamma": np.logspace(-3, 2, 11)}
    search = SVMSearchCV(SVC()).fit(A * scale, b)
    assert search.best_params_["kernel"] == "rbf"
    assert search.best_score_ >= SVMSearchCV(SVC(), grid).fit(A, b).best_score_ - 0.011
    assert len(search.cv_results_["params"]) < 45


def test_no_grid_widens_its_range():
    A = np.random.default_rng(0).random((1200, 2))
    search = SVMSearchCV(SVC(), cv=3).fit(A, (8 * A).astype(int).sum(axis=1) % 2)
    assert search.best_params_["gamma"] > 30 or search.best_params_["C"] > 100
    assert search.best_score_ > 0.8


def test_no_grid_prefers_the_simpler_model_on_a_tie():
    search = SVMSearchCV(SVC()).fit(*make_blobs(100, centers=[[0, 0], [20, 20]], random_state=0))
    perfect = [p for p, s in zip(*map(search.cv_results_.get, ("params", "mean_test_score")), strict=True) if s == 1]
    assert "rbf" in {params["kernel"] for params in perfect}
    assert search.best_params_ == {"kernel": "linear", "C": min(p["C"] for p in perfect if p["kernel"] == "linear")}


@pytest.mark.parametrize(
    ("model", "targets", "floor"),
    [
        (SVR(), 1e4 * np.sin(X[:, 0]), 0.85),
        (NuSVR(), np.sin(X[:, 0]), 0.85),
        (NuSVC(), X[:, 0] > 1, 0.9),
        (piped(SVC(kernel="poly")), X[:, 0] > 0, 0.85),
    ],
)
def test_no_grid_for_other_models(model, targets, floor):
    assert SVMSearchCV(model, cv=3).fit(X, targets).best_score_ > floor


def test_no_grid_drops_poor_candidates_on_subsamples(monkeypatch):
    monkeypatch.setattr(automatic, "_FIRST_STAGE_ROWS", 100)
    search = SVMSearchCV(SVC(), cv=3).fit(*noisy_classes(900))
    rows = search.cv_results_["n_resources"]
    assert rows[search.best_index_] == 600
    assert (rows == 600).sum() < (rows < 600).sum() / 1.5
    assert set(search.cv_results_["param_kernel"][rows == 600]) == {"linear", "rbf"}
    assert not np.isnan(search.oof_scores_).any()
