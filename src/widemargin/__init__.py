"""Exact, fast support vector machines with scikit-learn's API."""

# joblib needs these two, which cannot be imported after the main thread has ended, when a name may first be used.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from widemargin import plot as plot
    from widemargin.compression import compress as compress
    from widemargin.estimators.approximate import ApproximateSVC as ApproximateSVC
    from widemargin.estimators.approximate import ApproximateSVR as ApproximateSVR
    from widemargin.estimators.classifiers import SVC as SVC
    from widemargin.estimators.classifiers import NuSVC as NuSVC
    from widemargin.estimators.linear import LinearSVC as LinearSVC
    from widemargin.estimators.linear import LinearSVR as LinearSVR
    from widemargin.estimators.linear import l1_min_c as l1_min_c
    from widemargin.estimators.outliers import OneClassSVM as OneClassSVM
    from widemargin.estimators.regressors import SVR as SVR
    from widemargin.estimators.regressors import NuSVR as NuSVR
    from widemargin.inspection import influences as influences
    from widemargin.inspection import kernel_matrix as kernel_matrix
    from widemargin.inspection import margins as margins
    from widemargin.saving import load as load
    from widemargin.saving import save as save
    from widemargin.search.grid import SVMSearchCV as SVMSearchCV
    from widemargin.shipping import export as export
    from widemargin.shipping import from_libsvm as from_libsvm
    from widemargin.shipping import from_sklearn as from_sklearn
    from widemargin.study.job import train as train

__version__ = "0.1.0"

# A name's module is imported when the name is first used, so a program pays only for what it needs.
_HOMES = {
    "SVC": "estimators.classifiers",
    "NuSVC": "estimators.classifiers",
    "SVR": "estimators.regressors",
    "NuSVR": "estimators.regressors",
    "OneClassSVM": "estimators.outliers",
    "LinearSVC": "estimators.linear",
    "LinearSVR": "estimators.linear",
    "l1_min_c": "estimators.linear",
    "ApproximateSVC": "estimators.approximate",
    "ApproximateSVR": "estimators.approximate",
    "SVMSearchCV": "search.grid",
    "train": "study.job",
    "save": "saving",
    "load": "saving",
    "export": "shipping",
    "from_libsvm": "shipping",
    "from_sklearn": "shipping",
    "compress": "compression",
    "margins": "inspection",
    "influences": "inspection",
    "kernel_matrix": "inspection",
}
__all__ = [*_HOMES, "plot"]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
