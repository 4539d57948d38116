"""Name the data frame column that a conversion to numbers failed on."""

from typing import Any

import numpy as np


def check_numeric_columns(X: Any, error: Exception) -> None:
    """Raise `error` again with the columns' names, if `X` is a data frame that has non-numeric columns."""
    if not hasattr(X, "columns") or not hasattr(X, "iloc"):
        return
    invalid = [f"{name!r} ({column.dtype})" for name, column in X.items() if not _is_numeric(column)]
    if invalid:
        raise ValueError(
            f"{error}. These columns of X are not numeric: {', '.join(invalid)}. Encode or drop them."
        ) from error


def _is_numeric(column: Any) -> bool:
    try:
        np.asarray(column.dropna(), np.float64)
    except (ValueError, TypeError):
        return False
    return column.dtype.kind not in "mM"
