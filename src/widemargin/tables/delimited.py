"""CSV, TSV and their kin."""

import re
from collections.abc import Iterator
from csv import Error as CsvError

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from widemargin.tables.dialect import WHITESPACE, Dialect, detect_dialect
from widemargin.tables.layout import ColumnBlock, tables_from
from widemargin.tables.records import RecordReader
from widemargin.tables.table import BLOCK_CELLS, Reading, Row, Table

_DETECTION_LINES = 100
_DETECTION_CHARACTERS = 100_000
# Titles, headers and units lie within these lines, which are parsed one at a time.
_PREAMBLE_LINES = 1000


def read_delimited(lines: Iterator[str], source: str, reading: Reading) -> Iterator[Table]:
    head = _read_head(lines)
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\n?', head[0], re.IGNORECASE)):
        dialect = Dialect(reading.delimiter or declared[1])
        head[0] = "\n"
    else:
        try:
            dialect = detect_dialect(head, source, reading)
        except (CsvError, clevercsv.Error) as error:
            raise ValueError(f"{source} cannot be read as delimited text: {error}.") from None
    reader = RecordReader(head, lines, dialect, source)
    notes = [dialect.describe()]
    yield from tables_from(_read_rows(reader, dialect, notes), source, "line", reading, notes)


def _read_head(lines: Iterator[str]) -> list[str]:
    """Consume the first lines, not counting comments and blank lines against the limits."""
    head = []
    line_count = 0
    character_count = 0
    for line in lines:
        head.append(line)
        if line.strip() and not line.startswith("#"):
            line_count += 1
            character_count += len(line)
        if line_count == _DETECTION_LINES or (character_count > _DETECTION_CHARACTERS and line_count >= 5):
            break
    return head


def _read_rows(reader: RecordReader, dialect: Dialect, notes: list[str]) -> Iterator[Row | ColumnBlock]:
    block_size = max(100, BLOCK_CELLS // reader.field_count)
    while lines := reader.peek_lines(block_size):
        start = reader.line_number
        if start > _PREAMBLE_LINES and (columns := _parse_block(lines, dialect, reader.field_count)):
            reader.skip_lines(len(lines))
            yield ColumnBlock(np.arange(start, start + len(lines)), columns)
            continue
        end = start + (len(lines) if start > _PREAMBLE_LINES else min(len(lines), _PREAMBLE_LINES))
        while (line_number := reader.line_number) < end:
            yield line_number, reader.read_record()
    if starts := reader.multiline_starts:
        notes.append(f"Rows with a line break in a quoted field: {len(starts):,}; the first is at line {starts[0]}.")


def _parse_block(lines: list[str], dialect: Dialect, field_count: int) -> list[pa.Array] | None:
    """Parse lines with Arrow. Return None unless each is one complete row that `RecordReader` would split alike."""
    delimiter = dialect.delimiter
    text = "".join(lines)
    if delimiter == WHITESPACE or not delimiter.isascii() or "\x1a" in text or "\0" in text:
        return None
    if dialect.has_single_quotes and "'" in text:
        return None
    escaped = f"\\x{ord(delimiter):02x}"
    if "\\" in text and re.search(rf"""\\[\\"'{escaped}]""", text):
        return None
    if '"' in text:  # Arrow accepts malformed quotes.
        field = rf'(?:"(?:[^"\n]|"")*"|[^"\n{escaped}]*)'
        if not pc.match_substring_regex(text, rf"^{field}(?:[\n{escaped}]{field})*$").as_py():
            return None
    content = text.encode()
    names = [str(index) for index in range(field_count)]
    try:
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except (pa.ArrowInvalid, OverflowError):
        return None
    if len(table) != len(lines):
        return None
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
