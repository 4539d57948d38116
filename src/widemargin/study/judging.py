"""Score a finished model on the test rows, and gather what its report shows."""

import hashlib
import platform
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.layout import Index
from widemargin.model.whole import NOVELTY, REGRESSION, Answers, WholeModel
from widemargin.report.cases import compute_errors, select_cases
from widemargin.report.findings import Case, ClassResult
from widemargin.report.wording import format_like_error
from widemargin.study.intervals import wilson
from widemargin.study.measures import scores_on
from widemargin.study.options import Options
from widemargin.study.tuning import Training, Tuned
from widemargin.tables.cells import as_text
from widemargin.tables.reading import is_path
from widemargin.tables.table import Cells, Table


@dataclass(frozen=True, eq=False)
class TestPart:
    """The test part."""

    table: Table
    raw: Any
    y: NDArray[Any]
    units: Index
    origin: str


def constant_scores(training: Training, test: TestPart) -> dict[str, float]:
    """Of always answering with the training mean, or the commonest training class."""
    n, n_classes = len(test.y), len(training.class_weights)
    if training.task == REGRESSION:
        answers = Answers(np.full(n, training.y.mean()), np.zeros(n))
    else:
        shares = np.bincount(training.y, minlength=n_classes) / len(training.y)
        answers = Answers(np.full(n, shares.argmax()), np.zeros(n), np.tile(shares, (n, 1)))
    return scores_on(training.task, n_classes, test.y, answers)


def fold_scores(tuned: Tuned, training: Training, labelled: bool) -> list[dict[str, float]]:
    n_classes, found = len(training.class_weights), []
    for _, held in training.folds:
        scores = scores_on(training.task, n_classes, training.y[held] if labelled else None, tuned.held_answers(held))
        if training.task == NOVELTY:  # Its folds hold normal rows only.
            scores.pop("balanced_accuracy", None)
        found.append(scores)
    return found


def class_results(model: WholeModel, test: TestPart, answers: Answers) -> list[ClassResult]:
    results = []
    for number, label in enumerate(model.classes if model.target else ()):
        own, called = test.y == number, answers.predictions == number
        sides = [wilson((called == own)[rows], test.units[rows]) if rows.any() else None for rows in (own, ~own)]
        results.append(ClassResult(label, int(own.sum()), *sides))
    return results


def telling_cases(model: WholeModel, test: TestPart, answers: Answers) -> list[Case]:
    """Describe the test rows that the report lists."""
    predictions, measure, probabilities = answers
    threshold = model.head.threshold
    if model.task == REGRESSION:
        measure = compute_errors(test.y, predictions)
        distance = np.abs(measure)
    elif probabilities is None or threshold is None:
        distance = np.abs(measure)
    elif len(model.classes) == 2:
        measure = probabilities[:, 1]
        distance = np.abs(np.log(measure + 1e-300) - np.log(probabilities[:, 0] + 1e-300) - _logit(threshold.cut))
    else:
        measure, ordered = (
            probabilities[np.arange(len(test.y)), predictions],
            np.sort(probabilities * threshold.weights),
        )
        distance = 1 - ordered[:, -2] / ordered[:, -1]
    table, classes = test.table, model.classes
    target_cells: Cells = table[table.find(model.target.name, "--target")] if model.target else None
    selection = select_cases(model.task, len(classes), test.y if model.target else None, predictions, measure, distance)
    ids = {name: as_text(table[found]) for name in model.ids if (found := table.match(name))}
    return [
        Case(
            f"{table.line_word} {table.lines[row]}",
            ", ".join(f"{name}: {cells[row].as_py() or ''}" for name, cells in ids.items()),
            classes[test.y[row]] if classes else as_text(target_cells.take([row]))[0].as_py(),
            classes[predictions[row]] if classes else format_like_error(predictions[row], measure[row]),
            float(measure[row]),
            kind,
        )
        for kind, indices in selection.items()
        for row in indices.tolist()
    ]


def _logit(probability: float) -> float:
    return float(np.log(probability + 1e-300) - np.log(1 - probability + 1e-300))


def digest_of(data: Any, table: Table) -> str:
    """Of a file's bytes, or of a data frame's names and cells."""
    if is_path(data):
        with Path(data).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for name, cells in zip(table.names, table.columns, strict=True):
        digest.update("\0".join([name, *as_text(cells).fill_null("").to_pylist(), ""]).encode())
    return digest.hexdigest()


def provenance(options: Options, digests: dict[str, str]) -> dict[str, str]:
    packages = {"widemargin": "widemargin", "NumPy": "numpy", "Numba": "numba", "scikit-learn": "sklearn"}
    versions = [f"{name} {import_module(module).__version__}" for name, module in packages.items()]
    return {
        "Seed": str(options.seed),
        **{f"SHA-256 of {source}": digest for source, digest in digests.items()},
        "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
    }
