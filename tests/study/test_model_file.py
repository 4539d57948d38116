import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import preprocessing
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import widemargin as wm

FIXTURES = Path(__file__).parent / "fixtures"
X, y = load_iris(return_X_y=True)
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.wm"


def assert_survives(model, asked, path):
    wm.save(model, path)
    loaded = wm.load(path)
    for method in (name for name in METHODS if hasattr(model, name)):
        np.testing.assert_array_equal(getattr(loaded, method)(asked), getattr(model, method)(asked), strict=True)
    return loaded


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, lambda X: pd.DataFrame(X, columns=list("abc大"))])
@pytest.mark.parametrize(
    "model",
    [
        wm.SVC(probability=True, class_weight={"b": 2.0}, random_state=0),
        wm.SVC(kernel="linear", multi_class="ovr"),
        wm.NuSVC(kernel="poly", decision_function_shape="ovo"),
        wm.SVR(),
        wm.NuSVR(kernel="linear"),
        wm.OneClassSVM(),
        wm.LinearSVC(probability=True),
        wm.LinearSVR(fit_intercept=False),
        wm.ApproximateSVC(n_components=20, probability=True),
        wm.ApproximateSVR(n_components=20),
    ],
    ids=repr,
)
def test_every_estimator(model, form, path):
    model.fit(form(X), np.array(list("abc"), object)[y] if is_classifier(model) else y)
    loaded = assert_survives(model, form(X), path)
    assert loaded.get_params() == model.get_params()
    for name in (name for name in dir(model) if name.endswith("_") and name[0] != "_" and hasattr(model, name)):
        old, new = getattr(model, name), getattr(loaded, name)
        assert type(old) is type(new) or np.isscalar(old), name
        np.testing.assert_array_equal(*(each.toarray() if sp.issparse(each) else each for each in (old, new)), name)


def test_sparse_vectors_precomputed_kernels_and_infinite_c(path):
    wide = sp.random(300, 500, 0.02, "csr", random_state=np.random.RandomState(0))
    assert_survives(wm.SVC().fit(wide, np.arange(300) % 2 == 0), wide, path)
    assert_survives(wm.SVC(kernel="precomputed").fit(X @ X.T, y), X @ X.T, path)
    assert assert_survives(wm.SVC(C=np.inf).fit(X, y == 0), X, path).get_params()["C"] == np.inf


@pytest.mark.parametrize("scaler", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"])
def test_a_search_over_a_pipeline(scaler, path):
    search = wm.SVMSearchCV(make_pipeline(getattr(preprocessing, scaler)(), wm.SVC()), {"svc__C": [1, 10]})
    assert_survives(search.fit(X, y), X, path)


@pytest.mark.parametrize("model", [wm.SVC(), wm.NuSVC(), wm.LinearSVC(), wm.ApproximateSVC(n_components=20)], ids=repr)
@pytest.mark.parametrize("dtype", [np.dtypes.StringDType(), np.dtypes.StringDType(na_object=None)], ids=str)
def test_string_dtype_labels_are_fitted_searched_and_saved(model, dtype, path):
    labels = np.array(["b", "", "東京"], dtype)[y]
    model = clone(model).set_params(probability=True, class_weight={"b": 1.2})
    search = wm.SVMSearchCV(model, {"tol": [1e-3, 1e-4]}, scoring="f1_macro", cv=3, error_score="raise").fit(X, labels)
    for fitted in (model.fit(X, labels), search.best_estimator_):
        assert fitted.score(X, labels) > 0.9
        wm.save(fitted, path)
        assert wm.load(path).classes_.dtype.kind == fitted.classes_.dtype.kind
        assert wm.load(path).predict(X).tolist() == fitted.predict(X).tolist()
    assert search.best_score_ > 0.9


def test_nusvr_keeps_its_tube_on_other_rows_and_after_loading(path):
    model = wm.NuSVR().fit(X, y)
    expected = np.median(np.abs(model.predict(X) - y))
    for each in (model, assert_survives(model, X, path)):
        assert wm.margins(each, X[:20], y[:20] + 5).epsilon == pytest.approx(expected, abs=5e-3)


def test_a_study(study, patients, path):
    assert assert_survives(study, patients(), path).summary == study.summary


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda: wm.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), ValueError, "callable kernel"),
        (lambda: make_pipeline(PCA(), wm.SVC()).fit(X, y), ValueError, "PCA"),
        (lambda: PCA().fit(X), TypeError, "own estimators"),
        (wm.SVC, NotFittedError, "not fitted"),
    ],
)
def test_a_refusal_keeps_the_old_file(path, model, error, message):
    path.write_text("old")
    with pytest.raises(error, match=message):
        wm.save(model(), path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_a_failed_write_keeps_the_old_file(study, path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError("No space left on device")

    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        wm.save(study, path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "old")]


def test_damage_is_refused_or_harmless(study, patients, path):
    wm.save(study, path)
    whole, rows, refused = path.read_bytes(), patients(20), 0
    for place in range(0, len(whole), len(whole) // 150):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="cut short"):
            wm.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = wm.load(path)
        except ValueError:
            refused += 1
        else:
            np.testing.assert_array_equal(loaded.predict_proba(rows), study.predict_proba(rows))
    assert refused > 100


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda index: index.update(version=index["version"] + 1), "newer widemargin"),
        (lambda index: index.update({"class": "train"}), "damaged"),
        (lambda index: index["attributes"].update(n_features_in_=9), "damaged"),
        (lambda index: index["calibration"].update(temperature=0), "damaged"),
        (lambda index: index["decision"].update(intercepts={"$array": "pickled.npy"}), "damaged"),
    ],
)
def test_a_newer_or_inconsistent_file(path, edit, message):
    wm.save(wm.SVC(probability=True).fit(X, y), path)
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    edit(index := json.loads(members["model.json"]))
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(index)}).items():
            archive.writestr(name, content)
        with archive.open("pickled.npy", "w") as member:
            np.save(member, np.zeros(3, object))
    with pytest.raises(ValueError, match=message):
        wm.load(path)


@pytest.mark.parametrize(
    ("version", "name"),
    [(1, name) for name in ("study", "regression", "svc", "pipeline", "approximate")]
    + [(2, name) for name in ("compressed", "libsvm")]
    + [(3, name) for name in ("svc", "linear", "study")],
)
def test_released_files_still_open(version, name):
    """These files and their answers were written when their version was new. Never write them again."""
    known = json.loads((FIXTURES / f"version-{version}.json").read_text())[name]
    model = wm.load(FIXTURES / f"version-{version}-{name}.wm")
    assert hasattr(model[-1] if name == "compressed" else model, "compression_") == (name == "compressed")
    asked = known["asked"] if isinstance(known["asked"], dict) else np.array(known["asked"], float)
    assert model.predict(asked).tolist() == pytest.approx(known["predict"])
    for method in known.keys() & {"decision_function", "predict_proba"}:
        np.testing.assert_allclose(getattr(model, method)(asked), known[method], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:Unlike the training data")
def test_released_file_with_text_log_transform_and_dates_still_opens():
    expected = json.loads((FIXTURES / "version-3-columns.json").read_text())["columns"]
    study = wm.load(FIXTURES / "version-3-columns.wm")
    steps = study.model.preprocessing
    assert (steps.log_transform.indices.tolist(), steps.indicator_indices, len(steps.vectorizers)) == ([1], (2,), 1)
    np.testing.assert_allclose(study.predict(expected["asked"]), expected["predict"], rtol=1e-9)
