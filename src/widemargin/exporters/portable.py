"""A whole model as every writer sees it, whichever estimator, pipeline or study it came from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.exporters.features import Features
from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.model.decision import KernelExpansion, LinearFunction
from widemargin.model.packing import owners_of, packed
from widemargin.model.preprocessing import Column
from widemargin.model.voting import Voting
from widemargin.model.whole import Head

REALS: dict[str, Any] = {"float": np.float32, "double": np.float64}


class Results(NamedTuple):
    """With a row for each row asked."""

    predictions: NDArray[Any]
    """Class numbers, or values."""
    scores: Floats
    probabilities: Floats
    """With no columns if the model gives none."""

    def take(self, rows: Any) -> "Results":
        return Results(*(each[rows] for each in self))


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sp.issparse(matrix) else np.asarray(matrix)


@dataclass(frozen=True, eq=False)
class Portable:
    features: Features
    decision: KernelExpansion | LinearFunction
    head: Head
    """Its scale and shift are already in the decision function."""
    labels: NDArray[Any]
    """Empty for regression."""
    columns: tuple[Column, ...] = ()
    """The inputs, if they have names."""
    shown: str = "outputs"
    """What `decision_function` gives: the "outputs", a score for each of the "classes", or the chosen one's "own"."""
    break_ties: bool = False
    family: str = "c_svc"
    """LIBSVM's name for this kind of model."""

    @property
    def pairs(self) -> Voting | None:
        return self.head.voting if self.head.voting and self.head.voting.by_pairs else None

    @property
    def never(self) -> float:
        """Below this, a score only marks a class that is never to be chosen, and its digits mean nothing."""
        voting = self.head.voting
        return voting.never / 10 if voting and voting.against_rest else -np.inf

    @property
    def n_scores(self) -> int:
        return {"own": 1, "classes": len(self.labels), "outputs": len(self.decision.intercepts)}[self.shown]

    @cached_property
    def owners(self) -> Index:
        """Each vector's class, for pairs."""
        assert isinstance(self.decision, KernelExpansion)
        coef = self.decision.coef
        return owners_of(coef, self.pairs) if self.pairs else np.zeros(len(coef.starts) - 1, np.intp)

    @cached_property
    def coefficients(self) -> Floats:
        """A row for each vector in LIBSVM's layout or, of a linear model, a row for each feature."""
        if isinstance(self.decision, LinearFunction):
            return dense(self.decision.weights).T
        return packed(self.decision.coef, self.pairs, self.owners)

    def outputs(self, inputs: Reals) -> Floats:
        """The decision function, rounded as the generated C rounds it in the precision of `inputs`."""
        real, decision, terms = inputs.dtype, self.decision, self.features.of(inputs)
        if isinstance(decision, KernelExpansion):
            terms, coef = _kernel_values(decision, terms), decision.coef.matrix()
        else:
            coef = decision.weights.T
        # The C compensates its sums, so they are as good as float64's.
        sums = terms.astype(float) @ coef.astype(real).astype(float) + decision.intercepts.astype(real)
        return np.ascontiguousarray(sums.astype(real).T, float)

    def results(self, outputs: Floats) -> Results:
        """`outputs` has a row for each output."""
        head, (predictions, own, _) = self.head, self.head.answers(outputs)
        by_class = self.pairs.class_scores(outputs) if self.pairs else outputs
        scores = {"own": own[None], "classes": by_class, "outputs": outputs}[self.shown]
        chances = (
            head.calibration.probabilities(head.voting, outputs) if head.calibration and head.voting else outputs[:0]
        )
        return Results(by_class.argmax(axis=0) if self.break_ties else predictions, scores.T, chances.T)

    def compute_label_clearance(self, outputs: Floats, tolerance: float) -> Floats:
        """As `clearance`, but infinite where the votes within `tolerance` of a tie cannot change the label."""
        clearance = self.clearance(outputs)
        if self.pairs is None or self.head.threshold or self.break_ties:
            return clearance
        _, is_certain = self.pairs.screen(outputs, np.full(outputs.shape[1], tolerance), np.ones(len(outputs)))
        return np.where(is_certain, np.inf, clearance)

    def clearance(self, outputs: Floats) -> Floats:
        """For each row, roughly how far its outputs can be off before a vote or its label changes."""
        head = self.head
        if len(self.labels) <= 2:
            return np.abs(outputs[0] - head.boundary) if head.voting else np.full(outputs.shape[1], np.inf)
        if head.threshold:
            merits = (
                self.results(outputs).probabilities.T * (head.threshold.weights / head.threshold.weights.max())[:, None]
            )
            return np.ptp(np.sort(merits, axis=0)[-2:], axis=0) / 2
        merits = self.pairs.class_scores(outputs) if self.pairs else outputs
        lead = np.ptp(np.sort(merits, axis=0)[-2:], axis=0) / 2
        return np.minimum(np.abs(outputs).min(axis=0), lead if self.break_ties else np.inf) if self.pairs else lead


def _kernel_values(decision: KernelExpansion, X: Reals) -> Reals:
    f, real, vectors = decision.function, X.dtype.type, decision.vectors.astype(X.dtype)
    if sp.issparse(vectors):
        sums = (vectors @ X.T).T
        if f.name == "rbf":
            lengths = squared_lengths(decision.vectors).astype(real)
            sums = np.maximum(np.square(X).cumsum(axis=1)[:, -1:] + lengths - 2 * sums, 0)
    else:
        sums, by_feature = np.zeros((len(X), len(vectors)), real), np.ascontiguousarray(vectors.T)
        for total, row in zip(sums, X[:, :, None], strict=True):  # Along the first axis, NumPy adds in order.
            (np.square(row - by_feature) if f.name == "rbf" else row * by_feature).sum(axis=0, out=total)
    if f.name == "rbf":
        return np.exp(real(-f.gamma) * sums)
    inner = real(f.gamma) * sums + real(f.coef0)
    return np.tanh(inner) if f.name == "sigmoid" else inner**f.degree


def squared_lengths(vectors: Any) -> Floats:
    return np.asarray((vectors.power(2) if sp.issparse(vectors) else np.square(vectors)).sum(axis=1)).ravel()
