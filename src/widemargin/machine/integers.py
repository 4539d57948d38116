"""Dot products of 16-bit integers, which x86 runs at twice the rate of float32.

The integers travel in float32 arrays and vectors, two to a lane, and so do the 32-bit sums.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from widemargin.machine.vectors import FEATURES, REGISTER_BYTES, lanewise, shuffle

HAS_FAST_PAIRS = ("+avx512bw" if REGISTER_BYTES == 64 else "+avx2") in FEATURES
_MULTIPLY_PAIRS = "llvm.x86.avx512.pmaddw.d.512" if REGISTER_BYTES == 64 else "llvm.x86.avx2.pmadd.wd"


@lanewise
def add_pair_products(builder: Any, x: Any, y: Any, sums: Any) -> Any:
    """Multiply both integers of each lane of `x` with those of `y`, and add the two products to `sums`."""
    count = REGISTER_BYTES // 4
    halves, wholes = ir.VectorType(ir.IntType(16), 2 * count), ir.VectorType(ir.IntType(32), count)
    multiply = cgutils.get_or_insert_function(builder.module, ir.FunctionType(wholes, [halves] * 2), _MULTIPLY_PAIRS)
    parts = []
    for start in range(0, x.type.count, count):
        a, b, c = (shuffle(builder, vector, list(range(start, start + count))) for vector in (x, y, sums))
        products = builder.call(multiply, [builder.bitcast(a, halves), builder.bitcast(b, halves)])
        parts.append(builder.add(builder.bitcast(c, wholes), products))
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        order = ir.Constant(ir.VectorType(ir.IntType(32), len(both)), both)
        parts = [builder.shuffle_vector(*pair, order) for pair in zip(parts[::2], parts[1::2], strict=True)]
    return builder.bitcast(parts[0], x.type)


@lanewise
def sums_to_floats(builder: Any, sums: Any) -> Any:
    return builder.sitofp(builder.bitcast(sums, ir.VectorType(ir.IntType(32), sums.type.count)), sums.type)
