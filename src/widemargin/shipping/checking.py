"""Compare an export with Python, on rows that are made up from the model itself and on any that the user gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.exporters.c_source import SelfTest
from widemargin.exporters.features import Features
from widemargin.exporters.portable import Portable, Results, dense, squared_lengths
from widemargin.kernels.layout import Floats
from widemargin.kernels.samples import Matrix, canonical, plain, take_rows
from widemargin.model.decision import KernelExpansion
from widemargin.model.log_transform import invert_signed_log
from widemargin.model.prediction import get_max_block_rows, scores_of
from widemargin.shipping.subjects import Subject

# A probability may be off by this much, and a score by this share of the scores' spread.
TOLERANCE = 1e-4
_MOST_ROWS, _FEWEST_ROWS, _MOST_WORK, _MOST_CELLS = 400, 8, 1e9, 2**22
_SCAN_ROWS = 4096
_TEST_ROWS, _TEST_CELLS = 32, 2**15


def knows_its_range(subject: Subject) -> bool:
    """A bare linear model does not: its weights say nothing of how large its inputs are."""
    features = subject.portable.features
    return subject.vectors is not None or "factor" in features.tables() or bool(features.norm)


def _made_up_features(subject: Subject, count: int, rng: np.random.Generator) -> Floats:
    """Near the vectors, if the export holds them anyway. Otherwise with no more than their mean and spread."""
    decision, vectors = subject.portable.decision, subject.vectors
    if vectors is not None and vectors.shape[0]:
        near, far = (dense(take_rows(vectors, each)) for each in rng.integers(vectors.shape[0], size=(2, count)))
        if isinstance(decision, KernelExpansion):
            steps = rng.choice([-0.5, 1], (count, 1)) * 10 ** rng.uniform(-2, -0.3, (count, 1)) * (far - near)
            if decision.function.name == "rbf":  # Out of a narrow kernel's reach, a row would test only the intercept.
                reach = np.sqrt(decision.function.gamma * squared_lengths(steps)) / rng.uniform(0.2, 2, count)
                steps /= np.maximum(reach, 1)[:, None]
            return near + steps
        centre, spread = near.mean(axis=0), near.std(axis=0)
    else:
        assert not isinstance(decision, KernelExpansion)
        centre = np.zeros(1)
        spread = np.minimum(1, 5 / (np.sqrt(np.square(dense(decision.weights)).sum(axis=1)).max() + 1e-100))
    weighted = np.count_nonzero(dense(decision.weights), axis=0) > 0
    made = centre + spread * rng.normal(size=(count, len(weighted)))
    # Hashed text has millions of features with no weight, and values for them would swell the self-test.
    return made * weighted if len(weighted) > _TEST_CELLS else made


def _invert_preprocessing(steps: Features, features: Floats) -> Floats:
    """Compute numeric inputs that give `features`. Categorical inputs are left at 0."""
    inputs, number = np.zeros((len(features), steps.n_inputs)), steps.code < 0
    inputs[:, steps.source[number]] = steps.centre[number]
    live = number & (steps.factor != 0)
    inputs[:, steps.source[live]] = features[:, live] / steps.factor[live] + steps.centre[live]
    is_log = steps.log_factor != 0
    logs = inputs[:, steps.source[is_log]]
    inputs[:, steps.source[is_log]] = invert_signed_log(logs) / steps.log_factor[is_log] + steps.log_origin[is_log]
    return inputs


def _made_up_inputs(subject: Subject, count: int) -> Floats:
    """The preprocessing undone. Every fourth row also has gaps and other categories, if the model takes them."""
    rng, model = np.random.default_rng(0), subject.portable
    steps, made = model.features, _made_up_features(subject, count, rng)
    inputs, number = _invert_preprocessing(steps, made), steps.code < 0
    odd = (np.arange(count) % 4 == 3)[:, None] & (rng.random(inputs.shape) < 0.3)
    for place in np.unique(steps.source[~number]):
        indicators = made[:, steps.source == place]
        any_code = rng.integers(-1, indicators.shape[1], count)
        inputs[:, place] = np.where(odd[:, place], any_code, indicators.argmax(axis=1))
    if "fill" in steps.tables():
        gap = np.zeros(steps.n_inputs)
        gap[steps.source] = steps.gaps[:, 0] if steps.gaps.size else np.nan
        inputs = np.where(odd & (rng.random(inputs.shape) < 0.6), gap, inputs)
    return inputs


def _row_count(model: Portable) -> int:
    decision = model.decision
    work = decision.vectors.size if isinstance(decision, KernelExpansion) else decision.weights.size
    cells = max(len(model.features.source), len(decision.intercepts), len(model.coefficients))
    return int(max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_WORK / (work + 1), _MOST_CELLS / cells)))


def _find_near_ties(
    model: Portable, rows: Matrix, compute_features: Callable[[Matrix], Matrix], tolerance: float
) -> tuple[Floats, Floats]:
    """Return the rows whose label is within `tolerance` of changing, nearest first, and their clearances."""
    step, blocks = min(get_max_block_rows(len(model.decision.intercepts)), _SCAN_ROWS), [np.empty(0)]
    for start in range(0, rows.shape[0], step):
        outputs = scores_of(model.decision, compute_features(rows[start : start + step]), None)
        if model.head.voting:
            blocks.append(model.compute_label_clearance(np.ascontiguousarray(outputs.T), tolerance))
    clearances = np.concatenate(blocks)
    nearest = clearances.argsort(kind="stable")[: min(_row_count(model), np.count_nonzero(clearances <= tolerance))]
    return dense(take_rows(rows, nearest)), clearances[nearest]


class Difference(NamedTuple):
    rows: int
    labels: int
    """How many differ."""
    score: float
    probability: float

    def __str__(self) -> str:
        chances = f" and probabilities by {self.probability:.2g}" if self.probability else ""
        labels = f", and {self.labels:,} labels differ" if self.labels else ""
        return f"on {self.rows:,} rows, scores differ from Python's by at most {self.score:.2g}{chances}{labels}"


class Check:
    """Rows, and Python's answers. Of real rows near a tie, where scores may jump, only the labels are compared."""

    def __init__(self, subject: Subject, given: Matrix | None, slack: float) -> None:
        """`given` is in a random order. `slack` is a difference in scores that is known not to matter."""
        model, count = subject.portable, _row_count(subject.portable)
        inputs = _made_up_inputs(subject, count)
        if given is not None:
            inputs = np.vstack([inputs, dense(given[: 2 * count])])
        outputs = np.ascontiguousarray(scores_of(model.decision, plain(model.features.of(inputs)), None).T)
        self._never = model.never
        real = outputs[~(outputs[:, 0] < self._never)]
        # A class that had no weight in training makes constant outputs.
        spreads = np.ptp(np.quantile(real, [0.16, 0.84], axis=1), axis=0) / 2
        spread = float(np.median(spreads[spreads != 0])) if spreads.any() else 0.0
        # A classifier's margin is 1 wide, however far its scores range.
        spread = min(spread, 1.0) if model.head.voting and model.family != "one_class" else spread
        self.tolerance = max(TOLERANCE * spread, slack, 1e-13 * np.abs(real).max(), 1e-300)
        self._probability_tolerance = max(TOLERANCE, slack)
        clearance = model.clearance(outputs)
        kept = self._clear(clearance, self.tolerance, np.arange(len(inputs)) < count)
        self.inputs, self._clearance, self._made_up = inputs[kept], clearance[kept], kept < count
        self._expected, self._classifies = subject.results(self.inputs), bool(model.head.voting)
        self._subject = subject
        self._ties, self._tie_clearances = inputs[:0], np.empty(0)
        if given is not None:
            self._ties, self._tie_clearances = _find_near_ties(model, given, subject.compute_features, self.tolerance)
        if model.family == "one_class" and subject.vectors is not None and not subject.compression:
            # Free support vectors are training rows that lie on the boundary.
            vectors, clearances = _find_near_ties(model, subject.vectors, canonical, self.tolerance)
            self._ties = np.vstack([self._ties, _invert_preprocessing(model.features, vectors)])
            self._tie_clearances = np.append(self._tie_clearances, clearances)

    def count_changed_ties(self, compute_results: Callable[[Floats], Results]) -> int:
        """Count the real rows near a tie whose exported label differs from Python's."""
        if not len(self._ties):
            return 0
        expected, actual = self._subject.results(self._ties), compute_results(self._ties)
        return int(np.count_nonzero(expected.predictions != actual.predictions))

    def count_fragile_ties(self, score_error: float) -> int:
        """Count the real rows whose label another compiler's or runtime's rounding could change."""
        return int(np.count_nonzero((self._tie_clearances > 0) & (self._tie_clearances <= score_error)))

    @staticmethod
    def _clear(clearance: Floats, tolerance: float, made_up: Any) -> Any:
        clear = clearance > tolerance
        return np.flatnonzero(clear if (clear & made_up).any() else clear | made_up)

    def difference(self, found: Results) -> Difference:
        expected, never = self._expected, self._never
        scores = np.where((expected.scores < never) & (found.scores < never), 0, found.scores - expected.scores)
        worst = (np.abs(each).max(initial=0) for each in (scores, found.probabilities - expected.probabilities))
        labels = np.count_nonzero(found.predictions != expected.predictions) * self._classifies
        return Difference(
            len(scores), int(labels), *(float(np.nan_to_num(each, nan=np.inf, posinf=np.inf)) for each in worst)
        )

    def passes(self, found: Difference) -> bool:
        return not found.labels and found.score <= self.tolerance and found.probability <= self._probability_tolerance

    def self_test(self, found: Difference, precision: str) -> SelfTest:
        """Made-up rows only. Its tolerances leave room for another compiler's rounding."""
        share = 1 if precision == "float" else 1e-4
        tolerance = max(share * self.tolerance, 4 * found.score)
        rows = self._clear(self._clearance, tolerance, self._made_up)
        rows = rows[self._made_up[rows]][: max(4, min(_TEST_ROWS, _TEST_CELLS // self.inputs.shape[1]))]
        chances = max(share * TOLERANCE, 4 * found.probability)
        return SelfTest(self.inputs[rows], self._expected.take(rows), tolerance, chances)
