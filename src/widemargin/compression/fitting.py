"""The least squares that make a short kernel expansion copy a long one's scores on given rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from widemargin.kernels.frames import frame_of
from widemargin.kernels.functions import KernelFunction
from widemargin.kernels.layout import Floats, Index
from widemargin.kernels.operator import Workers
from widemargin.kernels.samples import Matrix
from widemargin.machine.threads import run_all, thread_count

# Against the mean diagonal of the normal equations. It keeps coefficients small enough for float32.
_RIDGE = 1e-7
_BLOCK_ROWS, _MOST_THREADS = 1024, 4


class Equations(NamedTuple):
    """`gram @ coef = pull`, for kernel values less their `mean`, which takes the intercept out."""

    gram: Floats
    pull: Floats
    mean: Floats


def _kernel_against(function: KernelFunction, vectors: Matrix) -> Callable[[Matrix], Floats]:
    frame, count = frame_of(vectors, function), vectors.shape[0]
    panels = frame.prepare(vectors, precise=True).pack(np.arange(count))
    return lambda X: frame.prepare(X, precise=True).block(np.arange(X.shape[0]), panels, Workers())[:, :count]


@dataclass(frozen=True, eq=False)
class Lesson:
    """What the outputs that share their rows and vectors are to learn: all of them, or one pair of classes'."""

    function: KernelFunction
    outputs: slice
    classes: Index
    """Whose vectors it may use."""
    X: Matrix
    scores: Floats
    """With a column for each output."""
    weights: Floats
    """Of the rows. They sum to 1."""

    @cached_property
    def level(self) -> Floats:
        """The mean scores. Exact for a constant output, such as the -1e30 of an absent class in an old file."""
        return self.scores[0] + self.weights @ (self.scores - self.scores[0])

    def members(self, owners: Index) -> Index:
        return np.flatnonzero((owners == self.classes[:, None]).any(axis=0))

    def _summed(self, work: Callable[[slice], tuple[Floats, ...]]) -> list[Floats]:
        """Over blocks of rows, in an order that does not depend on the thread count."""
        starts, threads = range(0, len(self.scores), _BLOCK_ROWS), min(thread_count(None), _MOST_THREADS)
        totals: list[Floats] = []
        done: dict[int, tuple[Floats, ...]] = {}

        def run(start: int) -> None:
            done[start] = work(slice(start, start + _BLOCK_ROWS))

        for first in range(0, len(starts), threads):
            run_all(run, wave := starts[first : first + threads], threads)
            for parts in map(done.pop, wave):
                totals = [np.add(a, b, out=a) for a, b in zip(totals, parts, strict=True)] if totals else list(parts)
        return totals

    def equations(self, vectors: Matrix) -> Equations:
        kernel, level = _kernel_against(self.function, vectors), self.level
        shift = kernel(self.X[:16]).mean(axis=0)  # Without it, taking the mean out would lose digits.

        def work(rows: slice) -> tuple[Floats, ...]:
            roots = np.sqrt(self.weights[rows, None])
            block = kernel(self.X[rows]) - shift
            block *= roots
            return block.T @ block, block.T @ ((self.scores[rows] - level) * roots), roots[:, 0] @ block

        gram, pull, mean = self._summed(work)
        gram -= np.outer(mean, mean)
        gram[np.diag_indices(len(gram))] += _RIDGE * (gram.diagonal().mean() + np.square(mean).mean()) + 1e-300
        return Equations(gram, pull, mean + shift)

    def solve(self, vectors: Matrix) -> tuple[Floats, Floats]:
        """The best coefficients and intercepts."""
        if not vectors.shape[0]:
            return np.empty((0, self.scores.shape[1])), self.level
        gram, pull, mean = self.equations(vectors)
        coef = cho_solve(cho_factor(gram, overwrite_a=True, check_finite=False), pull, check_finite=False)
        return coef, self.level - mean @ coef

    def loss_and_gradient(self, vectors: Floats) -> list[Floats]:
        """At the best coefficients, so that only the vectors' own effect on the loss counts. For dense vectors."""
        f, (coef, intercepts) = self.function, self.solve(vectors)
        kernel, rate = _kernel_against(f, vectors), 2 * f.gamma * {"rbf": 2, "poly": f.degree, "sigmoid": 1}[f.name]
        if f.name == "poly":
            lower = _kernel_against(replace(f, degree=max(f.degree - 1, 0)), vectors)

        def work(rows: slice) -> tuple[Floats, ...]:
            X, values = self.X[rows], kernel(self.X[rows])
            errors = values @ coef + intercepts - self.scores[rows]
            weighted = errors * self.weights[rows, None]
            pulls = weighted @ coef.T if coef.shape[1] > 1 else weighted * coef.T
            pulls *= values if f.name == "rbf" else lower(X) if f.name == "poly" else 1 - values * values
            gradient = pulls.T @ X - (pulls.sum(axis=0)[:, None] * vectors if f.name == "rbf" else 0)
            return np.array([np.vdot(errors, weighted)]), rate * gradient

        return self._summed(work)
