"""Model files, out and in, against LIBSVM's own programs."""

import pickle
import re

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone, is_classifier
from sklearn.datasets import dump_svmlight_file, make_blobs
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

ALL, CODES = make_blobs(1200, 4, centers=4, center_box=(-1, 1), random_state=1)
ALL[np.abs(ALL) < 0.2] = 0
X, NEW, CODES = ALL[:150], ALL[150:], CODES[:150]
VALUES = np.sin(X[:, 0]) + X[:, 1] / 2
TINY = "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 2\ntotal_sv 2\nrho 0.25\nlabel 1 -1\nnr_sv 1 1\nSV\n"
TINY += "1 1:1 3:2 \n-1 2:1 \n"


def labels(n_classes):
    """In an order of appearance that is not sorted."""
    first = np.argsort(np.argsort(np.unique(CODES, return_index=True)[1]))
    return np.array([7, -2, 30, 3])[first[CODES] % n_classes]


@pytest.fixture
def svm_predict(program, tmp_path):
    def predict(model_file, rows=NEW, probability=False):
        dump_svmlight_file(rows, np.zeros(len(rows)), str(tmp_path / "new"), zero_based=False)
        program("svm-predict", "-b", int(probability), tmp_path / "new", model_file, tmp_path / "answers")
        if not probability:
            return np.loadtxt(tmp_path / "answers")
        header, *lines = (tmp_path / "answers").read_text().splitlines()
        return np.loadtxt(lines)[:, 1 + np.argsort(list(map(int, header.split()[1:])))]

    return predict


def assert_same(model, model_file, svm_predict):
    np.testing.assert_allclose(model.predict(NEW), svm_predict(model_file), rtol=0, atol=1e-10)
    if hasattr(model, "predict_proba"):  # LIBSVM stops coupling early, and prints six digits.
        error = 1e-5 if len(model.classes_) == 2 else 5e-3
        np.testing.assert_allclose(model.predict_proba(NEW), svm_predict(model_file, probability=True), atol=error)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (wm.SVC(probability=True, random_state=0), labels(2)),
        (wm.SVC(), labels(4)),
        (wm.NuSVC(nu=0.78), labels(4)),
        (wm.SVR(), VALUES),
        (wm.NuSVR(), VALUES),
        (wm.OneClassSVM(), None),
        (wm.ApproximateSVC(n_components=20), labels(2).astype(float)),
        (wm.ApproximateSVR(n_components=20), VALUES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_svm_predict_runs_what_we_write(model, y, kernel, svm_predict, tmp_path):
    model = clone(model).set_params(kernel=kernel, gamma=0.1, coef0=0.2).fit(X, y)
    wm.export(model, tmp_path / "model", "libsvm")
    assert_same(model, tmp_path / "model", svm_predict)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_export_reports_the_temperature_that_the_file_lacks(kernel, svm_predict, tmp_path):
    model = wm.SVC(kernel=kernel, gamma=0.1, coef0=0.2, probability=True, random_state=0).fit(X, labels(4))
    with pytest.warns(UserWarning, match="cannot hold the temperature") as caught:
        exported = wm.export(model, tmp_path / "model", "libsvm", X=NEW[:800])
    assert model.predict(NEW).tolist() == svm_predict(tmp_path / "model").tolist()
    difference = wm.from_libsvm(tmp_path / "model").predict_proba(NEW[:800]) - model.predict_proba(NEW[:800])
    assert exported.difference.probability >= 0.9 * np.abs(difference).max()
    powers = svm_predict(tmp_path / "model", probability=True) ** float(
        re.search(r"power (\S+)", str(caught[0].message))[1]
    )
    np.testing.assert_allclose(powers / powers.sum(axis=1, keepdims=True), model.predict_proba(NEW), atol=5e-3)


@pytest.mark.parametrize("rho", [0, 1])
def test_one_class_score_of_zero_is_an_outlier_as_in_libsvm(rho, svm_predict, tmp_path):
    text = f"svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho {rho}\nSV\n1 1:1 \n"
    (tmp_path / "theirs").write_text(text)
    model, rows = wm.from_libsvm(tmp_path / "theirs"), rho + np.array([[-1.0], [0], [1]])
    wm.export(model, tmp_path / "again", "libsvm")
    for name in ("theirs", "again"):
        assert model.predict(rows).tolist() == svm_predict(tmp_path / name, rows).tolist() == [-1, -1, 1]


@pytest.mark.parametrize("model", [wm.LinearSVC(probability=True), wm.LinearSVR(), wm.SVC(kernel="linear")], ids=str)
def test_a_linear_model_takes_its_scaler_along(model, svm_predict, tmp_path):
    model = make_pipeline(StandardScaler(), model).fit(3 * X + 1, labels(2) if is_classifier(model) else VALUES)
    wm.export(model, tmp_path / "model", "libsvm")
    assert_same(model, tmp_path / "model", svm_predict)


@pytest.mark.parametrize("model", [wm.LinearSVC(fit_intercept=False), wm.SVC(kernel="linear")], ids=str)
def test_a_score_of_zero(model, svm_predict, tmp_path):
    model, zero = model.fit([[-1.0], [1.0]], [4, 9]), np.zeros((2, 1))
    wm.export(model, tmp_path / "model", "libsvm")
    assert svm_predict(tmp_path / "model", zero).tolist() == model.predict(zero).tolist()
    assert wm.from_libsvm(tmp_path / "model").predict(zero).tolist() == model.predict(zero).tolist()


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize(
    ("options", "y"),
    [
        ("-s 0 -b 1", labels(2)),
        ("-s 0 -b 1", labels(4)),
        ("-s 1 -n 0.9", -labels(2)),
        ("-s 2", VALUES),
        ("-s 3", VALUES),
        ("-s 4", VALUES),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_we_run_what_svm_train_writes(options, y, kernel, program, svm_predict, tmp_path):
    dump_svmlight_file(X, y, str(tmp_path / "data"), zero_based=False)
    program("svm-train", *options.split(), "-t", kernel, "-r", 0.2, tmp_path / "data", tmp_path / "theirs")
    wm.save(wm.from_libsvm(tmp_path / "theirs"), tmp_path / "saved.wm")
    model = pickle.loads(pickle.dumps(wm.load(tmp_path / "saved.wm")))
    assert_same(model, tmp_path / "theirs", svm_predict)
    wm.export(model, tmp_path / "again", "libsvm")
    assert_same(model, tmp_path / "again", svm_predict)


def test_tied_votes_follow_the_files_order(program, svm_predict, ship, tmp_path):
    dump_svmlight_file(X, labels(4), str(tmp_path / "data"), zero_based=False)
    program("svm-train", "-c", 30, tmp_path / "data", tmp_path / "theirs")
    model = wm.from_libsvm(tmp_path / "theirs")
    by_sorted_order = model.classes_[model.decision_function(NEW).round().argmax(axis=1)]
    assert (model.predict(NEW) != by_sorted_order).sum() > 5
    assert_same(model, tmp_path / "theirs", svm_predict)
    ship(model, NEW, precision="double")


@pytest.mark.parametrize(
    ("model", "y", "lost"),
    [
        (make_pipeline(SimpleImputer(), StandardScaler(), wm.SVC()), labels(2), "imputing, scaling"),
        (wm.LinearSVC(), labels(4), "one-against-rest"),
        (wm.SVC(break_ties=True), labels(4), "break_ties"),
        (wm.SVC(), labels(2).astype(str), "not whole numbers"),
        (wm.SVC(), labels(2) * 2**31, "not whole numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_format_cannot_hold_is_named(model, y, lost, tmp_path):
    with pytest.raises(ValueError, match=lost):
        wm.export(model.fit(X, y), tmp_path / "model", "libsvm")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "model").write_bytes(text.encode())
        return wm.from_libsvm(tmp_path / "model", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [TINY, "\ufeff" + TINY.replace("\n", "\r\n"), TINY.replace(" ", "\t "), TINY.replace("\n", "\n\n"), TINY[:-2]],
)
def test_a_file_however_it_was_saved(read, text):
    assert read(text).decision_function([[1, 0, 2]]) == pytest.approx(1 - np.exp(-3) - 0.25)


def test_width_and_first_index(read):
    assert [read(TINY, **each).n_features_in_ for each in ({}, {"n_features": 9}, {"zero_based": True})] == [3, 9, 4]
    assert read(TINY.replace("1:1", "0:1")).support_vectors_.tolist() == [[0, 0, 1, 0], [1, 0, 0, 2]]
    assert sp.issparse(read(TINY.replace("3:2", "2000000000:2")).support_vectors_)
    with pytest.raises(ValueError, match="more than n_features=2"):
        read(TINY, n_features=2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-1 2:1 \n", "", "cut short"),
        ("rbf", "precomputed", "precomputed"),
        ("svm_type c_svc", "solver_type L2R_LR", "LIBLINEAR"),
        ("gamma 0.5\n", "", "no `gamma` line"),
        ("0.5", "0,5", "`gamma` should have 1 number"),
        ("0.25", "nan", "`rho`"),
        ("nr_class 2", "nr_class 999999999", "`rho`"),
        ("nr_class 2", "nr_class 1", "nr_class is 1"),
        ("nr_sv 1 1", "nr_sv 2 1", "add up"),
        ("label 1 -1", "label 1 1", "repeat"),
        ("1:1 3:2", "3:2 1:1", "line 10"),
        ("2:1", "2:inf", "line 11"),
        ("-1 2:1", "2:1", "line 11"),
        (TINY, "+1 1:0.5 2:1\n", "line 1"),
        (TINY, "", "no `svm_type`"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(read, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(TINY.replace(old, new))
