"""A training table, with every column's role decided and its cells turned into raw numbers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.estimators.inputs import check_fits
from widemargin.kernels.layout import Index
from widemargin.model.preprocessing import Column, Inputs, collapse_texts, stays_sparse, widths_of
from widemargin.model.whole import CLASSIFICATION, NOVELTY, REGRESSION, WholeModel
from widemargin.study.documents import get_documents
from widemargin.study.encoding import pick_indices, stack_columns
from widemargin.study.missing_codes import detect_missing_codes
from widemargin.study.options import Journal, Options, columns_meant, counted, flag
from widemargin.study.roles import Role, assign_roles, find_columns, is_id_name, resolve_roles
from widemargin.study.target import describe_target, find_target, targets_in
from widemargin.tables.table import Table, listed

MIN_ROWS = 10
# The search holds each fold's features, and the solver packs them again.
_COPIES = 8


@dataclass(frozen=True, eq=False)
class Dataset:
    table: Table
    task: str
    target: Column | None
    y: NDArray[Any]
    """Values, or class numbers. All 0 for novelty detection without a target."""
    inputs: Inputs
    raw: Any
    ignored: dict[str, str]
    ids: list[str]
    copied: list[str]
    """The columns that are copied beside predictions."""
    group: str | None
    time: str | None

    @property
    def classes(self) -> tuple[str, ...]:
        return ("normal", "novel") if self.target is None else self.target.categories or ()

    @property
    def feature_kinds(self) -> dict[str, str]:
        kinds = zip(self.inputs.names, self.inputs.levels.tolist(), strict=True)
        texts = {column.name: "text" for column in self.inputs.columns if column.is_text}
        return {name: "categories" if levels else "numbers" for name, levels in kinds} | texts

    def as_seen_in(self, rows: Index) -> "Dataset":
        """Knowing only the categories and ranges of these rows."""
        if self.inputs.sparse:
            low, high = (limit(axis=0).toarray().ravel() for limit in (self.raw[rows].min, self.raw[rows].max))
            return replace(self, inputs=replace(self.inputs, low=low, high=high))
        raw, columns = self.raw.copy(), list(self.inputs.columns)
        for place in [index for index, column in enumerate(columns) if column.categories]:
            codes, names = np.nan_to_num(raw[:, place], nan=-1).astype(np.intp), columns[place].categories or ()
            seen = np.setdiff1d(codes[rows], [-1])
            if len(seen):
                renumbered = np.append(np.full(len(names), -1.0), np.nan)
                renumbered[seen] = np.arange(len(seen))
                raw[:, place] = renumbered[codes]
                columns[place] = replace(columns[place], categories=tuple(names[code] for code in seen))
        values = collapse_texts(raw[rows], list(get_documents(raw)))
        low, high = (np.nan_to_num(limit.reduce(values)) for limit in (np.fmin, np.fmax))
        return replace(self, raw=raw, inputs=replace(self.inputs, columns=tuple(columns), low=low, high=high))


def dataset_of(table: Table, options: Options, journal: Journal) -> Dataset:
    journal.show(f"Read {counted(len(table), 'row')} from {table.source}.")
    for note in table.notes:
        journal.note(note)
    declared_roles = resolve_roles(table, options)
    options = _add_missing_codes(table, options, declared_roles, journal)
    task, target, y = NOVELTY, None, np.zeros(len(table), np.intp)
    if (name := find_target(table, options)) is not None:
        task, target = describe_target(table, name, options, journal)
        table, y = targets_in(table, target, journal)
    options.check_for(task)
    if target is None and options.has("positive"):
        raise ValueError("--positive needs --target.")
    if len(table) < MIN_ROWS:
        raise ValueError(f"{table.source} has {counted(len(table), 'usable row')}, and a study needs {MIN_ROWS}.")
    _tell_task(task, target, y, journal)

    ignored, group, time = _set_aside(table, name, options)
    if name in declared_roles:
        raise ValueError(f"{flag(declared_roles[name])}: {name!r} is the target. {flag('task')} sets how it is read.")
    ignored = {other: reason for other, reason in ignored.items() if other not in declared_roles}
    ids, copied = [], [group] if group else []
    if table.matrix is not None:
        inputs, raw = _numbered_inputs(table, options, ignored)
    else:
        free = [other for other in table.names if other != name and other not in ignored]
        roles = assign_roles(table, free, options.gaps_in(table), journal, declared_roles)
        ids = roles.ids
        named_ids = [other for other in ignored if other != time and len(table[other].unique()) == len(table)]
        copied = list(dict.fromkeys((ids or named_ids[:1] or roles.names[:1]) + copied))
        ignored = {n: why for n in table.names if (why := ignored.get(n) or roles.ignored.get(n))}
        if not roles.columns:
            reasons = "; ".join(f"{other!r}: {why}" for other, why in list(ignored.items())[:8])
            raise ValueError(f"{table.source} has no column left to learn from. {reasons}".strip())
        inputs = Inputs(tuple(roles.columns), None, False, np.empty(0), np.empty(0))
        width = 2 * len(inputs.levels) if stays_sparse(inputs.levels) else int(widths_of(inputs.levels).sum())
        _check_memory(len(table), width)
        raw = stack_columns(table, roles.columns, roles.values)
    data = Dataset(table, task, target, y, inputs, raw, ignored, ids, copied, group, time)
    _tell_columns(data, journal)
    return data


def _add_missing_codes(table: Table, options: Options, declared_roles: dict[str, Role], journal: Journal) -> Options:
    """Add the detected codes to `options.missing`, for the columns that it does not name."""
    if table.matrix is not None:
        return options
    missing = options.gaps_in(table)
    excluded = {*missing, *table.categorical, *find_columns(table, options, "drop")}
    excluded |= {table.match(str(specifier)) or "" for specifier in (options.group, options.time) if specifier}
    excluded |= {name for name, role in declared_roles.items() if role != Role.KEEP}
    names = [name for name in table.names if name not in excluded and not is_id_name(name)]
    codes: dict[Any, Any] = missing | detect_missing_codes(table, names, journal)
    return replace(options, missing=codes)


def _check_memory(rows: int, width: float) -> None:
    what = f"Once encoded, a table of {rows:,} rows and {width:,.0f} values a row"
    check_fits(8 * _COPIES * rows * width, what, "Use fewer rows, or leave columns out with --drop.")


def _set_aside(table: Table, target: str | None, options: Options) -> tuple[dict[str, str], str | None, str | None]:
    """The columns that options take out of the features, and which are the group and the time."""
    ignored: dict[str, str] = {}
    if table.matrix is None:
        for wanted in options.dropped:
            ignored |= dict.fromkeys(columns_meant(table, wanted, "--drop"), "dropped as asked")
    group = time = None
    if options.group is not None:
        ignored[group := table.find(options.group, "--group")] = "groups the rows"
    if options.time is not None:
        ignored[time := table.find(options.time, "--time")] = "orders the rows in time"
    ignored = {name: "from the label file" for name in table.label_columns if name != target} | ignored
    if target in ignored:
        raise ValueError(f"The target {target!r} cannot be given to --drop, --group or --time as well.")
    return ignored, group, time


def _numbered_inputs(table: Table, options: Options, ignored: dict[str, str]) -> tuple[Inputs, Any]:
    indices = np.unique(table.matrix.indices).astype(np.intp)
    for wanted in (part.strip() for given in options.dropped for part in str(given).split(",")):
        if not wanted.isdecimal() or int(wanted) not in indices:
            raise ValueError(f"--drop: {table.source} has no index {wanted!r}.")
        ignored[wanted] = "dropped as asked"
    indices = np.setdiff1d(indices, [int(index) for index in ignored])
    if not len(indices):
        raise ValueError(f"{table.source} has no feature left to learn from.")
    raw = pick_indices(table.matrix, indices)
    sparse = raw.nnz < 0.3 * len(table) * len(indices)
    _check_memory(len(table), 2 * raw.nnz / len(table) if sparse else len(indices))
    return Inputs((), indices, sparse, np.empty(0), np.empty(0)), raw if sparse else raw.toarray()


def _tell_task(task: str, target: Column | None, y: NDArray[Any], journal: Journal) -> None:
    if target is None:
        journal.note("The task is novelty detection, with every training row taken as normal.")
    elif task == REGRESSION:
        journal.note(f"The task is regression of {target.name!r}, which runs from {y.min():.12g} to {y.max():.12g}.")
    else:
        classes = target.categories or ()
        sizes = [f"{label!r} ({n:,})" for label, n in zip(classes[:12], np.bincount(y).tolist(), strict=False)]
        shown = ", ".join(sizes) + (" and more" if len(classes) > 12 else "")
        kind = task if task == CLASSIFICATION else "novelty detection"
        journal.note(f"The task is {kind} of {target.name!r}, with {len(classes)} classes: {shown}.")
        if len(classes) == 2:
            word = "positive" if task == CLASSIFICATION else "novel"
            journal.note(f"The {word} class is {classes[1]!r} (--positive changes it).")


def _tell_columns(data: Dataset, journal: Journal) -> None:
    inputs = data.inputs
    if inputs.indices is not None:
        kept = "kept sparse" if inputs.sparse else "mostly filled"
        journal.show(
            f"Features: {len(inputs.indices):,} numbered from {inputs.names[0]} to {inputs.names[-1]}, {kept}."
        )
    for kind in ("numbers", "categories", "text") if inputs.columns else ():
        if names := [name for name, feature_kind in data.feature_kinds.items() if feature_kind == kind]:
            journal.show(f"{kind.capitalize()} ({len(names):,}): {listed(names, 60)}.")
    by_reason: dict[str, list[str]] = {}
    for name, reason in data.ignored.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        journal.show(f"Left out {listed(names, 30)}: {reason}.")
    if not sp.issparse(data.raw) and (gaps := np.isnan(data.raw)).any():
        holed = [f"{inputs.names[place]!r} ({gaps[:, place].sum():,})" for place in np.flatnonzero(gaps.any(axis=0))]
        journal.note(
            f"Gaps: {', '.join(holed[:12])}{' and more' if len(holed) > 12 else ''}. "
            "A missing number becomes the training median, and a missing category is a category of its own."
        )
        if len(bare := np.flatnonzero(gaps.mean(axis=1) > 0.5)):
            journal.note(
                f"Most features are missing in {counted(len(bare), 'row')}, first in {data.table.where(bare[0])}."
            )


def log_preprocessing(model: WholeModel, journal: Journal) -> None:
    """Log the preprocessing that was selected by validation."""
    steps, names = model.preprocessing, model.inputs.names
    if steps.log_transform:
        skewed = listed([names[index] for index in steps.log_transform.indices], 30)
        journal.note(f"Skewed, and log-transformed since that validated better: {skewed}.")
    if steps.indicator_indices:
        incomplete = listed([names[index] for index in steps.indicator_indices], 30)
        journal.note(f"Given a missing-value indicator, since that validated better: {incomplete}.")
    for vectorizer in steps.vectorizers:
        term_count = counted(len(vectorizer.terms), "term")
        journal.note(f"The text in {names[vectorizer.input_index]!r} becomes TF-IDF features of {term_count}.")
