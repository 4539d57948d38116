"""Plain float64 twins of the linear objectives, and a general-purpose solver for their duals."""

import numpy as np
from reference import dense
from scipy.optimize import minimize


def weights_of(model):
    """One row for each output, ending in the weight of the constant feature."""
    coef = np.atleast_2d(dense(model.coef_))
    return np.column_stack([coef, np.zeros(len(coef)) + model.intercept_ / model.intercept_scaling])


def objective(model, X, y, sample_weight=None):
    """Of a fitted LinearSVC or LinearSVR, ours or scikit-learn's."""
    weights, scores = weights_of(model), dense(X) @ np.atleast_2d(dense(model.coef_)).T + model.intercept_
    costs = model.C * (np.ones(len(y)) if sample_weight is None else sample_weight)
    power = 2 if model.loss.startswith("squared") else 1
    if not hasattr(model, "classes_"):
        return (weights**2).sum() / 2 + costs @ np.maximum(abs(y - scores[:, 0]) - model.epsilon, 0) ** power
    own = y[:, None] == model.classes_
    by_class = own @ np.array([(model.class_weight or {}).get(label, 1.0) for label in model.classes_])
    binary = len(model.classes_) == 2
    if model.multi_class == "crammer_singer":
        if binary:
            weights, scores = np.vstack([-weights, weights]) / 2, np.hstack([-scores, scores]) / 2
        return (weights**2).sum() / 2 + costs * by_class @ ((scores + ~own).max(axis=1) - scores[own])
    own = own[:, 1:] if binary else own
    losses = np.maximum(1 - np.where(own, scores, -scores), 0) ** power
    penalty = abs(weights).sum() if model.penalty == "l1" else (weights**2).sum() / 2
    return penalty + (costs @ (losses * np.where(own | binary, by_class[:, None], 1))).sum()


def dual_optimum(K, targets, low, high, epsilon=0.0, ridge=0.0):
    """Maximise `targets·a - epsilon ‖a‖₁ - ½ aᵀ(K + ridge)a` over a box, with `a` split by sign."""
    n = len(targets)

    def negated(parts):
        a = parts[:n] - parts[n:]
        slope = K @ a + ridge * a - targets
        return a @ (slope - targets) / 2 + epsilon * parts.sum(), np.concatenate([slope, -slope]) + epsilon

    bounds = [(0, bound) for bound in np.concatenate([high, -low])]
    options = {"ftol": 1e-15, "gtol": 1e-10, "maxiter": 20000, "maxfun": 50000}
    return -minimize(negated, np.zeros(2 * n), jac=True, bounds=bounds, method="L-BFGS-B", options=options).fun
