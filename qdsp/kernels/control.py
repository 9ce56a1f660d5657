"""The small kernels that steer a program's loops."""

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load, store
from qdsp.simd.vector import LANES
from qdsp.tensor import Array


@njit(**KERNEL)
def count_iteration(count: Array, limit: int, endless: Array, condition: Array) -> None:
    """Make `condition` false past `limit` iterations, and from then on for the whole run."""
    count[0] += 1
    if condition[0] and (count[0] > limit or endless[0]):
        endless[0], condition[0] = 1, 0


@njit(**KERNEL)
def next_row(index: Array, rows: int, more: Array) -> None:
    index[0] += 1
    more[0] = index[0] < rows


@njit(**KERNEL)
def load_row(source: Array, index: Array, row: Array) -> None:
    for i in range(0, row.size, LANES):
        store(row, i, load(source, index[0] * row.size + i))


@njit(**KERNEL)
def store_row(row: Array, index: Array, target: Array) -> None:
    """What passes the end of the row is covered by the next one."""
    for i in range(0, row.size, LANES):
        store(target, index[0] * row.size + i, load(row, i))
