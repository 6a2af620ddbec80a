"""Bit and memory operations that Numba lacks.

All are generic LLVM operations, which LLVM turns into one instruction where the CPU has it and into
a short sequence elsewhere. Bitboards are int64 throughout, because uint64 mixes badly with int64.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I32, I64 = ir.IntType(32), ir.IntType(64)


def operation(signature: Any, emit: Callable[..., Any]) -> Any:
    """An intrinsic of one to three arguments; `emit(builder, *arguments)` writes its code."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        result = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    def unary(_: Any, first: Any) -> Any:
        return signature, generate

    def binary(_: Any, first: Any, second: Any) -> Any:
        return signature, generate

    def ternary(_: Any, first: Any, second: Any, third: Any) -> Any:
        return signature, generate

    return intrinsic((unary, binary, ternary)[len(signature.args) - 1])


def _prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, cgutils.voidptr_t)
    declared = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, declared, "llvm.prefetch.p0")
    builder.call(function, [pointer, I32(0), I32(3), I32(1)])  # for reading, keep close, data


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


_UNARY, _BINARY = types.int64(types.int64), types.int64(types.int64, types.int64)

popcount = operation(_UNARY, lambda builder, bits: builder.ctpop(bits))
lowest_square = operation(_UNARY, lambda builder, bits: builder.cttz(bits, cgutils.true_bit))
shift_right = operation(_BINARY, lambda builder, bits, count: builder.lshr(bits, count))
# Numba's own signed arithmetic is undefined on overflow; these wrap.
wrapping_minus = operation(_BINARY, lambda builder, left, right: builder.sub(left, right))
wrapping_times = operation(_BINARY, lambda builder, left, right: builder.mul(left, right))

# Threads share the transposition table, so its words are read and written whole.
load_word = operation(_UNARY, lambda builder, address: builder.load_atomic(_word(builder, address), "monotonic", 8))
store_word = operation(
    types.void(types.int64, types.int64),
    lambda builder, address, word: builder.store_atomic(word, _word(builder, address), "monotonic", 8),
)
prefetch = operation(types.void(types.int64), _prefetch)
