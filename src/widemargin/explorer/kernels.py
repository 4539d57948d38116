"""The kernels that the page offers, and how each is passed to an estimator."""

from functools import partial
from typing import Any, NamedTuple

from sklearn.metrics.pairwise import laplacian_kernel

KERNEL_PARAMS = {
    "rbf": ["gamma"],
    "laplacian": ["gamma"],
    "linear": [],
    "poly": ["gamma", "degree", "coef0"],
    "sigmoid": ["gamma", "coef0"],
}


class EstimatorArguments(NamedTuple):
    """Keyword arguments, as values and as Python expressions with the imports that they need."""

    values: dict[str, Any]
    expressions: dict[str, str]
    imports: list[str]


def build_arguments(params: dict[str, Any]) -> EstimatorArguments:
    """Convert the page's parameters to an estimator's. Values enter code by `repr`, so text stays a string literal."""
    arguments = EstimatorArguments(dict(params), {name: repr(value) for name, value in params.items()}, [])
    if params.get("kernel") == "laplacian":  # Not a built-in kernel. Delete this block when it is one.
        gamma = arguments.values.pop("gamma")
        if not gamma > 0:
            raise ValueError(f"gamma must be positive for the Laplacian kernel; got {gamma!r}.")
        arguments.values["kernel"] = partial(laplacian_kernel, gamma=gamma)
        arguments.expressions["kernel"] = f"partial(laplacian_kernel, gamma={arguments.expressions.pop('gamma')})"
        arguments.imports.append("from functools import partial")
        arguments.imports.append("from sklearn.metrics.pairwise import laplacian_kernel")
    return arguments
