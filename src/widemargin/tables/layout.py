"""Find the table in a grid of text: past titles, under its header and units, and above its totals and footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells import GAPS, GAPS_AMONG_NUMBERS, clean_column
from widemargin.tables.numbers import parse
from widemargin.tables.table import BLOCK_CELLS, Cells, Reading, Row, Table, distinct_names, listed, name_key
from widemargin.tables.transposed import transpose_rows

_HEAD_ROWS = 100
_FOOT_ROWS = 10
_MAX_UNIT_ROWS = 2
_DIMENSIONLESS = re.compile(r"[\[(] ?[-1]? ?[\])]")
# As in "1000 EUR".
_MULTIPLIER = re.compile(r"1(0|[,. ]000)* ?[^\d.,]")
SUMMARY_LABEL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totaal|totale|average|mean|итого|[合总總][计計]|平均值?|합계):?", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    names: list[str]
    named: bool
    first_row: int
    """How many of the head's rows come before the data."""
    notes: list[str]


@dataclass(frozen=True)
class ColumnBlock:
    """Rows of equal length, as Arrow columns of unprocessed text."""

    lines: NDArray[np.intp]
    columns: list[Cells]

    @classmethod
    def from_rows(cls, rows: list[Row], width: int) -> "ColumnBlock":
        cells = pa.array(list(chain.from_iterable(row for _, row in rows)), pa.large_string())
        starts = np.arange(len(rows)) * width
        return cls(np.array([line for line, _ in rows], np.intp), [cells.take(starts + i) for i in range(width)])

    def to_rows(self, start: int = 0) -> list[Row]:
        rows = map(list, zip(*(cells[start:].to_pylist() for cells in self.columns), strict=True))
        return list(zip(self.lines[start:].tolist(), rows, strict=True))

    def is_regular(self, width: int) -> bool:
        """Tell whether every row has a value, and none has one past `width` columns."""
        if len(self.columns) < width or not all(_find_blanks(cells).all() for cells in self.columns[width:]):
            return False
        is_empty = np.ones(len(self.lines), bool)
        for cells in self.columns:
            is_empty &= _find_blanks(cells)
            if not is_empty.any():
                return True
        return False


def _find_blanks(cells: Cells) -> NDArray[np.bool_]:
    return pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() == 0


def tables_from(
    items: Iterable[Row | ColumnBlock], source: str, line_word: str, reading: Reading, notes: list[str]
) -> Iterator[Table]:
    """The grid's table, a block of rows at a time. The blocks share `notes`, which is complete at the last one."""
    items = iter(items)
    empty_lines: list[int] = []
    head: list[Row] = []
    for item in items:
        head += _drop_empty_rows(item, empty_lines)
        if len(head) >= _HEAD_ROWS and not reading.transpose:
            break
    if not head:
        raise ValueError(f"{source} is empty.")
    if reading.transpose:
        head = _without_foot(head, len(head[len(head) // 2][1]), line_word, notes)
        yield transpose_rows(head, source, line_word, reading, notes)
        return
    layout = _layout_of(head[:_HEAD_ROWS], line_word, reading)
    notes += layout.notes
    width = len(layout.names)
    block_size = max(_HEAD_ROWS, BLOCK_CELLS // width)

    def build_table(rows: list[Row], following: ColumnBlock | None = None) -> Table:
        _check_lengths(rows, width, source, line_word)
        block = ColumnBlock.from_rows(rows, width)
        if following is not None:
            pairs = zip(block.columns, following.columns, strict=False)
            lines = np.concatenate([block.lines, following.lines[:-_FOOT_ROWS]])
            block = ColumnBlock(lines, [pa.concat_arrays([top, bottom[:-_FOOT_ROWS]]) for top, bottom in pairs])
        columns = [clean_column(cells, name, reading) for cells, name in zip(block.columns, layout.names, strict=True)]
        return Table(source, layout.names, columns, block.lines, line_word, layout.named, notes=notes)

    # The last rows are always held back, since they may turn out to be totals or footnotes.
    pending = head[layout.first_row :]
    if not pending:
        raise ValueError(f"{source} has a header, but no rows of data.")
    first_line = pending[0][0]
    for item in items:
        if isinstance(item, ColumnBlock) and len(item.lines) > _FOOT_ROWS and item.is_regular(width):
            yield build_table(pending, item)
            pending = item.to_rows(-_FOOT_ROWS)
            continue
        pending += _drop_empty_rows(item, empty_lines)
        while len(pending) > block_size + _FOOT_ROWS:
            yield build_table(pending[:block_size])
            del pending[:block_size]
    pending = _without_foot(pending, width, line_word, notes)
    if skipped := [line for line in empty_lines if first_line < line < pending[-1][0]]:
        notes.append(f"Skipped as empty: {line_word} {listed(skipped)}.")
    yield build_table(pending)


def _drop_empty_rows(item: Row | ColumnBlock, empty_lines: list[int]) -> list[Row]:
    rows = []
    for line, row in item.to_rows() if isinstance(item, ColumnBlock) else [item]:
        if row and (row[0].strip() or "".join(row).strip()):
            rows.append((line, row))
        else:
            empty_lines.append(line)
    return rows


def _check_lengths(rows: list[Row], width: int, source: str, line_word: str) -> None:
    """Raise for a row of the wrong length, and remove empty cells past `width`."""
    for line, row in (numbered for numbered in rows if len(numbered[1]) != width):
        if len(row) < width or _extent(row) > width:
            cause = "A separator in a value needs quotes." if len(row) > width else "Is the line cut short?"
            raise ValueError(
                f"{source}, {line_word} {line} has {len(row)} fields, and the table {width}. {cause} "
                "If the fields were split at the wrong character, use --delimiter."
            )
        del row[width:]


def _extent(row: Sequence[str]) -> int:
    """The length without empty cells at the end."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _count(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _is_word(cell: str) -> bool:
    return cell not in GAPS and cell.lower() not in GAPS_AMONG_NUMBERS and parse(cell) is None


def _layout_of(head: list[Row], line_word: str, reading: Reading) -> Layout:
    rows = [[cell.strip() for cell in row] for _, row in head]
    start = _first_full_row(rows)
    length = Counter(len(row) for row in rows[start + 1 :] or rows).most_common(1)[0][0]
    width = max((_extent(row) for row in rows[start:] if len(row) == length), default=length)
    grid = [(row + [""] * width)[:width] for row in rows[start:]]
    header, first_row = _header_rows(grid, reading)
    if header is None:
        names, notes = distinct_names([""] * width), ["There is no header, so columns go by their number."]
    else:
        given = rows[start + header]
        if len(given) == width - 1 == length - 1:  # R writes no name over its row names.
            given = ["", *given]
        names = distinct_names((given + [""] * width)[: max(width, _extent(given))])
        notes = [f"The header is {line_word} {head[start + header][0]}."]
    if skipped := [line for line, _ in head[: start + (header or 0)]]:
        notes.append(f"Skipped as title or notes: {line_word} {listed(skipped)}.")
    if header is not None and (skipped := [line for line, _ in head[start + header + 1 : start + first_row]]):
        notes.append(f"Skipped as units: {line_word} {listed(skipped)}.")
    return Layout(names, header is not None, start + first_row, notes)


def _first_full_row(rows: list[list[str]]) -> int:
    """Titles and export details fill fewer cells than the table's rows do."""
    usual = sorted(map(_count, rows))[len(rows) * 3 // 4]
    length = len(rows[len(rows) // 2])
    for place, row in enumerate(rows[:-1]):
        texts = [cell for cell in row if cell]
        comment = texts[0].startswith("#") and len(row) != length
        title = (len(texts) == 1 < usual or 2 * len(texts) < usual) and _is_word(texts[0])
        # A row of data with many gaps has a first cell like those below it.
        sparse = len(row) == length and any(texts[0] in other for other in rows[place + 2 :])
        if not (comment or (title and not sparse)):
            return place
    return len(rows) - 1


def _header_rows(grid: list[list[str]], reading: Reading) -> tuple[int | None, int]:
    """Which row is the header, if any, and which is the first of the data."""
    if reading.header is False:
        return None, 0
    below = grid[min(3, len(grid) - 1) : 40]
    step = max(1, len(grid[0]) // 200)
    sample = {column: [row[column] for row in below] for column in range(len(grid[0]) - 1, -1, -step)}
    numeric = [column for column, cells in sample.items() if _mostly_numbers(cells)]
    worded = {column: cells for column, cells in sample.items() if column not in numeric and any(cells)}

    def is_heading(row: list[str]) -> bool:
        return (
            any(_is_word(row[column]) for column in numeric)
            and not any(parse(row[column]) for column in numeric)
            and not any(row[column] and row[column] in cells for column, cells in worded.items())
        )

    expected = {name_key(name) for name in reading.expected}
    matches = [len(expected.intersection(map(name_key, row))) for row in grid[:4]]
    if max(matches) > len(expected) / 2:
        header = matches.index(max(matches))
    elif is_heading(grid[0]):
        # Of group names, column names and units, the column names differ most from each other.
        headings = next((place for place, row in enumerate(grid[:3]) if not is_heading(row)), min(3, len(grid)))
        header = max(range(headings), key=lambda place: len(set(grid[place]) - {""}))
    elif reading.header or _is_header(grid, numeric, worded):
        header = 0
    else:
        return None, 0
    first_row = header + 1
    while first_row < min(header + 1 + _MAX_UNIT_ROWS, len(grid) - 1) and _is_units_row(grid, first_row, list(sample)):
        first_row += 1
    return header, first_row


def _is_units_row(grid: list[list[str]], index: int, columns: list[int]) -> bool:
    """Tell whether a row below the header holds units or descriptions: no measurement, and no category of the data."""
    below = grid[index + 1 : index + 40]
    has_unit = False
    for column in columns:
        cell = grid[index][column]
        cells = [row[column] for row in below]
        if cell in GAPS or cell.lower() in GAPS_AMONG_NUMBERS or _DIMENSIONLESS.fullmatch(cell):
            continue
        if not _mostly_numbers(cells[_MAX_UNIT_ROWS - 1 :] or cells):
            if cell in cells or any(_mask_digits(cell) == _mask_digits(other) for other in cells):
                return False
        elif (number := parse(cell)) is None:
            has_unit = True
        elif not (number.unit and _MULTIPLIER.match(cell)) or any(other.endswith(number.unit) for other in cells):
            return False
    return has_unit


def _mask_digits(text: str) -> str:
    """Return a form that identifiers and dates of one column share."""
    return re.sub(r"\d+", "0", text)


def _mostly_numbers(cells: list[str]) -> bool:
    return sum(parse(cell) is not None for cell in cells) > sum(map(_is_word, cells))


def _is_header(grid: list[list[str]], numeric: list[int], worded: dict[int, list[str]]) -> bool:
    """For a first row that words over numbers do not settle: the names may be numbers, or the data all words."""
    first, rest = grid[0], grid[1:]
    if not rest:
        return all(map(_is_word, first))
    repeating = [column for column, cells in worded.items() if len(set(cells)) <= max(1, len(cells) // 2)]
    recurs = [any(row[column] == first[column] for row in rest) for column in repeating if _is_word(first[column])]
    if not numeric:
        return sum(recurs) <= len(recurs) / 4 and len(set(first)) == len(first)
    words = sum(_is_word(first[column]) for column in numeric)
    if words >= len(numeric) / 2 or (words and recurs and not any(recurs)):
        return True

    def in_order(row: list[str]) -> bool:
        values = [written.by_point for column in numeric if (written := parse(row[column]))]
        return len(values) > 1 and len({np.sign(b - a) for a, b in pairwise(values)} | {0}) == 2

    # Wavelengths, years, or the 0, 1, 2 that pandas writes.
    counts = first == [str(number) for number in range(len(first))] and len(first) > 2
    named_beside = words > 0 or (bool(recurs) and not any(recurs))
    return counts or (in_order(first) and named_beside and not all(map(in_order, rest[:5])))


def _without_foot(rows: list[Row], width: int, line_word: str, notes: list[str]) -> list[Row]:
    while len(rows) > 1:
        line, row = rows[-1]
        column, label = next((column, cell.strip()) for column, cell in enumerate(row) if cell.strip())
        unlike_others = not any(other[column : column + 1] == [row[column]] for _, other in rows[:-1])
        words = sum(_is_word(cell.strip()) for cell in row)
        footnote = _count(row) == 1 < width - 1 and words and re.match(r"[#*`]|.*:|(\S+ ){3}", label)
        is_fence = label == "```" and len(row) == 1
        if not is_fence and not (unlike_others and (footnote or (SUMMARY_LABEL.fullmatch(label) and words == 1))):
            break
        notes.append(f"Skipped as a total or a footnote: {line_word} {line}.")
        rows.pop()
    return rows
