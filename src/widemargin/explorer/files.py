"""A user's file, read as `train` reads it, as a dataset for the page."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.explorer.datasets import MAX_CLASSES, compute_bounds, describe_dataset, format_sample
from widemargin.inspection.fitted import dense
from widemargin.model.whole import REGRESSION
from widemargin.study.dataset import Dataset, dataset_of
from widemargin.study.leaks import most_related
from widemargin.study.options import Journal, Options, counted
from widemargin.tables.reading import read_table
from widemargin.tables.table import Reading, listed

_MAX_ROWS = 1000
_MAX_COLUMNS = 300
_TEST_FRACTION = 0.3


@dataclass(frozen=True)
class FileDataset:
    data: Dataset
    column_indices: list[int]
    """The numeric inputs that the page offers."""
    default_indices: list[int]

    @classmethod
    def read(cls, path: str, reading: Reading, options: Options, columns: list[str], journal: Journal) -> "FileDataset":
        """Read a file. `columns` names the initial axes; if empty, those most related to the target are used."""
        data = dataset_of(read_table(path, reading), options, journal)
        names = data.inputs.names
        axis_count = 1 if data.task == REGRESSION else 2
        numeric_indices = np.flatnonzero(data.inputs.levels == 0).tolist()
        if len(numeric_indices) < axis_count:
            feature_count = counted(len(numeric_indices), "numeric feature")
            raise ValueError(f"{data.table.source} has {feature_count}, and the plot needs {axis_count}.")
        if len(data.classes) > MAX_CLASSES:
            raise ValueError(
                f"The target has {len(data.classes):,} classes, and the page shows up to {MAX_CLASSES}. "
                "If it is continuous, use --task regression."
            )
        columns = [name if data.table.matrix is not None else data.table.find(name, "--columns") for name in columns]
        index_by_name = {names[index]: index for index in numeric_indices}
        if columns and (len(columns) != axis_count or not set(columns) <= set(index_by_name)):
            raise ValueError(f"--columns takes {axis_count} of these numeric features: {listed(list(index_by_name))}.")

        def select_columns(count: int) -> list[int]:
            # Categorical columns always rank first.
            indices = most_related(data, np.arange(len(data.y)), count + len(names) - len(numeric_indices))
            return np.intersect1d(indices, numeric_indices).tolist()

        default_indices = [index_by_name[name] for name in columns] or select_columns(axis_count)
        return cls(data, sorted({*select_columns(_MAX_COLUMNS), *default_indices}), default_indices)

    @property
    def classes(self) -> list[str]:
        """In an estimator's order, so that the code snippet's plot has the page's colors."""
        if self.data.task == REGRESSION:
            return []
        return sorted(self.data.classes) if self.data.target else ["row"]

    def describe_dataset(self) -> dict[str, Any]:
        data = self.data
        unit = 10.0 ** round(math.log10(data.y.std() or 1)) if data.task == REGRESSION else 1.0
        return describe_dataset("file", data.table.source, data.task, self.classes, unit) | {
            "columns": [[index, data.inputs.names[index]] for index in self.column_indices],
            "defaultColumns": self.default_indices,
        }

    def draw_sample(self, source: dict[str, Any]) -> dict[str, Any]:
        """Draw training and test points from the rows that have a value in each of `source["columns"]`."""
        data = self.data
        indices = [int(index) for index in source["columns"][: len(self.default_indices)]]
        if len(indices) < len(self.default_indices) or not set(indices) <= set(self.column_indices):
            raise ValueError(f"Expected the indices of {len(self.default_indices)} numeric columns; got {indices}.")
        axes = [data.inputs.names[index] for index in indices]
        y = data.y
        if data.task == REGRESSION:
            axes.append(data.target.name if data.target else "y")
        elif data.target:
            y = np.array([self.classes.index(label) for label in data.classes])[y]
        points = np.column_stack([dense(data.raw[:, indices]), y, np.zeros(len(y))])[:, :3]
        complete = points[~np.isnan(points).any(axis=1)]
        # Systematic sampling of rows sorted by class stratifies both the sample and the split.
        sample = complete[np.random.default_rng(int(source["seed"])).permutation(len(complete))]
        sample = sample[np.argsort(sample[:, 2], kind="stable")]
        sample = sample[np.linspace(0, len(sample) - 1, min(len(sample), _MAX_ROWS)).astype(int)]
        is_test = np.diff(np.floor(_TEST_FRACTION * np.arange(len(sample) + 1))) > 0
        notes = []
        if len(sample) < len(complete):
            notes.append(f"A random {len(sample):,} of {len(complete):,} rows are used.")
        if len(complete) < len(points):
            notes.append(f"Left out {counted(len(points) - len(complete), 'row')} with missing values.")
        warning = "" if len(sample) else f"No row has values in both {axes[0]!r} and {axes[1]!r}. Select other columns."
        bounds = compute_bounds(sample if len(sample) else points)
        return format_sample(sample[~is_test], sample[is_test], axes, bounds, " ".join(notes), warning)
