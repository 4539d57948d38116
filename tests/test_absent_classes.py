"""A class with zero weight is never predicted, and its scores have the scale of the others'."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier

import widemargin as wm

X, y = make_blobs(160, 3, centers=4, center_box=(-3, 3), random_state=0)
X_FAR = 1e6 * np.random.default_rng(0).normal(size=(200, 3))
each_classifier = pytest.mark.parametrize(
    "model",
    [
        wm.SVC(),
        wm.SVC(multi_class="ovr"),
        wm.SVC(kernel="linear", multi_class="ovr"),
        wm.NuSVC(nu=0.01, multi_class="ovr", gamma=3),
        wm.LinearSVC(),
        wm.LinearSVC(fit_intercept=False, multi_class="crammer_singer"),
        wm.ApproximateSVC(n_components=20),
    ],
    ids=repr,
)


@each_classifier
@pytest.mark.parametrize("absent", [[1], [0, 3]])
@pytest.mark.parametrize("weight_name", ["sample_weight", "class_weight"])
def test_absent_class_has_moderate_scores_and_zero_probability(model, absent, weight_name):
    model = clone(model).set_params(probability=True, random_state=0)
    if weight_name == "class_weight":
        model.set_params(class_weight=dict.fromkeys(absent, 0)).fit(X, y)
    else:
        model.fit(X, y, ~np.isin(y, absent))
    X_query = np.vstack([X, X_FAR])
    assert not np.isin(model.predict(X_query), absent).any()
    assert not np.isin(model.decision_function(X_query).argmax(axis=1), absent).any()
    assert model.predict_proba(X_query)[:, absent].max() < 1e-6
    scores = np.abs(model.decision_function(X))
    assert scores[:, absent].max() <= np.delete(scores, absent, axis=1).max() + 1


@each_classifier
def test_bagging_scores_are_not_dominated_by_an_absent_class(model):
    labels = np.where(np.arange(len(y)) < 2, 4, y)
    ensemble = BaggingClassifier(model, 10, max_samples=0.4, random_state=0).fit(X, labels)
    assert np.abs(ensemble.decision_function(X)).max() < 100


@pytest.mark.parametrize("model", [wm.SVC(), wm.SVC(multi_class="ovr"), wm.LinearSVC()], ids=repr)
def test_search_handles_an_absent_class(model):
    model = clone(model).set_params(probability=True, class_weight={1: 0})
    search = wm.SVMSearchCV(model, {"C": [1, 2]}, cv=3).fit(X, y)
    assert np.abs(search.oof_scores_).max() < 100
    assert search.predict_proba(X)[:, 1].max() < 1e-6


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("model", [wm.SVC(multi_class="ovr"), wm.LinearSVC(multi_class="crammer_singer")], ids=repr)
def test_margins_exclude_an_absent_class_from_the_objective(model):
    result = wm.margins(clone(model).fit(X, y, y != 1), X, y, sample_weight=y != 1)
    if isinstance(result, dict):
        assert result[1].primal is None
        result = result[0]
    assert result.primal == pytest.approx(result.dual, rel=1e-2)
