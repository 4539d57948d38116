"""The C and the ONNX of every kind of model give Python's answers, on rows that the export never saw."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, Normalizer, RobustScaler, StandardScaler

import widemargin as wm

ALL, y = make_blobs(300, 5, centers=4, cluster_std=1.0, center_box=(-1.2, 1.2), random_state=0)
X, NEW, y = ALL[:200], ALL[200:], y[:200]
VALUES = np.sin(X[:, 0]) + X[:, 1] / 2
KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def fitted(model, n_classes=4, rows=X):
    return clone(model).fit(rows, np.array(list("dcba"))[y % n_classes] if is_classifier(model) else VALUES)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (wm.SVC(probability=True, random_state=0), 2),
        (wm.SVC(probability=True, random_state=0), 4),
        (wm.NuSVC(nu=0.9), 2),
        (wm.NuSVC(nu=0.9, decision_function_shape="ovo"), 4),
        (wm.SVR(), 0),
        (wm.NuSVR(), 0),
        (wm.OneClassSVM(), 0),
        (wm.ApproximateSVC(n_components=20), 2),
        (wm.ApproximateSVC(n_components=20, probability=True), 4),
        (wm.ApproximateSVR(n_components=20), 0),
    ],
    ids=str,
)
def test_each_model_and_kernel(ship, model, n_classes, kernel):
    ship(fitted(clone(model).set_params(kernel=kernel, gamma=0.05, coef0=0.3), n_classes), NEW)


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (wm.LinearSVC(probability=True), 2),
        (wm.LinearSVC(multi_class="crammer_singer"), 4),
        (wm.LinearSVR(), 0),
        (wm.SVC(multi_class="ovr", probability=True, random_state=0), 4),
        (wm.SVC(break_ties=True, kernel="poly", probability=True, random_state=0), 4),
        (wm.SVC(class_weight={"b": 0}, probability=True, random_state=0), 4),
        (wm.SVC(class_weight={"b": 0}, multi_class="ovr"), 4),
        (wm.SVMSearchCV(make_pipeline(StandardScaler(), wm.SVC()), {"svc__C": [1, 10]}), 3),
    ],
    ids=str,
)
def test_other_models_in_each_precision(ship, model, n_classes, precision):
    assert ship(fitted(model, n_classes), NEW, precision=precision).precision == precision


@pytest.mark.parametrize("precision", ["float", "double"])
@pytest.mark.parametrize("model", [wm.SVC(), wm.SVC(multi_class="ovr"), wm.LinearSVC(C=0.1)], ids=str)
def test_temperature_is_exported(ship, model, precision):
    rows, labels = make_blobs(500, 5, centers=20, center_box=(-2, 2), cluster_std=0.5, random_state=0)
    model = clone(model).set_params(probability=True, random_state=0).fit(rows[:300], labels[:300])
    assert model._calibration.temperature < 0.8
    ship(model, np.vstack([rows[300:], 3 * rows[:20]]), precision=precision)


def test_probabilities_survive_underflow_of_every_sigmoid(ship):
    model = fitted(wm.LinearSVC(probability=True, class_weight={"b": 0}))
    model.intercept_ = model.intercept_ - 1000
    assert model.predict_proba(NEW)[:, 1].max() < 1e-6
    assert model.predict_proba(NEW).max(axis=1).min() > 0.9
    ship(model, NEW)


def with_gaps(rows, gap):
    rows = np.where(np.random.default_rng(0).random(rows.shape) < [0.2, 0, 0.1, 1, 0.1], gap, rows * 30 + 100)
    return pd.DataFrame(rows, columns=list("abcde"))


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer(), StandardScaler(), wm.SVC()],
        [SimpleImputer(strategy="median", add_indicator=True), RobustScaler(), wm.LinearSVC()],
        [SimpleImputer(missing_values=-1, add_indicator=True), MinMaxScaler((-1, 1), clip=True), wm.SVR()],
        [SimpleImputer(strategy="constant", keep_empty_features=True), MaxAbsScaler(), "passthrough", wm.SVC()],
        [make_pipeline(SimpleImputer(strategy="most_frequent"), StandardScaler()), Normalizer(), wm.SVC()],
        [SimpleImputer(), StandardScaler(with_mean=False), Normalizer("l1"), wm.LinearSVR()],
        [SimpleImputer(), RobustScaler(with_scaling=False), Normalizer("max"), wm.OneClassSVM()],
    ],
    ids=lambda steps: "-".join(type(step).__name__ for step in steps),
)
def test_pipelines_save_and_export(ship, steps, tmp_path):
    gap = getattr(steps[0], "missing_values", np.nan)
    model, asked = fitted(make_pipeline(*steps), rows=with_gaps(X, gap)), with_gaps(1.5 * NEW, gap)
    wm.save(model, tmp_path / "model.wm")
    loaded = wm.load(tmp_path / "model.wm")
    np.testing.assert_array_equal(np.asarray(loaded[:-1].transform(asked)), model[:-1].transform(asked))
    ship(loaded, asked)


def test_a_scaler_before_the_imputer(ship):
    rows, asked = (with_gaps(each, np.nan).drop(columns="d") for each in (X, NEW))
    ship(fitted(make_pipeline(MinMaxScaler(clip=True), SimpleImputer(add_indicator=True), wm.SVC()), rows=rows), asked)


@pytest.mark.parametrize(
    "model",
    [
        wm.SVC(),
        wm.SVC(kernel="linear"),
        make_pipeline(MaxAbsScaler(), wm.SVR(kernel="poly")),
        make_pipeline(Normalizer(), wm.SVC()),
        wm.LinearSVC(penalty="l1"),
    ],
    ids=str,
)
def test_sparse_models_stay_small(ship, model):
    rows = sp.csr_matrix(
        sp.random(240, 5000, 0.004, random_state=0) + sp.hstack([ALL[:240], sp.csr_matrix((240, 4995))])
    )
    model = fitted(model, rows=rows[:200])
    model = model.sparsify() if hasattr(model, "sparsify") else model
    assert ship(model, rows[200:], X=rows.tocoo()).bytes < 250_000


@pytest.mark.parametrize(
    "model",
    [
        lambda: (wm.SVC(C=1e6, gamma=1e-3).fit(X, y % 2), NEW),
        lambda: (wm.SVC().fit(X + 1e7, y), NEW + 1e7),
        lambda: (make_pipeline(StandardScaler(), wm.LinearSVC()).fit(X + 1e7, y), NEW + 1e7),
        lambda: (wm.SVR().fit(X, VALUES + 1e7), NEW),
    ],
    ids=["large C", "unscaled", "scaled from afar", "large values"],
)
def test_double_where_float_would_change_the_answers(ship, model):
    exported = ship(*model(), tolerance=1e-6)
    assert exported.precision == "double"
    assert "in float" in str(exported)
    assert exported.difference.score < 1e-6


def test_float_where_it_is_enough(ship):
    rows, labels = load_breast_cancer(return_X_y=True)
    exported = ship(make_pipeline(StandardScaler(), wm.SVC(C=10)).fit(rows, labels), rows)
    assert exported.precision == "float"
    assert 0 < exported.difference.score < 1e-4


def test_a_bare_linear_model_needs_rows_to_earn_float(ship):
    model = fitted(wm.LinearSVC(), 2)
    assert [ship(model, NEW, X=rows).precision for rows in (None, X)] == ["double", "float"]
    model.coef_, model.intercept_, far = np.array([[1.0, -1, 0, 0, 0]]), np.zeros(1), NEW + 1e8
    assert ship(model, far, X=far).precision == "double"


def test_float_on_demand_warns(tmp_path):
    with pytest.warns(UserWarning, match="Float changes"):
        exported = wm.export(wm.SVR().fit(X, VALUES + 1e5), tmp_path, "c", precision="float")
    assert exported.precision == "float"
    assert exported.difference.score > 1e-3


def test_a_score_of_zero_falls_as_in_python(ship):
    rows, asked = np.array([[-2.0], [-1], [1], [2]]), np.array([[0.0], [1]])
    linear, kernel = wm.LinearSVC(fit_intercept=False), wm.SVC(kernel="linear")
    for model, label in ((linear, 0), (kernel, 1)):
        assert model.fit(rows, [0, 0, 1, 1]).decision_function(asked)[0] == 0
        assert model.predict(asked)[0] == label
        ship(model, asked)


def test_a_constant_model(ship):
    with pytest.warns(UserWarning, match="tube"):
        model = fitted(wm.SVR(epsilon=100))
    ship(model, NEW)


def table(rows, **more):
    frame = pd.DataFrame({"size": rows[:, 0] * 9 + 50, "dose": np.where(rows[:, 1] > 1, 0, rows[:, 1]), "same": 1})
    frame["ward"] = np.array(["north", "south", "東", None])[np.digitize(rows[:, 2], [-1, 0, 1.5])]
    frame.loc[::7, "size"] = np.nan
    return frame.assign(**more)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (y < 2, {"sensitivity": 0.8}),
        (y, {"class_weight": {"0": 4}}),
        (np.array(list("abcd"))[y], {"multi_class": "ovr"}),
        (y, {"kernel": "linear", "gamma": None}),
        (y, {"approximate": 20}),
        (1000 * VALUES, {}),
        (y == 0, {"task": "novelty", "C": None}),
    ],
    ids=["threshold", "pairs", "against the rest", "linear", "approximate", "regression", "novelty"],
)
def test_studies(ship, target, options):
    study = wm.train(table(X, target=target), "target", missing={"dose": 0}, **{"C": 3, "gamma": 0.2} | options)
    asked = table(NEW)
    asked.loc[::9, "ward"] = "unheard of"
    with pytest.warns(UserWarning, match="unseen category"):
        ship(study, asked)
