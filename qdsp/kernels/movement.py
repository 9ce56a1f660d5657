"""Kernels that only move values."""

from typing import Any

from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load, store, store_whole
from qdsp.simd.vector import LANES, cast
from qdsp.tensor import Array


@njit(**KERNEL)
def copy_strided(
    source: Array,
    source_start: int,
    source_strides: Array,
    target: Array,
    target_start: int,
    target_strides: Array,
    shape: Array,
) -> None:
    """Copy between two strided views of one shape, which has at least two axes."""
    columns, rows, planes = shape[-1], shape[-2], 1
    for axis in range(shape.size - 2):
        planes *= shape[axis]
    read_step, write_step = source_strides[-1], target_strides[-1]
    for plane in range(planes):
        read, write, rest = source_start, target_start, plane
        for axis in range(shape.size - 3, -1, -1):
            index, rest = rest % shape[axis], rest // shape[axis]
            read += index * source_strides[axis]
            write += index * target_strides[axis]
        for _ in range(rows):
            done = 0
            while read_step == 1 and write_step == 1 and done + LANES <= columns:
                store(target, write + done, load(source, read + done))
                done += LANES
            for column in range(done, columns):
                target[write + column * write_step] = source[read + column * read_step]
            read += source_strides[-2]
            write += target_strides[-2]


@njit(**KERNEL)
def pad_rows(x: Array, starts: Array, length: int, offset: Any, fill: Any, out: Array) -> None:
    """Put row r of x, plus `offset`, at out[starts[r]], and `fill` everywhere else.

    `out` has a vector of room after its last row.
    """
    filler, end = cast(fill, out), 0
    for row in range(starts.size):
        start = starts[row]
        for i in range(end, start, LANES):
            store_whole(out, i, filler)
        for i in range(0, length, LANES):
            store_whole(out, start + i, cast(load(x, row * length + i), out) + offset)
        end = start + length
    for i in range(end, out.size, LANES):
        store(out, i, filler)


@njit(**KERNEL)
def gather_rows(table: Array, rows: int, indices: Array, fault: Array, out: Array) -> None:
    """Copy the indexed rows. A bad index writes nothing and sets `fault` to (1, the index)."""
    for index in indices:
        if not 0 <= index < rows:
            fault[0], fault[1] = 1, index
            return
    length = out.size // indices.size
    for number in range(indices.size):
        first = indices[number] * length
        for i in range(0, length, LANES):
            store(out, number * length + i, load(table, first + i))
