"""Tune a model on the training part, and fit what follows its scores from the out-of-fold ones."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.pipeline import Pipeline

from widemargin.estimators.approximate import ApproximateSVC, ApproximateSVR
from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR
from widemargin.estimators.outliers import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.kernels.layout import Floats
from widemargin.model.calibration import fit_sigmoids
from widemargin.model.calibration_fitting import fit_calibration
from widemargin.model.threshold import Threshold
from widemargin.model.voting import Voting
from widemargin.model.whole import CLASSIFICATION, REGRESSION, Answers, Head
from widemargin.search.grid import SVMSearchCV
from widemargin.study.options import Options
from widemargin.study.preparing import Preparer
from widemargin.study.selection import select_preprocessing
from widemargin.study.splitting import Fold

NOVEL_SHARE = 0.05
_STEP = "svm__"
_RANKING_SCORINGS = {"auc": "roc_auc", "average_precision": "average_precision"}


@dataclass(frozen=True, eq=False)
class Training:
    """The training part."""

    task: str
    raw: Any
    y: NDArray[Any]
    levels: NDArray[np.intp]
    folds: list[Fold]
    class_weights: Floats
    metric: str | None = None
    preparer_params: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def scoring(self) -> str:
        """Labels come from probabilities and a threshold, so two classes are tuned for their probabilities."""
        if self.metric == "mae":
            return "neg_mean_absolute_error"
        if self.task == REGRESSION:
            return "r2" if min(len(held) for _, held in self.folds) >= 10 else "neg_mean_squared_error"
        n_classes = len(self.class_weights)
        everywhere = all(len(np.unique(self.y[held])) == n_classes for _, held in self.folds)
        if everywhere and n_classes == 2:
            default = "weighted_brier_skill" if np.ptp(self.class_weights) else "brier_skill"
            return _RANKING_SCORINGS.get(self.metric or "", default)
        return "balanced_accuracy" if np.ptp(self.class_weights) else "accuracy"


@dataclass(frozen=True, eq=False)
class Tuned:
    pipeline: Pipeline
    head: Head
    held_out: Floats
    """Out-of-fold scores, one row for each output. NaN for a row that was never held out."""
    search: SVMSearchCV | None

    def held_answers(self, rows: NDArray[np.intp]) -> Answers:
        return self.head.answers(self.held_out[:, rows])

    @property
    def params(self) -> dict[str, Any]:
        """The settings that bear on this model. ε is in the target's units."""
        svm = self.pipeline[-1]
        kernel = getattr(svm, "kernel", "linear")
        params = {"model": type(svm).__name__, "kernel": kernel}
        names = ["C", "nu", "n_components", *{"poly": ["degree", "coef0"], "sigmoid": ["coef0"]}.get(kernel, [])]
        params |= {name: np.asarray(getattr(svm, name)).item() for name in names if hasattr(svm, name)}
        if kernel != "linear":
            params["gamma"] = float(svm._gamma)
        if hasattr(svm, "epsilon"):
            params["epsilon"] = svm.epsilon * self.head.scale
        if self.head.voting is not None and self.head.voting.n_classes > 2:
            params["multi_class"] = "ovr" if self.head.voting.against_rest else "ovo"
        return params


def _given(options: Options, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names if options.has(name)}


def _weighting(training: Training) -> dict[str, Any]:
    weights = training.class_weights
    if not (len(weights) and np.ptp(weights)):
        return {}
    # "balanced" is computed again in each fold. With a small C, the least imbalance would move the intercept to ±1.
    is_balanced = np.allclose(weights * np.bincount(training.y), len(training.y) / len(weights))
    return {"class_weight": "balanced" if is_balanced else dict(enumerate(weights.tolist()))}


def _estimator(training: Training, options: Options) -> Any:
    settings = _given(options, "C", "nu", "kernel", "gamma", "degree", "coef0") | _weighting(training)
    if options.kernel == "poly":
        settings.setdefault("coef0", 1.0)  # With 0, the kernel has no terms of lower degree.
    if options.epsilon is not None:
        settings["epsilon"] = options.epsilon / float(training.y.std())
    regression = training.task == REGRESSION
    if options.approximate:
        if options.multi_class == "ovo":
            raise ValueError("--approximate trains each class against the rest, so --multi-class cannot be ovo.")
        settings |= {} if options.approximate is True else {"n_components": options.approximate}
        return (ApproximateSVR if regression else ApproximateSVC)(random_state=options.seed, **settings)
    if regression:
        return (NuSVR if options.has("nu") else SVR)(**settings)
    return (NuSVC if options.has("nu") else SVC)(**settings, **_given(options, "multi_class"))


def _grid(svm: Any, training: Training, options: Options) -> dict[str, list[Any]] | None:
    """None leaves the range to the search, which moves both C and gamma. If the user fixed one, the other has a row."""
    firm = options.has("C") or not hasattr(svm, "C")
    if not (firm or options.has("gamma")):
        return None
    grid: dict[str, list[Any]] = {f"{_STEP}kernel": [svm.kernel]}
    if not firm:
        grid[f"{_STEP}C"] = [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 1000.0]
    if not options.has("gamma") and svm.kernel != "linear":
        sample = _pipeline(training, svm)[0].fit_transform(training.raw[:: -(-len(training.y) // 2000)])
        usual = sample.shape[0] / max(float((sample * sample).sum()), 1e-12)
        steps = range(-5, 4 if svm.kernel == "rbf" else 2)
        grid[f"{_STEP}gamma"] = [float(f"{usual * 10 ** (step / 2):.1g}") for step in steps]
    return grid


def _pipeline(training: Training, svm: Any) -> Pipeline:
    return Pipeline([("prepare", Preparer(training.levels, **training.preparer_params)), ("svm", svm)])


def _best_rbf(results: dict[str, Any]) -> int:
    curved = [params.get(f"{_STEP}kernel", "rbf") == "rbf" for params in results["params"]]
    return int(np.where(curved, results["rank_test_score"], np.inf).argmin())


def _brier_skill(y: NDArray[Any], scores: Floats) -> float:
    """The R² of the probabilities that the best sigmoid makes of these scores.

    Accuracy ties on rare classes, and AUC cannot tell a model whose scores make poor probabilities.
    """
    sizes = np.array([len(y)])
    slope, offset = fit_sigmoids(sizes, np.array(scores, np.float64), 2.0 * y - 1, np.ones(len(y)), sizes)
    return float(1 - np.mean((expit(slope * scores + offset) - y) ** 2) / y.var())


def _compute_weighted_brier_skill(y: NDArray[Any], scores: Floats, class_weights: Floats) -> float:
    """Return the Brier skill with class weights, for the best sigmoid that is 0.5 at a score of 0.

    A free offset would hide an intercept that differs between the folds, and so spoils the threshold of the refit.
    """
    weights, signs, sizes = class_weights[y], 2.0 * y - 1, np.array([2 * len(y)])
    slope = fit_sigmoids(sizes, np.r_[scores, -scores], np.r_[signs, -signs], np.r_[weights, weights], sizes)[0]
    return float(1 - 4 * np.average((expit(slope * scores) - y) ** 2, weights=weights))


def _compute_mean_recall(y: NDArray[Any], predictions: NDArray[Any]) -> float:
    """Return the balanced accuracy over the classes in `y`. scikit-learn's warns if a fold lacks one."""
    counts = np.bincount(y)
    return float((np.bincount(y, predictions == y)[counts > 0] / counts[counts > 0]).mean())


def _searched(training: Training, svm: Any, grid: Any, refit: Any, progress: bool) -> Tuned:
    y, head = training.y, Head()
    if training.task == REGRESSION:
        head = Head(float(y.std()) or 1.0, float(y.mean()))
        y = (y - head.shift) / head.scale
    pipeline, scoring = _pipeline(training, svm), training.scoring
    if scoring == "brier_skill":
        scoring = make_scorer(_brier_skill, response_method="decision_function")
    elif scoring == "weighted_brier_skill":
        weights = training.class_weights
        scoring = make_scorer(_compute_weighted_brier_skill, response_method="decision_function", class_weights=weights)
    elif scoring == "balanced_accuracy":
        scoring = make_scorer(_compute_mean_recall)
    search = SVMSearchCV(pipeline, grid, scoring=scoring, cv=training.folds, refit=refit, verbose=progress)
    search.fit(training.raw, y)
    held_out = np.ascontiguousarray(search.oof_scores_.reshape(len(y), -1).T)
    if training.task == CLASSIFICATION:
        voting = search.best_estimator_[-1]._voting
        calibration = fit_calibration(voting, held_out, y, np.ones(len(y)))
        head = Head(voting=voting, calibration=calibration, threshold=Threshold.weighted(training.class_weights))
    return Tuned(search.best_estimator_, head, held_out, search)


def tune(training: Training, options: Options, progress: bool) -> Tuned:
    selection = select_preprocessing(training, options)
    training = replace(training, preparer_params=selection.preparer_params)
    if selection.use_linear_solver:
        return _tune_linear_model(training, options, progress)
    svm = _estimator(training, options)
    refit = _best_rbf if options.kernel == "rbf" else True
    return _searched(training, svm, _grid(svm, training, options), refit, progress)


def _build_linear_model(training: Training) -> Any:
    regression = training.task == REGRESSION
    svm = LinearSVR(loss="squared_epsilon_insensitive") if regression else LinearSVC(**_weighting(training))
    return svm.set_params(tol=1e-3)


def _tune_linear_model(training: Training, options: Options, progress: bool) -> Tuned:
    svm = _build_linear_model(training)
    if options.epsilon is not None:
        svm.set_params(epsilon=options.epsilon / float(training.y.std()))
    grid = {f"{_STEP}C": [options.C] if options.has("C") else [0.03, 0.1, 0.3, 1.0, 3.0, 10.0]}
    return _searched(training, svm, grid, True, progress)


def linear_baseline(training: Training, progress: bool) -> Tuned:
    svm = _build_linear_model(training)
    return _searched(training, svm, {f"{_STEP}C": [0.001, 0.01, 0.1, 1.0, 10.0]}, True, progress)


def fit_novelty(training: Training, options: Options) -> Tuned:
    """A model flags more new rows than training rows, so the boundary is moved to flag ν of the held-out ones."""
    nu = options.nu or NOVEL_SHARE
    pipeline = _pipeline(training, OneClassSVM(nu=nu, **_given(options, "gamma")))
    held_out = np.full(len(training.y), np.nan)
    for known, held in training.folds:
        held_out[held] = clone(pipeline).fit(training.raw[known]).decision_function(training.raw[held])
    head = Head(-1.0, float(np.nanquantile(held_out, nu)), Voting(2))
    return Tuned(pipeline.fit(training.raw), head, held_out[None], None)


def with_cut(tuned: Tuned, cut: float) -> Tuned:
    return replace(tuned, head=replace(tuned.head, threshold=Threshold(cut, np.ones(2))))


def tried(search: SVMSearchCV) -> list[dict[str, Any]]:
    """Each candidate's settings, with its mean "score" and the training "rows" that it had."""
    results = search.cv_results_
    return [
        {name.removeprefix(_STEP): value for name, value in params.items()} | {"score": float(score), "rows": int(rows)}
        for params, score, rows in zip(
            results["params"], results["mean_test_score"], results["n_resources"], strict=True
        )
    ]
