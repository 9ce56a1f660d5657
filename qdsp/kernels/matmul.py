"""The tuned matrix product, which also serves convolution.

A row of the left matrix is never copied out. It is a few *runs* of neighbouring values in the
padded input, x[rows[m] + runs[r] + 0 .. length), so a linear layer has one run and a convolution
one per kernel row. Weights are packed into *panels* of 16 outputs, in the order that the
dot-product instruction reads them, with each run padded by zeros to whole 4-byte groups.

Sums wrap in 32 bits, so they are exact whenever the true total fits, in whatever order it is taken.
"""

from typing import Any

import numpy as np
from numba import njit

from qdsp.simd.jit import KERNEL
from qdsp.simd.memory import load_whole
from qdsp.simd.tile import group_size, multiply_add, start_tile, store_tile, take
from qdsp.simd.vector import LANES, cast, lane_numbers, total, where
from qdsp.tensor import Array


@njit(**KERNEL)
def pack_panels(
    weight: Array,
    outputs: int,
    run_count: int,
    length: int,
    depth: int,
    offset: int,
    panels: Array,
    totals: Array,
) -> None:
    """Pack weight[output, run, i] + offset, and sum it per output. Padding gets 0."""
    run_size = (length + depth - 1) // depth * depth * LANES
    panels[:] = 0
    totals[:] = 0
    for output in range(outputs):
        write = output // LANES * run_count * run_size + output % LANES * depth
        row_total = np.int64(0)
        for run in range(run_count):
            read = (output * run_count + run) * length
            for i, stored in enumerate(weight[read : read + length]):
                value, within = np.int64(stored) + offset, i & (depth - 1)
                panels[np.uint64(write + (i - within) * LANES + within)] = value
                row_total += value
            write += run_size
        totals[output] = row_total


@njit(**KERNEL)
def sum_rows(x: Array, rows: Array, runs: Array, length: int, factor: int, out: Array) -> None:
    """out[m] = factor * the sum of row m, which is what a weight zero point contributes."""
    whole = length // LANES * LANES
    inside = lane_numbers() < length - whole
    for m in range(rows.size):
        sums = cast(0, np.int32)
        for run in runs:
            first = rows[m] + run
            for i in range(first, first + whole, LANES):
                sums += cast(load_whole(x, i), np.int32)
            sums += where(inside, cast(load_whole(x, first + whole), np.int32), 0)
        out[m] = total(sums) * factor


@njit(**KERNEL)
def matmul(
    x: Array,
    rows: Array,
    runs: Array,
    length: int,
    panels: Array,
    outputs: int,
    row_terms: Array,
    column_terms: Array,
    height: tuple[Any, ...],
    width: tuple[Any, ...],
    sums: Array,
) -> None:
    """sums[m, n] = row_terms[m] + column_terms[n] + the dot product of row m and output n.

    Rows and panels are padded to whole tiles, and `sums` has a tile's width of room at its end.
    """
    depth = group_size(x)
    groups = (length + depth - 1) // depth
    panel_size = runs.size * groups * depth * LANES
    tile_columns = len(width) * LANES
    # Last panel first: its surplus lanes land at the start of the next row, which is written later.
    for column in range((outputs - 1) // tile_columns * tile_columns, -1, -tile_columns):
        for m in range(0, rows.size, len(height)):
            starts = take(rows, m, height)
            tile = start_tile(take(row_terms, m, height), column_terms, column, width)
            at = column // LANES * panel_size
            for run in runs:
                for group in range(groups):
                    tile = multiply_add(
                        tile, x, starts, run + group * depth, panels, at, panel_size
                    )
                    at += depth * LANES
            store_tile(sums, m * outputs + column, outputs, tile, width)
