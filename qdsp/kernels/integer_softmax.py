"""TFLite's softmax of integers, row by row.

`exps[d]` is the exponential of a value that lies d below its row's largest. `undefined` counts
the rows whose sum is too large for the real kernel; they get the value that it intends.
"""

import numpy as np
from numba import njit

from qdsp.arith.fixed_math import interpolate, newton_raphson
from qdsp.arith.rounding import round_ties_away, rounding_doubling_high_mul, shift_right_ties_up
from qdsp.simd.jit import INLINE, KERNEL
from qdsp.tensor import Array


@njit(**INLINE)
def _largest_and_sum(x: Array, start: int, depth: int, exps: Array, drop: int) -> tuple[int, int]:
    largest, total = x[start], 0
    for i in range(start, start + depth):
        largest = max(largest, x[i])
    for i in range(start, start + depth):
        total += shift_right_ties_up(exps[largest - x[i]], drop)
    return largest, total


@njit(**INLINE)
def _normalize(total: int) -> tuple[int, int]:
    """`total` shifted to fill 32 unsigned bits, and its length in bits."""
    length = 1
    while total >> length:
        length += 1
    return (total << 32 - length if length < 32 else total >> length - 32), length


@njit(**KERNEL)
def softmax_int8(
    x: Array, depth: int, exps: Array, ties_away: bool, undefined: Array, out: Array
) -> None:
    """`exps` is in Q0.31, and `out` is int8 or int16."""
    bits = 8 * out.itemsize
    for start in range(0, x.size, depth):
        largest, total = _largest_and_sum(x, start, depth, exps, 12)
        fraction, length = _normalize(total)
        inverse = min(2 * newton_raphson(fraction >> 1, ties_away), 2**31 - 1)
        shift = length + 11 - bits
        undefined[0] += shift > 31 or length > 31
        for i in range(start, start + depth):
            share = shift_right_ties_up(
                rounding_doubling_high_mul(exps[largest - x[i]], inverse), shift
            )
            out[i] = min(share, (1 << bits) - 1) - (1 << bits - 1)


@njit(**KERNEL)
def softmax_int16(
    x: Array, depth: int, exps: Array, inverses: Array, undefined: Array, out: Array
) -> None:
    """`exps` is in Q0.15, and `inverses` samples 1 / x from 1 to 2."""
    for start in range(0, x.size, depth):
        largest, total = _largest_and_sum(x, start, depth, exps, 0)
        fraction, length = _normalize(total)
        inverse = interpolate(inverses, min(shift_right_ties_up(fraction, 15) - 2**16, 2**16 - 1))
        undefined[0] += length > 31
        for i in range(start, start + depth):
            out[i] = min(shift_right_ties_up(exps[largest - x[i]] * inverse, length - 1), 2**15 - 1)


@njit(**KERNEL)
def softmax_float32(x: Array, depth: int, exps: Array, scale: np.float32, out: Array) -> None:
    """The desktop's way for int8, with `exps` in float32. `scale` is that of `out`."""
    bits = 8 * out.itemsize
    for start in range(0, x.size, depth):
        largest, total = x[start], np.float32(0)
        for i in range(start, start + depth):
            largest = max(largest, x[i])
        for i in range(start, start + depth):
            total += exps[largest - x[i]]
        inverse = np.float32(1) / (total * scale)
        for i in range(start, start + depth):
            share = int(round_ties_away(exps[largest - x[i]] * inverse))
            out[i] = min(share, (1 << bits) - 1) - (1 << bits - 1)
