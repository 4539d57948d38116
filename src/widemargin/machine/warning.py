"""Warnings that point at the caller's line, whichever thread or process they arise in."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

# Frames of these modules lie between the user's call and ours: pipelines, meta-estimators and context managers.
_INTERMEDIATE_MODULES = ("widemargin", "sklearn", "joblib", "contextlib")

_collected: ContextVar[list[Warning] | None] = ContextVar("collected_warnings", default=None)


@cache
def _get_skipped_prefixes() -> tuple[str, ...]:
    specs = [spec for spec in map(find_spec, _INTERMEDIATE_MODULES) if spec and spec.origin]
    # The trailing separator keeps a sibling such as sklearn_demo.py from matching.
    packages = [path + os.sep for spec in specs for path in spec.submodule_search_locations or ()]
    # Python 3.12 matches only a prefix that is shorter than the file name.
    return (*packages, *(str(spec.origin)[:-1] for spec in specs if not spec.submodule_search_locations))


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning at the nearest frame outside this package, scikit-learn and joblib."""
    reissue_warnings([category(message)])


def reissue_warnings(collected: Iterable[Warning]) -> None:
    """Issue warnings that `collect_warnings` held back, each distinct one once."""
    for warning in {(type(each), str(each)): each for each in collected}.values():
        if (outer := _collected.get()) is not None:
            outer.append(warning)
        else:
            warnings.warn(warning, skip_file_prefixes=_get_skipped_prefixes())


@contextmanager
def collect_warnings(collected: list[Warning]) -> Iterator[None]:
    """Append this thread's `warn_caller` warnings to `collected`, for a stack that holds no frame of the user's."""
    token = _collected.set(collected)
    try:
        yield
    finally:
        _collected.reset(token)


def _collect_or_show(show: Callable[..., None], message: Any, category: type[Warning], *location: Any) -> None:
    if (collected := _collected.get()) is None:
        show(message, category, *location)
    else:
        collected.append(message if isinstance(message, Warning) else category(message))


def call_collecting_warnings[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, list[Warning]]:
    """Run a worker's task, and return its result with the warnings of any library, for `reissue_warnings`."""
    # `catch_warnings` is not thread-safe, and a worker may run tasks on several threads.
    if getattr(warnings.showwarning, "func", None) is not _collect_or_show:
        warnings.showwarning = partial(_collect_or_show, warnings.showwarning)
    warnings.simplefilter("default", append=True)  # Changes no action, but resets the once-per-location registries.
    collected: list[Warning] = []
    with collect_warnings(collected):
        return function(*arguments), collected
