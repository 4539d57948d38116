"""Join a separate table of labels to the data, by sample identifier or by position."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import as_text, cleaned, is_text, plain_spelling
from widemargin.tables.numbers import parse
from widemargin.tables.table import Cells, Table, distinct_names, listed, name_key

# Identifiers are sought among this many first columns, and in the last.
_MAX_KEY_COLUMNS = 30

# One line of labels, which in GenePattern's CLS format follows a line of counts and a line of class names.
_LABEL_LINE = re.compile(r"(?:\d+[ \t]+\d+[ \t]+1\s+#(?P<classes>[\t -~]*)\s+)?(?P<labels>[\t -~]+)")


class KeyMatch(NamedTuple):
    data_column: str
    label_column: str
    data_keys: list[str | None]
    label_keys: list[str | None]


def join_labels(table: Table, read_labels: Callable[..., Table], allow_position: bool) -> Table:
    """Append the label table's columns. `read_labels` takes fields of `Reading` as keywords."""
    labels = read_labels()
    if labels.matrix is not None:
        raise ValueError(f"--labels: {labels.source} is a LIBSVM file; expected a table.")
    if len(labels.names) > max(len(labels), _MAX_KEY_COLUMNS) or _has_sample_header(table, labels):
        labels = read_labels(transpose=True)
    if len(labels.names) > 1 and (match := _match_keys(table, labels)):
        if (has_header := _infer_header(labels, match)) != labels.named:
            labels = read_labels(header=has_header)
            match = _match_keys(table, labels) or match
        return _join_by_key(table, labels, match)
    if len(labels.names) > 1 or not allow_position:
        examples = [as_text(each.columns[0])[0].as_py() for each in (table, labels)]
        raise ValueError(
            f"{labels.source} and {table.source} have no column of sample identifiers in common. Their first columns "
            f"start with {examples[1]!r} and {examples[0]!r}. "
            + ("If the samples are columns, use --transpose." if allow_position else "Use --test-labels.")
        )
    return _join_by_position(table, labels, read_labels)


def read_label_line(path: Path) -> list[str] | None:
    """Return the labels of an ASCII file that has them on one line, or None for any other file."""
    if not path.is_file() or path.stat().st_size > 2**20:
        return None
    if not (match := _LABEL_LINE.fullmatch(path.read_text("ascii", "replace").strip())):
        return None
    labels = re.split(r"[,;\t]" if re.search(r"[,;\t]", match["labels"]) else " +", match["labels"].replace('"', ""))
    classes = {str(index): name for index, name in enumerate((match["classes"] or "").split())}
    return [classes[label] for label in labels] if classes.keys() >= set(labels) else labels


def _normalize_keys(cells: Cells) -> list[str | None]:
    """Ignore case and punctuation, which R rewrites in column names, unless they tell identifiers apart."""
    exact = [None if text is None else plain_spelling(text) for text in as_text(cells).to_pylist()]
    loose = [None if text is None else _loosen_key(text) for text in exact]
    return loose if len(set(loose)) == len(set(exact)) else exact


def _loosen_key(text: str) -> str:
    if parse(text) and not text.isdecimal() and not text[-1].isalpha():
        return text  # Measurements must not match by their digits.
    key = name_key(text)
    return key[1:] if key[:1] == "x" and key[1:2].isdecimal() else key


def _get_key_candidates(table: Table) -> dict[str, list[str | None]]:
    names = dict.fromkeys(table.names[:_MAX_KEY_COLUMNS] + table.names[-1:])
    return {name: _normalize_keys(table[name]) for name in names if not pa.types.is_floating(table[name].type)}


def _has_sample_header(table: Table, labels: Table) -> bool:
    """Tell whether the label table also has a column for each sample."""
    identifiers = set(_normalize_keys(table.columns[0])) if is_text(table.columns[0]) else set()
    return sum(_loosen_key(name) in identifiers for name in labels.names) > max(2, len(labels.names) / 2)


def _match_keys(table: Table, labels: Table) -> KeyMatch | None:
    data_candidates = {name: (keys, set(keys) - {None}) for name, keys in _get_key_candidates(table).items()}
    ranked = []
    for label_column, label_keys in _get_key_candidates(labels).items():
        label_set = set(label_keys) - {None}
        if 2 * len(label_set) <= len(labels):
            continue
        for data_column, (data_keys, data_set) in data_candidates.items():
            shared = label_set & data_set
            is_named_alike = labels.named and not label_column.startswith("column ") and label_column == data_column
            is_numeric = all(parse(key or "") for key in shared)
            # Small integers coincide by chance, so an integer key needs more evidence than a name does.
            is_plausible = not is_numeric or is_named_alike or 2 * len(data_set) > len(table)
            if shared and is_plausible and 2 * len(shared) >= min(len(label_set), len(data_set)):
                rank = (not is_numeric, is_named_alike, len(shared))
                ranked.append((rank, KeyMatch(data_column, label_column, data_keys, label_keys)))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def _infer_header(labels: Table, match: KeyMatch) -> bool:
    """Tell whether the first row is a header, which in a table of words only the identifiers reveal."""
    if labels.named:
        return _normalize_keys(cleaned([match.label_column]))[0] not in match.data_keys
    if match.label_keys[0] in match.data_keys:
        return False
    others = [as_text(labels[name]).to_pylist() for name in labels.names if name != match.label_column]
    return not any(values[0] and (values[0] in values[1:] or parse(values[0])) for values in others)


def _join_by_key(table: Table, labels: Table, match: KeyMatch) -> Table:
    names = [name for name in labels.names if name != match.label_column and not _is_row_index(labels, name)]
    values = list(zip(*(labels[name].to_pylist() for name in names), strict=True))
    if not values:
        raise ValueError(f"--labels: {labels.source} has identifiers, but no column of labels.")
    indices: dict[str, int] = {}
    for index, key in enumerate(match.label_keys):
        if key is not None and values[indices.setdefault(key, index)] != values[index]:
            identifier = labels[match.label_column][index].as_py()
            first = f"{labels.line_word} {labels.lines[indices[key]]}"
            raise ValueError(f"{labels.where(index)}: {identifier!r} has other values than in {first}.")
    notes = [f"The labels are from {labels.source}, whose {match.label_column!r} matches {match.data_column!r}."]
    data_keys = set(match.data_keys) - {None}
    if unused := [index for index, key in enumerate(match.label_keys) if key not in data_keys]:
        identifiers = labels[match.label_column].take(unused).to_pylist()
        notes.append(f"Labels without a sample in {table.source} ({len(unused):,}): {listed(identifiers, 5)}.")
    rows = pa.array([None if key is None else indices.get(key) for key in match.data_keys], pa.int64())
    return _append_columns(table, labels, {name: labels[name].take(rows) for name in names}, notes)


def _is_row_index(labels: Table, name: str) -> bool:
    return labels.named and name == "column 1" and len(labels[name].unique()) == len(labels)


def _join_by_position(table: Table, labels: Table, read_labels: Callable[..., Table]) -> Table:
    if len(labels) == len(table) + 1 and not labels.named:
        first, *others = as_text(labels.columns[0]).to_pylist()
        labels = labels if first in others or parse(first or "0") else read_labels(header=True)
    if len(labels) != len(table):
        raise ValueError(
            f"--labels: {labels.source} has {len(labels):,} labels, and {table.source} has {len(table):,} samples. "
            "Add a column of sample identifiers or, if the samples are columns, use --transpose."
        )
    if labels.line_word == "line" and (np.diff(labels.lines) > 1).any():
        row = int(np.argmax(np.diff(labels.lines) > 1))
        raise ValueError(f"{labels.where(row)} is followed by an empty line. Remove it, or write NA for no label.")
    notes = [f"The labels are from {labels.source}, in the order of the samples."]
    return _append_columns(table, labels, {labels.names[0]: labels.columns[0]}, notes)


def _append_columns(table: Table, labels: Table, columns: dict[str, Cells], notes: list[str]) -> Table:
    if not labels.named:
        columns = dict(zip(distinct_names(["label"] * len(columns)), columns.values(), strict=True))
    if replaced := [name for name in table.names if name in columns]:
        notes.append(f"{labels.source} replaces these columns of {table.source}: {listed(replaced)}.")
    merged = dict(zip(table.names, table.columns, strict=True)) | columns
    return replace(
        table,
        names=list(merged),
        columns=list(merged.values()),
        target=next(iter(columns)) if len(columns) == 1 else None,
        categorical=(table.categorical - set(columns)) | (labels.categorical & set(columns)),
        label_columns=tuple(columns),
        notes=table.notes + notes,
    )
