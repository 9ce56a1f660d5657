"""Vector steps that rescale by a Q31 multiplier and a shift. `rounding.py` defines the rules."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from qdsp.arith.stage import Position, per_channel, step
from qdsp.arith.steps import clamp, count_lanes, saturate_to_int16
from qdsp.simd.jit import INLINE
from qdsp.simd.math import rounding_doubling_high_mul
from qdsp.simd.vector import Vec, cast, where

# What `rounding_doubling_high_mul` adds before it floors.
TIES_UP, TIES_DOWN = 2**30, 2**30 - 1


@njit(**INLINE)
def _shift_right_ties_away(x: Vec, count: Any, half: Any) -> Vec:
    """x / 2^count on int32 lanes, ties away from zero. `half` is 2^count >> 1."""
    negative = x < 0
    # Unsigned, so that adding the half cannot overflow.
    magnitude = cast(where(negative, 0 - x, x) + half, np.uint32) >> cast(count, np.uint32)
    result = cast(magnitude, np.int32)
    return where(negative, 0 - result, result)


@step
class DoubleRounding(NamedTuple):
    """Multiply and round, then shift right and round again, ties away from zero.

    The first three fields are PerChannel, and `half` is 2^right_shift / 2. `nudge` is TIES_UP or
    TIES_DOWN, for the multiply. `low` and `high` apply before the zero point is added.
    """

    multiplier: Any
    right_shift: Any
    half: Any
    nudge: int
    low: int
    high: int
    zero_point: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = rounding_doubling_high_mul(x, per_channel(self.multiplier, at), self.nudge)
        count, half = per_channel(self.right_shift, at), per_channel(self.half, at)
        rounded = _shift_right_ties_away(product, count, half)
        return clamp(rounded, self.low, self.high) + self.zero_point


# For 8-bit results and right shifts of at least 1, these two steps are a faster DoubleRounding.


@step
class ScaleKeepingRoundBit(NamedTuple):
    """Multiply, and shift right by one bit too few, so that the next step can round on that bit."""

    multiplier: Any
    shift: Any
    nudge: int

    def apply(self, x: Vec, at: Position) -> Vec:
        product = rounding_doubling_high_mul(x, per_channel(self.multiplier, at), self.nudge)
        # Taking 1 from negative values turns the next step's ties upward into ties away from zero.
        return (product + (product >> 31)) >> per_channel(self.shift, at)


@step
class RoundAndNarrow(NamedTuple):
    """Drop the last bit with ties upward, clamp and add the zero point, in 16-bit lanes."""

    low: int
    high: int
    zero_point: int

    def apply(self, halves: Vec, _at: Position) -> Vec:
        narrow = clamp(saturate_to_int16(halves), 2 * self.low, 2 * self.high)
        return cast((narrow + (2 * self.zero_point + 1)) >> 1, np.int32)


@step
class SingleRounding(NamedTuple):
    """One 64-bit product and one right shift, ties upward. The fields are DoubleRounding's."""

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


@step
class WideRounding(NamedTuple):
    """The upper 32 bits of (x * multiplier) << left >> right, ties upward, saturated to int16.

    This is how nnlib requantizes a 64-bit sum. The product wraps at 64 bits, which `counter`
    counts. nnlib reads the 16-bit multiplier as unsigned when it multiplies the lower 32 bits of x,
    so a negative multiplier gives a wrong product. All fields but `counter` are PerChannel.
    """

    multiplier: Any
    left: Any
    right: Any
    counter: Any

    def apply(self, x: Vec, at: Position) -> Vec:
        total, multiplier = cast(x, np.int64), per_channel(self.multiplier, at)
        left, right = per_channel(self.left, at), per_channel(self.right, at)
        real = cast(total, np.float64) * cast(multiplier << left, np.float64)
        count_lanes(self.counter, at, (real >= 2.0**63) | (real < -(2.0**63)))
        product = total * multiplier
        product = where(multiplier < 0, product + (total << 32), product)
        halves = ((product << left) >> right) >> 31
        return cast(clamp((halves + 1) >> 1, -(2**15), 2**15 - 1), np.int32)
