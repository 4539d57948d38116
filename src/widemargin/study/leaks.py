"""Signs that a score is too good to be true."""

from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from numpy.typing import NDArray

from widemargin.kernels.layout import Floats, Index
from widemargin.model.whole import REGRESSION
from widemargin.study.dataset import Dataset
from widemargin.study.options import Journal, counted
from widemargin.study.target import find_label_columns
from widemargin.study.units import equal_cells, equal_rows
from widemargin.tables.cells import as_text
from widemargin.tables.table import Table, listed

_SAMPLE_ROWS, _MOST_COLUMNS, _BINS = 5000, 200, 24
# The share of a constant guess's error that one column must remove.
_GIVES_AWAY_CLASS, _GIVES_AWAY_VALUE = 0.97, 0.93


def most_related(data: Dataset, rows: Index, count: int) -> Index:
    """The `count` inputs whose means differ most with the target, categories first."""
    raw, y = data.raw[rows], data.y[rows]
    if raw.shape[1] <= count:
        return np.arange(raw.shape[1])
    if not sp.issparse(raw):  # After centering, 0 is the column mean, so a missing value adds no variance.
        raw = np.nan_to_num(raw - np.nansum(raw, axis=0) / np.maximum((~np.isnan(raw)).sum(axis=0), 1))
    strata = _bins(y) if data.task == REGRESSION else y
    members = sp.csr_array((np.ones(len(y)), (strata, np.arange(len(y)))))
    sums, sizes = sp.csr_array(members @ raw), np.maximum(np.bincount(strata), 1)
    overall = raw.sum(axis=0) ** 2 / len(y)
    between, total = (1 / sizes) @ sums**2 - overall, (raw * raw).sum(axis=0) - overall
    share = np.where(data.inputs.levels > 0, np.inf, between / np.maximum(total, 1e-300))
    return np.sort(np.argsort(-share, kind="stable")[:count])


def _bins(values: Floats, more_edges: Any = ()) -> Index:
    known = values[~np.isnan(values)]
    edges = np.unique(known)
    if len(edges) > _BINS:
        edges = np.union1d(np.quantile(known, np.linspace(0, 1, min(_BINS, len(known) // 5) + 1)), more_edges)
    return np.searchsorted(edges, values)


def _explained(values: Floats, is_category: bool, y: NDArray[Any], regression: bool) -> float:
    """How much of the target one column explains, when each row is guessed from the others in its bin."""
    if is_category:
        bins = np.unique(np.nan_to_num(values, nan=-2), return_inverse=True)[1]
    else:
        tops = np.full(1 if regression else y.max() + 1, -np.inf)
        if not regression:
            np.fmax.at(tops, y, values)
        bins = _bins(values, tops)
    if regression:
        others = np.bincount(bins)[bins] - 1
        guesses = np.where(others > 0, (np.bincount(bins, y)[bins] - y) / np.maximum(others, 1), y.mean())
        straight = 0.0
        if not is_category and np.isfinite(values).all() and values.std() > 0:
            straight = np.corrcoef(values, y)[0, 1] ** 2
        return float(max(straight, 1 - np.mean((y - guesses) ** 2) / y.var()))
    counts = np.zeros((bins.max() + 1, y.max() + 1), np.intp)
    np.add.at(counts, (bins, y), 1)
    errors = len(y) - counts.max(axis=1)[counts.sum(axis=1) > 1].sum() if is_category else len(y) - counts.max(1).sum()
    return float(1 - errors / (len(y) - np.bincount(y).max()))


def warn_of_giveaways(data: Dataset, rows: Index, journal: Journal) -> None:
    rows = rows[:: -(-len(rows) // _SAMPLE_ROWS)]
    y, regression = data.y[rows], data.task == REGRESSION
    if data.target is None or len(rows) < 30 or y.min() == y.max():
        return
    places = most_related(data, rows, _MOST_COLUMNS)
    sample = data.raw[rows][:, places]
    shares = [
        (_explained(values, data.inputs.levels[place] > 0, y, regression), data.inputs.names[place])
        for place, values in zip(places, (sample.toarray() if sp.issparse(sample) else sample).T, strict=True)
    ]
    for share, name in sorted(shares, reverse=True)[:5]:
        if share >= (_GIVES_AWAY_VALUE if regression else _GIVES_AWAY_CLASS):
            journal.warn(
                f"Column {name!r} all but gives the target away: alone, it explains {share:.0%} of "
                f"{data.target.name!r}. If it is not known before the target is, that is a leak: use --drop {name!r}."
            )


def warn_of_overlap(data: Dataset, train: Index, test: Table, test_raw: Any, own_test: bool, journal: Journal) -> None:
    """Of test rows whose id, or whose features, the training part has too."""
    for name in [*data.ids, *([data.group] if data.group else [])]:
        if (other := test.match(name)) is None:
            continue
        same = equal_cells(pa.concat_arrays([as_text(data.table[name].take(train)), as_text(test[other])]))
        if shared := int(np.isin(same[len(train) :], same[: len(train)]).sum()):
            remedy = "" if own_test or data.group else f" To test on new ones only, use --group {name!r}."
            journal.warn(
                f"Ids repeat across the split: {name!r} of {counted(shared, 'test row')} is in the training part too, "
                f"so the scores may be too high.{remedy}"
            )
    if own_test:
        both = [data.raw[train], test_raw]
        same = equal_rows(sp.vstack(both, format="csr") if data.inputs.sparse else np.vstack(both))
        if shared := int(np.isin(same[len(train) :], same[: len(train)]).sum()):
            tell = journal.warn if shared > 0.01 * len(test) else journal.note
            tell(f"The training data has the features of {counted(shared, 'test row')} too, which may lift the scores.")


def warn_of_other_labels(data: Dataset, journal: Journal) -> None:
    """Warn if the target is one of a multilabel file's labels, and others are features."""
    labels = find_label_columns(data.table)
    if data.target and data.target.name in labels and (others := [n for n in labels if n in data.inputs.names]):
        journal.warn(
            f"The binary attributes {listed(others)} are features. If they are labels like {data.target.name!r}, that "
            "is a leak: name them in --target too, or use --drop."
        )
