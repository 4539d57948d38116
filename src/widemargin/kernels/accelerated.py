"""Kernel blocks and products on a device, written on the array API alone.

Each row gains two features that carry `offset(x) + offset(z)` through the dot product, so a tile is one matrix
product and one elementwise function.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.frames import dot_growth
from widemargin.kernels.functions import DECAY, POWER, TANH, KernelFunction
from widemargin.kernels.gpu import Array, Device
from widemargin.kernels.layout import Floats, Index, Reals
from widemargin.kernels.matrix import EPSILON32, EPSILON64, ComputedMatrix, stored_operator
from widemargin.kernels.operator import Operator, Workers, mixed
from widemargin.kernels.samples import Matrix, take_rows

MAX_SPARSE_FEATURES = 4096
"""The array API has no sparse arrays, so rows are made dense a block at a time."""
# A tile is long enough to hide the cost of starting it, and short enough for Ctrl-C.
_TILE_BYTES = 2**29
_HOST_NUMBERS = 2**22
# Float32 sums run over this many terms, and go on in float64.
_RUN = 64
# Beyond this `gamma * ‖x - centre‖²`, RBF by dot products loses digits even in float64.
_LONGEST = 4096
# Below this cost, the processor computes a kernel value sooner than it could fetch it.
_WORTH_FETCHING = 120


class DeviceRows:
    """Rows in one precision: kept on the device if they take a small part of its memory, else sent as needed."""

    def __init__(self, device: Device, X: Matrix, function: KernelFunction, centre: Floats, precise: bool) -> None:
        self.device, self._X, self._centre = device, X, centre
        self._formula, self.dtype = function.formula(), np.dtype(np.float64 if precise else np.float32)
        # The formula's powers are of two, and the array API's are of e.
        self._unit = math.log(2) if self._formula.link == DECAY else 1.0
        self._width, self._kept = X.shape[1] + 2, None
        with device.held():
            if 8 * X.shape[0] * self._width * self.dtype.itemsize < device.free_bytes():
                self._kept = self._send(np.arange(X.shape[0]))

    def _send(self, rows: Index) -> Array:
        xp, put, formula, parts = self.device.xp, self.device.put, self._formula, []
        step = max(1, int(min(_HOST_NUMBERS, self.device.free_bytes() / 256) // self._width))
        for first in range(0, len(rows), step):
            part = take_rows(self._X, rows[first : first + step])
            values = xp.astype(put(part.toarray() if sp.issparse(part) else part), xp.float64) - put(self._centre)
            norms = xp.sum(values * values, axis=1, keepdims=True)
            offsets = self._unit * (formula.shift + formula.norm_slope * norms)
            joined = xp.concat([values, offsets, xp.ones_like(offsets)], axis=1)
            parts.append(xp.astype(joined, getattr(xp, self.dtype.name)))
        return parts[0] if len(parts) == 1 else xp.concat(parts, axis=0)

    def _take(self, rows: Index) -> Array:
        xp = self.device.xp
        return self._send(rows) if self._kept is None else xp.take(self._kept, self.device.put(rows), axis=0)

    def _as_columns(self, rows: Index) -> Array:
        taken, slope = self._take(rows), self._unit * self._formula.slope
        return self.device.xp.concat([slope * taken[:, :-2], taken[:, -1:], taken[:, -2:-1]], axis=1)

    def _link(self, arguments: Array) -> Array:
        xp, formula = self.device.xp, self._formula
        if formula.link == POWER:
            return arguments**formula.degree
        return xp.exp(arguments) if formula.link == DECAY else xp.tanh(arguments) if formula.link == TANH else arguments

    def _tiles(
        self, rows: Index, other: "DeviceRows", columns: Index, n_outputs: int = 1
    ) -> Iterator[tuple[slice, slice, Array]]:
        """`K[rows, columns].T` piece by piece, with each piece's places among the rows and the columns."""
        numbers = min(_TILE_BYTES, self.device.free_bytes() / 16) // self.dtype.itemsize
        across = min(len(columns), max(1, int(min(numbers**0.5, numbers / self._width) // _RUN)) * _RUN)
        down = max(1, int(numbers // max(across, self._width, n_outputs)))
        for first in range(0, len(rows), down):
            part = slice(first, first + down)
            taken = self._take(rows[part])
            for start in range(0, len(columns), across):
                piece = slice(start, start + across)
                yield part, piece, self._link(other._as_columns(columns[piece]) @ taken.T)

    def block(self, rows: Index) -> Reals:
        """`K[rows, rows]`, in the host's memory."""
        out = np.empty((len(rows), len(rows)), self.dtype)
        with self.device.held():
            for part, piece, tile in self._tiles(rows, self, rows):
                out[piece, part] = self.device.fetch(tile)
        return out

    def product(self, rows: Index, other: "DeviceRows", columns: Index, weights: Floats, workers: Workers) -> Floats:
        """`K[rows, columns] @ weights`, with the columns from `other`."""
        xp, sums, padding = self.device.xp, np.zeros(len(rows)), -len(columns) % _RUN
        columns, weights = mixed(columns, weights)
        columns, weights = np.pad(columns, (0, padding), "edge"), np.pad(weights, (0, padding)).astype(self.dtype)
        with self.device.held():
            for part, piece, tile in self._tiles(rows, other, columns):
                runs = self.device.put(weights[piece].reshape(-1, 1, _RUN))
                partial = runs @ xp.reshape(tile, (runs.shape[0], _RUN, tile.shape[1]))
                sums[part] += self.device.fetch(xp.sum(partial, axis=(0, 1), dtype=xp.float64))
                if workers.check is not None:
                    workers.check()
        return sums

    def products(self, other: "DeviceRows", coef: Matrix) -> Floats:
        """`(K @ coef).T` for all the rows of both, and sparse `coef` with a column for each output."""
        rows, columns = np.arange(self._X.shape[0]), np.arange(coef.shape[0])
        sums = np.zeros((coef.shape[1], len(rows)))
        with self.device.held():
            for part, piece, tile in self._tiles(rows, other, columns, coef.shape[1]):
                sums[:, part] += self.device.fetch(self.device.put(coef[piece].astype(self.dtype).toarray()).T @ tile)
        return sums


def centre_for(X: Matrix, function: KernelFunction, mean: Floats | None) -> Floats:
    """As in the processor's frames, whose norms then serve here too."""
    if function.name != "rbf" or sp.issparse(X):
        return np.zeros(X.shape[1])
    return X.mean(axis=0, dtype=np.float64) if mean is None else mean


def keeps_float64(function: KernelFunction, norms: Floats) -> bool:
    return function.name != "rbf" or function.gamma * float(norms.max()) < _LONGEST


def device_rounding(function: KernelFunction, norms: Floats, others: float, n_features: int, precise: bool) -> Floats:
    """As `KernelFunction.sensitivity`, with room for a library's own order of additions and its `exp`."""
    return 2 * function.sensitivity(norms, others, dot_growth(n_features)) * (EPSILON64 if precise else EPSILON32)


class DeviceMatrix(ComputedMatrix):
    """Large products and costly working sets go to the device. The processor keeps what it would finish sooner."""

    def __init__(self, X: Matrix, function: KernelFunction, mean: Floats | None, device: Device) -> None:
        super().__init__(X, function, mean)
        self._device, self._centre = device, centre_for(X, function, mean)
        self._norms = self.operator(precise=False).data.norms
        self._usable = {False: True, True: keeps_float64(function, self._norms)}
        self.has_rough = self.has_rough and device.keeps_float32()
        self._rows: dict[bool, DeviceRows] = {}
        self._device_roundings: dict[bool, Floats] = {}

    def _rows_for(self, n_values: int, precise: bool) -> DeviceRows | None:
        if not (self._usable[precise] and n_values * self.cost > self._device.least_work):
            return None
        with self._device.held():
            if precise not in self._rows:
                self._rows[precise] = DeviceRows(self._device, self.X, self.function, self._centre, precise)
        return self._rows[precise]

    def working_set(self, rows: Index, precise: bool) -> tuple[Operator, Index]:
        if self.cost < _WORTH_FETCHING or (sent := self._rows_for(len(rows) ** 2, precise)) is None:
            return self.gather(rows, precise)
        return stored_operator(sent.block(rows)), np.arange(len(rows))

    def product(self, rows: Index, columns: Index, weights: Floats, precise: bool, workers: Workers) -> Floats:
        if (sent := self._rows_for(len(rows) * len(columns), precise)) is None:
            return super().product(rows, columns, weights, precise, workers)
        return sent.product(rows, sent, columns, weights, workers)

    def rounding(self, precise: bool) -> Floats:
        if precise not in self._device_roundings:
            typical = float(np.sqrt(np.square(self._norms).mean()))
            own = device_rounding(self.function, self._norms, typical, self.X.shape[1], precise)
            self._device_roundings[precise] = np.maximum(super().rounding(precise), own if self._usable[precise] else 0)
        return self._device_roundings[precise]
