"""A trained study: it predicts and judges new tables, and writes itself and its report."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats
from widemargin.machine.jit import readonly
from widemargin.model.compressed import Compression
from widemargin.model.decision import DecisionFunction
from widemargin.model.whole import Answers, Head, WholeModel
from widemargin.modelfile.container import PathLike, write_model, written_whole
from widemargin.modelfile.studies import study_record
from widemargin.report.findings import Estimate, Findings
from widemargin.study.conformal import SUMMARY_KEY, summarize_coverage
from widemargin.study.encoding import aligned, expecting, flags_for, raw_rows
from widemargin.study.keywords import name_keywords_in_messages
from widemargin.study.measures import estimates_on
from widemargin.study.options import Journal, counted, reading_of, warning_journal
from widemargin.study.target import targets_in
from widemargin.study.units import equal_cells
from widemargin.tables.cells import as_text
from widemargin.tables.reading import read_blocks
from widemargin.tables.table import Reading, Table


class Predicted(NamedTuple):
    """A block of a table's rows, and the model's answers."""

    table: Table
    answers: Answers
    flags: list[str]


def score_summary(scores: dict[str, Estimate]) -> dict[str, Any]:
    return {
        "test": {name: estimate.value for name, estimate in scores.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in scores.items()},
    }


@dataclass(eq=False, repr=False)
class Study:
    """What `widemargin.train` returns, and `widemargin.load` for its file.

    The methods take a path or a data frame, and the keywords `encoding`, `sheet`, `header`, `decimal`,
    `delimiter`, `transpose` and `labels` of `train`.

    Attributes
    ----------
    summary : dict
        What `widemargin train --json` prints: task, rows, features, ignored, params, test and more.
    model : WholeModel
        The preprocessing, decision function, calibration and threshold, as plain data.
    search : SVMSearchCV or None
        The fitted search. None for novelty detection, and after loading.
    """

    model: WholeModel
    summary: dict[str, Any]
    search: Any = None
    findings: Findings | None = None

    def __repr__(self) -> str:
        scores = ", ".join(f"{name}={value:.4g}" for name, value in self.summary["test"].items()) or "compressed"
        return f"<Study of {self.model.task}, {len(self.model.inputs.names):,} features: {scores}>"

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, as numbers or booleans if they all are. Of two, the second is the positive one."""
        return readonly(self._labels)

    @cached_property
    def _labels(self) -> NDArray[Any]:
        classes = self.model.classes
        if set(classes) == {"false", "true"}:
            return np.array(classes) == "true"
        for kind, pattern in ((int, r"0|-?[1-9]\d{0,17}"), (float, r"-?(0|[1-9]\d*)(\.\d*[1-9])?")):
            if all(re.fullmatch(pattern, label) for label in classes):
                return np.array([kind(label) for label in classes])
        return np.array(classes, object)

    @property
    def compression_(self) -> Compression:
        """How close the model is to the one that it was compressed from."""
        if "compression" not in self.summary:
            raise AttributeError("compression_ is only available on what widemargin.compress returns")
        return Compression(**self.summary["compression"])

    @property
    def _half_width(self) -> float | None:
        """None unless this is an uncompressed regression model whose file has a prediction interval."""
        return interval["half_width"] if (interval := self.summary.get(SUMMARY_KEY)) else None

    def compressed_to(self, decision: DecisionFunction, head: Head, compression: Compression) -> "Study":
        """The test scores were the full model's, so they move out of the way."""
        full = {"full_model": self.summary.get("full_model") or {key: self.summary[key] for key in score_summary({})}}
        summary = self.summary | score_summary({}) | full | {"compression": asdict(compression), SUMMARY_KEY: None}
        return Study(replace(self.model, decision=decision, head=head), summary)

    def _tables(self, data: Any, reading: Reading, journal: Journal) -> Iterator[Table]:
        model = self.model
        for table in read_blocks(data, expecting(reading, model.inputs, model.named, model.encoding, model.target)):
            yield aligned(table, model.inputs, model.header, model.named, model.target, journal)

    @name_keywords_in_messages
    def raw_rows(self, data: Any, **reading: Any) -> Any:
        """Give a table's rows as an exported model takes them: numbers, categories' codes, and NaN for a gap."""
        tables = self._tables(data, reading_of(**reading), warning_journal())
        blocks = [raw_rows(table, self.model.inputs) for table in tables]
        return sp.vstack(blocks, "csr") if self.model.inputs.sparse else np.vstack(blocks)

    def blocks(self, data: Any, reading: Reading, journal: Journal) -> Iterator[Predicted]:
        """Predict a block at a time, so that memory does not grow with the file."""
        model, flagged, first = self.model, 0, ""
        for table in self._tables(data, reading, journal):
            raw = raw_rows(table, model.inputs)
            flags = flags_for(table, model.inputs, raw)
            flagged += len(flags) - flags.count("")
            first = first or next((f"{table.where(row)} ({flag})" for row, flag in enumerate(flags) if flag), "")
            yield Predicted(table, model.answers(raw), flags)
        for note in table.notes:
            is_above_header = note.startswith("Skipped as title") and table.named
            if is_above_header or note.startswith(("Rows with a line break", "The labels", "Labels without")):
                journal.note(note)
            elif note.startswith("Skipped"):  # The output has fewer rows than the input.
                journal.warn(note)
        if flagged:
            journal.warn(f"Unlike the training data: {counted(flagged, 'row')}, first in {first}.")

    def columns(self, block: Predicted) -> list[tuple[str, Any]]:
        """The output's columns: a list for text, and an array for numbers."""
        model, (predictions, scores, probabilities) = self.model, block.answers
        found = [(name, block.table.match(name)) for name in model.ids]
        columns: list[tuple[str, Any]] = [("prediction", predictions)]
        if model.classes:
            columns = [("prediction", np.array(model.classes, object)[predictions].tolist()), ("score", scores)]
        elif (half_width := self._half_width) is not None:
            columns += [("lower", predictions - half_width), ("upper", predictions + half_width)]
        if probabilities is not None:
            columns += [(f"probability_{label}", probabilities[:, k]) for k, label in enumerate(model.classes)]
        columns += [(name, as_text(block.table[own]).fill_null("").to_pylist()) for name, own in found if own]
        return [*columns, ("warning", block.flags)]

    @name_keywords_in_messages
    def _answers(self, data: Any, reading: dict[str, Any]) -> Answers:
        return Answers.joined([block.answers for block in self.blocks(data, reading_of(**reading), warning_journal())])

    def predict(self, data: Any, **reading: Any) -> NDArray[Any]:
        """Give each row's label or value. A label follows the probabilities and the threshold."""
        predictions = self._answers(data, reading).predictions
        return self.classes_[predictions] if self.model.classes else predictions

    def predict_proba(self, data: Any, **reading: Any) -> Floats:
        """Give each row's probability of each class in `classes_`."""
        if (probabilities := self._answers(data, reading).probabilities) is None:
            raise ValueError(f"A study of {self.model.task} has no probabilities.")
        return probabilities

    def predict_interval(self, data: Any, **reading: Any) -> Floats:
        """Return each row's lower and upper bound, with shape (n_rows, 2): a 95% conformal prediction interval."""
        if (half_width := self._half_width) is None:
            raise ValueError("Prediction intervals need an uncompressed regression study that was saved with them.")
        return self._answers(data, reading).predictions[:, None] + [-half_width, half_width]

    def decision_function(self, data: Any, **reading: Any) -> Floats:
        """Give each row's score: higher for the positive class or, of more than two, surer of the predicted one."""
        return self._answers(data, reading).scores

    @name_keywords_in_messages
    def evaluate(self, data: Any, **reading: Any) -> dict[str, Any]:
        """Score a labelled table. The result is what `widemargin evaluate --json` prints."""
        return self.judge(data, reading_of(**reading), warning_journal())

    def judge(self, data: Any, reading: Reading, journal: Journal) -> dict[str, Any]:
        model, ys, parts, unlabelled = self.model, [], [], 0
        group_name, group_cells = self.summary.get("split", {}).get("group"), []
        for table, answers, _ in self.blocks(data, reading, journal):
            labelled = table
            if model.target is not None:
                labelled, y = targets_in(table, model.target, Journal())
                answers, unlabelled = (
                    answers.take(np.isin(table.lines, labelled.lines)),
                    unlabelled + len(table) - len(y),
                )
                ys.append(y)
            parts.append(answers)
            if group_name and (name := labelled.match(group_name)):
                group_cells.append(as_text(labelled[name]))
        answers = Answers.joined(parts)
        if not len(answers.scores):
            raise ValueError(f"{table.source} has no row with a label.")
        if unlabelled:
            journal.warn(f"Left out {counted(unlabelled, 'row')} with no label.")
        units = equal_cells(pa.concat_arrays(group_cells)) if group_cells else np.arange(len(answers.scores))
        all_y, include_f1 = np.concatenate(ys) if ys else None, self.summary.get("metric") == "f1"
        scores = estimates_on(model.task, len(model.classes), all_y, answers, units, 0, include_f1)
        result = {"task": model.task, "rows": len(units), **score_summary(scores), "warnings": journal.warnings}
        if (half_width := self._half_width) is not None:
            is_covered = np.abs(answers.predictions - all_y) <= half_width
            result[SUMMARY_KEY] = summarize_coverage(half_width, is_covered, units)
        return result

    def save(self, path: PathLike) -> None:
        """Write the model file."""
        write_model(path, study_record(self.model, self.summary))

    def report(self) -> str:
        """Give the report as HTML."""
        from widemargin.report.page import page_of  # Matplotlib is slow to import, and predicting does not need it.

        if self.findings is None:
            raise ValueError("A model file holds no test rows, so only a study that was just trained has a report.")
        return page_of(self.findings)

    def write_report(self, path: PathLike) -> None:
        """Write the report: one HTML file that needs nothing else."""
        page = self.report()
        with written_whole(path) as file:
            file.write(page.encode(errors="replace"))
