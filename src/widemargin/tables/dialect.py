"""The delimiter and quoting of a text table."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, islice, product

from clevercsv.consistency import ConsistencyDetector
from clevercsv.dialect import SimpleDialect

from widemargin.tables.numbers import parse
from widemargin.tables.table import Reading, name_key

WHITESPACE = " "
"""The delimiter that stands for any run of spaces and tabs."""

_DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": WHITESPACE}
_ALIASES = {"\\t": "\t", "pipe": "|", "whitespace": WHITESPACE}
_TOKEN = re.compile(r'"[^"]*"(?!\S)|\S+')
_NUMBER_RUN = re.compile(r"(?<!\S)[-+]?[\d.]+(?:[eE][-+]?\d+)? +[-+]?[\d.]+(?:[eE][-+]?\d+)?(?!\S)")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    has_single_quotes: bool = False
    has_escapes: bool = False

    def describe(self) -> str:
        names = {delimiter: f"{name}s" for name, delimiter in _DELIMITER_NAMES.items()}
        return f"Fields are separated by {names.get(self.delimiter, repr(self.delimiter))}."


def parse_delimiter(value: str) -> str:
    """Return the character that a `delimiter` option names."""
    delimiter = (_DELIMITER_NAMES | _ALIASES).get(str(value).lower(), str(value))
    if len(delimiter) != 1 or delimiter in '"\\\r\n':
        raise ValueError(f"--delimiter must be one character or one of {', '.join(_DELIMITER_NAMES)}, not {value!r}.")
    return delimiter


def detect_dialect(head: list[str], source: str, reading: Reading) -> Dialect:
    """Detect the dialect of a file's first lines. `reading.delimiter` leaves only the quoting to detect."""
    filled = (line.replace("\0", "") for line in head if line.strip())
    lines = list(dropwhile(lambda line: line.startswith("#"), filled))
    delimiter = reading.delimiter
    if not delimiter and lines and [name_key(name) for name in reading.expected] == [name_key(lines[0])]:
        delimiter = "\t"  # The model's only column, whose text may contain commas and spaces.
    detected, *tied = _find_best_dialects("".join(lines), delimiter)
    if any(other.delimiter != detected.delimiter for other in tied):
        raise ValueError(f"{source}: the delimiter is ambiguous. Give it with --delimiter.")
    if not delimiter:
        delimiter = detected.delimiter or ","
        delimiter = WHITESPACE if _is_whitespace_table(lines, delimiter) else delimiter
    # Apostrophes in prose can pass for quotes.
    has_single_quotes = detected.quotechar == "'" and not any(f'{delimiter}"' in delimiter + line for line in lines)
    return Dialect(delimiter, has_single_quotes, detected.escapechar == "\\")


def _find_best_dialects(sample: str, delimiter: str | None) -> list[SimpleDialect]:
    """Return the dialects that CleverCSV scores highest. Its own detector gives none if only their quoting differs."""
    delimiters = [delimiter] if delimiter else [each for each in ",;\t|" if each in sample] + [""]
    quotes = ['"', ""] + ["'"] * ("'" in sample)
    escapes = [""] + ["\\"] * ("\\" in sample)
    dialects = [SimpleDialect(*fields) for fields in product(delimiters, quotes, escapes)]
    scores = ConsistencyDetector().compute_consistency_scores(sample, dialects)
    best_score = max(score.Q or 0 for score in scores.values())
    return [dialect for dialect in dialects if best_score == scores[dialect].Q]


def _get_mode(values: list[int]) -> tuple[int, int]:
    """Return the most frequent value and its frequency."""
    return Counter(values).most_common(1)[0] if values else (0, 0)


def _is_whitespace_table(lines: list[str], delimiter: str) -> bool:
    """Tell whether runs of spaces and tabs separate the fields, a format that no CSV dialect describes."""
    if delimiter == "\t":  # A title or a footnote may have as many words as the table has columns.
        headers = (index for index, line in enumerate(lines[:5]) if "\t" in line and not any(map(parse, line.split())))
        lines = lines[next(headers, 0) :]
        while lines and "\t" not in lines[-1] and not any(map(parse, lines[-1].split())):
            lines = lines[:-1]
    token_count, token_frequency = _get_mode([len(_TOKEN.findall(line)) for line in lines])
    if token_count < 2 or 2 * token_frequency <= len(lines):
        return False
    if delimiter != "\t":
        return _get_mode([len(row) for row in csv.reader(lines, delimiter=delimiter)])[0] == 1
    # Rows of a TSV file may differ in their trailing tabs.
    modes = (_get_mode([line.rstrip(padding).count("\t") + 1 for line in lines]) for padding in ("", "\t\n"))
    field_count, field_frequency = max(modes, key=lambda mode: mode[1])
    if token_frequency != field_frequency:
        return token_frequency > field_frequency
    # Both splits are regular. Several numbers in one field decide, unless they are one number with grouped thousands.
    return token_count > field_count and all(
        any(_NUMBER_RUN.search(field) and parse(field) is None for field in islice(line.split("\t"), 200))
        and not re.search(r"[^\W\d_]{2} +\S", re.sub('"[^"]*"', "", line))
        for line in lines[1:]
    )
