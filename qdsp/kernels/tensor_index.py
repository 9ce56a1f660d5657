"""Kernels for indexing by tensors, as in x[rows, columns] = values."""

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.tensor import Array


@njit(**KERNEL)
def add_index(indices: Array, size: int, least: int, fault: Array, positions: Array) -> None:
    """Extend row-major positions by an axis of `size` items. A negative index counts from its end.

    `least` is 0 or -size. An index outside least..size - 1 counts as 0, so that positions stay
    valid, and sets `fault` to (1, the index).
    """
    for i in range(positions.size):
        index = indices[i] + size if indices[i] < 0 else indices[i]
        if not least <= indices[i] < size:
            fault[0], fault[1], index = 1, indices[i], 0
        positions[i] = positions[i] * size + index


@njit(**KERNEL)
def put_rows(rows: Array, positions: Array, accumulate: bool, table: Array) -> None:
    """table[positions[i]] = rows[i], or += with `accumulate`, in order of i."""
    length = rows.size // positions.size
    for number in range(positions.size):
        read, write = number * length, positions[number] * length
        for i in range(length):
            table[write + i] = table[write + i] + rows[read + i] if accumulate else rows[read + i]
