"""Every design's products equal those of a plain float64 matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import kernel_values

from widemargin.kernels.functions import KernelFunction
from widemargin.solvers.control import Control
from widemargin.solvers.primal import design as designs
from widemargin.solvers.primal.design import MatrixDesign
from widemargin.solvers.primal.hessian import RowsHessian
from widemargin.solvers.primal.lowrank import KernelDesign, WhitenedDesign, independent


@pytest.fixture(autouse=True)
def _many_blocks(monkeypatch):
    monkeypatch.setattr(designs, "_WORTH_A_THREAD", 100)
    monkeypatch.setattr(designs, "_LONGEST_BLOCK", 100)


def assert_acts_as(design, matrix):
    rng = np.random.default_rng(1)
    rows = rng.permutation(len(matrix))[:-7]
    chosen, weights, scales = matrix[rows], rng.normal(size=design.width), rng.random(len(rows))
    np.testing.assert_allclose(design.scores(rows, weights), chosen @ weights, atol=1e-7)
    np.testing.assert_allclose(design.combine(rows, scales), scales @ chosen, atol=1e-7)
    wanted = np.linalg.solve(np.eye(design.width) + chosen.T * scales @ chosen, weights)
    np.testing.assert_allclose(design.factor(design.gram(rows, scales))(weights), wanted, atol=1e-6)
    np.testing.assert_allclose(design.factor_rows(rows, scales)(weights), wanted, atol=1e-6)
    assert not design.combine(rows[:0], scales[:0]).any()
    assert not design.gram(rows[:0], scales[:0]).any()


def untidy(X):
    """The same matrix with int64 indices, each entry in two halves, in no order."""
    coo = sp.coo_array(X)
    order = np.argsort(np.tile(coo.row, 2) + np.random.default_rng(0).random(2 * coo.nnz))
    X = sp.csr_array((np.tile(coo.data / 2, 2)[order], np.tile(coo.col, 2)[order], 2 * sp.csr_array(X).indptr), X.shape)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize("density", [0.03, 1])
@pytest.mark.parametrize("form", [np.array, np.float32, sp.csr_array, untidy])
def test_matrix_design(form, density):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, 70)) * (rng.random((900, 70)) < density)).astype(np.float32).astype(float)
    design, matrix = MatrixDesign(form(X), 2.0, Control(threads=2)), np.column_stack([X, np.full(900, 2.0)])
    assert_acts_as(design, matrix)
    rows, scales = np.arange(5, 600), rng.random(595)
    np.testing.assert_allclose(design.norms, (matrix**2).sum(axis=1))
    np.testing.assert_allclose(design.row_products(rows), matrix[rows] @ matrix[rows].T, atol=1e-10)
    if form is not untidy:  # It only preconditions, so repeated entries are not added up first.
        np.testing.assert_allclose(design.gram_diagonal(rows, scales), scales @ matrix[rows] ** 2)


@pytest.mark.parametrize("form", [np.array, np.float32, sp.csr_array])
@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_nystrom_design(form, name):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(700, 60)) * (rng.random((700, 60)) < 0.2)).astype(np.float32).astype(float)
    kept, root = independent(kernel_values(name, X[:45], X[:45], 0.1, 2, 1.0))
    values = np.column_stack([kernel_values(name, X, X[kept], 0.1, 2, 1.0), np.full(700, 3.0)])
    landmarks = form(X[kept]).astype(float)
    design = KernelDesign(form(X), landmarks, KernelFunction(name, 0.1, 2, 1.0), 3.0, Control(threads=2))
    assert_acts_as(design, values)
    values[:, :-1] = np.linalg.solve(root, values[:, :-1].T).T
    assert_acts_as(WhitenedDesign(design, root), values)


def test_redundant_landmarks_are_dropped():
    X = np.random.default_rng(0).normal(size=(30, 4)) * np.logspace(-3, 3, 30)[:, None]
    kept, root = independent(X @ X.T)
    assert len(kept) == 4
    np.testing.assert_allclose(root @ root.T, X[kept] @ X[kept].T)


def test_a_huge_row_leaves_no_trace_in_the_updated_hessian():
    X = np.random.default_rng(0).normal(size=(50, 3))
    X[0] *= 1e9
    matrix, right = np.column_stack([X, np.ones(50)])[1:], np.ones(4)
    hessian = RowsHessian(MatrixDesign(X, 1.0, Control()), np.arange(50), np.ones(50))
    hessian.solve(np.ones(50, bool), 2.0, right)
    wanted = np.linalg.solve(np.eye(4) + 2 * matrix.T @ matrix, right)
    np.testing.assert_allclose(hessian.solve(np.arange(50) > 0, 2.0, right), wanted)
