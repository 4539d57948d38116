"""Limits, cancellation and progress, shared by all the problems of one fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass


class Cancelled(Exception):
    """Ends a worker's task because another thread has failed or been interrupted."""


class OutOfTime(Exception):
    """Ends a solve at its last consistent point."""


@dataclass
class Control:
    cache_bytes: float = 200 * 2**20
    threads: int = 1
    shrinking: bool = True
    max_steps: int = 2**62
    """For each problem."""
    deadline: float = float("inf")
    """On the clock of `time.monotonic`."""
    on_progress: Callable[[float], None] | None = None
    """Told of each advance, as a share of one problem."""
    cancelled: bool = False
    parent: "Control | None" = None
    """Cancelling it cancels this too."""

    def cancel(self) -> None:
        self.cancelled = True

    def check_cancelled(self) -> None:
        if self.cancelled or (self.parent is not None and self.parent.cancelled):
            raise Cancelled

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def check(self) -> None:
        self.check_cancelled()
        if self.out_of_time:
            raise OutOfTime

    def report(self, share: float) -> None:
        if self.on_progress is not None:
            self.on_progress(share)
