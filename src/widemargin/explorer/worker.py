"""Run one fit at a time, off the server's thread, and cancel those that a later request supersedes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from numba.core import event

from widemargin.explorer.datasets import generate_sample
from widemargin.explorer.picture import compute_picture
from widemargin.explorer.request import FitRequest
from widemargin.solvers.control import Cancelled, Control


class _CompileCounter(event.Listener):
    """Counts Numba's compilations, each of which takes seconds."""

    count = 0

    def on_start(self, _: Any) -> None:
        self.count += 1

    def on_end(self, _: Any) -> None:
        pass


def _build_warmup_request() -> FitRequest:
    """Build a fit that needs the solver's later stages."""
    sample = generate_sample({"dataset": "Three classes", "size": 500, "noise": 0.5, "seed": 0})
    settings = {"model": "SVC", "kernel": "rbf", "C": 1e4, "gamma": 1, "class_weight": None, "multi_class": "ovo"}
    return FitRequest.from_json(sample | {"classes": [0, 1, 2], "settings": settings})


class Worker:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(1, "explorer")
        self._compilations = _CompileCounter()
        self._latest_by_client: dict[str, tuple[int, Control]] = {}
        self._initial_compile_count: int | None = None
        self._is_warm = False

    @property
    def is_compiling(self) -> bool:
        """Whether the running fit has triggered a compilation."""
        return self._initial_compile_count is not None and self._compilations.count > self._initial_compile_count

    def _run_fit(self, request: FitRequest, control: Control) -> dict[str, Any]:
        control.check_cancelled()
        self._initial_compile_count = self._compilations.count
        try:
            with event.install_listener("numba:compile", self._compilations):
                picture = compute_picture(request, control)
            # Compilation counts toward the time limit and the reported time, so such a fit is repeated.
            return self._run_fit(request, control) if self.is_compiling else picture
        finally:
            self._initial_compile_count = None

    async def fit_model(self, client_id: str, serial: int, request: FitRequest) -> dict[str, Any] | None:
        """Return the picture, or None if the same client has sent a higher `serial`."""
        if client_id in self._latest_by_client:
            latest_serial, latest_control = self._latest_by_client[client_id]
            if latest_serial > serial:
                return None
            latest_control.cancel()
        control = Control()
        self._latest_by_client[client_id] = serial, control
        future = self._pool.submit(self._run_fit, request, control)
        if not self._is_warm:  # Compile the rest after the first picture, not during a drag.
            self._is_warm = True
            self._pool.submit(self._run_fit, _build_warmup_request(), Control())
        try:
            return await asyncio.wrap_future(future)
        except Cancelled:
            return None
        finally:
            if self._latest_by_client.get(client_id) == (serial, control):
                del self._latest_by_client[client_id]

    def close(self) -> None:
        for _, control in self._latest_by_client.values():
            control.cancel()
        self._pool.shutdown(wait=False, cancel_futures=True)
