"""Weka's ARFF files, tokenized as Weka does: commas and blanks separate tokens, and % starts a comment."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from widemargin.tables.cells import cleaned
from widemargin.tables.java_dates import parse_java_date
from widemargin.tables.table import BLOCK_CELLS, Cells, Table, distinct_names, listed

# Tokens keep their quotes, which tell the value '?' from a missing value and '{' from a brace.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\0- ,%'"{}]+|%.*|[{}'"]""")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|u[0-9a-fA-F]{4}|.)")
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_EMPTY_FIELD = re.compile(r"(?:^|(?<=,))\s*(?=,|$)")
_MISSING = "?"


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """numeric, nominal, string or date."""
    categories: tuple[str, ...] = ()
    """The declared tokens of a nominal attribute."""
    date_format: str | None = None


def is_arff(head: list[str]) -> bool:
    return bool(head) and head[0].lstrip().lower().startswith("@relation")


def read_arff(lines: Iterator[str], source: str) -> Iterator[Table]:
    numbered_lines = enumerate(lines, 1)
    attributes = _read_header(numbered_lines, source)
    names = distinct_names([attribute.name for attribute in attributes])
    nominal = frozenset(name for name, each in zip(names, attributes, strict=True) if each.kind == "nominal")
    target = next((name for name in names if name.lower() == "class"), names[-1])
    notes = ["The format is ARFF."]
    rows = _read_rows(numbered_lines, attributes, source, notes)
    is_empty = True
    while block := list(islice(rows, max(100, BLOCK_CELLS // len(names)))):
        line_numbers, values = zip(*block, strict=True)
        columns = [
            _convert_column(tokens, attribute, line_numbers, source)
            for tokens, attribute in zip(zip(*values, strict=True), attributes, strict=True)
        ]
        yield Table(source, names, columns, np.array(line_numbers), categorical=nominal, target=target, notes=notes)
        is_empty = False
    if is_empty:
        raise ValueError(f"{source} has a header, but no rows of data.")


def _build_error(source: str, line_number: int, cause: object) -> ValueError:
    return ValueError(f"{source}, line {line_number} is not valid ARFF: {cause}.")


def _tokenize(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _check_quotes(tokens: list[str]) -> None:
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote is unclosed")


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code)
    point = int(code[1:], 16) if code[0] == "u" else int(code, 8)
    return match[0] if 0xD800 <= point < 0xE000 else chr(point)


def _unquote(token: str) -> str:
    return _ESCAPE.sub(_unescape, token[1:-1]) if token[0] in "'\"" else token


def _read_header(numbered_lines: Iterator[tuple[int, str]], source: str) -> list[Attribute]:
    attributes: list[Attribute] = []
    for line_number, line in numbered_lines:
        tokens = _tokenize(line)
        if not tokens or tokens[0].startswith("#") or tokens[0].lower().startswith("@relation"):
            continue
        if tokens[0].lower() == "@data" and attributes:
            if len(tokens) > 1:
                raise _build_error(source, line_number, "expected the first row on the line after @data")
            return attributes
        try:
            attributes.append(_parse_attribute(tokens))
        except ValueError as error:
            raise _build_error(source, line_number, error) from None
    raise ValueError(f"{source} is not valid ARFF: it has no @data line.")


def _parse_attribute(tokens: list[str]) -> Attribute:
    if tokens[0].lower() != "@attribute" or len(tokens) < 3:
        raise ValueError("expected @attribute NAME TYPE, or @data after the attributes")
    _check_quotes(tokens[:3])
    name = _unquote(tokens[1])
    kind, *arguments = tokens[2:]
    kind = kind.lower()
    if kind == "{":
        _check_quotes(arguments)
        if "}" not in arguments:
            raise ValueError(f"the values of {name!r} lack a closing brace")
        return Attribute(name, "nominal", tuple(arguments[: arguments.index("}")]))
    if kind == "date":
        return Attribute(name, kind, date_format=_unquote(arguments[0]) if arguments else None)
    # The rest of the line, such as a range, is ignored.
    if re.match(r"(numeric|real|integer)\b", kind):
        return Attribute(name, "numeric")
    if kind == "string":
        return Attribute(name, kind)
    raise ValueError(f"{name!r} has the type {kind!r}; expected numeric, string, date or a list of values in braces")


def _read_rows(
    numbered_lines: Iterator[tuple[int, str]], attributes: list[Attribute], source: str, notes: list[str]
) -> Iterator[tuple[int, list[str]]]:
    # A sparse row omits zeros, and the zero of a nominal attribute is its first value.
    defaults = ["0" if each.kind == "numeric" else next(iter(each.categories), _MISSING) for each in attributes]
    has_weights = False
    for line_number, line in numbered_lines:
        if not (tokens := _tokenize(line)):
            continue
        if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
            del tokens[-3:]
            if not has_weights:
                notes.append(f"The instance weights, first on line {line_number}, are not used.")
            has_weights = True
        try:
            _check_quotes(tokens)
            row = _expand_sparse(tokens, defaults) if tokens[0] == "{" else _complete_dense(tokens, line, len(defaults))
        except ValueError as error:
            raise _build_error(source, line_number, error) from None
        yield line_number, row


def _complete_dense(tokens: list[str], line: str, attribute_count: int) -> list[str]:
    if len(tokens) == attribute_count:
        return tokens
    # Some writers leave a missing value empty.
    completed = _tokenize(_EMPTY_FIELD.sub(_MISSING, line.strip()))
    if len(completed) == attribute_count and set(tokens) <= set(completed):
        return completed
    hint = ". A value with a space or a comma needs quotes" if len(tokens) > attribute_count else ""
    raise ValueError(f"it has {len(tokens)} values, and the header declares {attribute_count} attributes{hint}")


def _expand_sparse(tokens: list[str], defaults: list[str]) -> list[str]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("expected a sparse row, {INDEX VALUE, ...}")
    row = defaults.copy()
    for index, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not index.isdecimal() or int(index) >= len(row):
            raise ValueError(f"expected an index from 0 to {len(row) - 1}, not {index!r}")
        row[int(index)] = value
    return row


def _convert_column(tokens: tuple[str, ...], attribute: Attribute, line_numbers: tuple[int, ...], source: str) -> Cells:
    categories = {_unquote(token).strip() for token in attribute.categories}
    values: dict[str, str | None] = dict.fromkeys(tokens)
    for token in values:
        try:
            values[token] = None if token == _MISSING else _convert_value(_unquote(token), attribute, categories)
        except ValueError as error:
            raise _build_error(source, line_numbers[tokens.index(token)], error) from None
    cells = pa.array([values[token] for token in tokens], pa.large_string())
    return cells if attribute.kind == "nominal" else cleaned(cells)  # A declared NA is a category.


def _convert_value(text: str, attribute: Attribute, categories: set[str]) -> str | None:
    if attribute.kind == "numeric":
        try:
            return repr(float(text)).removesuffix(".0")
        except ValueError:
            raise ValueError(f"{attribute.name!r} is numeric, and holds {text[:60]!r}") from None
    if attribute.kind == "nominal":
        if text.strip() not in categories:
            raise ValueError(
                f"{text[:60]!r} is not among the values of {attribute.name!r}, {listed(sorted(categories))}"
            )
        return text.strip() or None
    return parse_java_date(text, attribute.date_format) if attribute.kind == "date" else text
