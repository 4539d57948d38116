"""The built-in datasets, and the format of every dataset's response.

A point is (x, y, class index). For regression, y is the target and the class index is 0.
"""

from typing import Any, NamedTuple

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.model.whole import CLASSIFICATION, REGRESSION
from widemargin.plots.landscape import padded
from widemargin.plots.style import MARKERS, PALETTE

MAX_POINTS = 2000
MAX_CLASSES = len(PALETTE) * len(MARKERS)  # The number of distinct (color, marker) pairs.
_ASPECT_RATIO = 4 / 3


class _Generator(NamedTuple):
    class_count: int
    """0 for regression."""
    max_noise: float
    template: str
    """The code that generates the data, which the page also displays."""


def _format_template(name: str, arguments: str) -> str:
    return f"from sklearn.datasets import make_{name}\n\nX, y = make_{name}({{n}}, {arguments}, random_state={{seed}})"


_GENERATORS = {
    "Moons": _Generator(2, 0.6, _format_template("moons", "noise={noise}")),
    "Circles": _Generator(2, 0.35, _format_template("circles", "factor=0.45, noise={noise}")),
    "Blobs": _Generator(2, 1.5, _format_template("blobs", "centers=[(-1, -0.6), (1, 0.6)], cluster_std={noise}")),
    "Three classes": _Generator(
        3, 1.3, _format_template("blobs", "centers=[(-1.1, -0.6), (1.1, -0.6), (0, 1)], cluster_std={noise}")
    ),
    "Regression curve": _Generator(
        0,
        0.6,
        "import numpy as np\n\nrandom = np.random.default_rng({seed})\nX = random.uniform(-3, 3, ({n}, 1))\n"
        "y = np.sin(2 * X[:, 0]) + X[:, 0] / 3 + random.normal(0, {noise}, {n})",
    ),
}


def describe_dataset(identifier: str, name: str, task: str, classes: list[Any], unit: float = 1.0) -> dict[str, Any]:
    """Return what the controls depend on. `unit` is the magnitude of a regression target, which scales C and ε."""
    return {"id": identifier, "name": name, "task": task, "classes": classes, "unit": unit}


BUILT_IN_DATASETS = [
    describe_dataset(name, name, CLASSIFICATION if class_count else REGRESSION, list(range(class_count)))
    for name, (class_count, _, _) in _GENERATORS.items()
]


def format_sample(
    train: Floats, test: Floats, axes: list[str], bounds: Floats, note: str = "", warning: str = ""
) -> dict[str, Any]:
    """Return the response to a data request."""
    arrays = {"train": train.tolist(), "test": test.tolist(), "bounds": bounds.tolist()}
    return arrays | {"axes": axes, "note": note, "warning": warning}


def compute_bounds(points: Floats) -> Floats:
    """Return the padded (min, max) of x and of y, ignoring missing values."""
    return np.array([padded(points[:, 0]), padded(points[:, 1])])


def format_generator_code(source: dict[str, Any]) -> str:
    """Return code that generates training and test rows. Only validated numbers from `source` enter it."""
    size, noise, seed = int(source["size"]), float(source["noise"]), int(source["seed"])
    if not (4 <= size <= MAX_POINTS and 0 <= noise <= 1 and 0 <= seed < 2**32):
        raise ValueError(
            f"Expected size in [4, {MAX_POINTS}], noise in [0, 1] and seed in [0, 2**32); got {size}, {noise}, {seed}."
        )
    generator = _GENERATORS[source["dataset"]]
    code = generator.template.format(n=2 * size, noise=round(generator.max_noise * noise, 3), seed=seed)
    return f"{code}\nX_train, y_train, X_test, y_test = X[:{size}], y[:{size}], X[{size}:], y[{size}:]"


def generate_sample(source: dict[str, Any]) -> dict[str, Any]:
    """Generate a sample of a built-in dataset."""
    namespace: dict[str, Any] = {}
    exec(format_generator_code(source), namespace)
    X, y = namespace["X"], namespace["y"]
    points = np.column_stack([X, y, np.zeros(len(y))])[:, :3]
    train, test = np.split(points, 2)
    bounds = compute_bounds(points)
    if X.shape[1] == 1:
        return format_sample(train, test, ["x", "y"], bounds)
    # Both axes get the same scale, so that the margin's width is not distorted.
    aspect = np.array([_ASPECT_RATIO, 1])
    half_spans = aspect * (np.ptp(bounds, axis=1) / aspect).max() / 2
    return format_sample(train, test, ["x₁", "x₂"], bounds.mean(axis=1)[:, None] + np.outer(half_spans, [-1, 1]))
