"""`export`: fit the model into its bytes, choose a precision that keeps its answers, and write it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.compression import compress
from widemargin.estimators.parameters import is_whole
from widemargin.exporters.c_source import check_name
from widemargin.exporters.portable import Portable
from widemargin.machine.warning import warn_caller
from widemargin.model.compressed import Compression
from widemargin.model.decision import KernelExpansion
from widemargin.model.packing import coefficients_of
from widemargin.modelfile.container import PathLike
from widemargin.shipping.checking import Check, Difference, knows_its_range
from widemargin.shipping.formats import FORMATS, Format, Libsvm
from widemargin.shipping.subjects import Subject, subject_of


@dataclass(frozen=True)
class Exported:
    """What `export` wrote and measured. Print it for a summary."""

    files: list[Path]
    precision: str
    """"float" or "double"."""
    why_double: str
    """Empty unless float was considered and passed over."""
    bytes: int
    """For C, the flash that the model's tables and code take on a 32-bit processor. Otherwise the file's size."""
    ram_bytes: int | None
    multiply_adds: int | None
    math_calls: int | None
    """Of `exp`, `log` or `tanh`. Like the two fields before, it is for one prediction, and for C only."""
    checked_by: str
    difference: Difference
    """From Python: `rows` compared, `labels` that differ, and the worst `score` and `probability`."""
    compression: Compression | None
    model: Any = field(repr=False)
    """What the files hold: the model that was given, or its compressed copy."""

    def __str__(self) -> str:
        lines = [f"Wrote {', '.join(map(str, self.files))}.", str(self.compression or "")]
        lines.append(f"Precision: {self.precision}{self.why_double and ', since '}{self.why_double}.")
        if self.ram_bytes is None:
            lines.append(f"Size: {self.bytes:,} bytes.")
        else:
            calls = f" and {self.math_calls:,} calls of exp, log or tanh" if self.math_calls else ""
            lines.append(
                f"Flash: {self.bytes:,} bytes, besides the C library's. RAM: {self.ram_bytes:,} bytes of stack."
            )
            lines.append(f"Operations per prediction: {self.multiply_adds:,} multiply-adds{calls}.")
        return "\n".join(filter(None, [*lines, f"Checked by {self.checked_by}: {self.difference}."]))


def export(
    model: Any,
    path: PathLike,
    to: str,
    *,
    name: str = "model",
    precision: str = "auto",
    max_bytes: int | None = None,
    X: Any = None,
) -> Exported:
    """Write a whole model as C, ONNX or LIBSVM, once its answers there have been checked against Python's.

    Parameters
    ----------
    model : fitted estimator, pipeline, search or study
        A pipeline's earlier steps must be scikit-learn's scalers or `SimpleImputer`. The SVM may be scikit-learn's.
    path : path
        A folder for C, and otherwise a file. Nothing is written if anything fails.
    to : "c", "onnx" or "libsvm"
        The format.
    name : str, default="model"
        The start of every C name and file name, and the ONNX graph's name.
    precision : "auto", "float" or "double", default="auto"
        "auto" is float unless that would change the answers.
    max_bytes : int, default=None
        A larger model is compressed until its flash, or its file, is no larger than this.
    X : rows as `model.predict` takes them, default=None
        Real rows to check on and to compress with, besides those made up from the model. They are never written.

    Returns
    -------
    exported : Exported
        The files, precision and size, and the worst `difference` from Python. Print it for a summary.
    """
    if to not in FORMATS:
        raise ValueError(f"to must be 'c', 'onnx' or 'libsvm'. Got {to!r} instead.")
    kind = FORMATS[to]
    if precision not in (allowed := ("auto", *kind.precisions)):
        raise ValueError(f"For {to}, precision must be one of {', '.join(allowed)}. Got {precision!r} instead.")
    if max_bytes is not None and not (is_whole(max_bytes) and max_bytes >= 1):
        raise ValueError(f"max_bytes must be an int, 1 or more. Got {max_bytes!r} instead.")
    check_name(name)
    targets, full = kind.targets(Path(path).expanduser(), name), subject_of(model)
    _refuse_huge(full.portable, kind)
    given = None if X is None else full.rows(X)
    choices, why_double = kind.precisions if precision == "auto" else (precision,), ""
    if len(choices) > 1 and given is None and not knows_its_range(full):
        choices, why_double = choices[1:], "float cannot be checked on a bare linear model without rows of its data"
    for choice in choices:
        with np.errstate(all="ignore"):  # An overflow shows as a difference.
            subject, written = _within(full, partial(kind, precision=choice, name=name), max_bytes, X)
            # Rounding may add a hundredth to what the compression itself changed.
            slack = subject.compression.typical_difference / 100 if subject.compression and subject is not full else 0.0
            check = Check(subject, given, slack)
            found = check.difference(written.results(check.inputs))
            changed_ties = check.count_changed_ties(written.results)
        at_risk = max(changed_ties, check.count_fragile_ties(found.score))
        if at_risk and not slack and choice != choices[-1] and check.passes(found):
            why_double = f"in {choice}, rounding can change the labels of {at_risk:,} rows on the decision boundary"
            continue
        tolerated = precision == "float" and np.isfinite(found.score)
        if check.passes(found) or tolerated:
            if np.isfinite(worst := written.prove(check.self_test(found, choice))):
                found = found._replace(score=max(found.score, worst))
                break
            why_double = f"the self-test fails in {choice}"
        else:
            why_double = f"in {choice}, {found}"
    else:
        raise ValueError(f"Nothing was written, since {why_double}. Scale the features, or lower C, gamma or degree.")
    if not check.passes(found) and tolerated:
        warn_caller(f"Float changes this model's answers: {found}.")
    elif changed_ties and not slack:
        message = f"In {choice}, the labels of {changed_ties:,} rows that are tied up to rounding differ from Python's."
        warn_caller(message)
    found = found._replace(labels=found.labels + changed_ties)
    if isinstance(written, Libsvm) and written.temperature != 1:
        found = found._replace(probability=check.difference(written.compute_file_results(check.inputs)).probability)
        message = (
            f"A LIBSVM model file cannot hold the temperature ({written.temperature:.4g}), so the probabilities of "
            f"svm-predict -b 1 differ from predict_proba by up to {found.probability:.2g}. Raise them to the power "
            f"{1 / written.temperature:.4g} and normalize each row, or export to C or ONNX. Labels are not affected."
        )
        warn_caller(message)
    written.write(targets)
    _, ram, adds, calls = written.footprint or (None,) * 4
    about = (written.checked_by, found, subject.compression, subject.model)
    return Exported(targets, choice, why_double, written.size, ram, adds, calls, *about)


def _refuse_huge(model: Portable, kind: type[Format]) -> None:
    decision = model.decision
    numbers = decision.vectors.size if isinstance(decision, KernelExpansion) else np.prod(decision.weights.shape)
    if 8 * numbers > kind.most_bytes:
        raise ValueError(
            f"The model has {numbers:,} numbers, and this format's limit is {kind.most_bytes // 8:,}. "
            "Make it smaller first, with widemargin.compress or fewer features."
        )


def _within(
    full: Subject, write: Callable[[Portable], Format], max_bytes: int | None, X: Any
) -> tuple[Subject, Format]:
    """With as many vectors as fit. The size grows in step with their number."""
    subject, written, decision = full, write(full.portable), full.portable.decision
    if max_bytes is None or written.size <= max_bytes:
        return subject, written
    count, least = 1, written.size
    if isinstance(decision, KernelExpansion):
        one = replace(decision, coef=coefficients_of(decision.coef.matrix()[:1]), vectors=decision.vectors[:1])
        count, least = decision.vectors.shape[0], write(replace(full.portable, decision=one)).size
    while written.size > max_bytes:
        if count == 1 or least > max_bytes:
            raise ValueError(
                f"In {written.precision}, this model needs at least {written.size if count == 1 else least:,} bytes, "
                f"and only {max_bytes:,} are allowed."
            )
        count = 1 + int(0.998 * (count - 1) * (max_bytes - least) / (written.size - least))
        subject = subject_of(compress(full.model, X, count))
        written = write(subject.portable)
    return subject, written
