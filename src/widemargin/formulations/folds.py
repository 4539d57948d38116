"""Held-out scores for calibration.

A fold is the same problem with the held-out rows' weights taken away. Those rows stay in it as variables fixed at
zero, so their scores come with the solution, and the folds share kernel rows and start from the full solution.

The temperature also needs a row's scores in the problems of other pairs of classes. Those are computed afterward,
from the folds' coefficients.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.formulations.merging import Merger
from widemargin.formulations.models import Formulation, Reading
from widemargin.formulations.views import Task, Views, ranges
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.matrix import KernelMatrix
from widemargin.kernels.operator import Workers
from widemargin.model.calibration import Calibration
from widemargin.model.calibration_fitting import CalibrationFitter, compute_fold_weights
from widemargin.model.prediction import get_max_block_rows
from widemargin.solvers.batch import solve
from widemargin.solvers.control import Control
from widemargin.solvers.plan import Plan


class Calibrator:
    """The fitter's sample `fold * n_rows + row` is a merged row, with the weight that is held out in that fold."""

    calibration: Calibration
    """Set by `finish`."""

    def __init__(
        self, task: Task, merger: Merger, weights: Floats, sample_weights: Floats, folds: Index, n_folds: int
    ) -> None:
        """`weights` train the folds. Probabilities follow `sample_weights`, which leave class weights out."""
        assert task.voting is not None
        held = folds == np.arange(n_folds)[:, None]
        self.n_folds, self._n_rows, self._outputs = n_folds, merger.n_rows, task.outputs
        classes = np.zeros(merger.n_rows, np.intp)
        classes[task.rows] = task.targets
        row_classes = classes[merger.representatives(np.arange(merger.n_rows))]
        training = (compute_fold_weights(weights, row_classes, fold, len(task.constants)) for fold in held)
        self._training = np.array([merger.merged(fold_weights) for fold_weights in training])
        is_absent = np.bincount(classes[task.rows], minlength=task.voting.n_classes) == 0
        held_weights = np.concatenate([merger.merged(sample_weights * (weights > 0) * fold) for fold in held])
        self._fitter = CalibrationFitter(task.voting, np.tile(classes, n_folds), held_weights, is_absent)
        self._intercepts = np.tile(task.constants, (n_folds, 1))
        self._coef_batches: list[list[Any]] = [[] for _ in range(n_folds)]

    def add(
        self,
        matrix: KernelMatrix,
        formulation: Formulation,
        outputs: Index,
        views: Views,
        coef: Floats,
        control: Control,
    ) -> None:
        """Calibrate these outputs, whose solution on all rows is `coef`."""
        repeated = views.repeat(self.n_folds)
        fold = (np.arange(len(repeated.sizes)) % self.n_folds).repeat(repeated.sizes)
        repeated = repeated._replace(weights=self._training[fold, repeated.rows])
        problems = formulation.pose(repeated)
        problems.terms["carry"] = np.arange(len(repeated.sizes)) % self.n_folds > 0
        plan = Plan.choose(matrix, len(repeated.sizes), control.cache_bytes)
        start = coef[ranges(views.starts.repeat(self.n_folds), repeated.sizes)]
        solutions = solve(matrix, problems, control, plan, start)
        scores, indices = formulation.scores(repeated, problems, solutions), fold * self._n_rows + repeated.rows
        self._fitter.add_sigmoids(outputs, views.sizes * self.n_folds, indices, scores, repeated.targets)
        if len(self._fitter.temperature_indices):
            self._store_fold_models(outputs, repeated, formulation.read(repeated, solutions))

    def _store_fold_models(self, outputs: Index, views: Views, reading: Reading) -> None:
        self._intercepts[:, outputs] = reading.intercepts.reshape(-1, self.n_folds).T
        nonzero = np.flatnonzero(reading.coef)
        row_starts = np.append(nonzero.searchsorted(views.starts), len(nonzero))
        coef = sp.csr_array((reading.coef[nonzero], views.rows[nonzero], row_starts), (len(views.sizes), self._n_rows))
        for fold, batches in enumerate(self._coef_batches):
            batches.append(coef[fold :: self.n_folds])

    def finish(self, matrix: KernelMatrix, control: Control) -> None:
        """Fit the temperature, after `add` has been called for all outputs."""
        self.calibration = self._fitter.build_calibration(self._compute_score_blocks(matrix, control))

    def _compute_score_blocks(self, matrix: KernelMatrix, control: Control) -> Iterator[Floats]:
        folds, rows = np.divmod(self._fitter.temperature_indices, self._n_rows)
        workers = Workers(control.threads, control.check_cancelled)
        for fold in np.unique(folds):
            coef, intercepts = sp.vstack(self._coef_batches[fold], "csr"), self._intercepts[fold]
            self._coef_batches[fold].clear()
            support = np.flatnonzero(np.bincount(coef.indices))
            coef, fold_rows = coef[:, support], rows[folds == fold]
            step = get_max_block_rows(max(len(support), len(intercepts)))
            for start in range(0, len(fold_rows), step):
                control.check_cancelled()
                if time.monotonic() > control.deadline:
                    return
                kernel_values = _compute_kernel_block(matrix, support, fold_rows[start : start + step], workers)
                scores = intercepts[:, None].repeat(kernel_values.shape[1], axis=1)
                scores[self._outputs] += coef @ kernel_values
                yield scores


def _compute_kernel_block(matrix: KernelMatrix, rows: Index, columns: Index, workers: Workers) -> Floats:
    """Compute `K[rows, columns]` in float64."""
    block = np.empty((len(rows), len(columns)))
    # Unless the matrix is in memory, `gather` computes a square block, so its size is kept near that of `columns`.
    step = max(len(rows) if matrix.in_memory else len(columns), 64)
    for start in range(0, len(rows), step):
        operator, indices = matrix.gather(np.append(columns, rows[start : start + step]), precise=True)
        packed = operator.pack(indices[: len(columns)])
        block[start : start + step] = operator.block(indices[len(columns) :], packed, workers)[:, : len(columns)]
    return block
