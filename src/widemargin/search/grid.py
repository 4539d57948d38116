"""`SVMSearchCV`."""

import time
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from widemargin.cluster.alignment import in_memory, together
from widemargin.estimators.common import Estimator, all_or_nothing
from widemargin.estimators.inputs import class_weights, convert_string_labels, labels, sample_weights
from widemargin.estimators.parameters import Rule, check_parameters, is_among, is_flag, is_number
from widemargin.kernels.layout import Index
from widemargin.kernels.samples import count_rows
from widemargin.machine.warning import warn_caller
from widemargin.model.calibration import Calibration
from widemargin.model.calibration_fitting import fit_calibration
from widemargin.model.voting import Voting
from widemargin.search.automatic import search_automatically
from widemargin.search.candidates import Anatomy, get_final_estimator
from widemargin.search.eligibility import has_callbacks, is_builtin_estimator
from widemargin.search.folds import Data, Split
from widemargin.search.heldout import out_of_fold
from widemargin.search.results import Trial, report_trouble, tabulate, warn_of_non_finite_scores
from widemargin.search.runner import Runner
from widemargin.search.scoring import Scoring


class SVMSearchCV(GridSearchCV):
    """`GridSearchCV` for widemargin's estimators, alone or at the end of a `Pipeline`, with the work shared.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Earlier steps are fitted on each training fold only, once for each setting of theirs. Subclasses, wrappers and
        other libraries' estimators share no work: they are cloned and fitted as `GridSearchCV` does.
    param_grid : dict, list of dicts or None, default=None
        With None, the search finds its own range of C and gamma, and compares a linear kernel with RBF.
    scoring : str, callable, list, tuple, dict or None, default=None
        One scorer or several. None is the estimator's `score`.
    n_jobs : int or None, default=None
        Threads. None is all that joblib and threadpoolctl allow. The results do not depend on it. Under
        `joblib.parallel_config(backend="dask")`, any value but 1 spreads the search over the cluster.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows; the scorer that decides; or a function of `cv_results_` that
        returns the best index.
    cv : int, splitter or iterable of splits, default=None
        None is five folds, stratified for a classifier.
    verbose : int, default=0
        Show a progress bar.
    pre_dispatch : int or str, default="2*n_jobs"
        As in `GridSearchCV`, for candidates that share no work. For the others, the estimator's `cache_size` bounds
        the memory of the whole search.
    error_score : "raise" or float, default=nan
        The score of a fit that fails.
    return_train_score : bool, default=False
        Whether to score the training folds too.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in `GridSearchCV`. In addition, "status" is "ok", "unconverged" or "failed", and "n_resources" is the most
        training rows that a candidate's folds had.
    oof_scores_ : ndarray of shape (n_samples,) or (n_samples, n_problems)
        The best candidate's out-of-fold scores: the mean where a row was held out more than once, and NaN where
        never. With more than two classes, a column for each pair, or for each class if trained against the rest.
    best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_, refit_time_, multimetric_
        As in `GridSearchCV`.
    """

    _own_rules: ClassVar[dict[str, Rule]] = {
        "estimator": Rule("an object with a fit method", lambda v: hasattr(v, "fit"), ""),
        "refit": Rule("a bool, a str or a callable", lambda v: is_flag(v) or isinstance(v, str) or callable(v), ""),
        "error_score": Rule("'raise' or a number", lambda v: is_among(v, "raise") or is_number(v), ""),
        "return_train_score": Rule("a bool", is_flag, ""),
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Any = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator, self.param_grid, self.scoring, self.n_jobs = estimator, param_grid, scoring, n_jobs
        self.refit, self.cv, self.verbose, self.pre_dispatch = refit, cv, verbose, pre_dispatch
        self.error_score, self.return_train_score = error_score, return_train_score

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Search, and refit the best candidate. If this raises, the search is as it was before.

        Parameters
        ----------
        X, y
            As for the estimator's `fit`.
        **params
            `groups` goes to the splitter; `sample_weight` to the last step and the scorers; `step__name` to that step.

        Returns
        -------
        self : object
            The fitted search.
        """
        check_parameters(self)
        with all_or_nothing(self):
            for name in [name for name in vars(self) if name.endswith("_")]:
                delattr(self, name)
            X, y, *values = in_memory(X, y, *params.values())  # Every fold needs nearly all the rows.
            params = dict(zip(params, values, strict=True))
            # These hooks are called from inside scikit-learn's own loop.
            has_hooks = has_callbacks(self) or type(self)._run_search is not GridSearchCV._run_search
            if has_hooks and self.param_grid is not None:
                super().fit(X, y, **params)
            else:
                X, y = indexable(X, y)
                self._search(X, y, params)
        return self

    def score(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Score the refitted estimator with the search's scorer, as `GridSearchCV.score` does."""
        X, y, *values = together(X, y, *params.values())
        y, *values = in_memory(y, *values)
        return super().score(X, y, **dict(zip(params, values, strict=True)))

    def _search(self, X: Any, y: Any, params: dict[str, Any]) -> None:
        y = convert_string_labels(y)
        settings = None if self.param_grid is None else list(ParameterGrid(self.param_grid))
        anatomy = Anatomy(self.estimator)
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.several:
            self._check_refit(list(scoring.scorers))
        classes = _classes(self.estimator, y, must_be_valid=settings is None)
        data, split_params = self._route(scoring, X, y, params)
        scoring.resolve_routing(self.estimator, data.score_params)
        with np.errstate(invalid="ignore"):  # It casts an infinite label to int before it raises ValueError for it.
            cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        indices = np.arange(count_rows(X))
        splits = [(_numbers(indices, train), _numbers(indices, test)) for train, test in cv.split(X, y, **split_params)]
        if not splits or settings == []:
            raise ValueError("No fits were performed: there are no splits, or no candidates.")
        n_outputs = 1 if classes is None else max(1, len(classes) * (len(classes) - 1) // 2)
        runner = Runner(
            anatomy,
            scoring,
            data,
            self.n_jobs,
            self.return_train_score,
            bool(self.verbose),
            n_outputs,
            self.pre_dispatch,
        )
        if settings is None:
            trials = search_automatically(
                runner,
                splits,
                self.refit
                if isinstance(self.refit, str) and self.scoring is not None and not isinstance(self.scoring, str)
                else None,
            )
        else:
            trials = runner.evaluate(settings, splits)
        # An automatic search tries settings that may not work, and the user has nothing to mend there.
        report_trouble(trials, self.error_score, warn=settings is not None)

        names = list(dict.fromkeys(name for trial in trials for cell in trial.cells for name in cell.test))
        names = list(scoring.scorers) if scoring.several or not names else names
        self.multimetric_ = scoring.several or names != ["score"]
        self.scorer_ = scoring.scorers if scoring.several else scoring.scorers["score"]
        self.n_splits_ = len(splits)
        parts = ["test", "train"] if self.return_train_score else ["test"]
        self.cv_results_ = tabulate(trials, names, parts, self.error_score, simplest_first=settings is None)
        if settings is not None:
            warn_of_non_finite_scores(self.cv_results_, names)
        if self.multimetric_:
            self._check_refit(names)
        if self.refit or not self.multimetric_:
            self._choose(trials)
            self._finish(runner, trials[self.best_index_], splits, classes)

    def _check_refit(self, names: list[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in names:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key "
                f"({', '.join(names)}), a callable or False. Got {self.refit!r} instead."
            )

    def _route(self, scoring: Scoring, X: Any, y: Any, params: dict[str, Any]) -> tuple[Data, Any]:
        """The data with its parameters for fitting and scoring, and the parameters for splitting."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            return Data(X, y, dict(routed.estimator.fit), dict(routed.scorer.score)), routed.splitter.split
        fit_params, score_params = dict(params), {}
        split_params = {"groups": fit_params.pop("groups", None)}
        weights = fit_params.get("sample_weight")
        if (name := _get_weight_param_name(self.estimator)) != "sample_weight":
            fit_params.pop("sample_weight", None)
        if weights is not None:
            fit_params.setdefault(name, weights)
            score_params["sample_weight"] = weights
            for name in scoring.scorers.keys() - scoring.weighted:
                warn_caller(f"The scorer {name!r} does not support sample_weight, so its scores are unweighted.")
        return Data(X, y, fit_params, score_params), split_params

    def _choose(self, trials: list[Trial]) -> None:
        if callable(self.refit):
            index = self.refit(self.cv_results_)
            if not isinstance(index, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(index) < len(trials):
                raise IndexError("best_index_ index out of range")
            self.best_index_ = int(index)
        else:
            metric = self.refit if self.multimetric_ else "score"
            self.best_index_ = int(self.cv_results_[f"rank_test_{metric}"].argmin())
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        self.best_params_ = trials[self.best_index_].params

    def _finish(self, runner: Runner, best: Trial, splits: list[Split], classes: Any) -> None:
        """Keep the best candidate's out-of-fold scores, and refit it."""
        model = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        final, data, is_eligible = get_final_estimator(model), runner.data, runner.is_eligible(best.params)
        calibration = None
        if isinstance(final, Estimator) and is_classifier(final) == (classes is not None):
            if not any(cell.held_out for cell in best.cells):
                (best,) = runner.evaluate([best.params], splits, keep_scores=True)
            voting = None if classes is None else Voting(len(classes), _against_rest(final) and len(classes) > 2)
            scores = out_of_fold(best, splits, count_rows(data.X), classes, voting)
            self.oof_scores_ = scores[0] if len(scores) == 1 else scores.T
            calibrates = self.refit and is_builtin_estimator(final) and getattr(final, "_wants_probabilities", False)
            if calibrates and voting is not None:
                weights = sample_weights(
                    data.fit_params.get(_get_weight_param_name(model), data.fit_params.get("sample_weight")),
                    scores.shape[1],
                )
                codes = np.searchsorted(classes, np.ravel(data.y))
                has_weight = class_weights(getattr(final, "class_weight", None), classes, codes, None) > 0
                calibration = _calibration(voting, scores, codes, weights * has_weight[codes])
        if not self.refit:
            return
        started = time.perf_counter()
        # The refit uses the search's threads, and needs no folds of its own if the search's will calibrate it.
        changes: dict[str, Any] = {"n_jobs": self.n_jobs} if self.n_jobs is not None and is_eligible else {}
        changes |= {} if calibration is None else {"probability": False}
        kept = {name: getattr(final, name) for name in changes}
        for name, value in changes.items():
            setattr(final, name, value)
        model.fit(*((data.X,) if data.y is None else (data.X, data.y)), **data.fit_params)
        for name, value in (kept | ({} if calibration is None else {"_calibration": calibration})).items():
            setattr(final, name, value)
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - started
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_


def _against_rest(final: Any) -> bool:
    return getattr(final, "multi_class", "ovr") != "ovo"


def _get_weight_param_name(estimator: Any) -> str:
    """Return the name of the fit parameter that weights the last step, without metadata routing."""
    if type(estimator) is not Pipeline or not estimator.steps:
        return "sample_weight"
    name, step = estimator.steps[-1]
    return f"{name}__{_get_weight_param_name(step)}"


def _numbers(indices: Index, rows: Any) -> Index:
    """Convert a mask, a slice or possibly negative indices to non-negative indices."""
    return indices[rows if isinstance(rows, slice | list) else np.asarray(rows)]


def _classes(estimator: Any, y: Any, must_be_valid: bool) -> Any:
    """None unless `y` is one column of class labels. A wrapper or subclass may accept other targets."""
    if not is_classifier(estimator):
        return None
    try:
        return labels(estimator, y, count_rows(y) if y is not None else 0)[0]
    except (ValueError, TypeError):
        if must_be_valid:
            raise
        return None


def _calibration(voting: Voting, scores: Any, classes: Index, weights: Any) -> Calibration | None:
    """None unless every class that has weight was also held out."""
    held = np.bincount(classes, weights * ~np.isnan(scores[0]), voting.n_classes) > 0
    covered = (held == (np.bincount(classes, weights, voting.n_classes) > 0)).all()
    return fit_calibration(voting, scores, classes, weights) if covered else None
