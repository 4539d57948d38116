"""A table as it was read: named columns of cells that have no role yet."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

Cells = Any
"""An Arrow array of numbers, or of text with null for a gap."""

Row = tuple[int, list[str]]
"""A line number, and that line's cells."""

BLOCK_CELLS = 1_000_000
"""About how many cells a reader hands over at a time."""


@dataclass(frozen=True)
class Reading:
    """What the user, or a trained model, says about a file. None means that the reader finds out."""

    encoding: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    decimal: str | None = None
    expected: tuple[str, ...] = ()
    """Column names to look for, which settle where the header is."""
    usual_encoding: str = ""
    """That of an earlier file from the same source. A few rows are too little to tell code pages apart."""
    delimiter: str | None = None
    transpose: bool = False
    labels: Any = None
    """A path, data frame or vector with the target of each row."""
    test_labels: Any = None
    allow_positional_labels: bool = True
    declared_values: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each column, the model's categories that are spelled like a missing value, such as NA."""

    def select_test_labels(self) -> "Reading":
        """Return the options for the test file, which may share the training labels only by identifier."""
        if self.test_labels is None:
            return replace(self, allow_positional_labels=False)
        return replace(self, labels=self.test_labels)


@dataclass(frozen=True, eq=False)
class Table:
    source: str
    names: list[str]
    columns: list[Cells]
    lines: NDArray[np.intp]
    """Where each row is in the source, counted from 1."""
    line_word: str = "line"
    named: bool = True
    """False if the source has no header, and the names are made up."""
    matrix: Any = None
    """A LIBSVM file's features, as a CSR array whose column j is index j."""
    categorical: frozenset[str] = frozenset()
    """Columns that the source declares to be categories, even if they look like numbers."""
    target: str | None = None
    """The column that the format sets aside for the label."""
    decimal: str | None = None
    """The decimal mark, if the user gave it."""
    encoding: str = ""
    notes: list[str] = field(default_factory=list)
    label_columns: tuple[str, ...] = ()
    """The columns that came from a separate label file."""

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Cells:
        return self.columns[self._places[name]]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names)}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(name_key(name), []).append(name)
        return found

    def match(self, name: str) -> str | None:
        """The column with this name, or the only one that differs from it in case or spacing alone."""
        if name in self._places:
            return name
        similar = self._by_key.get(name_key(name), [])
        return similar[0] if len(similar) == 1 else None

    def find(self, wanted: str | int, option: str) -> str:
        """The column that a user's option means: a name, or a number from 1."""
        if isinstance(wanted, str) and (name := self.match(wanted)):
            return name
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        close = get_close_matches(str(wanted), self.names, 1) if self.named else []
        hint = f"Did you mean {close[0]!r}?" if close else f"Its {len(self.names)} columns are {listed(self.names)}."
        raise ValueError(f"{option}: {self.source} has no column {wanted!r}. {hint}")

    def where(self, row: int, name: str | None = None) -> str:
        place = f"{self.source}, {self.line_word} {self.lines[row]}"
        return place if name is None else f"{place}, column {name!r}"

    def take(self, rows: NDArray[np.intp]) -> "Table":
        matrix = None if self.matrix is None else self.matrix[rows]
        return replace(
            self, columns=[cells.take(rows) for cells in self.columns], lines=self.lines[rows], matrix=matrix
        )


def joined(blocks: Sequence[Table]) -> Table:
    if len(blocks) == 1:
        return blocks[0]
    matrix = None
    if blocks[0].matrix is not None:
        width = max(block.matrix.shape[1] for block in blocks)
        for block in blocks:
            block.matrix.resize((len(block), width))
        matrix = sp.vstack([block.matrix for block in blocks], format="csr")
    columns = [pa.concat_arrays(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]
    return replace(blocks[0], columns=columns, lines=np.concatenate([block.lines for block in blocks]), matrix=matrix)


def name_key(name: str) -> str:
    return re.sub(r"[\s_.\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def distinct_names(given: Sequence[str]) -> list[str]:
    """A blank name becomes "column 3", and the second "x" becomes "x (2)"."""
    names: dict[str, None] = {}
    for place, text in enumerate(given, 1):
        name = stem = " ".join(unicodedata.normalize("NFC", text).split()) or f"column {place}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)


def listed(items: Sequence[Any], most: int = 12) -> str:
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
