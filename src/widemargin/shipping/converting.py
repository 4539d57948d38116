"""Turn a model that scikit-learn or LIBSVM trained into one of our estimators."""

import copy
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

import widemargin
from widemargin.compression.anatomy import joined, refuse_outside_kernel, set_expansion, steps_of
from widemargin.estimators.parameters import is_whole
from widemargin.exporters.libsvm import import_one_class_intercepts, read_libsvm
from widemargin.exporters.portable import dense
from widemargin.kernels.functions import KernelFunction
from widemargin.model.calibration import Calibration
from widemargin.model.decision import KernelExpansion
from widemargin.model.packing import stored, unpacked
from widemargin.model.voting import Voting
from widemargin.modelfile.container import PathLike

FAMILIES = {"SVC": "c_svc", "NuSVC": "nu_svc", "OneClassSVM": "one_class", "SVR": "epsilon_svr", "NuSVR": "nu_svr"}
_COPIED = (
    *("n_features_in_", "feature_names_in_", "classes_", "class_weight_"),
    *("shape_fit_", "support_", "n_iter_", "fit_status_"),
)


def is_sklearn_svm(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.svm.")


def from_sklearn(model: Any) -> Any:
    """Convert a fitted scikit-learn SVM, to get widemargin's prediction, model file, compression and export.

    Parameters
    ----------
    model : fitted estimator of `sklearn.svm`, or a pipeline or search that ends in one
        It is left as it is. Of a search, the best estimator is converted.

    Returns
    -------
    converted : estimator or pipeline
        With the same class name, parameters and answers. Nothing is trained.
    """
    steps = steps_of(model)
    if not is_sklearn_svm(theirs := steps[-1][1]):
        raise TypeError(f"from_sklearn takes the estimators of sklearn.svm, not {type(theirs)}.")
    refuse_outside_kernel(theirs, "converted")
    check_is_fitted(theirs)
    ours = getattr(widemargin, type(theirs).__name__)()
    ours.set_params(**{name: value for name, value in theirs.get_params().items() if name in ours.get_params()})
    vars(ours).update({name: vars(theirs)[name] for name in _COPIED if name in vars(theirs)})
    has_kernel = hasattr(theirs, "kernel")
    if is_classifier(theirs):
        ours._voting = Voting(len(theirs.classes_), not has_kernel and len(theirs.classes_) > 2)
    if has_kernel:
        _take_expansion(ours, theirs)
    else:
        ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_
    ours._is_locked = True
    return copy.deepcopy(joined(steps, ours))


def _take_expansion(ours: Any, theirs: Any) -> None:
    voting, table, vectors = ours._voting, dense(theirs.dual_coef_).T, theirs.support_vectors_
    owners = np.zeros(vectors.shape[0], np.intp)
    if voting:
        if table.shape[1] != voting.n_classes - 1:
            raise ValueError("This model lost a class whose rows all have weight 0, and its labels are out of step.")
        owners = np.arange(voting.n_classes).repeat(theirs.n_support_)
    # No public attribute tells what "scale" came to.
    gamma = {"auto": 1 / theirs.n_features_in_}.get(theirs.gamma, theirs.gamma)
    function = KernelFunction(
        theirs.kernel, float(theirs._gamma if gamma == "scale" else gamma), int(theirs.degree), float(theirs.coef0)
    )
    coef = unpacked(table.reshape(len(owners), voting.n_classes - 1 if voting else 1), voting, owners)
    intercepts = np.array(theirs.intercept_, float)
    if is_outlier_detector(theirs):
        intercepts = import_one_class_intercepts(intercepts)
    expansion = KernelExpansion(intercepts, coef, function, stored(vectors))
    set_expansion(ours, expansion, owners, sp.issparse(vectors))
    if voting and ours._wants_probabilities:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            slopes, offsets = -theirs.probA_, theirs.probB_ * (1 if voting.n_classes == 2 else -1)
        ours._calibration = Calibration(slopes, offsets) if len(slopes) else None


def from_libsvm(path: PathLike, n_features: int | None = None, zero_based: bool | str = "auto") -> Any:
    """Read a model file that LIBSVM's `svm-train` wrote.

    Parameters
    ----------
    path : path
        The model file.
    n_features : int, default=None
        The data's width, which the file does not record. By default, up to the last feature that a vector uses.
    zero_based : bool or "auto", default="auto"
        Whether the first feature has index 0, and not 1. With "auto" it has if any vector uses index 0.

    Returns
    -------
    model : SVC, NuSVC, SVR, NuSVR or OneClassSVM
        It predicts as `svm-predict` does. The file holds no C, ν or ε, so those parameters are the defaults.
    """
    if n_features is not None and not (is_whole(n_features) and n_features >= 1):
        raise ValueError(f"n_features must be an int, 1 or more. Got {n_features!r} instead.")
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be a bool or 'auto'. Got {zero_based!r} instead.")
    path = Path(path).expanduser()
    try:
        text = path.read_text("utf-8-sig")
        read = read_libsvm(text, n_features, None if zero_based == "auto" else int(not zero_based))
    except UnicodeError:
        raise ValueError(f"{path.name} cannot be read as a LIBSVM model: it is not ASCII or UTF-8 text.") from None
    except ValueError as error:
        raise ValueError(f"{path.name} cannot be read as a LIBSVM model: {error}.") from None
    expansion, name = read.expansion, {family: name for name, family in FAMILIES.items()}[read.family]
    f = expansion.function
    model = getattr(widemargin, name)(kernel=f.name, gamma=f.gamma, degree=f.degree, coef0=f.coef0)
    model.n_features_in_ = expansion.vectors.shape[1]
    if is_classifier(model):
        model.classes_, model._voting, model._calibration = read.labels, read.head.voting, read.head.calibration
        model.probability = bool(read.head.calibration)
    set_expansion(model, expansion, read.owners, sp.issparse(expansion.vectors))
    model._is_locked = True
    return model
