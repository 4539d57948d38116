"""Products with many sparse columns of coefficients, which share each kernel value."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.kernels.functions import Formula
from widemargin.kernels.layout import GROUP, Floats, Index, Panels, Reals
from widemargin.kernels.operator import NO_SUMS, Operator, Packed
from widemargin.kernels.tiles import empty_scratch, sweep
from widemargin.machine.jit import compiled, compiled_brief
from widemargin.machine.vectors import aligned, fma, item, lanes, load, store


class Coefficients(NamedTuple):
    """Row `i` has `values[starts[i] : starts[i + 1]]`, for the `outputs` in the same places."""

    starts: Index
    outputs: Index
    values: Floats
    n_outputs: int

    def matrix(self) -> Any:
        return sp.csr_array((self.values, self.outputs, self.starts), shape=(len(self.starts) - 1, self.n_outputs))


@compiled
def _sweep_outputs(
    data: Any,
    formula: Formula,
    rows: Index,
    panels: Panels,
    width: int,
    scratch: Reals,
    block: Reals,
    coef: Coefficients,
    sums: Reals,
    no_sums: Floats,
) -> None:
    for first in range(0, len(rows), GROUP):
        sweep(data, formula, rows[first : first + GROUP], panels, width, scratch, block, no_sums)
        for column in range(0, width, lanes(block)):
            for i in range(first, min(first + GROUP, len(rows))):
                values = load(block, (i - first) * width + column)
                for k in range(item(coef.starts, i), item(coef.starts, i + 1)):
                    # Panel by panel, so that the outputs of one panel lie together in the cache.
                    at = column * coef.n_outputs + item(coef.outputs, k) * lanes(block)
                    store(sums, at, fma(values, item(coef.values, k), load(sums, at)))


@compiled_brief
def _unpack(sums: Reals, offsets: Floats, out: Floats) -> None:
    step = lanes(sums)
    for column in range(0, out.shape[1], step):
        for output in range(len(out)):
            at = column * len(out) + output * step
            for lane in range(min(step, out.shape[1] - column)):
                out[output, np.uintp(column + lane)] = item(sums, at + lane) + offsets[output]


def output_products(
    operator: Operator, rows: Index, coef: Coefficients, packed: Packed, count: int, offsets: Floats
) -> Floats:
    """`coef.T @ K[rows, packed] + offsets[:, None]`, for the first `count` packed columns."""
    block, sums = aligned(GROUP * packed.width, operator.dtype), aligned(coef.n_outputs * packed.width, operator.dtype)
    sums[:] = 0
    _sweep_outputs(*operator, rows, *packed, empty_scratch(operator.data, packed.width), block, coef, sums, NO_SUMS)
    out = np.empty((coef.n_outputs, count))
    _unpack(sums, offsets, out)
    return out
