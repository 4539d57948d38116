"""Decide what each column is: a number, a category, free text, an id, or of no use as a feature."""

import re
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from widemargin.kernels.layout import Floats
from widemargin.model.preprocessing import Column
from widemargin.study.date_features import compute_days, infer_day_first
from widemargin.study.free_text import compute_mean_word_count, is_free_text
from widemargin.study.options import Journal, Options, columns_meant, counted, flag
from widemargin.tables.cells import categories_of, codes_of, distinct, is_text, without
from widemargin.tables.dates import holds_dates
from widemargin.tables.numbers import Numbers, numbers_in, refuse_faulty
from widemargin.tables.table import Cells, Table

_ID_NAME = re.compile(
    r"(?i:(^|[\s_.\-])(id|uuid|guid|identifier)([\s_.\-]?(no|num|number))?$|^id[\s_.\-]|^(index|idx|rowid|row_?names)$"
    r"|^unnamed: 0$|^__index_level_|^(patient|passenger|customer|user|sample|subject|record)id$)"
    r"|[a-z]I[dD]$|^[A-Z]ID$|^#$|[编編序学學][号號]$"
)
# These name an id only if the values look like one too.
_MAYBE_ID_NAME = re.compile(
    r"(?i)(^|[\s_.\-])(no|nr|number|code|key|index)\.?$|^(patient|subject|participant|sample|record|case|mrn|row)$"
)
_DATE_NAME = re.compile(r"(?i)(^|[\s_.\-])date([\s_.\-]|$)|日期")
# An id of these stays an id with few values, since new rows have new ones.
_SUBJECT_NAME = re.compile(r"(?i)patient|subject|participant|person|speaker|user|customer|donor|animal|student")
_MAX_ID_CATEGORIES, _MIN_ROWS_PER_ID_CATEGORY = 10, 5
IDENTIFIER = "an identifier"


class Role(StrEnum):
    """A role that the user declares. The value is the option's name."""

    CATEGORICAL = "categorical"
    TEXT = "text"
    KEEP = "keep"


@dataclass
class Roles:
    columns: list[Column] = field(default_factory=list)
    values: list[Floats] = field(default_factory=list)
    """Each feature column's raw numbers."""
    ignored: dict[str, str] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    """Text columns that differ in every row, and so can stand in for an id."""


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def _is_measurement(table: Table, name: str, missing: tuple[str, ...]) -> bool:
    """Return whether a name that may be an ordinary word, such as BID or MID, heads mostly fractional numbers."""
    is_ambiguous = name.isalpha() and name.isupper() and len(name) == 3
    return is_ambiguous and bool(np.mean(numbers_in(table, name, missing).values % 1 > 0) > 0.5)


def _has_few_categories(name: str, cells: Cells) -> bool:
    """Return whether a column with an id's name holds a few repeated values, such as treatments."""
    distinct_count, row_count = len(cells.drop_null().unique()), len(cells) - cells.null_count
    max_categories = 2 if _SUBJECT_NAME.search(name) else _MAX_ID_CATEGORIES
    return distinct_count <= min(max_categories, row_count / _MIN_ROWS_PER_ID_CATEGORY)


def find_columns(table: Table, options: Options, option_name: str) -> list[str]:
    """Return the columns that an option such as `drop` or `keep` names."""
    value = getattr(options, option_name)
    specifiers = [value] if isinstance(value, str | int) else list(value or ())
    return [name for specifier in specifiers for name in columns_meant(table, specifier, flag(option_name))]


def resolve_roles(table: Table, options: Options) -> dict[str, Role]:
    """Return the declared role of each column that has one. `keep` yields to the other two."""
    declared_roles: dict[str, Role] = {}
    for role in Role:
        if table.matrix is not None and getattr(options, role):
            raise ValueError(f"{flag(role)} needs a table with columns, and {table.source} is a LIBSVM file.")
        for name in find_columns(table, options, role):
            if name in find_columns(table, options, "drop"):
                raise ValueError(f"{name!r} is given to both {flag(role)} and {flag('drop')}.")
            if declared_roles.setdefault(name, role) != role != Role.KEEP:
                raise ValueError(f"{name!r} is given to both {flag(declared_roles[name])} and {flag(role)}.")
    return declared_roles


def assign_roles(
    table: Table,
    names: list[str],
    gaps: dict[str, tuple[str, ...]],
    journal: Journal,
    declared_roles: dict[str, Role] | None = None,
) -> Roles:
    roles, declared_roles = Roles(), declared_roles or {}
    for name in names:
        missing, role = gaps.get(name, ()), declared_roles.get(name)
        found = _role(table, name, missing, len(names) == 1, journal) if role in (None, Role.KEEP) else ""
        if role and isinstance(found, str):
            found = _build_declared_feature(table, name, missing, role, journal)
        if not isinstance(found, str):
            roles.columns.append(found[0])
            roles.values.append(found[1])
            continue
        roles.ignored[name] = found
        if found == IDENTIFIER:
            roles.ids.append(name)
        elif found.startswith("text") and len(table[name].unique()) == len(table):
            roles.names.append(name)
    return roles


def _role(
    table: Table, name: str, missing: tuple[str, ...], alone: bool, journal: Journal
) -> str | tuple[Column, Floats]:
    """A feature and its raw numbers, or why the column is left out."""
    cells = without(table[name], missing)
    if cells.null_count == len(cells):
        return "empty"
    has_id_name = is_id_name(name) and not _is_measurement(table, name, missing)
    if has_id_name and not _has_few_categories(name, cells):
        return IDENTIFIER
    if holds_dates(cells):
        return "dates (--time splits by them)"
    if not has_id_name and (feature := _build_numeric_feature(table, name, missing)):
        return _why_not_numbers(table, name, feature[1], alone, journal) or feature
    if is_free_text(name, cells, alone):
        return _build_text_feature(table, name, missing)
    filled, different = len(cells) - cells.null_count, len(cells.drop_null().unique())
    if different > filled / 2 and different > min(10, filled - 1) and filled > 1:
        return f"text or names: {different:,} different values in {filled:,}"
    column, codes = _build_categorical_feature(table, name, missing, journal)
    categories = column.categories or ()
    if len(categories) == 1 and not cells.null_count:
        return "the same in every row"
    if len(categories) > max(10, filled / 20) and _MAYBE_ID_NAME.search(name) and "code" not in name.lower():
        return IDENTIFIER
    return column, codes


def _build_declared_feature(
    table: Table, name: str, missing: tuple[str, ...], role: Role, journal: Journal
) -> tuple[Column, Floats]:
    cells = without(table[name], missing)
    if cells.null_count == len(cells):
        raise ValueError(f"{flag(role)}: {name!r} is empty in every row of {table.source}.")
    if role == Role.KEEP:
        if holds_dates(cells):
            day_first = infer_day_first(cells)
            return Column(name, None, missing, day_first=day_first), compute_days(table, name, missing, day_first)
        if feature := _build_numeric_feature(table, name, missing):
            return feature
        role = Role.TEXT if is_text(cells) and compute_mean_word_count(cells) > 1.25 else Role.CATEGORICAL
    if role == Role.TEXT:
        return _build_text_feature(table, name, missing)
    return _build_categorical_feature(table, name, missing, journal)


def _build_numeric_feature(table: Table, name: str, missing: tuple[str, ...]) -> tuple[Column, Floats] | None:
    if name in table.categorical or not _is_numeric(table, name, numbers := numbers_in(table, name, missing)):
        return None
    return Column(name, None, missing, numbers.unit, numbers.decimal), numbers.values


def _build_text_feature(table: Table, name: str, missing: tuple[str, ...]) -> tuple[Column, Floats]:
    return Column(name, None, missing, is_text=True), np.zeros(len(table))  # `stack_columns` fills it in.


def _build_categorical_feature(
    table: Table, name: str, missing: tuple[str, ...], journal: Journal
) -> tuple[Column, Floats]:
    cells = without(table[name], missing)
    categories, merged = categories_of(cells)
    for spelling, usual in list(merged.items())[:5]:
        journal.note(f"In {name!r}, {spelling!r} is taken to mean {usual!r}.")
    return Column(name, tuple(categories), missing), codes_of(cells, categories)


def _is_numeric(table: Table, name: str, numbers: Numbers) -> bool:
    """A few words among many numbers are mistakes, which are refused rather than made into categories."""
    good, faulty = int(np.count_nonzero(~np.isnan(numbers.values))), int(numbers.faulty.sum())
    if not faulty or good <= faulty:
        return not faulty and good > 0
    words, codes = distinct(table[name].filter(numbers.faulty))
    levels = len(np.unique(numbers.values[~np.isnan(numbers.values)]))
    if levels <= min(12, good / 3) and np.bincount(codes).min() > 1:  # Such as 0, 1, 2, 3+.
        return False
    if len(words) > 3 and faulty > 0.1 * good:
        return False
    advice = f"Correct it, or use --missing {f'{name}={words[0][:60]}'!r} or --drop {name!r}."
    refuse_faulty(table, name, numbers, advice)
    return True


def _why_not_numbers(table: Table, name: str, values: Floats, alone: bool, journal: Journal) -> str | None:
    known = values[~np.isnan(values)]
    low, high = known.min(), known.max()
    if low == high:
        return "the same in every row that has it" if len(known) < len(values) else "the same in every row"
    if max(-low, high) > 1e150:
        row = int(np.nanargmax(np.abs(values)))
        raise ValueError(f"{table.where(row, name)}: {values[row]:g} is too large. If it is a gap, use --missing.")
    if _DATE_NAME.search(name) and (15_000 < low < high < 80_000 or 19e6 < low < high < 21e6):
        return "dates (--time splits by them)"
    if not alone and (known == known.round()).all() and _counts_rows(table, name, known):
        return IDENTIFIER
    if low == 0 and len(others := known[known > 0]) > max(100, len(known) / 2):
        least, middle = others.min(), np.median(others)
        if least > 0.25 * middle and len(np.unique(others)) > 30:
            journal.note(
                f"{name!r} is 0 in {counted(len(known) - len(others), 'row')}, and otherwise at least {least:g}. "
                f"If 0 means not measured, use --missing {f'{name}=0'!r}."
            )
    return None


def _counts_rows(table: Table, name: str, whole: Floats) -> bool:
    """Whether whole numbers tell rows apart rather than measure them."""
    different, span = len(np.unique(whole)), np.ptp(whole) + 1
    if len(whole) < len(table) or whole.min() < 0:
        return False
    if different == len(whole) >= 20 and span == different and (whole.min() <= 1 or (np.diff(whole) == 1).all()):
        return True
    if _MAYBE_ID_NAME.search(name):
        is_unit = not re.search(r"(?i)no|nr|number|code|key|index", name)
        return different > (min(10, len(whole) / 2) if is_unit else 0.9 * len(whole))
    unnamed_first = name == table.names[0] == "column 1"
    serial = np.median(whole) >= 10_000 or (np.diff(whole) > 0).all()
    return bool(unnamed_first and different > 0.8 * len(whole) and (table.named or serial))
