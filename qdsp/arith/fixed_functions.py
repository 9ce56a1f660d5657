"""TFLite's fixed-point reciprocal, inverse square root and logarithm.

Like the rounding rules, each takes int64 scalars in a kernel, and int64 arrays for a table.
"""

from typing import Any

import numpy as np

from qdsp.arith.fixed_math import newton_raphson
from qdsp.arith.rounding import rounding_doubling_high_mul as high_mul
from qdsp.arith.rounding import saturate, scalar, shift_right_ties_away, shift_right_ties_up

# In Q0.31.
_ROOT_OF_HALF, _FOURTH_ROOT_OF_HALF, _LOG_OF_TWO = 1518500250, 1805811301, 1488522236


@scalar
def bit_length(x: Any) -> Any:
    length = x * 0
    for bit in range(62):
        length = length + (x >> bit > 0)
    return length


@scalar
def inverse_of_one_plus(x: Any) -> Any:
    """1 / (1 + x), from Q0.31 to Q0.31."""
    return saturate(2 * newton_raphson((x + 2**31) >> 1, False), 32)


@scalar
def inverse_root(x: Any) -> tuple[Any, Any]:
    """1 / sqrt(x) as a multiplier and a shift, by five Newton steps in Q3.28. 0 counts as 1."""
    pairs = (29 - bit_length(x)) // 2
    normal = x << 2 * np.maximum(pairs, 0) >> 2 * np.maximum(-pairs, 0)
    half, y = shift_right_ties_up(normal >> 1, 1), x * 0 + 2**28
    for _ in range(5):
        cube = saturate(high_mul(high_mul(y, y), y) << 6, 32)
        y = saturate(high_mul(3 << 27, y) - high_mul(half, cube) << 3, 32)
    mantissa = high_mul(y, _ROOT_OF_HALF) << np.maximum(pairs - 11, 0)
    return mantissa * (x > 1) + (2**31 - 1) * (x <= 1), np.minimum(pairs - 11, 0)


@scalar
def logarithm(x: Any) -> Any:
    """The natural logarithm of x >= 1, from Q12.19 to Q5.26.

    x is split into a power of the root of 2 and a rest, on which a rational function is used.
    """
    bits, fewer = bit_length(x), bit_length(high_mul(x, _ROOT_OF_HALF))
    rests = 2 * high_mul(x << 31 - bits, _ROOT_OF_HALF), x << 31 - fewer
    rest = saturate(np.minimum(rests[0], rests[1]), 32)
    power = np.maximum(4 * bits - 79, 4 * fewer - 77) << 23
    mean, twice = (rest + _FOURTH_ROOT_OF_HALF + 1) >> 1, 2 * (rest - _FOURTH_ROOT_OF_HALF)
    square = high_mul(twice, twice)
    top = high_mul(twice, rest) + high_mul(high_mul(twice, square), 117049297)
    series = 1057819769 + twice + high_mul(127690142, square)
    inverse = inverse_of_one_plus(high_mul(mean, series) + high_mul(638450708, twice))
    fraction = high_mul(shift_right_ties_away(top, 6), inverse)
    return 2 * (high_mul(power, _LOG_OF_TWO) + fraction)
