"""Processor instructions that numba does not offer: masked vector operations, and prefetching.

numba's own vectoriser does not turn comparisons into bit masks, so these are spelled out as LLVM
vector instructions, which LLVM lowers to whatever the processor has.
"""

from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from xplainfi.base.types import Array

LANES = 16


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw: Array = np.zeros(size + 64, dtype=np.uint8)
    start = -raw.ctypes.data % 64
    return np.asarray(raw[start : start + size].view(dtype).reshape(shape))


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


def _broadcast(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _at_most(typing: Any, array: Any, offset: Any, limit: Any) -> Any:
    """Return the mask of the 16 elements from `offset` that are at most `limit`; NaN is not."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, array, *args[:2])
        values = builder.load(pointer, align=4, typ=vector)
        below = builder.fcmp_ordered("<=", values, _broadcast(builder, vector, args[2]))
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(array, types.intp, array.dtype), generate


def _add_where(typing: Any, array: Any, offset: Any, mask: Any, value: Any) -> Any:
    """Add `value` to those of the 16 elements from `offset` whose bit in `mask` is set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, array, *args[:2])
        bits = builder.trunc(args[2], ir.IntType(LANES))
        chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        old = builder.load(pointer, align=4, typ=vector)
        new = builder.fadd(old, _broadcast(builder, vector, args[3]))
        builder.store(builder.select(chosen, new, old), pointer, align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, types.uint64, array.dtype), generate


def _count_down(typing: Any, counts: Any, offset: Any, picks: Any, at: Any) -> Any:
    """Take 1 from those of 16 int32 counts that exceed their pick, and return their mask."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, counts, *args[:2])
        old = builder.load(pointer, align=4, typ=vector)
        picked = builder.load(_pointer(context, builder, picks, *args[2:])[0], align=4, typ=vector)
        taken = builder.icmp_signed("<", picked, old)
        builder.store(builder.add(old, builder.sext(taken, vector)), pointer, align=4)
        return builder.zext(builder.bitcast(taken, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(counts, types.intp, picks, types.intp), generate


def _draw_below(typing: Any, picks: Any, offset: Any, bits: Any, limit: Any) -> Any:
    """Fill 16 int32 with random numbers below `limit`, each a hash of `bits` and its position."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, picks, *args[:2])
        floats = ir.VectorType(ir.FloatType(), LANES)

        def spread(value: Any) -> Any:
            return _broadcast(builder, vector, builder.trunc(value, vector.element))

        stride = builder.or_(spread(builder.lshr(args[2], args[2].type(32))), vector([1] * LANES))
        positions = builder.add(spread(args[1]), vector(list(range(LANES))))
        word = builder.add(spread(args[2]), builder.mul(positions, stride))
        for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B - 2**32)):  # Wellons' lowbias32
            word = builder.xor(word, builder.lshr(word, vector([shift] * LANES)))
            word = builder.mul(word, vector([factor] * LANES))
        top = builder.sitofp(builder.lshr(word, vector([8] * LANES)), floats)
        scale = builder.fmul(builder.sitofp(args[3], floats.element), floats.element(2.0**-24))
        scaled = builder.fmul(top, _broadcast(builder, floats, scale))
        builder.store(builder.fptosi(scaled, vector), pointer, align=4)
        return context.get_dummy_value()

    return types.void(picks, types.intp, types.uint64, types.intp), generate


def _count_bits(typing: Any, word: Any) -> Any:
    """Return the number of bits that are set."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.uint64(types.uint64), generate


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to bring an element of a flat array into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.uint64), generate


count_down = intrinsic(_count_down)
draw_below = intrinsic(_draw_below)
count_bits = intrinsic(_count_bits)
prefetch = intrinsic(_prefetch)
at_most = intrinsic(_at_most)
add_where = intrinsic(_add_where)
