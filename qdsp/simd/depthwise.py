"""Sums of products in which each lane keeps to its own channel, as in a depthwise layer.

x86 multiplies 16-bit numbers fastest in pairs. With every other weight set to 0, one such product
serves the even channels and one the odd. The sums then hold the even channels first.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from qdsp.simd.ir import join, shuffle
from qdsp.simd.isa import ISA, emit_dot
from qdsp.simd.vector import LANES, convert

_EVEN_FIRST = [*range(0, LANES, 2), *range(1, LANES, 2)]


def _in_pairs(sums: Any, x: Any, weights: Any) -> bool:
    lanes = (sums.dtype, x.dtype, weights.dtype)
    return ISA.is_x86 and lanes == (types.int32, types.int16, types.int16)


def _reordering(order: list[int]) -> Any:
    def reorder(_typing: Any, sums: Any, x: Any, weights: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            paired = _in_pairs(sums, x, weights)
            return shuffle(builder, args[0], args[0], order) if paired else args[0]

        return sums(sums, x, weights), emit

    return intrinsic(reorder)


# Each takes the sums, and the arrays of the two operands for their types.
to_sum_order = _reordering(_EVEN_FIRST)
to_channel_order = _reordering([_EVEN_FIRST.index(channel) for channel in range(LANES)])


@intrinsic
def add_products(_typing: Any, sums: Any, x: Any, weights: Any) -> Any:
    """sums + x * weights, in the type of `sums`, which are in sum order."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        if _in_pairs(sums, x, weights):
            zero = ir.Constant(args[2].type, None)
            # Lane LANES is the first of `zero`.
            picks = [i if i % 2 == odd else LANES for odd in (0, 1) for i in range(LANES)]
            spaced = shuffle(builder, args[2], zero, picks)
            return emit_dot(builder, ISA, args[0], join(builder, [args[1]] * 2), spaced, True)
        left = convert(context, builder, args[1], x, sums.dtype)
        right = convert(context, builder, args[2], weights, sums.dtype)
        if isinstance(sums.dtype, types.Float):
            return builder.fadd(args[0], builder.fmul(left, right))
        return builder.add(args[0], builder.mul(left, right))

    return sums(sums, x, weights), emit
