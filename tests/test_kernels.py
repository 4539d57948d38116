"""Every way to compute kernel values, against plain float64."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import dense, kernel_values

from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.matrix import ComputedMatrix, LinearMatrix, PrecomputedMatrix
from widemargin.kernels.operator import Workers
from widemargin.kernels.products import DotProducts
from widemargin.kernels.samples import Samples
from widemargin.solvers.problem import error_weight

NAMES = ["linear", "poly", "rbf", "sigmoid"]


def rows_of(kind, n, rng):
    if kind == "sparse":  # Some features are common and most are rare, as in text.
        X = rng.normal(size=(n, 700)) * (rng.random((n, 700)) < 1 / np.arange(1.0, 701))
        X[::17] = 0
        return sp.csr_array(X)
    return rng.normal(size=(n, {"short": 5, "long": 131}[kind])) + 0.5


def matrix_of(X, name, **options):
    samples = Samples.of(X)
    function = KernelFunction(name, gamma=1 / (X.shape[1] * samples.variance), degree=3, coef0=0.3)
    truth = kernel_values(name, X, X, function.gamma, 3, 0.3)
    return ComputedMatrix(samples.X, function, samples.mean, **options), truth


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("kind", "coarse"), [("short", False), ("long", False), ("long", True), ("sparse", False)])
def test_blocks_and_products_of_every_shape(kind, coarse, name, precise):
    rng = np.random.default_rng(0)
    matrix, truth = matrix_of(rows_of(kind, 300, rng), name, coarse=coarse)
    operator = matrix.operator(precise)
    allowed = (1e-13 if precise else 2e-4 if coarse else 3e-6) * np.abs(truth).max()
    for n_rows, n_columns in [(1, 1), (3, 65), (33, 64), (130, 7), (300, 299)]:
        rows, columns = rng.integers(300, size=n_rows), rng.integers(300, size=n_columns)
        expected, weights = truth[np.ix_(rows, columns)], rng.normal(size=n_columns)
        assert operator.block(rows, operator.pack(columns), Workers())[:, :n_columns] == pytest.approx(
            expected, abs=allowed
        )
        product = matrix.product(rows, columns, weights, precise, Workers(2))
        assert product == pytest.approx(expected @ weights, abs=allowed * np.linalg.norm(weights))


@pytest.mark.parametrize("gamma", [1e-5, 0.01, 1])
@pytest.mark.parametrize(("kind", "coarse"), [("short", False), ("long", True), ("sparse", False)])
@pytest.mark.parametrize("signs", ["sorted", "positive"])
def test_rounding_stays_within_its_bound(kind, coarse, gamma, signs):
    rng = np.random.default_rng(1)
    X = rows_of(kind, 2000, rng)
    samples, everyone = Samples.of(X), np.arange(2000)
    matrix = ComputedMatrix(samples.X, KernelFunction("rbf", gamma / X.shape[1]), samples.mean, coarse)
    weights = np.where((everyone < 1000) & (signs == "sorted"), -100.0, 100.0)
    rough, exact = (matrix.product(everyone, everyone, weights, precise, Workers()) for precise in (False, True))
    assert (np.abs(rough - exact) <= matrix.rounding(False) * error_weight(weights)).all()


@pytest.mark.parametrize("name", ["poly", "rbf"])
def test_stored_dot_products(name):
    rng = np.random.default_rng(2)
    products = DotProducts(rng.permutation(150), Workers())
    matrix, truth = matrix_of(rows_of("long", 150, rng), name, products=products)
    rows, weights = rng.permutation(150), rng.normal(size=70)
    expected = truth[np.ix_(rows, rows[:70])] @ weights
    assert matrix.product(rows, rows[:70], weights, False, Workers()) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["short", "sparse"])
def test_linear_and_precomputed_products(kind):
    rng = np.random.default_rng(3)
    X, rows, weights = rows_of(kind, 200, rng), rng.permutation(200)[:30], rng.normal(size=200)
    truth = dense(X) @ dense(X).T
    for matrix in LinearMatrix(X, KernelFunction("linear")), PrecomputedMatrix(truth):
        assert matrix.product(rows, np.arange(200), weights, True, Workers()) == pytest.approx(truth[rows] @ weights)


@pytest.mark.parametrize("kind", ["short", "sparse"])
def test_equal_rows_are_found_and_only_those(kind):
    rng = np.random.default_rng(4)
    picks, targets = rng.integers(150, size=400), rng.integers(2, size=400).astype(float)
    X = dense(rows_of(kind, 150, rng))[picks]
    _, first, group = np.unique(np.c_[X, targets], axis=0, return_index=True, return_inverse=True)
    assert Samples.of(X).first_equal(targets).tolist() == first[group.ravel()].tolist()


def test_rows_that_share_a_fingerprint_by_chance_stay_apart():
    X = np.array([[0, 0], [1e20, 1], [1e20, 2]])
    assert Samples.of(X).first_equal(np.zeros(3)).tolist() == [0, 1, 2]
