"""Vectors for the network: of 32 16-bit integers in the search, and of 64 floats in training.

LLVM splits them to fit the CPU's registers, be they AVX-512, AVX2, SSE2 or NEON.
"""

from typing import Annotated, Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from tdleaf.engine.constants import ACTIVATION_ONE, LANES
from tdleaf.engine.intrinsics import I32, I64, operation

INT_LANES = LANES // 2
FLOAT_LANES = 64

_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_INTS = ir.VectorType(I32, INT_LANES)
_FLOATS = ir.VectorType(ir.FloatType(), FLOAT_LANES)


class _Vector(types.Type):
    def __init__(self, name: str, llvm_type: Any) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


_shorts, _ints = _Vector("tdleaf_shorts", _SHORTS), _Vector("tdleaf_ints", _INTS)
_floats = _Vector("tdleaf_floats", _FLOATS)
Ints = Annotated[Any, _ints]
_VECTOR_OF = {types.int16: _shorts, types.int32: _ints, types.float32: _floats}


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """`offset` counts elements from the start of a contiguous array, whatever its shape."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    vector = _VECTOR_OF[signature.args[0].dtype].llvm_type
    if context.enable_boundscheck:
        for index in (arguments[1], builder.add(arguments[1], I64(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=2)

    return _VECTOR_OF[array.dtype](array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=2)
        return context.get_dummy_value()

    return types.void(array, types.int64, _VECTOR_OF[array.dtype]), generate


@intrinsic
def shorts_at(_: Any, address: Any, count: Any) -> Any:
    """The array of `count` 16-bit integers that lies at `address`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.return_type)(context, builder)
        data = builder.inttoptr(arguments[0], ir.IntType(16).as_pointer())
        context.populate_array(array, data=data, shape=[arguments[1]], strides=[I64(2)], itemsize=I64(2), meminfo=None)
        return array._getvalue()

    return types.int16[::1](types.int64, types.int64), generate


def _dot(builder: Any, left: Any, right: Any) -> Any:
    """Products, added in pairs."""
    wide = ir.VectorType(I32, LANES)
    products = builder.mul(builder.sext(left, wide), builder.sext(right, wide))
    even, odd = (builder.shuffle_vector(products, products, _INTS(list(range(first, LANES, 2)))) for first in (0, 1))
    return builder.add(even, odd)


def _weigh(builder: Any, sums: Any, weights: Any) -> Any:
    """clip(sums)² × weights. Weights fit 8 bits, so the first product fits 16."""
    floor, ceiling = _SHORTS([0] * LANES), _SHORTS([ACTIVATION_ONE] * LANES)
    clipped = builder.select(builder.icmp_signed(">", sums, floor), sums, floor)
    clipped = builder.select(builder.icmp_signed("<", clipped, ceiling), clipped, ceiling)
    return _dot(builder, builder.mul(clipped, weights), clipped)


def _total(builder: Any, vector: Any) -> Any:
    wide = ir.VectorType(I64, LANES // 2)
    name = f"llvm.vector.reduce.add.v{LANES // 2}i64"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I64, [wide]), name)
    return builder.call(function, [builder.sext(vector, wide)])


def _greatest(builder: Any, vector: Any) -> Any:
    name = f"llvm.vector.reduce.smax.v{INT_LANES}i32"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, [_INTS]), name)
    return builder.sext(builder.call(function, [vector]), I64)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(">", left, right), left, right)


def _all_ints(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_INTS(ir.Undefined), builder.trunc(value, I32), I32(0))
    return builder.shuffle_vector(first, first, _INTS([0] * INT_LANES))


def _choose(builder: Any, bits: Any, where_set: Any, elsewhere: Any) -> Any:
    mask = builder.bitcast(builder.trunc(bits, I32), ir.VectorType(ir.IntType(1), LANES))
    return builder.select(mask, where_set, elsewhere)


def _clipped(builder: Any, sums: Any) -> Any:
    zeros, ones = _FLOATS([0.0] * FLOAT_LANES), _FLOATS([1.0] * FLOAT_LANES)
    positive = builder.select(builder.fcmp_ordered("<", sums, zeros), zeros, sums)
    return builder.select(builder.fcmp_ordered(">", positive, ones), ones, positive)


def _screlu_slope(builder: Any, sums: Any) -> Any:
    value, saturated = _clipped(builder, sums), builder.fcmp_ordered(">", sums, _FLOATS([1.0] * FLOAT_LANES))
    return builder.select(saturated, _FLOATS([0.0] * FLOAT_LANES), builder.fadd(value, value))


choose = operation(_shorts(types.int64, _shorts, _shorts), _choose)  # lane by lane, as the low 32 bits say
halved = operation(_shorts(_shorts), lambda builder, vector: builder.ashr(vector, _SHORTS([1] * LANES)))
all_ints = operation(_ints(types.int64), _all_ints)
larger = operation(_ints(_ints, _ints), _larger)
greatest = operation(types.int64(_ints), _greatest)
plus = operation(_shorts(_shorts, _shorts), lambda builder, left, right: builder.add(left, right))
minus = operation(_shorts(_shorts, _shorts), lambda builder, left, right: builder.sub(left, right))
dot = operation(_ints(_shorts, _shorts), _dot)
weigh = operation(_ints(_shorts, _shorts), _weigh)
accumulate = operation(_ints(_ints, _ints), lambda builder, left, right: builder.add(left, right))
total = operation(types.int64(_ints), _total)
float_plus = operation(_floats(_floats, _floats), lambda builder, left, right: builder.fadd(left, right))
float_times = operation(_floats(_floats, _floats), lambda builder, left, right: builder.fmul(left, right))
clipped = operation(_floats(_floats), _clipped)  # to [0, 1]
screlu_slope = operation(_floats(_floats), _screlu_slope)
