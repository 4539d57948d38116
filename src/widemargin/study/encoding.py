"""Read a new table the way that the training table was read, and flag what the model has never met."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.model.preprocessing import Column, Inputs
from widemargin.study.date_features import compute_days
from widemargin.study.documents import attach_texts
from widemargin.study.options import Journal
from widemargin.tables.cells import GAPS, codes_of, without
from widemargin.tables.numbers import numbers_in, refuse_faulty
from widemargin.tables.table import Reading, Table, listed

# A value is far out if it passes the training range by this share of the range's length.
_FAR = 0.5
_MOST_FLAGS = 5


def expecting(reading: Reading, inputs: Inputs, named: bool, encoding: str, target: Column | None = None) -> Reading:
    """With what the training table says about where a header is, and about the encoding."""
    columns = filter(None, (*inputs.columns, target))
    declared = {column.name: values for column in columns if (values := GAPS & set(column.categories or ()))}
    reading = replace(reading, declared_values=declared)
    return replace(reading, expected=tuple(inputs.names) if named and inputs.columns else (), usual_encoding=encoding)


def aligned(
    table: Table, inputs: Inputs, header: tuple[str, ...], named: bool, target: Column | None, journal: Journal
) -> Table:
    """With the training table's names. Where either has no header, columns go by their order."""
    if (table.matrix is None) != (inputs.indices is None):
        trained, given = ("a table", "a LIBSVM file") if inputs.indices is None else ("a LIBSVM file", "a table")
        raise ValueError(f"The model was trained on {trained}, and {table.source} is {given}.")
    if table.matrix is not None:
        return table
    absent = [name for name in inputs.names if table.match(name) is None]
    if table.named and not absent:
        return table
    if named and absent and absent[0] in table.columns[0].to_pylist():
        raise ValueError(f"{table.source} has the feature {absent[0]!r} as a row. Use --transpose.")
    if named and table.named:
        raise ValueError(f"{table.source} lacks columns that the model needs: {listed(absent)}.")
    orders = {
        "the training table's columns": list(header),
        "the training table's columns without the target": [n for n in header if not target or n != target.name],
        "the model's features": inputs.names,
    }
    for meaning, names in orders.items():
        if len(names) == len(table.names):
            if named or len(names) < len(header):
                journal.warn(f"With no names to match, the columns of {table.source} are taken as {meaning}, in order.")
            return replace(table, names=names)
    sizes = " or ".join(dict.fromkeys(str(len(names)) for names in orders.values()))
    raise ValueError(f"{table.source} has {len(table.names)} columns. With no names to match, the model needs {sizes}.")


def raw_rows(table: Table, inputs: Inputs) -> Any:
    if inputs.indices is not None:
        raw = pick_indices(table.matrix, inputs.indices)
        return raw if inputs.sparse else raw.toarray()
    return stack_columns(table, inputs.columns, [_raw_column(table, column) for column in inputs.columns])


def stack_columns(table: Table, columns: Sequence[Column], values: list[Floats]) -> Floats:
    """Build raw rows from each column's `values`. Those of a text column are ignored, and read from `table`."""
    texts = {
        index: without(table[table.match(column.name) or column.name], column.missing)
        for index, column in enumerate(columns)
        if column.is_text
    }
    return attach_texts(np.column_stack(values), texts)


def _raw_column(table: Table, column: Column) -> Floats:
    name = table.match(column.name) or column.name
    if column.is_text:
        return np.zeros(len(table))
    if column.day_first is not None:
        return compute_days(table, name, column.missing, column.day_first)
    if column.categories is not None:
        return codes_of(without(table[name], column.missing), column.categories)
    numbers = numbers_in(table, name, column.missing, column.decimal)
    refuse_faulty(table, name, numbers)
    if numbers.unit and column.unit and numbers.unit != column.unit:
        where = table.where(int(np.argmax(~np.isnan(numbers.values))), name)
        raise ValueError(f"{where}: the unit is {numbers.unit!r}, and in training it was {column.unit!r}.")
    return np.clip(numbers.values, -1e150, 1e150)


def pick_indices(matrix: Any, indices: Index) -> Any:
    """These columns, which are in order, in time that does not depend on the matrix's width."""
    places = np.minimum(np.searchsorted(indices, matrix.indices), len(indices) - 1)
    kept = indices[places] == matrix.indices
    starts = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
    return sp.csr_array((matrix.data[kept], places[kept], starts), (matrix.shape[0], len(indices)))


def flags_for(table: Table, inputs: Inputs, raw: Any) -> list[str]:
    """For each row, what should lower trust in its prediction. Empty for most."""
    found: defaultdict[int, list[str]] = defaultdict(list)
    reach = _FAR * (inputs.high - inputs.low)
    low, high = inputs.low - reach, inputs.high + reach
    if inputs.sparse:
        entries = raw.tocoo()
        far = (entries.data < low[entries.col]) | (entries.data > high[entries.col])
        rows, places = entries.row[far], entries.col[far]
    else:
        rows, places = np.nonzero(np.where(inputs.levels > 0, raw < 0, (raw < low) | (raw > high)))
        for row in np.flatnonzero(np.isnan(raw).all(axis=1)).tolist():
            found[row].append("every feature is missing")
    for row, place in zip(rows.tolist(), places.tolist(), strict=True):
        if len(found[row]) < _MOST_FLAGS:
            what = "unseen category" if inputs.levels[place] else "far outside the training range"
            found[row].append(f"{what}: {inputs.names[place]}")
    if inputs.indices is not None:
        entries = table.matrix.tocoo()
        for row in np.unique(entries.row[~np.isin(entries.col, inputs.indices)]).tolist():
            found[row].append("has indices that the model does not use")
    flags = [""] * len(table)
    for row, texts in found.items():
        flags[row] = "; ".join(texts)
    return flags
