"""How the package compiles.

Compiled code allocates nothing and releases the GIL: Python owns every array and drives bounded calls.
"""

import gc
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from numba import njit
from numba.extending import overload
from numpy.typing import NDArray

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_REGROUP = {"reassoc", "contract"}
_COMPILED_LAYERS = ("machine", "kernels", "model", "solvers")


def source_stamp(package: Path) -> str:
    """A digest of every file that compiled code can come from."""
    digest = hashlib.sha256()
    for layer in _COMPILED_LAYERS:
        for path in sorted((package / layer).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


_STAMP = source_stamp(Path(__file__).parents[1])


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling and loading make a great many objects, and each collection walks all of scikit-learn's too."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def compiled[Function: Callable[..., Any]](function: Function, nogil: bool = True, **options: Any) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    assert function.__module__.split(".")[1] in _COMPILED_LAYERS
    # Numba names its cache files after the function, and would not notice an edit to a callee in another file.
    function.__qualname__ += f"_{_STAMP}"
    dispatcher = njit(nogil=nogil, **_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles.
        dispatcher.enable_caching()
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    return cast(Function, dispatcher)


def compiled_brief[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `compiled`, for a call that is over sooner than another thread could take the GIL and hand it back."""
    return compiled(function, nogil=False)


def compiled_sums[Function: Callable[..., Any]](function: Function, nogil: bool = True) -> Function:
    """Like `compiled`, but sums may be regrouped into vectors. The grouping is fixed, so results still repeat."""
    return compiled(function, nogil, fastmath=_REGROUP)


def readonly(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written to. Callers' arrays get one, or each writability would compile anew."""
    view = array.view()
    view.flags.writeable = False
    return view


def internal[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function that only compiled code calls."""
    # Unlike `njit`, an overload does not compile again for each constant that it is called with.
    overload(function, jit_options=_OPTIONS | options, strict=False)(lambda *_: function)
    return function


def internal_sums[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `internal`, with sums regrouped as in `compiled_sums`."""
    return internal(function, fastmath=_REGROUP)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `internal`, and merged into its caller, so that vectors stay in registers."""
    return internal(function, forceinline=True)


def implements[Function: Callable[..., Any]](
    interface: Callable[..., Any], *owners: type
) -> Callable[[Function], Function]:
    """Make the function what `interface` does in compiled code when its first argument is an owner."""

    def register(function: Function) -> Function:
        def choose(*arguments: Any) -> Function | None:
            return function if getattr(arguments[0], "instance_class", None) in owners else None

        overload(interface, jit_options={"forceinline": True, **_OPTIONS}, strict=False)(choose)
        return function

    return register
