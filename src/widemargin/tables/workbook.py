"""Excel and OpenDocument workbooks."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from widemargin.tables.layout import SUMMARY_LABEL, tables_from
from widemargin.tables.numbers import parse
from widemargin.tables.table import Reading, Table, listed


def read_workbook(path: Path, reading: Reading) -> Iterator[Table]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            name, note = _sheet_name(book, path.name, reading.sheet)
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            grid = [[_text(cell) for cell in row] for row in sheet.to_python()]
            notes = [note]
            if filled_count := _fill_merged_cells(grid, sheet):
                notes.append(f"Merged ranges whose value is repeated in each row: {filled_count:,}.")
    except CalamineError as error:
        raise ValueError(f"{path.name} cannot be read as a workbook: {error}.") from None
    yield from tables_from(enumerate(grid, 1 + (sheet.start or (0, 0))[0]), path.name, "row", reading, notes)


def _fill_merged_cells(grid: list[list[str]], sheet: CalamineSheet) -> int:
    """Copy each merged range's value to its other cells, and return the number of ranges that this changed."""
    try:
        ranges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument.
        return 0
    row_offset, column_offset = sheet.start or (0, 0)
    changed_count = 0
    for (top, left), (bottom, right) in ranges:
        first_row = top - row_offset
        first_column = left - column_offset
        if not (0 <= first_row < len(grid) and 0 <= first_column < len(grid[0])):
            continue
        value = grid[first_row][first_column]
        # Titles, group names, totals and footnotes are recognized by their empty cells, so only data fills sideways.
        is_data = (
            right > left
            and not SUMMARY_LABEL.fullmatch(value.strip())
            and any(parse(cell) for column, cell in enumerate(grid[first_row]) if column != first_column)
        )
        columns = range(first_column, min(right - column_offset + 1, len(grid[0]))) if is_data else [first_column]
        rows = [row for row in grid[first_row : bottom - row_offset + 1] if value and any(row)]
        for row in rows:
            for column in columns:
                row[column] = value
        changed_count += len(rows) * len(columns) > 1
    return changed_count


def _sheet_name(book: CalamineWorkbook, source: str, wanted: str | int | None) -> tuple[str, str]:
    names = book.sheet_names
    if wanted is not None:
        if wanted not in names and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            wanted = names[int(wanted) - 1]
        if wanted not in names:
            raise ValueError(f"--sheet: {source} has no sheet {wanted!r}. It has {listed(names)}.")
        return str(wanted), f"The sheet is {wanted!r}."
    sizes = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            sizes[about.name] = sheet.height * sheet.width
    if not any(sizes.values()):
        raise ValueError(f"{source} is empty.")
    # A small sheet ahead of the data is a cover or notes.
    name = next(name for name, size in sizes.items() if 5 * size >= max(sizes.values()))
    others = [other for other, size in sizes.items() if size and other != name]
    return name, f"The sheet is {name!r}." + (f" --sheet chooses another: {listed(others)}." if others else "")


def _text(cell: Any) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0")
    # Beside numbers typed with a decimal comma, 1.234 would be taken for a thousand and more.
    return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
