"""Cells as text: gaps, and the spellings of one category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.tables.table import Cells, Reading

_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
# "none" is not here, since it is as often a category.
GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *_SPREADSHEET_ERRORS})
GAPS_AMONG_NUMBERS = frozenset({"-", "--", "\u2013", "\u2014", ".", "na", "n.a.", "n/a", "nan", "none", "missing"})
_GAPS = pa.array(sorted(GAPS), pa.large_string())
_PADDING = " \t\r\n\0\xa0\u3000\u200b\ufeff"


def cleaned(texts: Any) -> Cells:
    """Without padding, and with null for each gap."""
    cells = texts.cast(pa.large_string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.large_string())
    if _has_only_numeric_characters(cells):
        return cells
    cells = pc.utf8_trim(cells, _PADDING)
    is_missing = pc.is_in(cells, _GAPS)
    return pc.if_else(is_missing, None, cells) if is_missing.true_count else cells


def _has_only_numeric_characters(cells: Cells) -> bool:
    """Tell from the buffers that no cell is empty, padded or a word, at a tenth of the cost of trimming."""
    if not len(cells):
        return False
    _, offset_buffer, data_buffer = cells.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(cells) + 1, 8 * cells.offset)
    if not np.diff(offsets).all():
        return False
    data = np.frombuffer(data_buffer, np.uint8, offsets[-1] - offsets[0], offsets[0])
    return bool(data.min() >= ord("+") and ((data <= ord("9")) | (data == ord("e"))).all())


def clean_column(texts: Cells, name: str, reading: Reading) -> Cells:
    """Apply `cleaned`, but keep the values that `reading` declares to be categories of this column."""
    cells = cleaned(texts)
    if not (declared := reading.declared_values.get(name)):
        return cells
    trimmed = pc.utf8_trim(as_text(texts), _PADDING)
    return pc.if_else(pc.is_in(trimmed, pa.array(sorted(declared), pa.large_string())), trimmed, cells)


def is_text(cells: Cells) -> bool:
    return pa.types.is_large_string(cells.type)


def as_text(cells: Cells) -> Cells:
    return cells.cast(pa.large_string())


def present(cells: Cells) -> NDArray[np.bool_]:
    return cells.is_valid().to_numpy(zero_copy_only=False)


def distinct(cells: Cells) -> tuple[list[str], NDArray[np.intp]]:
    """The different texts, and each cell's place among them, which is -1 for a gap."""
    encoded = as_text(cells).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy().astype(np.intp)


def without(cells: Cells, values: Sequence[str]) -> Cells:
    """With a gap in place of each of these values."""
    if not values:
        return cells
    if pa.types.is_floating(cells.type):
        return pc.if_else(_match_floats(cells.to_numpy(zero_copy_only=False), values), None, cells)
    texts, codes = distinct(cells)
    keys = {plain_spelling(value) for value in values}
    return pc.if_else(np.array([*(plain_spelling(text) in keys for text in texts), True])[codes], None, cells)


def _match_floats(numbers: NDArray[np.float64], values: Sequence[str]) -> NDArray[np.bool_]:
    """A column that was stored as float32 holds 99.9 as 99.90000153, so `values` are rounded alike."""
    parsed = []
    for value in values:
        with suppress(ValueError):
            parsed.append(float(plain_spelling(value)))
    with np.errstate(over="ignore"):
        was_float32 = np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)
        return np.isin(numbers, np.array(parsed, np.float32 if was_float32 else np.float64))


def plain_spelling(text: str) -> str:
    """One spelling for texts that mean the same whatever the column: "+1", "1" and "1,0"; "TRUE" and "true"."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if whole := re.fullmatch(r"\+?(-?\d+)(?:[.,]0*)?", text):
        return whole[1]
    return text.lower() if text.lower() in ("true", "false") else text


def loose_spelling(text: str) -> str:
    """One spelling for texts that may mean the same."""
    return unicodedata.normalize("NFKC", plain_spelling(text)).casefold().rstrip(".")


def categories_of(cells: Cells) -> tuple[list[str], dict[str, str]]:
    """The categories, in order, and the other spellings that are taken for one of them."""
    texts, codes = distinct(cells)
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes[codes >= 0], minlength=len(texts)).tolist(), strict=True):
        counts[plain_spelling(text)] += count
    usual: dict[str, str] = {}
    merged = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        first = usual.setdefault(loose_spelling(text), text)
        if first != text and _is_slip(text, first, counts[text] / counts[first]):
            merged[text] = first
    return sorted(counts.keys() - merged.keys(), key=_natural_order), merged


def _is_slip(text: str, usual: str, share: float) -> bool:
    """Case tells short codes apart, such as the letters "a" and "A" or the genotypes "Aa" and "AA"."""
    if text.casefold() != usual.casefold():
        return True
    is_word = len(text) > 4 or text.casefold() in ("no", "yes", "male", "good", "bad", "low", "high", "none")
    return is_word or (len(text) > 2 and share < 0.2) or share < 0.02


def _natural_order(text: str) -> tuple[float, str]:
    return (float(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else np.inf), text


def codes_of(cells: Cells, categories: Sequence[str]) -> NDArray[np.float64]:
    """Each cell's place among the categories: -1 if it is none of them, and NaN for a gap."""
    texts, codes = distinct(cells)
    exact = {text: place for place, text in enumerate(categories)}
    loose: dict[str, int] = {}
    for text, place in exact.items():
        loose[loose_spelling(text)] = -1 if loose_spelling(text) in loose else place
    places = [exact.get(plain_spelling(text), loose.get(loose_spelling(text), -1)) for text in texts]
    return np.array([*places, np.nan])[codes]
