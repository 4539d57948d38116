"""Where each row lies against the margin, and what that costs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_regressor

from widemargin.cluster.alignment import in_memory
from widemargin.estimators.approximate import ApproximateEstimator
from widemargin.estimators.base import KernelEstimator
from widemargin.estimators.inputs import labels, sample_weights, training_rows
from widemargin.estimators.linear import LinearSVC
from widemargin.estimators.outliers import OneClassSVM
from widemargin.inspection.duals import Objective, landmark_space, solve_dual
from widemargin.inspection.fitted import Fitted, dense
from widemargin.kernels.layout import Floats, Index
from widemargin.machine.warning import warn_caller
from widemargin.model.absent_classes import find_absent_outputs, find_filled_outputs

# For a row that clears the margin, lies on it, and breaks it.
_CLASS_ROLES = ("beyond margin", "on margin", "inside margin")
_TUBE_ROLES = ("inside tube", "on tube", "outside tube")
_NOVELTY_ROLES = ("inlier", "on boundary", "outlier")
_COLUMNS = ("rows", "score", "margin", "distance", "hinge", "dual_coef", "role")


@dataclass(frozen=True, eq=False, repr=False)
class Margins:
    """One problem's rows and totals. `pandas.DataFrame(result.table)` holds the rows.

    Attributes
    ----------
    rows : ndarray
        The rows of X that take part. The other arrays have one entry for each.
    score : ndarray
        The decision function f.
    margin : ndarray
        y·f with y as -1 or 1. For regression y - f, and for novelty detection f.
    distance : ndarray
        f / ‖w‖, the signed distance from the boundary. For regression (y - f) / ‖w‖.
    hinge : ndarray
        How far the row breaks the margin or the tube, before any squaring or weighting.
    dual_coef : ndarray or None
        The signed coefficient, which is zero unless the row is a support vector. None unless X is the training data.
    role : ndarray of str
        "beyond margin", "on margin", "inside margin" or "misclassified". For regression "inside tube", "on tube" or
        "outside tube". For novelty detection "inlier", "on boundary" or "outlier".
    norm, width : float
        ‖w‖ and 2 / ‖w‖, in the kernel's space. A tube's width is 2ε / ‖w‖, and a one-class model's is the boundary's
        distance from the origin.
    primal, dual : float or None
        The objectives, which meet at the optimum. The dual is None unless X is the training data.
    C, epsilon : float or None
        For a ν model, those that give `SVC` or `SVR` the same solution. The objectives are that model's.
    """

    rows: Index
    score: Floats
    margin: Floats
    distance: Floats
    hinge: Floats
    dual_coef: Floats | None
    role: NDArray[np.str_]
    norm: float
    width: float
    primal: float | None
    dual: float | None
    C: float | None
    epsilon: float | None

    @property
    def table(self) -> dict[str, NDArray[Any]]:
        return {name: column for name in _COLUMNS if (column := getattr(self, name)) is not None}

    @property
    def binding(self) -> NDArray[np.bool_]:
        """Which rows touch or break the margin."""
        return ~np.isin(self.role, [roles[0] for roles in (_CLASS_ROLES, _TUBE_ROLES, _NOVELTY_ROLES)])

    def __repr__(self) -> str:
        totals = {name: getattr(self, name) for name in ("width", "primal", "dual")}
        roles = (f"{count:,} {role}" for role, count in zip(*np.unique(self.role, return_counts=True), strict=True))
        shown = (f"{name}={value:.6g}" for name, value in totals.items() if value is not None)
        return f"<Margins: {', '.join(shown)}; {', '.join(roles) or 'no rows'}>"


def margins(model: Any, X: Any, y: Any = None, *, sample_weight: Any = None, C: float | None = None) -> Any:
    """Give each row's score, distance, loss, coefficient and role, and the model's margin width and objectives.

    Parameters
    ----------
    model : fitted estimator, pipeline or search, or a pair (w, b)
        A pair is the linear classifier `X @ w + b`, positive for the larger of two labels.
    X : array, sparse matrix or data frame
        The training rows, in their order, or any others. Only the training rows have dual coefficients.
    y : array of shape (n_samples,), default=None
        The labels or targets. A one-class model needs none.
    sample_weight : array of shape (n_samples,), default=None
        The weights that the fit had.
    C : float, default=None
        The price of a margin error for a pair (w, b). None is 1.

    Returns
    -------
    margins : Margins, or dict of Margins
        With more than two classes, one for each problem: under `(positive, negative)` for a pair of classes, or under
        the class that is set against the rest. Crammer and Singer's objective is one problem.
    """
    by_hand = isinstance(model, tuple | list)
    if C is not None and not (by_hand and C > 0):
        raise ValueError("C must be above 0, and is only for a (w, b) given by hand. A fitted model has its own.")
    X, y, sample_weight = in_memory(X, y, sample_weight)
    fitted = Fitted(_by_hand(model, X, y, C or 1.0)) if by_hand else Fitted.of(model)
    inspection = Inspection(fitted, fitted.features(X), y, sample_weight)
    results = [
        replace(each, primal=inspection.primal(each, each.norm**2 / 2)) if by_hand else inspection.completed(each, k)
        for k, each in enumerate(inspection.placed())
    ]
    return results[0] if len(results) == 1 else dict(zip(fitted.keys, results, strict=True))


def _by_hand(model: Any, X: Any, y: Any, C: float) -> LinearSVC:
    if len(model) != 2 or np.size(model[1]) != 1 or not np.isfinite(np.append(*model)).all():
        raise ValueError("A model given by hand is a pair (w, b): a finite weight for each feature, and one number.")
    svm = LinearSVC(loss="hinge", C=C, fit_intercept=False, tol=1e-9)
    svm.coef_, svm.intercept_ = np.ravel(model[0]).astype(np.float64)[None], np.ravel(model[1])
    n_rows, n_features = training_rows(svm, X).shape
    if n_features != svm.coef_.size:
        raise ValueError(f"X has {n_features} features, and w has {svm.coef_.size}.")
    svm.classes_ = labels(svm, y, n_rows)[0]
    if len(svm.classes_) != 2:
        raise ValueError(f"A pair (w, b) splits two classes, and y has {len(svm.classes_)}.")
    return svm


def _tube_of(residuals: Floats, weights: Floats, nu: float) -> float:
    """The narrowest tube that leaves out at most a share ν of the weight, which is what `NuSVR` chooses."""
    order = np.argsort(-np.abs(residuals))
    outside = np.searchsorted(np.cumsum(weights[order]), nu * weights.sum(), side="right")
    return float(np.append(np.abs(residuals[order]), 0.0)[outside])


class Inspection:
    """A model on some rows. Placing them is quick; completing a problem may solve its dual."""

    def __init__(self, fitted: Fitted, features: Any, y: Any, sample_weight: Any = None) -> None:
        self.fitted, self.features, self.svm = fitted, features, fitted.svm
        self.scores, self.squares = fitted.scores(features), fitted.squared_norms(features)
        self.objective, n = Objective.of(self.svm), self.scores.shape[1]
        self.novelty, self.joint = isinstance(self.svm, OneClassSVM), self.objective.joint and len(self.scores) > 1
        self.y: NDArray[Any] = np.zeros(n) if self.novelty else fitted.targets(y, n)
        self.given = sample_weights(sample_weight, n)
        if fitted.is_from_libsvm and is_regressor(self.svm):
            name = "epsilon" if hasattr(self.svm, "epsilon") else "nu"
            if (value := getattr(self.svm, name)) == getattr(type(self.svm)(), name):
                message = f"A LIBSVM file holds no {name}, so the tube is that of {name}={value}. Use set_params."
                warn_caller(message)
        self.by_class = None if self.svm._voting is None else self._class_weights()
        # A kernel fit's promise is in the units of the scores. Other fits bound their objective only.
        self.slack = 2 * (self.svm.tol if isinstance(self.svm, KernelEstimator) else min(10 * self.svm.tol, 1e-3))

    @cached_property
    def on_training_rows(self) -> bool:
        return self.fitted.was_trained_on(self.features)

    @cached_property
    def _space(self) -> tuple[Any, float]:
        """Rows on which the model is linear, and the value of its constant feature."""
        if not isinstance(self.svm, ApproximateEstimator):
            return self.features, self.objective.bias
        return landmark_space(self.fitted, self.features) if self.on_training_rows else (None, 0.0)

    @cached_property
    def _is_absent(self) -> NDArray[np.bool_]:
        """Which outputs belong to a one-vs-rest class that had zero weight in training."""
        decision, voting = self.svm._decision, self.svm._voting
        if voting is None or not voting.against_rest:
            return np.zeros(len(self.scores), bool)
        return find_filled_outputs(self.scores) | find_absent_outputs(voting, decision.intercepts)

    def _class_weights(self) -> Floats:
        svm, n = self.svm, len(self.svm.classes_)
        if hasattr(svm, "class_weight_"):
            return svm.class_weight_
        if svm.class_weight != "balanced":
            return np.array([(svm.class_weight or {}).get(label, 1.0) for label in svm.classes_.tolist()])
        totals = np.bincount(self.y, self.given if isinstance(svm, LinearSVC) else None, n)
        return np.divide(totals.mean(), totals, out=np.zeros(n), where=totals > 0)

    def _targets(self, output: int) -> Floats:
        if self.by_class is None or self.joint:
            return self.y
        return np.where(self.y == self.svm._voting.positive[output], 1.0, -1.0)

    def _weights(self, output: int) -> Floats:
        if self.by_class is None:
            return self.given
        if isinstance(self.svm, LinearSVC) and len(self.scores) > 1 and not self.joint:
            return self.given * np.where(self.y == output, self.by_class[output], 1.0)
        return self.given * self.by_class[self.y]

    def placed(self) -> list[Margins]:
        """Each problem's rows, without coefficients or objectives."""
        return [self._place_jointly()] if self.joint else [self._place(k) for k in range(len(self.scores))]

    def _place(self, output: int) -> Margins:
        svm, voting, rows, epsilon = self.svm, self.svm._voting, np.arange(len(self.y)), None
        if voting is not None and voting.by_pairs:
            rows = np.flatnonzero((self.y == voting.positive[output]) | (self.y == voting.negative[output]))
        score, targets, square = self.scores[output, rows], self._targets(output)[rows], self.squares[output]
        if self.novelty:
            margin, breach, span, roles = score, -score, -svm.intercept_[0], _NOVELTY_ROLES
        elif is_regressor(svm):
            margin = targets - score
            epsilon = svm.epsilon if hasattr(svm, "epsilon") else svm._fitted_epsilon
            epsilon = _tube_of(margin, self.given, svm.nu) if epsilon is None else max(float(epsilon), 0.0)
            breach, span, roles = np.abs(margin) - epsilon, 2 * epsilon, _TUBE_ROLES
        else:
            margin, breach, span, roles = targets * score, 1 - targets * score, 2.0, _CLASS_ROLES
        role = np.array(roles, "U13")[(breach >= -self.slack).astype(int) + (breach > self.slack)]
        if voting is not None:
            role[(score >= 0) != (targets > 0)] = "misclassified"
        with np.errstate(divide="ignore", invalid="ignore"):  # A constant has norm 0, and an indefinite kernel none.
            norm = np.sqrt(square)
            distance, width = (score if epsilon is None else margin) / norm, float(span / norm)
        C: Any = getattr(svm, "C", 1.0 if self.novelty else None)
        if self.fitted.is_from_libsvm or (self.novelty and hasattr(svm, "compression_")):
            C = None  # The objective is unknown, or the coefficients no longer have its sum.
        C = 2 * C if self.objective.joint else C  # With two classes, that objective is the hinge's at twice the C.
        hinge = np.maximum(breach, 0.0)
        return Margins(rows, score, margin, distance, hinge, None, role, float(norm), width, None, None, C, epsilon)

    def _place_jointly(self) -> Margins:
        """A row's score is its own class's lead over the best other. The width is the narrowest between two classes."""
        rows, weights = np.arange(len(self.y)), dense(self.svm.coef_)
        rivals = np.where(np.arange(len(weights))[:, None] == self.y, -np.inf, self.scores).argmax(axis=0)
        lead, products = self.scores[self.y, rows] - self.scores[rivals, rows], weights @ weights.T
        apart = np.sqrt(np.abs(self.squares[:, None] + self.squares - 2 * products))
        role = np.array((*_CLASS_ROLES, "misclassified"))[3 - np.digitize(lead, [0, 1 - self.slack, 1 + self.slack])]
        with np.errstate(divide="ignore", invalid="ignore"):
            distance, width = lead / apart[self.y, rivals], float(2 / apart.max())
        hinge, norm = np.maximum(1 - lead, 0.0), math.sqrt(self.squares[~self._is_absent].sum())
        return Margins(rows, lead, lead, distance, hinge, None, role, norm, width, None, None, self.svm.C, None)

    def primal(self, placed: Margins, penalty: float, output: int = 0) -> float:
        assert placed.C is not None
        # A hard margin pays nothing for a breach that is within the solver's tolerance.
        losses = np.where(placed.hinge > self.slack, placed.hinge, 0.0) if math.isinf(placed.C) else placed.hinge
        weights = self._weights(output)[placed.rows]
        total = float(weights @ np.where(weights > 0, losses, 0.0) ** (1 + self.objective.squared))
        return float(penalty + (placed.C * total if total else 0.0))

    def completed(self, placed: Margins, output: int) -> Margins:
        if not self.joint and self._is_absent[output]:  # No problem was solved, so there is no objective.
            return placed
        return (self._from_coefficients if isinstance(self.svm, KernelEstimator) else self._from_dual)(placed, output)

    def _from_coefficients(self, placed: Margins, output: int) -> Margins:
        svm, rows, half = self.svm, placed.rows, float(self.squares[output]) / 2
        weights, own = self._weights(output)[rows], self.fitted.coef[[output]]
        # The one-class objective also rewards the boundary's distance from the origin.
        penalty = half + (svm.intercept_[0] * own.sum() if self.novelty else 0.0)
        if not self.on_training_rows:
            return placed if placed.C is None else replace(placed, primal=self.primal(placed, penalty, output))
        spread = np.zeros(len(self.y))
        spread[svm.support_[own.indices]] = own.data
        coef = spread[rows]
        if placed.C is None:
            placed = replace(placed, C=float(np.abs(coef).sum() / (svm.nu * weights.sum() or 1.0)))
        costs = np.where(weights > 0, placed.C or 0.0, 0.0) * weights
        breaking = placed.hinge > 2 * self.slack
        fits = (np.abs(coef) <= costs * (1 + 1e-6)).all() and np.allclose(np.abs(coef[breaking]), costs[breaking], 1e-6)
        if own.nnz and not (fits or svm.fit_status_):
            message = "The coefficients do not suit these targets and weights. Pass the fit's own y and sample_weight."
            warn_caller(message)
        dual = self.objective.earned(coef, self._targets(output)[rows], costs, placed.epsilon or 0.0) - half
        return replace(placed, dual_coef=coef, primal=self.primal(placed, penalty, output), dual=dual)

    def _from_dual(self, placed: Margins, output: int) -> Margins:
        svm, objective, targets, weights = self.svm, self.objective, self._targets(output), self._weights(output)
        own, approximate = ~self._is_absent if self.joint else [output], isinstance(svm, ApproximateEstimator)
        space, bias = self._space
        level = float(np.average(targets, weights=weights)) if approximate and is_regressor(svm) else 0.0
        constants = (svm._decision.intercepts[own] - level) / (bias or np.inf)
        penalty = (self.squares[own].sum() + constants @ constants) / 2
        if objective.l1:
            penalty = abs(svm._decision.weights[own]).sum() + np.abs(constants).sum()
        placed = replace(placed, primal=(primal := self.primal(placed, penalty, output)))
        if space is None or len(np.unique(targets[weights > 0])) < 2:
            return placed
        objective, costs = objective._replace(bias=bias, joint=self.joint), (placed.C or 0.0) * weights
        coef, dual = solve_dual(objective, space, targets - level, costs, placed.epsilon)
        if primal - dual > max(2 * svm.tol, 1e-5) * primal:  # The model is not the solution for these rows.
            return placed
        free = (np.abs(coef) > 1e-3 * costs) & (np.abs(coef) < (1 - 1e-3) * costs) & (not objective.squared)
        role = np.where(free, (_CLASS_ROLES if placed.epsilon is None else _TUBE_ROLES)[1], placed.role)
        return replace(placed, dual_coef=coef, dual=dual, role=role)
