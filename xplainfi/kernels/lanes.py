"""Operations on 16 numbers at once, which numba has no words for.

A processor can compare or add a whole *vector* of numbers in one instruction; each place in the
vector is a *lane*. The tree kernels keep one draw in each lane, and one bit per lane in an integer,
the *mask*. To send 16 draws down a split is then one comparison, whose result is the mask of those
that go left. numba cannot be brought to write that instruction from a Python loop.

numba compiles Python to LLVM, a portable assembly language, and LLVM then picks the instructions
that this processor has. An *intrinsic* is a function whose LLVM we write ourselves. Each one below
has the same shape:

- The outer function runs once, at compile time. It gets the *types* of the arguments, after a first
  parameter that is not needed here, and returns the signature and `generate`.
- `generate` runs at compile time too. Its `args` stand for the arguments' values, and each call on
  `builder` writes one instruction and returns what stands for its result. So
  ``builder.fadd(a, b)`` reads as ``a + b``, in all lanes at once.

The instructions used here:

===================  ======================================================================
`gep`                The address of an array's element.
`bitcast`            The same bits as another type: 16 booleans as an integer, or the
                     address of one number as that of a vector.
`load`, `store`      Read and write memory.
`fcmp_*`, `icmp_*`   Compare floats or integers, giving a boolean per lane.
`select`             ``np.where``.
`trunc`              Keep an integer's low bits.
`zext`, `sext`       Widen an integer; as a signed one, a true boolean becomes -1.
`sitofp`, `fptosi`   Integer to float, and back.
`ctpop`              Count the bits that are set.
===================  ======================================================================

Each docstring has the same operation in numpy. Nothing checks bounds, so arrays are padded to a
multiple of `LANES`.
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
    """Return the address of ``array[offset : offset + 16]`` as a vector, and that vector's type."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


def _broadcast(builder: Any, vector: Any, value: Any) -> Any:
    """Return ``np.full(16, value)``: put the value in lane 0, and copy that lane to all."""
    first = builder.insert_element(vector(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _at_most(typing: Any, array: Any, offset: Any, limit: Any) -> Any:
    """Return the mask of ``array[offset : offset + 16] <= limit``; for NaN that is false."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, array, *args[:2])
        values = builder.load(pointer, align=4, typ=vector)
        below = builder.fcmp_ordered("<=", values, _broadcast(builder, vector, args[2]))
        return builder.zext(builder.bitcast(below, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(array, types.intp, array.dtype), generate


def _add_where(typing: Any, array: Any, offset: Any, mask: Any, value: Any) -> Any:
    """Do ``array[offset : offset + 16][mask] += value``, with the low 16 bits of `mask`."""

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
    """Do ``taken = picks[at:][:16] < counts[offset:][:16]; counts[offset:][:16] -= taken``.

    Both arrays are int32. It returns the mask of `taken`.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer, vector = _pointer(context, builder, counts, *args[:2])
        old = builder.load(pointer, align=4, typ=vector)
        picked = builder.load(_pointer(context, builder, picks, *args[2:])[0], align=4, typ=vector)
        taken = builder.icmp_signed("<", picked, old)
        builder.store(builder.add(old, builder.sext(taken, vector)), pointer, align=4)
        return builder.zext(builder.bitcast(taken, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(counts, types.intp, picks, types.intp), generate


def _draw_below(typing: Any, picks: Any, offset: Any, bits: Any, limit: Any) -> Any:
    """Do ``picks[offset : offset + 16] = rng.integers(limit, size=16)``, for int32.

    Each number is a hash of the seed `bits` and its position. Its top 24 bits, times
    ``limit / 2**24``, give the pick.
    """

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
    """Return ``word.bit_count()``."""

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
