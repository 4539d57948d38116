"""Tables that have a column for each sample and a row for each feature, as gene expression matrices do."""

from collections import Counter
from itertools import chain

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import GAPS, as_text, clean_column, cleaned, is_text
from widemargin.tables.numbers import parse
from widemargin.tables.table import Reading, Row, Table, distinct_names, listed

SAMPLE_COLUMN = "sample_id"
_INSPECTED_ROWS = 50
# Numeric annotations that featureCounts, TCGA and cBioPortal put before the samples.
_ANNOTATION_NAMES = {"chr", "chrom", "chromosome", "start", "end", "strand", "length", "entrez_gene_id", "entrezid"}


def transpose_rows(rows: list[Row], source: str, line_word: str, reading: Reading, notes: list[str]) -> Table:
    """Return a table with a row for each sample column of the non-empty `rows`."""
    rows = _drop_metadata(rows, source, line_word, notes)
    first_cells, last_cells = (tuple(row[index] for _, row in rows[1:_INSPECTED_ROWS]) for index in (0, -1))
    if _is_worded(last_cells) and not _is_worded(first_cells):  # The feature names come last.
        rows = [(line, [row[-1], *row[:-1]]) for line, row in rows]
    first = [cell.strip() for cell in rows[0][1]]
    has_header = _are_identifiers(first[1:]) if reading.header is None else reading.header
    body = rows[has_header:]
    if not body:
        raise ValueError(f"{source} has a header, but no rows of data.")
    step = max(1, len(body) // _INSPECTED_ROWS)
    columns = list(zip(*(row for _, row in body[::step]), strict=True))
    has_names = _is_worded(columns[0]) or (has_header and (not first[0] or _are_identifiers(list(columns[0]))))
    start = int(has_names)
    while start < len(columns) - 1 and not _is_worded(columns[-1]):
        if not (_is_worded(columns[start]) or (has_header and first[start].lower() in _ANNOTATION_NAMES)):
            break
        start += 1
    if start > has_names:
        skipped = first[has_names:start] if has_header else list(range(has_names + 1, start + 1))
        notes.append(f"Skipped as annotations rather than samples: columns {listed(skipped)}.")
    sample_count = len(columns) - start
    if not sample_count:
        raise ValueError(f"--transpose: {source} has no column of samples.")
    names = [SAMPLE_COLUMN] * has_header + [row[0] if has_names else "" for _, row in body]
    raw = pa.array(list(chain.from_iterable(row[start:] for _, row in rows)), pa.large_string())
    all_cells = cleaned(raw)
    names = distinct_names(names)
    cells = [
        clean_column(raw.slice(index * sample_count, sample_count), name, reading)
        if name in reading.declared_values
        else all_cells.slice(index * sample_count, sample_count)
        for index, name in enumerate(names)
    ]
    notes.append(f"Transposed: {sample_count:,} columns are the samples, and {len(body):,} rows describe them.")
    return Table(source, names, cells, start + 1 + np.arange(sample_count), "column", has_names, notes=notes)


def transpose_table(table: Table, reading: Reading) -> Table:
    """Transpose a data frame or a Parquet file, whose first text column names the features."""
    order = list(range(len(table.names)))
    # pandas writes its index last.
    order.insert(0, order.pop(next((index for index in order if is_text(table.columns[index])), 0)))
    columns = [as_text(table.columns[index]).fill_null("").to_pylist() for index in order]
    header = [table.names[index] for index in order]
    if not is_text(table.columns[order[0]]):
        header.insert(0, "")
        columns.insert(0, [f"feature {number}" for number in range(1, len(table) + 1)])
    rows = [(0, ["", *header[1:]]), *enumerate(map(list, zip(*columns, strict=True)), 1)]
    return transpose_rows(rows, table.source, "row", reading, table.notes)


def _is_worded(cells: tuple[str, ...]) -> bool:
    values = [cell for cell in map(str.strip, cells) if cell not in GAPS]
    return 2 * sum(parse(value) is None or value[-1].isalpha() for value in values) > len(values)


def _are_identifiers(cells: list[str]) -> bool:
    """Tell whether cells are names or integers that are mostly distinct, rather than labels or measurements."""
    numbers = [cell for cell in map(str.strip, cells) if parse(cell) and not cell[-1].isalpha()]
    if len(numbers) == len(cells):
        return all(map(str.isdecimal, numbers)) and len(set(cells)) >= 0.9 * len(cells)
    return 2 * len(numbers) < len(cells) < 2 * len(set(cells))


def _is_group_row(row: list[str], below: list[str]) -> bool:
    """Tell whether `row` names groups of samples, with an empty cell for each repeat, above the sample names."""
    empty_count = sum(not cell.strip() for cell in row[1:])
    return 2 * empty_count >= len(row) - 1 and _is_worded(tuple(below[1:])) and _are_identifiers(below[1:])


def _drop_metadata(rows: list[Row], source: str, line_word: str, notes: list[str]) -> list[Row]:
    """Return rows of equal length, without titles, a GCT preamble or GEO's lines that start with "!"."""
    data = [(line, row) for line, row in rows if not row[0].startswith("!")] or rows
    length = Counter(len(row) for _, row in reversed(data)).most_common(1)[0][0]
    regular = [row for _, row in data if len(row) == length]
    filled = [index for index in range(length) if any(row[index].strip() for row in regular)]
    start = next(
        (
            index
            for index, (_, row) in enumerate(data)
            if len(row) >= len(filled) - 1
            and 2 * sum(bool(cell.strip()) for cell in row) >= min(len(filled), 4) - (len(filled) <= 2)
            and not (row[0].startswith("#") and len(row) != length)
        ),
        0,
    )
    data = data[start:]
    if len(data) > 2 and _is_group_row(data[0][1], data[1][1]):
        data = data[1:]
    if len(data[0][1]) == length - 1:  # R writes no name over its row names.
        data[0] = (data[0][0], ["", *data[0][1]])
    for line, row in data:
        if len(row) <= filled[-1] or "".join(row[length:]).strip():
            raise ValueError(f"{source}, {line_word} {line} has {len(row)} fields, and the table {filled[-1] + 1}.")
    if skipped := sorted({line for line, _ in rows} - {line for line, _ in data}):
        notes.append(f"Skipped as title or notes: {line_word} {listed(skipped)}.")
    return [(line, row[filled[0] : filled[-1] + 1]) for line, row in data]
