"""Arithmetic on vectors that takes a particular instruction, or the C library."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qdsp.simd.ir import call_llvm, repeat, shuffle
from qdsp.simd.vector import LANES, Vector, convert


@intrinsic
def rounding_doubling_high_mul(_typing: Any, left: Any, right: Any, nudge: Any) -> Any:
    """(left * right + nudge) >> 31 on int32 lanes; -2^31 times -2^31 wraps.

    Even and odd lanes are multiplied apart, which is the shape of x86's `pmuldq`.
    """

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def constant(value: int) -> Any:
            return repeat(builder, ir.IntType(64)(value), LANES // 2)

        def product(a: Any, b: Any) -> Any:
            high = builder.mul(builder.ashr(a, constant(32)), builder.ashr(b, constant(32)))
            return builder.add(high, repeat(builder, args[2], LANES // 2))

        lanes = [
            convert(context, builder, value, kind, types.int32)
            for value, kind in ((args[0], left), (args[1], right))
        ]
        pairs = [builder.bitcast(vector, constant(0).type) for vector in lanes]
        even = builder.lshr(product(*(builder.shl(v, constant(32)) for v in pairs)), constant(31))
        odd = builder.shl(product(*pairs), constant(1))
        even, odd = (builder.bitcast(half, lanes[0].type) for half in (even, odd))
        return shuffle(builder, even, odd, [i + LANES * (i % 2) for i in range(LANES)])

    return Vector(types.int32)(left, right, types.int64), emit


def libm_function(name: str) -> Any:
    """A function of the C library, from a tuple of vectors to one of the first's type."""

    def function(_typing: Any, vectors: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            operands = [
                convert(context, builder, builder.extract_value(args[0], k), kind, types.float64)
                for k, kind in enumerate(vectors)
            ]
            result = operands[0]
            for lane in map(ir.IntType(32), range(LANES)):
                scalars = (builder.extract_element(operand, lane) for operand in operands)
                value = call_llvm(builder, name, ir.DoubleType(), *scalars)
                result = builder.insert_element(result, value, lane)
            return convert(context, builder, result, type(first)(types.float64), first.dtype)

        first = vectors[0]
        return first(vectors), emit

    return intrinsic(function)


c_erf, c_exp, c_log, c_pow, c_tanh = map(libm_function, ("erf", "exp", "log", "pow", "tanh"))
c_expm1, c_log1p = map(libm_function, ("expm1", "log1p"))
