"""What each parameter means and may be, written once for all estimators."""

import math
import re
import textwrap
from collections.abc import Callable
from functools import cache
from inspect import signature
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    allowed: str
    accepts: Callable[[Any], bool]
    meaning: str


def is_number(value: Any) -> bool:
    return type(value) is float or isinstance(value, Real)


def is_whole(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)


def is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def is_among(value: Any, *names: str) -> bool:
    return isinstance(value, str) and value in names


RULES = {
    "C": Rule(
        "a float above 0",
        lambda v: is_number(v) and v > 0,
        "The price of a margin error. A larger value follows the training data more closely.",
    ),
    "nu": Rule(
        "a float in (0, 1]",
        lambda v: is_number(v) and 0 < v <= 1,
        "At most this share of the rows are margin errors, and at least this share are support vectors.",
    ),
    "epsilon": Rule(
        "a finite float, 0 or more",
        lambda v: is_number(v) and 0 <= v < math.inf,
        "Errors smaller than this, in the units of y, cost nothing.",
    ),
    "kernel": Rule(
        "'linear', 'poly', 'rbf', 'sigmoid', 'precomputed' or a callable",
        lambda v: is_among(v, "linear", "poly", "rbf", "sigmoid", "precomputed") or callable(v),
        "A callable takes two sets of rows and returns the matrix of their kernel values.",
    ),
    "degree": Rule("an int, 0 or more", lambda v: is_whole(v) and 0 <= v < 2**31, "The degree of the 'poly' kernel."),
    "gamma": Rule(
        "'scale', 'auto' or a finite float, 0 or more",
        lambda v: is_among(v, "scale", "auto") or (is_number(v) and 0 <= v < math.inf),
        "The scale of 'rbf', 'poly' and 'sigmoid'. 'scale' is 1 / (n_features * X.var()); 'auto' is 1 / n_features.",
    ),
    "coef0": Rule(
        "a finite float", lambda v: is_number(v) and math.isfinite(v), "The constant term of 'poly' and 'sigmoid'."
    ),
    "shrinking": Rule("a bool", is_flag, "Whether to set aside rows that have settled. All are checked at the end."),
    "probability": Rule(
        "a bool",
        lambda v: is_flag(v) or is_among(v, "deprecated"),
        "Whether to fit `predict_proba` on out-of-fold scores. scikit-learn's default, 'deprecated', means False.",
    ),
    "tol": Rule(
        "a finite float above 0",
        lambda v: is_number(v) and 0 < v < math.inf,
        "The KKT gap to stop at, in the units of the decision function.",
    ),
    "cache_size": Rule(
        "a finite float above 0",
        lambda v: is_number(v) and 0 < v < math.inf,
        "The most memory, in MB, that kernel values may take.",
    ),
    "class_weight": Rule(
        "a dict, 'balanced' or None",
        lambda v: v is None or isinstance(v, dict) or is_among(v, "balanced"),
        "A weight for each class's rows. 'balanced' is n_samples / (n_classes * rows in the class).",
    ),
    "verbose": Rule(
        "a bool or an int, 0 or more", lambda v: is_flag(v) or (is_whole(v) and v >= 0), "Show a progress bar."
    ),
    "max_iter": Rule(
        "an int, -1 or more", lambda v: is_whole(v) and v >= -1, "The most steps for each problem; -1 for no limit."
    ),
    "decision_function_shape": Rule(
        "'ovr' or 'ovo'",
        lambda v: is_among(v, "ovr", "ovo"),
        "Whether one-against-one scores come as one for each class or one for each pair of classes.",
    ),
    "break_ties": Rule("a bool", is_flag, "Whether a tied vote goes to the higher score, not to the first class."),
    "random_state": Rule(
        "an int in [0, 2**32), a RandomState or None",
        lambda v: v is None or isinstance(v, np.random.RandomState) or (is_whole(v) and 0 <= v < 2**32),
        "Seeds the folds of `probability=True`. The fit itself is not random.",
    ),
    "multi_class": Rule(
        "'ovo' or 'ovr'",
        lambda v: is_among(v, "ovo", "ovr"),
        "Whether to train a model for each pair of classes, or one for each class against the rest.",
    ),
    "n_jobs": Rule(
        "a non-zero int or None",
        lambda v: v is None or (is_whole(v) and v != 0),
        "Threads. None is all that joblib and threadpoolctl allow; -1 is all cores. The model does not depend on it.",
    ),
    "device": Rule(
        "'cpu', 'cuda' or 'cuda:N'",
        lambda v: isinstance(v, str) and bool(re.fullmatch("cpu|cuda(:[0-9]+)?", v)),
        "Where large kernel blocks and products are computed. Inputs and results stay NumPy arrays.",
    ),
    "warm_start": Rule("a bool", is_flag, "Whether `fit` starts from the last solution, matched by row number."),
    "max_time": Rule(
        "a float above 0 or None",
        lambda v: v is None or (is_number(v) and v > 0),
        "Seconds after which `fit` stops, with a warning and the best model so far.",
    ),
}


@cache
def _defaults(cls: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in signature(cls).parameters.items()}


@cache
def _rules(cls: type) -> dict[str, Rule]:
    """A class may add or replace rules through its `_own_rules`."""
    return RULES | getattr(cls, "_own_rules", {})


def check_parameters(estimator: Any) -> None:
    rules = _rules(estimator.__class__)
    for name, value in vars(estimator).items():
        if name in rules and not rules[name].accepts(value):
            owner = type(estimator).__name__
            raise ValueError(f"The {name!r} parameter of {owner} must be {rules[name].allowed}. Got {value!r} instead.")


def documented[Class: type](attributes: str) -> Callable[[Class], Class]:
    """Complete a class's docstring with its parameters and these fitted attributes."""

    def complete(cls: Class) -> Class:
        lines = [
            f"{name} : {_rules(cls)[name].allowed}, default={default!r}\n    {_rules(cls)[name].meaning}"
            for name, default in _defaults(cls).items()
        ]
        sections = "Parameters\n----------\n" + "\n".join(lines) + "\n\nAttributes\n----------" + attributes
        cls.__doc__ = f"{(cls.__doc__ or '').rstrip()}\n\n{textwrap.indent(sections, '    ')}"
        return cls

    return complete
