"""Blocks of rows on workers.

Every task is a pure function of other tasks and of bytes that the scheduler keeps. So when a worker dies, Dask
computes what it held again, and the fit sees nothing of it.
"""

import pickle
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import check_array

from widemargin.cluster.columns import check_numeric_columns
from widemargin.kernels.layout import Index
from widemargin.kernels.samples import Matrix, canonical, take_rows
from widemargin.machine.warning import call_collecting_warnings, reissue_warnings

Future = Any
_FAN_IN = 8


def is_dask(data: Any) -> bool:
    return type(data).__module__.startswith("dask")


def current_client() -> Any:
    """None if the user has started none."""
    try:
        from distributed import get_client

        return get_client()
    except (ImportError, ValueError):
        return None


def example_row(X: Any) -> Any:
    """One row of zeros, with the features' number and names."""
    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, rows and features. This Dask collection has {X.ndim}.")
    if not hasattr(X, "columns"):
        return np.zeros((1, X.shape[1]))
    import pandas  # Dask's data frames need it.

    return pandas.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)


def stacked(parts: Sequence[Matrix]) -> Matrix:
    return sp.vstack(parts, format="csr") if any(map(sp.issparse, parts)) else np.concatenate(parts)


@dataclass
class Traffic:
    """What a fit on a cluster asked of it."""

    rounds: int = 0
    """Times that the driver waited for the workers."""
    bytes_sent: int = 0
    """By the driver. What all workers need is counted once: they pass it on among themselves."""
    bytes_received: int = 0
    most_rows: int = 0
    """The most rows of X that the driver held."""


def _unwarned() -> Any:
    """Dask would advise scattering what is large, but scattered data dies with its worker."""
    import dask

    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"})


def shared(client: Any, pickled: bytes) -> Future:
    """Send a value once. Workers then pass it on among themselves."""
    with _unwarned():
        return client.submit(pickle.loads, pickled, pure=False)


def parts_of(data: Any, optimize: bool = True) -> list[Any]:
    """The blocks of a Dask collection, in order, each with whole rows."""
    if hasattr(data, "rechunk"):
        return list((data.rechunk({1: -1}) if data.ndim > 1 else data).to_delayed(optimize_graph=optimize).ravel())
    return list(data.to_delayed(optimize_graph=optimize))


def _checked(block: Any) -> Matrix:
    floats = [np.float64, np.float32]
    try:
        return canonical(check_array(block, accept_sparse="csr", dtype=floats, ensure_min_samples=0, input_name="X"))
    except (ValueError, TypeError) as error:
        check_numeric_columns(block, error)
        raise


def _moments(block: Any) -> tuple[int, float, float, int]:
    """Rows, the entries' mean and summed squared deviations, and bytes."""
    X = _checked(block)
    values, size = X.data if sp.issparse(X) else X.ravel(), max(1, X.shape[0] * X.shape[1])
    with np.errstate(all="ignore"):
        mean = float(values.sum(dtype=np.float64)) / size
        pieces = np.array_split(values, 1 + len(values) // 2**18)
        squares = sum(np.square(piece.astype(np.float64) - mean).sum() for piece in pieces)
        return (
            X.shape[0],
            mean,
            squares + (size - len(values)) * mean * mean,
            (12 if sp.issparse(X) else 8) * len(values),
        )


def _fingerprint(block: Any) -> int:
    """Of some rows, enough to tell if their order has changed."""
    rows: Matrix = (block.tocsr() if sp.issparse(block) else np.asarray(block))[:: 1 + block.shape[0] // 256]
    parts = (rows.indices, rows.data) if sp.issparse(rows) else (rows,)
    return zlib.crc32(
        b"".join(repr(part.tolist()).encode() if part.dtype == object else part.tobytes() for part in parts)
    )


def _cut(start: int, stop: int, *parts: Any) -> NDArray[Any]:
    return np.concatenate([np.asarray(part) for part in parts])[start:stop]


def _call(function: Callable[..., Any], own: bytes, X: Any, *others: Any) -> Any:
    return function(canonical(X), *others, *pickle.loads(own))


def _total(*parts: Any) -> Any:
    return sum(parts[1:], parts[0])


class Blocks:
    """The rows of a Dask array or data frame, checked and kept in the workers' memory. No block is empty."""

    def __init__(self, X: Any, client: Any) -> None:
        import dask

        self._client, self.traffic = client, Traffic()
        n_features, parts = example_row(X).shape[1], parts_of(X)
        reports: list[Any] = []
        if hasattr(X, "columns") or X.dtype.char not in "df":
            outputs = [dask.delayed(call_collecting_warnings, nout=2)(_checked, part) for part in parts]
            parts, reports = [block for block, _ in outputs], [collected for _, collected in outputs]
        futures = client.compute(parts + reports)
        futures, reports = futures[: len(parts)], futures[len(parts) :]
        results = self.gather(client.map(_moments, futures, pure=False) + reports)
        reissue_warnings(warning for collected in results[len(parts) :] for warning in collected)
        sizes, means, squares, n_bytes = np.array(results[: len(parts)]).T
        if not sizes.sum():
            raise ValueError("X has 0 samples, and at least 1 is required.")
        self.futures = [future for future, size in zip(futures, sizes, strict=True) if size]
        self.starts: Index = np.append(0, np.cumsum(sizes[sizes > 0])).astype(np.intp)
        self.shape = int(self.starts[-1]), n_features
        self._watched: list[tuple[list[Future], list[int]]] = []
        self._watch(self.futures)
        self.row_bytes = float(n_bytes.sum() / sizes.sum())
        with np.errstate(all="ignore"):
            between = np.average(np.square(means - np.average(means, weights=sizes)), weights=sizes)
            self.variance = float(squares.sum() / self.shape[0] / self.shape[1] + between)

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return list(zip(self.starts[:-1].tolist(), self.starts[1:].tolist(), strict=True))

    def _watch(self, futures: list[Future]) -> None:
        self._watched.append((futures, self.gather(self.after(_fingerprint, futures))))

    def check_unchanged(self) -> None:
        if any(self.gather(self.after(_fingerprint, futures)) != before for futures, before in self._watched):
            raise RuntimeError(
                "A worker was lost, and Dask computed its blocks again with other rows or in another order, as can "
                "happen after a shuffle. Fit again, or write the data to Parquet and fit on that."
            )

    def _packed(self, value: Any) -> bytes:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        self.traffic.bytes_sent += len(data)
        return data

    def share(self, value: Any) -> Future:
        """Send what every block's task needs."""
        return shared(self._client, self._packed(value))

    def column(self, values: Any, name: str) -> list[Future]:
        """One value for each row, in any blocks or in memory, cut as the rows are."""
        if values is None or np.isscalar(values):
            return [self.share(values)] * len(self.futures)
        if is_dask(values):
            parts = self._client.compute(parts_of(values))
            ends = np.cumsum([0, *self.gather(self._client.map(len, parts, pure=False))])
        else:
            ends = np.array([0, len(values := np.asarray(values))])
        if ends[-1] != self.shape[0]:
            sizes = f"X has {self.shape[0]} rows and {name} has {ends[-1]}"
            raise ValueError(f"X and {name} have inconsistent numbers of samples: {sizes}.")
        if not is_dask(values):
            return [self.share(values[start:stop]) for start, stop in self.spans]
        cut = []
        for start, stop in self.spans:
            own = np.flatnonzero((ends[1:] > start) & (ends[:-1] < stop) & (ends[1:] > ends[:-1]))
            places = int(start - ends[own[0]]), int(stop - ends[own[0]])
            cut.append(self._client.submit(_cut, *places, *(parts[k] for k in own), pure=False))
        self._watch(cut)
        return cut

    def map(self, function: Callable[..., Any], *inputs: Any, own: dict[int, Any] | None = None) -> list[Future]:
        """Start `function(X, *inputs, *own[block])` on the blocks in `own`, or on all.

        An input is a list with a future for each block, or one future for them all.
        """
        own = dict.fromkeys(range(len(self.futures)), ()) if own is None else own
        columns = [[each[k] for k in own] if isinstance(each, list) else [each] * len(own) for each in inputs]
        packed, blocks = [self._packed(value) for value in own.values()], [self.futures[k] for k in own]
        with _unwarned():
            key = function.__name__.strip("_")
            return list(self._client.map(_call, [function] * len(own), packed, blocks, *columns, key=key, pure=False))

    def run(self, function: Callable[..., Any], *inputs: Any) -> list[Any]:
        """Gather `function(X, *inputs)` of all blocks, and issue the warnings that it gave on the workers."""
        collecting = update_wrapper(partial(call_collecting_warnings, function), function)
        outputs = self.gather(self.map(collecting, *inputs))
        reissue_warnings(warning for _, collected in outputs for warning in collected)
        return [result for result, _ in outputs]

    def after(self, function: Callable[..., Any], futures: list[Future]) -> list[Future]:
        """Start `function` on each future's result alone, with no block beside it."""
        return list(self._client.map(function, futures, pure=False))

    def gather(self, futures: list[Future]) -> list[Any]:
        results, buffers = self._client.gather(futures), list[pickle.PickleBuffer]()
        size = len(pickle.dumps(results, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append))
        self.traffic.rounds += 1
        self.traffic.bytes_received += size + sum(buffer.raw().nbytes for buffer in buffers)
        return list(results)

    def folded(self, futures: list[Future], join: Callable[..., Any] = _total) -> Any:
        """Join the results, by default in a sum, in a fixed order. Large ones are joined on the workers."""
        while len(futures) > _FAN_IN:
            groups = [futures[first : first + _FAN_IN] for first in range(0, len(futures), _FAN_IN)]
            futures = [self._client.submit(join, *group, pure=False) for group in groups]
        return join(*self.gather(futures))

    def split(self, rows: Index) -> Iterator[tuple[int, slice, Index]]:
        """For each block that has some of these ascending rows: its number, their places, and their numbers in it."""
        ends = rows.searchsorted(self.starts)
        for block in np.flatnonzero(np.diff(ends)).tolist():
            part = slice(ends[block], ends[block + 1])
            yield block, part, rows[part] - self.starts[block]

    def take(self, rows: Index) -> Matrix:
        ascending, order = np.unique(rows, return_inverse=True)
        self.traffic.most_rows = max(self.traffic.most_rows, len(rows))
        own = {block: (numbers,) for block, _, numbers in self.split(ascending)}
        return take_rows(stacked(self.gather(self.map(take_rows, own=own))), order)
