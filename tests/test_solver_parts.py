"""The solver's compiled parts, each against a plain NumPy twin."""

import numpy as np
import pytest
from numba import njit
from reference import kernel_values

from widemargin.kernels.matrix import stored_operator
from widemargin.kernels.operator import Workers
from widemargin.machine.vectors import aligned, padded
from widemargin.solvers.cholesky import factor, solve_backward, solve_forward
from widemargin.solvers.selection import Marks, Ranking, select, set_aside


@njit
def factor_and_solve(gram, slot, chosen, L, stride, right):
    factor(gram, slot, chosen, 1.0, 0.0, 0.0, 0.0, L, stride)
    solve_forward(L, stride, right, 0, 0, len(right))
    solve_backward(L, stride, right, 0, len(right))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 3, 31, 64, 65, 203])
def test_the_factor_solves(size, dtype):
    rng = np.random.default_rng(size)
    X, chosen, right = rng.normal(size=(250, 6)), rng.permutation(250)[:size], rng.normal(size=size)
    K, stride = kernel_values("rbf", X, X).astype(dtype), padded(size, dtype)
    L, found = aligned((stride + padded(1, dtype)) * (size + 4), dtype), right.copy()
    L[:] = np.nan
    factor_and_solve(K.ravel(), 250 * np.arange(250), chosen, L, stride, found)
    np.testing.assert_allclose(K[np.ix_(chosen, chosen)] @ found, right, atol=100 * np.finfo(dtype).eps)


def ranked(n, seed):
    """Variables that may all rise, with many ties and no violator."""
    violation = -np.random.default_rng(seed).integers(1, [2, 10, 10**6][seed % 3], n).astype(float)
    marks = Marks(
        np.zeros(2 * n, np.uint8), violation.repeat(2), np.zeros(2 * n), np.full(2 * n, np.inf), violation.repeat(2)
    )
    return marks, 2 * np.arange(n), Ranking(violation, violation.copy(), np.zeros(1), 0, 0)


@pytest.mark.parametrize("seed", range(9))
def test_selection_takes_the_most_urgent(seed):
    marks, active, ranking = ranked(500, seed)
    members, others = select(marks, active, ranking, 1 + 60 * seed, 0)
    assert len(members) == 1 + 60 * seed
    assert sorted([*members, *others]) == list(active)
    assert marks.heat[members].min() >= marks.heat[others].max()


@pytest.mark.parametrize("seed", range(9))
def test_shrinking_sets_aside_the_farthest(seed):
    marks, active, ranking = ranked(500, seed)
    standing, most = ranking.standing.copy(), 50 + 70 * seed
    asleep = standing < min(-2.0, np.sort(standing)[most] if most < 500 else 0)
    kept, ranking, sleepers = set_aside(active, ranking, 2.0, 0, most)
    assert (list(kept), list(sleepers)) == (list(active[~asleep]), list(active[asleep]))
    assert list(ranking.standing) == list(ranking.violation) == list(marks.heat[kept])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "runs", [[(0, 300)], [(250, 300), (3, 140), (200, 201)], [(k, k + 1) for k in range(0, 300, 2)]]
)
def test_stored_rows_are_read_in_runs(runs, dtype):
    values = np.random.default_rng(0).normal(size=(300, 300)).astype(dtype)
    operator, rows, columns = stored_operator(values), np.arange(300), np.concatenate([range(*run) for run in runs])
    block = operator.block(rows, operator.pack(columns), Workers())
    np.testing.assert_array_equal(block[:, : len(columns)], values[:, columns])
