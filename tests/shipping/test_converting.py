import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import svm
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ALL, y = make_blobs(300, 4, centers=4, center_box=(-2, 2), random_state=0)
X, NEW, y = ALL[:150], ALL[150:], y[:150]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, lambda X: pd.DataFrame(X, columns=list("abcd"))])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (svm.SVC(probability=True, random_state=0), 2),
        (svm.SVC(probability=True, random_state=0, kernel="poly", gamma="auto", break_ties=True), 4),
        (svm.SVC(kernel="linear"), 4),
        (svm.NuSVC(kernel="sigmoid", gamma=0.01, decision_function_shape="ovo"), 4),
        (svm.SVR(), 4),
        (svm.NuSVR(kernel="linear"), 4),
        (svm.OneClassSVM(), 4),
        (svm.LinearSVC(), 2),
        (svm.LinearSVC(fit_intercept=False), 4),
        (svm.LinearSVR(C=0.01), 4),
    ],
    ids=str,
)
def test_a_converted_model_is_the_same_model(model, n_classes, form, tmp_path):
    theirs = clone(model).fit(form(X), np.array(list("dbca"))[y % n_classes] if is_classifier(model) else y)
    wm.save(wm.from_sklearn(theirs), tmp_path / "model.wm")
    ours, asked = pickle.loads(pickle.dumps(wm.load(tmp_path / "model.wm"))), form(NEW)
    assert type(ours) is getattr(wm, type(theirs).__name__)
    assert ours.predict(asked).tolist() == pytest.approx(theirs.predict(asked).tolist())
    for method, error in {"decision_function": 1e-9, "score_samples": 1e-9, "predict_proba": 1e-2}.items():
        if hasattr(theirs, method):
            np.testing.assert_allclose(getattr(ours, method)(asked), getattr(theirs, method)(asked), atol=error)
    for name in ("support_", "support_vectors_", "n_support_", "dual_coef_", "coef_", "intercept_", "probA_", "probB_"):
        if hasattr(theirs, name) and (is_classifier(model) or not name.startswith("prob")):
            pair = (getattr(each, name) for each in (ours, theirs))
            np.testing.assert_allclose(*(a.toarray() if sp.issparse(a) else a for a in pair), atol=1e-9, err_msg=name)


def test_a_search_over_a_pipeline_exports_directly(ship):
    search = GridSearchCV(make_pipeline(StandardScaler(), svm.SVC()), {"svc__C": [1, 10]}).fit(X, y)
    exported = ship(search, NEW)
    np.testing.assert_allclose(exported.model.decision_function(NEW), search.decision_function(NEW), atol=1e-9)


def test_no_support_vectors():
    theirs = svm.SVR(epsilon=10).fit(X, y)
    assert wm.from_sklearn(theirs).predict(NEW).tolist() == theirs.predict(NEW).tolist()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (lambda: svm.SVC(kernel="precomputed").fit(X @ X.T, y), ValueError, "precomputed kernel"),
        (lambda: svm.SVC(kernel=lambda a, b: a @ b.T).fit(X, y), ValueError, "callable kernel"),
        (lambda: svm.SVC().fit(X, y, sample_weight=1.0 * (y != 1)), ValueError, "weight 0"),
        (svm.SVC, NotFittedError, "not fitted"),
        (StandardScaler, TypeError, "StandardScaler"),
    ],
)
def test_refusals(model, error, message):
    with pytest.raises(error, match=message):
        wm.from_sklearn(model())
