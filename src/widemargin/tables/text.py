"""Open a text file in its own encoding."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

import chardet

_MAX_DETECTION_BYTES = 2**24
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_NUMBERS = re.compile(rb"(?<![\x80-\xff])[-+.,;\t\r\n\"0-9]+")
_UNDECODED = re.compile("[\udc80-\udcff]")


def detect_encoding(path: Path, training_encoding: str) -> str:
    """Return the codec name that chardet finds. A legacy `training_encoding` rules out the other code pages."""
    with path.open("rb") as file:
        content = file.read(_MAX_DETECTION_BYTES)
    is_restricted = training_encoding not in ("", *_UNICODE)
    encoding = chardet.detect(
        # chardet models prose: among numbers and delimiters it takes French in cp1252 for cp1250 or Big5.
        content if b"\0" in content else _NUMBERS.sub(b" ", content),
        max_bytes=_MAX_DETECTION_BYTES,
        encoding_era=chardet.EncodingEra.ALL if is_restricted else chardet.EncodingEra.MODERN_WEB,
        include_encodings=[training_encoding, *_UNICODE] if is_restricted else None,
        no_match_encoding=training_encoding if is_restricted else "cp1252",
    )["encoding"]
    if encoding is None:
        raise ValueError(f"{path.name} is not a CSV, TSV, Excel, Parquet, ARFF or LIBSVM file.")
    return encoding


def get_codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is not known. Try utf-8, utf-16, cp1252, gbk or big5.") from None
    return codecs.lookup(encoding).name


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """Yield an iterator over the lines, which raises with the line number at an undecodable byte."""
    # Detection sees only the start of a large file, and UTF-8 extends ASCII.
    with path.open(encoding="utf-8" if encoding == "ascii" else encoding, errors="surrogateescape") as file:
        yield chain.from_iterable(_read_batches(file, path.name))


def _read_batches(file: TextIO, source: str) -> Iterator[list[str]]:
    line_count = 0
    try:
        while lines := file.readlines(2**16):
            if not all(map(str.isascii, lines)):
                for index, line in enumerate(lines):
                    if _UNDECODED.search(line):
                        line_count += index
                        raise UnicodeError
                    lines[index] = line.removeprefix("\ufeff")
            line_count += len(lines)
            yield lines
    except UnicodeError:
        raise ValueError(
            f"{source}, line {line_count + 1} is not valid {file.encoding} text. Give the right one with --encoding."
        ) from None
