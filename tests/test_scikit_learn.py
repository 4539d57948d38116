"""The same API and the same models as scikit-learn's."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from reference import dense, noisy_classes, scores
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import widemargin
from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SVMSearchCV

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def expected_failures(estimator):
    if isinstance(estimator, SVMSearchCV):
        return {}
    reasons = {}
    if estimator.gamma == "scale" and estimator.kernel == "rbf":
        reason = (
            "gamma='scale' ignores weights, as in scikit-learn; the check passes with a fixed gamma and a small tol"
        )
        reasons = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}
    if isinstance(estimator, NuSVC):
        reasons["check_class_weight_classifiers"] = "its extreme class weights take effect, and make nu infeasible"
    return reasons


@parametrize_with_checks(
    [
        SVC(),
        NuSVC(),
        SVR(),
        NuSVR(),
        OneClassSVM(),
        SVC(gamma=0.1, tol=1e-10, multi_class="ovr"),
        SVR(gamma=0.1, tol=1e-10),
        SVC(kernel="precomputed"),
        SVC(probability=True),
        SVMSearchCV(SVC(), {"C": [0.5, 2]}, cv=2, error_score="raise"),
        SVMSearchCV(SVR(), {"C": [0.5, 2]}, cv=2, error_score="raise"),
    ],
    expected_failed_checks=expected_failures,
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, the array API check skips itself.
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults(name):
    ours, theirs = (inspect.signature(getattr(module, name)).parameters for module in (widemargin, sklearn.svm))
    assert list(ours)[: len(theirs)] == list(theirs)
    assert all(ours[key].default == theirs[key].default for key in theirs if key != "probability")
    assert all(f"{key} : " in getattr(widemargin, name).__doc__ for key in ours)


@pytest.mark.parametrize("convert", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(("name", "classes"), [*((name, 2) for name in NAMES), ("SVC", 4), ("NuSVC", 4)])
def test_same_attributes_and_scores(name, classes, kernel, convert):
    X, y = noisy_classes(160, classes=classes)
    X, y = convert(X + 1), np.array(list("dcba"))[y] if name.endswith("C") else y + X[:, 0]
    options = {"kernel": kernel, "tol": 1e-7} | ({"nu": 0.77} if name == "NuSVC" else {})
    ours, theirs = (getattr(module, name)(**options).fit(X, y) for module in (widemargin, sklearn.svm))
    names = [
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
        "offset_",
        "coef_",
    ]
    for attribute in filter(lambda each: hasattr(theirs, each), names):
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert (type(mine), mine.dtype, mine.shape) == (type(expected), expected.dtype, expected.shape), attribute
        assert dense(mine) == pytest.approx(dense(expected), abs=2e-3, rel=1e-3), attribute
    assert (ours.shape_fit_, ours.fit_status_) == (theirs.shape_fit_, theirs.fit_status_)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    asked = convert(noisy_classes(50, seed=1)[0] + 1)
    for shape in ("ovr", "ovo") if name.endswith("C") else ("",):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        for method in filter(lambda each: hasattr(theirs, each), ["decision_function", "score_samples", "predict"]):
            mine, expected = getattr(ours, method)(asked), getattr(theirs, method)(asked)
            assert (mine.dtype, mine.shape) == (expected.dtype, expected.shape)
            assert np.allclose(mine, expected, 1e-3, 2e-3) if mine.dtype == float else (mine == expected).all()


@pytest.mark.parametrize("break_ties", [False, True])
def test_tied_votes(break_ties):
    X, y = noisy_classes(200, classes=6)
    asked = np.random.default_rng(0).normal(size=(400, 8))
    models = (Model(kernel="linear", tol=1e-7, break_ties=break_ties) for Model in (SVC, sklearn.svm.SVC))
    ours, theirs = (model.fit(X, y).predict(asked) for model in models)
    assert ours.tolist() == theirs.tolist()


def test_one_against_rest_trains_a_model_for_each_class():
    X, y = noisy_classes(200, classes=4)
    ours = SVC(multi_class="ovr", tol=1e-7).fit(X, y)
    theirs = OneVsRestClassifier(sklearn.svm.SVC(tol=1e-7)).fit(X, y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-4)
    assert ours.predict(X).tolist() == theirs.predict(X).tolist()


@pytest.mark.parametrize("options", [{}, {"C": 300}, {"kernel": "poly"}, {"multi_class": "ovr"}])
@pytest.mark.parametrize(
    ("classes", "features", "sparse"), [(2, 8, False), (5, 8, False), (3, 140, False), (3, 8, True)]
)
def test_prediction_is_float64s_at_any_batch_size(classes, features, sparse, options):
    X, y = noisy_classes(600, features, classes)
    if sparse:
        X = sp.hstack([X, sp.random(600, 500, density=0.01, random_state=0)], format="csr")
    model = SVC(**options).fit(X, y)
    # Bisection puts rows so near a boundary that float32 cannot place them.
    a, b = dense(X)[:300], dense(X)[300:]
    for _ in range(26):
        middle = (a + b) / 2
        same = (model.predict(middle) == model.predict(a))[:, None]
        a, b = np.where(same, middle, a), np.where(same, b, middle)
    asked = np.vstack([a, b, dense(X), 1e25 * a[:2]])
    expected = scores(model, asked, X, y)
    assert model.predict(asked).tolist() == model._voting.choose(np.ascontiguousarray(expected.T)).tolist()
    model.decision_function_shape = "ovo"
    for size in 1, 7, 70, len(asked) - 2:
        assert model.decision_function(asked[:size]).reshape(size, -1) == pytest.approx(expected[:size], abs=1e-9)


def test_pickle_clone_and_threshold_tuning():
    X, y = noisy_classes(300)
    model = SVC(C=3).fit(X, y)
    size = len(pickle.dumps(model))
    expected = model.decision_function(X), model.predict(X.repeat(20, axis=0))
    assert len(pickle.dumps(model)) == size
    for twin in pickle.loads(pickle.dumps(model)), clone(model).fit(X, y):
        assert twin.decision_function(X).tolist() == expected[0].tolist()
    assert TunedThresholdClassifierCV(SVC(), cv=3).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("name", [*NAMES, "LinearSVC", "LinearSVR", "ApproximateSVC", "ApproximateSVR"])
def test_sample_weight_is_requested_automatically(name):
    X, y = noisy_classes(80)
    weights, model = np.linspace(0.1, 3, 80), getattr(widemargin, name)()
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline("passthrough", clone(model)).fit(X, y, sample_weight=weights)
        if hasattr(model, "score"):
            assert routed.score(X, y, sample_weight=weights) == routed[-1].score(X, y, weights)
        with config_context(enable_metadata_auto_requests=False), pytest.raises(UnsetMetadataPassedError):
            make_pipeline(clone(model)).fit(X, y, sample_weight=weights)
    assert routed[-1].intercept_.tolist() == model.fit(X, y, weights).intercept_.tolist()
