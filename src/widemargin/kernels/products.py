"""Dot products of all pairs of rows, from which every gamma's kernel follows."""

import threading

import numpy as np

from widemargin.kernels.functions import DECAY, IDENTITY, Formula
from widemargin.kernels.layout import Index
from widemargin.kernels.operator import Operator, Workers
from widemargin.kernels.stored import StoredRows
from widemargin.machine.jit import readonly


class DotProducts:
    """Holds one float32 matrix for one data set, computed on first use."""

    def __init__(self, order: Index, workers: Workers) -> None:
        """Columns are stored in this `order`. Those that a problem uses are best side by side."""
        self._order, self._workers, self._lock = order, workers, threading.Lock()
        self._rows: StoredRows | None = None
        self._centred = False

    def stored(self, operator: Operator) -> Operator:
        """The same kernel as `operator`'s, looked up."""
        centred = operator.formula.link == DECAY
        with self._lock:
            if self._rows is None:
                dots, everyone = Operator(operator.data, Formula(IDENTITY)), np.arange(len(operator.data.norms))
                values = dots.block(everyone, dots.pack(self._order), self._workers)
                self._rows, self._centred = (
                    StoredRows(readonly(values), operator.data.norms, self._order.argsort()),
                    centred,
                )
        # RBF's rows are centred and the others' are not, so only one kind can be served.
        return Operator(self._rows, operator.formula) if centred == self._centred else operator
