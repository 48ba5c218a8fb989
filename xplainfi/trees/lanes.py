"""Processor instructions that numba does not offer: masked vector operations, and prefetching.

numba's own vectoriser does not turn comparisons into bit masks, so these are spelled out as LLVM
vector instructions, which LLVM lowers to whatever the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16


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


prefetch = intrinsic(_prefetch)
at_most = intrinsic(_at_most)
add_where = intrinsic(_add_where)
