"""The package's one thread pool.

The calling thread always takes part, and never waits for a task that no worker has started. So calls may nest, and
several user threads share the pool without deadlock or oversubscription.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import cache
from importlib import import_module
from typing import Any, Self

import joblib
from threadpoolctl import ThreadpoolController

from widemargin.machine.pool import ThreadPool
from widemargin.machine.warning import collect_warnings, reissue_warnings

# Work is counted in multiply-adds. Less than this is over before a second thread wakes.
WORTH_A_THREAD = 4e6
# About a twentieth of a second: how long Ctrl-C may have to wait for one compiled call.
LONGEST_CALL = 2e9


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


@cache
def _pool() -> ThreadPool:
    return ThreadPool(max(1, _cores() - 1))


@cache
def _openmp() -> list[Any]:
    import_module("sklearn")  # It brings the OpenMP library.
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """Threads for a scikit-learn style `n_jobs`. By default, the OpenMP limit that joblib and threadpoolctl set."""
    if n_jobs is None:
        return min([_cores(), *(library.num_threads for library in _openmp())])
    return min(n_jobs, _cores()) if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)


class Crew[Task]:
    """Calls `work` on tasks as they are added, while the caller goes on. It joins in when it calls `finish`.

    After an error or Ctrl-C no more tasks start, and `cancel` is called to cut the running ones short.
    """

    def __init__(self, work: Callable[[Task], object], cancel: Callable[[], None] | None = None) -> None:
        self._work, self._cancel, self._lock = work, cancel, threading.Lock()
        self._waiting: list[Task] = []
        self._errors: list[BaseException] = []
        self._warnings: list[Warning] = []
        self._helpers: list[Future[None]] = []
        self._n_helping = self._n_allowed = 0

    def add(self, tasks: Iterable[Task], n_helpers: int, key: Callable[[Task], float] | None = None) -> None:
        """Tasks start in order of `key`, and then of arrival. At most `n_helpers` other threads take them."""
        with self._lock:
            if self._errors:
                raise self._errors[0]
            self._waiting[:0] = list(tasks)[::-1]
            self._n_allowed = n_helpers
            if key is not None:
                self._waiting.sort(key=key, reverse=True)
            while self._n_helping < min(n_helpers, len(self._waiting)):
                self._helpers.append(_pool().submit(self._drain_in_pool))
                self._n_helping += 1

    def _drain_in_pool(self) -> None:
        with collect_warnings(self._warnings):
            self._drain(helping=True)

    def _drain(self, helping: bool) -> None:
        try:
            while True:
                with self._lock:
                    if not self._waiting or (helping and self._n_helping > self._n_allowed):
                        self._n_helping -= helping
                        return
                    task = self._waiting.pop()
                self._work(task)
        except BaseException as error:
            self._stop(error)

    def _stop(self, error: BaseException) -> None:
        with self._lock:
            self._waiting.clear()
            self._errors.append(error)
        if self._cancel is not None:
            self._cancel()

    def finish(self) -> None:
        """Return when all tasks are done. More may then be added."""
        self._drain(helping=False)
        started = [helper for helper in self._helpers if not helper.cancel()]
        try:
            if started:
                wait(started)
        except BaseException as error:
            self._stop(error)
            wait(started)
        self._helpers, self._n_helping = [], 0
        if self._errors:
            raise self._errors[0]
        if self._warnings:
            collected, self._warnings = self._warnings, []
            reissue_warnings(collected)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is not None:
            self._stop(error)
        self.finish()


def run_all[Task](
    work: Callable[[Task], object], tasks: Iterable[Task], threads: int, cancel: Callable[[], None] | None = None
) -> None:
    """Call `work` on each task, on up to `threads` threads."""
    tasks = list(tasks)
    with Crew(work, cancel) as crew:
        crew.add(tasks, min(threads, len(tasks)) - 1)


def run_ranges(
    work: Callable[[int, int], object],
    count: int,
    cost: float,
    threads: int,
    check: Callable[[], None] | None = None,
    parts_per_thread: int = 4,
) -> None:
    """Call `work(start, stop)` over `range(count)`, whose items take `cost` each, in short calls."""
    whole = count * cost
    shares = min(parts_per_thread * threads, int(whole // WORTH_A_THREAD)) if threads > 1 else 1
    parts = max(int(whole // LONGEST_CALL) + 1, shares)
    if parts == 1:
        work(0, count)
        return
    step = -(-count // (4 * parts)) * 4  # Whole tiles.

    def part(start: int) -> None:
        if check is not None:
            check()
        work(start, min(start + step, count))

    run_all(part, range(0, count, step), threads)
