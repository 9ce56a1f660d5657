"""The definition of each rounding and overflow rule. The vector steps are tested against these.

Inside an `@njit` function they are compiled for int64 scalars. Called from Python they compile
nothing, and take Python integers or whole int64 arrays, which is why none of them branches.
A shift count lies in 0..62, and the value plus half of 2^count must fit the type.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from qdsp.simd.jit import INLINE

scalar = register_jitable(**INLINE)

# Adding 0.5 itself would round 0.49999999999999994 up to 1.
_JUST_UNDER_HALF = float(np.nextafter(0.5, 0))


@scalar
def saturate(x: Any, bits: int) -> Any:
    """The nearest value that a signed integer of `bits` bits holds."""
    high = (1 << bits - 1) - 1
    above, below = x > high, x < -high - 1
    return x * (above == below) + high * above - (high + 1) * below


@scalar
def wrap(x: Any, bits: int) -> Any:
    """The low `bits` bits, read as a signed integer."""
    sign = 1 << bits - 1
    return ((x & (2 * sign - 1)) ^ sign) - sign


@scalar
def shift_right_ties_up(x: Any, count: Any) -> Any:
    """x / 2^count to the nearest integer, ties toward +infinity."""
    return (x + (1 << count >> 1)) >> count


@scalar
def shift_right_ties_down(x: Any, count: Any) -> Any:
    """x / 2^count to the nearest integer, ties toward -infinity."""
    return (x + ((1 << count) - 1 >> 1)) >> count


@scalar
def shift_right_ties_away(x: Any, count: Any) -> Any:
    """x / 2^count to the nearest integer, ties away from zero: gemmlowp's RoundingDivideByPOT."""
    return (x + (1 << count >> 1) - ((x < 0) & (count > 0))) >> count


@scalar
def shift_right_ties_even(x: Any, count: Any) -> Any:
    """x / 2^count to the nearest integer, ties to the even one."""
    return (x + ((1 << count) - 1 + (x >> count & 1) >> 1)) >> count


@scalar
def shift_right_toward_zero(x: Any, count: Any) -> Any:
    """x / 2^count with the fraction dropped, as C's division does it."""
    return (x + ((1 << count) - 1) * (x < 0)) >> count


@scalar
def rounding_doubling_high_mul(left: Any, right: Any, ties_away: bool = False) -> Any:
    """left * right / 2^31 for int32 values. Ties go up, as in gemmlowp, or away from zero.

    Only -2^31 times -2^31 leaves 32 bits; gemmlowp saturates it, and here the caller must.
    """
    product = left * right
    return shift_right_ties_up(product - ((product < 0) & ties_away), 31)


@scalar
def requantize_single_rounding(x: Any, multiplier: Any, shift: Any) -> Any:
    """x * multiplier * 2^(shift - 31) for int32 values, rounded once with ties up."""
    return shift_right_ties_up(x * multiplier, 31 - shift)


@scalar
def requantize_double_rounding(x: Any, multiplier: Any, shift: Any) -> Any:
    """x * multiplier * 2^(shift - 31) as TFLite's MultiplyByQuantizedMultiplier computes it.

    A positive shift comes first and wraps. The multiply rounds, and a right shift rounds again.
    """
    left = shift * (shift > 0)
    product = rounding_doubling_high_mul(wrap(x << left, 32), multiplier)
    return shift_right_ties_away(product, left - shift)


@scalar
def round_ties_away(x: Any) -> Any:
    """C's `round`: the nearest whole float64, ties away from zero. `np.rint` sends them to even."""
    return np.trunc(np.float64(x) + np.copysign(_JUST_UNDER_HALF, np.float64(x)))
