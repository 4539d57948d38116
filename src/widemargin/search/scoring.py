"""Score a candidate: the usual two metrics straight from its decision function, any other through its scorer."""

import copy
import threading
from contextlib import nullcontext
from inspect import signature
from numbers import Number
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.metrics import check_scoring, make_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from widemargin.estimators.common import Classifier, Regressor
from widemargin.kernels.layout import Floats
from widemargin.machine.warning import warn_caller
from widemargin.search.candidates import Anatomy
from widemargin.search.folds import Fold, Part

# Scorers of this type only ask for predictions, so they need not see the earlier steps.
_METRIC_SCORER = type(make_scorer(np.subtract))


class _PicklableLock:
    """A lock that a worker process receives unlocked."""

    def __init__(self) -> None:
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()


class Scoring:
    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self.scoring, self.error_score = scoring, error_score
        self.several = isinstance(scoring, list | tuple | set | dict)
        combined = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        # Under metadata routing, the combined scorer hands each of the others what it has asked for.
        self._routed = {"score": combined} if get_config()["enable_metadata_routing"] else None
        if self.several:
            named = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
            self.scorers = {name: check_scoring(estimator, each) for name, each in named.items()}
        else:
            named, self.scorers = {"score": scoring}, {"score": combined}
        self.weighted = {name for name, scorer in self.scorers.items() if _takes_weights(scorer)}
        # A user's scorer or metric may keep state, so only one thread calls it at a time.
        self._mutex = _PicklableLock() if any(map(callable, named.values())) else None
        self._scores_last_step = scoring is None

    def resolve_routing(self, estimator: Any, score_params: dict[str, Any]) -> None:
        """Record whether `estimator.score` passes `score_params` unchanged to its last step, and to no other."""
        if self.scoring is None and self._routed and score_params and type(estimator) is Pipeline:
            routed = process_routing(estimator, "score", **score_params)
            *transformers, final = (routed.get(name, {}) for name, _ in estimator.steps)
            self._scores_last_step = score_params.keys() == final.get("score", {}).keys() == {
                "sample_weight"
            } and not any(each.get("transform") for each in transformers)

    def is_direct(self, final: Any) -> bool:
        """Whether the score is this built-in estimator's accuracy or R², which `accuracies` and `r2_scores` compute."""
        usual = "accuracy" if isinstance(final, Classifier) else "r2" if isinstance(final, Regressor) else None
        asked = self._scores_last_step or (isinstance(self.scoring, str) and self.scoring == usual)
        return usual is not None and asked and not getattr(final, "break_ties", False)

    def score(self, anatomy: Anatomy, fold: Fold, final: Any, part: Part) -> dict[str, float]:
        """Score a last step that was fitted on a shared fold."""
        if self._scores_last_step or all(type(scorer) is _METRIC_SCORER for scorer in self.scorers.values()):
            model, X = final, part.X
        else:  # Other candidates share the rows, and a scorer or transformer may overwrite them.
            model, X = anatomy.joined(fold.front, final), copy.deepcopy(part.raw)
        with nullcontext() if self._mutex is None else self._mutex.lock:
            return self.score_model(model, X, part.y, part.score_params)

    def score_model(self, model: Any, X: Any, y: Any, score_params: dict[str, Any]) -> dict[str, float]:
        """Call each scorer. One that fails has no entry in the result."""
        results: dict[str, Any] = {}
        for name, scorer in (self._routed or self.scorers).items():
            params = score_params if self._routed or name in self.weighted else {}
            try:
                value = scorer(model, X, **params) if y is None else scorer(model, X, y, **params)
            except Exception as error:
                if self.error_score == "raise":
                    raise
                self._warn_of_failure(f"{type(error).__name__}: {error}")
                continue
            results.update(value if isinstance(value, dict) else {name: value})
        if self._routed and self.several:  # The combined scorer returns a traceback in place of a score.
            for name in [name for name, value in results.items() if isinstance(value, str)]:
                self._warn_of_failure(results.pop(name))
        return {name: _check_score(name, value) for name, value in results.items()}

    def _warn_of_failure(self, details: str) -> None:
        warn_caller(f"Scoring failed, so the score on this split is error_score={self.error_score}. {details}")


def _check_score(name: str, value: Any) -> float:
    score = value.item() if getattr(value, "size", None) == 1 else value
    if not isinstance(score, Number):
        raise ValueError(f"scoring must return a number, got {value!r} ({type(value)}) instead. (scorer={name})")
    return float(score)  # type: ignore[arg-type]


def _takes_weights(scorer: Any) -> bool:
    # The signature of a scikit-learn scorer has sample_weight even if its metric's has not.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    return "sample_weight" in signature(scorer).parameters


def accuracies(predicted: Any, y: Any, weights: Floats | None) -> Floats:
    """One for each row of `predicted`."""
    right = predicted == np.asarray(y).ravel()
    return right.mean(axis=1) if weights is None else np.average(right, axis=1, weights=weights)


def r2_scores(predicted: Floats, y: Any, weights: Floats | None) -> Floats:
    """One for each row of `predicted`. A constant `y` scores 1 if it is met and 0 if not, as in scikit-learn."""
    y = np.asarray(y, np.float64).ravel()
    errors = np.average((predicted - y) ** 2, axis=1, weights=weights)
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    if len(y) < 2:
        return np.full(len(errors), np.nan)
    return 1 - errors / variance if variance != 0 else (errors == 0).astype(float)
