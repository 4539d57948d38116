"""Edited attributes take effect or raise, and read-only arrays work everywhere."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.utils.validation import validate_data

import widemargin as wm

X, y = load_iris(return_X_y=True)
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
ESTIMATORS = [
    wm.SVC(probability=True, random_state=0),
    wm.SVC(kernel="linear"),
    wm.NuSVC(multi_class="ovr"),
    wm.SVR(),
    wm.NuSVR(kernel="linear"),
    wm.OneClassSVM(),
    wm.LinearSVC(probability=True),
    wm.LinearSVR(),
    wm.ApproximateSVC(n_components=20, probability=True),
    wm.ApproximateSVR(n_components=20),
]
each_estimator = pytest.mark.parametrize("model", ESTIMATORS, ids=repr)


def assert_same_outputs(actual, expected, X_query=X):
    for method in (name for name in METHODS if hasattr(expected, name)):
        np.testing.assert_array_equal(getattr(actual, method)(X_query), getattr(expected, method)(X_query))


def save_and_load(model, directory):
    wm.save(model, directory / "model.wm")
    return wm.load(directory / "model.wm")


def assert_edits_raise(model):
    editable = {"classes_", "feature_names_in_"}
    if isinstance(model, wm.LinearSVC | wm.LinearSVR):
        editable |= {"coef_", "intercept_", "n_features_in_"}
    names = {name for name in dir(model) if name.endswith("_") and name[0] != "_" and hasattr(model, name)}
    assert len(names - editable) >= 3
    for name in names - editable:
        value = getattr(model, name)
        with pytest.raises(AttributeError, match=name):
            setattr(model, name, value)
        with pytest.raises(AttributeError, match=name):
            delattr(model, name)
        if getattr(value, "ndim", 0) and value.size:
            with pytest.raises(ValueError, match="read-only"):
                value *= 2


@each_estimator
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_descriptive_attributes_are_read_only(model, convert, tmp_path):
    model = clone(model).fit(convert(X), y)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), save_and_load(model, tmp_path)):
        assert_edits_raise(twin)
        assert_edits_raise(twin.fit(convert(X), y))


def test_converted_and_compressed_models_are_read_only(tmp_path):
    model = wm.from_sklearn(svm.SVC().fit(X, y))
    wm.export(model, tmp_path / "model", "libsvm")
    for each in (model, wm.compress(model, X, 10), wm.from_libsvm(tmp_path / "model")):
        assert_edits_raise(each)


def test_failed_refit_leaves_attributes_read_only():
    model = wm.SVC().fit(X, y)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X, 0 * y)
    assert_edits_raise(model)


@pytest.mark.parametrize("model", list(filter(is_classifier, ESTIMATORS)), ids=repr)
def test_renamed_classes_and_features_take_effect(model, tmp_path):
    model = clone(model).fit(X, y)
    codes = model.predict(X)
    model.classes_ = ["z", "y", "x"]
    model.classes_[0] = "w"
    model.feature_names_in_ = list("abcd")
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert model.predict(frame).tolist() == np.array(["w", "y", "x"])[codes].tolist()
    assert_same_outputs(save_and_load(model, tmp_path), model, frame)
    header = wm.export(model, tmp_path, "c").files[0].read_text()
    assert "MODEL_CLASS_W = 0" in header
    assert "MODEL_INPUT_D = 3" in header


@pytest.mark.parametrize("name", ["classes_", "feature_names_in_"])
def test_names_of_the_wrong_length_raise(name):
    with pytest.raises(ValueError, match=f"{name} must have shape"):
        setattr(wm.SVC().fit(X, y), name, ["a", "b"])


def test_unsorted_classes_are_not_exported_to_libsvm(tmp_path):
    model = wm.SVC().fit(X, y)
    model.classes_ = [5, 3, 4]
    with pytest.raises(ValueError, match="classes_"):
        wm.export(model, tmp_path / "model", "libsvm")


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("convert", [list, np.array, sp.coo_array])
def test_assigned_linear_coefficients_take_effect(is_fitted, convert, tmp_path):
    model = wm.LinearSVC().fit(X, y) if is_fitted else wm.LinearSVC()
    model.coef_ = convert([[0, 0, 2, 0]])
    model.intercept_ = -5
    model.classes_ = ["a", "b"]
    np.testing.assert_array_equal(model.predict(X) == "b", y > 0)
    assert_same_outputs(save_and_load(model, tmp_path), model)
    assert wm.export(model, tmp_path, "c", X=X).difference.labels == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("coef_", np.ones((3, 2))), ("intercept_", np.ones(2)), ("classes_", [0, 1]), ("n_features_in_", 5)],
)
def test_inconsistent_linear_attributes_raise_on_use(name, value, tmp_path):
    model = wm.LinearSVC().fit(X, y)
    setattr(model, name, value)
    for use in (
        lambda: model.predict(X),
        lambda: wm.save(model, tmp_path / "m"),
        lambda: wm.export(model, tmp_path, "c"),
    ):
        with pytest.raises(ValueError, match="coef_ has shape"):
            use()


def test_subclass_can_validate_data_in_its_own_fit():
    class ValidatingSVC(wm.SVC):
        def fit(self, X, y):
            return super().fit(*validate_data(self, X, y))

    assert ValidatingSVC().fit(X, y).fit(X[:, :2], y).n_features_in_ == 2


def test_study_classes_are_read_only():
    study = wm.train(pd.DataFrame(X).add_prefix("x").assign(label=y), "label", C=1, gamma=0.5)
    with pytest.raises(AttributeError):
        study.classes_ = study.classes_ + 1
    with pytest.raises(ValueError, match="read-only"):
        study.classes_[0] = 7


def dump_and_map(value, path):
    joblib.dump(value, path)
    return joblib.load(path, mmap_mode="r")


@each_estimator
@pytest.mark.parametrize("is_sparse", [False, True])
def test_memory_mapped_model_works_on_memory_mapped_rows(model, is_sparse, tmp_path):
    rows = sp.hstack([sp.csr_array(X), sp.eye_array(150, 800)], "csr") if is_sparse else X
    model = clone(model).set_params(warm_start=True).fit(rows, y)
    mapped = dump_and_map(model, tmp_path / "model.joblib")
    # The batch sizes take the single-row, float64 and screening paths.
    for size in (1, 150, 3000):
        assert_same_outputs(mapped, model, dump_and_map(rows[np.arange(size) % 150], tmp_path / f"{size}.joblib"))
    assert_same_outputs(save_and_load(mapped, tmp_path), model, rows)
    wm.export(mapped, tmp_path, "c")
    if getattr(model, "kernel", "linear") != "linear":
        wm.compress(mapped, n_vectors=3)
    rows, targets = dump_and_map((rows, y), tmp_path / "data.joblib")
    assert_same_outputs(mapped.fit(rows, targets), model.fit(rows, targets), rows)


def test_memory_mapped_precomputed_model_predicts(tmp_path):
    model = wm.SVC(kernel="precomputed", probability=True).fit(X @ X.T, y)
    assert_same_outputs(dump_and_map(model, tmp_path / "model.joblib"), model, X @ X.T)
