"""`SVMSearchCV` against `GridSearchCV`, on seeded random configurations and on each reason to leave the fast path."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import noisy_classes
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import FitCallback
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, make_scorer, max_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder

import widemargin as wm
from widemargin.search.fallback import Fallback

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")

ROW_COUNT = 72
X, y = noisy_classes(ROW_COUNT, 5)
WEIGHTS = np.linspace(0.1, 3, ROW_COUNT)
TOL = 1e-9


class TwoColumnSVC(wm.SVC):
    def fit(self, X, y, sample_weight=None):
        return super().fit(np.asarray(X)[:, :2], y, sample_weight)

    def decision_function(self, X):
        return super().decision_function(np.asarray(X)[:, :2])

    def predict(self, X):
        return super().predict(np.asarray(X)[:, :2])


class ClippedSVR(wm.SVR):
    def predict(self, X):
        return super().predict(X).clip(-0.5, 0.5)


class NegatingPipeline(Pipeline):
    def fit(self, X, y=None, **params):
        return super().fit(-X, y, **params)


class StatelessSquare(BaseEstimator):
    """Has no `fit_transform` and no fitted attribute."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X + 0.2 * X**2


class WeightedCenterer(BaseEstimator):
    def fit(self, X, y=None, sample_weight=None):
        self.scale_ = np.average(np.abs(X), axis=0, weights=sample_weight) ** 3
        return self

    def transform(self, X):
        return X / self.scale_


def score_without_weights(model, X, y):
    return model.score(X, y)


def score_as_dict(model, X, y, sample_weight=None):
    return {"main": model.score(X, y), "row_count": len(y)}


def fit_or_get_error(search, X, y, params):
    try:
        return search.fit(X, y, **params)
    except Exception as error:
        return error


def assert_matches_grid_search(estimator, grid, X, y, params=None, **options):
    """Return the fitted search, or the error that both searches raised."""
    actual, expected = (
        fit_or_get_error(search_class(estimator, grid, **options), X.copy(), y, params or {})
        for search_class in (wm.SVMSearchCV, GridSearchCV)
    )
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        assert type(actual) is type(expected), (actual, expected)
        return actual
    assert actual.cv_results_.keys() - {"status", "n_resources"} == expected.cv_results_.keys()
    for key, values in expected.cv_results_.items():
        if key.startswith("split"):
            np.testing.assert_allclose(actual.cv_results_[key], values, rtol=1e-3, atol=1e-3, err_msg=key)
    assert actual.multimetric_ == expected.multimetric_
    if hasattr(expected, "best_score_"):
        assert actual.best_score_ == pytest.approx(expected.best_score_, rel=1e-3, abs=1e-3, nan_ok=True)
    if expected.refit and actual.best_index_ == expected.best_index_:
        assert np.sum(actual.predict(X.copy()) != expected.predict(X.copy())) == 0
    return actual


def draw_configuration(rng):
    def choose(*options):
        return options[rng.integers(len(options))]

    features, target = noisy_classes(ROW_COUNT, 5, classes=choose(2, 3), seed=int(rng.integers(100)))
    path = {"C": [3, 0.3]}
    if rng.random() < 0.6:
        target = choose(target, target.tolist(), pd.Series(np.array(list("abc"))[target], index=WEIGHTS))
        estimator, grid = choose(
            (wm.SVC(tol=TOL), path | {"gamma": ["scale", 0.05]}),
            (wm.SVC(tol=TOL, class_weight="balanced", multi_class="ovr"), {"C": [2, -1]}),
            (wm.SVC(tol=TOL, kernel="sigmoid", gamma=1), path),
            (wm.NuSVC(tol=TOL), {"nu": [0.5, 0.999]}),
            (wm.LinearSVC(tol=TOL), path),
            (wm.ApproximateSVC(tol=TOL, n_components=10, random_state=choose(0, np.random.RandomState(0))), path),
            (TwoColumnSVC(tol=TOL), path),
            (OneVsRestClassifier(wm.SVC()), {"estimator__C": [3, 0.3]}),
            (LogisticRegression(), path),
        )
        metrics = ["accuracy", "f1_macro", "roc_auc", make_scorer(lambda true, predicted: np.mean(true == predicted))]
    else:
        target = features[:, 0] + target
        estimator, grid = choose(
            (wm.SVR(tol=TOL), path | {"epsilon": [0.05, 0.3]}),
            (wm.NuSVR(tol=TOL), path),
            (wm.LinearSVR(tol=TOL, loss="squared_epsilon_insensitive"), path),
            (ClippedSVR(tol=TOL), path),
            (TransformedTargetRegressor(wm.SVR(), transformer=StandardScaler()), {"regressor__C": [3, 0.3]}),
        )
        metrics = ["r2", "neg_max_error", "neg_mean_absolute_error", make_scorer(max_error)]

    is_routed = rng.random() < 0.35
    steps = choose(
        None,
        None,
        [],
        [StandardScaler(copy=choose(True, False))],
        [StandardScaler(), StatelessSquare()],
        ["passthrough", PCA(3)],
        [FunctionTransformer(np.round), TargetEncoder(cv=KFold(3), target_type="auto"), StandardScaler()],
    )
    weight_name = "sample_weight"
    if steps is not None:
        named_steps = [(f"step{index}", step) for index, step in enumerate(steps)]
        estimator = choose(Pipeline, Pipeline, Pipeline, NegatingPipeline)([*named_steps, ("svm", estimator)])
        grid = {f"svm__{name}": values for name, values in grid.items()}
        if steps and rng.random() < 0.3:
            grid["step0"] = [steps[0], StandardScaler()]
        weight_name = "sample_weight" if is_routed else "svm__sample_weight"

    weights = choose(None, WEIGHTS, rng.integers(0, 3, ROW_COUNT).tolist(), WEIGHTS - 0.3)
    params = {} if weights is None else {weight_name: weights}
    mask = np.arange(ROW_COUNT) % 3 > 0
    cv = choose(2, GroupKFold(2), TimeSeriesSplit(2), ShuffleSplit(2, random_state=0), [(mask, ~mask)])
    if isinstance(cv, GroupKFold):
        params["groups"] = np.arange(ROW_COUNT) % 6
    options = choose(
        {},
        {},
        {"scoring": choose(*metrics)},
        {"scoring": choose(*metrics), "refit": False},
        {"scoring": {"main": metrics[0], "other": choose(*metrics)}, "refit": "main"},
        {"scoring": score_without_weights},
        {"scoring": score_as_dict, "refit": "main"},
    )
    options |= {"cv": cv, "return_train_score": choose(True, False), "error_score": choose(np.nan, -7, "raise")}
    features = choose(features, pd.DataFrame(features, columns=list("abcde")))
    return is_routed, (estimator, grid, features, target, params), options


@pytest.mark.parametrize("seed", range(80))
def test_random_configuration_matches_grid_search(seed):
    is_routed, arguments, options = draw_configuration(np.random.default_rng(seed))
    with config_context(enable_metadata_routing=is_routed):
        assert_matches_grid_search(*arguments, **options)


def build_pipeline(*steps, final=None):
    named_steps = [(f"step{index}", step) for index, step in enumerate(steps)]
    return Pipeline([*named_steps, ("svm", wm.SVC(tol=TOL) if final is None else final)])


RARE_CATEGORY = np.c_[X[:, :2].round(), np.arange(ROW_COUNT) == 0]
PIPELINE_GRID = {"svm__C": [1, 10]}


@pytest.mark.parametrize(
    ("estimator", "grid", "features", "target"),
    [
        (OneVsRestClassifier(wm.SVC()), {"estimator__C": [1, 10]}, X, np.c_[y, X[:, 0] > 0]),
        (OneVsRestClassifier(wm.SVC()), {"estimator__C": [1, 10]}, X, sp.csr_array(np.c_[y, X[:, 0] > 0])),
        (MultiOutputRegressor(wm.SVR()), {"estimator__C": [1, 10]}, X, X[:, :2]),
        (CalibratedClassifierCV(wm.SVC(), cv=2), {"estimator__C": [1, 10]}, X, y),
        (wm.SVC(tol=TOL), {"C": [1, 10]}, X, y[:, None]),
        (wm.SVC(max_iter=5), {"C": [1, 10, 100]}, X, y),
        (wm.LinearSVC(max_iter=1), {"C": [1, 10, 100]}, X, y),
        (build_pipeline(OneHotEncoder()), PIPELINE_GRID, RARE_CATEGORY, y),
        (build_pipeline(TargetEncoder(cv=KFold(3))), PIPELINE_GRID, X.round(1), y),
        (build_pipeline(PCA(2), final=build_pipeline(StandardScaler())), {"svm__svm__C": [1, 10]}, X, y),
        (build_pipeline(PCA(2)), {"steps": [build_pipeline(PCA(3)).steps]}, X, y),
        (build_pipeline(PCA(2)), {"verbose": [False], "svm": [wm.SVC(), TwoColumnSVC()]}, X, y),
        (build_pipeline(PCA(2), final=wm.SVR(tol=TOL)), {"svm": [Ridge(), wm.SVR(tol=TOL)]}, X, X[:, 0]),
        (TwoColumnSVC(kernel="poly"), {"C": [1, 10]}, X, y),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_special_configuration_matches_grid_search(estimator, grid, features, target):
    search = assert_matches_grid_search(estimator, grid, features, target, cv=3, return_train_score=True)
    assert isinstance(search, wm.SVMSearchCV)


def test_transform_failure_on_held_out_rows_is_a_scoring_failure():
    with pytest.warns(UserWarning, match="Scoring failed.*unknown categories"):
        search = wm.SVMSearchCV(build_pipeline(OneHotEncoder()), PIPELINE_GRID).fit(RARE_CATEGORY, y)
    assert search.cv_results_["status"].tolist() == ["ok", "ok"]


@pytest.mark.parametrize("fit_request", [True, False, "importance"])
@pytest.mark.parametrize("score_request", [True, False, "importance"])
def test_metadata_requests_match_grid_search(fit_request, score_request):
    with config_context(enable_metadata_routing=True):
        final = wm.SVR(tol=TOL).set_fit_request(sample_weight=fit_request)
        final.set_score_request(sample_weight=score_request)
        pipeline = build_pipeline(WeightedCenterer().set_fit_request(sample_weight=True), final=final)
        params = {"sample_weight": WEIGHTS**3}
        if "importance" in (fit_request, score_request):
            params["importance"] = WEIGHTS[::-1]
        search = assert_matches_grid_search(pipeline, PIPELINE_GRID, X, X[:, 0] + y, params, cv=2)
    assert isinstance(search, wm.SVMSearchCV)


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize("scoring", [None, "roc_auc", ["accuracy", "f1"], score_without_weights])
@pytest.mark.parametrize("final", [wm.SVC(), wm.LinearSVC()], ids=str)
def test_ordinary_search_takes_fast_path(final, scoring, is_routed, monkeypatch):
    monkeypatch.delattr(Fallback, "evaluate_cells")
    search = wm.SVMSearchCV(build_pipeline(StandardScaler(), final=final), PIPELINE_GRID, scoring=scoring, refit=False)
    with config_context(enable_metadata_routing=is_routed):
        assert search.fit(X, y, sample_weight=WEIGHTS).cv_results_["status"].tolist() == ["ok", "ok"]


def test_subclass_gets_out_of_fold_scores_and_automatic_search():
    features, target = noisy_classes(120, classes=3)
    search = wm.SVMSearchCV(TwoColumnSVC(tol=TOL), cv=3).fit(features, target)
    grid = {name: [value] for name, value in search.best_params_.items()}
    expected = wm.SVMSearchCV(wm.SVC(tol=TOL), grid, cv=3).fit(features[:, :2], target)
    np.testing.assert_allclose(search.oof_scores_, expected.oof_scores_, atol=1e-4)


class TaskRecorder(FitCallback):
    def __init__(self):
        self.task_names = []

    def setup(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        self.task_names.append(context.task_name)

    def on_fit_task_end(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass


def test_callbacks_are_called():
    actual, expected = TaskRecorder(), TaskRecorder()
    wm.SVMSearchCV(wm.SVC(), {"C": [1, 10]}, cv=2).set_callbacks(actual).fit(X, y)
    GridSearchCV(wm.SVC(), {"C": [1, 10]}, cv=2).set_callbacks(expected).fit(X, y)
    assert actual.task_names == expected.task_names != []


def test_user_scorer_is_never_called_concurrently():
    lock = threading.Lock()

    def compute_accuracy(y_true, y_predicted):
        assert lock.acquire(blocking=False)
        time.sleep(0.002)
        lock.release()
        return accuracy_score(y_true, y_predicted)

    search = wm.SVMSearchCV(wm.SVC(), {"gamma": [0.1, 0.2, 0.3]}, scoring=make_scorer(compute_accuracy), n_jobs=-1)
    assert np.isfinite(clone(search).set_params(error_score="raise").fit(X, y).best_score_)
