"""Write CSV in which text stays text when a spreadsheet opens it."""

import re
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet runs a cell that starts so, unless it is a plain number or a sign alone.
_FORMULA = re.compile(r"(?![-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z|[-+]\Z)\s*[-=+@\t\r\uff1d\uff0b\uff0d\uff20]")
# Where semicolons or tabs separate cells, one of those would start a new cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def _field(text: str) -> str:
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _fields(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return pa.array(column).cast(pa.string())
    encoded = pa.array(column, pa.string()).dictionary_encode()
    return pa.array([_field(text) for text in encoded.dictionary.to_pylist()], pa.string()).take(encoded.indices)


def write_rows(file: IO[bytes], columns: Sequence[Any]) -> None:
    """In UTF-8. A column is a list of text, or an array of numbers."""
    lines = pc.binary_join_element_wise(*map(_fields, columns), ",")
    file.write("\n".join([*lines.to_pylist(), ""]).encode())
