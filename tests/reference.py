"""Slow float64 twins of the fast paths, built from a model's public attributes alone."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import make_classification


def dense(X):
    return np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)


def kernel_values(name, A, B, gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A), dense(B)
    if name == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if name == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + coef0
    return inner**degree if name == "poly" else np.tanh(inner)


def _gamma(model, X):
    if model.gamma != "scale":
        return 1 / X.shape[1] if model.gamma == "auto" else model.gamma
    variance = X.multiply(X).mean() - X.mean() ** 2 if sp.issparse(X) else dense(X).var()
    return 1 / (X.shape[1] * variance) if variance else 1.0


def support_kernel(model, asked, X, kernel):
    """K(asked, support vectors) in blocks of rows, for a model that was fitted on X."""
    if callable(model.kernel) or model.kernel == "precomputed":
        yield dense(model.kernel(asked, X) if callable(model.kernel) else asked)[:, model.support_]
        return
    vectors, numbers = X[model.support_], (_gamma(model, X), model.degree, model.coef0)
    for start in range(0, asked.shape[0], 1000):
        yield kernel(model.kernel, asked[start : start + 1000], vectors, *numbers)


def problems(model, y):
    """For each output: its coefficient for every training row, and each row's sign (0 if it takes no part)."""
    dual, n = dense(model.dual_coef_), model.shape_fit_[0]
    packed = np.zeros((len(dual), n))
    packed[:, model.support_] = dual
    if not hasattr(model, "classes_"):
        return [(packed[0], np.ones(n))]
    label, k = np.searchsorted(model.classes_, y), len(model.classes_)
    if k == 2:
        return [(packed[0], 2.0 * label - 1)]
    if getattr(model, "multi_class", "ovo") == "ovr":
        return [(packed[i], 2.0 * (label == i) - 1) for i in range(k)]
    return [
        (packed[j - 1] * (label == i) + packed[i] * (label == j), 1.0 * (label == i) - (label == j))
        for i, j in zip(*np.triu_indices(k, 1), strict=True)
    ]


def scores(model, asked, X, y, kernel=kernel_values):
    coef = np.column_stack([coef for coef, _ in problems(model, y)])
    blocks = support_kernel(model, asked, X, kernel)
    return np.vstack([block @ coef[model.support_] for block in blocks]) + model.intercept_


def _breach(precision, residual, coef, low, high, total=0.0, tube=0.0):
    """The worst breach of one problem's optimality conditions, intercept included. The constraints must hold."""
    size = np.abs(coef).max() + 1e-300
    edge = precision * np.minimum(high - low, size)
    assert (coef >= low - edge).all()
    assert (coef <= high + edge).all()
    assert abs(coef.sum() - total) <= precision * size * len(coef) ** 0.5
    rise = np.where(coef < high - edge, residual - np.where(coef < -edge, -tube, tube), -np.inf).max()
    fall = np.where(coef > low + edge, residual + np.where(coef > edge, -tube, tube), np.inf).min()
    return max(rise - fall, rise, -fall)


def kkt_gap(model, X, y=None, weights=None, kernel=kernel_values, precision=1e-9):
    """In the units of the decision function. The constraints must hold to `precision`."""
    weights = np.ones(model.shape_fit_[0]) if weights is None else np.asarray(weights, float)
    if getattr(model, "class_weight", None) is not None:
        weights = weights * model.class_weight_[np.searchsorted(model.classes_, y)]
    gaps, name = [], type(model).__name__
    for (coef, sign), score in zip(problems(model, y), scores(model, X, X, y, kernel).T, strict=True):
        used = (sign != 0) & (weights > 0)
        assert not coef[~used].any()
        coef, sign, score, w = coef[used], sign[used], score[used], weights[used]
        if name == "OneClassSVM":
            gaps.append(_breach(precision, -score, coef, 0 * w, w, total=model.nu * w.sum()))
        elif name == "SVR":
            gaps.append(_breach(precision, y[used] - score, coef, -model.C * w, model.C * w, tube=model.epsilon))
        elif name == "NuSVR":
            gaps.append(_nu_regression_breach(precision, model, y[used] - score, coef, w))
        elif np.ptp(sign):
            bound = w * (np.abs(coef).sum() / (model.nu * w.sum()) if name == "NuSVC" else model.C)
            gaps.append(
                _breach(precision, sign - score, coef, np.where(sign < 0, -bound, 0), np.where(sign > 0, bound, 0))
            )
    return max(gaps)


def _nu_regression_breach(precision, model, residual, coef, w):
    """The tube is not an attribute, so the best one is taken. It must be zero if the budget is not used up."""
    bound, budget = model.C * w, model.C * model.nu * w.sum()
    assert np.abs(coef).sum() <= budget * (1 + precision)
    tube = 0.0
    if np.abs(coef).sum() > budget * (1 - precision):
        inside = np.abs(residual)[np.abs(coef) < bound * (1 - precision)].max(initial=0)
        tube = (inside + np.abs(residual)[coef != 0].min()) / 2
    return _breach(precision, residual, coef, -bound, bound, tube=tube)


def noisy_classes(n, features=8, classes=2, seed=0):
    X, y = make_classification(
        n,
        features,
        n_informative=min(features, 6),
        n_redundant=0,
        n_classes=classes,
        n_clusters_per_class=2 if classes < 9 else 1,
        flip_y=0.05,
        random_state=seed,
    )
    return X / X.std(axis=0), y
