"""Numbers as people write them: decimal commas, grouped thousands, accountants' negatives, units."""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.cells import GAPS_AMONG_NUMBERS, distinct, is_text, present, without
from widemargin.tables.table import Cells, Table

_PARTS = re.compile(
    r"(?P<sign>[-+]?) ?(?P<before>[$€£¥₹]?) ?(?P<inner>-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)"
    r"(?P<power>[eE][-+]?\d+)?(?P<last>-?) ?(?P<after>[%$€£¥₹°]|°?[^\W\d_]{1,8}(?:/[^\W\d_]{1,4})?[23]?)?"
)
_STYLES = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
_ONLY = {
    ".": r"^[-+]?(\d*\.(\d{1,2}|\d{4,})|0?\.\d+|\d{4,}\.\d+|\d+(,\d{3})+\.\d+|\d+(,\d{3}){2,})$",
    ",": r"^[-+]?(\d*,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+|\d+([. ]\d{3})+,\d+)$",
}
# With a decimal comma, "12.000" is twelve thousand.
_EITHER = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_decimals: WeakKeyDictionary[Table, str] = WeakKeyDictionary()


class Written(NamedTuple):
    """A number's value if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""

    by_point: float
    by_comma: float
    unit: str


class Numbers(NamedTuple):
    values: NDArray[np.float64]
    """NaN for a gap, and for a cell that is no number."""
    faulty: NDArray[np.bool_]
    """The cells that are neither a finite number nor a gap."""
    unit: str = ""
    decimal: str = ""
    """Empty if the cells do not show it."""


def parse(text: str) -> Written | None:
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("\u2019", "'").strip()
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _PARTS.fullmatch(text[1:-1] if bracketed else text)
    if not parts:
        return None
    values = []
    for mark, style in _STYLES.items():
        value = math.nan
        if style.fullmatch(parts["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(",", ".")
            value = float(digits + (parts["power"] or "")) / (100 if parts["after"] == "%" else 1)
        values.append(-value if bracketed or "-" in (parts["sign"], parts["inner"], parts["last"]) else value)
    if math.isnan(values[0]) and math.isnan(values[1]):
        return None
    return Written(values[0], values[1], parts["before"] + (parts["after"] or ""))


def numbers_in(table: Table, name: str, missing: tuple[str, ...] = (), usual_decimal: str = "") -> Numbers:
    """A column as numbers. The `missing` values are gaps. `usual_decimal` counts where the table gives no sign."""
    # Plain numbers are matched by value below, which is far faster than matching their text.
    numbers = _plain(table, table[name], usual_decimal) if missing and is_text(table[name]) else None
    if numbers is None or not np.isfinite(numbers.values[present(table[name])]).all():
        cells = without(table[name], missing)
        numbers = _plain(table, cells, usual_decimal) or _spelled(table, name, cells, usual_decimal)
    values = numbers.values
    for text in missing:
        if written := parse(text):
            values = np.where(values == written.by_point, np.nan, values)
    infinite = np.isinf(values)
    return numbers._replace(values=np.where(infinite, np.nan, values), faulty=numbers.faulty | infinite)


def _plain(table: Table, cells: Cells, usual_decimal: str) -> Numbers | None:
    """The quick way, for cells that Arrow can read and that have one meaning."""
    try:
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    if is_text(cells) and (_decimal_of(table) or usual_decimal) == "," and _any(cells, _EITHER):
        return None
    return Numbers(values, np.zeros(len(values), bool))


def _any(cells: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _decimal_of(table: Table) -> str:
    """The mark that the user gave, or the only one that the table's first rows use."""
    if not table.decimal and table not in _decimals:
        cells = pa.concat_arrays([cells[:1000] for cells in table.columns if is_text(cells)])
        used = [mark for mark, pattern in _ONLY.items() if _any(cells, pattern)]
        _decimals[table] = used[0] if len(used) == 1 else ""
    return table.decimal or _decimals[table]


def _spelled(table: Table, name: str, cells: Cells, usual_decimal: str) -> Numbers:
    texts, codes = distinct(cells)
    if len(texts) > 2000 and sum(parse(text) is not None for text in texts[:: len(texts) // 200]) < 20:
        return Numbers(np.full(len(codes), np.nan), present(cells))
    parsed = [parse(text) for text in texts]
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    units: Counter[str] = Counter()
    for written, count in zip(parsed, counts.tolist(), strict=True):
        if written:
            units[written.unit] += count
    unit = units.most_common(1)[0][0] if units else ""
    no_number = (math.nan, math.nan)
    point, comma = np.array([*(w[:2] if w and w.unit == unit else no_number for w in parsed), no_number]).T
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    mark = table.decimal or ""
    if not mark and (only_point | only_comma).any():
        mark = "," if counts @ only_comma[:-1] > counts @ only_point[:-1] else "."
    if not mark and len(either := np.flatnonzero(np.abs(point - comma) > 0)):
        mark = _decimal_of(table) or usual_decimal
        if not mark and "," in texts[either[0]] and counts @ ~np.isnan(point[:-1]) > counts.sum() / 2:
            where = table.where(int(np.argmax(codes == either[0])), name)
            raise ValueError(
                f"{where}: {texts[either[0]]!r} could be {point[either[0]]:g} or {comma[either[0]]:g}. "
                "Say which mark is the decimal one, with --decimal point or --decimal comma."
            )
    values = comma if mark == "," else point
    gaps = np.array([*(text.lower() in GAPS_AMONG_NUMBERS for text in texts), True])
    return Numbers(values[codes], (np.isnan(values) & ~gaps)[codes], unit, mark)


def refuse_faulty(table: Table, name: str, numbers: Numbers, remedy: str = "Correct it, or empty the cell.") -> None:
    if numbers.faulty.any():
        row, others = int(numbers.faulty.argmax()), int(numbers.faulty.sum()) - 1
        text = str(table[name][row].as_py())
        expected = f"a number in {numbers.unit!r}" if numbers.unit else "a plain, finite number"
        more = f" (nor are {others:,} more)" if others else ""
        raise ValueError(f"{table.where(row, name)}: {text[:60]!r} is not {expected} like the others{more}. {remedy}")
