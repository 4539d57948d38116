"""Everything that a report shows, as plain data."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any, NamedTuple

from numpy.typing import NDArray

from widemargin.model.whole import Answers


class Estimate(NamedTuple):
    """A score and its 95% interval."""

    value: float
    low: float
    high: float


class Importance(NamedTuple):
    name: str
    mean: float
    deviation: float


class ClassResult(NamedTuple):
    label: str
    rows: int
    sensitivity: Estimate | None
    specificity: Estimate | None


class CaseKind(StrEnum):
    """Why a row is listed."""

    LARGEST_ERROR = auto()
    MOST_NOVEL = auto()
    FALSE_NEGATIVE = auto()
    FALSE_POSITIVE = auto()
    MISCLASSIFIED = auto()
    BORDERLINE = auto()


class Case(NamedTuple):
    place: str
    identity: str
    actual: str
    predicted: str
    measure: float
    """The probability that decided it, the score, or the error."""
    kind: CaseKind


class Aim(NamedTuple):
    """What a threshold that was set for a sensitivity achieved."""

    wanted: float
    cut: float
    enough: bool
    positives: int
    usual: dict[str, float]
    """The test scores without it."""


@dataclass(frozen=True, eq=False)
class Findings:
    source: str
    task: str
    target: str | None
    classes: tuple[str, ...]
    n_train: int
    test_origin: str
    is_refitted: bool
    """Whether the saved model was fitted on the test rows too, after they were scored."""
    is_balanced: bool
    """Whether labels are chosen for balanced accuracy."""
    evaluation_lines: list[str]
    y: NDArray[Any] | None
    """The test rows' classes or values. None for novelty detection without labels."""
    answers: Answers
    scores: dict[str, Estimate]
    by_fold: list[dict[str, float]]
    baselines: dict[str, dict[str, float]]
    by_class: list[ClassResult]
    aim: Aim | None
    cut: float | None
    params: dict[str, Any]
    tried: list[dict[str, Any]]
    scoring: str
    importances: list[Importance]
    cases: list[Case]
    features: dict[str, str]
    """Each feature's kind."""
    ignored: dict[str, str]
    notes: list[str]
    warnings: list[str]
    provenance: dict[str, str]
    command: str = ""
    """The shell command or Python call that repeats the study."""
