"""What only fused plans use: a stage applied in registers, and shortcuts with the same bits."""

from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from qdsp.arith.stage import Position, apply, per_channel, step
from qdsp.arith.steps import clamp
from qdsp.simd.math import floor_to_int32, fma_downward, multiply_high
from qdsp.simd.vector import LANES, Vec, cast, copysign

# What is left of a 31-bit multiplier when a float32 has taken its upper bits.
LOW_BITS = 7


@intrinsic
def apply_to_tile(typing: Any, shape: Any, stage: Any, sums: Any, column: Any) -> Any:
    """`apply` on each vector of a tile, whose first lane has the channel `column`."""
    function, position = typing.resolve_value_type(apply), typeof(Position(0, 0))
    call = function.get_call_type(typing, (stage, sums.dtype, position), {})
    result = types.UniTuple(call.return_type, len(sums))

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        values, index = [], args[3].type
        for number, vector in enumerate(cgutils.unpack_tuple(builder, args[2])):
            channel = builder.add(args[3], index(number % shape.tile.panels * LANES))
            at = context.make_tuple(builder, position, (channel, index(LANES)))
            values.append(context.get_function(function, call)(builder, (args[1], vector, at)))
        return context.make_tuple(builder, result, values)

    return result(shape, stage, sums, types.int64), emit


@step
class ScaleInFloats(NamedTuple):
    """floor(x * (upper + lower) + nudge), where the nudge takes the sign of x. All are PerChannel.

    This is ScaleKeepingRoundBit in half the instructions, on AVX-512. `upper` and `lower` are the
    multiplier's top 24 and last 7 bits, and the nudge is 2^30 or 0, all times one power of two.
    In those units, and for |x| <= 2^23, the inner sum is below 2^31, so rounding it down changes
    only bits below 2^7. The outer product has none there, so the floor is exact.
    """

    upper: Any
    lower: Any
    nudge: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        real = cast(x, np.float32)
        nudge = copysign(per_channel(self.nudge, at), real)
        small = fma_downward(real, per_channel(self.lower, at), nudge)
        return floor_to_int32(fma_downward(real, per_channel(self.upper, at), small))


@step
class ScaleTiesUp(NamedTuple):
    """A faster ScaleKeepingRoundBit, after which ties go up. `shift` is the right shift less two.

    That is single rounding if `nudge` is 0. It is also double rounding wherever a ReLU follows,
    since the two tie rules differ only below zero.
    """

    multiplier: Any
    shift: Any
    nudge: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = multiply_high(x, per_channel(self.multiplier, at), self.nudge)
        return product >> per_channel(self.shift, at)


@step
class WeightedSum(NamedTuple):
    """Joins two vectors as clamp((left * first + right * second + offset) >> shift), in 32 bits."""

    first: int
    second: int
    offset: int
    shift: int
    low: int
    high: int

    def apply(self, left: Vec, right: Vec) -> Vec:
        total = cast(left, np.int32) * self.first + cast(right, np.int32) * self.second
        return clamp((total + self.offset) >> self.shift, self.low, self.high)
