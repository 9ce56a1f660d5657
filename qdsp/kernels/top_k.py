"""The largest or smallest values of each row."""

from typing import Any

from numba import njit

from qdsp.simd.jit import INLINE, KERNEL
from qdsp.tensor import Array


@njit(**INLINE)
def _comes_before(first: Any, second: Any, largest: bool) -> Any:
    """NaN is the greatest value."""
    low, high = (second, first) if largest else (first, second)
    return low == low and not high <= low


@njit(**KERNEL)
def top_values(
    x: Array, length: int, k: int, largest: bool, tied: Array, values: Array, indices: Array
) -> None:
    """k of each row's `length` values, in order. `tied` counts rows where one of them recurs."""
    for row in range(values.size // k):
        read, first = row * length, row * k
        for i in range(length):
            at = first + min(i, k)
            while at > first and _comes_before(x[read + i], values[at - 1], largest):
                if at < first + k:
                    values[at], indices[at] = values[at - 1], indices[at - 1]
                at -= 1
            if at < first + k:
                values[at], indices[at] = x[read + i], i
        # Without ties the chosen values all differ, and only they are as good as the last.
        rivals = 0
        for i in range(read, read + length):
            rivals += not _comes_before(values[first + k - 1], x[i], largest)
        for at in range(first + 1, first + k):
            rivals += not _comes_before(values[at - 1], values[at], largest)
        tied[0] += rivals > k
