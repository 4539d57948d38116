"""A pool of daemon threads.

`ThreadPoolExecutor` refuses tasks once the main thread has ended, though other threads and atexit handlers still run.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue


class ThreadPool:
    """A submitted task may never start, so its caller must be able to cancel it and do the work itself."""

    def __init__(self, max_threads: int) -> None:
        self._queue: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self._lock = threading.Lock()
        self._max_threads = max_threads
        self._thread_count = 0

    def submit(self, task: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        # `start` raises RuntimeError during interpreter shutdown, and at the system's thread limit.
        with self._lock, suppress(RuntimeError):
            if self._thread_count < self._max_threads:
                threading.Thread(target=self._run_tasks, name=f"widemargin_{self._thread_count}", daemon=True).start()
                self._thread_count += 1
        if self._thread_count:
            self._queue.put((future, task))
        return future

    def _run_tasks(self) -> None:
        while True:
            _run_task(*self._queue.get())  # An idle thread must hold no reference to its last task's arrays.


def _run_task(future: Future[None], task: Callable[[], None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            task()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)
