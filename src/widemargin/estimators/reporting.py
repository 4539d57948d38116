"""Tell the user how a fit is going, and how it went."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from widemargin.formulations.training import Trained
from widemargin.solvers.control import Control
from widemargin.solvers.problem import Status


@dataclass(frozen=True)
class SolverReport:
    """What a fit chose to do, and how much work it took."""

    storage: str
    """"dense", "sparse", "precomputed" or "callable"."""
    distinct_rows: int
    """After equal rows were merged and those of weight zero dropped."""
    problems: int
    decomposed: int
    """Problems solved one working set at a time, not whole."""
    in_float64: int
    """Problems for which float32 was not enough."""
    rounds: int
    newton_steps: int
    kernel_values: int

    @classmethod
    def of(cls, trained: Trained, storage: str, distinct_rows: int, problems: int) -> "SolverReport":
        counts = (trained.counts[name] for name in ("decomposed", "precise", "rounds", "newton_steps", "kernel_values"))
        return cls(storage, distinct_rows, problems, *counts)


@contextmanager
def progress_bar(control: Control, total: float, title: str) -> Iterator[None]:
    from tqdm.auto import tqdm  # Slow to import, and seldom needed.

    lock = threading.Lock()
    with tqdm(total=total, desc=title, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:

        def advance(share: float) -> None:
            with lock:
                bar.update(min(share, total - bar.n))

        control.on_progress = advance
        yield
        advance(total)


def why_unfinished(estimator: Any, trained: Trained, remedy: str) -> str | None:
    """The warning for a fit that did not reach its optimum. `remedy` makes the estimator's problem easier."""
    status, gap = trained.statuses.max(), trained.gaps.max()
    if status == Status.OPTIMAL:
        return None
    reached = f"The KKT gap is {gap:.2g}, against tol={estimator.tol:g}." if gap < float("inf") else ""
    if status == Status.STEP_LIMIT:
        return (
            f"Solver terminated early (max_iter={estimator.max_iter}).  Consider pre-processing your data with "
            f"StandardScaler or MinMaxScaler. Or raise max_iter. {reached}"
        ).rstrip()
    if status == Status.TIME_LIMIT:
        return f"Solver stopped at max_time={estimator.max_time:g} s. Raise max_time, or {remedy}. {reached}".rstrip()
    cause = "The solver stalled" if status == Status.STALLED else "Rounding error in float64 is larger than tol"
    kernel = {"poly": ", lower degree or gamma", "precomputed": ", check the kernel"}.get(str(estimator.kernel), "")
    return (
        f"{cause}, so the model may not be optimal. To mend it, {remedy}, scale the features and clip their "
        f"outliers{kernel}, or raise tol. {reached}"
    ).rstrip()
