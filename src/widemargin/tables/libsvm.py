"""LIBSVM's sparse text format: `label index:value index:value ...`."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.tables.cells import cleaned
from widemargin.tables.table import BLOCK_CELLS, Table

LABEL = "label"
_START = re.compile(r"\s*(?:[^\s:;]+\s+)?(?:qid:\d+\s+)?(?:0|[1-9]\d*):[-+.\d][^\s:,;]*(?:\s+\d+:|\s*(?:#|$))")


def is_libsvm(head: list[str]) -> bool:
    """A row of zeros is a bare label, so the first row with more than that decides."""
    first = next((line for line in head if ":" in line or len(line.split()) > 1 or re.search("[a-z,;]", line)), "")
    return bool(_START.match(first))


def read_libsvm(lines: Iterator[str], source: str) -> Iterator[Table]:
    block: list[tuple[int, str, str]] = []
    size, notes = 0, ["The format is LIBSVM."]
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].split(None, 1):
            label, pairs = ("", " ".join(words)) if ":" in words[0] else (words[0], "".join(words[1:]))
            block.append((number, label, pairs.strip()))
            size += len(line)
        if size > 10 * BLOCK_CELLS:
            yield _table(block, source, notes)
            block, size = [], 0
    if block:
        yield _table(block, source, notes)


def _matrix(rows: list[str]) -> Any:
    from sklearn.datasets import load_svmlight_file  # Slow to import, and seldom needed.

    matrix, _ = load_svmlight_file(io.BytesIO("".join(f"0 {row}\n" for row in rows).encode()), zero_based=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is not finite")
    matrix.eliminate_zeros()
    return sp.csr_array(matrix)


def _table(block: list[tuple[int, str, str]], source: str, notes: list[str]) -> Table:
    numbers, labels, rows = map(list, zip(*block, strict=True))
    if (several := next((number for number, label, _ in block if "," in label), None)) is not None:
        raise ValueError(f"{source}, line {several} has several labels, and a row can have only one.")
    try:
        matrix = _matrix(rows)
    except (ValueError, OverflowError) as error:
        if len(block) == 1:
            raise ValueError(f"{source}, line {numbers[0]} is not `label index:value ...`: {error}") from None
        # The parser names no line, so halve the block until one is left.
        _table(block[: len(block) // 2], source, notes)
        _table(block[len(block) // 2 :], source, notes)
        raise
    return Table(source, [LABEL], [cleaned(labels)], np.array(numbers), matrix=matrix, target=LABEL, notes=notes)
