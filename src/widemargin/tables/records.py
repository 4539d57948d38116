"""Split lines of delimited text into records, without letting a stray quote absorb the rows below it."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from widemargin.tables.dialect import WHITESPACE, Dialect
from widemargin.tables.numbers import parse

_QUOTED_OR_TAB = re.compile(r'("(?:[^"\\]|\\.)*")|\t')


class Quoting(NamedTuple):
    quote: str
    has_escapes: bool


class RecordReader:
    """Parses one record at a time. Quoting is settled per record, since a file's first quote may come at any line."""

    def __init__(self, head: list[str], lines: Iterator[str], dialect: Dialect, source: str) -> None:
        self.delimiter = dialect.delimiter
        self.line_number = 1
        """Of the next unread line."""
        self.multiline_starts: list[int] = []
        """The first line of each record that spans several."""
        self._source = source
        self._literal_line = 0  # The line with the counterpart of the last literal quote.
        self._lines = lines
        self._buffer = deque(head)
        self._literal_backslash = re.compile(rf"""(\\[\\"'{re.escape(self.delimiter)}])|\\""")
        quotes = "'\"" if dialect.has_single_quotes else '"'
        has_escapes = dialect.has_escapes or any(
            self._parse_record([line], Quoting('"', True)) and not self._parse_record([line], Quoting('"', False))
            for line in head
            if '\\"' in line
        )
        escapes = (has_escapes, not has_escapes)
        self._quotings = [Quoting(quote, has_escapes) for quote in quotes for has_escapes in escapes]
        self._special = re.compile(rf"[{quotes}\\]")
        rows = self._build_reader(head, self._quotings[0], strict=False)
        try:
            lengths = Counter(len(row) for row in rows if any(row))
        except csv.Error as error:
            raise ValueError(f"{source} cannot be read as delimited text: {error}.") from None
        self.field_count = lengths.most_common(1)[0][0] if lengths else 1

    def peek_lines(self, count: int) -> list[str]:
        self._buffer.extend(islice(self._lines, max(0, count - len(self._buffer))))
        return list(islice(self._buffer, count))

    def skip_lines(self, count: int) -> None:
        self.line_number += count
        if count == len(self._buffer):
            self._buffer.clear()
        else:
            for _ in range(count):
                self._buffer.popleft()

    def read_record(self) -> list[str]:
        """Consume the record that starts at the next line, which `peek_lines` has returned."""
        line = self._buffer[0]
        is_plain = self.line_number == self._literal_line or not self._special.search(line)
        fields, line_count = (self._split(line), 1) if is_plain else self._parse_quoted(line)
        if line_count > 1:
            self.multiline_starts.append(self.line_number)
        self.skip_lines(line_count)
        return fields

    def _split(self, line: str) -> list[str]:
        """Split with quotes and backslashes as ordinary characters."""
        line = line.rstrip(" \n\x1a")
        if self.delimiter == WHITESPACE:
            return [field for field in line.replace("\t", " ").split(" ") if field]
        return line.split(self.delimiter)

    def _normalize(self, line: str, quoting: Quoting) -> str:
        if self.delimiter == WHITESPACE:
            line = _QUOTED_OR_TAB.sub(lambda match: match[1] or " ", line)
        if quoting.has_escapes:  # The csv module would drop the backslash of \N and C:\data.
            line = self._literal_backslash.sub(lambda match: match[1] or "\\\\", line)
        return line.rstrip(" \n\x1a") + "\n"

    def _build_reader(self, lines: Iterable[str], quoting: Quoting, strict: bool = True) -> Iterator[list[str]]:
        return csv.reader(
            (self._normalize(line, quoting) for line in lines),
            delimiter=self.delimiter,
            quotechar=quoting.quote,
            escapechar="\\" if quoting.has_escapes else None,
            skipinitialspace=True,
            strict=strict,
        )

    def _parse_record(self, lines: Iterable[str], quoting: Quoting) -> tuple[list[str], int] | None:
        """Return the first record and its line count, or None if its quotes are malformed."""
        reader = self._build_reader(lines, quoting)
        try:
            return next(reader), reader.line_num  # type: ignore[attr-defined]
        except csv.Error:
            return None

    def _iterate_ahead(self) -> Iterator[str]:
        yield from self._buffer
        for line in self._lines:
            self._buffer.append(line)
            yield line

    def _parse_quoted(self, line: str) -> tuple[list[str], int]:
        """Return the first valid reading that has the table's field count, and the number of lines that it spans."""
        if self._quotings[0].quote == "'" and "'" not in line:
            quotings = [quoting for quoting in self._quotings if quoting.quote == '"']
        else:
            quotings = self._quotings
        literal = self._split(line)
        irregular = []
        readings = chain(
            (self._parse_record([line], quoting) for quoting in quotings),
            (self._parse_record(self._iterate_ahead(), quoting) for quoting in quotings),
        )
        for fields, line_count in filter(None, readings):
            if line_count > 1 and self._are_separate_rows(self.peek_lines(line_count)):
                self._literal_line = self.line_number + line_count - 1
                return literal, 1
            if len(fields) == self.field_count:
                return fields, line_count
            irregular.append((fields, line_count))
        # Most TSV writers do not quote, and a comment is free text.
        if (self.delimiter in "\t|" and len(literal) == self.field_count) or line.startswith("#"):
            return literal, 1
        if irregular:
            return irregular[0]
        if self.delimiter in "\t|":
            return literal, 1
        raise ValueError(f"{self._source}, line {self.line_number}: a quote is unclosed or out of place.")

    def _are_separate_rows(self, lines: list[str]) -> bool:
        """Tell whether the lines between two quotes are rows of the table, rather than the lines of one field."""
        first, *others = (self._split(line) for line in lines if line.strip())
        complete = [row for row in others if len(row) == self.field_count]
        if self.field_count == 1 or len(first) != self.field_count or 2 * len(complete) <= len(others):
            return False
        if self.delimiter == "\t":
            return True
        # Prose contains commas and spaces, so the numeric columns must line up too.
        numeric = [index for index, field in enumerate(first) if parse(field)]
        return any(all(parse(row[index]) for row in complete) for index in numeric)
