"""TFLite Micro's int8 LOG_SOFTMAX and L2_NORMALIZATION, row by row."""

import numpy as np
from numba import njit

from qdsp.arith.fixed_functions import inverse_root, logarithm
from qdsp.arith.rounding import (
    requantize_double_rounding,
    requantize_single_rounding,
    saturate,
    shift_right_ties_away,
    shift_right_ties_up,
)
from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def log_softmax_int8(
    x: Array, depth: int, distances: Array, exps: Array, undefined: Array, out: Array
) -> None:
    """For a value d below its row's largest, `distances[d]` is that in Q5.26, and `exps[d]` its
    exponential in Q0.31. `undefined` counts the rows whose sum leaves 32 bits."""
    for start in range(0, x.size, depth):
        largest, total = x[start], 0
        for i in range(start, start + depth):
            largest = max(largest, x[i])
        for i in range(start, start + depth):
            total += shift_right_ties_up(exps[largest - x[i]], 12)
        undefined[0] += total >= 2**31
        offset = logarithm(min(total, 2**31 - 1))
        for i in range(start, start + depth):
            out[i] = saturate(
                shift_right_ties_away(distances[largest - x[i]] - offset, 22) + 127, 8
            )


@njit(**KERNEL)
def l2_normalize_int8(x: Array, depth: int, zero_point: int, rounds_once: bool, out: Array) -> None:
    """The output has the scale 2^-7 and the zero point 0."""
    for start in range(0, x.size, depth):
        total = np.int64(0)
        for i in range(start, start + depth):
            total += (np.int64(x[i]) - zero_point) * (np.int64(x[i]) - zero_point)
        multiplier, shift = inverse_root(total)
        for i in range(start, start + depth):
            centered = np.int64(x[i]) - zero_point
            if rounds_once:
                out[i] = saturate(requantize_single_rounding(centered, multiplier, shift + 7), 8)
            else:
                out[i] = saturate(requantize_double_rounding(centered, multiplier, shift + 7), 8)
