"""The shell command, or else the Python call, that repeats a study.

Both are built from the fields of `Options` and `Reading`, so a new option needs no code here.
"""

import os
import shlex
import subprocess
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any, NamedTuple, get_args

import numpy as np

from widemargin.study.options import Options, flag
from widemargin.tables.reading import is_path
from widemargin.tables.table import Reading

_DECIMAL_NAMES = {".": "point", ",": "comma"}
# The options that take a path or a table, and the variable that stands for a table in a Python call.
_TABLE_VARIABLES = {"test": "test_data", "labels": "labels", "test_labels": "test_labels"}


class ExampleColumns(dict[str, Any]):
    """The columns of a built-in data set, with the name that `--example` takes."""

    def __init__(self, name: str, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.name = name


class _Argument(NamedTuple):
    name: str
    value: Any
    types: tuple[Any, ...]
    """The members of the field's annotation."""


class _NoShellFormError(Exception):
    """The command line cannot express this value."""


class _Variable(str):
    """Stands for a data frame in a Python call."""

    def __repr__(self) -> str:
        return str(self)


def format_command(source: Any, options: Options, reading: Reading, column_names: Collection[str]) -> str:
    """Return a `widemargin train` command, or a Python call if the command line cannot express the input."""
    arguments = list(_list_arguments(options, reading))
    try:
        words = ["widemargin", "train", *_format_source(source)]
        for argument in arguments:
            words += _format_option(argument, column_names)
    except _NoShellFormError:
        keywords = [f"{argument.name}={argument.value!r}" for argument in arguments]
        return f"widemargin.train({', '.join([repr(_convert_table(source, 'data')), *keywords])})"
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _list_arguments(options: Options, reading: Reading) -> Iterator[_Argument]:
    """Yield the options that differ from their defaults, and the seed."""
    for settings in (options, reading):
        for field in fields(settings):
            value, types = getattr(settings, field.name), get_args(field.type) or (field.type,)
            if field.name in _TABLE_VARIABLES and value is not None:
                value = _convert_table(value, _TABLE_VARIABLES[field.name])
            elif field.name == "decimal":
                value = _DECIMAL_NAMES.get(value)
            value = _convert_to_builtin(value)
            default = field.default_factory() if callable(field.default_factory) else field.default
            # In `Options`, a switch that is off is the same as one that is not given.
            is_off = settings is options and bool in types and value is False
            if field.name == "seed" or not (is_off or value == _convert_to_builtin(default)):
                yield _Argument(field.name, value, types)


def _convert_table(source: Any, variable_name: str) -> str:
    return os.fspath(source) if is_path(source) else _Variable(variable_name)


def _convert_to_builtin(value: Any) -> Any:
    """Convert NumPy scalars and all collections to types whose `repr` is a literal."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {_convert_to_builtin(key): _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str):
        return [_convert_to_builtin(item) for item in value]
    return value


def _format_source(source: Any) -> list[str]:
    if isinstance(source, ExampleColumns):
        return ["--example", source.name]
    if not is_path(source):
        raise _NoShellFormError
    path = os.fspath(source)
    return [os.path.join(os.curdir, path) if path.startswith("-") else path]


def _format_option(argument: _Argument, column_names: Collection[str]) -> list[str]:
    name, value, types = argument
    if bool in types and isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    texts = _format_pairs(name, value) if isinstance(value, dict) else [str(item) for item in _as_list(value)]
    for item in value if isinstance(value, dict | list) else [value]:
        # On the command line, a column number is read as a name if a column has that name.
        is_ambiguous = isinstance(item, int) and (isinstance(value, dict) or str in types) and str(item) in column_names
        if is_ambiguous or isinstance(item, _Variable):
            raise _NoShellFormError
    # argparse takes a separate word that starts with "-" for another option.
    return [word for text in texts for word in ([f"{flag(name)}={text}"] if text[:1] == "-" else [flag(name), text])]


def _format_pairs(name: str, mapping: dict[Any, Any]) -> list[str]:
    """`--class-weight` takes all pairs in one word, and other options are repeated for each pair."""
    is_joined = name == "class_weight"
    if any(("," if is_joined else "=") in str(key) for key in mapping):
        raise _NoShellFormError
    pairs = [f"{key}={item}" for key, items in mapping.items() for item in _as_list(items)]
    return [",".join(pairs)] if is_joined and pairs else pairs


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
