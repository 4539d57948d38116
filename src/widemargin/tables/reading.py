"""Read any supported source. A file's content decides its format, not its name."""

import os
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from widemargin.machine.memory import get_memory_limit
from widemargin.tables.archives import expand_file
from widemargin.tables.arff import is_arff, read_arff
from widemargin.tables.delimited import read_delimited
from widemargin.tables.frames import convert_label_vector, read_frame, read_parquet, reset_text_index
from widemargin.tables.labels import join_labels, read_label_line
from widemargin.tables.libsvm import is_libsvm, read_libsvm
from widemargin.tables.table import Reading, Table, joined
from widemargin.tables.text import detect_encoding, get_codec_name, open_lines
from widemargin.tables.transposed import transpose_table
from widemargin.tables.workbook import read_workbook

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MEMORY_PER_FILE_BYTE = 4


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def read_table(data: Any, reading: Reading) -> Table:
    table = joined(list(_read_source(data, reading, keeps_all_rows=True)))
    if reading.labels is None:
        return table
    return join_labels(table, partial(_read_labels, reading), reading.allow_positional_labels)


def read_blocks(data: Any, reading: Reading) -> Iterator[Table]:
    """A path's or a data frame's rows, in order, a block at a time."""
    if reading.labels is not None or not is_path(data):
        return iter([read_table(data, reading)])
    return _prefetch_blocks(_read_source(data, reading, keeps_all_rows=reading.transpose))


def _prefetch_blocks(blocks: Generator[Table, None, None]) -> Iterator[Table]:
    """Read each block after the first on a thread, while the caller processes the one before."""
    with closing(blocks), ThreadPoolExecutor(1) as executor:
        block = next(blocks, None)
        while block is not None:
            try:
                get_next = executor.submit(next, blocks, None).result
            except RuntimeError:  # No thread starts during interpreter shutdown.
                get_next = partial(next, blocks, None)
            yield block
            block = get_next()


def _read_labels(reading: Reading, **overrides: Any) -> Table:
    label_reading = Reading(encoding=reading.encoding, usual_encoding=reading.usual_encoding, **overrides)
    if is_path(reading.labels):
        path = Path(reading.labels).expanduser()
        if (labels := read_label_line(path)) is None:
            return read_table(path, label_reading)
        return replace(read_frame({"label": labels}), source=path.name)
    return replace(read_table(convert_label_vector(reading.labels), label_reading), source="the label table")


def _read_source(data: Any, reading: Reading, keeps_all_rows: bool) -> Generator[Table, None, None]:
    if not is_path(data):
        has_key_index = reading.transpose or reading.labels is not None
        table = read_frame(reset_text_index(data) if has_key_index else data, reading)
        yield replace(transpose_table(table, reading) if reading.transpose else table, decimal=reading.decimal)
        return
    path = Path(data).expanduser()
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a data file.")
    with expand_file(path) as expanded_path:
        if keeps_all_rows and _MEMORY_PER_FILE_BYTE * (size := expanded_path.stat().st_size) > get_memory_limit():
            raise ValueError(
                f"{path.name} holds {size / 2**30:,.1f} GB, too much for the {get_memory_limit() / 2**30:,.1f} GB of "
                "memory that this process may use. Train on a sample of its rows."
            )
        for table in _file_blocks(expanded_path, reading):
            yield replace(table, decimal=table.decimal or reading.decimal)


def _file_blocks(path: Path, reading: Reading) -> Iterator[Table]:
    with path.open("rb") as file:
        start = file.read(4)
    if not start:
        raise ValueError(f"{path.name} is empty.")
    if start in _WORKBOOKS:
        return read_workbook(path, reading)
    if start != b"PAR1":
        return _text_blocks(path, reading)
    blocks = read_parquet(path, reading)
    return iter([transpose_table(joined(list(blocks)), reading)]) if reading.transpose else blocks


def _text_blocks(path: Path, reading: Reading) -> Iterator[Table]:
    encoding = get_codec_name(reading.encoding or detect_encoding(path, reading.usual_encoding))
    with open_lines(path, encoding) as lines:
        head = list(islice((line for line in lines if line.strip() and line.lstrip()[0] not in "%#"), 50))
    with open_lines(path, encoding) as lines:
        blocks: Iterator[Table]
        if not is_arff(head) and (reading.delimiter or not is_libsvm(head)):
            blocks = read_delimited(lines, path.name, reading)
        elif reading.transpose:
            raise ValueError(f"--transpose does not apply to {path.name}: ARFF and LIBSVM have a row for each sample.")
        elif is_arff(head):
            blocks = (replace(table, decimal=".") for table in read_arff(lines, path.name))
        else:
            blocks = read_libsvm(lines, path.name)
        for count, table in enumerate(blocks):
            if not count and encoding != "ascii":
                table.notes.insert(0, f"The encoding is {encoding}.")
            yield replace(table, encoding=encoding)
