"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import noisy_classes

from widemargin import SVC, SVR, NuSVR, OneClassSVM

X, y = noisy_classes(60, 4)
FRAME = pd.DataFrame(X, columns=list("abcd"))


def spoiled(values, value):
    values = np.array(values, float)
    values.flat[5] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((spoiled(X, np.nan), y), "NaN"),
        ((spoiled(X, np.inf), y), "infinity"),
        ((spoiled(X, np.nan).astype(np.float32), y), "NaN"),
        ((sp.csr_array(spoiled(X, np.nan)), y), "NaN"),
        ((X * 1e200, y), "Scale the features"),
        ((X[:, 0], y), "2D array"),
        ((X[:0], y[:0]), "0 sample"),
        ((X[:, :0], y), "0 feature"),
        (([["a", "b"]] * 60, y), "could not convert"),
        ((X, y[:-1]), "60 rows and y has 59"),
        ((X, np.c_[y, y]), "1d array"),
        ((X, None), "y is None"),
        ((X, 0 * y), "1 class"),
        ((X, spoiled(y, np.nan)), "NaN"),
        ((X, y + 0.5), "continuous"),
        ((X, np.array(["a", None] * 30)), "missing labels"),
        ((X, pd.Series(["a", "b", None] * 20)), "missing labels|NaN"),
        ((X, y, spoiled(y + 1, np.nan)), "sample_weight contains NaN"),
        ((X, y, spoiled(y + 1, np.inf)), "sample_weight contains infinity"),
        ((X, y, y[:-1]), "sample_weight has shape"),
        ((X, y, 0 * y), "zero or negative weights"),
        ((X, y, y), "same class"),
        ((np.zeros((50_000, 1)), np.arange(50_000)), "regression"),
        ((np.broadcast_to(0.0, (10**9, 10**4)), np.broadcast_to(0, 10**9)), "GB of memory"),
    ],
)
def test_bad_data(arguments, cause):
    model = SVC().fit(FRAME, np.where(y, "yes", "no"))
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (SVC(C=0), "'C' parameter of SVC must be a float above 0"),
        (SVC(C=np.nan), "'C'"),
        (SVC(C="1"), "'C'"),
        (SVC(gamma=-1), "'gamma'"),
        (SVC(kernel="gaussian"), "'kernel'"),
        (SVC(degree=2.5), "'degree'"),
        (SVC(tol=0), "'tol'"),
        (SVC(n_jobs=0), "'n_jobs'"),
        (SVC(max_time=0), "'max_time'"),
        (SVC(probability="yes"), "'probability'"),
        (SVC(class_weight={0: -1}), "class_weight must be finite and not negative"),
        (SVC(multi_class="ovr", decision_function_shape="ovo"), "trains no pairs"),
        (SVC(kernel="precomputed"), "square"),
        (SVC(kernel=lambda A, B: A), "returned shape"),
        (SVC(kernel=lambda A, B: A @ B.T * np.nan), "returned NaN"),
        (SVC(kernel="poly", degree=500, gamma=100), "overflow"),
        (SVR(epsilon=-1), "'epsilon'"),
        (NuSVR(C=np.inf), "C must be finite"),
        (OneClassSVM(nu=1.5), "'nu'"),
    ],
)
def test_bad_parameters(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)
    assert not hasattr(model, "n_features_in_")


def test_bad_targets_for_regression():
    with pytest.raises(ValueError, match="y contains NaN"):
        SVR().fit(X, spoiled(y, np.nan))


@pytest.mark.parametrize(
    ("asked", "cause"), [(spoiled(X, np.nan), "NaN"), (X[:, :3], "3 features"), (X[0], "2D array")]
)
def test_bad_rows_to_predict(asked, cause):
    with pytest.raises(ValueError, match=cause):
        SVC().fit(X, y).predict(asked)


def test_columns_in_another_order_are_refused():
    with pytest.raises(ValueError, match="same order"):
        SVC().fit(FRAME, y).predict(FRAME[list("dcba")])
