"""Sources whose columns have types: Parquet files, data frames and arrays."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widemargin.tables.cells import clean_column
from widemargin.tables.table import BLOCK_CELLS, Cells, Reading, Table, distinct_names


def read_parquet(path: Path, reading: Reading) -> Iterator[Table]:
    import pyarrow.parquet as pq  # Slow to import, and seldom needed.

    try:
        with pq.ParquetFile(path) as file:
            names, done = file.schema_arrow.names, 0
            if not (names and file.metadata.num_rows):
                raise ValueError(f"{path.name} has no rows of data.")
            for batch in file.iter_batches(max(100, BLOCK_CELLS // len(names))):
                yield _table(path.name, names, batch.columns, done, reading)
                done += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path.name} cannot be read as Parquet: {error}") from None


def reset_text_index(data: Any) -> Any:
    """Return a pandas frame with its index as the first column, unless the index only counts the rows."""
    if not (hasattr(data, "iloc") and hasattr(data, "columns")) or (
        data.index.dtype.kind in "iu" and not data.index.name
    ):
        return data
    name = data.index.name or "index"
    return data if name in data.columns else data.rename_axis(name).reset_index()


def convert_label_vector(labels: Any) -> Any:
    """Return a frame for `labels`, which may also be a series, a sequence, or a dict from identifier to label."""
    if isinstance(labels, Mapping) and not any(map(np.ndim, labels.values())):
        return {"index": list(labels), "label": list(labels.values())}
    if hasattr(labels, "to_frame") and not hasattr(labels, "columns"):
        labels = labels.to_frame(str(labels.name or "label"))
    if isinstance(labels, list | tuple) or getattr(labels, "ndim", 2) == 1:
        return {"label": labels}
    return reset_text_index(labels)


def read_frame(data: Any, reading: Reading | None = None) -> Table:
    """A pandas, Polars or Arrow table, a dict of columns, or a two-dimensional array."""
    if isinstance(data, np.ndarray) and data.ndim == 2:
        names, columns = [""] * data.shape[1], list(data.T)
    elif isinstance(data, Mapping):
        names, columns = list(data), list(data.values())
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        names, columns = list(data.columns), [column for _, column in data.items()]
    elif hasattr(data, "get_columns"):
        names = data.columns
        # Polars exports a column of Python objects as their addresses.
        columns = [each.to_list() if each.dtype.is_object() else pa.chunked_array(each) for each in data.get_columns()]
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        arrow = pa.table(data)
        names, columns = arrow.column_names, arrow.columns
    else:
        raise TypeError(f"The data must be a path, a data frame or a 2-D array, not {type(data).__name__}.")
    if len({len(column) for column in columns}) != 1 or not len(columns[0]):
        raise ValueError("The data must have columns of one length, and at least one row.")
    return _table(
        "the data", [str(name) for name in names], [_arrow(column) for column in columns], 0, reading or Reading()
    )


def _arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    dtype = getattr(column, "dtype", None)
    if hasattr(dtype, "categories") and not isinstance(dtype.categories.dtype, np.dtype):  # type: ignore[union-attr]
        categorical = getattr(column, "array", column)  # Such as the intervals of pd.cut.
        codes = pa.array(categorical.codes, mask=categorical.codes < 0)
        return pa.DictionaryArray.from_arrays(codes, pa.array(map(str, categorical.categories), pa.string()))
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Numbers and text together.
        return pa.array(["" if value is None else str(value) for value in column])
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _table(source: str, given: list[str], columns: list[Any], done: int, reading: Reading) -> Table:
    names = distinct_names(given)
    declared = frozenset(name for name, c in zip(names, columns, strict=True) if pa.types.is_dictionary(c.type))
    cells = [_cells(column, name, source, reading) for name, column in zip(names, columns, strict=True)]
    return Table(source, names, cells, done + 1 + np.arange(len(cells[0])), "row", any(given), categorical=declared)


def _format_objects(column: Any) -> Any:
    """Return UUIDs and pandas' intervals and periods as the text that pandas writes, and any other column as it is."""
    extension = getattr(column.type, "extension_name", "")
    storage = column.storage if extension else column
    if extension == "pandas.period":
        return pa.array(column.type.to_pandas_dtype().__from_arrow__(column).astype(str), pa.string(), from_pandas=True)
    if storage.type == pa.binary(16):
        return pa.array([value and str(UUID(bytes=value)) for value in storage.to_pylist()], pa.string())
    if pa.types.is_struct(storage.type) and [field.name for field in storage.type] == ["left", "right"]:
        closed = getattr(column.type, "closed", "right")
        template = (
            ("[" if closed in ("left", "both") else "(")
            + "{left}, {right}"
            + ("]" if closed in ("right", "both") else ")")
        )
        return pa.array([value and template.format(**value) for value in storage.to_pylist()], pa.string())
    return column


def _cells(column: Any, name: str, source: str, reading: Reading) -> Cells:
    if pa.types.is_dictionary(column.type):
        column = _format_objects(column.dictionary).cast(pa.large_string()).take(column.indices)
    column = _format_objects(column)
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_duration(column.type):
        return pc.divide(column.cast(pa.duration("ns")).cast(pa.int64()).cast(pa.float64(), safe=False), 1e9)
    try:
        return clean_column(column, name, reading)
    except pa.ArrowException:
        raise ValueError(f"{source}, column {name!r} holds {column.type}, not single values. Remove it.") from None
