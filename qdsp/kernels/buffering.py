"""Kernels for the operators that buffer a stream from one invocation to the next."""

from typing import Any

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def count_down(left: Array, period: int, missed: Array, is_due: Array) -> None:
    """`is_due` is true when `left` runs out, and then every `period` calls."""
    left[0] -= 1
    is_due[0] = left[0] == 0
    if left[0]:
        missed[0] += 1
    else:
        left[0] = period


@njit(**KERNEL)
def overlap_add(x: Array, size: int, step: int, limit: Any, sums: Array, out: Array) -> None:
    """Add each frame of x[row, frame, size] to sums[row], and move `step` sums to `out`.

    A `limit` above 0 saturates the sums to the signed range that ends there.
    """
    frames_per_row = x.size // sums.size
    for frame in range(x.size // size):
        first = frame // frames_per_row * size
        for i in range(size):
            total = sums[first + i] + x[frame * size + i]
            if limit:
                total = max(min(total, limit), -limit - 1)
            if i < step:
                out[frame * step + i] = total
            else:
                sums[first + i - step] = total
        for i in range(size - step, size):
            sums[first + i] = 0
