"""Check what users pass in. Plain arrays take a short way; scikit-learn converts the rest and words the errors."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from widemargin.cluster.columns import check_numeric_columns
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.samples import Matrix, canonical
from widemargin.machine.memory import get_memory_limit as memory_bytes
from widemargin.machine.warning import warn_caller

MAX_CLASSES = 5000
_FLOATS = [np.float64, np.float32]


def check_fits(n_bytes: float, what: str, remedy: str) -> None:
    if n_bytes > (limit := memory_bytes()):
        raise ValueError(
            f"{what} needs {n_bytes / 2**30:,.1f} GB of memory, and this process is limited to "
            f"{limit / 2**30:,.1f} GB. {remedy}"
        )


def _is_plain(X: Any) -> bool:
    known = type(X) is np.ndarray or type(X) is sp.csr_matrix or type(X) is sp.csr_array
    return known and len(X.shape) == 2 and 0 not in X.shape and X.dtype.char in "df" and X.dtype.isnative


def _converted(estimator: Any, X: Any, reset: bool) -> Any:
    try:
        return validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=not reset)
    except (ValueError, TypeError) as error:
        check_numeric_columns(X, error)
        raise


def training_rows(estimator: Any, X: Any) -> Any:
    """A dense or sparse matrix, not yet checked to be finite. Records the features' number and names."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2:
        entries = X.nnz if sp.issparse(X) else shape[0] * shape[1]
        check_fits(8 * entries + 100 * shape[0], f"X, of {shape[0]:,} by {shape[1]:,},", "Fit on a sample of the rows.")
    if not _is_plain(X):
        return _converted(estimator, X, reset=True)
    estimator.n_features_in_ = X.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    return X


def surely_finite(values: NDArray[Any]) -> bool:
    """One quick pass. False for values so large that their sum overflows, too."""
    # Not BLAS, whose threads go on spinning afterwards and take a core from ours.
    return math.isfinite(np.einsum("i->", values.ravel(order="K")))


def check_finite(estimator: Any, X: Matrix) -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if not surely_finite(values):
        assert_all_finite(values, estimator_name=type(estimator).__name__, input_name="X")


def asked_rows(estimator: Any, X: Any) -> Matrix:
    if not (_is_plain(X) and X.shape[1] == estimator.n_features_in_) or "feature_names_in_" in vars(estimator):
        return canonical(_converted(estimator, X, reset=False))
    X = canonical(X)
    check_finite(estimator, X)
    return X


def target_column(estimator: Any, y: Any, n_rows: int) -> NDArray[Any]:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        given, y = y, column_or_1d(y)
        if len(given.shape if hasattr(given, "shape") else np.asarray(given).shape) == 2:
            message = (
                "A column-vector y was passed when a 1d array was expected. Please change the shape of y to "
                "(n_samples, ), for example using ravel()."
            )
            warn_caller(message, DataConversionWarning)
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: X has {n_rows} rows and y has {len(y)}.")
    return y


def convert_string_labels(y: Any) -> Any:
    """Convert an array of NumPy's `StringDType` to objects, since scikit-learn's metrics reject that dtype."""
    return y.astype(object) if isinstance(y, np.ndarray) and isinstance(y.dtype, np.dtypes.StringDType) else y


def quantities(estimator: Any, y: Any, n_rows: int) -> Floats:
    values = np.array(target_column(estimator, y, n_rows), np.float64)
    if not np.isfinite(values).all():
        raise ValueError("Input y contains NaN or infinity. Drop those rows, or fill in their targets.")
    return values


def warn_of_wide_tube(epsilon: float, targets: Floats, weights: Floats) -> None:
    if 0 < (spread := np.ptp(targets[weights > 0])) <= 2 * epsilon:
        message = (
            f"The tube (2 * epsilon = {2 * epsilon:g}) is wider than the targets' range ({spread:g}), "
            "so a constant fits them. Lower epsilon, or scale y."
        )
        warn_caller(message)


def distinct_labels(y: NDArray[Any]) -> NDArray[Any]:
    try:
        classes = np.unique(y)
    except TypeError as error:
        raise ValueError("Unknown label type: y has missing labels, or mixes text with numbers.") from error
    kind = classes.dtype.kind
    if kind in "fO":
        assert_all_finite(classes, input_name="y")
    if not (kind in "biuU" or (kind == "f" and (classes == classes.round()).all())):
        check_classification_targets(classes.repeat(2))
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes in {len(y):,} rows, and the limit is {MAX_CLASSES:,}. "
            "If y is a quantity, this is regression: use SVR."
        )
    return classes


def labels(estimator: Any, y: Any, n_rows: int) -> tuple[NDArray[Any], Index]:
    """The classes, and each row's place among them."""
    classes = distinct_labels(y := target_column(estimator, y, n_rows))
    if len(classes) < 2:
        raise ValueError("The number of classes has to be greater than one; got 1 class.")
    return classes, classes.searchsorted(y) if len(classes) > 2 else (y == classes[1]).astype(np.intp)


def class_weights(given: Any, classes: NDArray[Any], codes: Index, balance_by: Floats | None) -> Floats:
    """Each class's weight. "balanced" evens out the classes' totals of `balance_by`, or else their rows."""
    if given is None:
        return np.ones(len(classes))
    if given == "balanced":
        totals = np.bincount(codes, balance_by, len(classes))
        return np.divide(totals.sum(), len(classes) * totals, out=np.zeros(len(classes)), where=totals > 0)
    by_class: Floats = compute_class_weight(given, classes=classes, y=classes)
    if not (np.isfinite(by_class) & (by_class >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative. Got {given!r} instead.")
    return by_class


def checked_weights(given: Any, n_rows: int) -> Floats:
    if given is None:
        return np.ones(n_rows)
    given = np.full(n_rows, given) if np.isscalar(given) else given
    weights: Floats = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    return weights


def judge_weights(largest: float, n_negative: int) -> None:
    if largest <= 0:
        raise ValueError("Invalid input - all samples have zero or negative weights: one weight must be above zero.")
    if n_negative:
        warn_caller(f"Dropped {n_negative} rows whose sample_weight is negative.")


def sample_weights(given: Any, n_rows: int) -> Floats:
    """Finite weights, none negative and not all zero, in an array of our own."""
    weights = checked_weights(given, n_rows)
    if given is None:
        return weights
    judge_weights(weights.max(), int(np.count_nonzero(weights < 0)))
    return np.maximum(weights, 0.0)
