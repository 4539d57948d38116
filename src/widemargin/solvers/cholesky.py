"""The Cholesky factor `L` of part of a kernel, and solves with it.

`L` is kept in the kernel's own precision, row by row with a stride of whole vectors. Solves are in float64.
"""

import numpy as np

from widemargin.kernels.layout import Floats, Four, Index, Reals
from widemargin.machine.jit import inlined, internal, internal_sums
from widemargin.machine.vectors import fma, item, lanes, load, store

HELD = 1e15
"""A diagonal entry that holds its variable still, and cuts it out of the rest of the factor."""


@internal
def factor(
    gram: Reals,
    slot: Index,
    chosen: Index,
    scale: float,
    shift: float,
    ridge: float,
    min_entry: float,
    L: Reals,
    stride: int,
) -> None:
    """Factor `(K[chosen, chosen] + shift) / scale`, with `ridge * (abs(entry) + min_entry)` added to its diagonal.

    A variable that would make it indefinite is `HELD`. A vector's worth of rows is found at a time, in a panel at the
    end of `L` that holds them column by column.
    """
    size, step = len(chosen), lanes(L)
    panel = L[(size + 4) * stride :]
    for first in range(0, size, step):
        last = min(first + step, size)
        for top in range(0, last, 4):
            for j in range(top, top + 4):
                row = item(slot, item(chosen, min(j, last - 1)))
                for lane in range(last - first):
                    panel[np.uintp(j * step + lane)] = item(gram, row + item(chosen, first + lane))
                for lane in range(last - first, step):
                    panel[np.uintp(j * step + lane)] = 0
                store(panel, j * step, (load(panel, j * step) + shift) * (1 / scale))
            _subtract_earlier_columns(L, stride, panel, top)
            for j in range(top, min(top + 4, last)):
                rest = load(panel, j * step)
                for k in range(top, j):
                    rest = fma(load(panel, k * step), -item(L, j * stride + k), rest)
                store(panel, j * step, rest)
                if j >= first:
                    entry = (item(gram, item(slot, item(chosen, j)) + item(chosen, j)) + shift) / scale
                    pivot, lift = item(panel, j * step + j - first), ridge * (abs(entry) + min_entry)
                    L[np.uintp(j * stride + j)] = np.sqrt(pivot + lift) if pivot > -lift / 2 else HELD
                store(panel, j * step, rest * (1 / item(L, j * stride + j)))
                for i in range(max(first, j + 1), last):
                    L[np.uintp(i * stride + j)] = item(panel, j * step + i - first)


@inlined
def _subtract_earlier_columns(L: Reals, stride: int, panel: Reals, top: int) -> None:
    """From the panel's four columns at `top`."""
    step, row = lanes(L), top * stride
    at = top * step
    a, b, c, d = load(panel, at), load(panel, at + step), load(panel, at + 2 * step), load(panel, at + 3 * step)
    for k in range(top):
        known = load(panel, k * step)
        a, b = fma(known, -item(L, row + k), a), fma(known, -item(L, row + stride + k), b)
        c, d = fma(known, -item(L, row + 2 * stride + k), c), fma(known, -item(L, row + 3 * stride + k), d)
    store(panel, at, a)
    store(panel, at + step, b)
    store(panel, at + 2 * step, c)
    store(panel, at + 3 * step, d)


@internal_sums
def dot(x: Reals, x_start: int, y: Floats, y_start: int, size: int) -> float:
    result = 0.0
    for k in range(size):
        result += item(x, x_start + k) * item(y, y_start + k)
    return result


@internal_sums
def add_multiple(y: Floats, y_start: int, scale: float, x: Reals, x_start: int, size: int) -> None:
    for k in range(size):
        y[np.uintp(y_start + k)] += scale * item(x, x_start + k)


@internal_sums
def subtract_four(y: Floats, y_start: int, scales: tuple[float, ...], x: Reals, starts: Four, size: int) -> None:
    """Four multiples in one pass over `y`."""
    (a, b, c, d), (i, j, m, n) = scales, starts
    for k in range(size):
        y[np.uintp(y_start + k)] -= a * item(x, i + k) + b * item(x, j + k) + c * item(x, m + k) + d * item(x, n + k)


@internal
def solve_forward(L: Reals, stride: int, memory: Floats, x: int, first: int, size: int) -> None:
    """Replace the vector at `memory[x:]`, which is zero before `first`, with `L⁻¹x`."""
    for i in range(first, size):
        known = dot(L, i * stride + first, memory, x + first, i - first)
        memory[np.uintp(x + i)] = (item(memory, x + i) - known) / item(L, i * stride + i)


@internal
def solve_backward(L: Reals, stride: int, memory: Floats, x: int, size: int) -> None:
    """Replace the vector at `memory[x:]` with `L⁻ᵀx`."""
    for stop in range(size, 0, -4):
        low = max(stop - 4, 0)
        for i in range(stop - 1, low - 1, -1):
            memory[np.uintp(x + i)] = value = item(memory, x + i) / item(L, i * stride + i)
            for k in range(low, i):
                memory[np.uintp(x + k)] -= value * item(L, i * stride + k)
        if low:
            at, row = x + low, low * stride
            found = item(memory, at), item(memory, at + 1), item(memory, at + 2), item(memory, at + 3)
            subtract_four(memory, x, found, L, (row, row + stride, row + 2 * stride, row + 3 * stride), low)
