"""Several targets: each gets its own model and files, and none is a feature of another."""

import re
from dataclasses import replace
from pathlib import Path

from widemargin.modelfile.container import PathLike
from widemargin.study.dataset import Dataset
from widemargin.study.options import Options, columns_meant
from widemargin.tables.table import Table


def list_targets(table: Table, options: Options) -> list[str]:
    """Return the columns that `options.target` names, if any."""
    requested = options.target
    if requested is None:
        return []
    items = [requested] if isinstance(requested, str) or not hasattr(requested, "__iter__") else requested
    return list(dict.fromkeys(name for item in items for name in columns_meant(table, item, "--target")))


def mark_other_targets(data: Dataset, names: list[str]) -> Dataset:
    """Correct the roles of the other targets, which were dropped."""
    ignored = {name: "another target" if name in names else reason for name, reason in data.ignored.items()}
    return replace(data, ignored=ignored, copied=[name for name in data.copied if name not in names])


def build_output_paths(path: PathLike | None, targets: list[str]) -> list[Path | None]:
    """Return a path for each target: data.wm becomes data.NAME.wm, with a number if two names would collide."""
    if path is None:
        return [None] * len(targets)
    path = Path(path)
    labels = [re.sub(r"[^\w-]+", "_", name)[:50] for name in targets]
    if len({label.casefold() for label in labels}) < len(labels):
        labels = [f"{number}-{label}" for number, label in enumerate(labels, 1)]
    suffix = ".report.html" if path.name.endswith(".report.html") else path.suffix
    return [path.with_name(f"{path.name.removesuffix(suffix)}.{label}{suffix}") for label in labels]
