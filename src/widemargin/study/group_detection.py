"""Find the column that identifies repeated subjects: by its name, or because each value holds similar rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import CLASSIFICATION
from widemargin.study.column_names import is_category_name, is_subject_name, is_time_name
from widemargin.study.dataset import Dataset
from widemargin.study.splitting import Grouping
from widemargin.study.units import equal_cells, equal_rows
from widemargin.tables.cells import as_text, is_text
from widemargin.tables.dates import holds_dates
from widemargin.tables.numbers import numbers_in
from widemargin.tables.table import Cells

_MIN_NAMED_GROUPS, _MIN_GROUPS, _MANY_GROUPS = 4, 10, 25
_MAX_SAMPLE_ROWS, _MAX_NEIGHBOR_SEARCHES, _MAX_ID_TOKENS = 2000, 20, 6
_MIN_INTRACLASS_CORRELATION = 0.1
_TOKEN = r"(?:\pL+|\pN+)"
_SEPARATOR = r"[^\pL\pN]*"


class _Candidate(NamedTuple):
    grouping: Grouping
    is_feature: bool
    values: Floats | None
    """The cells as numbers, if the column might be a measurement."""

    @property
    def group_count(self) -> int:
        return int(self.grouping.codes.max()) + 1


def detect_grouping(data: Dataset, columns: list[str], ranks: Floats) -> Grouping | None:
    """Return the best grouping among `columns`. `ranks` holds the standardized ranks of the numeric features."""
    detector, clustered, named = _ClusterDetector(data, ranks), [], []
    for candidate in _list_candidates(data, columns):
        grouping = candidate.grouping
        if grouping.extract_key is None and is_subject_name(grouping.column or ""):
            # A few words under "subject" may be school subjects, so they need some evidence in the features.
            cells = as_text(data.table[grouping.column or ""])
            has_codes = pc.all(pc.match_substring_regex(cells, r"\d")).as_py()
            if has_codes or candidate.group_count >= _MANY_GROUPS or detector.measure_agreement(candidate) > 0.1:
                named.append(candidate)
        elif detector.has_group_effects(candidate) and not _describes_category(data, candidate):
            clustered.append(candidate)
    if named:
        return replace(min(named, key=lambda each: each.group_count).grouping, reason="its name denotes a subject")
    best: Grouping | None = None
    # Any attribute of a subject forms clusters too. So a coarser candidate must add to what the finer one explains.
    for candidate in sorted(clustered, key=lambda each: (-each.group_count, each.is_feature))[:_MAX_NEIGHBOR_SEARCHES]:
        if reason := detector.explain_clusters(candidate, best):
            best = replace(candidate.grouping, reason=reason)
    return best


def _list_candidates(data: Dataset, columns: list[str]) -> Iterator[_Candidate]:
    features = set(data.inputs.names)
    for name in columns:
        cells = data.table[name]
        if is_category_name(name):
            continue
        if _has_repeated_values(cells):
            values = numbers_in(data.table, name).values
            is_numeric = np.isfinite(values).mean() > 0.5 and name not in data.table.categorical
            grouping = Grouping(name, equal_cells(cells), repr(name), "")
            yield _Candidate(grouping, name in features, values if is_numeric else None)
        if name in features or is_time_name(name) or holds_dates(cells):
            continue
        for extract_key in _list_key_extractors(cells, name in data.ids):
            if _has_repeated_values(keys := extract_key(cells)):
                description = f"the part of {name!r} like {keys.drop_null()[0].as_py()!r}"
                yield _Candidate(Grouping(name, equal_cells(keys), description, "", extract_key), False, None)


def _describes_category(data: Dataset, candidate: _Candidate) -> bool:
    """Return whether an ordinary category determines this feature, as a city does its population."""
    if not candidate.is_feature:
        return False
    categories = (equal_cells(data.table[name]) for name in data.inputs.names if is_category_name(name))
    return any(
        len(np.unique(codes * candidate.group_count + candidate.grouping.codes)) == codes.max() + 1 <= len(codes) / 2
        for codes in categories
    )


def _has_repeated_values(cells: Cells) -> bool:
    """Return whether most rows share their value with another row, and no value dominates."""
    counts = pc.value_counts(cells.drop_null()).field("counts").to_numpy()
    return bool(len(counts) >= _MIN_NAMED_GROUPS and counts.max() <= len(cells) / 2 <= counts[counts > 1].sum())


def _list_key_extractors(cells: Cells, is_id: bool) -> Iterator[Callable[[Cells], Cells]]:
    """Yield functions that cut a subject's key out of ids such as "S07_3", "rec3-S07" and 70003."""
    texts = as_text(cells).drop_null()
    if not len(texts) or pc.mean(pc.match_substring_regex(texts, r"\d")).as_py() < 0.9:
        return
    if pc.all(pc.match_substring_regex(texts, r"^\pL*\d{2,15}$")).as_py():
        numbers = _extract_pattern(r"(?P<key>\d+)", texts).cast(pa.int64()).to_numpy()
        for digit_count in (1, 2, 3) if is_id else ():
            # The last digits count a subject's rows only if they restart, and do not run through all values.
            if (numbers % 10**digit_count).max() - (numbers % 10**digit_count).min() < 10**digit_count - 1:
                yield partial(_extract_pattern, rf"^(?P<key>.+)\d{{{digit_count}}}$")
    elif is_id or (is_text(cells) and not re.fullmatch(r"[-+]?\d*[.,]?\d+", texts[0].as_py())):
        tokens = re.findall(r"[^\W\d_]+|\d+", texts[0].as_py())
        patterns = [rf"{_SEPARATOR}\pN+" if token.isdigit() else rf"{_SEPARATOR}\pL+" for token in tokens]
        prefixes = ["".join(patterns[:count]) for count in range(1, len(tokens))][-_MAX_ID_TOKENS:]
        yield from (partial(_extract_pattern, f"^(?P<key>{prefix})") for prefix in prefixes)
        yield from (partial(_extract_pattern, f"^{prefix}{_SEPARATOR}(?P<key>{_TOKEN})") for prefix in prefixes)
        # Keys such as hashes have no fixed sequence of letters and digits.
        yield partial(_extract_pattern, r"^(?P<key>.+)[^\pL\pN]+[\pL\pN]+$")
        yield partial(_extract_pattern, r"^(?P<key>[\pL\pN]+)[^\pL\pN]")


def _extract_pattern(pattern: str, cells: Cells) -> Cells:
    return pc.struct_field(pc.extract_regex(as_text(cells), pattern), "key")


def compute_group_means(values: Floats, codes: Index) -> Floats:
    membership = sp.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return membership @ values / np.maximum(np.bincount(codes), 1)[:, None]


def _compute_intraclass_correlations(values: Floats, codes: Index) -> Floats:
    """Return the fraction of each column's variance that lies between groups. It is 0 for a constant column."""
    residuals = values - compute_group_means(values, codes)[codes]
    within, total = np.square(residuals).sum(axis=0) / (len(codes) - codes.max() - 1), values.var(axis=0, ddof=1)
    return np.where(total > 1e-12, 1 - within / np.maximum(total, 1e-12), 0.0)


class _ClusterDetector:
    def __init__(self, data: Dataset, ranks: Floats) -> None:
        self._data, self._ranks = data, ranks
        self._classes = data.y if data.task == CLASSIFICATION else np.zeros(len(data.y), np.intp)
        # Duplicates agree on every column, and stay together anyway. The shuffle breaks ties between neighbors.
        self._rows = np.random.default_rng(0).permutation(np.unique(equal_rows(data.raw), return_index=True)[1])

    def _sample_groups(self, candidate: _Candidate) -> tuple[Index, Index]:
        """Return a sample of rows in which each has another of its group, and their group codes from 0."""
        codes = candidate.grouping.codes[self._rows]
        order = np.argsort(codes, kind="stable")
        position = np.empty(len(codes), np.intp)
        position[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
        counts = np.bincount(codes)
        max_size = max(10, _MAX_SAMPLE_ROWS // max(int(np.sum(counts > 1)), 1))
        groups = np.random.default_rng(0).permutation(np.flatnonzero(counts > 1))
        groups = groups[np.cumsum(np.minimum(counts[groups], max_size)) <= _MAX_SAMPLE_ROWS]
        rows = self._rows[(position < max_size) & np.isin(codes, groups)]
        return rows, np.unique(candidate.grouping.codes[rows], return_inverse=True)[1]

    def has_group_effects(self, candidate: _Candidate) -> bool:
        """Return whether two features differ between the groups, beyond what the class or a trend explains."""
        if candidate.group_count < _MIN_GROUPS:
            return False
        rows, codes = self._sample_groups(candidate)
        if len(rows) < 2 * _MIN_GROUPS or codes.max() + 1 < _MIN_GROUPS:
            return False
        features, classes = self._ranks[rows], self._classes[rows]
        if candidate.values is not None:
            values = candidate.values[rows]
            order = np.argsort(values, kind="stable")
            steps = np.diff(features[order], axis=0)
            features = features[:, (steps < 0).any(axis=0) & (steps > 0).any(axis=0)]  # Omits the column itself.
        features = features - compute_group_means(features, classes)[classes]
        correlations = _compute_intraclass_correlations(features, codes)
        if np.count_nonzero(correlations > _MIN_INTRACLASS_CORRELATION) < 2:
            return False
        if candidate.values is None:
            return True
        # Neighboring values of a measurement have similar rows, and neighboring subject numbers do not.
        means = compute_group_means(features, codes)[np.argsort(compute_group_means(values[:, None], codes)[:, 0])]
        return bool((means[1:] * means[:-1]).mean(axis=0).sum() < 0.5 * correlations @ features.var(axis=0))

    def measure_agreement(self, candidate: _Candidate, finer: Grouping | None = None) -> float:
        """Return how often a row's nearest neighbor is in its group: 0 at chance and 1 at most (Cohen's kappa).

        Neighbors in the same group of `finer` are skipped. So are features that are constant in each group, such as a
        city's population.
        """
        rows, codes = self._sample_groups(candidate)
        if not len(rows):
            return 0.0
        features = self._ranks[rows]
        features = features[:, _compute_intraclass_correlations(features, codes) < 1 - 1e-9].astype(np.float32)
        distances = np.square(features).sum(axis=1) - 2 * features @ features.T
        excluded = rows if finer is None else finer.codes[rows]
        distances[excluded[:, None] == excluded] = np.inf
        neighbors, classes = distances.argmin(axis=1), self._classes[rows]
        # Chance is conditional on the neighbor's class, since classes form clusters too.
        counts = np.zeros((codes.max() + 1, classes.max() + 1))
        np.add.at(counts, (codes, classes), 1)
        is_same_class = classes == classes[neighbors]
        class_sizes = np.maximum(counts.sum(axis=0)[classes[neighbors]] - is_same_class, 1)
        chance = np.mean((counts[codes, classes[neighbors]] - is_same_class) / class_sizes)
        return float((np.mean(codes == codes[neighbors]) - chance) / max(1 - chance, 0.1))

    def explain_clusters(self, candidate: _Candidate, finer: Grouping | None) -> str | None:
        """Return the evidence that the candidate identifies subjects, or None if it is too weak."""
        has_many_groups = candidate.group_count >= _MANY_GROUPS
        # A feature is lost by grouping, and a category with few values recurs in new data, so both need more evidence.
        min_agreement = 0.2 + 0.1 * candidate.is_feature + 0.2 * (not has_many_groups)
        if (agreement := self.measure_agreement(candidate, finer)) >= min_agreement:
            return "each of its values holds a cluster of similar rows"
        if has_many_groups and finer is None and self._has_identifying_features(candidate, 2 - (agreement >= 0.1)):
            return "the target and some features hardly vary within each of its values"
        return None

    def _has_identifying_features(self, candidate: _Candidate, min_count: int) -> bool:
        """Return whether `min_count` static attributes, such as age, let a model look up a subject's target."""
        rows, codes = self._sample_groups(candidate)
        features, y = self._ranks[rows], self._data.y[rows]
        static = features[:, _compute_intraclass_correlations(features, codes) >= 1 - 1e-9]
        target = y[:, None] == np.unique(y) if self._data.task == CLASSIFICATION else y[:, None] / (y.std() or 1.0)
        min_count += candidate.is_feature and candidate.values is not None  # The column itself is static.
        is_identifying = sum(len(np.unique(column)) >= _MIN_GROUPS for column in static.T) >= min_count
        return bool(is_identifying and _compute_intraclass_correlations(1.0 * target, codes).mean() > 0.7)
