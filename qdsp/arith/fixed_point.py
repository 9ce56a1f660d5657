"""Rescaling by a Q31 multiplier and a shift, as nnlib and TFLite Micro do it."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from qdsp.arith.emitting import repeat, shuffle
from qdsp.arith.jit import INLINE
from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp, saturate_to_int16
from qdsp.arith.vector import LANES, Vec, Vector, cast, convert, where

# What `high_multiply` adds before it floors.
TIES_UP, TIES_DOWN = 2**30, 2**30 - 1


@intrinsic
def high_multiply(_typing: Any, left: Any, right: Any, nudge: Any) -> Any:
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


@njit(**INLINE)
def shift_right_away(x: Vec, count: Any, half: Any) -> Vec:
    """x / 2^count on int32 lanes, ties away from zero. `half` is 2^count >> 1."""
    negative = x < 0
    # Unsigned, so that adding the half cannot overflow.
    magnitude = cast(where(negative, 0 - x, x) + half, np.uint32) >> cast(count, np.uint32)
    result = cast(magnitude, np.int32)
    return where(negative, 0 - result, result)


@step
class DoubleRounding(NamedTuple):
    """Multiply and round, then shift right and round again, ties away from zero.

    The first three fields are PerChannel. `low` and `high` apply before the zero point is added.
    """

    multiplier: Any
    right_shift: Any
    half: Any
    nudge: int
    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = high_multiply(x, per_channel(self.multiplier, at), self.nudge)
        count, half = per_channel(self.right_shift, at), per_channel(self.half, at)
        return clamp(shift_right_away(product, count, half), self.low, self.high) + self.zero_point


# For 8-bit results and right shifts of at least 1, these two steps are a faster DoubleRounding.


@step
class MultiplyToHalves(NamedTuple):
    """`shift` is the right shift less one, so that the value keeps one bit to round on."""

    multiplier: Any
    shift: Any
    nudge: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = high_multiply(x, per_channel(self.multiplier, at), self.nudge)
        # One less for a negative value turns ties upward into ties away from zero.
        return (product + (product >> 31)) >> per_channel(self.shift, at)


@step
class HalvesToBytes(NamedTuple):
    """Halve, ties upward, in 16-bit lanes."""

    low: int
    high: int
    zero_point: int

    def apply(self, halves: Vec, _at: Position) -> Vec:
        narrow = clamp(saturate_to_int16(halves), 2 * self.low, 2 * self.high)
        return cast((narrow + (2 * self.zero_point + 1)) >> 1, np.int32)


@step
class SingleRounding(NamedTuple):
    """One 64-bit product and one right shift, ties toward +infinity. See DoubleRounding."""

    multiplier: Any
    right_shift: Any
    half: Any
    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = cast(x, np.int64) * cast(per_channel(self.multiplier, at), np.int64)
        scaled = (product + per_channel(self.half, at)) >> per_channel(self.right_shift, at)
        return cast(clamp(scaled, self.low, self.high), np.int32) + self.zero_point
