"""Running totals."""

from typing import Any

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def cumulative_sum(x: Array, start: Any, length: int, inner: int, out: Array) -> None:
    """Along the middle axis of x[outer, length, inner], in order from `start` on.

    `x`, `start` and `out` have one type, and no axis is empty.
    """
    for block in range(0, out.size, length * inner):
        for i in range(block, block + inner):
            out[i] = start + x[i]
        for i in range(block + inner, block + length * inner):
            out[i] = out[i - inner] + x[i]
