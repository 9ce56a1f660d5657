"""Statistics for analysis."""

import numpy as np
from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def merge_magnitudes(x: Array, counter: Array) -> None:
    """OR the values' magnitudes into counter[0], whose bit length then is the largest one's."""
    bits = 0
    for i in range(x.size):
        bits |= x[i] ^ (x[i] >> 63)
    counter[0] |= bits


@njit(**KERNEL)
def sum_squares(x: Array, zero_point: int, out: Array) -> None:
    """out[0] = the sum of (x - zero_point)^2."""
    total = np.int64(0)
    for i in range(x.size):
        centered = np.int64(x[i]) - zero_point
        total += centered * centered
    out[0] = total


@njit(**KERNEL)
def count_byte_differences(first: Array, second: Array, counts: Array) -> None:
    """Add 1 to counts[256 + second - first] for each pair.

    `counts` has four tables of 512, used in turn, so that an increment need not wait for the last.
    """
    for i in range(first.size):
        counts[np.uint64((i & 3) * 512 + 256 + np.int64(second[i]) - np.int64(first[i]))] += 1
