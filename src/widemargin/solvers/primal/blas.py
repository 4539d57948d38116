"""Hold BLAS to one thread while our own pool runs it: its sums then repeat, and its threads do not fight ours."""

import os
import threading
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  SciPy's BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> Any:
    """OpenBLAS with one pool for the process, as in NumPy's wheels. Other builds are left as they are."""
    found = ThreadpoolController().select(internal_api="openblas")
    return found.select(filepath=[each["filepath"] for each in found.info() if each["threading_layer"] != "openmp"])


def _hand_over() -> None:
    """threadpoolctl ignores all threads but the last to set a limit, until that thread leaves a `with` block."""
    with _libraries().limit(limits=None):
        pass


class _SerialBlas:
    """The limit is the whole process's, so the first fit to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = _libraries().limit(limits=1)
                _hand_over()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()
                _hand_over()

    def forget_parent(self) -> None:
        if self._users:
            self._limit.restore_original_limits()
            _hand_over()
        self._lock, self._users = threading.Lock(), 0


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.forget_parent)
