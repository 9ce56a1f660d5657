"""Where the largest or smallest value lies."""

from numba import njit

from qdsp.arith.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def first_extreme(x: Array, length: int, largest: bool, out: Array) -> None:
    """The position in each row of `length` values. Of equal values, the first wins."""
    for row in range(out.size):
        best = start = row * length
        for i in range(start + 1, start + length):
            if x[i] > x[best] if largest else x[i] < x[best]:
                best = i
        out[row] = best - start
