"""Warnings point at the caller's line, from every entry point and thread."""

import ast
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from reference import noisy_classes
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm
from widemargin.machine.threads import run_all, thread_count
from widemargin.machine.warning import warn_caller

X, y = noisy_classes(90)
NEGATIVE_WEIGHTS = np.r_[-1.0, np.ones(89)]
ASYMMETRIC_KERNEL = X @ X.T + np.arange(90)

ENTRY_POINTS = {
    "fit": lambda: wm.SVC(max_iter=1).fit(X, y),
    "one_class": lambda: wm.OneClassSVM(max_iter=1).fit_predict(X),
    "linear": lambda: wm.LinearSVR(epsilon=10).fit(X, y),
    "approximate": lambda: wm.ApproximateSVC().fit(X, y, NEGATIVE_WEIGHTS),
    "precomputed": lambda: wm.SVC(kernel="precomputed").fit(ASYMMETRIC_KERNEL, y),
    "column_target": lambda: wm.SVC().fit(X, y[:, None]),
    "pipeline": lambda: make_pipeline(StandardScaler(), wm.SVR(epsilon=10)).fit(X, y),
    "wrapper": lambda: OneVsRestClassifier(wm.SVC(max_iter=1)).fit(X, y),
    "cross_val_score": lambda: cross_val_score(wm.SVC(max_iter=1), X, y),
    "grid_search": lambda: GridSearchCV(wm.SVC(max_iter=1), {"C": [1]}).fit(X, y),
    "search": lambda: wm.SVMSearchCV(wm.SVC(max_iter=1), {"C": [1, -1]}).fit(X, y),
    "search_threads": lambda: wm.SVMSearchCV(wm.LinearSVR(), {"epsilon": [10, 20, 30]}, n_jobs=-1).fit(X, y),
    "search_scorer": lambda: wm.SVMSearchCV(wm.SVC(), {}, scoring=lambda *_: 1 / 0).fit(X, y),
    "search_fallback": lambda: wm.SVMSearchCV(OneVsRestClassifier(wm.SVC(max_iter=1)), {}).fit(X, y),
    "train": lambda: wm.train({"x": X[:, 0], "z": X[:, 1], "label": [None, *map(str, y[1:])]}, target="label"),
}


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_warning_points_at_caller(name):
    call = ENTRY_POINTS[name]
    with warnings.catch_warnings(record=True, action="always") as caught:
        call()
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, call.__code__.co_firstlineno)}


@pytest.mark.skipif(thread_count(-1) < 2, reason="needs hardware: two CPUs")
def test_warning_from_pool_thread_is_issued_in_calling_thread():
    barrier = threading.Barrier(2, timeout=60)

    def warn_with_thread_name(_):
        barrier.wait()
        warn_caller(threading.current_thread().name, ConvergenceWarning)

    with pytest.warns(ConvergenceWarning) as caught:
        run_all(warn_with_thread_name, range(2), 2)
    assert [warning.filename for warning in caught] == [__file__, __file__]


def test_source_issues_warnings_through_warn_caller():
    package = Path(wm.__file__).parent
    callers = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "warnings.warn"
    }
    assert callers == {"machine/warning.py"}
